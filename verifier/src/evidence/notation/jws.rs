//! A Notation envelope as flattened JWS JSON (RFC 7515, section 7.2.2).

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use super::{Attribute, Envelope, TIMESTAMP, algorithm};
use crate::evidence::unreadable;

#[derive(Deserialize)]
struct Jws {
    payload: String,
    protected: String,
    header: Unprotected,
    signature: String,
}

#[derive(Deserialize)]
struct Unprotected {
    x5c: Vec<String>,
    #[serde(flatten)]
    attributes: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Protected {
    alg: String,
    cty: String,
    crit: Vec<String>,
    #[serde(flatten)]
    attributes: BTreeMap<String, Value>,
}

fn malformed(cause: impl ToString) -> String {
    unreadable("it cannot be read as a JWS envelope", cause)
}

impl Envelope {
    pub(crate) fn from_jws(json: &[u8]) -> Result<Self, String> {
        let jws: Jws = serde_json::from_slice(json).map_err(malformed)?;
        let part = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).map_err(malformed);
        let der = |text: &str| BASE64_STANDARD.decode(text).map_err(malformed);
        let protected: Protected =
            serde_json::from_slice(&part(&jws.protected)?).map_err(malformed)?;
        let attributes = protected
            .attributes
            .into_iter()
            .map(|(name, value)| match value {
                Value::String(text) => (name, Attribute::Text(text)),
                _ => (name, Attribute::Other),
            });
        let timestamp = jws.header.attributes.get(TIMESTAMP).and_then(Value::as_str);
        Ok(Self {
            payload: part(&jws.payload)?,
            algorithm: algorithm(&protected.alg)?,
            signed_bytes: format!("{}.{}", jws.protected, jws.payload).into(),
            signature: part(&jws.signature)?,
            chain: jws
                .header
                .x5c
                .iter()
                .map(|text| der(text))
                .collect::<Result<_, _>>()?,
            timestamp: timestamp.map(der).transpose()?,
            content_type: protected.cty,
            critical: protected.crit,
            attributes: attributes.collect(),
        })
    }
}
