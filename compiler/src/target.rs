//! The cluster that output is for, and how it will be applied.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use preclear_model::Finding;
use preclear_model::image::Reference;

#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The API version of MutatingAdmissionPolicy, if tags are to be pinned in the cluster too.
    pub(crate) mutation: Option<&'static str>,
    pub(crate) apply: Apply,
    pub(crate) in_use: InUse,
}

/// The images of a cluster's sources. It decides which approved images are quickest to admit, and
/// never a verdict.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct InUse {
    pub now: BTreeSet<Reference>,
    /// What a rollback would go to.
    pub before: BTreeSet<Reference>,
}

impl Options {
    pub fn new(kubernetes: Version, mutate: bool, apply: Apply) -> Result<Self, Finding> {
        let mutation = mutate.then(|| kubernetes.mutation_api()).transpose()?;
        Ok(Self {
            mutation,
            apply,
            in_use: InUse::default(),
        })
    }

    #[must_use]
    pub fn with(self, in_use: InUse) -> Self {
        Self { in_use, ..self }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Apply {
    /// kubectl keeps a copy of each object in an annotation, which limits its size. An object that
    /// cannot be made small enough is marked for server-side apply after all.
    #[default]
    ClientSide,
    ServerSide,
}

/// The bytes that a merge of several branches may add to an object.
const ROOM_TO_MERGE: usize = 10_000;

impl Apply {
    /// Bytes of JSON in one object, with room left for what GitOps tools add to it.
    pub(crate) fn max_size(self) -> usize {
        match self {
            // An object's annotations may have 262,144 bytes.
            Self::ClientSide => 260_000,
            // etcd takes 1.5 MiB in one request.
            Self::ServerSide => 1_400_000,
        }
    }

    /// Up to this size, an object also has room for what a merge of several branches adds.
    pub(crate) fn roomy_size(self) -> usize {
        self.max_size() - ROOM_TO_MERGE
    }
}

/// A Kubernetes release that has ValidatingAdmissionPolicy as `v1`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    minor: u32,
}

impl Version {
    const OLDEST: Self = Self { minor: 30 };
    /// The oldest release that output can mutate on.
    pub const OLDEST_MUTATING: Self = Self { minor: 34 };

    fn mutation_api(self) -> Result<&'static str, Finding> {
        let oldest = Self::OLDEST_MUTATING;
        match self.minor {
            36.. => Ok("v1"),
            _ if self >= oldest => Ok("v1beta1"),
            _ => Err(Finding::invalid(format!(
                "--mutate needs Kubernetes {oldest} or later, and the target is {self}"
            ))
            .help(format!(
                "pass `--kubernetes {oldest}` if the cluster is that new, or pin in Git with `preclear pin`"
            ))),
        }
    }
}

impl Default for Version {
    fn default() -> Self {
        Self::OLDEST
    }
}

impl FromStr for Version {
    type Err = Finding;

    /// Takes `1.34`, and what `kubectl version` prints, such as `v1.34.3-gke.1`.
    fn from_str(text: &str) -> Result<Self, Finding> {
        let minor = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.");
        let minor = minor.and_then(|rest| rest.split(['.', '+']).next()?.parse().ok());
        match minor.map(|minor| Self { minor }) {
            Some(version) if version >= Self::OLDEST => Ok(version),
            Some(_) => Err(Finding::invalid(format!(
                "Kubernetes {} or later is needed",
                Self::OLDEST
            ))),
            None => Err(Finding::invalid("write a version such as 1.34")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor)
    }
}
