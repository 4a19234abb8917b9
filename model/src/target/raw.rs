//! A Target as it is written. The JSON Schema derives from these.

use schemars::JsonSchema;
use serde::Deserialize;

use super::ArgoCluster;
use super::outside::{RawCluster, RawImages, RawRegistry};
use crate::shape::ApiVersion;

/// What one cluster, or one group of like clusters, gets.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Target {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    pub metadata: Metadata,
    pub spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    Target,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Metadata {
    /// A DNS label, which `--target` takes.
    pub name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Spec {
    /// The names of the policies that the cluster gets. Default: all.
    pub policies: Option<Vec<String>>,
    /// kubectl's names for its clusters. Default: the current one.
    #[serde(default)]
    pub contexts: Vec<String>,
    /// What the cluster runs.
    pub sources: Vec<Source>,
    /// Globs of files and folders to leave out, relative to this file.
    #[serde(default)]
    pub exclude: Vec<String>,
    /// The folder for the compiled policy, relative to this file.
    pub output: String,
    /// The namespace of objects that name none. Default: default.
    pub namespace: Option<String>,
    /// The oldest Kubernetes release that the output must work on, such as "1.34" or "1.34.3".
    pub kubernetes: Option<String>,
    /// The APIs that charts see beside the built-in kinds and the CRDs in the sources, such as
    /// monitoring.coreos.com/v1/ServiceMonitor.
    #[serde(default)]
    pub api_versions: Vec<String>,
    /// Allow larger objects, which only server-side apply can install.
    #[serde(default)]
    pub server_side: bool,
    /// Also pin tags in the cluster, with a MutatingAdmissionPolicy.
    #[serde(default)]
    pub mutate: bool,
    /// What an ApplicationSet's `clusters` generator sees, beside cluster Secrets in the sources.
    #[serde(default)]
    pub argo_clusters: Vec<ArgoCluster>,
    /// What Preclear cannot render or see, and is no error.
    #[serde(default)]
    pub accept: Vec<Accept>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Source {
    /// A path or a glob, relative to this file. A folder with a kustomization is built, and
    /// any other is read.
    Path(String),
    /// A Helm chart.
    Chart(Chart),
    /// The releases of a helmfile.
    Helmfile(Helmfile),
    /// Images that no manifest shows.
    Images(RawImages),
    /// The tags of a repository.
    Registry(RawRegistry),
    /// What the clusters run.
    Cluster(RawCluster),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Helmfile {
    /// The path to a helmfile or to a folder of them, relative to this file.
    pub helmfile: String,
    /// As helmfile's `--environment`. Default: default.
    pub environment: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Accept {
    /// The code of the findings, such as not-rendered.
    pub code: String,
    /// The source or the object, as the finding names it. `*` stands for any text.
    #[serde(rename = "in")]
    pub subject: String,
    /// Why this is safe to leave.
    pub reason: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Chart {
    /// A path relative to this file, an oci:// address, or a name in `repository`.
    pub chart: String,
    /// The address of an HTTP chart repository.
    pub repository: Option<String>,
    /// The version of a chart that is fetched.
    pub version: Option<String>,
    /// The release's name. Default: the last part of `chart`.
    pub release: Option<String>,
    /// Files of values, relative to this file. A later one overrides an earlier one.
    #[serde(default)]
    pub values: Vec<String>,
    /// The release's namespace. Default: the Target's.
    pub namespace: Option<String>,
    /// Leave out the Pods of `helm test`, if nobody runs it.
    #[serde(default)]
    pub skip_tests: bool,
}
