//! A `Target`: what one cluster, or one group of like clusters, gets.

mod accept;
mod outside;
mod raw;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use regex::regex;
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::accept::{Accept, UNSEEN};
pub use self::outside::{ClusterSource, RegistrySource};
use crate::policy::{Labels, check_namespace};
use crate::shape::{self, Place, Reader};
use crate::yaml::Node;
use crate::{Finding, Location, Source};

/// The `kind` of a Target's document.
pub const KIND: &str = "Target";

/// A validated Target. Its paths are as written, relative to its file.
///
/// ```
/// use preclear_model::{Source, target::Target, yaml};
///
/// let text = "{apiVersion: preclear.dev/v1, kind: Target, metadata: {name: prod},
///              spec: {sources: [apps], output: policy}}";
/// let source = Source::new("preclear.yaml", text);
/// let document = yaml::documents(&source).next().unwrap().unwrap();
/// assert_eq!(Target::read(&source, &document).unwrap().output.text, "policy");
/// ```
#[derive(Debug, Clone)]
pub struct Target {
    pub name: String,
    /// Where its name is written.
    pub location: Location,
    /// The names of its policies. `None` means all of them.
    pub policies: Option<Vec<Setting>>,
    /// kubectl's names for its clusters. With none, the current one.
    pub contexts: Vec<String>,
    pub sources: Vec<TargetSource>,
    /// Globs of the files and folders to leave out.
    pub exclude: Vec<Setting>,
    /// The folder for the compiled policy.
    pub output: Setting,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The oldest Kubernetes release that the output must work on. The compiler judges it.
    pub kubernetes: Option<Setting>,
    /// What charts see beside the built-in kinds and the CRDs in the sources.
    pub api_versions: Vec<String>,
    pub server_side: bool,
    pub mutate: bool,
    pub argo_clusters: Vec<ArgoCluster>,
    pub accept: Vec<Accept>,
}

/// A cluster that Argo CD knows, as its Secret describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ArgoCluster {
    /// Its name in Argo CD.
    pub name: String,
    /// The address of its API server. Default: that of the cluster that Argo CD runs in.
    pub server: Option<String>,
    /// The project that it is bound to, if any.
    #[serde(default)]
    pub project: String,
    /// The labels of its Secret.
    #[serde(default)]
    pub labels: Labels,
    /// The annotations of its Secret.
    #[serde(default)]
    pub annotations: Labels,
}

/// A value as written, with its place, for the errors that only a later stage can find.
#[derive(Debug, Clone)]
pub struct Setting {
    pub text: String,
    pub location: Location,
}

/// One entry of `sources`.
#[derive(Debug, Clone)]
pub enum TargetSource {
    /// A path or a glob.
    Path(Setting),
    Chart(Box<ChartSource>),
    /// A list of images, which is written here.
    Images(Location),
    Registry(RegistrySource),
    Cluster(ClusterSource),
    Helmfile {
        path: Setting,
        environment: Option<String>,
    },
}

/// A Helm chart, and what the team installs it with.
#[derive(Debug, Clone)]
pub struct ChartSource {
    /// A folder or an archive, an `oci://` address, or a name in `repository`.
    pub chart: Setting,
    /// The address of an HTTP chart repository.
    pub repository: Option<String>,
    pub version: Option<String>,
    /// The release's name. `None` means the chart's own.
    pub release: Option<String>,
    /// Files of values. A later one overrides an earlier one.
    pub values: Vec<Setting>,
    /// `None` means the Target's.
    pub namespace: Option<String>,
    /// Whether the Pods of `helm test` are left out.
    pub skip_tests: bool,
}

/// The JSON Schema of a Target.
pub fn json_schema() -> serde_json::Value {
    shape::schema::<raw::Target>()
}

impl Target {
    /// Reads one document of a file, and reports every error in it at once.
    pub fn read(source: &Arc<Source>, document: &Node) -> Result<Self, Vec<Finding>> {
        Reader::new(source, document).read(target)
    }
}

