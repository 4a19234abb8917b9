//! A Notation envelope as a tagged COSE_Sign1 (RFC 9052, section 4.2).

use coset::cbor::Value;
use coset::{
    ContentType, CoseSign1, Header, Label, RegisteredLabelWithPrivate, TaggedCborSerializable,
};
use jiff::Timestamp;

use super::{Attribute, Envelope, TIMESTAMP, algorithm};
use crate::evidence::unreadable;

/// `x5chain` (RFC 9360).
const CHAIN: Label = Label::Int(33);
/// CBOR's tag for seconds since 1970 (RFC 8949, section 3.4.2).
const EPOCH_TIME: u64 = 1;

fn malformed(cause: impl ToString) -> String {
    unreadable("it cannot be read as a COSE envelope", cause)
}

impl Envelope {
    pub(crate) fn from_cose(cbor: &[u8]) -> Result<Self, String> {
        let message = CoseSign1::from_tagged_slice(cbor).map_err(malformed)?;
        let protected = &message.protected.header;
        let Some(ContentType::Text(content_type)) = &protected.content_type else {
            return Err(malformed("it has no content type"));
        };
        let Some(RegisteredLabelWithPrivate::Assigned(assigned)) = protected.alg else {
            return Err(malformed("it names no known algorithm"));
        };
        let chain = field(protected, &CHAIN).or_else(|| field(&message.unprotected, &CHAIN));
        let chain = chain.and_then(Value::as_array).and_then(|chain| {
            chain
                .iter()
                .map(|certificate| certificate.as_bytes().cloned())
                .collect()
        });
        let critical = protected.crit.iter().map(|label| match label {
            RegisteredLabelWithPrivate::Text(name) => name.clone(),
            number => format!("{number:?}"),
        });
        let attributes = protected
            .rest
            .iter()
            .filter_map(|(label, value)| match label {
                Label::Text(name) => Some((name.clone(), attribute(value))),
                Label::Int(_) => None,
            });
        let timestamp = field(&message.unprotected, &Label::Text(TIMESTAMP.into()));
        Ok(Self {
            payload: message
                .payload
                .clone()
                .ok_or_else(|| malformed("it has no payload"))?,
            algorithm: algorithm(&format!("{assigned:?}"))?,
            signed_bytes: message.tbs_data(&[]),
            signature: message.signature.clone(),
            chain: chain.ok_or_else(|| malformed("it has no certificate chain"))?,
            timestamp: timestamp.and_then(Value::as_bytes).cloned(),
            content_type: content_type.clone(),
            critical: critical.collect(),
            attributes: attributes.collect(),
        })
    }
}

fn field<'a>(header: &'a Header, wanted: &Label) -> Option<&'a Value> {
    header
        .rest
        .iter()
        .find(|(label, _)| label == wanted)
        .map(|(_, value)| value)
}

fn attribute(value: &Value) -> Attribute {
    let time =
        |seconds: &Value| Timestamp::from_second(seconds.as_integer()?.try_into().ok()?).ok();
    match value {
        Value::Text(text) => Attribute::Text(text.clone()),
        Value::Tag(EPOCH_TIME, seconds) => time(seconds).map_or(Attribute::Other, Attribute::Time),
        _ => Attribute::Other,
    }
}
