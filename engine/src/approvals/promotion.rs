//! `promotedFrom`: a digest must have stood approved under another policy first.

use jiff::{SignedDuration, Timestamp};
use preclear_model::approval::{Entry, Signed};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Need, Policy, Promotion, Requirements};
use preclear_model::shape::not_one_of;
use preclear_verifier::Problem;

use crate::approvals::Store;
use crate::{Code, Error, Finding, LoadedPolicy, Policies, Result, TrustedApprovals};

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
pub(crate) fn in_order(policies: &Policies) -> Result<Vec<Vec<&LoadedPolicy>>> {
    let mut waiting: Vec<_> = policies.iter().collect();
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

/// The policy that a promotion takes from, which the run must have been given.
pub(crate) fn source<'a>(
    promotion: &Promotion,
    policies: &'a Policies,
) -> Result<&'a LoadedPolicy, Finding> {
    policies.named(&promotion.policy).ok_or_else(|| {
        let names: Vec<_> = policies.iter().map(|policy| policy.name.as_str()).collect();
        let finding = not_one_of("policy", &promotion.policy, &names);
        let help = format!(
            "{}. If it is in another file, pass that too with --policy",
            finding
                .help
                .as_deref()
                .unwrap_or_default()
                .trim_end_matches('?')
        );
        finding
            .with_code(Code::InvalidPolicy)
            .at(promotion.location.clone())
            .help(help)
    })
}

/// Judges promotions by the approvals as they stand in a run.
pub(crate) struct Gate<'a, 'run> {
    pub store: &'run Store<'a>,
    pub trusted: &'run TrustedApprovals<'a>,
    pub now: Timestamp,
}

impl Gate<'_, '_> {
    /// Why a digest cannot be promoted yet, if it cannot.
    pub(crate) fn objection(
        &self,
        promotion: &Promotion,
        repository: &Repository,
        digest: &Digest,
    ) -> Result<Option<Problem>, Finding> {
        let source = source(promotion, self.store.policies)?;
        let name = &source.name;
        let approvals = self.trusted.of(source);
        let refused = |why: String| Ok(Some(Problem::refused(why)));
        if let Some(reason) = approvals.and_then(|approvals| approvals.revoked().get(digest)) {
            return refused(format!(
                "it cannot be promoted, since policy {name:?} has revoked it: {reason}"
            ));
        }
        if !approvals.is_some_and(|approvals| approvals.approves(repository, digest)) {
            return refused(format!(
                "it cannot be promoted, since policy {name:?} has not approved it"
            ));
        }
        let stored = self.store.stored(source, repository, digest);
        // What this run has proved again is in no trusted file yet.
        let restated = self.store.entries(source, repository, digest);
        let since = stored
            .iter()
            .map(|approval| &approval.entry)
            .chain(restated)
            .map(|entry| entry.verified)
            .min()
            .unwrap_or(self.now);
        if promotion.after.is_zero() || self.now.duration_since(since) >= promotion.after {
            return Ok(None);
        }
        let ready = since
            .saturating_add(promotion.after)
            .unwrap_or(Timestamp::MAX);
        refused(format!(
            "it cannot be promoted before {ready:.0}, when it will have stood approved under policy {name:?} for {:#}",
            promotion.after
        ))
    }
}
