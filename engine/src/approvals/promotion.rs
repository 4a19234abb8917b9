//! `promotedFrom`: a digest must have stood approved under another policy first.

use jiff::{SignedDuration, Timestamp};
use preclear_model::approval::{Approvals, Entry, Signed};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Need, Policy, Promotion, Requirements};
use preclear_verifier::Problem;

use crate::{Code, Error, Finding, LoadedPolicy, Project, Result};

/// In an approval's evidence, this stands where a predicate type would. The policy stands as the
/// signer, and the time that was demanded as the subject.
pub(crate) const PROMOTION: &str = "promotion";

pub(crate) fn required<'a>(requirements: &Requirements<'a>) -> impl Iterator<Item = &'a Promotion> {
    requirements
        .rules()
        .iter()
        .filter_map(|rule| rule.promoted_from.as_ref())
}

/// What a policy demands of a repository's digests.
pub(crate) fn required_of<'a>(policy: &'a Policy, repository: &Repository) -> Vec<&'a Promotion> {
    match policy.need(repository) {
        Need::Approval(requirements) => required(&requirements).collect(),
        _ => Vec::new(),
    }
}

/// How an approval records that it met a promotion.
pub(crate) fn as_evidence(promotion: &Promotion) -> Signed {
    Signed {
        signer: promotion.policy.clone(),
        signed: PROMOTION.into(),
        subject: Some(format!("{:#}", promotion.after)),
    }
}

/// Whether an approval was made under this promotion or a longer one. That is judged once, so that
/// pruning the other policy's approval does not undo it.
pub(crate) fn is_recorded(promotion: &Promotion, entry: &Entry) -> bool {
    entry.evidence.iter().any(|evidence| {
        let after = evidence
            .subject
            .as_ref()
            .and_then(|after| after.parse::<SignedDuration>().ok());
        evidence.signed == PROMOTION
            && evidence.signer == promotion.policy
            && after >= Some(promotion.after)
    })
}

/// The policies in groups, each of which takes only from the groups before it. So one run can
/// approve an image for staging and then promote it.
pub(crate) fn in_order(project: &Project) -> Result<Vec<Vec<&LoadedPolicy>>> {
    let mut waiting: Vec<_> = project.policies().collect();
    let mut groups = Vec::new();
    while !waiting.is_empty() {
        let is_waiting =
            |promotion: &&Promotion| waiting.iter().any(|policy| policy.name == promotion.policy);
        let (blocked, ready): (Vec<&LoadedPolicy>, Vec<_>) = waiting
            .iter()
            .partition(|policy| promotions(policy).any(|promotion| is_waiting(&promotion)));
        if ready.is_empty() {
            let in_circle = blocked
                .iter()
                .flat_map(|policy| promotions(policy))
                .filter(is_waiting);
            Error::all(in_circle.map(|promotion| {
                Finding::error(
                    Code::InvalidPolicy,
                    "`promotedFrom` leads round in a circle",
                )
                .at(promotion.location.clone())
                .help("one policy must take its images from the registry")
            }))?;
        }
        groups.push(ready);
        waiting = blocked;
    }
    Ok(groups)
}

fn promotions(policy: &Policy) -> impl Iterator<Item = &Promotion> {
    policy
        .rules
        .iter()
        .filter_map(|rule| rule.promoted_from.as_ref())
}

/// Why a digest cannot be promoted yet, if it cannot. `source` has the approvals of the policy that
/// it is promoted from.
pub(crate) fn objection(
    promotion: &Promotion,
    source: &Approvals,
    repository: &Repository,
    digest: &Digest,
    now: Timestamp,
) -> Option<Problem> {
    let Promotion { policy, after, .. } = promotion;
    if let Some(reason) = source.revoked().get(digest) {
        return Some(Problem::refused(format!(
            "it cannot be promoted, since policy {policy:?} has revoked it: {reason}"
        )));
    }
    let Some(recorded) = source
        .recorded(repository, digest)
        .filter(|_| source.approves(repository, digest))
    else {
        return Some(Problem::refused(format!(
            "it cannot be promoted, since policy {policy:?} has not approved it"
        )));
    };
    if after.is_zero() || now.duration_since(recorded.since) >= *after {
        return None;
    }
    let ready = recorded
        .since
        .saturating_add(*after)
        .unwrap_or(Timestamp::MAX);
    Some(Problem::refused(format!(
        "it cannot be promoted before {ready:.0}, when it will have stood approved under policy {policy:?} for {after:#}"
    )))
}
