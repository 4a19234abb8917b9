//! Verifies each requested image, and works out its record.

use preclear_model::approval::Entry;
use preclear_model::policy::Need;
use preclear_verifier::Problem;

use super::lookup::{Case, Registries};
use super::report::{Report, Status, Subject};
use super::resolve::{Found, Resolver};
use super::{Purpose, Verification};
use crate::approvals::{Record, promotion};
use crate::release::plan::{Request, Resolved, admits_tags};
use crate::{Code, LoadedPolicy, Result, TrustedApprovals};

pub(super) struct Approver<'a, 'run> {
    pub run: &'run Verification<'run>,
    pub trusted: TrustedApprovals<'a>,
}

/// What is known of an image before its evidence is read.
enum Prospect<'a> {
    Settled(Status),
    /// The approvals already say all that a new record would.
    VerifyAgain(Case<'a>),
    Approve(Case<'a>),
}

impl<'a> Approver<'a, '_> {
    /// Gives the records that are new, and adds the digest of each image that passes to `resolved`.
    pub(super) fn approve(
        &self,
        requests: &[&Request<'a>],
        registries: &Registries<'_>,
        report: &mut Report,
        resolved: &mut Resolved,
    ) -> Result<Vec<(&'a LoadedPolicy, Record)>> {
        let resolver = Resolver {
            trusted: &self.trusted,
            platform: self.run.lookup.platform.as_ref(),
            sees_tags_move: self.run.purpose == Purpose::Verify,
            reads_approved: self.run.verifies_approved(),
        };
        let answers = registries.resolve(resolver.questions(requests));
        let mut prospects = Vec::new();
        for &request in requests {
            match resolver.resolve(request, &answers, &mut report.warnings)? {
                Ok(found) => prospects.push((request, self.prospect(request, &found)?, found)),
                Err(status) => report.add(Subject::of(request, None), status),
            }
        }

        let cases = prospects
            .iter()
            .filter_map(|(_, prospect, _)| match prospect {
                Prospect::VerifyAgain(case) | Prospect::Approve(case) => Some(case),
                Prospect::Settled(_) => None,
            });
        let mut verdicts = registries.verify(&cases.collect::<Vec<_>>()).into_iter();
        let mut next_verdict = || {
            verdicts
                .next()
                .unwrap_or_else(|| Err(Problem::unknown("it was not checked")))
        };

        let mut records = Vec::new();
        for (request, prospect, found) in prospects {
            let status = match prospect {
                Prospect::Settled(status) => Ok(status),
                Prospect::VerifyAgain(_) => {
                    next_verdict().map(|verified| Status::Verified(verified.into_evidence()))
                }
                Prospect::Approve(case) => next_verdict().map(|verified| {
                    let record = case.record(self.entry(&case, &found), verified);
                    let evidence = record.entry.evidence.clone();
                    records.push((request.policy, record));
                    Status::Approved(evidence)
                }),
            };
            let status = status.unwrap_or_else(|problem| Status::failed(request, problem));
            if status.passes() {
                resolved.insert(
                    (request.policy.id, request.image.clone()),
                    found.digest.clone(),
                );
            }
            report.add(Subject::of(request, Some(&found.digest)), status);
        }
        Ok(records)
    }

    fn prospect(&self, request: &Request<'a>, found: &Found) -> Result<Prospect<'a>> {
        let (policy, repository, digest) =
            (request.policy, request.image.repository(), &found.digest);
        let approvals = self.trusted.of(policy);
        let refused = |why| {
            Ok(Prospect::Settled(Status::failed(
                request,
                Problem::refused(why),
            )))
        };
        if let Some(reason) = found
            .via
            .iter()
            .chain([digest])
            .find_map(|digest| approvals.revoked().get(digest))
        {
            return refused(format!("it is revoked: {reason}"));
        }
        let requirements = match policy.need(repository) {
            Need::Approval(wanted)
                if wanted.needs_approval() || request.image.digest().is_none() =>
            {
                wanted
            }
            _ => return Ok(Prospect::Settled(Status::Skipped)),
        };

        let pin = found
            .tag
            .as_ref()
            .and_then(|tag| approvals.resolve(repository, tag));
        if let Some(pin) = pin.filter(|pin| *pin != digest)
            && self.run.purpose == Purpose::Verify
            && admits_tags(policy, repository)
        {
            return refused(format!(
                "its tag has moved from {pin}, and the cluster still admits the tag. Approve it again, or revoke that digest"
            ));
        }

        let recorded = approvals.recorded(repository, digest);
        let mut via = recorded
            .map(|recorded| recorded.entry.via.clone())
            .unwrap_or_default();
        let is_approved = recorded.is_some_and(|recorded| recorded.is_current);
        let is_recorded = is_approved
            && (found.tag.is_none() || pin == Some(digest))
            && found.via.is_subset(&via);
        if is_recorded && !self.run.verifies_approved() {
            return Ok(Prospect::Settled(Status::Unchanged));
        }

        for wanted in promotion::required(&requirements).filter(|_| !is_approved) {
            let source = self.trusted.promoting(wanted)?;
            if let Some(problem) =
                promotion::objection(wanted, source, repository, digest, self.run.context.now)
            {
                return Ok(Prospect::Settled(Status::failed_as(
                    Code::NotPromoted,
                    request,
                    problem,
                )));
            }
        }

        via.extend(found.via.iter().cloned());
        let case = Case {
            policy,
            requirements,
            repository: repository.clone(),
            digest: digest.clone(),
            via,
        };
        Ok(if is_recorded {
            Prospect::VerifyAgain(case)
        } else {
            Prospect::Approve(case)
        })
    }

    /// An approval that has no evidence yet.
    fn entry(&self, case: &Case<'_>, found: &Found) -> Entry {
        let now = self.run.context.now;
        Entry {
            policy: case.policy.name.clone(),
            requirements: case.requirements.hash(),
            repository: case.repository.clone(),
            digest: case.digest.clone(),
            tags: found.tag.iter().cloned().collect(),
            via: case.via.clone(),
            children: None,
            verified_for: [].into(),
            platform: found.platform.clone(),
            evidence: [].into(),
            // Finer than a second, so that retention can tell quick releases apart.
            verified: now.round(jiff::Unit::Millisecond).unwrap_or(now),
        }
    }
}
