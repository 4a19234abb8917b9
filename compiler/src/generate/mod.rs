//! Turns a policy and its approvals into admission policies.

mod body;
pub(crate) mod cost;
mod current;
mod exceptions;
mod fit;
mod gate;
mod globs;
mod index;
mod input;
mod judge;
mod keys;
mod message;
mod mirrors;
mod mutate;
mod pod;
mod ranks;
mod reference;
mod revoked;
mod shortcut;
mod skip;
mod table;

pub(crate) use body::{NAMESPACE_IS_COVERED, Scope, validated_resources};
pub(crate) use exceptions::{EXCEPTION_TABLE, EXCEPTION_VARIABLES};
pub(crate) use gate::{APPROVED, APPROVED_TAGS, PENDING};
pub(crate) use input::Fit;
pub(crate) use message::{HAS_EXPIRED, REFUSALS, quotable};
pub(crate) use mirrors::{JUDGED, MIRRORS};
pub(crate) use mutate::ENDING_VARIABLES;
pub(crate) use pod::CHANGED;
use preclear_model::approval::Approvals;
use preclear_model::policy::{Mode, Policy, RuleIndex, Unmatched};
pub(crate) use revoked::{ENTRIES, REVOKED, revocations};
pub(crate) use skip::NEEDS_JUDGING;

use self::input::Input;

use crate::objects::Admission;
use crate::{Options, Revocations};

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

    let revoked = Revocations::of(approvals.revocations());
    let mut all = vec![revocations(&Scope::of(policy), &revoked)];
    all.extend(fit::gates(&input, shards));
    // A binding has one action for all of its validations, so a warning needs its own.
    if (policy.mode, policy.unmatched) == (Mode::Enforce, Unmatched::Warn) {
        all.push(fit::unmatched_warning(&input));
    }
    if let Some(api_version) = options.mutation {
        all.extend(fit::pinnings(&input, shards, api_version));
    }
    all
}
