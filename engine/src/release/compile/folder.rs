//! The folder that `compile` writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use preclear_compiler::{File, KUSTOMIZATION, kustomization, stored};
use preclear_model::policy::Policy;
use preclear_model::{Source, text};

use crate::project::write::{Lock, changed_meanwhile};
use crate::{Code, Coded, Finding, Result, files};

/// What happens to our files that are no longer generated.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OldFiles {
    /// They are deleted.
    #[default]
    Remove,
    /// They stay and are still installed: the first step of changing `shards` under GitOps.
    Keep,
}

/// What it takes to bring a folder up to date.
#[derive(Debug)]
pub struct FolderChange {
    pub folder: PathBuf,
    /// The text of each of our files there, by name.
    before: BTreeMap<String, String>,
    /// The files that are missing or differ, with the kustomization last.
    changed: Vec<File>,
    /// The names of the files that will be deleted.
    pub removed: Vec<String>,
}

impl FolderChange {
    pub(crate) fn new(
        folder: &Path,
        mut wanted: Vec<File>,
        old_files: OldFiles,
    ) -> Result<Self, Finding> {
        let before = compiled_files(folder)?;
        let is_old = |name: &&String| {
            *name != KUSTOMIZATION && wanted.iter().all(|file| file.name != **name)
        };
        let old: Vec<_> = before.keys().filter(is_old).cloned().collect();
        let (kept, removed) = match old_files {
            OldFiles::Keep => (old, Vec::new()),
            OldFiles::Remove => (Vec::new(), old),
        };
        let listed: Vec<_> = wanted
            .iter()
            .map(|file| &file.name)
            .chain(&kept)
            .map(String::as_str)
            .collect();
        wanted.push(kustomization(&listed).coded(Code::Internal)?);

        wanted.retain(|file| before.get(&file.name) != Some(&file.text));
        for file in wanted
            .iter()
            .filter(|file| !before.contains_key(&file.name))
        {
            let path = folder.join(&file.name);
            if path.symlink_metadata().is_ok() {
                return Err(files::in_the_way(&path));
            }
        }
        Ok(Self {
            folder: folder.into(),
            before,
            changed: wanted,
            removed,
        })
    }

    /// The names of the files that will be written.
    pub fn changed(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().map(|file| file.name.as_str())
    }

    /// Every file that will be written or deleted.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let names = self
            .changed()
            .chain(self.removed.iter().map(String::as_str));
        names.map(|name| self.folder.join(name))
    }

    /// Fails if the folder has been changed since it was read, or cannot be written.
    pub(crate) fn check(&self, _: &Lock) -> Result<(), Finding> {
        if compiled_files(&self.folder)? != self.before {
            return Err(changed_meanwhile(&self.folder));
        }
        self.paths()
            .try_for_each(|path| files::check_writable(&path))
    }

    /// Wherever a run is cut off, the kustomization lists only files that exist.
    pub(crate) fn write(&self, _: &Lock) -> Result<(), Finding> {
        for file in &self.changed {
            files::write_atomic(&self.folder.join(&file.name), file.text.as_bytes())?;
        }
        self.removed
            .iter()
            .try_for_each(|name| files::remove(&self.folder.join(name)))
    }
}

/// Whether the compiled policy in a folder admits any approved image.
pub(super) fn has_approvals(folder: &Path, policy: &Policy) -> Result<bool, Finding> {
    let sources = compiled_files(folder)?
        .into_iter()
        .map(|(name, text)| Source::new(name, text));
    Ok(stored::Folder::read(sources)
        .is_ok_and(|compiled| !compiled.releases(&policy.name).is_empty()))
}

fn yaml_names(folder: &Path) -> Result<Vec<String>, Finding> {
    let is_absent = matches!(folder.try_exists(), Ok(false));
    let paths = if is_absent {
        Vec::new()
    } else {
        files::list(folder)?
    };
    let names = paths.iter().filter_map(|path| path.file_name()?.to_str());
    Ok(names
        .filter(|name| name.ends_with(".yaml"))
        .map(Into::into)
        .collect())
}

/// The text of each of our files in a folder, by name.
pub(crate) fn compiled_files(folder: &Path) -> Result<BTreeMap<String, String>, Finding> {
    let mut found = BTreeMap::new();
    for name in yaml_names(folder)? {
        found.extend(read_ours(&folder.join(&name))?.map(|text| (name, text)));
    }
    Ok(found)
}

/// A file's text if it is ours, with the line ends that we wrote: Git may have converted them.
pub(crate) fn read_ours(path: &Path) -> Result<Option<String>, Finding> {
    if !path.is_file() {
        return Ok(None);
    }
    let Ok((source, _)) = text::decode("", files::read(path)?) else {
        return Ok(None);
    };
    Ok(preclear_model::compiled::is_compiled(path, source.text())
        .then(|| source.text().replace("\r\n", "\n")))
}
