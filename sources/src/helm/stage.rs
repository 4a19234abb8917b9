//! Lays out a chart, its dependencies and its values in a scratch copy.

use std::path::{Path, PathBuf};

use serde_json::Value;
use walkdir::WalkDir;

use super::{Chart, Release, Values};
use crate::json::{items, text};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::scratch::{Scratch, normal};
use crate::{Code, Finding, files};

/// Where the chart is in the scratch copy.
pub(super) const CHART: &str = "chart";

/// How deep charts may depend on charts of the repository.
const MAX_DEPTH: usize = 16;

pub(super) struct Stage<'a> {
    pub renderer: &'a Renderer,
    pub edits: &'a Edits,
    pub scratch: &'a Scratch<'a>,
}

impl Stage<'_> {
    /// Gives the files of values, weakest first.
    pub(super) fn release(
        &self,
        release: &Release,
        rendered: &mut Rendered,
    ) -> Result<Vec<PathBuf>, Finding> {
        rendered.reads.extend(release.value_files().rev().cloned());
        self.chart(&release.chart, Path::new(CHART), 0, rendered)?;

        let mut layers = Vec::new();
        for (index, values) in release.values.iter().enumerate() {
            let name = format!("values-{index}.yaml");
            layers.push(match values {
                Values::File(path) => self.scratch.copy(path, name)?,
                Values::Inline(json) => self.scratch.write(name, json.to_string())?,
                Values::InChart { path, optional } => {
                    let from = self
                        .scratch
                        .path(Path::new(CHART).join(normal(path.as_ref())));
                    match files::read_if_there(&from)? {
                        Some(bytes) => self.scratch.write(name, bytes)?,
                        None if *optional => continue,
                        None => {
                            let message = format!("the chart has no file {path:?}");
                            return Err(Finding::error(Code::RenderFailed, message));
                        }
                    }
                }
            });
        }
        if release.replaces_defaults {
            self.scratch
                .write(Path::new(CHART).join("values.yaml"), "")?;
        }
        Ok(layers)
    }

    fn chart(
        &self,
        chart: &Chart,
        to: &Path,
        depth: usize,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let repository = &self.renderer.repository;
        match chart {
            Chart::Remote(remote) => {
                rendered.findings.extend(remote.range_warning());
                let folder = self
                    .renderer
                    .charts
                    .folder(remote, &self.renderer.options)?;
                // The archive has what was meant to be in it, and helm ignores nothing in one.
                for path in files_in(&folder)?
                    .iter()
                    .filter(|path| **path != Path::new(".helmignore"))
                {
                    self.scratch.copy(&folder.join(path), to.join(path))?;
                }
                Ok(())
            }
            Chart::Local(archive) if archive.is_file() => self.scratch.copy(archive, to).map(drop),
            Chart::Local(folder) => {
                for path in files_in(folder)? {
                    let resolved = repository.resolve(&folder.join(&path))?;
                    self.scratch.copy(&resolved, to.join(path))?;
                    rendered.reads.push(resolved);
                }
                self.dependencies(folder, to, depth, rendered)
            }
        }
    }

    /// Does what `helm dependency build` would, but through the cache and with no `helm repo add`.
    fn dependencies(
        &self,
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
        let read =
            |name: &str| repository.read_json(&repository.resolve(&folder.join(name))?, self.edits);
        let declared = read("Chart.yaml")?;
        let locked = read("Chart.lock").unwrap_or_default();

        let mut staged = Vec::new();
        for dependency in items(&declared["dependencies"]) {
            let name = text(&dependency["name"]);
            let address = text(&dependency["repository"]);
            let mut chart = match address.strip_prefix("file://") {
                Some(path) => Chart::Local(repository.resolve(&folder.join(path))?),
                None => Chart::remote(address, name, text(&dependency["version"])),
            };
            let mut archive = text(&dependency["version"]);
            if let Chart::Remote(remote) = &mut chart
                && !remote.is_exact()
                && let Some(lock) = items(&locked["dependencies"])
                    .iter()
                    .find(|lock| lock["name"] == name)
            {
                archive = text(&lock["version"]);
                remote.version = archive.into();
            }
            let is_vendored =
                address.is_empty() || is_vendored(&folder.join("charts"), name, archive);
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
    let is_range = !version
        .trim_start_matches('v')
        .starts_with(|c: char| c.is_ascii_digit())
        || version.contains(['x', '*']);
    files::list(charts)
        .unwrap_or_default()
        .iter()
        .filter_map(|path| path.file_name()?.to_str())
        .any(|file| {
            let packed = file
                .strip_prefix(name)
                .and_then(|rest| rest.strip_prefix('-')?.strip_suffix(".tgz"));
            let is_version = |packed: &str| {
                packed
                    .trim_start_matches('v')
                    .starts_with(|c: char| c.is_ascii_digit())
            };
            file == name
                || packed
                    .is_some_and(|packed| packed == version || (is_range && is_version(packed)))
        })
}

/// The files below a folder, as paths from it, with its own `values.yaml` first.
fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut paths = Vec::new();
    for entry in walk.filter_entry(|entry| entry.file_name() != ".git") {
        let entry = entry.map_err(|cause| files::io_error("read", folder, &cause.into()))?;
        if entry.file_type().is_file() {
            paths.extend(entry.path().strip_prefix(folder).map(PathBuf::from));
        }
    }
    paths.sort_by_key(|path| path != Path::new("values.yaml"));
    Ok(paths)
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
