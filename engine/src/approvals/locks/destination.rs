//! Which of a policy's locks a run writes.

use std::path::{Path, PathBuf};

use super::{DEFAULT_NAME, LockId, Locks, has_approvals, has_lock_extension, listed_paths};
use crate::files::{self, identity};
use crate::{Code, Finding, LoadedPolicy};

impl<'a> Locks<'a> {
    /// The locks that `--lock` chooses: that one, or else all of them.
    pub(crate) fn chosen(&self, named: Option<&Path>) -> Result<Vec<LockId>, Finding> {
        let Some(named) = named else {
            return Ok(self.iter().map(|file| file.id).collect());
        };
        match self.ids.get(&identity(named)) {
            Some(id) => Ok(vec![*id]),
            None => Err(usage(format!(
                "{} is not among the policy's locks",
                named.display()
            ))),
        }
    }

    /// The policies that `--lock` limits a run to, so that it writes no other lock.
    pub(crate) fn policies_listing(&self, lock: &Path) -> Result<Vec<&'a LoadedPolicy>, Finding> {
        let listing: Vec<_> = self
            .policies
            .iter()
            .filter(|policy| lists(policy, lock))
            .collect();
        if listing.is_empty() {
            return Err(usage(format!("no policy would read {}", lock.display()))
                .help("add it to the policy's `locks`, or name a *.lock file in a folder there"));
        }
        Ok(listing)
    }

    /// The lock that takes a policy's new approvals, or why there is none.
    pub(crate) fn destination(
        &mut self,
        policy: &'a LoadedPolicy,
        named: Option<&Path>,
    ) -> Result<LockId, Finding> {
        let path = self.destination_path(policy, named)?;
        // The lock may be new, and then every policy that lists it starts to read it.
        for reader in self
            .policies
            .iter()
            .filter(|reader| has_approvals(reader) && lists(reader, &path))
        {
            self.add_reader(&path, reader);
        }
        Ok(self.add_reader(&path, policy))
    }

    fn destination_path(
        &self,
        policy: &LoadedPolicy,
        named: Option<&Path>,
    ) -> Result<PathBuf, Finding> {
        let name = &policy.name;
        if !has_approvals(policy) {
            let message = format!("policy {name:?} has no approver to sign off a lock");
            return Err(Finding::error(Code::CannotSign, message)
                .at(policy.location.clone())
                .help("add `signers` and `approvers`, so that tags can be locked and pinned"));
        }
        if let Some(named) = named {
            return Ok(named.into());
        }
        let only_place = match listed_paths(policy).collect::<Vec<_>>().as_slice() {
            [folder] if is_folder(folder) => Some(folder.join(DEFAULT_NAME)),
            [file] => Some(file.clone()),
            _ => None,
        };
        match only_place {
            Some(path) if self.read_by(policy).all(|file| file.is(&path)) => Ok(path),
            _ => Err(
                usage(format!("policy {name:?} has several places for approvals"))
                    .help("name the lock to write with --lock"),
            ),
        }
    }
}

fn usage(message: String) -> Finding {
    Finding::error(Code::InvalidUsage, message)
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Whether a policy reads this lock, or would once it exists.
fn lists(policy: &LoadedPolicy, lock: &Path) -> bool {
    listed_paths(policy).any(|listed| {
        if is_folder(&listed) {
            has_lock_extension(lock) && identity(&listed) == identity(&files::folder_of(lock))
        } else {
            identity(&listed) == identity(lock)
        }
    })
}
