//! One release of a Helm chart: what decides its objects, and what came of rendering it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use preclear_model::image::Digest;
use serde_json::{Map, Value};

use crate::cache::CacheUse;
use crate::fetch::Remote;
use crate::guess::is_a_guess;
use crate::inputs::Input;
use crate::json::strings;
use crate::program::Program;

/// Helm's limit on a release's name.
const LONGEST_NAME: usize = 53;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Chart {
    /// A folder or an archive of the repository.
    Local(PathBuf),
    Remote(Remote),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Values {
    File(PathBuf),
    InChart { path: String, optional: bool },
    Inline(Value),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Dependency {
    pub chart: Chart,
    pub alias: Option<String>,
}

/// A value for helm's `--set`, which overrides every file.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Parameter {
    pub name: String,
    pub value: String,
    pub is_string: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Release {
    pub chart: Chart,
    /// What a helmfile adds to the chart's own.
    pub dependencies: Vec<Dependency>,
    pub name: String,
    pub namespace: String,
    /// Weakest first.
    pub values: Vec<Values>,
    /// Whether `values` stand in for the chart's `values.yaml`, as Flux's `valuesFiles` do.
    pub replaces_defaults: bool,
    pub parameters: Vec<Parameter>,
    pub kubernetes: Option<String>,
    pub api_versions: Vec<String>,
    pub tests: Tests,
    /// Argo CD and kustomize only run `helm template`, which never upgrades.
    pub is_upgraded: bool,
    /// The kustomizations of a HelmRelease's `postRenderers`.
    pub post_renderers: Vec<Value>,
    pub hooks: Hooks,
    /// Added to every object.
    pub labels: Map<String, Value>,
    pub checks_schema: bool,
    /// Whether some of its values, under keys that we do not know, are only in the cluster.
    pub lacks_values: bool,
    /// Whether an edit of the chart's own files, or of `value_files`, reaches the cluster.
    pub takes_edits: bool,
    /// Whether Flux puts a revision in the chart's version, which only the cluster knows.
    pub has_revision: bool,
    pub subcharts: Subcharts,
    /// Values that are taken out of every layer, to see what they override.
    pub left_out: Vec<String>,
    /// Whether a digest among those is set to null instead, so that none behind it shows.
    pub nulls_digests: bool,
    /// The values that came from a Secret, which no message may show.
    pub secrets: Vec<String>,
}

/// What becomes of a chart's hooks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Hooks {
    PostRendered,
    /// In one stream with the other objects, as under helmfile.
    PostRenderedWithTheRest,
    /// Flux post-renders them since it took up Helm 4, and did not before. So they are
    /// post-rendered here, but a pin that we add there is not counted on.
    MaybePostRendered,
    Untouched,
    Skipped,
}

/// What becomes of the hooks for `helm test`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Tests {
    Run,
    /// One that is also a hook of another event still runs then.
    NotRun,
    /// By helm's `--skip-tests`, which drops such a hook too.
    Skipped,
}

/// Where a chart of the repository gets its dependencies from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subcharts {
    /// As by `helm dependency build`.
    Built,
    /// The same, unless `charts/` has every one of them, in whichever version.
    BuiltIfOneIsMissing,
    /// Flux keeps each that `charts/` has, in whichever version. For the others, `Chart.lock`
    /// decides even where `Chart.yaml` asks for another version.
    KeptOrLocked,
}

impl Chart {
    pub(super) fn remote(address: &str, name: &str, version: &str) -> Self {
        Self::Remote(Remote::new(address, name, version))
    }

    pub(super) fn tagged(url: &str, reference: &str) -> Self {
        Self::Remote(Remote::tagged(url, reference))
    }

    /// A name for a release that was given none.
    pub(super) fn release_name(&self) -> String {
        let name = match self {
            Self::Local(path) => path.file_name().unwrap_or_default().to_string_lossy(),
            Self::Remote(remote) => remote.name.split('@').next().unwrap_or_default().into(),
        };
        let name = name.trim_end_matches(".tgz").to_lowercase();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        name[..name.len().min(LONGEST_NAME)]
            .trim_matches('-')
            .into()
    }
}

impl Release {
    pub(super) fn new(chart: Chart, name: &str, namespace: &str) -> Self {
        Self {
            chart,
            dependencies: Vec::new(),
            name: name.into(),
            namespace: namespace.into(),
            values: Vec::new(),
            replaces_defaults: false,
            parameters: Vec::new(),
            kubernetes: None,
            api_versions: Vec::new(),
            tests: Tests::NotRun,
            is_upgraded: true,
            post_renderers: Vec::new(),
            hooks: Hooks::PostRendered,
            labels: Map::new(),
            checks_schema: true,
            lacks_values: false,
            takes_edits: true,
            has_revision: false,
            subcharts: Subcharts::Built,
            left_out: Vec::new(),
            nulls_digests: false,
            secrets: Vec::new(),
        }
    }

    pub(super) fn holds_a_guess(&self) -> bool {
        let mut texts: Vec<_> = self.parameters.iter().map(|it| it.value.clone()).collect();
        for values in &self.values {
            if let Values::Inline(json) = values {
                texts.extend(strings(json));
            }
        }
        self.lacks_values || texts.iter().any(|text| is_a_guess(text))
    }

    /// The repository's files among its values, weakest first.
    pub(super) fn value_files(&self) -> impl DoubleEndedIterator<Item = &PathBuf> {
        self.values.iter().filter_map(|values| match values {
            Values::File(path) => Some(path),
            _ => None,
        })
    }
}

/// A release that has been rendered.
pub(super) struct Installed {
    pub release: Release,
    /// Of all that decides its objects.
    pub digest: Digest,
    pub programs: &'static [Program],
    pub cache: CacheUse,
    pub objects: Vec<Input>,
    pub written: Written,
    /// Its objects without some values, so that none is rendered twice.
    pub without: Mutex<HashMap<Vec<String>, Vec<Input>>>,
    pub all_values: OnceLock<AllValues>,
}

/// What a release's values say about images.
#[derive(Clone, Default)]
pub(super) struct Written {
    /// The values that end in a digest, with those of the chart's `values.yaml`.
    pub pins: Vec<String>,
    /// The same without the chart's.
    pub own_pins: Vec<String>,
    /// The tags that override the chart's.
    pub own_tags: Vec<String>,
}

/// Every value that a chart's templates see, with the defaults of the chart and its subcharts.
#[derive(Default)]
pub(super) struct AllValues {
    pub json: Value,
    /// The keys for a digest that the templates read. helm drops a default that is null.
    pub digest_keys: BTreeSet<String>,
}

/// The `tag@digest` with which a value ends.
pub(super) fn pinned_tag(value: &str) -> Option<&str> {
    let (tagged, _) = value.split_once('@')?;
    Some(&value[tagged.rfind([':', '=']).map_or(0, |at| at + 1)..])
}
