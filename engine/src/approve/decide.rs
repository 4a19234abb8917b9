//! Finds each requested image's digest, verifies it, and works out its approval.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Unit;
use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::lock::{Entry, Signed};
use preclear_model::policy::{Ground, Need};
use preclear_verifier::{Problem, Resolved};

use super::lookup::{Case, Name, Registries};
use super::report::{Report, Status};
use super::requests::{ImageRequest, admits_tags};
use super::run::{Purpose, Run};
use crate::policies::PolicyId;
use crate::promotion::{self, Gate};
use crate::store::{Place, Store};
use crate::{Code, Diagnostic, LoadedPolicy, Result, TrustedApprovals};

pub(super) struct Decider<'a, 'run> {
    pub run: &'run Run<'run>,
    pub store: &'run Store<'a>,
    pub trusted: TrustedApprovals<'a>,
    pub destinations: &'run BTreeMap<PolicyId, Result<Place, Diagnostic>>,
}

pub(super) struct NewApproval<'a> {
    pub policy: &'a LoadedPolicy,
    pub entry: Entry,
    pub grounds: BTreeSet<Ground>,
}

/// What a requested name stands for.
struct Found {
    digest: Digest,
    /// The tag that is known to point there.
    tag: Option<Tag>,
    /// The indexes that it was just chosen from, and for which platform.
    via: BTreeSet<Digest>,
    platform: Option<String>,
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

type Answers = BTreeMap<Name, Result<Resolved, Problem>>;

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
            match self.first_step(request, &answers, &mut report.warnings)? {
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

    /// What to ask the registries, each with the digests that would leave every policy as it is.
    fn names(&self, requests: &[&ImageRequest<'a>]) -> BTreeMap<Name, Vec<Digest>> {
        let mut names = BTreeMap::new();
        for request in requests {
            let is_promoted =
                !promotion::required_of(request.policy, request.image.repository()).is_empty();
            if let Some(tag) = request.claimed_tag.as_ref().filter(|_| !is_promoted) {
                names.insert(self.claimed_name(request, tag), Vec::new());
            }
            let needs_lookup = match request.image.digest() {
                Some(_) => request.platform.is_some(),
                None => !is_promoted,
            };
            if needs_lookup {
                let known = self.known_answers(request);
                let shared: &mut Vec<_> =
                    names.entry(name(request)).or_insert_with(|| known.clone());
                shared.retain(|digest| known.contains(digest));
            }
        }
        names
    }

    fn claimed_name(&self, request: &ImageRequest<'_>, tag: &Tag) -> Name {
        (
            Reference::new(request.image.repository().clone(), Some(tag.clone()), None),
            self.run.lookup.platform.clone(),
        )
    }

    /// What a tag pointed to when it was approved.
    fn known_answers(&self, request: &ImageRequest<'_>) -> Vec<Digest> {
        let pin = self
            .pin(request.policy, &request.image)
            .filter(|_| !self.run.verifies_approved());
        let platform = request.platform.as_ref().map(ToString::to_string);
        let entries = pin.into_iter().flat_map(|pin| {
            self.store
                .entries(request.policy, request.image.repository(), pin)
        });
        let alike = entries.filter(|entry| entry.platform == platform);
        match platform {
            Some(_) => alike.flat_map(|entry| entry.via.iter().cloned()).collect(),
            None => alike.map(|entry| entry.digest.clone()).collect(),
        }
    }

    /// Where a policy's approvals say that an image's tag points.
    fn pin(&self, policy: &LoadedPolicy, image: &Reference) -> Option<&Digest> {
        self.trusted
            .of(policy)?
            .resolve(image.repository(), image.tag()?)
    }

    fn first_step(
        &self,
        request: &ImageRequest<'a>,
        answers: &Answers,
        warnings: &mut Vec<Diagnostic>,
    ) -> Result<Step<'a>> {
        let ImageRequest { policy, image, .. } = request;
        let failed = |problem| Ok(Step::Settled(None, failure(request, problem)));
        let promotions = promotion::required_of(policy, image.repository());
        let answer = answers
            .get(&name(request))
            .filter(|_| promotions.is_empty() || image.digest().is_some());
        let mut found = match (answer, promotions.first(), image.digest()) {
            (Some(Ok(Resolved::Found { digest, via })), ..) => {
                let platform = request
                    .platform
                    .as_ref()
                    .filter(|_| via.is_some())
                    .map(ToString::to_string);
                Found {
                    digest: digest.clone(),
                    tag: image.tag().cloned(),
                    via: via.iter().cloned().collect(),
                    platform,
                }
            }
            (Some(Ok(Resolved::Unchanged)), ..) => {
                return Ok(Step::Settled(
                    self.pin(policy, image).cloned(),
                    Status::Unchanged,
                ));
            }
            (Some(Err(problem)), ..) => return failed(problem.clone()),
            (None, Some(promotion), _) => {
                let source = promotion::source(promotion, self.store.policies)?;
                match self.promoted(request, source) {
                    Some(found) => found,
                    None => {
                        let why = format!(
                            "it cannot be promoted, since policy {:?} has not approved this tag",
                            source.name
                        );
                        return Ok(Step::Settled(
                            None,
                            not_promoted(request, Problem::refused(why)),
                        ));
                    }
                }
            }
            (None, None, Some(digest)) => Found {
                digest: digest.clone(),
                tag: None,
                via: BTreeSet::new(),
                platform: None,
            },
            (None, None, None) => return failed(Problem::unknown("it was not looked up")),
        };
        // A tag that cannot be looked up says nothing against the digest, which is what runs.
        if let Some(tag) = request
            .claimed_tag
            .as_ref()
            .filter(|_| promotions.is_empty())
            && let Some(Ok(Resolved::Found { digest, via })) =
                answers.get(&self.claimed_name(request, tag))
        {
            if *digest == found.digest {
                found.tag = Some(tag.clone());
                found.via.extend(via.clone());
                found.platform = via
                    .as_ref()
                    .and(self.run.lookup.platform.as_ref())
                    .map(ToString::to_string);
            } else {
                let message = format!(
                    "{}:{tag} points to {digest}, not to the {} that is written",
                    image.repository(),
                    found.digest
                );
                let help = format!(
                    "the digest is what runs. To release what {tag} points to, remove the digest"
                );
                warnings.push(
                    request
                        .subject
                        .locate(Diagnostic::warning(Code::TagMismatch, message).help(help)),
                );
            }
        }
        self.second_step(request, found)
    }

    /// A tag takes the digest that it has under the policy that it is promoted from, whatever the
    /// registry says now. Once that policy has pruned it, the digest that was promoted stays.
    fn promoted(&self, request: &ImageRequest<'_>, source: &LoadedPolicy) -> Option<Found> {
        let ImageRequest {
            policy,
            image,
            claimed_tag,
            ..
        } = request;
        let repository = image.repository();
        let digest = image
            .digest()
            .or_else(|| self.pin(source, image))
            .or_else(|| self.pin(policy, image))?;
        let is_known = |tag: &Tag| self.store.tags_of(repository, digest).contains(tag);
        let entries = self.store.entries(source, repository, digest);
        Some(Found {
            digest: digest.clone(),
            tag: image
                .tag()
                .cloned()
                .or_else(|| claimed_tag.clone().filter(is_known)),
            via: entries
                .iter()
                .flat_map(|entry| entry.via.iter().cloned())
                .collect(),
            platform: entries.iter().find_map(|entry| entry.platform.clone()),
        })
    }

    fn second_step(&self, request: &ImageRequest<'a>, found: Found) -> Result<Step<'a>> {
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
            Need::Lock(requirements)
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
            Vec::from_iter(own_entry)
        };
        let via = inherited
            .iter()
            .flat_map(|entry| &entry.via)
            .chain(&found.via)
            .cloned()
            .collect();
        let is_lock = matches!(destination, Some(Place::Lock(_)));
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
            platform: found.platform,
            evidence,
            // Finer than a second, so that `prune` can tell quick releases apart.
            verified: now.round(Unit::Millisecond).unwrap_or(now),
        }
    }
}

fn name(request: &ImageRequest<'_>) -> Name {
    (request.image.clone(), request.platform.clone())
}

fn failure(request: &ImageRequest<'_>, problem: Problem) -> Status {
    if request.is_optional {
        Status::Warned(problem)
    } else {
        Status::Failed(problem)
    }
}

fn not_promoted(request: &ImageRequest<'_>, problem: Problem) -> Status {
    if request.is_optional {
        Status::Warned(problem)
    } else {
        Status::NotPromoted(problem)
    }
}
