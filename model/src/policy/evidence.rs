//! Who is trusted, and what they must have signed.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::SignedDuration;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Location;
use crate::image::{Pattern, Repository};

#[derive(Debug)]
#[non_exhaustive]
pub struct Signer {
    pub name: String,
    pub location: Location,
    pub kind: SignerKind,
    pub trust_root: TrustRoot,
}

#[derive(Debug)]
pub enum SignerKind {
    Key { pem: String, require_log: bool },
    Keyless(Identity),
}

#[derive(Debug)]
#[non_exhaustive]
pub struct Identity {
    pub issuer: TextMatch,
    pub subject: TextMatch,
    pub claims: BTreeMap<Claim, String>,
}

#[derive(Debug)]
pub enum TextMatch {
    Exact(String),
    /// Anchored at both ends.
    Regex(Regex),
}

impl TextMatch {
    pub fn matches(&self, text: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == text,
            Self::Regex(regex) => regex.is_match(text),
        }
    }
}

impl fmt::Display for TextMatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact(exact) => write!(f, "{exact:?}"),
            Self::Regex(regex) => write!(f, "/{regex}/"),
        }
    }
}

/// An extension that Fulcio puts in a certificate.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
pub enum Claim {
    BuildSigner,
    BuildSignerDigest,
    RunnerEnvironment,
    SourceRepository,
    SourceDigest,
    SourceRef,
    SourceRepositoryId,
    SourceOwner,
    SourceOwnerId,
    SourceVisibility,
    BuildConfig,
    BuildConfigDigest,
    BuildTrigger,
    GithubWorkflowTrigger,
    GithubWorkflowSha,
    GithubWorkflowName,
    GithubWorkflowRepository,
    GithubWorkflowRef,
}

#[derive(Debug, Clone, PartialEq)]
pub enum TrustRoot {
    PublicGood,
    GitHub,
    /// The contents of a trusted_root.json.
    File(serde_json::Value),
}

/// A signer who may sign off a lock.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Approver {
    pub signer: Arc<Signer>,
    /// Absent for every repository.
    pub images: Option<Vec<Pattern>>,
}

impl Approver {
    pub fn may_approve(&self, repository: &Repository) -> bool {
        self.images.as_ref().is_none_or(|images| images.iter().any(|it| it.matches(repository)))
    }
}

/// One way to meet a rule. All of it must hold, and it asks for a signature or an attestation.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Evidence {
    /// Empty when only attestations are asked for.
    pub signed_by: Vec<Arc<Signer>>,
    /// How many distinct keys or identities must have signed: 0 when `signed_by` is empty.
    pub threshold: usize,
    pub annotations: BTreeMap<String, String>,
    pub attestations: Vec<Attestation>,
    pub signature_repository: Option<Repository>,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Attestation {
    pub location: Location,
    /// A URI: short names are already expanded.
    pub predicate_type: String,
    /// Never empty.
    pub signed_by: Vec<Arc<Signer>>,
    pub max_age: Option<SignedDuration>,
    /// The path, from the top of the statement, to the field that holds its time.
    pub time_from: Option<Vec<String>>,
    /// CEL, and where it is written.
    pub condition: Option<(String, Location)>,
}

/// What a rule asks at approval, beside its sets of evidence.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ImageChecks {}

/// The names that `cosign attest --type` takes.
pub(super) const PREDICATE_NAMES: [(&str, &str); 10] = [
    ("custom", "https://cosign.sigstore.dev/attestation/v1"),
    ("cyclonedx", "https://cyclonedx.org/bom"),
    ("link", "https://in-toto.io/Link/v1"),
    ("openvex", "https://openvex.dev/ns"),
    ("slsaprovenance", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance02", "https://slsa.dev/provenance/v0.2"),
    ("slsaprovenance1", "https://slsa.dev/provenance/v1"),
    ("spdx", "https://spdx.dev/Document"),
    ("spdxjson", "https://spdx.dev/Document"),
    ("vuln", "https://cosign.sigstore.dev/attestation/vuln/v1"),
];
