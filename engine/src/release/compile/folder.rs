//! The folder that `compile` writes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use preclear_compiler::{File, KUSTOMIZATION, Leftover, kustomization, stored};
use preclear_model::policy::Policy;
use preclear_model::{Source, text};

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
pub struct Plan {
    folder: PathBuf,
    /// The files that are missing or differ, with the kustomization last.
    changed: Vec<File>,
    /// The names of our files that are no longer generated.
    old: Vec<String>,
    old_files: OldFiles,
}

impl Plan {
    pub(crate) fn new(
        folder: &Path,
        mut wanted: Vec<File>,
        old_files: OldFiles,
    ) -> Result<Self, Finding> {
        let mut old = Vec::new();
        for name in yaml_names(folder)? {
            let path = folder.join(&name);
            let is_wanted = name == KUSTOMIZATION || wanted.iter().any(|file| file.name == name);
            match (is_wanted, read_ours(&path)?) {
                (false, Some(_)) => old.push(name),
                (true, None) => return Err(files::in_the_way(&path)),
                _ => {}
            }
        }
        let kept = old.iter().filter(|_| old_files == OldFiles::Keep);
        let listed: Vec<_> = wanted
            .iter()
            .map(|file| &file.name)
            .chain(kept)
            .map(String::as_str)
            .collect();
        wanted.push(kustomization(&listed).coded(Code::Internal)?);
        let mut changed = Vec::new();
        for file in wanted {
            if read_ours(&folder.join(&file.name))?.is_none_or(|text| text != file.text) {
                changed.push(file);
            }
        }
        Ok(Self {
            folder: folder.into(),
            changed,
            old,
            old_files,
        })
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The names of the files that will be written.
    pub fn changed(&self) -> impl Iterator<Item = &str> {
        self.changed.iter().map(|file| file.name.as_str())
    }

    /// The names of the files that will be deleted.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.old
            .iter()
            .filter(|_| self.old_files == OldFiles::Remove)
            .map(String::as_str)
    }

    /// The objects that a cluster may still hold from the files that are no longer generated.
    pub fn leftovers(&self) -> Vec<Leftover<'_>> {
        self.old
            .iter()
            .map(|file| Leftover::of_file(file))
            .collect()
    }

    /// Whether there is nothing to do.
    pub fn is_up_to_date(&self) -> bool {
        self.changed().chain(self.removed()).next().is_none()
    }

    /// Carries the plan out. Wherever a run is cut off, the kustomization lists only files that
    /// exist.
    pub fn write(&self) -> Result<()> {
        for file in &self.changed {
            files::write_atomic(&self.folder.join(&file.name), file.text.as_bytes())?;
        }
        for name in self.removed() {
            files::remove(&self.folder.join(name))?;
        }
        Ok(())
    }
}

/// Whether the compiled policy in a folder admits any approved image.
pub(super) fn has_approvals(folder: &Path, policy: &Policy) -> Result<bool, Finding> {
    let mut sources = Vec::new();
    for name in yaml_names(folder)? {
        sources.extend(read_ours(&folder.join(&name))?.map(|text| Source::new(name, text)));
    }
    let approvals = stored::Folder::read(sources).and_then(|compiled| compiled.approvals(policy));
    Ok(approvals.is_ok_and(|approvals| approvals.approved().next().is_some()))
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
