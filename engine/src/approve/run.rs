//! Resolves and verifies the requested images, and works out their approvals.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Unit;
use preclear_model::image::Digest;
use preclear_model::lock::{Entry, Signed};
use preclear_model::policy::Need;
use preclear_verifier::{Problem, Resolved, Verified};

use super::Lookup;
use super::lookup::{Case, Name, Registries};
pub(super) use super::recheck::Recheck;
use super::report::{Report, Status};
use super::requests::{ImageRequest, Requests};
use crate::policies::PolicyId;
use crate::store::{Drafts, LockId};
use crate::{Context, Diagnostic, LoadedPolicy, Result, TrustedApprovals};

pub(super) struct Run<'run> {
    pub lookup: &'run Lookup,
    /// Check the evidence of what is already approved, too.
    pub verifies_approved: bool,
    /// For each policy, the lock that takes its new approvals. That there is none is an error only
    /// if the policy turns out to have something new.
    pub destinations: &'run BTreeMap<PolicyId, Result<LockId, Diagnostic>>,
    pub context: &'run Context<'run>,
}

impl Run<'_> {
    /// Checks the old approvals again and then the requests. Returns the approvals that are new.
    pub(super) fn carry_out<'a>(
        &self,
        drafts: &mut Drafts<'a>,
        recheck: &Recheck,
        requests: &Requests<'a>,
        report: &mut Report,
    ) -> Result<Vec<(&'a LoadedPolicy, Entry)>> {
        let mut claims = Vec::new();
        for file in drafts.locks.iter() {
            claims.extend(file.claims()?);
        }
        let claimed = claims.iter().flat_map(|lock| lock.entries()).map(|entry| &entry.repository);
        let tagged =
            requests.iter().map(|request| &request.image).filter(|image| image.tag().is_some());
        let repositories: Vec<_> = tagged.map(|image| image.repository()).chain(claimed).collect();
        let registries = Registries::open(&self.lookup.access, &repositories, self.context)?;

        recheck.carry_out(&registries, drafts, report, self.context)?;
        let approver = Approving { run: self, drafts, trusted: drafts.approvals() };
        let approved = approver.all(&registries, requests, report);
        report.warnings.extend(registries.close()?);
        Ok(approved)
    }
}

struct Approving<'a, 'run> {
    run: &'run Run<'run>,
    drafts: &'run Drafts<'a>,
    trusted: TrustedApprovals<'a>,
}

/// What is known of an image once its tag has been resolved.
enum Located<'a, 'run> {
    /// Its evidence decides.
    ToVerify(Pending<'a, 'run>),
    Settled {
        digest: Option<Digest>,
        status: Status,
    },
}

struct Pending<'a, 'run> {
    request: &'run ImageRequest<'a>,
    case: Case<'a>,
    /// The index that it was just chosen from.
    chosen_from: Option<Digest>,
    /// Whether the approvals already say all that a new one would.
    is_recorded: bool,
    /// The evidence on which the lock that will be signed already approves it. What another lock
    /// says is never copied: this approver would be signing for something that they never saw.
    vouched_for: Option<BTreeSet<Signed>>,
}

impl<'a, 'run> Approving<'a, 'run> {
    fn all(
        &self,
        registries: &Registries<'_>,
        requests: &'run Requests<'a>,
        report: &mut Report,
    ) -> Vec<(&'a LoadedPolicy, Entry)> {
        let resolved = registries.resolve(self.names(requests));
        let mut pending = Vec::new();
        for request in requests.iter() {
            match self.locate(request, resolved.get(&name(request))) {
                Located::ToVerify(image) => pending.push(image),
                Located::Settled { digest, status } => {
                    report.add(request.subject.with_digest(digest.as_ref()), status)
                }
            }
        }
        let due: Vec<_> = pending
            .iter()
            .filter(|image| image.vouched_for.is_none())
            .map(|image| &image.case)
            .collect();
        let mut answers = registries.verify(&due).into_iter();
        let mut approved = Vec::new();
        for image in &pending {
            let answer = match &image.vouched_for {
                Some(evidence) => Ok(evidence.clone()),
                None => answers
                    .next()
                    .unwrap_or_else(|| Err(Problem::unknown("it was not checked")))
                    .map(Verified::into_evidence),
            };
            let status = match answer {
                Err(problem) => failure(image.request, problem),
                Ok(evidence) if image.is_recorded => Status::Verified(evidence),
                Ok(evidence) => {
                    approved.push((image.request.policy, self.entry(image, evidence.clone())));
                    Status::Approved(evidence)
                }
            };
            report.add(image.request.subject.with_digest(Some(&image.case.digest)), status);
        }
        approved
    }

    /// What needs resolving, each with the digests that would leave every policy as it is.
    fn names(&self, requests: &Requests<'a>) -> BTreeMap<Name, Vec<Digest>> {
        let mut names = BTreeMap::new();
        for request in requests.iter() {
            if request.image.digest().is_some() && request.platform.is_none() {
                continue;
            }
            let known = self.known_answers(request);
            let shared: &mut Vec<_> = names.entry(name(request)).or_insert_with(|| known.clone());
            shared.retain(|digest| known.contains(digest));
        }
        names
    }

