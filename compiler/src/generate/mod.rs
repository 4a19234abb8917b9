//! Turns a policy and its approvals into admission policies.

mod index;
mod mutate;
mod pod;
mod reference;
mod shard;
mod shortcut;
mod table;
mod validate;

use std::collections::BTreeMap;

pub(crate) use index::costliest_lookup;

use preclear_model::lock::Approvals;
use preclear_model::policy::{Mode, Policy, Unmatched};
use preclear_model::workload::KINDS;
use shard::Shard;

pub(crate) use validate::REFUSALS;

use crate::Options;
use crate::cel::Variables;
use crate::names::Part;
use crate::objects::{Action, Admission, EPHEMERAL_CONTAINERS, Effect};

/// In the order in which they should be applied.
pub(crate) fn admissions(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    shards: u32,
) -> Vec<Admission> {
    let mut all = Vec::new();
    let approved = shard::split_approvals(approvals, shards);
    for (shard, approved) in Shard::all(shards).zip(&approved) {
        let body = validate::gate(policy, approvals, approved, shard);
        all.push(admission(policy, Part::Gate { number: shard.number(), count: shards }, body));
    }
    // A binding has one action for all of its validations, so a warning needs its own.
    if (policy.mode, policy.unmatched) == (Mode::Enforce, Unmatched::Warn) {
        all.push(admission(policy, Part::Unmatched, validate::unmatched_warning(policy)));
    }
    if let Some(api_version) = options.mutation {
        for (shard, pins) in Shard::all(shards).zip(&shard::split_pins(approvals, shards)) {
            let body = mutate::pinning(policy, pins, shard, api_version);
            all.push(admission(policy, Part::Pin { number: shard.number(), count: shards }, body));
        }
    }
    all
}

/// The CEL of one admission policy.
struct Body {
    conditions: Vec<(String, String)>,
    variables: Variables,
    effect: Effect,
}

fn admission(policy: &Policy, part: Part, body: Body) -> Admission {
    let mutates = matches!(body.effect, Effect::Mutate { .. });
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for kind in KINDS.iter().filter(|kind| kind.top_level || !mutates) {
        resources.entry(kind.group).or_default().push(kind.resource);
    }
    if !mutates {
        resources.entry("").or_default().push(EPHEMERAL_CONTAINERS);
    }
    Admission {
        name: part.name(&policy.name),
        policy: policy.name.clone(),
        shards: part.shards(),
        // On the policy and not the binding, so that scope and rules change in one write.
        namespaces: policy.namespaces.to_selector(),
        resources,
        conditions: body.conditions,
        variables: body.variables.into_printed().collect(),
        effect: body.effect,
    }
}

fn action(mode: Mode) -> Action {
    match mode {
        Mode::Enforce => Action::Deny,
        Mode::Warn => Action::Warn,
        Mode::Audit => Action::Audit,
    }
}

/// User text as a message can quote it: the API server drops a message that has a line break or is
/// too long.
fn quotable(text: &str) -> String {
    const LONGEST: usize = 200;
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    if line.len() <= LONGEST {
        return line;
    }
    format!("{}...", &line[..line.floor_char_boundary(LONGEST)])
}
