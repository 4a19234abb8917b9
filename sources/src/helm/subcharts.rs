//! Stages the dependencies of a chart that is in the repository.

use std::path::Path;

use regex::regex;
use serde_json::Value;

use super::stage::Stage;
use crate::json::{items, text};
use crate::release::{Chart, Subcharts};
use crate::render::Rendered;
use crate::repository::Repository;
use crate::{Code, Finding, files};

/// How deep charts may depend on charts of the repository.
const MAX_DEPTH: usize = 16;

impl Stage<'_> {
    /// Does what `helm dependency build` would, but through the cache and with no `helm repo add`.
    pub(super) fn dependencies(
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
        let mut wanted = with_locks(&declared, &locked);
        let is_missing =
            |(it, _): &(&Value, _)| !is_committed(&charts, text(&it["name"]), repository);
        match self.release.subcharts {
            Subcharts::KeptOrLocked => wanted.retain(is_missing),
            Subcharts::BuiltIfOneIsMissing if !wanted.iter().any(is_missing) => wanted.clear(),
            Subcharts::Built | Subcharts::BuiltIfOneIsMissing => {}
        }

        let mut staged = Vec::new();
        for (dependency, lock) in wanted {
            let name = text(&dependency["name"]);
            let address = text(&dependency["repository"]);
            let mut chart = match address.strip_prefix("file://") {
                Some(path) => Chart::Local(repository.resolve(&folder.join(path))?),
                None => Chart::remote(address, name, text(&dependency["version"])),
            };
            let mut archive = text(&dependency["version"]);
            if let Chart::Remote(remote) = &mut chart
                && (self.release.subcharts == Subcharts::KeptOrLocked || !remote.is_exact())
                && let Some(lock) = lock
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

/// Each dependency with its entry in the lock. Both list the aliases of one chart in the same order.
fn with_locks<'v>(declared: &'v Value, locked: &'v Value) -> Vec<(&'v Value, Option<&'v Value>)> {
    let mut locks: Vec<_> = items(&locked["dependencies"]).iter().collect();
    let mut pairs = Vec::new();
    for dependency in items(&declared["dependencies"]) {
        let position = locks.iter().position(|it| it["name"] == dependency["name"]);
        pairs.push((dependency, position.map(|it| locks.remove(it))));
    }
    pairs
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
