//! Tries each kind of place in turn for all of a unit's images, and keeps the edits that are proved.

use std::collections::BTreeSet;

use super::draft::{Candidate, Draft};
use super::goal::{Change, Goal};
use super::places::Places;
use super::probe::{self, Proposal};
use super::proof::Proof;
use super::{entries, mentions, values};
use crate::recipe::Recipe;
use crate::sources::Sources;
use crate::unit::Unit;

/// Gives the candidates of one kind.
type Stage = fn(&Places<'_>, &Change) -> Vec<Candidate>;

/// Where the team names the image comes first. A place that we would add comes last.
const FOR_OVERLAYS: &[Stage] = &[
    entries::existing,
    mentions::of_image,
    entries::outdated,
    entries::added_to_overlay,
    entries::added,
    entries::added_to_application,
    mentions::of_tag,
];

/// A `digest` value says most plainly what it is. A post-renderer leaves the chart's choice of tag
/// alone. Any other value has to repeat that tag.
const FOR_CHARTS: &[Stage] = &[
    entries::existing,
    mentions::of_image,
    mentions::of_tag,
    values::digests,
    entries::outdated,
    entries::added,
    values::tags,
];

/// The draft with the unit's pins, and the slots that no place would fill.
pub(super) fn search(
    sources: &Sources,
    unit: &Unit,
    goal: &Goal,
    mut draft: Draft,
) -> (Draft, BTreeSet<usize>) {
    // A pin that follows the chart's tag goes on following it when it is rewritten.
    for change in &goal.changes {
        let old = change.old.to_string();
        for pin in unit.followed.iter().filter(|pin| old.ends_with(*pin)) {
            // The chart may put a `v` before the value.
            let prefix = old[..old.len() - pin.len()].rsplit(':').next();
            let new = change.pinned_tag();
            let written = new.strip_prefix(prefix.unwrap_or_default());
            draft.followed.insert(written.unwrap_or(&new).into());
        }
    }

    let stages = match *unit.recipe {
        Recipe::Chart(_) => FOR_CHARTS,
        _ => FOR_OVERLAYS,
    };
    let mut places = Places::new(sources, unit, &draft.edits);
    let mut proof = Proof::new(sources, unit, goal, draft);
    let mut left = proof.unmet();
    for stage in stages {
        let mut proposals = Vec::new();
        let mut has_choices = false;
        for change in goal.open_changes(&left) {
            let candidates = stage(&places, &goal.changes[change]);
            has_choices |= candidates.len() > 1;
            proposals.extend(candidates.into_iter().map(|candidate| (change, candidate)));
        }
        if has_choices {
            proposals = probe::landing(&proof, &proposals, left.clone());
        }
        let mut kept = Vec::new();
        keep_proved(&proof, &proposals, &mut kept, &mut left);
        if !kept.is_empty() {
            let draft = proof.draft.with(kept, &sources.renderer.repository);
            if left.is_empty() {
                return (draft, left);
            }
            places.reread(&draft.edits);
            proof = Proof::new(sources, unit, goal, draft);
        }
    }
    (proof.draft, left)
}

/// One rendering usually proves them all. If it does not, each half is tried by itself.
fn keep_proved<'p>(
    proof: &Proof<'_>,
    proposals: &'p [Proposal],
    kept: &mut Vec<&'p Candidate>,
    left: &mut BTreeSet<usize>,
) {
    if proposals.is_empty() {
        return;
    }
    let mut all = kept.clone();
    all.extend(proposals.iter().map(|(_, candidate)| candidate));
    let clashes = (0..all.len()).any(|at| all[..at].iter().any(|it| it.clashes_with(all[at])));
    if !clashes {
        let draft = proof
            .draft
            .with(all.clone(), &proof.sources.renderer.repository);
        match proof.judge(&proof.render(&draft), &proof.goal.changes) {
            Ok(unmet) => {
                let helped = proof.goal.open_changes(&(&*left - &unmet));
                if unmet.is_subset(left)
                    && proposals.iter().all(|(change, _)| helped.contains(change))
                {
                    (*kept, *left) = (all, unmet);
                    return;
                }
            }
            Err(why) => tracing::debug!("a pin in {:?} {why}", proposals[0].1.path),
        }
    }
    if proposals.len() > 1 {
        let (first, second) = proposals.split_at(proposals.len() / 2);
        keep_proved(proof, first, kept, left);
        keep_proved(proof, second, kept, left);
    }
}
