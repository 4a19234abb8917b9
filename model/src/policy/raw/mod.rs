//! A policy as it is written. The JSON Schema, and the check of a file's shape, derive from these.

mod evidence;
mod rules;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

pub(super) use self::evidence::*;
pub(super) use self::rules::*;
use super::image_paths::RawImagePath;
use super::{Mode, Retention, Unmatched};
use crate::shape::ApiVersion;

/// Which container images a cluster admits.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(title = "ImagePolicy")]
pub(super) struct Policy {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    ImagePolicy,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Metadata {
    /// A DNS label. It is part of every generated name and of every approval.
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Spec {
    /// What a refusal does.
    #[serde(default)]
    pub mode: Mode,
    /// Ends every refusal: where a developer can get help. Up to 400 bytes.
    pub help: Option<String>,
    /// The namespaces covered. Default: all but kube-system.
    #[serde(default)]
    pub namespaces: Namespaces,
    /// The Pods covered. Default: all.
    pub pods: Option<Pods>,
    /// What happens to an image that no rule matches.
    #[serde(default)]
    pub unmatched: Unmatched,
    /// A folder for approvals, one signed record each, relative to this file.
    /// Default: approvals/NAME/.
    pub approvals: Option<String>,
    /// How many old approvals `sync` and `prune` keep. Default: all.
    pub retention: Option<Retention>,
    /// Locks that an earlier release wrote, or folders of them. They are only read.
    /// Default: preclear.lock, if it is there.
    pub locks: Option<Vec<String>>,
    /// How many objects to spread the approvals over. Default: 1.
    pub shards: Option<u32>,
    /// Keys and keyless identities, by name.
    #[serde(default)]
    pub signers: BTreeMap<String, Signer>,
    /// The signers who may sign approvals off.
    #[serde(default)]
    pub approvers: Vec<Approver>,
    /// Every rule that matches an image must be met, so their order does not matter.
    #[serde(default)]
    pub rules: Vec<Rule>,
    /// For a registry or a path in one, the prefixes that the cluster rewrites it to. An image under
    /// one of those is judged as the original if its digest is approved for the original.
    #[serde(default)]
    pub mirrors: BTreeMap<String, Vec<String>>,
    /// Images that are admitted whatever the rules say.
    #[serde(default)]
    pub exceptions: Vec<Exception>,
    /// Digests that are refused, whatever the rules and exceptions say.
    #[serde(default)]
    pub revoked: Vec<Revocation>,
    /// More places in manifests that hold images.
    #[serde(default)]
    pub image_paths: Vec<RawImagePath>,
}
