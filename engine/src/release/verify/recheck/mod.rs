//! Checks approvals again, from their evidence.

mod claim;
mod unproven;

use std::path::PathBuf;

use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::Need;
use preclear_verifier::{Problem, ProblemKind, Verified};

use self::claim::{Claim, Origin};
use self::unproven::{confirm_indexes, lost, resolve_tags};
use super::lookup::{Case, Registries};
use super::report::{Report, Status, code_of};
use crate::approvals::{Record, Store, promotion};
use crate::{Code, Context, Finding, LoadedPolicy, Result, TrustedApprovals};

/// The approvals that a run checks again.
#[derive(Default)]
pub(crate) struct Recheck<'a> {
    trusted: Vec<Claim<'a>>,
    /// Those of unsigned or damaged files.
    unproven: Vec<Claim<'a>>,
    /// Whether those that definitely fail are removed.
    drops_failed: bool,
}

/// A claim, with what its evidence has shown.
type Checked<'a> = ((Case<'a>, Claim<'a>), Result<Verified, Problem>);

impl<'a> Recheck<'a> {
    /// Every approval in the store, trusted or not.
    pub(crate) fn of_all(store: &Store<'a>, drops_failed: bool) -> Self {
        let mut recheck = Self {
            drops_failed,
            ..Self::default()
        };
        for records in &store.records {
            let claim = |record, origin| Claim::of(records.policy, record, origin);
            for stored in records.stored() {
                recheck
                    .trusted
                    .push(claim(&stored.record, Origin::Trusted(stored.path.clone())));
            }
            for record in records.rejected.iter().flat_map(|rejected| &rejected.claim) {
                recheck.unproven.push(claim(record, Origin::Untrusted));
            }
        }
        recheck
    }

    /// The approvals of these policies that are stale, and those whose approver has left. `sync` has
    /// made sure that one signed each of the latter off. They go if they definitely fail.
    pub(crate) fn of_lapsed(
        store: &Store<'a>,
        policies: &[&LoadedPolicy],
    ) -> Result<Self, Finding> {
        let mut recheck = Self {
            drops_failed: true,
            ..Self::default()
        };
        for records in &store.records {
            let mut add = |record: &Record, path: &PathBuf| {
                recheck.trusted.push(Claim::of(
                    records.policy,
                    record,
                    Origin::Trusted(path.clone()),
                ));
            };
            for rejected in &records.rejected {
                rejected
                    .claim
                    .iter()
                    .for_each(|record| add(record, &rejected.path));
            }
            if policies.iter().any(|policy| policy.id == records.policy.id) {
                for stale in records.approvals().stale() {
                    for stored in records.stored_for(&stale.repository, &stale.digest) {
                        add(&stored.record, stored.own_file()?);
                    }
                }
            }
        }
        Ok(recheck)
    }

    /// The policy and the image of each.
    pub(crate) fn approvals(&self) -> impl Iterator<Item = &Entry> {
        self.trusted.iter().map(|claim| &claim.entry)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.trusted.is_empty() && self.unproven.is_empty()
    }

    /// Their tags will be resolved again.
    pub(super) fn unproven_repositories(&self) -> impl Iterator<Item = &Repository> {
        self.unproven.iter().map(|claim| &claim.entry.repository)
    }

    /// Brings the store up to date. Of what was untrusted, it gets only what passes here.
    pub(super) fn run(
        mut self,
        registries: &Registries<'_>,
        store: &mut Store<'a>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        confirm_indexes(registries, &mut self.unproven, report);
        resolve_tags(registries, &mut self.unproven, report, context.now);
        let claims = self.trusted.drain(..).chain(self.unproven.drain(..));
        let cases = to_verify(claims.collect(), store, report);
        let answers = registries.verify(&cases.iter().map(|(case, _)| case).collect::<Vec<_>>());

        let mut waiting: Vec<Checked<'a>> = cases.into_iter().zip(answers).collect();
        for ((_, claim), answer) in &mut waiting {
            if let (Origin::Trusted(_), Err(problem)) = (&claim.origin, answer) {
                *problem = registries.unless_hidden(&claim.entry, &claim.grounds, problem.clone());
            }
        }
        // A promotion can rest on an approval that this very run proves again.
        for policies in promotion::in_order(store.project)? {
            let due = waiting.extract_if(.., |((case, _), _)| {
                policies.iter().any(|due| due.id == case.policy.id)
            });
            self.settle(due.collect(), store, report, context)?;
        }
        Ok(())
    }

