//! Where approvals are kept, in records or in locks, and which of them can be trusted.

mod cosign;
mod locks;
pub mod migrate;
pub(crate) mod promotion;
mod records;
mod signing;
mod trusted;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use preclear_model::approval::{Approvals, Entry, Lock};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::Ground;

use self::locks::{Drafts, LockId, Locks};
pub(crate) use self::locks::{LockFile, has_approvals};
pub(crate) use self::records::{Record, Records};
use self::signing::Signatory;
pub use self::signing::Signing;
pub(crate) use self::trusted::releases_and_stale;
pub use self::trusted::{StoredApproval, TrustedApprovals};
use crate::project::policies::PolicyId;
use crate::{Context, Error, Finding, LoadedPolicy, Policies, Result};

/// One place that holds approvals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ApprovalLocation {
    Lock(LockId),
    /// That policy's folder of records.
    Records(PolicyId),
}

/// Which approvals may be untrusted without failing a run, so that it can prove them again.
#[derive(Clone, Copy)]
pub(crate) enum Tolerate<'a> {
    Nothing,
    Lock(&'a Path),
    Everything,
}

/// All the approvals of some policies, and what a run is making of them. Nothing is written until
/// [`Store::save`].
pub(crate) struct Store<'a> {
    pub policies: &'a Policies,
    pub drafts: Drafts<'a>,
    records: BTreeMap<PolicyId, Records<'a>>,
}

