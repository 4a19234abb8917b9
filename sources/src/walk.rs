//! Looks through folders for a Target: expands globs, and tells overlays from loose files.

use std::path::{Path, PathBuf};

use preclear_model::compiled;
use preclear_model::target::{ArgoCluster, Setting, Target};

use crate::helm::Apis;
use crate::inputs::Exclude;
use crate::repository::{Edits, Repository};
use crate::tree::{is_hidden, pattern, walk};
use crate::{Code, Error, Finding, Result, files, is_helmfile, kustomize};

pub(super) const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// What a folder without a kustomization holds, at any depth. The paths are resolved.
#[derive(Default)]
pub(super) struct Contents {
    pub files: Vec<PathBuf>,
    pub overlays: Vec<PathBuf>,
    /// With the helmfiles. Neither says by itself what is installed.
    pub charts: Vec<PathBuf>,
}

/// What a Target says about all of its sources.
pub(super) struct Selection {
    /// The folder of the Target's file, resolved.
    pub folder: PathBuf,
    pub exclude: Exclude,
    pub namespace: String,
    pub kubernetes: Option<String>,
    pub apis: Apis,
    pub argo_clusters: Vec<ArgoCluster>,
}

impl Selection {
    pub(super) fn new(target: &Target, folder: &Path) -> Result<Self> {
        let check = |glob: &Setting| Exclude::globs(&[&glob.text], folder).map_err(|e| at(glob, e));
        Error::all(target.exclude.iter().filter_map(|glob| check(glob).err()))?;
        let globs: Vec<_> = target.exclude.iter().map(|glob| &glob.text).collect();
        let kubernetes = target.kubernetes.clone().map(|version| version.text);
        Ok(Self {
            folder: files::identity(folder),
            exclude: Exclude::globs(&globs, folder)?,
            namespace: target.namespace.clone(),
            argo_clusters: target.argo_clusters.clone(),
            apis: Apis::new(kubernetes.as_deref(), &target.api_versions),
            kubernetes,
        })
    }

    /// That of a Target in this folder which sets nothing.
    pub(super) fn of_all_in(folder: &Path) -> Self {
        Self {
            folder: files::identity(folder),
            exclude: Exclude::default(),
            namespace: "default".into(),
            kubernetes: None,
            apis: Apis::new(None, &[]),
            argo_clusters: Vec::new(),
        }
    }

    /// The resolved paths that a glob matches, in order of name.
    pub(super) fn expand(
        &self,
        glob: &str,
        repository: &Repository,
    ) -> Result<Vec<PathBuf>, Finding> {
        let invalid = |message: String| Finding::error(Code::InvalidTarget, message);
        if repository.is_ours(&self.folder.join(glob)) {
            let message =
                format!("{glob} is in a folder of output or of records, where no source is read");
            return Err(invalid(message).help("give that a folder of its own"));
        }
        if !glob.contains(GLOB_CHARACTERS) || self.folder.join(glob).exists() {
            return Ok(vec![repository.resolve(&self.folder.join(glob))?]);
        }
        let parts: Vec<_> = glob.split('/').filter(|part| !part.is_empty()).collect();
        let literal = parts.iter().position(|part| part.contains(GLOB_CHARACTERS));
        let (base, rest) = parts.split_at(literal.unwrap_or_default());
        let base = repository.resolve(&self.folder.join(base.join("/")))?;
        let pattern = pattern(&rest.join("/"))?.compile_matcher();

        let mut paths = Vec::new();
        let leaves_out = |path: &Path| self.leaves_out(path, &base, repository);
        walk(&base, leaves_out, |entry| {
            let path = entry.path();
            let is_match =
                entry.depth() > 0 && pattern.is_match(path.strip_prefix(&base).unwrap_or(path));
            if is_match && (path.is_dir() || files::is_yaml(path)) {
                paths.push(repository.resolve(path)?);
            }
            Ok(!is_match && (entry.depth() < rest.len() || glob.contains("**")))
        })?;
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
    ) -> Result<Contents, Finding> {
        let mut contents = Contents::default();
        let leaves_out = |path: &Path| self.leaves_out(path, root, repository);
        walk(root, leaves_out, |entry| {
            let path = entry.path();
            if is_helmfile(path) {
                contents.charts.push(repository.resolve(path)?);
            } else if entry.file_type().is_dir() {
                let folder = repository.resolve(path)?;
                match kustomize::file_in(&folder) {
                    Some(file) if is_compiled(&file, repository) => {}
                    Some(_) => contents.overlays.push(folder),
                    None if folder.join("Chart.yaml").is_file() => contents.charts.push(folder),
                    None => return Ok(true),
                }
            } else if entry.depth() == 0 || files::is_yaml(path) {
                let file = repository.resolve(path)?;
                let folder = files::folder_of(&file);
                if kustomize::file_in(&folder).as_ref() == Some(&file) {
                    contents.overlays.push(folder);
                } else if !is_compiled(&file, repository) {
                    contents.files.push(file);
                }
            }
            Ok(false)
        })?;
        Ok(contents)
    }

    pub(super) fn excludes(&self, path: &Path) -> bool {
        // `a/**` matches what is in `a`. For an overlay, that must mean the folder too.
        let inside = kustomize::file_in(path);
        [path, inside.as_deref().unwrap_or(path)]
            .iter()
            .any(|path| {
                let relative = path.strip_prefix(&self.folder).unwrap_or(path);
                self.exclude.matches(path, relative)
            })
    }

    fn leaves_out(&self, path: &Path, root: &Path, repository: &Repository) -> bool {
        let relative = path.strip_prefix(root).unwrap_or(path);
        is_hidden(path)
            || repository.is_ours(path)
            || self.exclude.matches(path, relative)
            || self.excludes(path)
    }
}

/// An output folder is passed over wherever sources are looked for, so a manifest in it would go
/// unchecked. Another folder that Preclear writes may lie in it.
pub(super) fn check_output(folder: &Path, repository: &Repository) -> Result<(), Finding> {
    let leaves_out =
        |path: &Path| is_hidden(path) || repository.ours.contains(&files::identity(path));

    walk(folder, leaves_out, |entry| {
        let path = entry.path();
        if path.is_dir() || !files::is_yaml(path) || is_compiled(path, repository) {
            return Ok(true);
        }
        let message = format!(
            "{} is in the output folder, and Preclear did not write it",
            path.display()
        );
        let help = "no source is read there: move it, or give the output a folder of its own";
        Err(Finding::error(Code::InvalidTarget, message).help(help))
    })
}

/// An error in a Target, at the value that causes it.
pub(super) fn at(setting: &Setting, error: Finding) -> Finding {
    error
        .with_code(Code::InvalidTarget)
        .at(setting.location.clone())
}

pub(super) fn is_compiled(path: &Path, repository: &Repository) -> bool {
    let file = repository.read(&files::identity(path), &Edits::new());
    file.is_ok_and(|file| compiled::is_compiled(path, file.source.text()))
}
