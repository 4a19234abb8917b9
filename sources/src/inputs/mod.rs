//! Reads manifests: files, folders, and `-` for standard input.

mod file;
mod input;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use globset::{GlobSet, GlobSetBuilder};
use preclear_workloads::RENDER_CHART;

pub use self::file::InputFile;
pub use self::input::{Input, objects};
use crate::files::{self, identity};
use crate::tree::{is_hidden, pattern, walk};
use crate::{Code, Error, Finding, Result};

/// The path that stands for standard input.
pub const STANDARD_INPUT: &str = "-";

/// What to leave out when a folder is read.
#[derive(Debug, Clone, Default)]
pub struct Exclude {
    globs: GlobSet,
    /// The folder that the globs are relative to, beside the one that is being read.
    base: PathBuf,
    /// Whole folders, with links resolved.
    folders: Vec<PathBuf>,
}

impl Exclude {
    /// Files and folders that match a glob, in which `*` stays inside a name and `**` crosses
    /// folders. A glob is matched against the path from `base`, the path from the folder that is
    /// being read, and the bare name.
    pub fn globs(globs: &[impl AsRef<str>], base: &Path) -> Result<Self, Finding> {
        let invalid = |error: globset::Error| Finding::error(Code::InvalidUsage, error.to_string());
        let mut set = GlobSetBuilder::new();
        for glob in globs {
            let glob = glob.as_ref().trim_start_matches("./").trim_end_matches('/');
            set.add(pattern(glob)?);
        }
        let globs = set.build().map_err(invalid)?;
        Ok(Self {
            globs,
            base: identity(base),
            folders: Vec::new(),
        })
    }

    /// The same and this folder, so that a run does not read its own earlier output.
    #[must_use]
    pub fn and_folder(mut self, folder: &Path) -> Self {
        self.folders.push(identity(folder));
        self
    }

    /// `relative` is the path from the folder that is being read.
    pub fn matches(&self, path: &Path, relative: &Path) -> bool {
        if self.globs.is_empty() && self.folders.is_empty() {
            return false;
        }
        let resolved = identity(path);
        let from_base = resolved.strip_prefix(&self.base);
        self.folders.contains(&resolved)
            || from_base.is_ok_and(|path| self.globs.is_match(path))
            || self.globs.is_match(relative)
            || path
                .file_name()
                .is_some_and(|name| self.globs.is_match(name))
    }
}

/// Every input once: the paths in order, and each folder's manifests sorted by name.
pub fn read(paths: &[PathBuf], exclude: &Exclude) -> Result<Vec<Input>> {
    let mut finder = Finder::search(paths, exclude);
    let mut inputs = Vec::new();
    for file in finder.files {
        match file.read() {
            Ok(input) => inputs.push(input),
            Err(error) => finder.errors.push(error),
        }
    }
    Error::all(finder.errors)?;
    Ok(inputs)
}

/// The files that [`read`] would read, for a job that streams them.
pub fn find(paths: &[PathBuf], exclude: &Exclude) -> Result<Vec<InputFile>> {
    let finder = Finder::search(paths, exclude);
    Error::all(finder.errors)?;
    Ok(finder.files)
}

#[derive(Default)]
struct Finder {
    /// Files and folders, with links resolved, so that each is read once.
    seen: HashSet<Option<PathBuf>>,
    files: Vec<InputFile>,
    errors: Vec<Finding>,
}

impl Finder {
    fn search(paths: &[PathBuf], exclude: &Exclude) -> Self {
        let mut finder = Self::default();
        for path in paths {
            if path == Path::new(STANDARD_INPUT) {
                finder.file(None, "stdin.yaml".into());
            } else if path.is_dir() {
                finder.folder(path, exclude);
            } else {
                finder.file(Some(path), path.file_name().unwrap_or_default().into());
            }
        }
        finder
    }

    fn folder(&mut self, root: &Path, exclude: &Exclude) {
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        let leaves_out = |path: &Path| {
            (is_hidden(path) && path.is_dir()) || exclude.matches(path, &relative(path))
        };
        let walked = walk(root, leaves_out, |entry| {
            let path = entry.path();
            if entry.file_type().is_file() && files::is_yaml(path) {
                self.file(Some(path), relative(path));
            }
            Ok(entry.file_type().is_dir() && self.enter(path))
        });
        self.errors.extend(walked.err());
    }

    /// Whether a folder's files are manifests that have not been read yet.
    fn enter(&mut self, folder: &Path) -> bool {
        if !self.seen.insert(Some(identity(folder))) {
            return false;
        }
        let is_chart = folder.join("Chart.yaml").is_file();
        if is_chart {
            let message = format!("{} is an unrendered Helm chart", folder.display());
            self.errors
                .push(Finding::error(Code::Unrendered, message).help(RENDER_CHART));
        }
        !is_chart
    }

    fn file(&mut self, path: Option<&Path>, relative: PathBuf) {
        if self.seen.insert(path.map(identity)) {
            let path = path.map(Into::into);
            self.files.push(InputFile { path, relative });
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn folder(files: &[&str]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for file in files.iter().map(|file| root.path().join(file)) {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
        }
        root
    }

    #[test]
    fn a_folder_gives_each_manifest_once_in_order_of_name() {
        let root = folder(&[
            "z.yml",
            "a/b.JSON",
            "a.yaml",
            ".git/c.yaml",
            "d.txt",
            "out/e.yaml",
        ]);
        #[cfg(unix)]
        std::os::unix::fs::symlink(root.path(), root.path().join("a/loop")).unwrap();
        let arguments = ["", "z.yml", "d.txt"].map(|name| root.path().join(name));
        let exclude = Exclude::default().and_folder(&root.path().join("out"));
        let inputs = read(&arguments, &exclude).unwrap();
        let found: Vec<_> = inputs
            .iter()
            .map(|input| input.relative.as_path())
            .collect();
        assert_eq!(
            found,
            ["a/b.JSON", "a.yaml", "z.yml", "d.txt"].map(Path::new)
        );
    }

    #[test]
    fn a_chart_and_a_missing_file_are_both_reported() {
        let root = folder(&["chart/Chart.yaml"]);
        let paths = [root.path().into(), root.path().join("gone.yaml")];
        let errors = read(&paths, &Exclude::default()).unwrap_err().findings;
        assert!(
            errors[0]
                .to_string()
                .contains("unrendered Helm chart (render it first")
        );
        assert!(errors[1].message.starts_with("cannot read") && errors.len() == 2);
    }

    #[test]
    fn a_glob_leaves_out_files_folders_and_charts() {
        let root = folder(&[
            "a.yaml",
            "x/testdata/b.yaml",
            "x/c.tmpl.yaml",
            "chart/Chart.yaml",
        ]);
        let globs = ["**/testdata/**", "*.tmpl.yaml", "./chart/"];
        let exclude = Exclude::globs(&globs, root.path()).unwrap();
        let inputs = read(&[root.path().into()], &exclude).unwrap();
        let found: Vec<_> = inputs
            .iter()
            .map(|input| input.relative.as_path())
            .collect();
        assert_eq!(found, [Path::new("a.yaml")]);
    }
}
