//! Approvals in the order in which they were made, without the evidence behind them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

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

/// Takes one entry for each digest.
pub(super) fn releases(mut entries: Vec<&Entry>) -> BTreeMap<Repository, Vec<Release>> {
    entries.sort_by_key(|entry| (Reverse(entry.verified), &entry.digest));
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for entry in entries {
        all.entry(entry.repository.clone())
            .or_default()
            .push(Release {
                digest: entry.digest.clone(),
                tags: entry.tags.clone(),
                via: entry.via.clone(),
            });
    }
    all
}
