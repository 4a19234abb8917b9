//! Who is trusted, and what they must have signed.

mod authority;
mod vulnerabilities;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

pub use authority::{Authorities, CertificateSigner, DistinguishedName, NotationSigner};
use jiff::SignedDuration;
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use vulnerabilities::{Ignore, Rating, Vulnerabilities};

use crate::Location;
use crate::image::{Digest, Pattern, Repository};

#[derive(Debug)]
pub struct Signer {
    pub name: String,
    pub location: Location,
    pub kind: SignerKind,
    pub trust_root: TrustRoot,

    /// Kept, since it is needed for every image and hashes a whole trust root.
    pub(super) fingerprint: OnceLock<Digest>,
}

/// How a signer signs, and so how its signatures are checked.
#[derive(Debug)]
pub enum SignerKind {
    Key { pem: String, require_log: bool },
    Keyless(Identity),
    Certificate(CertificateSigner),
    Notation(NotationSigner),
}

#[derive(Debug, Clone)]
pub struct Identity {
    pub issuer: TextMatch,
    pub subject: TextMatch,
    pub claims: BTreeMap<Claim, String>,
}

#[derive(Debug, Clone)]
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

/// A signer who may sign approvals off.
#[derive(Debug, Clone)]
pub struct Approver {
    pub signer: Arc<Signer>,
    /// Absent for every repository.
    pub images: Option<Vec<Pattern>>,
}

impl Approver {
    pub fn may_approve(&self, repository: &Repository) -> bool {
        self.images
            .as_ref()
            .is_none_or(|images| images.iter().any(|pattern| pattern.matches(repository)))
    }
}

/// One way to meet a rule. All of it must hold, and it asks for something signed.
#[derive(Debug, Clone)]
pub struct Evidence {
    /// Empty when the image itself need not be signed.
    pub signed_by: Vec<Arc<Signer>>,
    /// How many distinct keys or identities must have signed: 0 when `signed_by` is empty.
    pub threshold: usize,
    pub annotations: BTreeMap<String, String>,
    pub attestations: Vec<Attestation>,
    pub vulnerabilities: Option<Vulnerabilities>,
    pub signature_repository: Option<Repository>,
}

impl Evidence {
    /// Every signer that it names, some of them more than once.
    pub fn signers(&self) -> impl Iterator<Item = &Signer> {
        let attesters = self.attestations.iter().flat_map(|it| &it.signed_by);
        let scanners = self
            .vulnerabilities
            .iter()
            .flat_map(|it| it.signed_by.iter().chain(&it.vex_signed_by));
        self.signed_by
            .iter()
            .chain(attesters)
            .chain(scanners)
            .map(AsRef::as_ref)
    }
}

#[derive(Debug, Clone)]
pub struct Attestation {
    pub location: Location,
    /// A URI: short names are already expanded.
    pub predicate_type: String,
    /// Never empty.
    pub signed_by: Vec<Arc<Signer>>,
    pub max_age: Option<SignedDuration>,
    /// The path, from the top of the statement, to the field that holds its time.
    pub time_from: Option<Vec<String>>,
    pub condition: Option<Condition>,
}

/// A `where`, in CEL.
#[derive(Debug, Clone)]
pub struct Condition {
    /// With no white space at its ends.
    pub cel: String,
    pub location: Location,
}

impl PartialEq for Condition {
    fn eq(&self, other: &Self) -> bool {
        self.cel == other.cel
    }
}

/// Where the evidence for an index may be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EvidenceFrom {
    /// On the index itself.
    #[default]
    Index,
    /// On the index itself, or else on every child that can run.
    Platforms,
}

/// What an image's config file must say. At least one field is set.
#[derive(Debug, Clone)]
pub struct ImageConfig {
    pub condition: Option<Condition>,
    /// The limit on the age of `config.created`.
    pub max_age: Option<SignedDuration>,
}
