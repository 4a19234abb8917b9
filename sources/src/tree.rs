//! The one way in which folders are looked through.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobBuilder};
use walkdir::{DirEntry, WalkDir};

use crate::{Code, Finding, files};

/// Visits a path and all that is below it, in order of name and through links. `visit` says
/// whether to go into a folder. A pipe or a device is passed over, since reading it could hang.
pub(crate) fn walk(
    root: &Path,
    leaves_out: impl Fn(&Path) -> bool,
    mut visit: impl FnMut(&DirEntry) -> Result<bool, Finding>,
) -> Result<(), Finding> {
    let mut walk = WalkDir::new(root)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    while let Some(entry) = walk.next() {
        match entry {
            Ok(entry) if entry.file_type().is_dir() || entry.file_type().is_file() => {
                let enters = (entry.depth() == 0 || !leaves_out(entry.path())) && visit(&entry)?;
                if entry.file_type().is_dir() && !enters {
                    walk.skip_current_dir();
                }
            }
            Ok(_) => {}
            // A loop of links is harmless, and so is a broken link that is not named as a manifest.
            Err(error) => {
                if let (Some(path), Some(cause)) = (error.path(), error.io_error())
                    && (path.is_dir() || files::is_yaml(path))
                    && !leaves_out(path)
                {
                    return Err(files::io_error("read", path, cause));
                }
            }
        }
    }
    Ok(())
}

pub(crate) fn is_hidden(path: &Path) -> bool {
    path.file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// A glob in which `*` stays inside a name and `**` crosses folders.
pub(crate) fn pattern(glob: &str) -> Result<Glob, Finding> {
    let glob = GlobBuilder::new(glob).literal_separator(true).build();
    glob.map_err(|error| Finding::error(Code::InvalidUsage, error.to_string()))
}

/// A path without `.` and `..`, worked out from its text alone.
pub(crate) fn normal(path: &Path) -> PathBuf {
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

/// The same for a path from the top of a repository or an artifact, which may start with `/`.
pub(crate) fn from_top(path: &str) -> PathBuf {
    normal(Path::new(path.trim_start_matches('/')))
}
