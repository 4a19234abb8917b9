//! Finds the rules of many repositories without trying every rule on each.

use std::collections::{BTreeSet, HashMap};

use super::{Need, Policy, Rule};
use crate::image::Repository;

/// A policy's rules, by the text that their patterns start with.
#[derive(Debug)]
pub struct RuleIndex<'a> {
    rules: &'a [Rule],
    positions_by_stem: HashMap<&'a str, Vec<usize>>,
    stem_lengths: BTreeSet<usize>,
}

impl<'a> RuleIndex<'a> {
    pub fn new(policy: &'a Policy) -> Self {
        let mut positions_by_stem = HashMap::<_, Vec<_>>::new();
        for (position, rule) in policy.rules.iter().enumerate() {
            for pattern in &rule.images {
                positions_by_stem
                    .entry(pattern.stem())
                    .or_default()
                    .push(position);
            }
        }
        let stem_lengths = positions_by_stem.keys().map(|stem| stem.len()).collect();
        Self {
            rules: &policy.rules,
            positions_by_stem,
            stem_lengths,
        }
    }

    /// The same as [`Policy::rules_for`].
    pub fn rules_for(&self, repository: &Repository) -> Vec<&'a Rule> {
        let stems = self
            .stem_lengths
            .iter()
            .map_while(|length| repository.as_str().get(..*length));
        let candidates: BTreeSet<_> = stems
            .filter_map(|stem| self.positions_by_stem.get(stem))
            .flatten()
            .collect();

        let rules = candidates
            .into_iter()
            .map(|position| &self.rules[*position]);
        rules.filter(|rule| rule.matches(repository)).collect()
    }

    /// The same as [`Policy::need`].
    pub fn need(&self, repository: &Repository) -> Need<'a> {
        Need::of(self.rules_for(repository))
    }
}
