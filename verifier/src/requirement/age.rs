//! `minAge`: how long ago a log or a timestamp authority first saw the evidence that counts.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use preclear_model::policy::Ground;

use super::{Demand, Passed, Problem};

/// How much of an image's evidence is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Depth {
    /// Only until a rule is met.
    Enough,
    /// All of it, since the oldest may be anywhere.
    Everything,
}

impl Depth {
    pub(super) fn of(demand: Demand<'_>) -> Self {
        match demand.requirements.min_age() {
            Some(_) => Self::Everything,
            None => Self::Enough,
        }
    }
}

pub(super) fn check(
    age: SignedDuration,
    passed: &[Passed],
    now: Timestamp,
) -> Result<Ground, Problem> {
    let Some(since) = first_seen(passed) else {
        let mut problem = Problem::refused(
            "`minAge` needs a trusted time, but no log or timestamp authority dates its evidence",
        );
        let remedy = "sign with a log entry and `requireLog: true`, or wait with `promotedFrom` \
                      and its `after`, which count from an approval";
        problem.details.push(remedy.into());
        return Err(problem);
    };
    let passes_at = since.checked_add(age).unwrap_or(Timestamp::MAX);
    if passes_at <= now {
        return Ok(Ground::min_age(age));
    }
    Err(Problem::refused(format!(
        "it is too new for `minAge`: its evidence dates from {since}, so it will pass at {passes_at}"
    )))
}

/// An old child says nothing of the index around it, so by its children an index is as new as the
/// newest of them.
fn first_seen(passed: &[Passed]) -> Option<Timestamp> {
    let mut by_child = BTreeMap::new();
    for Passed { ground, time } in passed {
        let known = by_child.entry(ground.child.as_ref()).or_insert(*time);
        *known = earliest([*known, *time]);
    }
    let own = by_child.remove(&None).flatten();
    earliest([own, latest_of_all(by_child.into_values())])
}

pub(super) fn earliest(times: impl IntoIterator<Item = Option<Timestamp>>) -> Option<Timestamp> {
    times.into_iter().flatten().min()
}

/// Nothing if any of them is unknown.
pub(super) fn latest_of_all(
    times: impl IntoIterator<Item = Option<Timestamp>>,
) -> Option<Timestamp> {
    times
        .into_iter()
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .max()
}
