//! Lays out a chart, its dependencies and its values in a scratch copy.

use std::borrow::Cow;
use std::path::Path;

use regex::{Captures, NoExpand, regex};
use serde_json::Value;

use crate::cache::CacheUse;
use crate::guess::Guess;
use crate::json::{items, text};
use crate::release::{Chart, Release, Subcharts, Values, Written};
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, Repository};
use crate::scratch::Scratch;
use crate::tree::normal;
use crate::{Code, Finding, files};

/// Where the chart is in the scratch copy.
pub(super) const CHART: &str = "chart";

/// How deep charts may depend on charts of the repository.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(super) struct Stage<'a> {
    pub release: &'a Release,
    pub scratch: Scratch<'a>,
    /// The files of values, weakest first. helm would split a longer path at a comma.
    pub layers: Vec<String>,
    pub written: Written,
    pub cache: CacheUse,
    renderer: &'a Renderer,
    edits: &'a Edits,
}

/// The files of a staged chart that may hold template actions.
#[derive(Default)]
pub(super) struct Templates<'s> {
    pub files: Vec<(&'s Path, &'s str)>,
    /// The release's values, which a chart may run as templates.
    values: Vec<&'s str>,
    /// Whether it or a dependency is packed, and so may hold anything.
    pub has_archives: bool,
    pub has_crds: bool,
}

impl Templates<'_> {
    pub(super) fn may_mention(&self, word: &str) -> bool {
        let mut texts = self.files.iter().map(|(_, text)| text).chain(&self.values);
        self.has_archives || texts.any(|text| text.contains(word))
    }
}

impl<'a> Stage<'a> {
    pub(super) fn new(
        release: &'a Release,
        renderer: &'a Renderer,
        edits: &'a Edits,
        rendered: &mut Rendered,
    ) -> Result<Self, Finding> {
        let mut stage = Self {
            release,
            scratch: Scratch::new(&renderer.options, edits),
            layers: Vec::new(),
            written: Written::default(),
            cache: rendered.cache.clone(),
            renderer,
            edits,
        };
        rendered.reads.extend(release.value_files().rev().cloned());
        stage.chart(&release.chart, Path::new(CHART), 0, rendered)?;
        stage.add_dependencies(rendered)?;
        if !release.checks_schema {
            // helm has a flag for this only since 3.16.
            stage
                .scratch
                .files
                .retain(|path, _| !path.ends_with("values.schema.json"));
        }
        for values in &release.values {
            stage.layer(values)?;
        }
        let defaults = format!("{CHART}/values.yaml");
        if release.replaces_defaults {
            stage.scratch.write(&defaults, "");
        }
        stage.written = Written::take(&mut stage.scratch, release, &stage.layers, &defaults);
        Ok(stage)
    }

