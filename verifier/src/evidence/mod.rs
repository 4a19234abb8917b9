//! Signatures and attestations in either of cosign's layouts, read into one form.
//! Nothing here is trusted yet: see [`crate::trust`].

mod claim;
mod legacy;

use std::borrow::Cow;

use base64::prelude::*;
pub(crate) use claim::{Claim, IN_TOTO, SIGNATURE_PREDICATE};
pub(crate) use legacy::{LEGACY_ATTESTATION, LEGACY_SIGNATURE};
use preclear_model::image::Digest;
use sigstore_types::bundle::VerificationMaterialContent;
use sigstore_types::{Bundle, DsseEnvelope, SignatureBytes, SignatureContent, TimestampToken};

use crate::text::shown;

/// What every version of a bundle's media type starts with.
pub(crate) const BUNDLE_PREFIX: &str = "application/vnd.dev.sigstore.bundle";

/// Why some bytes are not evidence.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Unreadable(String);

impl Unreadable {
    fn new(what: &str, cause: impl ToString) -> Self {
        Self(format!("{what}: {}", shown(cause)))
    }

    /// Whether it may be sound, in a format that the Sigstore libraries do not read.
    pub(crate) fn is_unsupported(&self) -> bool {
        self.0.contains("unsupported Rekor entry format")
    }
}

/// Some signed bytes, with the certificate, log entries and timestamps that came with them.
#[derive(Debug)]
pub(crate) struct Signed {
    pub(crate) bundle: Bundle,
    /// What a plain signature covers. A DSSE envelope carries its own payload.
    pub(crate) message: Vec<u8>,
    /// Why a log entry was left out of the bundle. A key's signature stands without it.
    pub(crate) unread_log: Option<Unreadable>,
    /// A legacy attestation's timestamp, which covers the whole envelope, and that envelope.
    pub(crate) envelope_timestamp: Option<(TimestampToken, SignatureBytes)>,
}

impl Signed {
    pub(crate) fn from_bundle(json: &[u8]) -> Result<Self, Unreadable> {
        let unreadable = |cause| Unreadable::new("it cannot be read as a Sigstore bundle", cause);
        let (bundle, unread_log) = match serde_json::from_slice(json).map_err(unreadable) {
            Err(why) if why.is_unsupported() => match without_log_entries(json) {
                Some(bundle) => (bundle, Some(why)),
                None => return Err(why),
            },
            read => (read?, None),
        };
        Ok(Self { bundle, message: Vec::new(), unread_log, envelope_timestamp: None })
    }

    pub(crate) fn envelope(&self) -> Option<&DsseEnvelope> {
        match &self.bundle.content {
            SignatureContent::DsseEnvelope(envelope) => Some(envelope),
            _ => None,
        }
    }

    /// The signature, and the exact bytes that it is over.
    pub(crate) fn signature(&self) -> Option<(&SignatureBytes, Cow<'_, [u8]>)> {
        match &self.bundle.content {
            SignatureContent::DsseEnvelope(envelope) => {
                Some((&envelope.signature.sig, envelope.pae().into()))
            }
            SignatureContent::MessageSignature(plain) => {
                Some((&plain.signature, self.message.as_slice().into()))
            }
            _ => None,
        }
    }

    /// The fingerprint of the key that the bundle says signed it. Nothing vouches for this.
    pub(crate) fn key_hint(&self) -> Option<Digest> {
        let VerificationMaterialContent::PublicKey(key) =
            &self.bundle.verification_material.content
        else {
            return None;
        };
        let hash = BASE64_STANDARD.decode(&key.hint).ok()?;
        format!("sha256:{}", hex::encode(hash)).parse().ok()
    }

    /// The bytes that the signer wrote.
    pub(crate) fn payload(&self) -> &[u8] {
        self.envelope().map_or(&self.message, |envelope| envelope.payload.as_bytes())
    }
}

fn without_log_entries(json: &[u8]) -> Option<Bundle> {
    let mut bundle: serde_json::Value = serde_json::from_slice(json).ok()?;
    bundle.pointer_mut("/verificationMaterial/tlogEntries")?.as_array_mut()?.clear();
    serde_json::from_value(bundle).ok()
}
