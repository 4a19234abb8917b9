//! Checks approvals again, from their evidence.

mod claim;
mod unproven;

use std::collections::BTreeMap;

use preclear_model::approval::Entry;
use preclear_model::policy::Need;
use preclear_verifier::{Problem, ProblemKind, Verified};

use self::claim::{Claim, Claims, Origin};
use self::unproven::{confirm_indexes, lost, resolve_tags};
use super::lookup::{Case, Registries};
use super::report::{Report, Status};
use crate::approvals::promotion::{self, Gate};
use crate::approvals::{ApprovalLocation, Store};
use crate::{Code, Context, Finding, Result, TrustedApprovals};

/// Which approvals a run checks again.
#[derive(Default)]
pub(crate) struct Recheck {
    pub places: Vec<ApprovalLocation>,
    pub drop_failed: bool,
}

/// A claim, with what its evidence has shown.
struct Checked<'a> {
    case: Case<'a>,
    claim: Claim<'a>,
    answer: Result<Verified, Problem>,
}

impl Recheck {
    pub(super) fn claims<'a>(&self, store: &Store<'a>) -> Result<Claims<'a>> {
        let mut claims = Claims::default();
        for place in &self.places {
            match place {
                ApprovalLocation::Lock(id) => claims.add_lock(&store.drafts.locks[*id])?,
                ApprovalLocation::Records(id) => store
                    .records(*id)
                    .into_iter()
                    .for_each(|records| claims.add_records(records)),
            }
        }
        Ok(claims)
    }

    /// Brings the store up to date. Of what was untrusted, it gets only what passes here.
    pub(super) fn carry_out<'a>(
        &self,
        claims: Claims<'a>,
        registries: &Registries<'_>,
        store: &mut Store<'a>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        if self.places.is_empty() {
            return Ok(());
        }
        let Claims {
            trusted: mut claims,
            mut unproven,
        } = claims;
        confirm_indexes(registries, &mut unproven, report);
        resolve_tags(registries, &mut unproven, report, context.now);
        claims.extend(unproven);

        let cases = to_verify(claims, &store.approvals(), store, report);
        let answers = registries.verify(&cases.iter().map(|(case, _)| case).collect::<Vec<_>>());
        let each = cases
            .into_iter()
            .zip(answers)
            .map(|((case, claim), answer)| {
                let answer = answer.map_err(|problem| match claim.origin {
                    Origin::Trusted => registries.unless_hidden(&claim.entry, problem),
                    _ => problem,
                });
                Checked {
                    case,
                    claim,
                    answer,
                }
            });
        let mut waiting: Vec<_> = each.into_iter().collect();
        // A promotion can rest on an approval that this very run proves again.
        for policies in promotion::in_order(store.policies)? {
            let is_due = |checked: &mut Checked<'_>| {
                policies.iter().any(|due| due.id == checked.claim.policy.id)
            };
            self.settle(
                waiting.extract_if(.., is_due).collect(),
                store,
                report,
                context,
            )?;
        }
        for place in &self.places {
            store.renew(*place);
        }
        Ok(())
    }

    /// Restates what has passed, and drops what may be dropped.
    fn settle<'a>(
        &self,
        checked: Vec<Checked<'a>>,
        store: &mut Store<'a>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        let trusted = store.approvals();
        let mut without_evidence: BTreeMap<ApprovalLocation, Vec<String>> = BTreeMap::new();
        let mut passed = Vec::new();
        let mut dropped = Vec::new();
        for Checked {
            case,
            claim,
            mut answer,
        } in checked
        {
            let is_trusted = claim.origin == Origin::Trusted;
            for wanted in promotion::required(&case.requirements) {
                let gate = Gate {
                    store,
                    trusted: &trusted,
                    now: context.now,
                };
                if !(is_trusted && promotion::is_recorded(wanted, &claim.entry))
                    && let Some(problem) = gate.objection(wanted, &case.repository, &case.digest)?
                {
                    answer = Err(problem);
                }
            }
            let subject = claim.subject();
            let status = match answer {
                Ok(verified) => {
                    let grounds = verified.grounds().clone();
                    let mut evidence = verified.into_evidence();
                    if evidence.is_empty() && !is_trusted {
                        without_evidence
                            .entry(claim.place)
                            .or_default()
                            .push(claim.entry.image().to_string());
                    }
                    evidence.extend(
                        promotion::required(&case.requirements).map(promotion::as_evidence),
                    );
                    let entry = Entry {
                        evidence: evidence.clone(),
                        requirements: case.requirements.hash(),
                        verified: claim.entry.verified.min(context.now),
                        ..claim.entry.clone()
                    };
                    passed.push((claim, entry, grounds));
                    Status::Verified(evidence)
                }
                Err(problem) if matches!(claim.origin, Origin::MovedTag(_)) => lost(problem),
                Err(problem) if self.drop_failed && problem.kind == ProblemKind::Refused => {
                    dropped.push(claim.entry.clone());
                    claim.remove(store);
                    Status::Dropped(problem)
                }
                Err(problem) => Status::Failed(problem),
            };
            report.add(subject, status);
        }
        for (claim, mut entry, grounds) in passed {
            forget_moved_tags(&mut entry, &dropped);
            claim.restate(entry, grounds, store);
        }
        for (place, images) in without_evidence {
            report
                .warnings
                .push(no_evidence(store.name(place), &images));
        }
        Ok(())
    }
}

/// A tag that had moved on to a dropped digest must not fall back to an older approval. The registry
/// still serves the dropped digest for it, and `approved-tag` would go on admitting that.
fn forget_moved_tags(entry: &mut Entry, dropped: &[Entry]) {
    for later in dropped {
        if (&later.policy, &later.repository) == (&entry.policy, &entry.repository)
            && later.verified > entry.verified
        {
            entry.tags.retain(|tag| !later.tags.contains(tag));
        }
    }
}

/// Pairs each claim with what the rules ask of it, and settles those of which they ask nothing.
fn to_verify<'a>(
    claims: Vec<Claim<'a>>,
    trusted: &TrustedApprovals<'a>,
    store: &mut Store<'a>,
    report: &mut Report,
) -> Vec<(Case<'a>, Claim<'a>)> {
    let mut cases = Vec::new();
    for claim in claims {
        let entry = &claim.entry;
        let is_trusted = claim.origin == Origin::Trusted;
        let is_revoked = trusted
            .of(claim.policy)
            .is_some_and(|approvals| approvals.revoked().contains_key(&entry.digest));
        match claim.policy.need(&entry.repository) {
            Need::Approval(requirements) if !(is_revoked && is_trusted) => {
                let case = Case {
                    policy: claim.policy,
                    requirements,
                    repository: entry.repository.clone(),
                    digest: entry.digest.clone(),
                    via: entry.via.clone(),
                };
                cases.push((case, claim));
            }
            // It admits nothing, and its evidence may well have been withdrawn.
            _ if is_trusted => claim.carry_over(store),
            _ => {
                let problem = Problem::refused("the policy has no use for an entry for it");
                report.add(claim.subject(), Status::Dropped(problem));
            }
        }
    }
    cases
}

fn no_evidence(file: &str, images: &[String]) -> Finding {
    let message =
        format!("these entries of {file} rest on no evidence, so only their existence was checked");
    let images = images.join("\n");
    let help = format!("make sure that you know each of them:\n{images}");
    Finding::warning(Code::NoEvidence, message).help(help)
}