    pub(super) fn templates(&self) -> Templates<'_> {
        let mut templates = Templates::default();
        for (path, content) in &self.scratch.files {
            let is_in = |folder: &str| path.iter().any(|name| name == folder);
            if !path.starts_with(CHART) {
                templates.values.push(content.text());
            } else if path == Path::new(CHART) || path.extension() == Some("tgz".as_ref()) {
                templates.has_archives = true;
            } else if is_in("templates") || path.ends_with("values.yaml") {
                templates.files.push((path, content.text()));
            } else if is_in("crds") {
                templates.has_crds = true;
            }
        }
        templates
    }

    /// Gives a stand-in to each value that a template insists on and does not have.
    pub(super) fn guess_required_values(&mut self) {
        // `required` and its message, which is a string, a variable or a call.
        let call = regex!(
            r#"(?x) \brequired \s+
            (?: "(?:\\.|[^"\\])*" | `[^`]*` | \$\w+ | \( (?: "(?:\\.|[^"\\])*" | [^()"] | \([^()]*\) )* \) )"#
        );
        let default = format!("default {:?}", Guess::First.text("required"));
        let original = self.clone();
        for (path, text) in original.templates().files {
            let in_action =
                |found: &Captures<'_>| call.replace_all(&found[0], NoExpand(&default)).into_owned();
            if let Cow::Owned(text) = regex!(r"(?s)\{\{.*?\}\}").replace_all(text, in_action) {
                self.scratch.write(path, text);
            }
        }
    }

    fn layer(&mut self, values: &Values) -> Result<(), Finding> {
        let name = format!("values-{}.yaml", self.layers.len());
        match values {
            Values::File(path) => self.scratch.copy(path, &name)?,
            Values::Inline(json) => {
                // The order in which keys were written must not make two entries of the cache.
                let mut json = json.clone();
                json.sort_all_objects();
                self.scratch.write(&name, json.to_string());
            }
            Values::InChart { path, optional } => {
                let from = Path::new(CHART).join(normal(path.as_ref()));
                match self.scratch.get(from).cloned() {
                    Some(content) => self.scratch.put(&name, content),
                    None if *optional => return Ok(()),
                    None => {
                        let message = format!("the chart has no file {path:?}");
                        return Err(Finding::error(Code::RenderFailed, message));
                    }
                }
            }
        };
        self.layers.push(name);
        Ok(())
    }

    pub(super) fn chart(
        &mut self,
        chart: &Chart,
        to: &Path,
        depth: usize,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let renderer = self.renderer;
        match chart {
            Chart::Remote(remote) => {
                rendered.fetched.push(remote.clone());
                // The archive has what was meant to be in it, and helm ignores nothing in one.
                for (name, content) in &renderer.charts.get(remote, &renderer.options)?.files {
                    if name != Path::new(".helmignore") {
                        self.scratch.put(to.join(name), content.clone());
                    }
                }
                if !remote.is_exact() {
                    let about = self
                        .read_mapping(&to.join("Chart.yaml"))
                        .unwrap_or_default();
                    rendered
                        .findings
                        .push(remote.range_warning(text(&about["version"])));
                }
                Ok(())
            }
            Chart::Local(archive) if archive.is_file() => self.scratch.copy(archive, to),
            Chart::Local(folder) => {
                let files = renderer.known_charts.files(folder, &renderer.repository)?;
                for file in files.iter() {
                    let content = self.scratch.edited(&file.path);
                    self.scratch
                        .put(to.join(&file.name), content.unwrap_or(file.content.clone()));
                    rendered.reads.push(file.path.clone());
                }
                self.dependencies(folder, to, depth, rendered)
            }
        }
    }

    /// Does what `helm dependency build` would, but through the cache and with no `helm repo add`.
    fn dependencies(
        &mut self,
        folder: &Path,
        to: &Path,
        depth: usize,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        if depth > MAX_DEPTH {
            let message = format!("its dependencies are nested more than {MAX_DEPTH} deep");
            return Err(Finding::error(Code::RenderFailed, message));
        }
        let repository = &self.renderer.repository;
        let edits = self.edits;
        let read =
            |name: &str| repository.read_json(&repository.resolve(&folder.join(name))?, edits);
        // A chart of `apiVersion: v1` lists its dependencies in a file of their own.
        let (list, lock) = if folder.join("requirements.yaml").is_file() {
            ("requirements.yaml", "requirements.lock")
        } else {
            ("Chart.yaml", "Chart.lock")
        };
        let declared = read(list)?;
        // To add its own dependencies, helmfile updates them all.
        let is_updated = depth == 0 && !self.release.dependencies.is_empty();
        let locked = read(lock).ok().filter(|_| !is_updated).unwrap_or_default();

        let charts = folder.join("charts");
        let mut wanted: Vec<_> = items(&declared["dependencies"]).iter().collect();
        let is_missing = |it: &&Value| !is_committed(&charts, text(&it["name"]), repository);
        match self.release.subcharts {
            Subcharts::KeptOrLocked => wanted.retain(is_missing),
            Subcharts::BuiltIfOneIsMissing if !wanted.iter().any(is_missing) => wanted.clear(),
            Subcharts::Built | Subcharts::BuiltIfOneIsMissing => {}
        }

        let mut staged = Vec::new();
        for dependency in wanted {
            let name = text(&dependency["name"]);
            let address = text(&dependency["repository"]);
            let mut chart = match address.strip_prefix("file://") {
                Some(path) => Chart::Local(repository.resolve(&folder.join(path))?),
                None => Chart::remote(address, name, text(&dependency["version"])),
            };
            let mut archive = text(&dependency["version"]);
            if let Chart::Remote(remote) = &mut chart
                && (self.release.subcharts == Subcharts::KeptOrLocked || !remote.is_exact())
                && let Some(lock) = items(&locked["dependencies"])
                    .iter()
                    .find(|lock| lock["name"] == name)
            {
                archive = text(&lock["version"]);
                remote.version = archive.into();
            }
            let is_vendored = address.is_empty() || is_vendored(&charts, name, archive);
            if !is_vendored && !staged.contains(&chart) {
                let to = to.join(format!("charts/dependency-{}", staged.len()));
                self.chart(&chart, &to, depth + 1, rendered)?;
                staged.push(chart);
            }
        }
        Ok(())
    }
}

/// Whether `charts/` has a dependency already, as a folder or as the archive that helm writes.
fn is_vendored(charts: &Path, name: &str, version: &str) -> bool {
    let is_version = |text: &str| regex!(r"^v?\d").is_match(text);
    let is_range = !is_version(version) || version.contains(['x', '*']);
    let is_it = |file: &str| {
        let packed = file
            .strip_prefix(&format!("{name}-"))
            .and_then(|it| it.strip_suffix(".tgz"));
        file == name || packed.is_some_and(|it| it == version || (is_range && is_version(it)))
    };
    let paths = files::list(charts).unwrap_or_default();
    paths
        .iter()
        .filter_map(|path| path.file_name()?.to_str())
        .any(is_it)
}

/// Whether the cluster too finds a dependency in `charts/`, in any version. Git often ignores the
/// archives there.
fn is_committed(charts: &Path, name: &str, repository: &Repository) -> bool {
    let is_its_archive = |path: &Path| {
        let rest = path
            .file_name()
            .and_then(|it| it.to_str()?.strip_prefix(name));
        rest.is_some_and(|it| regex!(r"^-v?\d+\.\d.*\.tgz$").is_match(it))
    };
    let paths = files::list(charts).unwrap_or_default();
    repository.has_file(&charts.join(name).join("Chart.yaml"))
        || paths
            .iter()
            .any(|path| is_its_archive(path) && repository.has_file(path))
}

/// The first document of a text, or null.
pub(crate) fn parse_values(text: &str) -> Option<Value> {
    let source = preclear_model::Source::new("", text);
    let document = preclear_model::yaml::manifests(&source)
        .next()
        .transpose()
        .ok()?;
    Some(document.map_or(Value::Null, |node| node.to_json()))
}
