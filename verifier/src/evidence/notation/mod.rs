//! The Notary Project's signature envelopes, read into one form.
//! See `specs/signature-specification.md` in notaryproject/specifications.

mod cose;
mod jws;

use std::collections::BTreeMap;

pub(crate) use coset::iana::Algorithm;
use jiff::Timestamp;
use preclear_model::words::shown;

use super::unreadable;

/// The artifact type of a referrer that holds one.
pub(crate) const ARTIFACT_TYPE: &str = "application/vnd.cncf.notary.signature";
const PAYLOAD_TYPE: &str = "application/vnd.cncf.notary.payload.v1+json";

const SCHEME: &str = "io.cncf.notary.signingScheme";
const SIGNING_TIME: &str = "io.cncf.notary.signingTime";
const AUTHENTIC_TIME: &str = "io.cncf.notary.authenticSigningTime";
const EXPIRY: &str = "io.cncf.notary.expiry";
const PLUGIN: &str = "io.cncf.notary.verificationPlugin";
const TIMESTAMP: &str = "io.cncf.notary.timestampSignature";
/// The attributes that we act on. Each must be marked critical where it is present.
const CRITICAL: [&str; 3] = [SCHEME, AUTHENTIC_TIME, EXPIRY];

#[derive(Debug)]
pub(crate) struct Envelope {
    pub(crate) payload: Vec<u8>,
    pub(crate) algorithm: Algorithm,
    /// The exact bytes that the signature is over.
    pub(crate) signed_bytes: Vec<u8>,
    pub(crate) signature: Vec<u8>,
    /// DER certificates, from the signer's to the root.
    pub(crate) chain: Vec<Vec<u8>>,
    /// An RFC 3161 token over the signature.
    pub(crate) timestamp: Option<Vec<u8>>,
    content_type: String,
    critical: Vec<String>,
    attributes: BTreeMap<String, Attribute>,
}

/// The only algorithms that the specification allows, by their names in JWS. So `none` and HMAC
/// never get in.
const ALGORITHMS: [(&str, Algorithm); 6] = [
    ("PS256", Algorithm::PS256),
    ("PS384", Algorithm::PS384),
    ("PS512", Algorithm::PS512),
    ("ES256", Algorithm::ES256),
    ("ES384", Algorithm::ES384),
    ("ES512", Algorithm::ES512),
];

/// The value of a signed attribute.
#[derive(Debug)]
enum Attribute {
    Text(String),
    Time(Timestamp),
    Other,
}

/// Who says when it was signed.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Scheme {
    /// `notary.x509`: a timestamp authority, if anyone.
    X509,
    /// `notary.x509.signingAuthority`: the signing service itself.
    SigningAuthority { signed_at: Timestamp },
}

/// The signed attributes that a verifier must act on.
#[derive(Debug)]
pub(crate) struct Terms {
    pub(crate) scheme: Scheme,
    pub(crate) expiry: Option<Timestamp>,
}

impl Envelope {
    /// Fails if the signer set a term that we do not understand, since ignoring it could accept a
    /// signature that the signer meant to limit.
    pub(crate) fn terms(&self) -> Result<Terms, String> {
        if self.content_type != PAYLOAD_TYPE {
            return Err(format!(
                "its payload has the type {:?}",
                shown(&self.content_type)
            ));
        }
        if let Some(Attribute::Text(plugin)) = self.attributes.get(PLUGIN) {
            let plugin = shown(plugin);
            return Err(format!(
                "it needs the Notation plugin {plugin:?}, and Preclear runs none"
            ));
        }
        for name in &self.critical {
            if !CRITICAL.contains(&name.as_str()) {
                let name = shown(name);
                return Err(format!("it has the unknown critical attribute {name:?}"));
            }
        }
        for name in CRITICAL {
            let is_marked = self.critical.iter().any(|marked| marked == name);
            if is_marked != self.attributes.contains_key(name) {
                return Err(format!(
                    "its {name} must be present and critical, or neither"
                ));
            }
        }
        let times = (self.time(SIGNING_TIME)?, self.time(AUTHENTIC_TIME)?);
        let Some(Attribute::Text(scheme)) = self.attributes.get(SCHEME) else {
            return Err("it has no signing scheme".into());
        };
        let scheme = match (scheme.as_str(), times) {
            ("notary.x509", (Some(_), None)) => Scheme::X509,
            ("notary.x509.signingAuthority", (None, Some(signed_at))) => {
                Scheme::SigningAuthority { signed_at }
            }
            _ => {
                let scheme = shown(scheme);
                return Err(format!(
                    "its scheme {scheme:?} is unknown, or lacks its signing time"
                ));
            }
        };
        Ok(Terms {
            scheme,
            expiry: self.time(EXPIRY)?,
        })
    }

    fn time(&self, name: &str) -> Result<Option<Timestamp>, String> {
        let invalid = || format!("its {name} is not a time");
        match self.attributes.get(name) {
            None => Ok(None),
            Some(Attribute::Time(time)) => Ok(Some(*time)),
            Some(Attribute::Text(text)) => text.parse().map(Some).map_err(|_| invalid()),
            Some(Attribute::Other) => Err(invalid()),
        }
    }
}

fn algorithm(name: &str) -> Result<Algorithm, String> {
    let known = ALGORITHMS.iter().find(|(known, _)| *known == name);
    let unknown = || unreadable("its algorithm is not one of Notation's", name);
    known.map(|(_, algorithm)| *algorithm).ok_or_else(unknown)
}
