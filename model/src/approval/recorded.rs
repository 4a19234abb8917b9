//! Folds the entries of one digest, of which each release and each new tag adds one.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::Entry;
use crate::image::{Digest, Repository, Tag};

/// All that a policy's entries say of one digest of one repository. It may be stale or revoked.
#[derive(Debug, Clone)]
pub struct Recorded {
    /// The newest entry, with every entry's indexes and takers, and the tags that have not moved on since.
    pub entry: Entry,
    /// Every tag that it has been approved under.
    pub known_as: BTreeSet<Tag>,
    /// When it was first approved.
    pub since: Timestamp,
    /// Whether some entry met the requirements that the policy has now.
    pub is_current: bool,
}

pub(super) type ByRepository = BTreeMap<Repository, BTreeMap<Digest, Recorded>>;

/// Of two entries for a tag, the later decides.
pub(super) fn fold(
    mut entries: Vec<&Entry>,
    mut is_current: impl FnMut(&Entry) -> bool,
) -> ByRepository {
    entries.sort_by_key(|entry| (entry.verified, &entry.digest));
    let mut holders = HashMap::new();
    for entry in &entries {
        holders.extend(
            entry
                .tags
                .iter()
                .map(|tag| ((&entry.repository, tag), &entry.digest)),
        );
    }

    let mut all = ByRepository::new();
    for entry in entries {
        let digests = all.entry(entry.repository.clone()).or_default();
        let mut recorded = Recorded {
            entry: entry.clone(),
            known_as: entry.tags.clone(),
            since: entry.verified,
            is_current: is_current(entry),
        };
        recorded
            .entry
            .tags
            .retain(|tag| holders[&(&entry.repository, tag)] == &entry.digest);
        if let Some(earlier) = digests.remove(&entry.digest) {
            recorded.absorb(earlier);
        }
        digests.insert(entry.digest.clone(), recorded);
    }
    all
}

impl Recorded {
    fn absorb(&mut self, earlier: Self) {
        self.since = earlier.since;
        self.is_current |= earlier.is_current;
        self.known_as.extend(earlier.known_as);
        self.entry.tags.extend(earlier.entry.tags);
        self.entry.via.extend(earlier.entry.via);
        self.entry.verified_for.extend(earlier.entry.verified_for);
        self.entry.children = self.entry.children.take().or(earlier.entry.children);
        self.entry.platform = self.entry.platform.take().or(earlier.entry.platform);
    }
}
