//! Lays out a chart, its dependencies and its values in a scratch copy.

use std::borrow::Cow;
use std::path::Path;

use regex::{Captures, NoExpand, regex};
use serde_json::Value;

use crate::cache::CacheUse;
use crate::guess::Guess;
use crate::json::text;
use crate::release::{Chart, Release, Values, Written};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::scratch::Scratch;
use crate::tree::normal;
use crate::{Code, Finding};

/// Where the chart is in the scratch copy.
pub(super) const CHART: &str = "chart";

#[derive(Clone)]
pub(super) struct Stage<'a> {
    pub release: &'a Release,
    pub scratch: Scratch<'a>,
    /// The files of values, weakest first. helm would split a longer path at a comma.
    pub layers: Vec<String>,
    pub written: Written,
    pub cache: CacheUse,
    pub renderer: &'a Renderer,
    pub edits: &'a Edits,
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
        if release.has_revision {
            stage.add_revision();
        }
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

    /// With a stand-in for the revision, a tag that is made from the chart's version cannot pass for
    /// one that the cluster will run. Flux also drops a leading `v`.
    fn add_revision(&mut self) {
        let path = Path::new(CHART).join("Chart.yaml");
        let Some(about) = self.scratch.get(&path) else {
            return;
        };
        let version = regex!(r#"(?m)^version:[ \t]*["']?v?([^\s"'+]+)[^\r\n]*"#);
        let text = version.replace(about.text(), "version: $1+revision");
        self.scratch.write(path, text.into_owned());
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
