//! What every object of one policy is made from, and each shard's part of it.

use preclear_model::approval::Approvals;
use preclear_model::policy::{Policy, RuleIndex};

use super::table::{Digests, Tags};
use crate::shard::Shard;
use crate::target::Options;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// The output: each object has all that there is room for.
    Best,
    /// Each object as small as it can be, which shows how full it really is.
    Smallest,
}

pub(super) struct Input<'a> {
    pub policy: &'a Policy,
    pub approvals: &'a Approvals,
    pub rules: RuleIndex<'a>,
    pub options: &'a Options,
    pub fit: Fit,
}

impl<'a> Input<'a> {
    /// Each shard's approvals. Every shard has every repository, perhaps with no digest.
    pub(super) fn split_approvals(&self, count: u32) -> Vec<Digests<'a>> {
        let approved = self
            .approvals
            .approved()
            .filter_map(|(repository, digest)| {
                let shard = Shard::index_judging(digest, count);
                Some((repository.as_str(), shard, digest.sha256_hex()?))
            });
        split(approved, count)
    }

    /// The approvals of the repositories that have a mirror, whichever shard they are in.
    pub(super) fn mirrored_approvals(&self) -> Digests<'a> {
        let mirrors = &self.policy.mirrors;
        let mut mirrored = Digests::new();
        for (repository, releases) in self.approvals.releases() {
            if !mirrors.copies_of(repository).is_empty() {
                let mut digests: Vec<_> = releases
                    .iter()
                    .filter_map(|it| it.digest.sha256_hex())
                    .collect();
                digests.sort_unstable();
                mirrored.push((repository.as_str(), digests));
            }
        }
        mirrored
    }

    /// Each shard's tags that may be pinned.
    pub(super) fn split_pins(&self, count: u32) -> Vec<Tags<'a>> {
        let mut pins = Vec::new();
        for (repository, tag, digest) in self.approvals.pins() {
            let rules = self.rules.rules_for(repository);
            // With an exception for the bare tag, pinning one that a rule forbids would get it refused.
            if rules.iter().all(|rule| rule.permits_tag(tag))
                && let Some(hex) = digest.sha256_hex()
            {
                let shard = Shard::index_pinning(repository, tag, count);
                pins.push((repository.as_str(), shard, (tag.as_str(), hex)));
            }
        }
        split(pins, count)
    }
}

/// Takes items in order of repository, each with the position of its shard.
pub(super) fn split<'a, T: Clone>(
    items: impl IntoIterator<Item = (&'a str, usize, T)>,
    count: u32,
) -> Vec<Vec<(&'a str, Vec<T>)>> {
    let mut shards = vec![Vec::<(&str, Vec<T>)>::new(); count as usize];
    for (repository, shard, item) in items {
        if shards[0].last().is_none_or(|(last, _)| *last != repository) {
            for rows in &mut shards {
                rows.push((repository, Vec::new()));
            }
        }
        if let Some((_, row)) = shards[shard].last_mut() {
            row.push(item);
        }
    }
    shards
}
