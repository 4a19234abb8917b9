//! Finds a project's compiled folders, so that a Target in a file that a job was not given is
//! neither forgotten by retention nor missed by a revocation.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use preclear_model::compiled::policy_of_file;
use walkdir::WalkDir;

use super::documents::{self, DEFAULT_POLICY_FILE, ProjectFile};
use crate::files::{checkout_of, folder_of, identity};

/// The folders that hold a compiled file of one of these policies. The search covers the checkout,
/// but for hidden folders and those of other projects.
pub(crate) fn compiled_folders(files: &[ProjectFile], policies: &[&str]) -> Vec<PathBuf> {
    let ours: Vec<_> = files.iter().map(|file| identity(&file.path)).collect();
    let Some(first) = ours.first() else {
        return Vec::new();
    };
    let is_other_project = |folder: &Path| {
        let file = folder.join(DEFAULT_POLICY_FILE);
        !ours.iter().any(|own| own.parent() == Some(folder))
            && file.is_file()
            && documents::read(&[file]).is_ok()
    };
    let (home, current) = (folder_of(first), identity(Path::new(".")));
    let checkout = checkout_of(&home);
    let outermost = checkout.unwrap_or(if home.starts_with(&current) {
        &current
    } else {
        &home
    });
    let around = home
        .ancestors()
        .take_while(|folder| folder.starts_with(outermost) && !is_other_project(folder));

    let walk = WalkDir::new(around.last().unwrap_or(&home))
        .into_iter()
        .filter_entry(|entry| {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0
                || !(is_hidden || (entry.file_type().is_dir() && is_other_project(entry.path())))
        });
    let mut folders = BTreeSet::new();
    for entry in walk.flatten() {
        if entry
            .file_name()
            .to_str()
            .and_then(policy_of_file)
            .is_some_and(|policy| policies.contains(&policy))
        {
            folders.insert(folder_of(
                entry.path().strip_prefix(&current).unwrap_or(entry.path()),
            ));
        }
    }
    folders.into_iter().collect()
}
