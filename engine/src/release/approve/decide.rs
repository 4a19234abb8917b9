//! Verifies each requested image, and works out its approval.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Unit;
use preclear_model::approval::{Entry, Signed};
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Ground, Need};
use preclear_verifier::Problem;

use super::lookup::{Case, Registries};
use super::report::{Report, Status};
use super::requests::{ImageRequest, admits_tags};
use super::resolve::{Found, Resolution};
use super::run::{Purpose, Run};
use crate::approvals::promotion::{self, Gate};
use crate::approvals::{ApprovalLocation, Store};
use crate::project::policies::PolicyId;
use crate::{Finding, LoadedPolicy, Result, TrustedApprovals};

pub(super) struct Decider<'a, 'run> {
    pub run: &'run Run<'run>,
    pub store: &'run Store<'a>,
    pub trusted: TrustedApprovals<'a>,
    pub destinations: &'run BTreeMap<PolicyId, Result<ApprovalLocation, Finding>>,
}

pub(super) struct NewApproval<'a> {
    pub policy: &'a LoadedPolicy,
    pub entry: Entry,
    pub grounds: BTreeSet<Ground>,
}

/// What is known of an image before its evidence is read.
enum Step<'a> {
    Verify(Box<Pending<'a>>),
    Settled(Option<Digest>, Status),
}

struct Pending<'a> {
    found: Found,
    case: Case<'a>,
    /// Whether the approvals already say all that a new one would.
    is_recorded: bool,
    /// The evidence on which the lock that will be signed already approves it. What any other file
    /// says is never copied: this approver would be signing for something that they never saw.
    vouched_for: Option<BTreeSet<Signed>>,
}

