//! Tries each kind of place in turn for all of a unit's images, and keeps the edits that are proved.

use std::collections::BTreeSet;

use super::draft::{Candidate, Draft};
use super::echo::Labels;
use super::goal::{Change, Goal};
use super::places::Places;
use super::probe::{self, Proposal};
use super::proof::Proof;
use super::{entries, mentions, values};
use crate::recipe::Recipe;
use crate::release::pinned_tag;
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
    entries::added_as_transformer,
    mentions::of_tag,
];

/// A `digest` value says most plainly what it is. A post-renderer leaves the chart's choice of tag
/// alone. Any other value has to repeat that tag.
const FOR_CHARTS: &[Stage] = &[
    entries::existing,
    mentions::of_image,
    mentions::of_tag,
    values::digests,
    values::unlisted_digests,
    entries::outdated,
    entries::added_if_enough,
    values::tags,
    values::overrides,
    entries::added,
];

/// The draft with the unit's pins, and the slots that no place would fill.
pub(super) fn search(
    sources: &Sources,
    unit: &Unit,
    goal: &Goal,
    mut draft: Draft,
) -> (Draft, BTreeSet<usize>) {
    // A pin that follows the chart's tag goes on following it when it is rewritten.
    for pin in &unit.followed {
        let old = pinned_tag(pin).unwrap_or_default();
        for change in &goal.changes {
            if change.old.to_string().ends_with(&format!(":{old}")) {
                draft
                    .followed
                    .insert(pin.replace(old, &change.pinned_tag()));
            }
        }
    }

    let stages = match *unit.recipe {
        Recipe::Chart(_) => FOR_CHARTS,
        _ => FOR_OVERLAYS,
    };
    let mut places = Places::new(sources, unit, &draft.edits);
    places.beyond_containers = goal.beyond_containers();
    let mut proof = Proof::new(sources, unit, goal, draft);
    let mut left = proof.unmet();
    // The second round mostly meets renderings that the first has made.
    for labels in [Labels::Stay, Labels::MayChange] {
        for stage in stages {
            proof.labels = labels;
            let mut proposals = Vec::new();
            for change in goal.open_changes(&left) {
                let candidates = stage(&places, &goal.changes[change]);
                proposals.extend(candidates.into_iter().map(|candidate| (change, candidate)));
            }
            let kept = choose(&proof, proposals, &mut left);
            if !kept.is_empty() {
                let draft = proof
                    .draft
                    .with(kept.iter().collect(), &sources.renderer.repository);
                if left.is_empty() {
                    return (draft, left);
                }
                places.reread(&draft.edits);
                proof = proof.with(draft);
            }
        }
    }
    (proof.draft, left)
}

/// Each image's first candidate is the likeliest, and one rendering often proves them all. For what
/// is left, markers show which candidates are worth proving.
fn choose(
    proof: &Proof<'_>,
    mut proposals: Vec<Proposal>,
    left: &mut BTreeSet<usize>,
) -> Vec<Candidate> {
    let mut kept = Vec::new();
    let mut likeliest = proposals.clone();
    likeliest.dedup_by_key(|(change, _)| *change);
    let is_proved = keep_if_proved(proof, &likeliest, &mut kept, left);
    if is_proved || likeliest.len() == 1 {
        proposals.retain(|proposal| !likeliest.contains(proposal));
    }

    let open = proof.goal.open_changes(left);
    proposals.retain(|(change, _)| open.contains(change));
    let landing = match proposals[..] {
        [] | [_] => proposals,
        _ => probe::landing(proof, &proposals, left.clone()),
    };
    keep_proved(proof, &landing, &mut kept, left);
    kept
}

/// If they are not proved together, each half is tried by itself.
fn keep_proved(
    proof: &Proof<'_>,
    proposals: &[Proposal],
    kept: &mut Vec<Candidate>,
    left: &mut BTreeSet<usize>,
) {
    if !keep_if_proved(proof, proposals, kept, left) && proposals.len() > 1 {
        let (first, second) = proposals.split_at(proposals.len() / 2);
        keep_proved(proof, first, kept, left);
        keep_proved(proof, second, kept, left);
    }
}

/// Keeps all of the proposals, if each fills a slot and nothing else changes.
fn keep_if_proved(
    proof: &Proof<'_>,
    proposals: &[Proposal],
    kept: &mut Vec<Candidate>,
    left: &mut BTreeSet<usize>,
) -> bool {
    let mut all: Vec<_> = kept.iter().collect();
    all.extend(proposals.iter().map(|(_, candidate)| candidate));
    let clashes = (0..all.len()).any(|at| all[..at].iter().any(|it| it.clashes_with(all[at])));
    if proposals.is_empty() || clashes {
        return false;
    }
    let draft = proof.draft.with(all, &proof.sources.renderer.repository);
    let unmet = match proof.judge(&proof.render(&draft), &proof.goal.changes) {
        Ok(unmet) => unmet,
        Err(why) => {
            tracing::debug!("a pin in {:?} {why}", proposals[0].1.path);
            return false;
        }
    };
    let helped = proof.goal.open_changes(&(&*left - &unmet));
    if !unmet.is_subset(left) || proposals.iter().any(|(change, _)| !helped.contains(change)) {
        return false;
    }
    kept.extend(proposals.iter().map(|(_, candidate)| candidate.clone()));
    *left = unmet;
    true
}
