//! The Sigstore bundle, which is the one form that all of cosign's layouts are read into.

use std::borrow::Cow;

use base64::prelude::*;
use preclear_model::image::Digest;
use sigstore_types::bundle::{Rfc3161Timestamp, VerificationMaterialContent};
use sigstore_types::{Bundle, DsseEnvelope, SignatureBytes, SignatureContent, TimestampToken};

use super::{IntotoEntry, salvage, unreadable};

/// Some signed bytes, with the certificate, log entries and timestamps that came with them.
#[derive(Debug, Clone)]
pub(crate) struct Signed {
    pub(crate) bundle: Bundle,
    /// What a plain signature covers. A DSSE envelope carries its own payload.
    pub(crate) message: Vec<u8>,
    /// An envelope's signatures after the first. A bundle has room for only one.
    pub(super) further_signatures: Vec<SignatureBytes>,
    /// A log entry of a kind that a bundle has no room for.
    pub(crate) intoto_entry: Option<IntotoEntry>,
    /// Why something that came with it is not in `bundle`. A key's signature stands without that.
    pub(crate) left_out: Option<String>,
    /// Whether that may be a certificate, so that it cannot be told whose signature this is.
    pub(crate) certificate_is_lost: bool,
    /// A legacy attestation's timestamp, which covers the whole envelope, and that envelope.
    pub(crate) envelope_timestamp: Option<(TimestampToken, SignatureBytes)>,
}

impl Signed {
    pub(super) fn new(bundle: Bundle) -> Self {
        Self {
            bundle,
            message: Vec::new(),
            further_signatures: Vec::new(),
            intoto_entry: None,
            left_out: None,
            certificate_is_lost: false,
            envelope_timestamp: None,
        }
    }

    pub(crate) fn from_bundle(json: &[u8]) -> Result<Self, String> {
        serde_json::from_slice(json)
            .map(Self::new)
            .or_else(|cause| {
                let why = unreadable("it cannot be read as a Sigstore bundle", cause);
                salvage::bundle(json, &why).ok_or(why)
            })
    }

    pub(crate) fn envelope(&self) -> Option<&DsseEnvelope> {
        match &self.bundle.content {
            SignatureContent::DsseEnvelope(envelope) => Some(envelope),
            _ => None,
        }
    }

    /// The signatures, and the exact bytes that each is over.
    pub(crate) fn signatures(&self) -> (Vec<&SignatureBytes>, Cow<'_, [u8]>) {
        let all = self
            .first_signature()
            .into_iter()
            .chain(&self.further_signatures);
        match self.envelope() {
            Some(envelope) => (all.collect(), envelope.pae().into()),
            None => (all.collect(), self.message.as_slice().into()),
        }
    }

    fn first_signature(&self) -> Option<&SignatureBytes> {
        match &self.bundle.content {
            SignatureContent::DsseEnvelope(envelope) => Some(&envelope.signature.sig),
            SignatureContent::MessageSignature(plain) => Some(&plain.signature),
            _ => None,
        }
    }

    /// The bundle's own timestamps, which are over its signature.
    pub(crate) fn bundled_timestamps(&self) -> &[Rfc3161Timestamp] {
        let material = &self.bundle.verification_material;
        &material.timestamp_verification_data.rfc3161_timestamps
    }

    /// Each RFC 3161 timestamp, with the bytes that it should be over.
    pub(crate) fn timestamps(&self) -> impl Iterator<Item = (&TimestampToken, &SignatureBytes)> {
        let over_signature = self
            .bundled_timestamps()
            .iter()
            .zip(self.first_signature().into_iter().cycle());
        let over_envelope = self.envelope_timestamp.iter().map(|it| (&it.0, &it.1));
        over_signature
            .map(|(stamp, signature)| (&stamp.signed_timestamp, signature))
            .chain(over_envelope)
    }

    pub(crate) fn with_timestamps(mut self, timestamps: Vec<Rfc3161Timestamp>) -> Self {
        let material = &mut self.bundle.verification_material;
        material.timestamp_verification_data.rfc3161_timestamps = timestamps;
        self
    }

    pub(crate) fn has_log_entry(&self) -> bool {
        self.intoto_entry.is_some() || !self.bundle.verification_material.tlog_entries.is_empty()
    }

    /// The fingerprint of the key that the bundle says signed it. Nothing vouches for this.
    pub(crate) fn key_hint(&self) -> Option<Digest> {
        let material = &self.bundle.verification_material.content;
        let VerificationMaterialContent::PublicKey(key) = material else {
            return None;
        };
        let hash = BASE64_STANDARD.decode(&key.hint).ok()?;
        format!("sha256:{}", hex::encode(hash)).parse().ok()
    }

    /// The bytes that the signer wrote.
    pub(crate) fn payload(&self) -> &[u8] {
        self.envelope()
            .map_or(&self.message, |envelope| envelope.payload.as_bytes())
    }
}