impl<'a> Decider<'a, '_> {
    /// Returns the approvals that are new, and adds the digest of each image that passes.
    pub(super) fn decide(
        &self,
        requests: &[&ImageRequest<'a>],
        registries: &Registries<'_>,
        report: &mut Report,
        digests: &mut BTreeMap<(PolicyId, Reference), Digest>,
    ) -> Result<Vec<NewApproval<'a>>> {
        let answers = registries.resolve(self.names(requests));
        let mut settled = Vec::new();
        let mut pending = Vec::new();
        for request in requests {
            let step = match self.resolve_digest(request, &answers, &mut report.warnings)? {
                Resolution::Found(found) => self.plan_verification(request, found)?,
                Resolution::Settled(digest, status) => Step::Settled(digest, status),
            };
            match step {
                Step::Verify(image) => pending.push((request, *image)),
                Step::Settled(digest, status) => settled.push((request, digest, status)),
            }
        }

        let due: Vec<_> = pending
            .iter()
            .filter(|(_, image)| image.vouched_for.is_none())
            .map(|(_, image)| &image.case)
            .collect();
        let mut verdicts = registries.verify(&due).into_iter();
        let mut approvals = Vec::new();
        for (request, mut image) in pending {
            let proof = match image.vouched_for.take() {
                Some(evidence) => Ok((BTreeSet::new(), evidence)),
                None => {
                    let verdict = verdicts
                        .next()
                        .unwrap_or_else(|| Err(Problem::unknown("it was not checked")));
                    verdict.map(|verified| (verified.grounds().clone(), verified.into_evidence()))
                }
            };
            let digest = image.case.digest.clone();
            let status = match proof {
                Err(problem) => failure(request, problem),
                Ok((_, evidence)) if image.is_recorded => Status::Verified(evidence),
                Ok((grounds, mut evidence)) => {
                    evidence.extend(
                        promotion::required(&image.case.requirements).map(promotion::as_evidence),
                    );
                    approvals.push(NewApproval {
                        policy: request.policy,
                        entry: self.entry(image, evidence.clone()),
                        grounds,
                    });
                    Status::Approved(evidence)
                }
            };
            settled.push((request, Some(digest), status));
        }

        for (request, digest, status) in settled {
            if let Some(digest) = digest.as_ref().filter(|_| status.passes()) {
                digests.insert((request.policy.id, request.image.clone()), digest.clone());
            }
            report.add(request.subject.with_digest(digest.as_ref()), status);
        }
        Ok(approvals)
    }

    /// Settles an image that needs no look at its evidence, or says what to verify.
    fn plan_verification(&self, request: &ImageRequest<'a>, found: Found) -> Result<Step<'a>> {
        let ImageRequest { policy, image, .. } = request;
        let repository = image.repository();
        let digest = &found.digest;
        let settled = |status| Ok(Step::Settled(Some(digest.clone()), status));
        let revoked = |digest| self.trusted.of(policy)?.revoked().get(digest);
        if let Some(reason) = found.via.iter().chain([digest]).find_map(revoked) {
            return settled(failure(
                request,
                Problem::refused(format!("it is revoked: {reason}")),
            ));
        }
        let requirements = match policy.need(repository) {
            Need::Approval(requirements)
                if requirements.needs_approval() || image.digest().is_none() =>
            {
                requirements
            }
            _ => return settled(Status::Skipped),
        };
        let pin = self.pin(
            policy,
            &Reference::new(repository.clone(), found.tag.clone(), None),
        );
        if let Some(pin) = pin.filter(|pin| {
            *pin != digest && self.run.purpose == Purpose::Verify && admits_tags(policy, repository)
        }) {
            let why = format!(
                "its tag has moved from {pin}, and the cluster still admits the tag. Approve it again, or revoke that digest"
            );
            return settled(failure(request, Problem::refused(why)));
        }

        let hash = requirements.hash();
        let entries = self.store.entries(policy, repository, digest);
        let is_approved = entries.iter().any(|entry| entry.requirements == hash);
        let is_recorded = is_approved
            && (found.tag.is_none() || pin == Some(digest))
            && found
                .via
                .iter()
                .all(|index| entries.iter().any(|entry| entry.via.contains(index)));
        if is_recorded && !self.run.verifies_approved() {
            return settled(Status::Unchanged);
        }
        let gate = Gate {
            store: self.store,
            trusted: &self.trusted,
            now: self.run.context.now,
        };
        for promotion in promotion::required(&requirements).filter(|_| !is_approved) {
            if let Some(problem) = gate.objection(promotion, repository, digest)? {
                return settled(not_promoted(request, problem));
            }
        }

        let destination = self
            .destinations
            .get(&policy.id)
            .and_then(|place| place.as_ref().ok());
        let own_entry = destination.and_then(|place| {
            self.store
                .contents(*place)?
                .get(&policy.name, repository, digest)
        });
        let inherited = if is_recorded || destination.is_none() {
            entries
        } else {
            own_entry.into_iter().collect::<Vec<_>>()
        };
        let via = inherited
            .iter()
            .flat_map(|entry| &entry.via)
            .chain(&found.via)
            .cloned()
            .collect();
        let is_lock = matches!(destination, Some(ApprovalLocation::Lock(_)));
        let vouched_for = own_entry
            .filter(|entry| is_lock && entry.requirements == hash && !self.run.verifies_approved());
        Ok(Step::Verify(Box::new(Pending {
            case: Case {
                policy,
                requirements,
                repository: repository.clone(),
                digest: digest.clone(),
                via,
            },
            vouched_for: vouched_for.map(|entry| entry.evidence.clone()),
            found,
            is_recorded,
        })))
    }

    fn entry(&self, image: Pending<'_>, evidence: BTreeSet<Signed>) -> Entry {
        let Pending { found, case, .. } = image;
        let now = self.run.context.now;
        Entry {
            policy: case.policy.name.clone(),
            requirements: case.requirements.hash(),
            repository: case.repository,
            digest: case.digest,
            tags: found.tag.into_iter().collect(),
            via: case.via,
            children: None,
            platform: found.platform,
            evidence,
            // Finer than a second, so that `prune` can tell quick releases apart.
            verified: now.round(Unit::Millisecond).unwrap_or(now),
        }
    }
}

pub(super) fn failure(request: &ImageRequest<'_>, problem: Problem) -> Status {
    if request.is_optional {
        Status::Warned(problem)
    } else {
        Status::Failed(problem)
    }
}

pub(super) fn not_promoted(request: &ImageRequest<'_>, problem: Problem) -> Status {
    if request.is_optional {
        Status::Warned(problem)
    } else {
        Status::NotPromoted(problem)
    }
}
