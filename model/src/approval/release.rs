//! Approvals in the order in which they were made, without the evidence behind them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Entry;
use crate::image::{Digest, Repository, Tag};

/// An approved digest of some repository, and how it came to be approved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Release {
    pub digest: Digest,
    /// The tags that it was approved under.
    pub tags: BTreeSet<Tag>,
    /// The indexes on whose evidence it was approved.
    pub via: BTreeSet<Digest>,
}

impl Release {
    pub fn new(digest: Digest) -> Self {
        Self {
            digest,
            tags: BTreeSet::new(),
            via: BTreeSet::new(),
        }
    }
}

/// What an earlier compilation held. [`Approvals::restore`] takes it.
#[derive(Debug, Clone, Default)]
pub struct Snapshot {
    /// Each repository's approvals, newest first.
    pub releases: BTreeMap<Repository, Vec<Release>>,
    pub pins: BTreeMap<(Repository, Tag), Digest>,
    pub revoked: BTreeMap<Digest, String>,
    pub revoked_tags: BTreeMap<(Repository, Tag), String>,
    /// Whether it could not tell which indexes its digests were approved through.
    pub lacks_links: bool,
}

/// Several entries for one digest make one release, which is as new as the newest of them.
pub(super) fn releases(mut entries: Vec<&Entry>) -> BTreeMap<Repository, Vec<Release>> {
    entries.sort_by_key(|entry| (Reverse(entry.verified), &entry.digest));

    let mut all = BTreeMap::<_, Vec<_>>::new();
    let mut positions = HashMap::new();
    for entry in entries {
        let releases = all.entry(entry.repository.clone()).or_default();
        let position = *positions
            .entry((&entry.repository, &entry.digest))
            .or_insert_with(|| {
                releases.push(Release::new(entry.digest.clone()));
                releases.len() - 1
            });
        releases[position].tags.extend(entry.tags.iter().cloned());
        releases[position].via.extend(entry.via.iter().cloned());
    }
    all
}
