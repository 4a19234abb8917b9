//! A temporary copy of the files that one rendering needs. kustomize and helm see only this.

use std::fs;
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::repository::Edits;
use crate::{Finding, files};

pub(super) struct Scratch<'a> {
    folder: TempDir,
    edits: &'a Edits,
}

impl<'a> Scratch<'a> {
    pub(super) fn new(edits: &'a Edits) -> Result<Self, Finding> {
        let mut builder = tempfile::Builder::new();
        // It may come to hold the values of a Secret.
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let folder = builder.prefix("preclear-").tempdir();
        let folder =
            folder.map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
        Ok(Self { folder, edits })
    }

    pub(super) fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Where a path is in the copy. No path leads out of it.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = normal(path.as_ref());
        let names = path
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        self.root().join(names.collect::<PathBuf>())
    }

    pub(super) fn write(
        &self,
        path: impl AsRef<Path>,
        bytes: impl AsRef<[u8]>,
    ) -> Result<PathBuf, Finding> {
        let path = self.path(path);
        fs::create_dir_all(files::folder_of(&path))
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|cause| files::io_error("write", &path, &cause))?;
        Ok(path)
    }

    /// Copies a file as it is after the edits.
    pub(super) fn copy(&self, from: &Path, to: impl AsRef<Path>) -> Result<PathBuf, Finding> {
        match self.edits.get(from) {
            Some(file) => self.write(to, file.encoding.encode(file.source.text())),
            None => self.write(to, files::read(from)?),
        }
    }
}

/// A path without `.` and `..`, worked out from its text alone.
pub(super) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(normal.pop()),
            _ => normal.push(part),
        }
    }
    normal
}