fn target(raw: raw::Target, at: &Place<'_>) -> Target {
    let name_at = at.field("metadata").field("name");
    name_at.check(label("a Target's name", &raw.metadata.name));

    let spec = raw.spec;
    let at = at.field("spec");
    if spec.sources.is_empty() {
        let finding = Finding::invalid("a Target needs a source");
        at.field("sources")
            .error(finding.help("name a folder of manifests, or an overlay"));
    }
    if spec.policies.as_ref().is_some_and(Vec::is_empty) {
        let finding = Finding::invalid("this list is empty");
        at.field("policies")
            .error(finding.help("name a policy, or remove the field to use all"));
    }
    if let Some(namespace) = &spec.namespace {
        at.field("namespace").check(check_namespace(namespace));
    }

    Target {
        name: raw.metadata.name,
        location: name_at.location(),
        policies: spec
            .policies
            .map(|names| at.field("policies").items(names).map(setting).collect()),
        contexts: spec.contexts,
        sources: at
            .field("sources")
            .items(spec.sources)
            .filter_map(source)
            .collect(),
        exclude: at.field("exclude").items(spec.exclude).map(path).collect(),
        output: path((spec.output, at.field("output"))),
        namespace: spec.namespace.unwrap_or_else(|| "default".into()),
        kubernetes: spec
            .kubernetes
            .map(|version| setting((version, at.field("kubernetes")))),
        api_versions: at
            .field("apiVersions")
            .items(spec.api_versions)
            .map(api_version)
            .collect(),
        server_side: spec.server_side,
        mutate: spec.mutate,
        argo_clusters: spec.argo_clusters,
        accept: at
            .field("accept")
            .items(spec.accept)
            .filter_map(accept::read)
            .collect(),
    }
}

fn source((raw, at): (raw::Source, Place<'_>)) -> Option<TargetSource> {
    Some(match raw {
        raw::Source::Path(text) => TargetSource::Path(path((text, at))),
        raw::Source::Chart(chart) => TargetSource::Chart(Box::new(chart_source(chart, &at))),
        raw::Source::Helmfile(source) => TargetSource::Helmfile {
            path: path((source.helmfile, at.field("helmfile"))),
            environment: source.environment,
        },
        raw::Source::Images(images) => images.validate(&at),
        raw::Source::Registry(registry) => registry.validate(&at)?,
        raw::Source::Cluster(cluster) => cluster.validate(&at),
    })
}

fn chart_source(raw: raw::Chart, at: &Place<'_>) -> ChartSource {
    let is_oci = raw.chart.starts_with("oci://");
    let is_remote = is_oci || raw.repository.is_some();
    if let Some(address) = &raw.repository
        && (is_oci || !(address.starts_with("https://") || address.starts_with("http://")))
    {
        let finding = Finding::invalid("`repository` is the address of an HTTP chart repository");
        at.field("repository")
            .error(finding.help("for a registry, write `chart: oci://HOST/NAME`"));
    }
    if !is_remote && raw.chart.contains("://") {
        let finding = Finding::invalid("a chart is a path, an `oci://` address or a name");
        at.field("chart")
            .error(finding.help("put the address in `repository`"));
    } else if !is_remote && raw.version.is_some() {
        let finding = Finding::invalid("a chart in a folder has only the version that is there");
        at.field("version")
            .error(finding.help("remove `version`, or add `repository`"));
    }
    if let Some(namespace) = &raw.namespace {
        at.field("namespace").check(check_namespace(namespace));
    }
    if let Some(release) = &raw.release {
        at.field("release")
            .check(label("a release's name", &release.replace('.', "-")));
    }

    ChartSource {
        chart: path((raw.chart, at.field("chart"))),
        repository: raw.repository,
        version: raw.version,
        release: raw.release,
        values: at.field("values").items(raw.values).map(path).collect(),
        namespace: raw.namespace,
        skip_tests: raw.skip_tests,
    }
}

fn api_version((text, at): (String, Place<'_>)) -> String {
    if !regex!(r"^([a-z0-9][a-z0-9.-]*/)?v\d[a-z0-9]*(/[A-Z][A-Za-z0-9]*)?$").is_match(&text) {
        let finding = Finding::invalid(format!("{text:?} is not an API version"));
        at.error(finding.help("write one such as monitoring.coreos.com/v1/ServiceMonitor"));
    }
    text
}

fn setting((text, at): (String, Place<'_>)) -> Setting {
    Setting {
        text,
        location: at.location(),
    }
}

/// A Target is checked out on many machines, so its paths must mean the same on each.
fn path((text, at): (String, Place<'_>)) -> Setting {
    let has_drive = text.as_bytes().get(1) == Some(&b':');
    if text.is_empty() {
        at.error(Finding::invalid("this path is empty").help("`.` is the folder of this file"));
    } else if text.starts_with('/') || has_drive {
        at.error(Finding::invalid("this path is absolute").help("write it relative to this file"));
    } else if text.contains('\\') {
        at.error(Finding::invalid("this path has a backslash").help("write `/` on every system"));
    }
    setting((text, at))
}

/// A namespace's name is a DNS label, so the same check serves.
fn label(what: &str, text: &str) -> Result<(), Finding> {
    check_namespace(text).map_err(|finding| Finding {
        message: format!("{text:?} cannot be {what}"),
        ..finding
    })
}
