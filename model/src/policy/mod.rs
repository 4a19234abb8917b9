//! A validated image policy. [`Policy::read`] is the only way to make one.

mod evidence;
mod exception;
mod image_paths;
mod lifecycle;
mod meaning;
mod mirrors;
mod namespace_list;
pub mod predicate;
mod raw;
mod read;
mod requirements;
mod revocation;
mod rule;
mod rule_index;
mod scope;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use evidence::*;
pub use exception::{BLANK_IMAGE, Excepted, Exception};
pub use image_paths::*;
pub use lifecycle::{Promotion, Retention};
pub use meaning::{Decision, Lookup, Refusal, Setting, UsedIn, Verdict};
pub use mirrors::{Mirrors, Prefix};
pub use namespace_list::NamespaceList;
pub(crate) use read::rules::tag_globs;
pub(crate) use read::scope::namespace_list;
pub use read::{ReadFile, check_namespace, json_schema};
pub use requirements::*;
pub use revocation::Revocation;
pub(crate) use revocation::Revoked;
pub use rule::{Admit, Rule, TagGlobs};
pub use rule_index::RuleIndex;
use schemars::JsonSchema;
pub use scope::{Coverage, KUBE_SYSTEM, LabelRequirement, Labels, Namespaces, Operator, Selector};
use serde::{Deserialize, Serialize};

use crate::image::{Digest, Repository, Tag};
use crate::{Finding, Location};

pub const DEFAULT_LOCK: &str = "preclear.lock";
pub const MAX_SHARDS: u32 = 256;
/// The bytes of `help` that always fit in a message of the API server, beside the refusals.
const MAX_HELP: usize = 400;

#[derive(Debug, Clone)]
pub struct Policy {
    pub name: String,
    /// Where its name is written.
    pub location: Location,
    pub mode: Mode,
    /// One line that ends every refusal.
    pub help: Option<String>,
    pub namespaces: Namespaces,
    /// The labels of the Pods that it covers.
    pub pods: Selector,
    pub unmatched: Unmatched,
    /// The folder of its records, relative to the policy's file.
    pub approvals: String,
    /// The locks, or folders of them, that it names. With none, [`DEFAULT_LOCK`] is read if it is there.
    pub locks: Vec<String>,
    pub retention: Option<Retention>,
    pub shards: u32,
    pub signers: Vec<Arc<Signer>>,
    pub approvers: Vec<Approver>,
    pub rules: Vec<Rule>,
    pub mirrors: Mirrors,
    pub exceptions: Vec<Exception>,
    /// As written, the lifted ones too.
    pub revocations: Vec<Revocation>,
    /// Each digest that those in force list, with the reason.
    pub revoked: BTreeMap<Digest, String>,
    /// The tags that they list, which are refused when they have no digest beside them.
    pub revoked_tags: BTreeMap<(Repository, Tag), String>,
    pub image_paths: Vec<ImagePath>,
}

impl Policy {
    /// A policy that only asks for digests keeps approvals of its tags if it has someone to sign them.
    pub fn keeps_approvals(&self) -> bool {
        let pins = self.rules.iter().any(|rule| rule.admit == Admit::Pinned);
        self.needs_approvals() || (pins && !self.approvers.is_empty())
    }

    /// Whether some rule admits only what is approved.
    pub fn needs_approvals(&self) -> bool {
        self.rules.iter().any(|rule| rule.admit.needs_approval())
    }

    /// What is valid in this policy, but is unlikely to be meant.
    pub fn warnings(&self) -> Vec<Finding> {
        self.exceptions
            .iter()
            .flat_map(Exception::warnings)
            .collect()
    }
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Admit, and note it in the audit log.
    Audit,
    /// Admit, with a warning to the client.
    Warn,
    /// Deny the request.
    #[default]
    Enforce,
}

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Unmatched {
    Allow,
    Warn,
    #[default]
    Deny,
}

/// Prints an enum as the word that a policy writes for it.
macro_rules! display_as_written {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                self.serialize(f)
            }
        }
    )*};
}
display_as_written!(
    Mode,
    Unmatched,
    Admit,
    Claim,
    EvidenceFrom,
    Operator,
    Rating,
    Verdict
);
