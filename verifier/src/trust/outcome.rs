//! What comes of checking one envelope against one signer.

use jiff::Timestamp;
use preclear_model::Finding;
use preclear_model::image::Digest;
use preclear_model::policy::Signer;
use sigstore_types::DerPublicKey;

use crate::x509::Certificate;

/// What is known once a signature has been verified.
#[derive(Debug, Clone)]
pub(crate) struct VerifiedSignature {
    pub(crate) principal: Principal,
    /// The long-lived key, or the one in the certificate.
    pub(crate) signing_key: DerPublicKey,
    /// The earliest time that a log or a timestamp authority vouches for.
    pub(crate) time: Option<Timestamp>,
}

/// Who signed, whatever the policy calls them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    Key(Digest),
    Identity { issuer: String, subject: String },
}

impl Principal {
    /// The holder of a certificate from a company's own authority.
    pub(super) fn certified(leaf: &Certificate, subject: String) -> Self {
        let issuer = leaf.fields.issuer.to_string();
        Self::Identity { issuer, subject }
    }

    pub(crate) fn hash(&self) -> Digest {
        match self {
            Self::Key(fingerprint) => fingerprint.clone(),
            Self::Identity { issuer, subject } => {
                Digest::of(serde_json::json!([issuer, subject]).to_string())
            }
        }
    }

    pub(crate) fn subject(&self) -> Option<String> {
        match self {
            Self::Key(_) => None,
            Self::Identity { subject, .. } => Some(subject.clone()),
        }
    }
}

/// Why an envelope does not count for a signer.
#[derive(Debug, Clone)]
pub(crate) struct Rejection {
    pub(crate) why: String,
    pub(crate) certainty: Certainty,
}

/// How sure it is that the signer does not stand behind it, from the most to the least.
///
/// None of these approves anything. They differ in what else may be concluded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Certainty {
    /// It is somebody else's.
    Stranger,
    /// It names the signer, and is forged, revoked or short of what the policy demands.
    Invalid,
    /// It falls short, as when its certificate has expired, and yet the signer may have made it. So
    /// a failing scan of this kind still refuses an image.
    Unproven,
    /// We cannot tell: our trust root is too old for it, or its format is not supported. Besides
    /// refusing as the above does, it never justifies removing an approval.
    Unjudged,
    /// The same, where a newer trust root might tell.
    UnknownToRoot,
    /// The same, where a newer trust root could not be fetched. Another run may tell.
    RootUnavailable,
}

impl Rejection {
    pub(super) fn new(certainty: Certainty, why: String) -> Self {
        Self { why, certainty }
    }

    pub(crate) fn stranger(why: impl Into<String>) -> Self {
        Self::new(Certainty::Stranger, why.into())
    }

    pub(crate) fn invalid(why: impl Into<String>) -> Self {
        Self::new(Certainty::Invalid, why.into())
    }

    pub(crate) fn unproven(why: impl Into<String>) -> Self {
        Self::new(Certainty::Unproven, why.into())
    }

    pub(crate) fn unjudged(why: impl Into<String>) -> Self {
        Self::new(Certainty::Unjudged, why.into())
    }
}

/// The error for a part of a signer that cannot be prepared.
pub(super) fn unusable(part: &str, signer: &Signer, why: impl std::fmt::Display) -> Finding {
    let name = &signer.name;
    Finding::invalid(format!("the {part} of {name:?} cannot be used: {why}"))
}
