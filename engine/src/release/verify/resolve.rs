//! Finds the digest that each requested image stands for.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::policy::{Need, Promotion};
use preclear_verifier::{Platform, Problem, ProblemKind, Resolved};

use super::lookup::{Name, name};
use super::report::Status;
use crate::approvals::promotion;
use crate::release::plan::{Request, TagClaim, admits_tags};
use crate::{Code, Finding, Result, TrustedApprovals};

/// What a requested name stands for.
pub(super) struct Found {
    pub digest: Digest,
    /// The tag that is known to point there.
    pub tag: Option<Tag>,
    /// The indexes that it was just chosen from, and for which platform.
    pub via: BTreeSet<Digest>,
    pub platform: Option<String>,
}

impl Found {
    fn new(
        digest: &Digest,
        tag: Option<&Tag>,
        via: Option<&Digest>,
        platform: Option<&Platform>,
    ) -> Self {
        Self {
            digest: digest.clone(),
            tag: tag.cloned(),
            via: via.into_iter().cloned().collect(),
            platform: via.and(platform).map(ToString::to_string),
        }
    }
}

type Answers = BTreeMap<Name, Result<Resolved, Problem>>;

pub(super) struct Resolver<'a, 'run> {
    pub trusted: &'run TrustedApprovals<'a>,
    pub platform: Option<&'run Platform>,
    /// Whether a tag that is admitted bare is asked of the registry, even under a promotion.
    pub sees_tags_move: bool,
    /// Whether a manifest is fetched even if its tag has not moved.
    pub reads_approved: bool,
}

