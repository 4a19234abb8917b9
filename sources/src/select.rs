//! Turns a Target's `sources` into units.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::target::{ChartSource, Setting, Target, TargetSource};

use crate::guess::Guess;
use crate::helm::{Chart, Release, Tests, Values};
use crate::helmfile::{Helmfile, is_helmfile};
use crate::kustomize::{self, Build};
use crate::listed::{self, List};
use crate::recipe::Recipe;
use crate::render::Renderer;
use crate::repository::Repository;
use crate::walk::{Contents, GLOB_CHARACTERS, Selection, at};
use crate::{Code, Error, Finding, Result, Unit};

/// The units that a Target names itself, not rendered yet.
pub(super) fn units(
    index: usize,
    target: &Target,
    selection: &Selection,
    renderer: &Renderer,
) -> Result<Vec<Unit>> {
    let mut units = Vec::new();
    let mut seen = HashSet::new();
    let mut add = |name: String, namespace: &str, setting: &Setting, recipe: Recipe| {
        let mut unit = Unit::new(index, name, namespace, &setting.location);
        if let Recipe::Files { source, .. } = &recipe {
            unit.caveats
                .extend(renderer.repository.lacks_submodule(source));
        }
        unit.recipe = Arc::new(recipe);
        if seen.insert(Arc::clone(&unit.recipe)) {
            units.push(unit);
        }
    };
    let mut add_source = |(position, source): (usize, &TargetSource)| -> Result<(), Finding> {
        match source {
            TargetSource::Images(location) => {
                let file = crate::files::identity(Path::new(location.file()));
                let list = List {
                    file,
                    target: target.name.clone(),
                    position,
                };
                let setting = Setting {
                    text: listed::NAME.into(),
                    location: location.clone(),
                };
                add(
                    setting.text.clone(),
                    &selection.namespace,
                    &setting,
                    Recipe::List(list),
                );
            }
            // Nothing of these is in the repository.
            TargetSource::Registry(_) | TargetSource::Cluster(_) => {}
            TargetSource::Path(glob) => {
                let found = recipes(&glob.text, selection, renderer);
                for (path, recipe) in found.map_err(|error| at(glob, error))? {
                    add(
                        name(&path, &selection.folder),
                        &selection.namespace,
                        glob,
                        recipe,
                    );
                }
            }
            TargetSource::Chart(source) => {
                let release = release(source, selection, &renderer.repository)?;
                let namespace = release.namespace.clone();
                let name = format!("{} as {namespace}/{}", source.chart.text, release.name);
                add(
                    name,
                    &namespace,
                    &source.chart,
                    Recipe::Chart(Box::new(release)),
                );
            }
            TargetSource::Helmfile { path, environment } => {
                let file =
                    Helmfile::locate(&selection.folder.join(&path.text), &renderer.repository);
                let helmfile = Helmfile {
                    path: file.map_err(|error| at(path, error))?,
                    environment: environment.as_deref().unwrap_or("default").into(),
                    guess: Guess::First,
                };
                let name = format!("{} for {}", path.text, helmfile.environment);
                add(name, &selection.namespace, path, Recipe::Helmfile(helmfile));
            }
        }
        Ok(())
    };
    Error::all(
        target
            .sources
            .iter()
            .enumerate()
            .filter_map(|source| add_source(source).err()),
    )?;
    Ok(units)
}

/// The recipes of one path or glob, each with the path that names it.
fn recipes(
    glob: &str,
    selection: &Selection,
    renderer: &Renderer,
) -> Result<Vec<(PathBuf, Recipe)>, Finding> {
    let repository = &renderer.repository;
    let mut recipes = Vec::new();
    for source in selection.expand(glob, repository)? {
        let Contents {
            mut files,
            mut overlays,
            charts,
        } = selection.contents(&source, repository)?;
        if charts.first() == Some(&source) && !glob.contains(GLOB_CHARACTERS) {
            let (what, field) = if is_helmfile(&source) {
                ("a helmfile", "helmfile")
            } else {
                ("a Helm chart", "chart")
            };
            let error = Finding::error(Code::InvalidTarget, format!("{glob} is {what}"));
            return Err(error.help(format!("write {{{field}: {glob}}}")));
        }

        if overlays.len() + files.len() > 1 {
            kustomize::keep_outermost(&mut overlays, &mut files, renderer);
        }
        if !files.is_empty() || repository.lacks_submodule(&source).is_some() {
            recipes.push((source.clone(), Recipe::Files { source, files }));
        }
        for folder in overlays {
            recipes.push((folder.clone(), Recipe::Build(Box::new(Build::of(folder)))));
        }
        for folder in charts {
            recipes.push((folder.clone(), Recipe::LooseChart(folder)));
        }
    }
    Ok(recipes)
}

fn release(
    source: &ChartSource,
    selection: &Selection,
    repository: &Repository,
) -> Result<Release, Finding> {
    let resolve = |path: &Setting| {
        let resolved = repository.resolve(&selection.folder.join(&path.text));
        resolved.map_err(|error| at(path, error))
    };
    let written = source.chart.text.trim_end_matches('/');
    let version = source.version.as_deref().unwrap_or_default();
    let chart = match (&source.repository, written.rsplit_once('/')) {
        (Some(address), _) => Chart::remote(address, written, version),
        (None, Some((address, name))) if written.starts_with("oci://") => {
            Chart::remote(address, name, version)
        }
        (None, _) => Chart::Local(resolve(&source.chart)?),
    };
    let name = source.release.clone().unwrap_or(chart.release_name());
    let namespace = source.namespace.as_ref().unwrap_or(&selection.namespace);
    let mut release = Release::new(chart, &name, namespace);
    release.kubernetes = selection.kubernetes.clone();
    release.api_versions = selection.apis.seen_by(&release.chart);
    if !source.skip_tests {
        release.tests = Tests::Run;
    }
    for path in &source.values {
        release.values.push(Values::File(resolve(path)?));
    }
    Ok(release)
}

/// A path from a folder, with `/` on every system.
pub(super) fn name(path: &Path, folder: &Path) -> String {
    match pathdiff::diff_paths(path, folder) {
        Some(relative) if relative != Path::new("") => {
            relative.to_string_lossy().replace('\\', "/")
        }
        _ => ".".into(),
    }
}
