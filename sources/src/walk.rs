//! Looks through folders for a Target: expands globs, and tells overlays from loose files.

use std::path::{Path, PathBuf};

use globset::GlobBuilder;
use preclear_model::compiled;
use walkdir::WalkDir;

use super::kustomize;
use super::repository::{Edits, Repository};
use super::select::Selection;
use crate::{Code, Finding, files};

pub(super) const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// What a folder without a kustomization holds, at any depth. The paths are resolved.
#[derive(Default)]
pub(super) struct Contents {
    pub files: Vec<PathBuf>,
    pub overlays: Vec<PathBuf>,
    pub charts: Vec<PathBuf>,
}

impl Selection {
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
        let literal = parts
            .iter()
            .take_while(|part| !part.contains(GLOB_CHARACTERS))
            .count();
        let base = repository.resolve(&self.folder.join(parts[..literal].join("/")))?;
        let pattern = GlobBuilder::new(&parts[literal..].join("/"))
            .literal_separator(true)
            .build();
        let pattern = pattern
            .map_err(|error| invalid(error.to_string()))?
            .compile_matcher();
        let depth = if glob.contains("**") {
            usize::MAX
        } else {
            parts.len() - literal
        };

        let mut paths = Vec::new();
        let mut walk = walker(&base).min_depth(1).max_depth(depth).into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = readable(entry)? else {
                continue;
            };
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
    ) -> Result<Contents, Finding> {
        let mut contents = Contents::default();
        let mut walk = walker(root).into_iter();
        while let Some(entry) = walk.next() {
            let Some(entry) = readable(entry)? else {
                continue;
            };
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
        std::iter::once(path).chain(inside.as_deref()).any(|path| {
            self.exclude
                .matches(path, path.strip_prefix(&self.folder).unwrap_or(path))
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
/// unchecked. `ours` has every folder that Preclear writes, since one may lie in another.
pub(super) fn check_output(folder: &Path, ours: &[PathBuf]) -> Result<(), Finding> {
    let ours: Vec<_> = ours.iter().map(|folder| files::identity(folder)).collect();
    let is_passed_over = |path: &Path| is_hidden(path) || ours.contains(&files::identity(path));
    let walk = walker(folder).min_depth(1).into_iter();
    for entry in walk
        .filter_entry(|entry| !is_passed_over(entry.path()))
        .flatten()
    {
        let path = entry.path();
        if entry.file_type().is_file()
            && files::is_yaml(path)
            && !files::read_source(path).is_ok_and(|file| compiled::is_compiled(path, file.text()))
        {
            let message = format!(
                "{} is in the output folder, and Preclear did not write it",
                path.display()
            );
            let help = "no source is read there: move it, or give the output a folder of its own";
            return Err(Finding::error(Code::InvalidTarget, message).help(help));
        }
    }
    Ok(())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn walker(root: &Path) -> WalkDir {
    WalkDir::new(root).follow_links(true).sort_by_file_name()
}

/// A loop of links is passed over, and so is a broken link that is not named as a manifest is.
fn readable(
    entry: walkdir::Result<walkdir::DirEntry>,
) -> Result<Option<walkdir::DirEntry>, Finding> {
    entry
        .map(Some)
        .or_else(|error| match (error.path(), error.io_error()) {
            (Some(path), Some(cause)) if path.is_dir() || files::is_yaml(path) => {
                Err(files::io_error("read", path, cause))
            }
            _ => Ok(None),
        })
}

fn is_compiled(path: &Path, repository: &Repository) -> bool {
    let file = repository
        .resolve(path)
        .and_then(|path| repository.read(&path, &Edits::new()));
    file.is_ok_and(|file| compiled::is_compiled(path, file.source.text()))
}
