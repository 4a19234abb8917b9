//! A policy's approvals on disk: one signed file each, which is never edited.
//!
//! A release only adds and deletes files under its own repository, so releases merge in Git.

mod read;
mod restore;
mod write;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use preclear_model::approval::{Approvals, Entry};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Need, RuleIndex};

pub(crate) use self::restore::Restored;
pub(crate) use self::write::Prepared;
use super::lock::{self, Lock};
use super::record::Record;
use crate::{Finding, LoadedPolicy};

/// The folder of the sign-offs. No host's name starts as it does.
const SIGN_OFFS: &str = "_sign-offs";

/// The approvals of one policy, and what a run is making of them. Nothing is written until
/// [`Self::prepare`] has been called and its result written.
pub(crate) struct Records<'a> {
    pub policy: &'a LoadedPolicy,
    pub folder: PathBuf,
    trusted: BTreeMap<Repository, BTreeMap<Digest, Vec<StoredRecord>>>,
    /// They give no approval, and a run that is not rebuilding them stops.
    pub rejected: Vec<RejectedRecord>,
    /// The records of other policies that share the folder.
    foreign: Vec<StoredRecord>,
    sign_offs: Vec<SignOffFile>,
    /// The locks whose entries are among the trusted.
    pub(super) locks: Vec<Lock>,
    added: Vec<NewRecord>,
    removed: BTreeSet<PathBuf>,
    /// Whether sign-offs that earlier runs left with no record go too.
    is_tidied: bool,
}

pub(crate) struct StoredRecord {
    pub path: PathBuf,
    pub record: Record,
    /// The hash of its file. Absent for an entry of a lock.
    content: Option<Digest>,
}

pub(crate) struct RejectedRecord {
    pub path: PathBuf,
    /// What it says, if it can be read at all. That must be proved again.
    pub claim: Option<Record>,
    pub error: Finding,
    /// The hash of its file.
    content: Digest,
}

struct SignOffFile {
    path: PathBuf,
    /// The hashes of the records that it covers.
    covers: Vec<Digest>,
}

struct NewRecord {
    record: Record,
    /// The file that it takes the place of, when an approval is signed again.
    replaces: Option<PathBuf>,
}

impl StoredRecord {
    /// Fails for an entry of a lock, which cannot be changed or removed.
    pub(crate) fn own_file(&self) -> Result<&PathBuf, Finding> {
        match self.content {
            Some(_) => Ok(&self.path),
            None => Err(lock::needs_migrating(&self.path)),
        }
    }
}

