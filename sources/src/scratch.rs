//! The files that kustomize or helm is given. They are written to a temporary folder only when a
//! program has to run, which the cache mostly spares.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_system::cleanup::TempFolder;

use crate::program::Runner;
use crate::repository::Edits;
use crate::tree::normal;
use crate::{Finding, Options, files};

/// The bytes of one file, with their digest. A copy is cheap.
#[derive(Clone, PartialEq)]
pub(crate) struct Content(Arc<(Vec<u8>, Digest)>);

impl Content {
    pub(crate) fn new(bytes: impl Into<Vec<u8>>) -> Self {
        let bytes = bytes.into();
        let digest = Digest::of(&bytes);
        Self(Arc::new((bytes, digest)))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0.0
    }

    /// It is empty for a file that is not text.
    pub(crate) fn text(&self) -> &str {
        str::from_utf8(self.bytes()).unwrap_or_default()
    }
}

/// Files by their paths from a folder, which none leads out of.
pub(crate) type Files = BTreeMap<PathBuf, Content>;

/// A temporary folder with the files. It may hold the values of a Secret.
pub(crate) fn lay_out(files: &Files) -> Result<TempFolder, Finding> {
    let root = TempFolder::new()
        .map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
    let mut last_folder = Path::new("");
    for (name, content) in files {
        let path = root.path().join(name);
        let cannot_write = |cause| files::io_error("write", &path, &cause);
        if let Some(folder) = name.parent().filter(|folder| *folder != last_folder) {
            fs::create_dir_all(root.path().join(folder)).map_err(cannot_write)?;
            last_folder = folder;
        }
        fs::write(&path, content.bytes()).map_err(cannot_write)?;
    }
    Ok(root)
}

#[derive(Clone)]
pub(super) struct Scratch<'a> {
    pub files: Files,
    options: &'a Options,
    edits: &'a Edits,
    is_logged_out: bool,
}

/// Where a path is in a scratch copy. No path leads out of one.
fn inside(path: &Path) -> PathBuf {
    let path = normal(path);
    let names = path.components();
    names
        .filter(|it| matches!(it, Component::Normal(_)))
        .collect()
}

impl<'a> Scratch<'a> {
    pub(super) fn new(options: &'a Options, edits: &'a Edits) -> Self {
        Self {
            files: Files::new(),
            options,
            edits,
            is_logged_out: false,
        }
    }

    pub(super) fn get(&self, path: impl AsRef<Path>) -> Option<&Content> {
        self.files.get(&inside(path.as_ref()))
    }

    pub(super) fn put(&mut self, path: impl AsRef<Path>, content: Content) {
        self.files.insert(inside(path.as_ref()), content);
    }

    pub(super) fn write(&mut self, path: impl AsRef<Path>, bytes: impl Into<Vec<u8>>) {
        self.put(path, Content::new(bytes));
    }

    /// A file of the repository, if the edits change it.
    pub(super) fn edited(&self, path: &Path) -> Option<Content> {
        Some(Content::new(self.edits.get(path)?.bytes()))
    }

    /// Copies a file as it is after the edits.
    pub(super) fn copy(&mut self, from: &Path, to: impl AsRef<Path>) -> Result<(), Finding> {
        match self.edited(from) {
            Some(content) => self.put(to, content),
            None => self.write(to, files::read(from)?),
        }
        Ok(())
    }

    /// It changes with the name or the content of any file.
    pub(super) fn digest(&self) -> Digest {
        let mut listing = Vec::new();
        for (path, Content(content)) in &self.files {
            listing.extend(path.as_os_str().as_encoded_bytes());
            listing.push(0);
            listing.extend(content.1.as_str().as_bytes());
        }
        Digest::of(listing)
    }

    /// Builds a folder of the copy. No flag is passed, so plugins stay off. `secrets` gives the
    /// values that a quoted complaint must not show.
    pub(super) fn kustomize(
        &self,
        folder: &Path,
        secrets: impl Fn() -> Vec<String>,
    ) -> Result<String, Finding> {
        let root = lay_out(&self.files)?;
        let folder = root.path().join(inside(folder));
        let arguments = |verb| [OsStr::new(verb), folder.as_os_str()];
        self.runner(&root, &secrets)
            .kustomize(&arguments("build"), &arguments("kustomize"))
    }

    /// The caller writes each value as `--flag=value`, so that none can be read as a flag.
    pub(super) fn helm(&self, arguments: &[String], secrets: &[String]) -> Result<String, Finding> {
        self.runner(&lay_out(&self.files)?, &|| secrets.to_vec())
            .run("helm", arguments)
    }

    /// From now on, helm finds no login to a registry.
    pub(super) fn log_out(&mut self) {
        self.is_logged_out = true;
    }

    fn runner<'r>(
        &'r self,
        root: &'r TempFolder,
        secrets: &'r dyn Fn() -> Vec<String>,
    ) -> Runner<'r> {
        Runner {
            options: self.options,
            folder: root.path(),
            is_logged_out: self.is_logged_out,
            secrets,
        }
    }
}
