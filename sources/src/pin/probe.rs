//! Finds which candidates reach which images, with a few renderings for any number of them.
//!
//! Each candidate is given a made-up digest of its own, a marker. One rendering with all of them
//! then shows where each lands.

use std::collections::{BTreeSet, HashMap};

use super::draft::Candidate;
use super::goal::Change;
use super::proof::Proof;
use crate::compare::snapshot;

/// One or two are usual. More are needed where candidates hide each other or stop the rendering.
const MOST_RENDERINGS: usize = 40;

/// A marker repeats this many digits, so that it is known even if a chart cuts it short.
const SIGN_DIGITS: usize = 16;

/// A candidate, and the position of the change that it is for.
pub(super) type Proposal = (usize, Candidate);

/// One edit, which several changes may each propose with their own digest.
struct Marked<'p> {
    sign: String,
    candidate: Candidate,
    proposals: Vec<&'p Proposal>,
}

/// The proposals that put their digest in slots that are `open`, and nowhere that it must not go.
pub(super) fn landing(
    proof: &Proof<'_>,
    proposals: &[Proposal],
    mut open: BTreeSet<usize>,
) -> Vec<Proposal> {
    let all = mark(proof, proposals);
    let mut found = Vec::new();
    let mut queue = vec![all.iter().collect::<Vec<_>>()];
    for _ in 0..MOST_RENDERINGS {
        queue.retain(|waiting| !waiting.is_empty());
        let Some(waiting) = queue.pop().filter(|_| !open.is_empty()) else {
            break;
        };
        let (mut batch, mut later): (Vec<&Marked<'_>>, Vec<_>) = Default::default();
        for marked in waiting {
            let clashes = batch
                .iter()
                .any(|it| it.candidate.clashes_with(&marked.candidate));
            if clashes { &mut later } else { &mut batch }.push(marked);
        }
        let candidates = batch.iter().map(|marked| &marked.candidate).collect();
        let draft = proof
            .draft
            .with(candidates, &proof.sources.renderer.repository);
        let after = proof.sources.after(proof.unit, &draft.edits, draft.holders);
        if after.rendered.error().is_some() {
            queue.push(later);
            if batch.len() > 1 {
                queue.extend([batch.split_off(batch.len() / 2), batch]);
            }
            continue;
        }

        let objects = snapshot(after.inputs(), &proof.goal.order);

        let mut landed = Vec::new();
        let mut allowed = Vec::new();
        for marked in &batch {
            for proposal in &marked.proposals {
                let change = with_marker(&proof.goal.changes[proposal.0], &marked.sign);
                let mut slots = open.clone();
                slots.retain(|index| {
                    let slot = &proof.goal.slots[*index];
                    slot.change == proposal.0
                        && proof.goal.pin_in(slot, &change, &objects).is_some()
                });
                if !slots.is_empty() {
                    landed.push((&marked.sign, *proposal, slots));
                    allowed.push(change);
                    // If it reaches a second image too, that must count as a stray.
                    break;
                }
            }
        }
        let strays = proof.strays(&objects, &allowed).into_iter();
        let blamed: String = strays.map(|(_, blamed)| blamed).collect();
        for (sign, proposal, slots) in landed {
            if !blamed.contains(sign) {
                open = &open - &slots;
                found.push(proposal.clone());
            }
        }
        // One that went astray may have overridden the right one, which gets another turn.
        let in_slot = |index: &usize| proof.goal.slots[*index].text_in(&objects);
        let taken: String = open.iter().filter_map(in_slot).collect();
        let count = batch.len();
        batch.retain(|marked| !taken.contains(&marked.sign));
        queue.push(if batch.len() < count {
            [batch, later].concat()
        } else {
            later
        });
    }
    found
}

fn mark<'p>(proof: &Proof<'_>, proposals: &'p [Proposal]) -> Vec<Marked<'p>> {
    let mut all = Vec::new();
    let mut positions = HashMap::new();
    for proposal in proposals {
        let (change, candidate) = (&proof.goal.changes[proposal.0], &proposal.1);
        let position = *positions
            .entry(candidate.with_hex(change.hex(), ""))
            .or_insert(all.len());
        if position == all.len() {
            let sign = format!("facade{position:06x}feed");
            let candidate = candidate.with_hex(change.hex(), with_marker(change, &sign).hex());
            all.push(Marked {
                sign,
                candidate,
                proposals: Vec::new(),
            });
        }
        all[position].proposals.push(proposal);
    }
    all
}

fn with_marker(change: &Change, sign: &str) -> Change {
    let marker = sign.repeat(change.hex().len() / SIGN_DIGITS);
    let new = change
        .new
        .to_string()
        .replace(change.hex(), &marker)
        .parse();
    Change {
        old: change.old.clone(),
        new: new.unwrap_or_else(|_| change.new.clone()),
    }
}
