//! Verifying a log entry of the kind `intoto/0.0.1`.
//!
//! Sigstore's library checks a certificate only at a time that it takes from a log entry itself, and
//! it cannot read this kind. So we check the log's promise here, and then restate the same facts as
//! a `dsse/0.0.1` entry, under a key that lives only in this process. The library does all the rest:
//! the chain, the certificate log, the signature, and whether the entry is about this envelope.

use base64::prelude::*;
use preclear_model::words::shown;
use serde_json::json;
use sigstore_trust_root::TrustedRoot;
use sigstore_types::{Bundle, MediaType, Sha256Hash, SignatureBytes};
use sigstore_verify::Verifier;

use super::Rejection;
use crate::evidence::{IntotoEntry, Signed};
use crate::keys::SigningKey;

type Failure = Box<dyn std::error::Error>;

/// A Sigstore instance with our own key in the place of its logs.
pub(super) struct StandInLog {
    pub(super) verifier: Verifier,
    key: SigningKey,
    log_id: Sha256Hash,
}

impl StandInLog {
    pub(super) fn new(instance: &TrustedRoot) -> Result<Self, Failure> {
        let key = SigningKey::ephemeral()?;
        let public = key.public()?;
        let log_id = sigstore_crypto::sha256(public.der().as_bytes());
        let mut instance = instance.clone();
        instance.tlogs = serde_json::from_value(json!([{
            "baseUrl": "https://log.invalid",
            "hashAlgorithm": "SHA2_256",
            "publicKey": {"rawBytes": public.der(), "keyDetails": "PKIX_ECDSA_P256_SHA_256"},
            "logId": {"keyId": log_id.to_base64()},
        }]))?;
        Ok(Self {
            verifier: Verifier::new(&instance)?,
            key,
            log_id,
        })
    }

    /// The bundle, with an entry that says what `entry` does. Call [`check_promise`] first.
    pub(super) fn restate(&self, entry: &IntotoEntry, signed: &Signed) -> Result<Bundle, Failure> {
        let signature = &signed.envelope().ok_or("it has no envelope")?.signature.sig;
        let hash = json!({"algorithm": "sha256", "value": entry.payload_hash});
        let body = json!({"apiVersion": "0.0.1", "kind": "dsse", "spec": {
            "envelopeHash": hash,
            "payloadHash": hash,
            "signatures": [{"signature": signature, "verifier": entry.signer}],
        }});
        let body = BASE64_STANDARD.encode(body.to_string());
        let promise = self
            .key
            .sign(promised(entry, &body, self.log_id.as_slice()).as_bytes())?;
        let mut bundle = signed.bundle.clone();
        // Version 0.1 is the one that takes a promise in place of a proof.
        bundle.media_type = MediaType::Bundle0_1;
        bundle.verification_material.tlog_entries = serde_json::from_value(json!([{
            "logIndex": entry.log_index.to_string(),
            "logId": {"keyId": self.log_id.to_base64()},
            "kindVersion": {"kind": "dsse", "version": "0.0.1"},
            "integratedTime": entry.time.as_second().to_string(),
            "inclusionPromise": {"signedEntryTimestamp": BASE64_STANDARD.encode(promise)},
            "canonicalizedBody": body,
        }]))?;
        Ok(bundle)
    }
}

/// Without this, anyone could date a signature into the life of a stolen certificate.
pub(super) fn check_promise(entry: &IntotoEntry, instance: &TrustedRoot) -> Result<(), Rejection> {
    let keys = instance
        .rekor_keys()
        .map_err(|cause| Rejection::unjudged(shown(cause)))?;
    let log_id = Sha256Hash::try_from(entry.log_id.as_slice()).ok();
    let key = log_id.and_then(|log_id| keys.key_at(&log_id, entry.time));
    let key = key.ok_or_else(|| Rejection::unjudged("it is from an unknown transparency log"))?;
    let promised = promised(entry, &entry.body, &entry.log_id);
    key.verify(
        promised.as_bytes(),
        &SignatureBytes::from_bytes(&entry.promise),
    )
    .map_err(|_| Rejection::invalid("its log entry was not signed by the log"))
}

/// What a log signs, as canonical JSON: the keys are in order, and no value needs escaping.
fn promised(entry: &IntotoEntry, body: &str, log_id: &[u8]) -> String {
    json!({
        "body": body,
        "integratedTime": entry.time.as_second(),
        "logID": hex::encode(log_id),
        "logIndex": entry.log_index,
    })
    .to_string()
}
