//! An approval that is being checked again, and where it is kept.

use std::collections::BTreeSet;
use std::path::PathBuf;

use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::Ground;

use crate::approvals::{ApprovalLocation, LockFile, Record, Records, Store};
use crate::release::approve::report::Subject;
use crate::{Finding, LoadedPolicy, Result};

/// The entries to verify.
#[derive(Default)]
pub(crate) struct Claims<'a> {
    pub(super) trusted: Vec<Claim<'a>>,
    /// Those of unsigned or damaged files.
    pub(super) unproven: Vec<Claim<'a>>,
}

pub(super) struct Claim<'a> {
    pub policy: &'a LoadedPolicy,
    pub place: ApprovalLocation,
    /// The record that holds it.
    pub file: Option<PathBuf>,
    pub entry: Entry,
    pub origin: Origin,
}

#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    Trusted,
    Untrusted,
    /// It is in no file: an untrusted one has this tag, which proves to point here now.
    MovedTag(Tag),
}

impl<'a> Claims<'a> {
    /// Their tags will be resolved again.
    pub(crate) fn unproven_repositories(&self) -> impl Iterator<Item = &Repository> {
        self.unproven.iter().map(|claim| &claim.entry.repository)
    }

    pub(super) fn add_lock(&mut self, file: &LockFile<'a>) -> Result<(), Finding> {
        let claim = |entry: &Entry, origin| {
            let policy = file.reader(&entry.policy)?;
            Some(Claim {
                policy,
                place: ApprovalLocation::Lock(file.id),
                file: None,
                entry: entry.clone(),
                origin,
            })
        };
        let entries = file.trusted().into_iter().flat_map(|lock| lock.entries());
        self.trusted
            .extend(entries.filter_map(|entry| claim(entry, Origin::Trusted)));
        for entry in file.claims()?.unwrap_or_default().entries() {
            self.unproven.push(
                claim(entry, Origin::Untrusted)
                    .ok_or_else(|| file.holds_entries_of(&entry.policy))?,
            );
        }
        Ok(())
    }

    pub(super) fn add_records(&mut self, records: &Records<'a>) {
        let policy = records.policy;
        let claim = |path: &PathBuf, record: &Record, origin| Claim {
            policy,
            place: ApprovalLocation::Records(policy.id),
            file: Some(path.clone()),
            entry: record.entry.clone(),
            origin,
        };
        self.trusted.extend(
            records
                .stored()
                .map(|stored| claim(&stored.path, &stored.record, Origin::Trusted)),
        );
        let rejected = records.rejected().iter();
        self.unproven.extend(rejected.filter_map(|rejected| {
            Some(claim(
                &rejected.path,
                rejected.claim.as_ref()?,
                Origin::Untrusted,
            ))
        }));
    }
}

impl Claim<'_> {
    /// Puts what has been proved in its place, with the time that it had.
    pub(super) fn restate(self, entry: Entry, grounds: BTreeSet<Ground>, store: &mut Store<'_>) {
        match (self.place, store.records_mut(self.policy.id)) {
            (ApprovalLocation::Records(_), Some(records)) => {
                records.restate(Record::new(entry, grounds), self.file)
            }
            _ => store.add(self.place, entry, grounds),
        }
    }

    /// Has a trusted record that admits nothing signed again unverified, as it would be in a lock.
    /// Otherwise it would stop every run once the old key has left `approvers`.
    pub(super) fn carry_over(self, store: &mut Store<'_>) {
        if let (ApprovalLocation::Records(id), Some(file)) = (self.place, self.file)
            && let Some(records) = store.records_mut(id)
        {
            // It must never come to count on this signature, if the revocation is lifted.
            let entry = Entry {
                requirements: Digest::of("not verified"),
                ..self.entry
            };
            records.restate(Record::new(entry, BTreeSet::new()), Some(file));
        }
    }

    pub(super) fn remove(self, store: &mut Store<'_>) {
        match (self.file, store.records_mut(self.policy.id)) {
            (Some(file), Some(records)) => records.remove_file(file),
            _ => drop(store.remove(self.place, &self.entry)),
        }
    }

    pub(super) fn subject(&self) -> Subject {
        let Entry {
            repository, digest, ..
        } = &self.entry;
        let tag = match &self.origin {
            Origin::MovedTag(tag) => Some(tag.clone()),
            Origin::Trusted | Origin::Untrusted => None,
        };
        let image = Reference::new(repository.clone(), tag, Some(digest.clone()));
        Subject::new(self.policy, image, None).with_digest(Some(digest))
    }
}
