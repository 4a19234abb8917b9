//! What the cluster enforces, as written: scope, rules, exceptions and revocations.

use schemars::JsonSchema;
use serde::Deserialize;

use super::Approval;
use crate::policy::lifecycle::RawPromotion;
use crate::policy::{Admit, Selector};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Namespaces {
    /// Cover only namespaces with these labels.
    #[serde(default)]
    pub selector: Selector,
    /// Namespaces to leave out, by name or by a glob with `*` and `?`.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// kube-system is left out unless this is true.
    #[serde(default)]
    pub include_kube_system: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Pods {
    /// Cover only Pods, and pod templates, with these labels. Whoever writes a Pod chooses them.
    pub selector: Selector,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(crate) struct Rule {
    /// Refusals quote this.
    pub name: String,
    /// Repository patterns. `*` stays inside a path segment, and `**` crosses segments.
    pub images: Vec<String>,
    /// Repository patterns that this rule does not match after all.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// What this rule admits.
    #[serde(default)]
    pub admit: Admit,
    /// Namespaces, by name or glob. The images of this rule are refused in any other.
    pub only_in: Option<Vec<String>>,
    /// Limits on the tag as written. A digest alone passes.
    #[serde(default)]
    pub tags: Tags,
    /// Approve only digests that have stood approved under another policy.
    pub promoted_from: Option<RawPromotion>,
    #[serde(flatten)]
    pub approval: Approval,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tags {
    /// The tag must match one of these globs.
    pub allow: Option<Vec<String>>,
    /// The tag must match none of these globs.
    #[serde(default)]
    pub deny: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Exception {
    /// Repository patterns, or exact references with a tag or a digest.
    pub images: Vec<String>,
    /// Where it applies. Default: every covered namespace.
    pub namespaces: Option<Vec<String>>,
    /// When it ends, on the API server's clock, such as 2027-03-01T00:00:00Z.
    pub until: Option<String>,
    /// Apply to pod templates but not to Pods.
    #[serde(default)]
    pub templates_only: bool,
    /// Apply only to ephemeral containers, which `kubectl debug` adds.
    #[serde(default)]
    pub ephemeral_only: bool,
    pub reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Revocation {
    pub digest: String,
    /// Refusals quote this.
    #[serde(default)]
    pub reason: String,
    /// Digests that were approved through this index. They are revoked with it.
    #[serde(default)]
    pub children: Vec<String>,
    /// Indexes that hold this digest. They are refused with it, and their other children are not.
    #[serde(default)]
    pub indexes: Vec<String>,
    /// Each `repository:tag` that led to this digest. It is refused when it has no digest.
    #[serde(default)]
    pub tags: Vec<String>,
    /// Why this entry no longer holds. It is the only way to end one: keep the entry.
    pub lifted: Option<String>,
}