    /// What a tag pointed to when it was approved.
    fn known_answers(&self, request: &ImageRequest<'_>) -> Vec<Digest> {
        let Some(pin) = self.pin(request).filter(|_| !self.run.verifies_approved) else {
            return Vec::new();
        };
        let platform = request.platform.as_ref().map(ToString::to_string);
        let entries = self.drafts.entries(request.policy, request.image.repository(), pin);
        let alike = entries.into_iter().filter(|entry| entry.platform == platform);
        match platform {
            Some(_) => alike.flat_map(|entry| entry.via.iter().cloned()).collect(),
            None => alike.map(|entry| entry.digest.clone()).collect(),
        }
    }

    /// Where the approvals say that a requested tag points.
    fn pin(&self, request: &ImageRequest<'_>) -> Option<&Digest> {
        self.trusted.of(request.policy)?.resolve(request.image.repository(), request.image.tag()?)
    }

    fn locate(
        &self,
        request: &'run ImageRequest<'a>,
        resolved: Option<&Result<Resolved, Problem>>,
    ) -> Located<'a, 'run> {
        let settled =
            |digest: Option<&Digest>, status| Located::Settled { digest: digest.cloned(), status };
        let (digest, chosen_from) = match (resolved, request.image.digest()) {
            (Some(Ok(Resolved::Found { digest, via })), _) => (digest, via.as_ref()),
            (Some(Ok(Resolved::Unchanged)), _) => {
                return settled(self.pin(request), Status::Unchanged);
            }
            (Some(Err(problem)), _) => return settled(None, failure(request, problem.clone())),
            (None, Some(digest)) => (digest, None),
            (None, None) => {
                return settled(None, failure(request, Problem::unknown("it was not looked up")));
            }
        };
        let ImageRequest { policy, image, .. } = request;
        let revoked = |digest| self.trusted.of(policy)?.revoked().get(digest);
        if let Some(reason) = chosen_from.into_iter().chain([digest]).find_map(revoked) {
            return settled(
                Some(digest),
                failure(request, Problem::refused(format!("it is revoked: {reason}"))),
            );
        }
        let repository = image.repository();
        let requirements = match policy.need(repository) {
            Need::Lock(requirements)
                if requirements.needs_approval() || image.digest().is_none() =>
            {
                requirements
            }
            _ => return settled(Some(digest), Status::Skipped),
        };

        let hash = requirements.hash();
        let entries = self.drafts.entries(policy, repository, digest);
        let is_recorded = entries.iter().any(|entry| entry.requirements == hash)
            && (image.tag().is_none() || self.pin(request) == Some(digest))
            && chosen_from
                .is_none_or(|index| entries.iter().any(|entry| entry.via.contains(index)));
        if is_recorded && !self.run.verifies_approved {
            return settled(Some(digest), Status::Unchanged);
        }
        let own_entry = self.own_entry(policy, request, digest);
        let inherited = if is_recorded || self.run.destinations.is_empty() {
            entries
        } else {
            Vec::from_iter(own_entry)
        };
        let via =
            inherited.iter().flat_map(|entry| &entry.via).chain(chosen_from).cloned().collect();
        let vouched_for =
            own_entry.filter(|entry| entry.requirements == hash && !self.run.verifies_approved);
        Located::ToVerify(Pending {
            request,
            case: Case {
                policy,
                requirements,
                repository: repository.clone(),
                digest: digest.clone(),
                via,
            },
            chosen_from: chosen_from.cloned(),
            is_recorded,
            vouched_for: vouched_for.map(|entry| entry.evidence.clone()),
        })
    }

    /// The entry that a digest has in the lock that this run writes.
    fn own_entry(
        &self,
        policy: &LoadedPolicy,
        request: &ImageRequest<'_>,
        digest: &Digest,
    ) -> Option<&Entry> {
        let lock = self.run.destinations.get(&policy.id)?.as_ref().ok()?;
        self.drafts.get(*lock)?.get(&policy.name, request.image.repository(), digest)
    }

    fn entry(&self, image: &Pending<'_, '_>, evidence: BTreeSet<Signed>) -> Entry {
        let Pending { request, case, chosen_from, .. } = image;
        let platform = request.platform.as_ref().filter(|_| chosen_from.is_some());
        let now = self.run.context.now;
        Entry {
            policy: request.policy.name.clone(),
            repository: case.repository.clone(),
            digest: case.digest.clone(),
            tags: request.image.tag().cloned().into_iter().collect(),
            via: case.via.clone(),
            platform: platform.map(ToString::to_string),
            evidence,
            // Finer than a second, so that `prune` can tell quick releases apart.
            verified: now.round(Unit::Millisecond).unwrap_or(now),
            requirements: case.requirements.hash(),
        }
    }
}

fn name(request: &ImageRequest<'_>) -> Name {
    (request.image.clone(), request.platform.clone())
}

fn failure(request: &ImageRequest<'_>, problem: Problem) -> Status {
    if request.is_optional { Status::Warned(problem) } else { Status::Failed(problem) }
}
