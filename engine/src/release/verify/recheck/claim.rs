//! An approval that is being checked again.

use std::collections::BTreeSet;
use std::path::PathBuf;

use preclear_model::approval::Entry;
use preclear_model::image::{Reference, Tag};
use preclear_model::policy::Ground;

use crate::LoadedPolicy;
use crate::approvals::Record;
use crate::release::verify::report::Subject;

pub(super) struct Claim<'a> {
    pub policy: &'a LoadedPolicy,
    pub entry: Entry,
    /// What its record says that it rests on.
    pub grounds: BTreeSet<Ground>,
    pub origin: Origin,
}

pub(super) enum Origin {
    /// This file holds it, under an approver's sign-off.
    Trusted(PathBuf),
    Untrusted,
    /// It is in no file: an untrusted one has this tag, which proves to point here now.
    MovedTag(Tag),
}

impl<'a> Claim<'a> {
    pub(super) fn of(policy: &'a LoadedPolicy, record: &Record, origin: Origin) -> Self {
        Self {
            policy,
            entry: record.entry.clone(),
            grounds: record.grounds.clone(),
            origin,
        }
    }

    /// The trusted file that holds it.
    pub(super) fn file(&self) -> Option<PathBuf> {
        match &self.origin {
            Origin::Trusted(path) => Some(path.clone()),
            Origin::Untrusted | Origin::MovedTag(_) => None,
        }
    }

    pub(super) fn subject(&self) -> Subject {
        let tag = match &self.origin {
            Origin::MovedTag(tag) => Some(tag.clone()),
            Origin::Trusted(_) | Origin::Untrusted => None,
        };
        let image = Reference::new(
            self.entry.repository.clone(),
            tag,
            Some(self.entry.digest.clone()),
        );
        Subject::stored(self.policy, &image)
    }
}
