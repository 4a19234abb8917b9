//! Finds each policy's locks, and trusts them only under an approver's sign-off.

mod damage;
mod file;
mod save;
mod signing;
mod target;

use std::path::{Path, PathBuf};

pub(crate) use file::LockFile;
use preclear_model::lock::{Approvals, Lock};
use preclear_model::policy::Admit;
use preclear_model::{Finding, Severity};

pub(crate) use save::Drafts;
pub(crate) use signing::SigningArgs;

use crate::failure::{Failure, Result};
use crate::policies::Loaded;
use crate::{files, ui};

const EXTENSION: &str = "lock";

/// What each policy, in order, may take from its locks. A lock that is missing holds nothing.
/// One that is unsigned, edited or signed by a stranger is a refusal.
pub(crate) fn approvals(policies: &[Loaded]) -> Result<Vec<Approvals>> {
    let locks = Locks::read(policies)?;
    for missing in locks.require().err().into_iter().flat_map(|failure| failure.findings) {
        ui::finding(&Finding { severity: Severity::Note, ..missing });
    }
    Ok(locks.approvals())
}

/// Like [`approvals`], but a missing lock is an error if its policy needs approvals.
pub(crate) fn required_approvals(policies: &[Loaded]) -> Result<Vec<Approvals>> {
    let locks = Locks::read(policies)?;
    locks.require()?;
    Ok(locks.approvals())
}

/// For a command that goes on without the stale entries.
pub(crate) fn warn_of_stale(approvals: &[Approvals]) {
    let stale = approvals.iter().map(|it| it.stale().len()).sum();
    if stale > 0 {
        let message =
            format!("the locks have {}, which approve nothing", ui::count(stale, "stale entry"));
        ui::finding(&Finding::warning(message).help("run `preclear approve --reverify`"));
    }
}

/// The locks of some policies. One that several policies share is here once.
pub(crate) struct Locks<'a> {
    pub policies: &'a [Loaded],
    pub files: Vec<LockFile>,
}

impl<'a> Locks<'a> {
    pub(crate) fn read(policies: &'a [Loaded]) -> Result<Self> {
        Self::read_accepting(policies, |_| false)
    }

    /// A lock that `accept` picks is read even if it is not trusted, and is marked so.
    pub(crate) fn read_accepting(
        policies: &'a [Loaded],
        accept: impl Fn(&LockFile) -> bool,
    ) -> Result<Self> {
        let mut locks = Self { policies, files: Vec::new() };
        for (index, policy) in policies.iter().enumerate().filter(|(_, it)| uses_locks(it)) {
            for path in lock_files(policy)? {
                locks.list(&path, index);
            }
        }
        let mut failures: Vec<Failure> = Vec::new();
        for file in &mut locks.files {
            failures.extend(file.load(policies, accept(file)).err());
        }
        let Some(exit) = failures.iter().map(|it| it.exit).min_by_key(|exit| *exit as u8) else {
            return Ok(locks);
        };
        Err(Failure { exit, findings: failures.into_iter().flat_map(|it| it.findings).collect() })
    }

    /// Notes that a policy reads a lock, and returns that lock's place in `files`.
    fn list(&mut self, path: &Path, policy: usize) -> usize {
        let identity = files::identity(path);
        let at =
            self.files.iter().position(|file| file.identity == identity).unwrap_or_else(|| {
                self.files.push(LockFile::new(path.into(), identity));
                self.files.len() - 1
            });
        self.files[at].readers.insert(policy);
        at
    }

    /// The places in `files` of a policy's locks.
    fn read_by(&self, policy: usize) -> impl Iterator<Item = usize> {
        (0..self.files.len()).filter(move |at| self.files[*at].readers.contains(&policy))
    }

    pub(crate) fn require(&self) -> Result<()> {
        let mut errors = Vec::new();
        for (at, policy) in self.policies.iter().enumerate().filter(|(_, it)| it.needs_approvals())
        {
            let none = self.read_by(at).next().is_none();
            let missing = policy.lock_paths().filter(|path| none || !path.exists());
            errors.extend(missing.map(|path| {
                let (name, path) = (&policy.name, path.display());
                Finding::error(format!("policy {name:?} needs a lock, and there is none at {path}"))
                    .help("restore it from Git, or run `preclear approve` to start one")
            }));
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into()) }
    }

    fn approvals(&self) -> Vec<Approvals> {
        self.approvals_in(|at| &self.files[at].lock)
    }

    /// What each policy may take, if these were the contents of `files`.
    fn approvals_in<'b>(&self, contents: impl Fn(usize) -> &'b Lock) -> Vec<Approvals> {
        let each = self.policies.iter().enumerate().map(|(index, policy)| {
            let named = self.read_by(index).map(|at| (self.files[at].name.as_str(), contents(at)));
            Approvals::new(policy, named)
        });
        each.collect()
    }
}

/// A policy that only asks for digests keeps a lock of its tags if it has someone to sign it.
fn uses_locks(policy: &Loaded) -> bool {
    let pins = policy.rules.iter().any(|rule| rule.admit == Admit::Pinned);
    policy.needs_approvals() || (pins && !policy.approvers.is_empty())
}

fn say_waiting(folder: &Path) {
    ui::status(format_args!("Waiting for another run that is using {}.", folder.display()));
}

fn is_folder(path: &Path) -> bool {
    path.is_dir() || path.to_string_lossy().ends_with(std::path::is_separator)
}

/// Each file that a policy names, and each `*.lock` directly in a folder that it names.
fn lock_files(policy: &Loaded) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in policy.lock_paths().filter(|path| path.exists()) {
        if !path.is_dir() {
            found.push(path);
            continue;
        }
        found.extend(files::list(&path)?.into_iter().filter(|file| has_lock_extension(file)));
    }
    Ok(found)
}

fn has_lock_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}
