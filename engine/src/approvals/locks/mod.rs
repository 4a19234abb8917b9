//! Finds each policy's locks, and trusts them only under an approver's sign-off.

mod damage;
mod destination;
mod drafts;
mod file;

use std::collections::HashMap;
use std::ops::Index;
use std::path::{Path, PathBuf};

use preclear_model::policy::Admit;
use rayon::prelude::*;

pub(crate) use self::drafts::Drafts;
pub(crate) use self::file::LockFile;
use crate::{Code, Context, Error, Finding, LoadedPolicy, Policies, Result, files};

const EXTENSION: &str = "lock";
const DEFAULT_NAME: &str = "preclear.lock";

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
    /// Fails unless every lock that exists is trusted. One that `accept` picks may be unsigned or
    /// damaged, and still gives no approvals.
    pub(super) fn read(
        policies: &'a Policies,
        accept: impl Fn(&LockFile<'_>) -> bool,
        context: &Context<'_>,
    ) -> Result<Self> {
        let mut locks = Self {
            policies,
            files: Vec::new(),
            ids: HashMap::new(),
        };
        for policy in policies.iter().filter(|policy| has_approvals(policy)) {
            for path in existing_files(policy)? {
                locks.add_reader(&path, policy);
            }
        }
        let loaded: Vec<_> = locks
            .files
            .par_iter_mut()
            .map(|file| file.load(context))
            .collect();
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

    pub(super) fn read_by(&self, policy: &LoadedPolicy) -> impl Iterator<Item = &LockFile<'a>> {
        self.iter().filter(|file| file.is_read_by(policy))
    }

    /// An error for each lock that a policy needs and that is not there.
    pub(crate) fn missing(&self) -> Vec<Finding> {
        self.missing_of(self.policies.iter())
    }

    pub(crate) fn missing_of(
        &self,
        policies: impl Iterator<Item = &'a LoadedPolicy>,
    ) -> Vec<Finding> {
        let mut errors = Vec::new();
        for policy in policies.filter(|policy| needs_locks(policy)) {
            let has_none = self.read_by(policy).next().is_none();
            for path in listed_paths(policy).filter(|path| has_none || !path.exists()) {
                let name = &policy.name;
                let message = format!(
                    "policy {name:?} needs a lock, and there is none at {}",
                    path.display()
                );
                let help = "restore it from Git, or run `preclear approve` to start one";
                errors.push(Finding::error(Code::LockMissing, message).help(help));
            }
        }
        errors
    }
}

impl<'a> Index<LockId> for Locks<'a> {
    type Output = LockFile<'a>;

    fn index(&self, id: LockId) -> &LockFile<'a> {
        &self.files[id.0]
    }
}

/// A policy that only asks for digests keeps approvals of its tags if it has someone to sign them.
pub(crate) fn has_approvals(policy: &LoadedPolicy) -> bool {
    let pins = policy.rules.iter().any(|rule| rule.admit == Admit::Pinned);
    policy.needs_approvals() || (pins && !policy.approvers.is_empty())
}

/// A policy with records reads the default lock if there is one, and needs only those that it names.
fn needs_locks(policy: &LoadedPolicy) -> bool {
    policy.needs_approvals() && (policy.approvals.is_none() || policy.locks != [DEFAULT_NAME])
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
            found.extend(
                files::list(&path)?
                    .into_iter()
                    .filter(|file| has_lock_extension(file)),
            );
        } else {
            found.push(path);
        }
    }
    Ok(found)
}

fn has_lock_extension(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension == EXTENSION)
}
