//! Moves the entries of locks into records, with no network.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::approvals::{Record, Store, Tolerate};
use crate::{Code, Context, Finding, Policies, Result, Signing};

/// How [`migrate`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    /// Move only this lock.
    pub lock: Option<PathBuf>,
    /// It must be the approver who signed the locks off, since nothing is verified again.
    pub signing: Signing,
}

/// The result of [`migrate`].
#[derive(Debug, Default)]
pub struct Report {
    /// How many entries became records.
    pub moved: usize,
    /// The folders and locks that changed.
    pub written: Vec<String>,
}

/// Turns each entry whose policy has `approvals` into a record with the same fields, stale and
/// revoked entries too. A lock that ends up empty is deleted, unless a policy still needs it.
pub fn migrate(policies: &Policies, options: &Options, context: &Context<'_>) -> Result<Report> {
    if let Some(policy) = policies
        .iter()
        .next()
        .filter(|_| policies.iter().all(|policy| policy.approvals.is_none()))
    {
        let error = Finding::error(Code::InvalidPolicy, "no policy has a folder for records");
        let help = format!("add `approvals: approvals/{}/` under `spec`", policy.name);
        return Err(error.at(policy.location.clone()).help(help).into());
    }
    let mut store = Store::read(policies, Tolerate::Nothing, context)?;
    let mut report = Report::default();
    for id in store.drafts.locks.chosen(options.lock.as_deref())? {
        for entry in store.drafts.get(id).cloned().unwrap_or_default().entries() {
            let Some(policy) = store.drafts.locks[id].reader(&entry.policy) else {
                continue;
            };
            let approver = store.drafts.locks[id]
                .approver(policy, &entry.repository)
                .unwrap_or_default();
            let Some(records) = store.records_mut(policy.id) else {
                continue;
            };
            // A run that was cut off may have written it already.
            if !records
                .stored_for(&entry.repository, &entry.digest)
                .any(|stored| stored.record.entry == *entry)
            {
                records.restate(
                    Record {
                        entry: entry.clone(),
                        approver,
                        grounds: BTreeSet::new(),
                    },
                    None,
                );
            }
            store.drafts.move_out(id, entry);
            report.moved += 1;
        }
    }
    report.written = store.save(&options.signing, context)?;
    Ok(report)
}
