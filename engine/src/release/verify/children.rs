//! Adds to the records of earlier releases what each index holds, so that revoking one platform's
//! digest reaches the index too.

use std::collections::HashSet;

use super::Verification;
use super::lookup::Registries;
use super::report::Report;
use crate::approvals::Store;
use crate::words::count;
use crate::{Code, Finding, Result};

impl Verification<'_> {
    /// It never fails a release: what cannot be looked up is left for the next run.
    pub(crate) fn list_children(&self, store: &mut Store<'_>, report: &mut Report) -> Result<()> {
        let mut due = Vec::new();
        for records in &store.records {
            let approvals = records.approvals();
            let replaced: HashSet<_> = records.to_sign().flatten().collect();
            let approved: HashSet<_> = records.newly_approved().collect();
            for stored in records.stored() {
                let (entry, approvers) = (&stored.record.entry, &records.policy.approvers);
                // Only a signature shows whose key this is, and another team's cannot sign for it.
                let may_sign = approved.contains(&entry.repository)
                    || approvers.iter().all(|it| it.may_approve(&entry.repository));
                let is_due = entry.children.is_none()
                    && approvals.approves(&entry.repository, &entry.digest);
                if let Ok(path) = stored.own_file()
                    && is_due
                    && may_sign
                    && !replaced.contains(path)
                {
                    due.push((records.policy.id, path.clone(), stored.record.clone()));
                }
            }
        }
        if due.is_empty() {
            return Ok(());
        }

        let registries = Registries::open(&self.lookup.access, &[], self.context)?;
        let images: Vec<_> = due
            .iter()
            .map(|(.., record)| (&record.entry.repository, &record.entry.digest))
            .collect();
        let answers = registries.children(&images);
        report.warnings.extend(registries.close()?);
        let mut unknown = Vec::new();
        for ((policy, path, mut record), answer) in due.into_iter().zip(answers) {
            match answer {
                Ok(children) => {
                    record.entry.children = Some(children);
                    store[policy].restate(record, Some(path));
                }
                Err(problem) => {
                    unknown.push(format!("{}: {}", record.entry.image(), problem.summary))
                }
            }
        }
        if !unknown.is_empty() {
            let message = format!(
                "what an index holds is still unknown for {}",
                count(unknown.len(), "older record")
            );
            report.warnings.push(
                Finding::warning(Code::RevocationIncomplete, message).help(unknown.join("\n")),
            );
        }
        Ok(())
    }
}
