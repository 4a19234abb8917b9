//! Tells a change that only adds from one that could refuse a workload which is admitted now.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::set::{Set, is_gate};
use super::tables::{rows, table_of};
use crate::drift;
use crate::generate::{
    APPROVED, APPROVED_TAGS, EXCEPTION_TABLE, EXCEPTION_VARIABLES, JUDGED, MIRRORS, NEEDS_JUDGING,
    PENDING,
};

/// Besides the exceptions, what changes with the approvals: their tables, and what looks into them.
const FOLLOW_APPROVALS: [&str; 6] = [
    APPROVED,
    APPROVED_TAGS,
    JUDGED,
    NEEDS_JUDGING,
    PENDING,
    "matched",
];

impl Set<'_> {
    /// Whether it admits all that `before` does, but for what it revokes and what has expired. It
    /// says no whenever it cannot tell.
    pub fn only_adds_to(&self, before: &Set<'_>, now: Timestamp) -> bool {
        let Ok(revocations) = self.revocations() else {
            return false;
        };
        let revoked = revocations.refused();
        self.denying().filter(|object| is_gate(object)).all(|gate| {
            let earlier = before
                .denying()
                .find(|it| it["metadata"]["name"] == gate["metadata"]["name"]);
            earlier.is_some_and(|earlier| {
                let keeps_approvals =
                    approvals(earlier)
                        .zip(approvals(gate))
                        .is_some_and(|(had, has)| {
                            // A new approval puts its copy in a mirror under the original's rules.
                            let may_rejudge = has_mirrors(gate) && !has.is_subset(&had);
                            !may_rejudge
                                && had
                                    .difference(&has)
                                    .all(|(_, name)| revoked.contains_key(name))
                        });
                has_same_rules(earlier, gate)
                    && keeps_approvals
                    && keeps_exceptions(earlier, gate, now) == Some(true)
            })
        })
    }
}

fn has_mirrors(gate: &Value) -> bool {
    let mut variables = gate["spec"]["variables"].as_array().into_iter().flatten();
    variables.any(|variable| table_of(variable) == MIRRORS)
}

fn has_same_rules(earlier: &Value, gate: &Value) -> bool {
    let rules = |gate: &Value| {
        let mut gate = gate.clone();
        for list in ["/spec/variables", "/spec/matchConditions"] {
            if let Some(Value::Array(named)) = gate.pointer_mut(list) {
                named.retain(|it| {
                    !FOLLOW_APPROVALS.contains(&table_of(it))
                        && !EXCEPTION_VARIABLES.contains(&table_of(it))
                });
            }
        }
        gate
    };
    drift::is_stored(&rules(gate), &rules(earlier))
}

/// Each repository with a digest or a `repository:tag` that is approved in it.
fn approvals(gate: &Value) -> Option<BTreeSet<(String, String)>> {
    let mut all = BTreeSet::new();
    for (repository, digests) in rows(gate, APPROVED).ok()? {
        let digests = digests.as_str()?.split_whitespace();
        all.extend(digests.map(|hex| (repository.clone(), format!("sha256:{hex}"))));
    }
    for (repository, tags) in rows(gate, APPROVED_TAGS).ok()? {
        let tags = tags.as_object()?.keys();
        all.extend(tags.map(|tag| (repository.clone(), format!("{repository}:{tag}"))));
    }
    Some(all)
}

fn keeps_exceptions(earlier: &Value, gate: &Value, now: Timestamp) -> Option<bool> {
    let has = exceptions(gate)?;
    let is_kept = |(terms, end): &(Value, Timestamp)| {
        *end <= now
            || has
                .iter()
                .any(|(other, other_end)| other == terms && other_end >= end)
    };
    Some(exceptions(earlier)?.iter().all(is_kept))
}

/// What each exception covers, and when it ends.
fn exceptions(gate: &Value) -> Option<Vec<(Value, Timestamp)>> {
    let mut all = Vec::new();
    for (key, entries) in rows(gate, EXCEPTION_TABLE).ok()? {
        for entry in entries.as_array()? {
            let mut terms = entry.as_object()?.clone();
            let end = match terms.remove("until") {
                Some(until) => until.as_str()?.parse().ok()?,
                None => Timestamp::MAX,
            };
            terms.insert("key".into(), key.as_str().into());
            all.push((terms.into(), end));
        }
    }
    Some(all)
}
