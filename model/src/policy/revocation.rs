//! Images that are refused whatever else a policy says.

use std::collections::{BTreeMap, BTreeSet};

use crate::image::{Digest, Repository, Tag};

/// One entry of a policy's `revoked`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Revocation {
    pub digest: Digest,
    pub reason: String,
    /// Why it has been ended. That ends no other entry, even one for the same digest.
    pub lifted: Option<String>,
    /// The digests that were approved through this index.
    pub children: BTreeSet<Digest>,
    /// The indexes that hold this digest, or one of those children.
    pub indexes: BTreeSet<Digest>,
    /// They are refused when they have no digest beside them.
    pub tags: BTreeSet<(Repository, Tag)>,
}

impl Revocation {
    pub fn new(digest: Digest, reason: &str) -> Self {
        Self {
            digest,
            reason: reason.into(),
            lifted: None,
            children: BTreeSet::new(),
            indexes: BTreeSet::new(),
            tags: BTreeSet::new(),
        }
    }

    pub fn is_in_force(&self) -> bool {
        self.lifted.is_none()
    }

    /// Its own digest, and then the others that it reaches.
    pub fn digests(&self) -> impl Iterator<Item = &Digest> {
        std::iter::once(&self.digest)
            .chain(&self.children)
            .chain(&self.indexes)
    }
}

/// What some revocations refuse, each with its reason.
#[derive(Debug, Clone, Default)]
pub(crate) struct Revoked {
    pub digests: BTreeMap<Digest, String>,
    pub tags: BTreeMap<(Repository, Tag), String>,
}

impl Revoked {
    pub(crate) fn by(revocations: &[Revocation]) -> Self {
        let mut revoked = Self::default();
        for revocation in revocations.iter().filter(|it| it.is_in_force()) {
            let reason = &revocation.reason;
            // A digest that is revoked in its own right keeps its own reason.
            revoked
                .digests
                .insert(revocation.digest.clone(), reason.clone());
            for digest in revocation.digests() {
                revoked
                    .digests
                    .entry(digest.clone())
                    .or_insert_with(|| reason.clone());
            }
            for tag in &revocation.tags {
                revoked.tags.insert(tag.clone(), reason.clone());
            }
        }
        revoked
    }
}
