//! Which entries are old enough to leave a lock.

use std::collections::HashMap;

use jiff::Timestamp;

use super::{Entry, Lock};

/// What to keep of each repository. An entry stays if either holds it.
#[derive(Debug, Clone, Copy)]
pub struct Retention {
    /// This many of the newest, and any that were approved together with the last of those.
    pub last: usize,
    pub since: Option<Timestamp>,
}

impl Lock {
    /// The entries that `retention` does not hold. Only those that are `usable` count as one of
    /// the newest, so that a run of revoked releases cannot push out the one to roll back to.
    pub fn outdated(&self, retention: Retention, usable: impl Fn(&Entry) -> bool) -> Vec<&Entry> {
        let mut times: HashMap<_, Vec<Timestamp>> = HashMap::new();
        for entry in self.entries().filter(|entry| usable(entry)) {
            times
                .entry((&entry.policy, &entry.repository))
                .or_default()
                .push(entry.verified);
        }
        times.values_mut().for_each(|times| times.sort());
        let is_held = |entry: &&Entry| {
            let times = times
                .get(&(&entry.policy, &entry.repository))
                .map_or(&[][..], Vec::as_slice);
            let newer = times.len() - times.partition_point(|time| *time <= entry.verified);
            newer < retention.last || retention.since.is_some_and(|since| entry.verified >= since)
        };
        self.entries().filter(|entry| !is_held(entry)).collect()
    }
}
