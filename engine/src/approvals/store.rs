//! The approvals of all a project's policies, and what a run is making of them.

use std::ops::{Index, IndexMut};
use std::path::Path;

use super::records::{Prepared, Records, Restored};
use super::signing::{Signatory, Signing};
use crate::project::PolicyId;
use crate::project::write::Lock;
use crate::{Context, Error, Project, Result};

/// A job changes it in memory, signs it, and then writes what it has signed.
pub(crate) struct Store<'a> {
    pub project: &'a Project,
    /// One for each policy.
    pub records: Vec<Records<'a>>,
    pub restored: Restored,
}

/// A store's changes, with their sign-offs.
pub(crate) struct Signed(Vec<Prepared>);

impl<'a> Store<'a> {
    /// Fails unless every record is trusted.
    pub(crate) fn read(project: &'a Project, context: &Context<'_>) -> Result<Self> {
        let store = Self::read_damaged(project, context)?;
        store.expect_trusted(|_| false)?;
        Ok(store)
    }

    /// For a run that mends the records which are not trusted. They admit nothing.
    pub(crate) fn read_damaged(project: &'a Project, context: &Context<'_>) -> Result<Self> {
        Self::read_restoring(project, Restored::new(), context)
    }

    pub(crate) fn read_restoring(
        project: &'a Project,
        restored: Restored,
        context: &Context<'_>,
    ) -> Result<Self> {
        let each = project
            .policies()
            .map(|policy| Records::read(policy, &restored, context.now));
        Ok(Self {
            project,
            records: Error::collect(each)?,
            restored,
        })
    }

    /// Fails on each record that is not trusted, unless the run will mend its file.
    pub(crate) fn expect_trusted(&self, is_mended: impl Fn(&Path) -> bool) -> Result<()> {
        let rejected = self.records.iter().flat_map(|records| &records.rejected);
        let unmended = rejected.filter(|record| !is_mended(&record.path));
        Error::all(unmended.map(|record| Error::refused([record.error.clone()])))
    }

    /// How far the run has got in adding approvals.
    pub(crate) fn mark(&self) -> Vec<usize> {
        self.records
            .iter()
            .map(|records| records.to_sign().count())
            .collect()
    }

    /// Takes back the approvals that were added after a mark.
    pub(crate) fn undo(&mut self, mark: &[usize]) {
        for (records, count) in self.records.iter_mut().zip(mark) {
            records.keep_first_added(*count);
        }
    }

    /// Everything is signed before anything is written, so a missing or wrong key changes no file.
    pub(crate) fn sign(&self, signing: &Signing) -> Result<Signed> {
        let signatory = Signatory::new(signing);
        let each = self
            .records
            .iter()
            .map(|records| records.prepare(&signatory));
        let mut folders = each.collect::<Result<Vec<_>>>()?;
        folders.retain(|prepared| !prepared.is_empty());
        Ok(Signed(folders))
    }

    /// Signs and writes, for a job that changes nothing else.
    pub(crate) fn save(&self, signing: &Signing, context: &Context<'_>) -> Result<Vec<String>> {
        self.sign(signing)?.write(&self.project.lock(context)?)
    }
}

impl Signed {
    /// Fails if the key may not approve some record that was to be signed again.
    pub(crate) fn expect_all(self) -> Result<Self> {
        Error::all(
            self.0
                .iter()
                .filter_map(|prepared| prepared.passed_over.clone()),
        )?;
        Ok(self)
    }

    /// Gives the names of the folders that changed.
    pub(crate) fn write(&self, lock: &Lock) -> Result<Vec<String>> {
        self.0
            .iter()
            .try_for_each(|prepared| prepared.write(lock))?;
        Ok(self
            .0
            .iter()
            .map(|prepared| prepared.folder.display().to_string())
            .collect())
    }
}

impl<'a> Index<PolicyId> for Store<'a> {
    type Output = Records<'a>;

    fn index(&self, policy: PolicyId) -> &Records<'a> {
        &self.records[policy.0]
    }
}

impl IndexMut<PolicyId> for Store<'_> {
    fn index_mut(&mut self, policy: PolicyId) -> &mut Self::Output {
        &mut self.records[policy.0]
    }
}
