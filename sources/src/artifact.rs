//! The files that Flux hands to a Kustomization: the checkout, or parts of it in another layout.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::{Code, Finding, files};

/// Paths in it are relative, and have no `.` or `..`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Artifact {
    /// A later one overwrites an earlier one.
    pub parts: Vec<Part>,
}

/// A file or a folder that is copied into an artifact.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Part {
    pub origin: Origin,
    pub to: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    Checkout {
        path: PathBuf,
        /// What is below `path`, and is not copied.
        left_out: Vec<PathBuf>,
        /// The `ignore` of its GitRepository.
        ignore: String,
    },
    /// Why its files cannot be read here.
    Unknown(String),
}

impl Artifact {
    pub(crate) fn of(origin: Origin) -> Self {
        let to = PathBuf::new();
        Self {
            parts: vec![Part { origin, to }],
        }
    }

    /// Whether it is the checkout, with every file in its own place.
    pub(crate) fn is_checkout(&self, root: &Path) -> bool {
        match &self.parts[..] {
            [
                Part {
                    origin: Origin::Checkout { path, left_out, .. },
                    to,
                },
            ] => path == root && left_out.is_empty() && to == Path::new(""),
            _ => false,
        }
    }

    /// The checkout's file or folder that is at a path, if there is one.
    pub(crate) fn find(&self, at: &Path) -> Result<Option<PathBuf>, Finding> {
        Ok(self.find_with_ignore(at)?.map(|(path, _)| path))
    }

    /// The same, with the `ignore` that applies to it.
    pub(crate) fn find_with_ignore(&self, at: &Path) -> Result<Option<(PathBuf, &str)>, Finding> {
        for part in self.parts.iter().rev() {
            match (&part.origin, at.strip_prefix(&part.to)) {
                (Origin::Unknown(why), Ok(_)) => {
                    return Err(Finding::warning(Code::NotRendered, why));
                }
                (
                    Origin::Checkout {
                        path,
                        left_out,
                        ignore,
                    },
                    Ok(rest),
                ) => {
                    let path = joined(path, rest);
                    if path.exists() && !left_out.iter().any(|it| path.starts_with(it)) {
                        return Ok(Some((path, ignore)));
                    }
                }
                (_, Err(_)) => {}
            }
        }
        Ok(None)
    }

    /// Whether a path is a folder that is there only to hold parts.
    pub(crate) fn leads_to_a_part(&self, at: &Path) -> bool {
        self.parts
            .iter()
            .any(|part| part.to != at && part.to.starts_with(at))
    }

    /// The names that may be in a folder.
    pub(crate) fn names_in(&self, at: &Path) -> BTreeSet<OsString> {
        let mut names = BTreeSet::new();
        for part in self.below(at).parts {
            match (part.to.iter().next(), part.origin) {
                (Some(name), _) => drop(names.insert(name.into())),
                (None, Origin::Checkout { path, .. }) => {
                    let paths = files::list(&path).unwrap_or_default();
                    names.extend(paths.iter().filter_map(|it| it.file_name()).map(Into::into));
                }
                (None, Origin::Unknown(_)) => {}
            }
        }
        names
    }

    /// What is at a path, as an artifact of its own.
    pub(crate) fn below(&self, at: &Path) -> Self {
        let mut parts = Vec::new();
        for mut part in self.parts.iter().cloned() {
            if let Ok(rest) = at.strip_prefix(&part.to) {
                if let Origin::Checkout { path, .. } = &mut part.origin {
                    *path = joined(path, rest);
                }
                part.to = PathBuf::new();
            } else if let Ok(rest) = part.to.strip_prefix(at) {
                part.to = rest.into();
            } else {
                continue;
            }
            parts.push(part);
        }
        Self { parts }
    }

    pub(crate) fn add(&mut self, other: Self, at: &Path) {
        for Part { origin, to } in other.parts {
            let to = joined(at, &to);
            self.parts.push(Part { origin, to });
        }
    }

    /// Where a path of the checkout is in it, whether or not that exists yet.
    pub(crate) fn place_of(&self, wanted: &Path) -> Option<(PathBuf, &str)> {
        self.parts.iter().find_map(|part| match &part.origin {
            Origin::Checkout {
                path,
                left_out,
                ignore,
            } if !left_out.iter().any(|it| wanted.starts_with(it)) => Some((
                joined(&part.to, wanted.strip_prefix(path).ok()?),
                ignore.as_str(),
            )),
            _ => None,
        })
    }
}

/// `join` would end the path with a `/` if `rest` is empty, and no file is found that way.
fn joined(start: &Path, rest: &Path) -> PathBuf {
    start.iter().chain(rest).collect()
}
