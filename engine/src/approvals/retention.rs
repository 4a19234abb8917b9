//! Which approvals are old enough to go.

use std::collections::HashSet;

use jiff::{SignedDuration, Timestamp};
use preclear_model::approval::{Approvals, Entry};
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::{Policy, Retention};

use super::promotion;
use crate::Project;

/// Some images, as a test of whether an approval is for one of them.
#[derive(Debug, Clone, Default)]
pub(crate) struct ImageSet {
    /// In any repository, since a node reports a digest under whichever name it first pulled.
    pub digests: HashSet<Digest>,
    tags: HashSet<(Repository, Tag)>,
}

impl ImageSet {
    pub(crate) fn has(&self, entry: &Entry) -> bool {
        let has_tag = |tag: &Tag| self.tags.contains(&(entry.repository.clone(), tag.clone()));
        entry
            .via
            .iter()
            .chain([&entry.digest])
            .any(|digest| self.digests.contains(digest))
            || entry.tags.iter().any(has_tag)
    }

    pub(crate) fn add<'a>(&mut self, images: impl IntoIterator<Item = &'a Reference>) {
        for image in images {
            if let Some(digest) = image.digest() {
                self.digests.insert(digest.clone());
            } else if let Some(tag) = image.effective_tag() {
                self.tags.insert((image.repository().clone(), tag));
            }
        }
    }
}

/// The approvals of one repository that neither their age nor a promotion holds.
pub(crate) fn outdated<'a>(
    project: &Project,
    policy: &Policy,
    approvals: &'a Approvals,
    repository: &Repository,
    retention: Retention,
    now: Timestamp,
) -> Vec<&'a Entry> {
    let recorded = approvals
        .all_recorded()
        .get(repository)
        .into_iter()
        .flatten();
    let entries: Vec<_> = recorded.map(|(_, recorded)| &recorded.entry).collect();

    // A run of revoked releases must not push out the one to roll back to.
    let usable = entries
        .iter()
        .filter(|entry| !approvals.revoked().contains_key(&entry.digest));
    let mut times: Vec<_> = usable.map(|entry| entry.verified).collect();
    times.sort();
    let newer = |entry: &Entry| &times[times.partition_point(|time| *time <= entry.verified)..];

    let promotions = project
        .policies()
        .flat_map(|taker| promotion::required_of(taker, repository));
    let waits: Vec<_> = promotions
        .filter(|promotion| promotion.policy == policy.name)
        .map(|promotion| promotion.after)
        .collect();
    // An approval stays until another policy could take it. So does the newest that it can take
    // now, or with releases every hour and `after: 24h` there would never be one.
    let awaits_promotion = |entry: &Entry| {
        waits.iter().any(|after| {
            newer(entry)
                .first()
                .is_none_or(|next| now.duration_since(*next) < *after)
        })
    };

    let is_held = |entry: &Entry| {
        newer(entry).len() < retention.keep as usize
            || is_within(retention, entry.verified, now)
            // The cluster needs this approval to refuse one platform of a revoked index.
            || entry.via.iter().any(|index| approvals.revoked().contains_key(index))
            || awaits_promotion(entry)
    };
    entries
        .iter()
        .copied()
        .filter(|entry| !is_held(entry))
        .collect()
}

/// Whether a time is within the retention's `days`.
pub(crate) fn is_within(retention: Retention, time: Timestamp, now: Timestamp) -> bool {
    retention.days > 0
        && now.duration_since(time) <= SignedDuration::from_hours(24 * i64::from(retention.days))
}
