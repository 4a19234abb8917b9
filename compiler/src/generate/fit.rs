//! Chooses how each object is written, by how much room it has.
//!
//! An object with room is quick to judge by, and merges well in Git. As it fills, it first gives up
//! its list of current images, then the layout that merges well, and last it moves its revocations
//! to an object of their own. None of that changes a verdict.

use super::body::admission;
use super::current::{CurrentImages, Extent};
use super::gate::{self, Revocations};
use super::input::{Fit, Input};
use super::mutate;
use super::table::Layout;
use crate::cel::MAX_EXPRESSION;
use crate::names::Part;
use crate::objects::{Admission, json_size};
use crate::shard::Shard;

/// A merge of several branches adds up what each of them added, and must still fit.
const SPARE_IN_LIST: usize = 4_000;
/// The match condition looks through every revocation, at a cost that grows with their number.
const MOST_REVOCATIONS_INSIDE: usize = 1_000;

/// The objects that refuse. One that holds only revocations comes before the one that they left.
pub(super) fn gates(input: &Input<'_>, count: u32) -> Vec<Admission> {
    let (policy, options, fit) = (input.policy, input.options, input.fit);
    let current = CurrentImages::new(input);
    let mut all = Vec::new();

    for (shard, approved) in Shard::all(count).zip(input.split_approvals(count)) {
        let revocations = Revocations::of(input, shard);
        let build = |layout, revocations: &Revocations| {
            let body = gate::gate(input, shard, &approved, revocations, layout);
            let mut gate = admission(policy, Part::Gate(shard), body);
            gate.conditions
                .extend(current.condition(shard, revocations, Extent::NOTHING));
            gate
        };
        let roomy = |revocations: &Revocations| {
            let mut gate = (fit == Fit::Best).then(|| build(Layout::Mergeable, revocations))?;
            let room = options
                .apply
                .roomy_size()
                .checked_sub(gate.size(options.apply))?;
            add_list(&mut gate, room, &current, shard, revocations);
            Some(gate)
        };
        let with_revocations = || {
            let compact = || {
                let gate = build(Layout::Compact, &revocations);
                (gate.size(options.apply) <= options.apply.unreserved_size()).then_some(gate)
            };
            roomy(&revocations).or_else(compact)
        };

        if revocations.is_empty() {
            all.push(roomy(&revocations).unwrap_or_else(|| build(Layout::Compact, &revocations)));
            continue;
        }
        let may_stay = fit == Fit::Best && revocations.len() <= MOST_REVOCATIONS_INSIDE;
        if let Some(gate) = may_stay.then(with_revocations).flatten() {
            all.push(gate);
            continue;
        }
        let alone = gate::revocations_alone(policy, &revocations, shard);
        all.push(admission(policy, Part::Revoked(shard), alone));
        let left = revocations.left_behind(policy);
        all.push(roomy(&left).unwrap_or_else(|| build(Layout::Compact, &left)));
    }
    all
}

/// Replaces the gate's last condition, which lists nothing, with the longest that fits.
fn add_list(
    gate: &mut Admission,
    room: usize,
    current: &CurrentImages<'_>,
    shard: Shard,
    revocations: &Revocations,
) {
    let Some(empty) = gate.conditions.last_mut() else {
        return;
    };
    let (room, longest) = (room + json_size(&empty.cel), MAX_EXPRESSION - SPARE_IN_LIST);
    let fitting = current
        .extents()
        // Printing a list costs far more than counting its images.
        .filter(|extent| current.text_length(shard, *extent) <= room.min(longest))
        .filter_map(|extent| current.condition(shard, revocations, extent))
        .find(|list| list.cel.len() <= longest && json_size(&list.cel) <= room);
    if let Some(list) = fitting {
        *empty = list;
    }
}

/// The objects that pin tags.
pub(super) fn pinnings(input: &Input<'_>, count: u32, api_version: &'static str) -> Vec<Admission> {
    let apply = input.options.apply;
    let each = Shard::all(count)
        .zip(input.split_pins(count))
        .map(|(shard, pins)| {
            let build = |layout| {
                let body = mutate::pinning(input.policy, &pins, shard, layout, api_version);
                admission(input.policy, Part::Pin(shard), body)
            };
            let mergeable = (input.fit == Fit::Best).then(|| build(Layout::Mergeable));
            let roomy = mergeable.filter(|pinning| pinning.size(apply) <= apply.roomy_size());
            roomy.unwrap_or_else(|| build(Layout::Compact))
        });
    each.collect()
}