impl<'a> Store<'a> {
    pub(crate) fn read(
        policies: &'a Policies,
        tolerate: Tolerate<'_>,
        context: &Context<'_>,
    ) -> Result<Self> {
        let is_tolerated = |file: &LockFile<'_>| match tolerate {
            Tolerate::Nothing => false,
            Tolerate::Lock(path) => file.is(path),
            Tolerate::Everything => true,
        };
        let locks = Locks::read(policies, is_tolerated, context)?;
        let mut records = BTreeMap::new();
        for policy in policies.iter() {
            if let Some(folder) = policy.records_folder() {
                records.insert(policy.id, Records::read(policy, folder, context.now)?);
            }
        }
        if !matches!(tolerate, Tolerate::Everything) {
            let rejected = records.values().flat_map(Records::rejected);
            Error::all(rejected.map(|record| Error::refused([record.error.clone()])))?;
        }
        Ok(Self {
            policies,
            drafts: Drafts::new(locks),
            records,
        })
    }

    pub(crate) fn records(&self, policy: PolicyId) -> Option<&Records<'a>> {
        self.records.get(&policy)
    }

    pub(crate) fn records_mut(&mut self, policy: PolicyId) -> Option<&mut Records<'a>> {
        self.records.get_mut(&policy)
    }

    /// The places that `--lock` chooses: that lock, or else all of them.
    pub(crate) fn chosen(&self, named: Option<&Path>) -> Result<Vec<ApprovalLocation>, Finding> {
        let locks = self
            .drafts
            .locks
            .chosen(named)?
            .into_iter()
            .map(ApprovalLocation::Lock);
        let folders = self
            .records
            .keys()
            .filter(|_| named.is_none())
            .copied()
            .map(ApprovalLocation::Records);
        Ok(locks.chain(folders).collect())
    }

    /// The places that a policy reads, with its records first.
    pub(crate) fn places_of(
        &self,
        policy: &LoadedPolicy,
    ) -> impl Iterator<Item = ApprovalLocation> {
        let folder = self
            .records
            .contains_key(&policy.id)
            .then_some(ApprovalLocation::Records(policy.id));
        folder.into_iter().chain(
            self.drafts
                .locks
                .read_by(policy)
                .map(|file| ApprovalLocation::Lock(file.id)),
        )
    }

    /// The place that takes a policy's new approvals, or why there is none.
    pub(crate) fn destination(
        &mut self,
        policy: &'a LoadedPolicy,
        lock: Option<&Path>,
    ) -> Result<ApprovalLocation, Finding> {
        if lock.is_none() && has_approvals(policy) && self.records.contains_key(&policy.id) {
            return Ok(ApprovalLocation::Records(policy.id));
        }
        self.drafts
            .locks
            .destination(policy, lock)
            .map(ApprovalLocation::Lock)
    }

    pub(crate) fn name(&self, place: ApprovalLocation) -> &str {
        match place {
            ApprovalLocation::Lock(id) => &self.drafts.locks[id].name,
            ApprovalLocation::Records(id) => &self.records[&id].name,
        }
    }

    /// The trusted approvals in one place, with this run's changes.
    pub(crate) fn contents(&self, place: ApprovalLocation) -> Option<&Lock> {
        match place {
            ApprovalLocation::Lock(id) => self.drafts.get(id),
            ApprovalLocation::Records(id) => self.records(id).map(Records::as_lock),
        }
    }

    /// A policy's entries for one digest, one from each place that has it.
    pub(crate) fn entries(
        &self,
        policy: &LoadedPolicy,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<&Entry> {
        let locks = self
            .places_of(policy)
            .filter_map(|place| self.contents(place));
        locks
            .filter_map(|lock| lock.get(&policy.name, repository, digest))
            .collect()
    }

    /// What each policy may take, with this run's changes.
    pub(crate) fn approvals(&self) -> TrustedApprovals<'a> {
        TrustedApprovals::new(
            self.policies
                .iter()
                .map(|policy| (policy, self.approvals_of(policy))),
        )
    }

    fn approvals_of(&self, policy: &LoadedPolicy) -> Approvals {
        let records = self.records(policy.id).map(Records::as_lock);
        let mut named = Vec::new();
        for place in self.places_of(policy) {
            let Some(lock) = self.contents(place) else {
                continue;
            };
            let lock = match (place, records) {
                (ApprovalLocation::Lock(_), Some(records)) => {
                    Cow::Owned(without_tags_of(lock, records))
                }
                _ => Cow::Borrowed(lock),
            };
            named.push((self.name(place), lock));
        }
        Approvals::new(policy, named.iter().map(|(name, lock)| (*name, &**lock)))
    }

    pub(crate) fn add(&mut self, place: ApprovalLocation, entry: Entry, grounds: BTreeSet<Ground>) {
        match place {
            ApprovalLocation::Lock(id) => self.drafts.add(id, entry),
            ApprovalLocation::Records(id) => {
                if let Some(records) = self.records_mut(id) {
                    records.add(Record::new(entry, grounds));
                }
            }
        }
    }

    /// Has a lock signed again whether or not it changes. Of a folder, the rejected records go.
    pub(crate) fn renew(&mut self, place: ApprovalLocation) {
        match place {
            ApprovalLocation::Lock(id) => self.drafts.renew(id),
            ApprovalLocation::Records(id) => self
                .records_mut(id)
                .into_iter()
                .for_each(Records::remove_rejected),
        }
    }

    /// Removes a digest from a place, and gives the names of the files that held it.
    pub(crate) fn remove(&mut self, place: ApprovalLocation, entry: &Entry) -> Vec<String> {
        match place {
            ApprovalLocation::Lock(id) => {
                self.drafts.edit(id).remove(entry);
                vec![self.name(place).into()]
            }
            ApprovalLocation::Records(id) => {
                let paths = self
                    .records_mut(id)
                    .into_iter()
                    .flat_map(|records| records.remove(entry));
                paths.map(|path| path.display().to_string()).collect()
            }
        }
    }

    /// Returns the names of the places that changed. Everything is signed before anything is
    /// written, so a missing or wrong key changes no file.
    pub(crate) fn save(&self, signing: &Signing, context: &Context<'_>) -> Result<Vec<String>> {
        let signatory = Signatory::new(signing);
        let mut folders = Vec::new();
        for records in self.records.values() {
            folders.push((&records.name, records.prepare(&signatory)?));
        }
        let locks = self.drafts.prepare(&signatory, context)?;

        // Records come first, so that an entry that moves out of a lock is always in one of the two.
        let mut written = Vec::new();
        for (name, prepared) in folders.iter().filter(|(_, prepared)| !prepared.is_empty()) {
            prepared.write()?;
            written.push((*name).clone());
        }
        written.extend(locks.write(context)?);
        Ok(written)
    }
}

/// New approvals go to the records, so where a lock has the same tag, its digest is the older one.
fn without_tags_of(lock: &Lock, records: &Lock) -> Lock {
    let taken: BTreeSet<_> = records
        .entries()
        .flat_map(|entry| {
            entry
                .tags
                .iter()
                .map(|tag| (&entry.policy, &entry.repository, tag))
        })
        .collect();
    let untagged = lock.entries().map(|entry| {
        let kept = entry
            .tags
            .iter()
            .filter(|tag| !taken.contains(&(&entry.policy, &entry.repository, *tag)));
        Entry {
            tags: kept.cloned().collect(),
            ..entry.clone()
        }
    });
    untagged.collect()
}
