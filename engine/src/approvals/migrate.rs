//! Moves the entries of locks into records, with no network.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::lock;
use super::signing::Signing;
use super::store::Store;
use crate::{Code, Context, Error, Failure, Finding, Project, Result, files};

/// The result of [`migrate`].
#[derive(Debug, Default)]
pub struct Report {
    /// How many entries became records.
    pub moved: usize,
    /// The folders and locks that changed.
    pub written: Vec<String>,
}

/// Turns each entry of each lock into a record with the same fields, stale and revoked entries too.
/// A lock that this key may not approve all of stays, for a key that may.
pub fn migrate(project: &Project, signing: &Signing, context: &Context<'_>) -> Result<Report> {
    let mut report = Report::default();
    let mut refusals = Vec::new();
    for (path, is_named) in locks(project, context)? {
        match migrate_lock(project, &path, is_named, signing, &mut report, context) {
            Err(error) if error.failure == Failure::Refused => refusals.push(error),
            other => other?,
        }
    }
    if report.written.is_empty() {
        return Error::all(refusals).map(|()| report);
    }
    for refusal in refusals.into_iter().flat_map(|error| error.findings) {
        context.remark(refusal.with_severity(preclear_model::Severity::Warning));
    }
    Ok(report)
}

/// The locks that have entries, each with whether some policy's `locks` names it.
fn locks(project: &Project, context: &Context<'_>) -> Result<BTreeMap<PathBuf, bool>> {
    let store = Store::read(project, context)?;
    let mut locks = BTreeMap::new();
    for records in &store.records {
        for lock in &records.locks {
            if let Some(other) = lock
                .shared_with
                .iter()
                .find(|name| project.named(name).is_none())
            {
                let message = format!(
                    "{} also holds entries of policy {other:?}, which this run was not given",
                    lock.path.display()
                );
                let help = "pass that policy too with --policy. If it no longer exists, restore it from Git for this run";
                return Err(Finding::error(Code::InvalidUsage, message)
                    .help(help)
                    .into());
            }
            if !(lock.records.is_empty() && lock.shared_with.is_empty()) {
                *locks.entry(lock.path.clone()).or_default() |= !records.policy.locks.is_empty();
            }
        }
    }
    Ok(locks)
}

fn migrate_lock(
    project: &Project,
    path: &Path,
    is_named: bool,
    signing: &Signing,
    report: &mut Report,
    context: &Context<'_>,
) -> Result<()> {
    let mut store = Store::read(project, context)?;
    let mut moved = 0;
    for records in &mut store.records {
        let locks = records
            .locks
            .iter()
            .filter(|lock| files::identity(&lock.path) == files::identity(path));
        for record in locks
            .flat_map(|lock| lock.records.clone())
            .collect::<Vec<_>>()
        {
            // A run that was cut off may have written it already.
            let is_written = records
                .stored_for(&record.entry.repository, &record.entry.digest)
                .any(|stored| stored.own_file().is_ok() && stored.record.entry == record.entry);
            if !is_written {
                records.restate(record, None);
            }
            moved += 1;
        }
    }

    // Records come first, so that an approval is always in one of the two places.
    report.written.extend(store.save(signing, context)?);
    if is_named {
        files::write_atomic(path, lock::EMPTY.as_bytes())?;
    } else {
        files::remove(path)?;
    }
    lock::sign_off_paths(path)
        .iter()
        .try_for_each(|sign_off| files::remove(sign_off))?;
    report.written.push(path.display().to_string());
    report.moved += moved;
    Ok(())
}
