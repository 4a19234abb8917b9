//! Approvals: which digests met which policy's requirements.

mod approvals;
mod links;
mod recorded;
mod release;

use std::collections::BTreeSet;

pub use approvals::Approvals;
use jiff::Timestamp;
pub use links::Links;
pub use recorded::Recorded;
pub use release::Release;
use serde::{Deserialize, Serialize};

use crate::image::{Digest, Reference, Repository, Tag};

/// One approval.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub policy: String,
    pub repository: Repository,
    pub digest: Digest,
    /// The tags that pointed here when they were last resolved.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tags: BTreeSet<Tag>,
    /// The indexes on whose evidence this child was approved. Revoking one revokes the child.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub via: BTreeSet<Digest>,
    /// What this digest holds, at any depth, if it is an index. Revoking one of them revokes it.
    /// Absent where an earlier release did not look.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub children: Option<BTreeSet<Digest>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub platform: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub evidence: BTreeSet<Signed>,
    /// When it was approved. Verifying it again leaves this alone, since retention goes by it.
    pub verified: Timestamp,
    /// The hash of the requirements that it met.
    pub requirements: Digest,
    /// The sources that were taking the digest when its evidence was read, where that can lapse.
    #[serde(
        default,
        rename = "verifiedFor",
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub verified_for: BTreeSet<Taker>,
}

/// A source of a Target, at the moment when it took a digest.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Taker {
    pub target: String,
    pub source: String,
    /// What it had of the repository until then. This tells the occasion from a later one.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub replacing: BTreeSet<Digest>,
}

impl Entry {
    /// `repository@digest`.
    pub fn image(&self) -> Reference {
        Reference::new(self.repository.clone(), None, Some(self.digest.clone()))
    }
}

/// Who signed what.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signed {
    /// The signer's name in the policy.
    pub signer: String,
    /// `image`, or an attestation's predicate type.
    pub signed: String,
    /// A keyless certificate's subject.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}
