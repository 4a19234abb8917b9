//! Turns a policy and its approvals into admission policies.

mod body;
pub(crate) mod cost;
mod current;
mod fit;
mod gate;
mod globs;
mod index;
mod input;
mod judge;
mod keys;
mod message;
mod mutate;
mod pod;
mod reference;
mod shortcut;
mod table;

pub(crate) use body::NAMESPACE_IS_COVERED;
pub(crate) use gate::{APPROVED, APPROVED_TAGS, PENDING, REVOKED};
pub(crate) use input::Fit;
pub(crate) use message::REFUSALS;
pub(crate) use mutate::PINS;
pub(crate) use pod::CHANGED;
use preclear_model::approval::Approvals;
use preclear_model::policy::{Mode, Policy, RuleIndex, Unmatched};

use self::body::admission;
use self::input::Input;
use crate::Options;
use crate::names::Part;
use crate::objects::Admission;
use crate::shard::Shard;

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
