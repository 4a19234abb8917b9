//! Which exceptions are in use, which end soon, and which could be deleted.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use preclear_model::policy::{Excepted, Exception};
use serde::Serialize;

use super::seen::Seen;
use crate::TrustedApprovals;

/// Long enough for a team to notice in a weekly report, and to get an image approved.
const SOON: SignedDuration = SignedDuration::from_hours(14 * 24);

/// One exception, and what it does in the audited clusters.
#[derive(Debug)]
pub struct ExceptionUse {
    pub policy: String,
    pub exception: Exception,
    pub state: ExceptionState,
    /// The namespaces in which a covered workload has an image that it names.
    pub used_in: BTreeSet<String>,
}

/// What an exception needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ExceptionState {
    /// It is in use, or it is for containers that an audit does not judge.
    Active,
    /// It is in use, and ends within 14 days.
    Ending,
    /// It has ended, and an image that it names is still in use.
    Ended,
    /// No covered workload has an image that it names.
    Unused,
}

pub(super) fn review(
    trusted: &TrustedApprovals<'_>,
    seen: &Seen,
    now: Timestamp,
) -> Vec<ExceptionUse> {
    let mut uses = Vec::new();
    // With only admission policies in the input, every exception would seem unused.
    for policy in trusted.policies().filter(|_| seen.has_workloads) {
        for (position, exception) in policy.exceptions.iter().enumerate() {
            let used_in = seen.exceptions.get(&(policy.name.clone(), position));
            let used_in = used_in.cloned().unwrap_or_default();
            let is_out_of_sight =
                exception.ephemeral_only || exception.images.contains(&Excepted::Blank);
            let state = match exception.until.map(|until| until.duration_since(now)) {
                _ if used_in.is_empty() && !is_out_of_sight => ExceptionState::Unused,
                Some(left) if !left.is_positive() => ExceptionState::Ended,
                Some(left) if left <= SOON => ExceptionState::Ending,
                _ => ExceptionState::Active,
            };
            uses.push(ExceptionUse {
                policy: policy.name.clone(),
                exception: exception.clone(),
                state,
                used_in,
            });
        }
    }
    uses
}
