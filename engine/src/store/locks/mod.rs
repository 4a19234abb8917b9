//! Finds each policy's locks, and trusts them only under an approver's sign-off.

mod damage;
mod destination;
mod drafts;
mod file;

use std::collections::HashMap;
use std::ops::Index;
use std::path::{Path, PathBuf};

use preclear_model::lock::{Approvals, Lock};
use preclear_model::policy::Admit;
use rayon::prelude::*;

pub(crate) use self::drafts::Drafts;
pub(crate) use self::file::LockFile;
use super::TrustedApprovals;
use crate::{Code, Context, Diagnostic, Error, LoadedPolicy, Policies, Result, files};

const EXTENSION: &str = "lock";

/// Tells one lock of a [`Locks`] from the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LockId(usize);

/// The locks of some policies. One that several policies share is here once.
pub(crate) struct Locks<'a> {
    pub policies: &'a Policies,
    files: Vec<LockFile<'a>>,
    /// By path, with links resolved.
    ids: HashMap<PathBuf, LockId>,
}

impl<'a> Locks<'a> {
    /// Fails unless every lock that exists is trusted.
    pub(crate) fn read(policies: &'a Policies, context: &Context<'_>) -> Result<Self> {
        Self::read_accepting(policies, |_| false, context)
    }

    /// A lock that `accept` picks may be unsigned or damaged. It still gives no approvals.
    pub(crate) fn read_accepting(
        policies: &'a Policies,
        accept: impl Fn(&LockFile<'_>) -> bool,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut locks = Self { policies, files: Vec::new(), ids: HashMap::new() };
        for policy in policies.iter().filter(|policy| uses_locks(policy)) {
            for path in existing_files(policy)? {
                locks.add_reader(&path, policy);
            }
        }
        let loaded: Vec<_> = locks.files.par_iter_mut().map(|file| file.load(context)).collect();
        let unreadable = loaded.into_iter().filter_map(Result::err).map(Error::from);
        let rejected = locks.files.iter().filter(|file| !accept(file));
        let rejected = rejected.filter_map(|file| Some(file.state.rejection()?.error.clone()));
        Error::all(unreadable.chain(rejected))?;
        Ok(locks)
    }

    /// Notes that a policy reads a lock, which need not exist yet.
    fn add_reader(&mut self, path: &Path, policy: &'a LoadedPolicy) -> LockId {
        let identity = files::identity(path);
        let id = *self.ids.entry(identity.clone()).or_insert_with(|| {
            let id = LockId(self.files.len());
            self.files.push(LockFile::new(id, path.into(), identity));
            id
        });
        let file = &mut self.files[id.0];
        if !file.is_read_by(policy) {
            file.readers.push(policy);
        }
        id
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &LockFile<'a>> {
        self.files.iter()
    }

    fn read_by(&self, policy: &LoadedPolicy) -> impl Iterator<Item = &LockFile<'a>> {
        self.iter().filter(|file| file.is_read_by(policy))
    }

    /// An error for each lock that a policy needs and that is not there.
    pub(crate) fn missing(&self) -> Vec<Diagnostic> {
        let mut errors = Vec::new();
        for policy in self.policies.iter().filter(|policy| policy.needs_approvals()) {
            let has_none = self.read_by(policy).next().is_none();
            for path in listed_paths(policy).filter(|path| has_none || !path.exists()) {
                let name = &policy.name;
                let message = format!(
                    "policy {name:?} needs a lock, and there is none at {}",
                    path.display()
                );
                let help = "restore it from Git, or run `preclear approve` to start one";
                errors.push(Diagnostic::error(Code::LockMissing, message).help(help));
            }
        }
        errors
    }

    pub(super) fn approvals(&self) -> TrustedApprovals<'a> {
        self.approvals_in(|file| file.state.trusted())
    }

    /// What each policy may take, if the locks had these contents.
    fn approvals_in<'b>(
        &'b self,
        contents: impl Fn(&'b LockFile<'a>) -> Option<&'b Lock>,
    ) -> TrustedApprovals<'a> {
        TrustedApprovals::new(self.policies.iter().map(|policy| {
            let named =
                self.read_by(policy).filter_map(|file| Some((file.name.as_str(), contents(file)?)));
            (policy, Approvals::new(policy, named))
        }))
    }
}

impl<'a> Index<LockId> for Locks<'a> {
    type Output = LockFile<'a>;

    fn index(&self, id: LockId) -> &LockFile<'a> {
        &self.files[id.0]
    }
}

/// A policy that only asks for digests keeps a lock of its tags if it has someone to sign it.
fn uses_locks(policy: &LoadedPolicy) -> bool {
    let pins = policy.rules.iter().any(|rule| rule.admit == Admit::Pinned);
    policy.needs_approvals() || (pins && !policy.approvers.is_empty())
}

/// A policy's `locks`: files or folders.
fn listed_paths(policy: &LoadedPolicy) -> impl Iterator<Item = PathBuf> {
    policy.locks.iter().map(|lock| policy.beside(lock))
}

/// Each file that a policy names, and each `*.lock` directly in a folder that it names.
fn existing_files(policy: &LoadedPolicy) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in listed_paths(policy).filter(|path| path.exists()) {
        if path.is_dir() {
            found.extend(files::list(&path)?.into_iter().filter(|file| has_lock_extension(file)));
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

fn has_lock_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}