    /// Restates what has passed, and drops what may be dropped.
    fn settle(
        &self,
        checked: Vec<Checked<'a>>,
        store: &mut Store<'a>,
        report: &mut Report,
        context: &Context<'_>,
    ) -> Result<()> {
        let trusted = TrustedApprovals::of_store(store);
        let mut without_evidence = Vec::new();
        let mut passed = Vec::new();
        let mut dropped = Vec::new();
        for ((case, claim), mut answer) in checked {
            let is_trusted = claim.file().is_some();
            for wanted in promotion::required(&case.requirements) {
                if !(is_trusted && promotion::is_recorded(wanted, &claim.entry)) {
                    let source = trusted.promoting(wanted)?;
                    answer = promotion::objection(
                        wanted,
                        source,
                        &case.repository,
                        &case.digest,
                        context.now,
                    )
                    .map_or(answer, Err);
                }
            }

            let subject = claim.subject();
            let status = match answer {
                Ok(verified) => {
                    let mut record = case.record(claim.entry.clone(), verified);
                    record.entry.verified = record.entry.verified.min(context.now);
                    let evidence = record.entry.evidence.clone();
                    if !is_trusted && evidence.iter().all(|it| it.signed == promotion::PROMOTION) {
                        without_evidence.push(claim.entry.image().to_string());
                    }
                    passed.push((claim, record));
                    Status::Verified(evidence)
                }
                Err(problem) if matches!(claim.origin, Origin::MovedTag(_)) => lost(problem),
                Err(problem) if self.drops_failed && problem.kind == ProblemKind::Refused => {
                    store[claim.policy.id].remove_files(claim.file());
                    dropped.push(claim.entry);
                    Status::Dropped(problem)
                }
                Err(problem) => Status::Failed(code_of(&problem), problem),
            };
            report.add(subject, status);
        }

        for (claim, mut record) in passed {
            forget_moved_tags(&mut record.entry, &dropped);
            store[claim.policy.id].restate(record, claim.file());
        }
        if !without_evidence.is_empty() {
            let message =
                "these approvals rest on no evidence, so only their existence was checked";
            let help = format!(
                "make sure that you know each of them:\n{}",
                without_evidence.join("\n")
            );
            report
                .warnings
                .push(Finding::warning(Code::NoEvidence, message).help(help));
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
    store: &mut Store<'a>,
    report: &mut Report,
) -> Vec<(Case<'a>, Claim<'a>)> {
    let trusted = TrustedApprovals::of_store(store);
    let mut cases = Vec::new();
    for claim in claims {
        let (policy, entry) = (claim.policy, &claim.entry);
        let is_revoked = trusted.of(policy).revoked().contains_key(&entry.digest);
        match (policy.need(&entry.repository), claim.file()) {
            (Need::Approval(requirements), file) if !is_revoked || file.is_none() => {
                let (repository, digest, via) = (
                    entry.repository.clone(),
                    entry.digest.clone(),
                    entry.via.clone(),
                );
                cases.push((
                    Case {
                        policy,
                        requirements,
                        repository,
                        digest,
                        via,
                    },
                    claim,
                ));
            }
            // It admits nothing, and its evidence may well have been withdrawn. It is signed again
            // all the same, or it would stop every run once the old key has left `approvers`. It
            // must never come to count on that signature, if the revocation is lifted.
            (_, Some(file)) => {
                let entry = Entry {
                    requirements: Digest::of("not verified"),
                    ..claim.entry
                };
                store[policy.id].restate(Record::new(entry, [].into()), Some(file));
            }
            (_, None) => {
                let problem = Problem::refused("the policy has no use for an entry for it");
                report.add(claim.subject(), Status::Dropped(problem));
            }
        }
    }
    cases
}
