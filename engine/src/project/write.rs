//! Writing a project's files, so that no run overwrites an edit that it did not read.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::image::Digest;
use preclear_model::text::Encoding;
use preclear_system::FileLock;

use crate::inputs::Input;
use crate::{Code, Context, Finding, files};

/// Keeps other runs on this machine from writing the project. It is taken only once the slow work
/// is done, so that an emergency never waits for a registry.
#[must_use]
pub(crate) struct Lock {
    _folders: Vec<FileLock>,
}

impl Lock {
    /// Takes the project's files, or folders of them.
    pub(crate) fn take<'a>(paths: impl Iterator<Item = &'a Path>, context: &Context<'_>) -> Self {
        let folder = |path: &Path| {
            if path.is_dir() {
                path.into()
            } else {
                files::folder_of(path)
            }
        };
        // They are locked in order, so that two runs cannot each wait for the other.
        let folders: BTreeSet<_> = paths.map(|path| files::identity(&folder(path))).collect();
        let mut locks = Vec::new();
        for folder in folders {
            match FileLock::to_write(&folder, || context.progress.wait_for(&folder)) {
                Ok(lock) => locks.push(lock),
                // A file system with no locks must not stand in the way of a revocation.
                Err(error) => {
                    let message = format!(
                        "cannot keep other runs out of {}: {error}",
                        folder.display()
                    );
                    context.remark(
                        Finding::warning(Code::ConcurrentRun, message)
                            .help("on this file system, run one at a time"),
                    );
                }
            }
        }
        Self { _folders: locks }
    }
}

/// What a run has read in one file, and what it wants there.
pub(crate) struct FileChange {
    pub path: PathBuf,
    /// The hash of its bytes. Absent if there was no file.
    pub before: Option<Digest>,
    pub after: Content,
}

pub(crate) enum Content {
    Bytes(Vec<u8>),
    /// A file that is written as UTF-8 is not copied first, since it may be large.
    Text(Arc<Source>),
}

impl From<Input> for Content {
    fn from(file: Input) -> Self {
        match file.encoding {
            Encoding::Utf8 => Self::Text(Arc::clone(file.source())),
            _ => Self::Bytes(file.bytes()),
        }
    }
}

impl FileChange {
    /// Fails if the file has been changed since it was read, or cannot be written.
    pub(crate) fn check(&self, _: &Lock) -> Result<(), Finding> {
        if files::read_if_there(&self.path)?.map(Digest::of) != self.before {
            return Err(changed_meanwhile(&self.path));
        }
        files::check_writable(&self.path)
    }

    pub(crate) fn write(&self, _: &Lock) -> Result<(), Finding> {
        let bytes = match &self.after {
            Content::Bytes(bytes) => bytes,
            Content::Text(source) => source.text().as_bytes(),
        };
        files::write_atomic(&self.path, bytes)
    }
}

pub(crate) fn expect_unchanged(path: &Path, before: Option<&[u8]>) -> Result<(), Finding> {
    if files::read_if_there(path)?.as_deref() == before {
        return Ok(());
    }
    Err(changed_meanwhile(path))
}

pub(crate) fn changed_meanwhile(path: &Path) -> Finding {
    let message = format!(
        "{} changed during this run, so nothing was written",
        path.display()
    );
    Finding::error(Code::ConcurrentRun, message).help("run it again")
}
