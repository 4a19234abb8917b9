//! Reads manifests: files, folders, and `-` for standard input.

mod file;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use preclear_model::text::Encoding;
use preclear_model::{Source, yaml};
use preclear_workloads::{Object, RENDER_CHART};
use walkdir::WalkDir;

pub use self::file::InputFile;
use crate::files::{self, identity};
use crate::{Code, Coded, Error, Finding, Result};

/// The path that stands for standard input.
pub const STANDARD_INPUT: &str = "-";

/// The decoded text of one file of manifests.
#[derive(Debug, Clone)]
pub struct Input {
    pub source: Arc<Source>,
    pub encoding: Encoding,
    /// Absent for text that is in no file.
    pub path: Option<PathBuf>,
    /// Its path below the folder that was given, or else its file name.
    pub relative: PathBuf,
}

impl Input {
    /// Manifests that are in no file, such as those that a tool has rendered. Messages call them
    /// by `name`.
    pub fn from_text(name: &str, text: impl Into<String>) -> Self {
        let source = Source::new(name, text);
        Self {
            source,
            encoding: Encoding::default(),
            path: None,
            relative: name.into(),
        }
    }

    /// Its text and name.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// An error if this is a kustomization that does more than list files.
    pub fn unrendered(&self) -> Option<Finding> {
        const INERT: [&str; 5] = ["apiVersion", "kind", "metadata", "resources", "sortOptions"];
        self.relative
            .file_stem()
            .filter(|stem| *stem == "kustomization")?;
        let document = yaml::documents(&self.source).next()?.ok()?;
        let mut keys = document.entries()?.iter().map(|(key, _)| key);
        let key = keys.find(|key| !INERT.contains(&key.text().unwrap_or_default()))?;
        let message = "this changes the manifests, and it was not applied to them";
        let help = "the folder must be built: name it in a Target and run `preclear sync`, or \
                    render first: `kustomize build DIR | preclear … -`";
        Some(
            Finding::error(Code::Unrendered, message)
                .at(key.location())
                .help(help),
        )
    }
}

/// Each Kubernetes object of the inputs, or why it cannot be read.
pub fn objects(inputs: &[Input]) -> impl Iterator<Item = Result<Object, Finding>> {
    let objects = inputs
        .iter()
        .flat_map(|input| preclear_workloads::objects(&input.source));
    objects.map(|object| object.coded(Code::InvalidInput))
}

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
            set.add(
                GlobBuilder::new(glob)
                    .literal_separator(true)
                    .build()
                    .map_err(invalid)?,
            );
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
        let spellings = [
            resolved.strip_prefix(&self.base).ok(),
            Some(relative),
            path.file_name().map(Path::new),
        ];
        self.folders.contains(&resolved)
            || spellings
                .into_iter()
                .flatten()
                .any(|spelling| self.globs.is_match(spelling))
    }
}

/// Every input once: the paths in order, and each folder's manifests sorted by name.
pub fn read(paths: &[PathBuf], exclude: &Exclude) -> Result<Vec<Input>> {
    let Finder {
        files, mut errors, ..
    } = Finder::search(paths, exclude);
    let inputs = files
        .iter()
        .filter_map(|file| file.read().map_err(|why| errors.push(why)).ok());
    let inputs = inputs.collect();
    Error::all(errors)?;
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
        let mut walk = WalkDir::new(root)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter();
        while let Some(entry) = walk.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    let path = error.path().unwrap_or(root);
                    // A broken link matters only if it is named as a manifest is.
                    let matters = path.is_dir() || files::is_yaml(path);
                    let matters = matters && !exclude.matches(path, &relative(path));
                    let cause = error.io_error().filter(|_| matters);
                    self.errors
                        .extend(cause.map(|cause| files::io_error("read", path, cause)));
                    continue;
                }
            };
            let path = entry.path();
            let is_excluded = || entry.depth() > 0 && exclude.matches(path, &relative(path));
            if entry.file_type().is_dir() {
                let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
                if (entry.depth() > 0 && is_hidden) || is_excluded() || !self.enter(path) {
                    walk.skip_current_dir();
                }
            } else if entry.file_type().is_file() && files::is_yaml(path) && !is_excluded() {
                // A pipe or a device is passed over: reading it could hang.
                self.file(Some(path), relative(path));
            }
        }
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
            self.files.push(InputFile {
                path: path.map(Into::into),
                relative,
            });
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