impl<'a> Resolver<'a, '_> {
    /// What to ask the registries, each with the digests that would leave every policy as it is.
    pub(super) fn questions(&self, requests: &[&Request<'a>]) -> BTreeMap<Name, Vec<Digest>> {
        let mut questions = BTreeMap::new();
        for request in requests {
            if let Some(name) = self.question(request) {
                let known = self.known_answers(request, &name);
                let shared: &mut Vec<_> = questions.entry(name).or_insert_with(|| known.clone());
                shared.retain(|digest| known.contains(digest));
            }
        }
        questions
    }

    /// The tag to resolve, or the index to choose from, if the registry has a say.
    fn question(&self, request: &Request<'a>) -> Option<Name> {
        let image = &request.image;
        if image.tag().is_none() {
            let platform = self.platform.filter(|_| request.takes_platform)?;
            return Some((image.clone(), Some(platform.clone())));
        }
        if self.promotion_of_tag(request).is_some() {
            return None;
        }
        Some(name(
            request.policy,
            image.repository(),
            image.tag()?,
            self.platform,
        ))
    }

    /// The promotion that says where a tag points, in place of the registry.
    fn promotion_of_tag(&self, request: &Request<'a>) -> Option<&'a Promotion> {
        let repository = request.image.repository();
        if self.sees_tags_move && admits_tags(request.policy, repository) {
            return None;
        }
        promotion::required_of(request.policy, repository)
            .first()
            .copied()
    }

    /// Where a request's own policy says that its tag points.
    fn pin(&self, request: &Request<'a>) -> Option<&Digest> {
        self.trusted
            .of(request.policy)
            .resolve(request.image.repository(), request.image.tag()?)
    }

    /// What a tag pointed to when it was approved.
    fn known_answers(&self, request: &Request<'a>, (image, platform): &Name) -> Vec<Digest> {
        let pin = self
            .pin(request)
            .filter(|_| !self.reads_approved && request.claim == TagClaim::None);
        let recorded = pin.and_then(|pin| {
            self.trusted
                .of(request.policy)
                .recorded(image.repository(), pin)
        });
        match recorded.map(|recorded| &recorded.entry) {
            Some(entry) if entry.platform != platform.as_ref().map(ToString::to_string) => {
                Vec::new()
            }
            Some(entry) if platform.is_some() => entry.via.iter().cloned().collect(),
            Some(entry) => vec![entry.digest.clone()],
            None => Vec::new(),
        }
    }

    /// The inner error is the outcome of an image whose name leads nowhere.
    pub(super) fn resolve(
        &self,
        request: &Request<'a>,
        answers: &Answers,
        warnings: &mut Vec<Finding>,
    ) -> Result<Result<Found, Status>> {
        let image = &request.image;
        let question = self.question(request);
        if let (None, Some(promotion)) = (&question, self.promotion_of_tag(request)) {
            return self.promoted(request, promotion);
        }

        let unanswered = || Problem::unknown("it was not looked up");
        let platform = question
            .as_ref()
            .and_then(|(_, platform)| platform.as_ref());
        let answer = match question.as_ref().and_then(|question| answers.get(question)) {
            Some(Ok(Resolved::Found { digest, via })) => {
                Ok(Found::new(digest, image.tag(), via.as_ref(), platform))
            }
            Some(Ok(Resolved::Unchanged)) => self
                .pin(request)
                .map(|pin| Found::new(pin, image.tag(), None, None))
                .ok_or_else(unanswered),
            Some(Err(problem)) => Err(problem.clone()),
            None => image
                .digest()
                .map(|digest| Found::new(digest, None, None, None))
                .ok_or_else(unanswered),
        };
        Ok(
            match image.digest().filter(|_| request.claim != TagClaim::None) {
                Some(written) => judge_claim(request, written, answer, warnings),
                None => answer.map_err(|problem| Status::failed(request, problem)),
            },
        )
    }

    /// A tag takes the digest that it has under the policy that it is promoted from, whatever the
    /// registry says now. Once that policy has pruned it, the digest that was promoted stays.
    fn promoted(
        &self,
        request: &Request<'a>,
        promotion: &Promotion,
    ) -> Result<Result<Found, Status>> {
        let (source, image) = (self.trusted.promoting(promotion)?, &request.image);
        let of_tag = image
            .tag()
            .and_then(|tag| source.resolve(image.repository(), tag));
        let gives_way = request.claim == TagClaim::Followed && of_tag.is_some();
        let written = image.digest().filter(|_| !gives_way);
        let Some(digest) = written.or(of_tag).or(self.pin(request)) else {
            let why = format!(
                "it cannot be promoted, since policy {:?} has not approved this tag",
                promotion.policy
            );
            return Ok(Err(Status::failed_as(
                Code::NotPromoted,
                request,
                Problem::refused(why),
            )));
        };

        let mut found = Found::new(
            digest,
            image.tag().filter(|_| written.is_none()),
            None,
            None,
        );
        if let Some(recorded) = source.recorded(image.repository(), digest) {
            let claimed = image.tag().filter(|tag| recorded.known_as.contains(tag));
            found.tag = found.tag.or(claimed.cloned());
            found.via.clone_from(&recorded.entry.via);
            found.platform.clone_from(&recorded.entry.platform);
        }
        Ok(Ok(found))
    }
}

/// Takes the tag that is written beside a digest only if the registry says that it points there.
fn judge_claim(
    request: &Request<'_>,
    written: &Digest,
    answer: Result<Found, Problem>,
    warnings: &mut Vec<Finding>,
) -> Result<Found, Status> {
    let without_tag = Found::new(written, None, None, None);
    let found = match answer {
        Ok(found) if found.digest == *written => return Ok(found),
        Ok(found) if found.via.contains(written) => return Ok(without_tag),
        Ok(found) if request.claim == TagClaim::Followed => return Ok(found),
        Ok(found) => found,
        Err(problem)
            if problem.kind == ProblemKind::Unknown && request.claim >= TagClaim::Followed =>
        {
            // Under `admit: pinned`, a team need not be able to reach the registry at all.
            let need = request.policy.need(request.image.repository());
            return Err(match need {
                Need::Approval(wanted) if !wanted.needs_approval() => {
                    Status::Warned(Code::CouldNotVerify, problem)
                }
                _ => Status::failed(request, problem),
            });
        }
        // A tag that has gone says nothing against the digest.
        Err(_) => return Ok(without_tag),
    };

    let why = format!(
        "its tag points to {}, and the digest that is written is what would run",
        found.digest
    );
    let bare = Reference::new(
        request.image.repository().clone(),
        None,
        Some(written.clone()),
    );
    let help = format!("to release the tag, remove the digest. To keep the digest, write {bare}");
    if request.claim == TagClaim::Required {
        let mut problem = Problem::refused(why);
        problem.details.push(help);
        return Err(Status::failed_as(Code::TagMismatch, request, problem));
    }
    let warning =
        Finding::warning(Code::TagMismatch, format!("{}: {why}", request.image)).help(help);
    warnings.push(Finding {
        location: request.location.clone(),
        ..warning
    });
    Ok(without_tag)
}
