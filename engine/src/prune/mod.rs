//! Removes old approvals, and keeps whatever is still in use.

mod used;

use std::path::PathBuf;

use jiff::{SignedDuration, Timestamp};
use preclear_model::lock::{Entry, Retention};

pub use self::used::Used;
use crate::store::{Drafts, LockFile, Locks, Signatory};
use crate::{Code, Context, Diagnostic, Policies, Result, Signing};

/// What [`prune`] keeps, beside what is in use.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Options {
    /// The last so many digests of each repository.
    pub keep: Option<usize>,
    /// Whatever was approved in the last so many days.
    pub keep_days: Option<u16>,
    /// Policies that no longer exist, all of whose entries go.
    pub drop_policies: Vec<String>,
    /// Prune only this lock.
    pub lock: Option<PathBuf>,
    /// Report what would go, and write nothing.
    pub dry_run: bool,
    /// How the locks are signed off again.
    pub signing: Signing,
}

/// The result of [`prune`].
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Report {
    /// Each approval that goes, with the name of the file that held it.
    pub removed: Vec<(String, Entry)>,
    /// The locks that were written.
    pub written: Vec<String>,
}

/// Removes the approvals that are neither kept by the options nor in use.
pub fn prune(
    policies: &Policies,
    used: &Used,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    if let Some(policy) =
        policies.iter().find(|policy| options.drop_policies.contains(&policy.name))
    {
        let error =
            Diagnostic::error(Code::InvalidUsage, format!("policy {:?} still exists", policy.name));
        return Err(error.help("to remove its entries all the same, pass --keep 0").into());
    }
    let mut drafts = Drafts::new(Locks::read(policies, context)?);
    let mut report = Report::default();
    for id in drafts.locks.chosen(options.lock.as_deref())? {
        for entry in outdated(&drafts.locks[id], used, options, context.now) {
            drafts.edit(id).remove(&entry);
            report.removed.push((drafts.locks[id].name.clone(), entry));
        }
    }
    if !options.dry_run {
        report.written = drafts.save(&Signatory::new(&options.signing), context)?;
    }
    Ok(report)
}

fn outdated(file: &LockFile<'_>, used: &Used, options: &Options, now: Timestamp) -> Vec<Entry> {
    let Some(lock) = file.trusted() else { return Vec::new() };
    let is_revoked = |entry: &Entry, digest| {
        file.reader(&entry.policy).is_some_and(|policy| policy.revoked.contains_key(digest))
    };
    let mut entries = Vec::new();
    if options.keep.is_some() || options.keep_days.is_some() {
        let since =
            options.keep_days.map(|days| now - SignedDuration::from_hours(24 * i64::from(days)));
        let is_usable = |entry: &Entry| {
            let mut digests = entry.via.iter().chain([&entry.digest]);
            file.reader(&entry.policy)
                .is_some_and(|policy| !digests.any(|digest| policy.revoked.contains_key(digest)))
        };
        entries = lock.outdated(Retention { last: options.keep.unwrap_or(0), since }, is_usable);
    }
    // Only its entry says that a child belongs to a revoked index.
    entries.retain(|entry| {
        file.reader(&entry.policy).is_some()
            && !used.has(entry)
            && !entry.via.iter().any(|index| is_revoked(entry, index))
    });
    entries.extend(lock.entries().filter(|entry| options.drop_policies.contains(&entry.policy)));
    entries.into_iter().cloned().collect()
}