impl Records<'_> {
    fn on_disk(&self) -> impl Iterator<Item = &StoredRecord> {
        self.trusted.values().flat_map(BTreeMap::values).flatten()
    }

    /// The trusted approvals on disk that this run has not removed.
    pub(crate) fn stored(&self) -> impl Iterator<Item = &StoredRecord> {
        self.on_disk()
            .filter(|stored| !self.removed.contains(&stored.path))
    }

    pub(crate) fn stored_for(
        &self,
        repository: &Repository,
        digest: &Digest,
    ) -> impl Iterator<Item = &StoredRecord> {
        let found = self
            .trusted
            .get(repository)
            .and_then(|digests| digests.get(digest));
        found
            .into_iter()
            .flatten()
            .filter(|stored| !self.removed.contains(&stored.path))
    }

    /// Whether it has ever had a place for approvals.
    pub(crate) fn is_started(&self) -> bool {
        self.folder.exists() || !self.locks.is_empty()
    }

    /// Adds an approval that has just been made.
    pub(crate) fn add(&mut self, mut record: Record) {
        // The later record decides a tag, so a clock that runs behind must not date this earlier.
        let entry = &mut record.entry;
        for digests in self.trusted.get(&entry.repository).into_iter() {
            for rival in digests
                .values()
                .flatten()
                .map(|stored| &stored.record.entry)
            {
                if !rival.tags.is_disjoint(&entry.tags) {
                    entry.verified = entry
                        .verified
                        .max(rival.verified + jiff::SignedDuration::from_millis(1));
                }
            }
        }
        self.restate(record, None);
    }

    /// Adds an approval that was made earlier, and keeps its time.
    pub(crate) fn restate(&mut self, record: Record, replaces: Option<PathBuf>) {
        self.added.push(NewRecord { record, replaces });
    }

    /// An approval that this run has made, and not yet signed.
    pub(crate) fn new_entry(
        &mut self,
        repository: &Repository,
        digest: &Digest,
    ) -> Option<&mut Entry> {
        let new = self.added.iter_mut().filter(|new| new.replaces.is_none());
        let mut entries = new.map(|new| &mut new.record.entry);
        entries.find(|entry| entry.digest == *digest && entry.repository == *repository)
    }

    pub(super) fn keep_first_added(&mut self, count: usize) {
        self.added.truncate(count);
    }

    pub(crate) fn remove_files(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        self.removed.extend(paths);
    }

    /// For a job that writes every approval again.
    pub(crate) fn expect_no_lock(&self) -> Result<(), Finding> {
        self.stored()
            .try_for_each(|stored| stored.own_file().map(drop))
    }

    /// For each record that this run would sign, the file that it takes the place of, if any.
    pub(crate) fn to_sign(&self) -> impl Iterator<Item = Option<&PathBuf>> {
        self.added.iter().map(|new| new.replaces.as_ref())
    }

    /// The repositories that this run has a new approval for.
    pub(crate) fn newly_approved(&self) -> impl Iterator<Item = &Repository> {
        let new = self.added.iter().filter(|new| new.replaces.is_none());
        new.map(|new| &new.record.entry.repository)
    }

    /// Removes every record of a digest, and gives their files.
    pub(crate) fn remove(&mut self, entry: &Entry) -> Result<Vec<PathBuf>, Finding> {
        let stored = self.stored_for(&entry.repository, &entry.digest);
        let paths = stored
            .map(|stored| stored.own_file().cloned())
            .collect::<Result<Vec<_>, _>>()?;
        self.removed.extend(paths.clone());
        Ok(paths)
    }

    /// Removes the records that are not trusted, those of these other policies, and every sign-off
    /// with no record. Gives the other policies' records.
    pub(crate) fn tidy(&mut self, policies: &[String]) -> Result<Vec<(PathBuf, Entry)>, Finding> {
        if let Some(lock) = self
            .locks
            .iter()
            .find(|lock| lock.shared_with.iter().any(|name| policies.contains(name)))
        {
            return Err(lock::needs_migrating(&lock.path));
        }
        self.is_tidied = true;
        self.removed
            .extend(self.rejected.iter().map(|rejected| rejected.path.clone()));
        let mut dropped = Vec::new();
        for StoredRecord { path, record, .. } in &self.foreign {
            if policies.contains(&record.entry.policy) {
                self.removed.insert(path.clone());
                dropped.push((path.clone(), record.entry.clone()));
            }
        }
        Ok(dropped)
    }

    /// What the policy may admit, with this run's changes.
    pub(crate) fn approvals(&self) -> Approvals {
        let replaced: HashSet<_> = self
            .added
            .iter()
            .filter_map(|new| new.replaces.as_ref())
            .collect();
        let kept = self
            .stored()
            .filter(|stored| !replaced.contains(&stored.path));
        let records = kept
            .map(|stored| &stored.record)
            .chain(self.added.iter().map(|new| &new.record));

        let rules = RuleIndex::new(self.policy);
        let mut needs = HashMap::new();
        let mut entries = Vec::new();
        for record in records {
            let mut entry = Cow::Borrowed(&record.entry);
            let need = needs.entry(&record.entry.repository).or_insert_with(|| {
                match rules.need(&record.entry.repository) {
                    Need::Approval(requirements) => Some((requirements.hash(), requirements)),
                    _ => None,
                }
            });
            if let Some((hash, requirements)) = need
                && entry.requirements != *hash
                && record.still_meets(requirements)
            {
                entry.to_mut().requirements = hash.clone();
            }
            entries.push(entry);
        }
        Approvals::new(self.policy, entries.iter().map(Cow::as_ref))
    }
}
