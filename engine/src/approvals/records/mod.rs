//! A policy's folder of approvals: one signed file each, which is never edited.
//!
//! A release only adds and deletes files under its own repository, so releases merge in Git.

mod read;
mod record;
mod write;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::OnceLock;

use preclear_model::approval::{Entry, Lock};
use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::policy::Need;

pub(crate) use self::record::Record;
use crate::{Finding, LoadedPolicy};

/// The folder of the sign-offs. No host's name starts as it does.
const SIGN_OFFS: &str = "_sign-offs";

/// The records of one policy, and what a run is making of them. Nothing is written until
/// [`Self::prepare`] has been called and its result written.
pub(crate) struct Records<'a> {
    pub policy: &'a LoadedPolicy,
    pub(super) folder: PathBuf,
    /// For messages.
    pub(super) name: String,
    trusted: BTreeMap<Repository, Vec<StoredRecord>>,
    /// They give no approval, and a run that is not rebuilding them stops.
    rejected: Vec<RejectedRecord>,
    /// The records of other policies that share the folder.
    foreign: Vec<StoredRecord>,
    sign_offs: Vec<SignOffFile>,

    added: Vec<NewRecord>,
    removed: BTreeSet<PathBuf>,
    /// Whether sign-offs that earlier runs left with no record go too.
    is_tidied: bool,
    /// The trusted and the added records, less the removed, with one entry for each digest.
    merged: OnceLock<Lock>,
}

pub(crate) struct StoredRecord {
    pub path: PathBuf,
    pub record: Record,
    content: Digest,
}

pub(crate) struct RejectedRecord {
    pub path: PathBuf,
    /// What it says, if it can be read at all. That must be proved again.
    pub claim: Option<Record>,
    pub error: Finding,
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

impl Records<'_> {
    /// The trusted records on disk that this run has not removed.
    pub(crate) fn stored(&self) -> impl Iterator<Item = &StoredRecord> {
        self.trusted
            .values()
            .flatten()
            .filter(|stored| !self.removed.contains(&stored.path))
    }

    pub(crate) fn stored_for(
        &self,
        repository: &Repository,
        digest: &Digest,
    ) -> impl Iterator<Item = &StoredRecord> {
        let of_repository = self.trusted.get(repository).into_iter().flatten();
        of_repository.filter(|stored| {
            stored.record.entry.digest == *digest && !self.removed.contains(&stored.path)
        })
    }

    pub(crate) fn rejected(&self) -> &[RejectedRecord] {
        &self.rejected
    }

    /// Adds an approval that has just been made.
    pub(crate) fn add(&mut self, mut record: Record) {
        // The later record decides a tag, so a clock that runs behind must not date this earlier.
        let of_repository = self
            .trusted
            .get(&record.entry.repository)
            .into_iter()
            .flatten();
        let rivals = of_repository
            .map(|stored| &stored.record.entry)
            .filter(|entry| !entry.tags.is_disjoint(&record.entry.tags));
        if let Some(latest) = rivals.map(|entry| entry.verified).max() {
            record.entry.verified = record
                .entry
                .verified
                .max(latest + jiff::SignedDuration::from_millis(1));
        }
        self.restate(record, None);
    }

    /// Adds an approval that was made earlier, and keeps its time.
    pub(crate) fn restate(&mut self, record: Record, replaces: Option<PathBuf>) {
        self.added.push(NewRecord { record, replaces });
        self.merged.take();
    }

    pub(crate) fn remove_file(&mut self, path: PathBuf) {
        self.removed.insert(path);
        self.merged.take();
    }

    pub(super) fn remove_rejected(&mut self) {
        self.removed
            .extend(self.rejected.iter().map(|rejected| rejected.path.clone()));
        self.is_tidied = true;
    }

    /// Removes every record of a digest, and gives their files.
    pub(crate) fn remove(&mut self, entry: &Entry) -> Vec<PathBuf> {
        let paths: Vec<_> = self
            .stored_for(&entry.repository, &entry.digest)
            .map(|stored| stored.path.clone())
            .collect();
        paths
            .iter()
            .cloned()
            .for_each(|path| self.remove_file(path));
        paths
    }

    /// Removes the records of policies that no longer exist, and every sign-off with no record.
    pub(crate) fn tidy(&mut self, policies: &[String]) -> Vec<(PathBuf, Entry)> {
        self.is_tidied = true;
        let dropped = self
            .foreign
            .iter()
            .filter(|stored| policies.contains(&stored.record.entry.policy));
        let dropped: Vec<_> = dropped
            .map(|stored| (stored.path.clone(), stored.record.entry.clone()))
            .collect();
        self.removed
            .extend(dropped.iter().map(|(path, _)| path.clone()));
        dropped
    }

    /// The records as one lock would hold them.
    pub(crate) fn as_lock(&self) -> &Lock {
        self.merged.get_or_init(|| {
            let replaced: BTreeSet<_> = self
                .added
                .iter()
                .filter_map(|new| new.replaces.as_ref())
                .collect();
            let kept = self
                .stored()
                .filter(|stored| !replaced.contains(&stored.path));
            let mut by_repository: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for record in kept
                .map(|stored| &stored.record)
                .chain(self.added.iter().map(|new| &new.record))
            {
                by_repository
                    .entry(&record.entry.repository)
                    .or_default()
                    .push(record);
            }
            by_repository
                .into_iter()
                .flat_map(|(repository, records)| merge(records, &self.policy.need(repository)))
                .collect()
        })
    }
}

/// One entry for each digest of a repository. Of two records for a tag the later decides, and an
/// entry is stale only if all of its records are.
fn merge(mut records: Vec<&Record>, need: &Need<'_>) -> Vec<Entry> {
    let current = match need {
        Need::Approval(requirements) => Some((requirements, requirements.hash())),
        _ => None,
    };
    records.sort_by_key(|record| (record.entry.verified, &record.entry.digest));
    let mut entries: BTreeMap<&Digest, Entry> = BTreeMap::new();
    let mut tags: BTreeMap<&Tag, &Digest> = BTreeMap::new();
    for record in records {
        let Entry {
            digest,
            via,
            platform,
            ..
        } = &record.entry;
        tags.extend(record.entry.tags.iter().map(|tag| (tag, digest)));
        let mut entry = Entry {
            tags: BTreeSet::new(),
            ..record.entry.clone()
        };
        if let Some(earlier) = entries.remove(digest) {
            entry.via = &earlier.via | via;
            entry.platform = platform.clone().or(earlier.platform);
            if current
                .as_ref()
                .is_some_and(|(_, hash)| earlier.requirements == *hash)
            {
                entry.requirements = earlier.requirements;
            }
        }
        if let Some((requirements, hash)) = &current
            && entry.requirements != *hash
            && record.still_meets(requirements)
        {
            entry.requirements = hash.clone();
        }
        entries.insert(digest, entry);
    }
    for (tag, digest) in tags {
        if let Some(entry) = entries.get_mut(digest) {
            entry.tags.insert(tag.clone());
        }
    }
    entries.into_values().collect()
}
