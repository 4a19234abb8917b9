//! Turns a policy and its approvals into admission policies.

pub(crate) mod cost;
mod current;
mod fit;
mod gate;
mod globs;
mod index;
mod judge;
mod keys;
mod message;
mod mutate;
mod pod;
mod reference;
mod shard;
mod shortcut;
mod table;

use std::collections::BTreeMap;

pub(crate) use fit::Fit;
pub(crate) use gate::{APPROVED, APPROVED_TAGS, PENDING, REVOKED};
pub(crate) use message::REFUSALS;
pub(crate) use mutate::PINS;
pub(crate) use pod::CHANGED;
use preclear_model::approval::Approvals;
use preclear_model::policy::{Mode, Policy, RuleIndex, Unmatched};
use preclear_model::workload::KINDS;
pub(crate) use shard::Shard;

use crate::Options;
use crate::cel::{Named, Variables, name};
use crate::names::Part;
use crate::objects::{Admission, EPHEMERAL_CONTAINERS, Effect};

pub(crate) const NAMESPACE_IS_COVERED: &str = "namespace-is-covered";

/// What every object of one policy is made from.
struct Input<'a> {
    policy: &'a Policy,
    approvals: &'a Approvals,
    rules: RuleIndex<'a>,
    options: &'a Options,
    fit: Fit,
}

/// In the order in which they should be applied.
pub(crate) fn admissions(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
    shards: u32,
    fit: Fit,
) -> Vec<Admission> {
    let input = Input {
        policy,
        approvals,
        rules: RuleIndex::new(policy),
        options,
        fit,
    };

    let mut all = fit::gates(&input, shards);
    // A binding has one action for all of its validations, so a warning needs its own.
    if (policy.mode, policy.unmatched) == (Mode::Enforce, Unmatched::Warn) {
        all.push(admission(
            policy,
            Part::Unmatched,
            gate::unmatched_warning(policy),
        ));
    }
    if let Some(api_version) = options.mutation {
        all.extend(fit::pinnings(&input, shards, api_version));
    }
    all
}

/// Objects that hold only the revocations, for the shards that have some.
pub(crate) fn revocations(
    policy: &Policy,
    approvals: &Approvals,
    options: &Options,
) -> Vec<Admission> {
    let input = Input {
        policy,
        approvals,
        rules: RuleIndex::new(policy),
        options,
        fit: Fit::Best,
    };
    let each = Shard::all(policy.shards).filter_map(|shard| {
        let revocations = gate::Revocations::of(&input, shard);
        (!revocations.is_empty()).then(|| {
            admission(
                policy,
                Part::Revoked(shard),
                gate::revocations_alone(policy, &revocations, shard),
            )
        })
    });
    each.collect()
}

/// The CEL of one admission policy.
struct Body {
    conditions: Vec<Named>,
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

    let outside_globs = policy.namespaces.exclude_globs.glob_regex().map(|regex| {
        let comment = "The globs of `namespaces.exclude`, which no selector can say.";
        let is_excluded = name("request").field("namespace").matches(regex);
        Named::new(NAMESPACE_IS_COVERED, comment, &!is_excluded)
    });
    Admission {
        name: part.name(&policy.name),
        part,
        policy: policy.name.clone(),
        help: policy.help.clone(),
        // On the policy and not the binding, so that scope and rules change in one write.
        namespaces: policy.namespaces.to_selector(),
        resources,
        conditions: outside_globs.into_iter().chain(body.conditions).collect(),
        variables: body.variables.into_printed(),
        effect: body.effect,
    }
}
