//! Signatures and attestations, read from the formats that cosign and Notation write.
//! Nothing here is trusted yet: see [`crate::trust`].

mod bundle;
mod claim;
mod intoto_entry;
mod legacy;
pub(crate) mod notation;
mod salvage;

use std::collections::BTreeMap;

pub(crate) use bundle::Signed;
pub(crate) use claim::{Claim, IN_TOTO, SIGNATURE_PREDICATE};
pub(crate) use intoto_entry::IntotoEntry;
use preclear_model::words::shown;

/// What every version of a bundle's media type starts with.
pub(crate) const BUNDLE_PREFIX: &str = "application/vnd.dev.sigstore.bundle";

/// Why some bytes are not evidence. The cause is the stranger's text.
fn unreadable(what: &str, cause: impl ToString) -> String {
    format!("{what}: {}", shown(cause))
}

/// The formats that evidence comes in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    /// A Sigstore bundle, as cosign 3 writes.
    Bundle,
    /// A layer of a `.sig` manifest, as cosign 2 writes.
    LegacySignature,
    /// A bare DSSE envelope, as in a layer of an `.att` manifest.
    LegacyAttestation,
    NotationJws,
    NotationCose,
}

/// A signature, with what it is over and whatever certifies and dates it.
#[derive(Debug)]
pub(crate) enum Envelope {
    Sigstore(Box<Signed>),
    Notation(Box<notation::Envelope>),
}

impl Format {
    pub(crate) fn of(media_type: &str) -> Option<Self> {
        match media_type {
            "application/vnd.dev.cosign.simplesigning.v1+json" => Some(Self::LegacySignature),
            "application/vnd.dsse.envelope.v1+json" => Some(Self::LegacyAttestation),
            "application/jose+json" => Some(Self::NotationJws),
            "application/cose" => Some(Self::NotationCose),
            _ if media_type.starts_with(BUNDLE_PREFIX) => Some(Self::Bundle),
            // in-toto's own name for an envelope is `application/vnd.in-toto.<predicate>+dsse`.
            _ if media_type.ends_with("+dsse") => Some(Self::LegacyAttestation),
            _ => None,
        }
    }

    /// What a message calls it.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Bundle => "bundle",
            Self::LegacySignature => "legacy signature",
            Self::LegacyAttestation => "legacy attestation",
            Self::NotationJws | Self::NotationCose => "Notation signature",
        }
    }

    pub(crate) fn may_hold_attestation(self) -> bool {
        matches!(self, Self::Bundle | Self::LegacyAttestation)
    }

    /// `annotations` are those of the layer, where cosign 2 keeps the rest of a signature.
    pub(crate) fn read(
        self,
        bytes: &[u8],
        annotations: &BTreeMap<String, String>,
    ) -> Result<Envelope, String> {
        let sigstore = |signed| Envelope::Sigstore(Box::new(signed));
        let notation = |envelope| Envelope::Notation(Box::new(envelope));
        match self {
            Self::Bundle => Signed::from_bundle(bytes).map(sigstore),
            Self::LegacySignature => {
                Signed::from_legacy_signature(bytes.into(), annotations).map(sigstore)
            }
            Self::LegacyAttestation => {
                Signed::from_legacy_attestation(bytes, annotations).map(sigstore)
            }
            Self::NotationJws => notation::Envelope::from_jws(bytes).map(notation),
            Self::NotationCose => notation::Envelope::from_cose(bytes).map(notation),
        }
    }
}

impl Envelope {
    /// The bytes that the signer wrote.
    pub(crate) fn payload(&self) -> &[u8] {
        match self {
            Self::Sigstore(signed) => signed.payload(),
            Self::Notation(envelope) => &envelope.payload,
        }
    }

    pub(crate) fn claim(&self) -> Result<Claim, String> {
        match self {
            Self::Sigstore(signed) => Claim::of(signed),
            Self::Notation(envelope) => Claim::notation(&envelope.payload),
        }
    }
}
