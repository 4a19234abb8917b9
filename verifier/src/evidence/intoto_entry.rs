//! Rekor entries of the kind `intoto/0.0.1`, which cosign wrote before 2.2 and which Sigstore's
//! libraries no longer read. See `pkg/types/intoto/v0.0.1` in sigstore/rekor.

use base64::prelude::*;
use jiff::Timestamp;
use serde_json::Value;

/// The entry, and the log's promise to keep it. Nothing is verified yet.
#[derive(Debug, Clone)]
pub(crate) struct IntotoEntry {
    /// The entry's JSON, in base64 as the promise covers it.
    pub(crate) body: String,
    pub(crate) time: Timestamp,
    pub(crate) log_id: Vec<u8>,
    pub(crate) log_index: u64,
    pub(crate) promise: Vec<u8>,
    /// The hex SHA-256 of the statement, which the log saw signed.
    pub(crate) payload_hash: String,
    /// The signer's key or certificate, as PEM in base64.
    pub(crate) signer: String,
}

impl IntotoEntry {
    /// From cosign 2's annotation. `envelope` and `payload` are what the entry should be about.
    pub(super) fn from_annotation(json: &Value, envelope: &[u8], payload: &[u8]) -> Option<Self> {
        let entry = &json["Payload"];
        let spec = spec_of(&entry["body"])?;
        let hash = |bytes| sigstore_crypto::sha256(bytes).to_hex();
        // An entry for another envelope dates nothing about this one.
        if spec["content"]["hash"]["value"] != hash(envelope) {
            return None;
        }
        Some(Self {
            body: entry["body"].as_str()?.into(),
            time: Timestamp::from_second(entry["integratedTime"].as_i64()?).ok()?,
            log_id: hex::decode(entry["logID"].as_str()?).ok()?,
            log_index: entry["logIndex"].as_u64()?,
            promise: bytes_of(&json["SignedEntryTimestamp"])?,
            // The oldest entries state no hash of the payload, but that of the envelope covers it.
            payload_hash: hash(payload),
            signer: spec["publicKey"].as_str()?.into(),
        })
    }

    /// From one of a bundle's `tlogEntries`. A bundle does not keep the envelope's own bytes, so
    /// here the hash of the payload is what ties the entry to it.
    pub(super) fn from_bundle_entry(entry: &Value) -> Option<Self> {
        let spec = spec_of(&entry["canonicalizedBody"])?;
        Some(Self {
            body: entry["canonicalizedBody"].as_str()?.into(),
            time: Timestamp::from_second(entry["integratedTime"].as_str()?.parse().ok()?).ok()?,
            log_id: bytes_of(&entry["logId"]["keyId"])?,
            log_index: entry["logIndex"].as_str().unwrap_or("0").parse().ok()?,
            promise: bytes_of(&entry["inclusionPromise"]["signedEntryTimestamp"])?,
            payload_hash: spec["content"]["payloadHash"]["value"].as_str()?.into(),
            signer: spec["publicKey"].as_str()?.into(),
        })
    }
}

fn spec_of(body: &Value) -> Option<Value> {
    let mut body: Value = serde_json::from_slice(&bytes_of(body)?).ok()?;
    let is_ours = body["kind"] == "intoto" && body["apiVersion"] == "0.0.1";
    body.get_mut("spec").filter(|_| is_ours).map(Value::take)
}

fn bytes_of(base64: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.as_str()?).ok()
}
