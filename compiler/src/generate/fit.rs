//! Chooses how each object is written, by how much room it has.
//!
//! An object with room is quick to judge by, and merges well in Git. As it fills, it first gives up
//! its list of current images, and then the layout that merges well. When client-side apply still
//! cannot take it, it starts again with the room of server-side apply. None of that changes a verdict.

use super::body::admission;
use super::current::{CurrentImages, Extent};
use super::input::{Fit, Input};
use super::table::Layout;
use super::{gate, mutate};
use crate::Apply;
use crate::cel::MAX_EXPRESSION;
use crate::names::Part;
use crate::objects::{Admission, json_size};
use crate::shard::Shard;

/// A merge of several branches adds up what each of them added, and must still fit.
const SPARE_IN_LIST: usize = 4_000;

/// The objects that refuse.
pub(super) fn gates(input: &Input<'_>, count: u32) -> Vec<Admission> {
    let current = CurrentImages::new(input);
    let mut all = Vec::new();
    for (shard, approved) in Shard::all(count).zip(input.split_approvals(count)) {
        let (mut gate, room) = fitted(input, |layout| {
            let body = gate::gate(input, shard, &approved, layout);
            let mut gate = admission(input.policy, Part::Gate(shard), body);
            gate.conditions
                .extend(current.condition(shard, Extent::NOTHING));
            gate
        });
        add_list(&mut gate, room, &current, shard);
        all.push(gate);
    }
    all
}

/// The object that warns about images that no rule matches.
pub(super) fn unmatched_warning(input: &Input<'_>) -> Admission {
    let (warning, _) = fitted(input, |layout| {
        admission(
            input.policy,
            Part::Unmatched,
            gate::unmatched_warning(input, layout),
        )
    });
    warning
}

/// The objects that pin tags.
pub(super) fn pinnings(input: &Input<'_>, count: u32, api_version: &'static str) -> Vec<Admission> {
    let mut all = Vec::new();
    for (shard, pins) in Shard::all(count).zip(input.split_pins(count)) {
        let (pinning, _) = fitted(input, |layout| {
            let body = mutate::pinning(input.policy, &pins, shard, layout, api_version);
            admission(input.policy, Part::Pin(shard), body)
        });
        all.push(pinning);
    }
    all
}

/// An object in the best layout that fits, and the bytes that it has to spare.
fn fitted(input: &Input<'_>, build: impl Fn(Layout) -> Admission) -> (Admission, usize) {
    if input.fit == Fit::Smallest {
        return (build(Layout::Compact), 0);
    }
    let apply = input.options.apply;
    let mergeable = build(Layout::Mergeable);
    let size = mergeable.size();
    if let Some(room) = apply.roomy_size().checked_sub(size) {
        return (mergeable, room);
    }
    let compact = build(Layout::Compact);
    match Apply::ServerSide.roomy_size().checked_sub(size) {
        Some(room) if compact.size() > apply.max_size() => (mergeable, room),
        _ => (compact, 0),
    }
}

/// Replaces the gate's condition that lists nothing with the longest that fits.
fn add_list(gate: &mut Admission, room: usize, current: &CurrentImages<'_>, shard: Shard) {
    let Some(empty) = gate.conditions.last_mut().filter(|_| room > 0) else {
        return;
    };
    let (room, longest) = (room + json_size(&empty.cel), MAX_EXPRESSION - SPARE_IN_LIST);
    let fitting = current
        .extents(shard)
        // Printing a list costs far more than counting its images.
        .filter(|extent| current.text_length(shard, *extent) <= room.min(longest))
        .filter_map(|extent| current.condition(shard, extent))
        .find(|list| list.cel.len() <= longest && json_size(&list.cel) <= room);
    if let Some(list) = fitting {
        *empty = list;
    }
}
