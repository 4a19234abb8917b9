//! The folder of pinned manifests. They differ from their sources in images only, so they have no
//! header to know them by: a list beside them says which files are ours.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use crate::release::pin::PinnedFile;
use crate::{Code, Finding, files};

const LIST: &str = ".preclear-files";

pub(super) struct Workloads<'a> {
    folder: PathBuf,
    wanted: BTreeMap<PathBuf, &'a PinnedFile>,
    /// What an earlier run wrote.
    ours: BTreeSet<PathBuf>,
}

impl<'a> Workloads<'a> {
    pub(super) fn new(folder: &Path, pinned: &'a [PinnedFile]) -> Result<Self, Finding> {
        let ours = read_list(&folder.join(LIST))?;
        let pinned: Vec<_> = pinned.iter().filter(|file| file.has_objects).collect();
        let short: BTreeSet<_> = pinned.iter().map(|file| &file.input.relative).collect();
        let mut wanted = BTreeMap::new();
        for file in &pinned {
            // Two inputs may each have an app.yaml. Then every file keeps the path that it was given by.
            let long = file
                .input
                .path
                .as_deref()
                .filter(|_| short.len() < pinned.len());
            let name = manifest_name(long.unwrap_or(&file.input.relative));
            let path = folder.join(&name);
            if !ours.contains(&name) && path.symlink_metadata().is_ok() {
                return Err(files::in_the_way(&path));
            }
            if let Some(other) = wanted.insert(name, *file) {
                let (one, other) = (file.result.name(), other.result.name());
                let message = format!(
                    "{one} and {other} would both be written to {}",
                    path.display()
                );
                return Err(Finding::error(Code::InvalidInput, message).help("rename one"));
            }
        }
        Ok(Self {
            folder: folder.into(),
            wanted,
            ours,
        })
    }

    /// A file is listed before it is written and until it is removed, wherever a run is cut off.
    pub(super) fn write(&self) -> Result<(), Finding> {
        self.write_list(self.ours.iter().chain(self.wanted.keys()))?;
        for (name, file) in &self.wanted {
            let path = self.folder.join(name);
            // A manifest may hold a Secret, so its copy is no more readable than it is.
            files::write_atomic_like(
                &path,
                &file.bytes(),
                file.input.path.as_deref().unwrap_or(&path),
            )?;
        }
        for stale in self
            .ours
            .iter()
            .filter(|name| !self.wanted.contains_key(*name))
        {
            files::remove(&self.folder.join(stale))?;
        }
        self.write_list(self.wanted.keys())
    }

    fn write_list<'b>(&self, names: impl Iterator<Item = &'b PathBuf>) -> Result<(), Finding> {
        let lines: BTreeSet<_> = names.map(|name| format!("{}\n", name.display())).collect();
        files::write_atomic(&self.folder.join(LIST), String::from_iter(lines).as_bytes())
    }
}

/// A path that stays inside the folder, with an extension that `kubectl apply -f DIR` reads.
fn manifest_name(path: &Path) -> PathBuf {
    let inside = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    let name: PathBuf = inside
        .map(|part| {
            part.as_os_str()
                .to_string_lossy()
                .replace(['\n', '\r'], "_")
        })
        .collect();
    let is_read = name.extension().is_some_and(|extension| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|read| extension == *read)
    });
    if is_read {
        name
    } else {
        name.with_added_extension("yaml")
    }
}

fn read_list(list: &Path) -> Result<BTreeSet<PathBuf>, Finding> {
    if !list.exists() {
        return Ok(BTreeSet::new());
    }
    let text = files::read_source(list)?;
    let names = text.text().lines().map(PathBuf::from);
    Ok(names.filter(|name| manifest_name(name) == *name).collect())
}
