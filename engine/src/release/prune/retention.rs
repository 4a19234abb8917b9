//! Which approvals are old enough to go.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use preclear_model::approval::{Entry, Retention};
use preclear_model::image::Repository;

use super::Used;
use crate::LoadedPolicy;
use crate::approvals::{ApprovalLocation, Store, promotion};

/// How much of each repository to keep, beside what is in use.
#[derive(Clone, Copy)]
pub(crate) struct Keep {
    pub last: usize,
    pub days: u32,
}

impl Keep {
    /// The policy's own `retention`.
    pub(crate) fn of(policy: &LoadedPolicy) -> Option<Self> {
        policy.retention.map(|retention| Self {
            last: retention.keep as usize,
            days: retention.days,
        })
    }
}

pub(crate) struct Pruner<'a, 'run> {
    pub store: &'run Store<'a>,
    pub used: &'run Used,
    pub now: Timestamp,
}

impl Pruner<'_, '_> {
    /// A policy's entries in one place that nothing holds.
    pub(crate) fn outdated(
        &self,
        policy: &LoadedPolicy,
        place: ApprovalLocation,
        keep: Keep,
    ) -> Vec<Entry> {
        let Some(lock) = self.store.contents(place) else {
            return Vec::new();
        };
        let is_revoked = |digest| policy.revoked.contains_key(digest);
        let is_usable = |entry: &Entry| {
            entry.policy == policy.name
                && !entry
                    .via
                    .iter()
                    .chain([&entry.digest])
                    .any(|digest| policy.revoked.contains_key(digest))
        };
        let since = (keep.days > 0)
            .then(|| self.now - SignedDuration::from_hours(24 * i64::from(keep.days)));
        let mut times: HashMap<_, Vec<_>> = HashMap::new();
        for entry in lock.entries().filter(|entry| is_usable(entry)) {
            times
                .entry(&entry.repository)
                .or_default()
                .push(entry.verified);
        }
        let old = lock
            .outdated(
                Retention {
                    last: keep.last,
                    since,
                },
                is_usable,
            )
            .into_iter();
        old.filter(|entry| entry.policy == policy.name && !self.used.has(entry))
            // Only its entry may say that a child belongs to a revoked index.
            .filter(|entry| !entry.via.iter().any(is_revoked))
            .filter(|entry| {
                !self.awaits_promotion(
                    entry,
                    times.get(&entry.repository).map_or(&[], Vec::as_slice),
                )
            })
            .cloned()
            .collect()
    }

    /// An approval stays until another policy could take it. So does the newest that it can take
    /// now, or with releases every hour and `after: 24h` there would never be one.
    fn awaits_promotion(&self, entry: &Entry, times: &[Timestamp]) -> bool {
        self.waits(&entry.policy, &entry.repository).any(|after| {
            let is_ripe = |time: Timestamp| self.now.duration_since(time) >= after;
            !times
                .iter()
                .any(|time| *time > entry.verified && is_ripe(*time))
        })
    }

    /// How long each promotion from a policy makes a repository's digests wait.
    fn waits(&self, source: &str, repository: &Repository) -> impl Iterator<Item = SignedDuration> {
        let promotions = self
            .store
            .policies
            .iter()
            .flat_map(|policy| promotion::required_of(policy, repository));
        promotions
            .filter(move |promotion| promotion.policy == source)
            .map(|promotion| promotion.after)
    }
}
