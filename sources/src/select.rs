//! Turns a Target's `sources` into recipes.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::target::{ChartSource, Setting, Target, TargetSource};

use super::Unit;
use super::helm::{Chart, Release, Values};
use super::kustomize::{self, Build};
use super::render::{Recipe, Renderer};
use super::repository::Repository;
use super::walk::GLOB_CHARACTERS;
use crate::files::identity;
use crate::inputs::Exclude;
use crate::{Code, Error, Finding, Result};

/// What a Target says about all of its sources.
pub(super) struct Selection {
    /// The folder of the Target's file, resolved.
    pub folder: PathBuf,
    pub exclude: Exclude,
    pub namespace: String,
    pub kubernetes: Option<String>,
}

impl Selection {
    pub(super) fn new(target: &Target, folder: &Path) -> Result<Self> {
        let check = |glob: &Setting| Exclude::globs(&[&glob.text], folder).map_err(|e| at(glob, e));
        Error::all(target.exclude.iter().filter_map(|glob| check(glob).err()))?;
        let globs: Vec<_> = target.exclude.iter().map(|glob| &glob.text).collect();
        Ok(Self {
            folder: identity(folder),
            exclude: Exclude::globs(&globs, folder)?,
            namespace: target.namespace.clone(),
            kubernetes: target
                .kubernetes
                .as_ref()
                .map(|version| version.text.clone()),
        })
    }

    /// The units that the Target names itself, not rendered yet.
    pub(super) fn units(
        &self,
        index: usize,
        target: &Target,
        renderer: &Renderer,
    ) -> Result<Vec<Unit>> {
        let repository = &renderer.repository;
        let unit = |name: String, setting: &Setting, recipe: Recipe| Unit {
            target: index,
            name,
            namespace: self.namespace.clone(),
            location: setting.location.clone(),
            declaration: None,
            recipe: Arc::new(recipe),
            caveats: Vec::new(),
            rendered: Arc::default(),
        };

        let mut units = Vec::new();
        let mut errors = Vec::new();
        for source in &target.sources {
            match source {
                TargetSource::Path(setting) => match self.recipes(&setting.text, renderer) {
                    Ok(found) => units.extend(
                        found
                            .into_iter()
                            .map(|(path, recipe)| unit(self.name(&path), setting, recipe)),
                    ),
                    Err(error) => errors.push(at(setting, error)),
                },
                TargetSource::Chart(source) => match self.release(source, repository) {
                    Ok(release) => {
                        let namespace = release.namespace.clone();
                        let name = format!("{} as {namespace}/{}", source.chart.text, release.name);
                        let recipe = Recipe::Chart(Box::new(release));
                        units.push(Unit {
                            namespace,
                            ..unit(name, &source.chart, recipe)
                        });
                    }
                    Err(error) => errors.push(error),
                },
            }
        }
        Error::all(errors)?;
        let mut seen = HashSet::new();
        units.retain(|unit| seen.insert(Arc::clone(&unit.recipe)));
        Ok(units)
    }

    /// The recipes of one path or glob, each with the path that names it.
    fn recipes(&self, glob: &str, renderer: &Renderer) -> Result<Vec<(PathBuf, Recipe)>, Finding> {
        let repository = &renderer.repository;
        let mut recipes = Vec::new();
        for path in self.expand(glob, repository)? {
            let mut contents = self.contents(&path, repository)?;
            if contents.charts.first() == Some(&path) && !glob.contains(GLOB_CHARACTERS) {
                let message = format!("{glob} is a Helm chart");
                let help = format!("write {{chart: {glob}}}");
                return Err(Finding::error(Code::InvalidTarget, message).help(help));
            }

            // What an overlay takes in is deployed through that overlay, and not by itself.
            if contents.overlays.len() + contents.files.len() > 1 {
                let inner = |folder: &PathBuf| kustomize::taken_in(folder, renderer);
                let taken: HashSet<_> = contents.overlays.iter().flat_map(inner).collect();
                contents.files.retain(|file| !taken.contains(file));
                contents
                    .overlays
                    .retain(|folder| kustomize::is_deployed(folder, &taken, repository));
            }
            if !contents.files.is_empty() {
                let recipe = Recipe::Files {
                    source: path.clone(),
                    files: contents.files,
                };
                recipes.push((path, recipe));
            }
            let build =
                |folder: PathBuf| (folder.clone(), Recipe::Build(Box::new(Build::of(folder))));
            recipes.extend(contents.overlays.into_iter().map(build));
            recipes.extend(
                contents
                    .charts
                    .into_iter()
                    .map(|folder| (folder.clone(), Recipe::LooseChart(folder))),
            );
        }
        Ok(recipes)
    }

    fn release(&self, source: &ChartSource, repository: &Repository) -> Result<Release, Finding> {
        let resolve = |path: &Setting| {
            repository
                .resolve(&self.folder.join(&path.text))
                .map_err(|error| at(path, error))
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
        let name = source
            .release
            .clone()
            .unwrap_or_else(|| chart.release_name());
        let namespace = source.namespace.as_ref().unwrap_or(&self.namespace);
        let values = source
            .values
            .iter()
            .map(|path| resolve(path).map(Values::File));
        Ok(Release {
            values: values.collect::<Result<_, _>>()?,
            kubernetes: self.kubernetes.clone(),
            runs_tests: !source.skip_tests,
            ..Release::new(chart, &name, namespace)
        })
    }

    /// A path from the Target's file, with `/` on every system.
    fn name(&self, path: &Path) -> String {
        let common = path
            .iter()
            .zip(&self.folder)
            .take_while(|(a, b)| a == b)
            .count();
        let up = self.folder.iter().skip(common).map(|_| "..".into());
        let down = path.iter().skip(common).map(|name| name.to_string_lossy());
        let parts: Vec<_> = up.chain(down).collect();
        if parts.is_empty() {
            ".".into()
        } else {
            parts.join("/")
        }
    }
}

fn at(setting: &Setting, error: Finding) -> Finding {
    error
        .with_code(Code::InvalidTarget)
        .at(setting.location.clone())
}
