//! Turns a Target's `sources` into recipes: expands globs, and tells overlays from loose files.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::GlobBuilder;
use preclear_compiler::HEADER;
use preclear_model::target::{ChartSource, Setting, Target, TargetSource};
use walkdir::WalkDir;

use super::Unit;
use super::helm::{Chart, Release, Values};
use super::kustomize::{self, Build};
use super::render::{Recipe, Renderer};
use super::repository::{Edits, Repository};
use crate::files::{self, identity};
use crate::inputs::Exclude;
use crate::{Code, Diagnostic, Error, Result};

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// What a Target says about all of its sources.
pub(super) struct Selection {
    /// The folder of the Target's file, resolved.
    folder: PathBuf,
    exclude: Exclude,
    pub namespace: String,
    pub kubernetes: Option<String>,
}

/// What a folder without a kustomization holds, at any depth. The paths are resolved.
#[derive(Default)]
pub(super) struct Contents {
    pub files: Vec<PathBuf>,
    pub overlays: Vec<PathBuf>,
    pub charts: Vec<PathBuf>,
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
            kubernetes: target.kubernetes.as_ref().map(|version| version.text.clone()),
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
                        units.push(Unit { namespace, ..unit(name, &source.chart, recipe) });
                    }
                    Err(error) => errors.push(error),
                },
                _ => errors.push(Diagnostic::error(Code::Internal, "unknown kind of source")),
            }
        }
        Error::all(errors)?;
        let mut seen = HashSet::new();
        units.retain(|unit| seen.insert(Arc::clone(&unit.recipe)));
        Ok(units)
    }

    /// The recipes of one path or glob, each with the path that names it.
    fn recipes(
        &self,
        glob: &str,
        renderer: &Renderer,
    ) -> Result<Vec<(PathBuf, Recipe)>, Diagnostic> {
        let repository = &renderer.repository;
        let mut recipes = Vec::new();
        for path in self.expand(glob, repository)? {
            let mut contents = self.contents(&path, repository)?;
            if contents.charts.first() == Some(&path) && !glob.contains(GLOB_CHARACTERS) {
                let message = format!("{glob} is a Helm chart");
                let help = format!("write {{chart: {glob}}}");
                return Err(Diagnostic::error(Code::InvalidTarget, message).help(help));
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
                let recipe = Recipe::Files { source: path.clone(), files: contents.files };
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

    /// The resolved paths that a glob matches, in order of name.
    fn expand(&self, glob: &str, repository: &Repository) -> Result<Vec<PathBuf>, Diagnostic> {
        if !glob.contains(GLOB_CHARACTERS) || self.folder.join(glob).exists() {
            return Ok(vec![repository.resolve(&self.folder.join(glob))?]);
        }
        let invalid = |message: String| Diagnostic::error(Code::InvalidTarget, message);
        let parts: Vec<_> = glob.split('/').filter(|part| !part.is_empty()).collect();
        let literal = parts.iter().take_while(|part| !part.contains(GLOB_CHARACTERS)).count();
        let base = repository.resolve(&self.folder.join(parts[..literal].join("/")))?;
        let pattern = GlobBuilder::new(&parts[literal..].join("/")).literal_separator(true).build();
        let pattern = pattern.map_err(|error| invalid(error.to_string()))?.compile_matcher();
        let depth = if glob.contains("**") { usize::MAX } else { parts.len() - literal };

        let mut paths = Vec::new();
        let mut walk = walker(&base).min_depth(1).max_depth(depth).into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = readable(entry)? else { continue };
            let path = entry.path();
            let is_folder = entry.file_type().is_dir();
            let is_left_out = self.leaves_out(path, &base, repository);
            let is_match = pattern.is_match(path.strip_prefix(&base).unwrap_or(path));
            if is_match && !is_left_out && (is_folder || files::is_yaml(path)) {
                paths.push(repository.resolve(path)?);
            }
            if is_folder && (is_match || is_left_out) {
                walk.skip_current_dir();
            }
        }
        if paths.is_empty() {
            return Err(invalid(format!("nothing matches {glob}")).help("correct it, or remove it"));
        }
        Ok(paths)
    }

    /// What is at a resolved path. Neither an overlay nor a chart is looked into for files.
    pub(super) fn contents(
        &self,
        root: &Path,
        repository: &Repository,
    ) -> Result<Contents, Diagnostic> {
        let mut contents = Contents::default();
        let mut walk = walker(root).into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = readable(entry)? else { continue };
            let path = entry.path();
            let is_folder = entry.file_type().is_dir();
            if entry.depth() > 0 && self.leaves_out(path, root, repository) {
                if is_folder {
                    walk.skip_current_dir();
                }
            } else if is_folder {
                let folder = repository.resolve(path)?;
                match kustomize::file_in(&folder) {
                    Some(file) if is_compiled(&file, repository) => {}
                    Some(_) => contents.overlays.push(folder),
                    None if folder.join("Chart.yaml").is_file() => contents.charts.push(folder),
                    None => continue,
                }
                walk.skip_current_dir();
            } else if entry.file_type().is_file() && (entry.depth() == 0 || files::is_yaml(path)) {
                let file = repository.resolve(path)?;
                let folder = files::folder_of(&file);
                if kustomize::file_in(&folder).as_ref() == Some(&file) {
                    contents.overlays.push(folder);
                } else if !is_compiled(&file, repository) {
                    contents.files.push(file);
                }
            }
        }
        Ok(contents)
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        // `a/**` matches what is in `a`. For an overlay, that must mean the folder too.
        let inside = kustomize::file_in(path);
        std::iter::once(path)
            .chain(inside.as_deref())
            .any(|path| self.exclude.matches(path, path.strip_prefix(&self.folder).unwrap_or(path)))
    }

    fn leaves_out(&self, path: &Path, root: &Path, repository: &Repository) -> bool {
        let relative = path.strip_prefix(root).unwrap_or(path);
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        is_hidden
            || repository.is_ours(path)
            || self.exclude.matches(path, relative)
            || self.excludes(path)
    }

    fn release(
        &self,
        source: &ChartSource,
        repository: &Repository,
    ) -> Result<Release, Diagnostic> {
        let resolve = |path: &Setting| {
            repository.resolve(&self.folder.join(&path.text)).map_err(|error| at(path, error))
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
        let name = source.release.clone().unwrap_or_else(|| chart.release_name());
        let namespace = source.namespace.as_ref().unwrap_or(&self.namespace);
        let values = source.values.iter().map(|path| resolve(path).map(Values::File));
        Ok(Release {
            values: values.collect::<Result<_, _>>()?,
            kubernetes: self.kubernetes.clone(),
            runs_tests: !source.skip_tests,
            ..Release::new(chart, &name, namespace)
        })
    }

    /// A path from the Target's file, with `/` on every system.
    fn name(&self, path: &Path) -> String {
        let common = path.iter().zip(&self.folder).take_while(|(a, b)| a == b).count();
        let up = self.folder.iter().skip(common).map(|_| "..".into());
        let down = path.iter().skip(common).map(|name| name.to_string_lossy());
        let parts: Vec<_> = up.chain(down).collect();
        if parts.is_empty() { ".".into() } else { parts.join("/") }
    }
}

fn walker(root: &Path) -> WalkDir {
    WalkDir::new(root).follow_links(true).sort_by_file_name()
}

/// A loop of links is passed over, and so is a broken link that is not named as a manifest is.
fn readable(
    entry: walkdir::Result<walkdir::DirEntry>,
) -> Result<Option<walkdir::DirEntry>, Diagnostic> {
    entry.map(Some).or_else(|error| match (error.path(), error.io_error()) {
        (Some(path), Some(cause)) if path.is_dir() || files::is_yaml(path) => {
            Err(files::io_error("read", path, cause))
        }
        _ => Ok(None),
    })
}

fn is_compiled(path: &Path, repository: &Repository) -> bool {
    let file = repository.resolve(path).and_then(|path| repository.read(&path, &Edits::new()));
    file.is_ok_and(|file| file.source.text().starts_with(HEADER))
}

fn at(setting: &Setting, error: Diagnostic) -> Diagnostic {
    Diagnostic::new(Code::InvalidTarget, error.finding).at(setting.location.clone())
}
