//! Decides what to look up for an image, under each policy.

use preclear_model::Location;
use preclear_model::image::{Reference, Repository};
use preclear_model::policy::{Admit, Decision, Lookup, Need, Policy, Refusal, Unmatched, Verdict};

use super::{Intent, Planner, beyond_approval};
use crate::LoadedPolicy;
use crate::release::state::Pins;
use crate::release::survey::ImageUse;

/// One image to look up under one policy.
#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub policy: &'a LoadedPolicy,
    /// In the normal spelling. It has both a tag and a digest only if the tag is claimed.
    pub image: Reference,
    pub claim: TagClaim,
    /// An exception or the policy's mode admits it for now, so a failure is only a warning.
    pub is_optional: bool,
    /// A digest in a manifest is what will run, so no platform is chosen from it.
    pub takes_platform: bool,
    /// The image as it is written, and where.
    pub text: String,
    pub location: Option<Location>,
}

/// What to make of the tag that stands beside a digest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TagClaim {
    None,
    /// It is recorded if the registry says that it points there.
    Hint,
    /// The digest was another repository's, so it gives way to the one that the tag has here.
    Followed,
    /// Nothing else says that the two belong together, so the registry must not say otherwise.
    Required,
}

/// What one policy makes of one image.
pub(crate) enum Step<'a> {
    LookUp(Request<'a>),
    /// The approvals say all that is needed already.
    Settled(Request<'a>),
    /// No approval could get it admitted, for this reason.
    Refused(Request<'a>, String),
    /// Its rules ask for no digest.
    Unneeded(Request<'a>),
}

impl<'a> Request<'a> {
    pub(crate) fn new(
        policy: &'a LoadedPolicy,
        image: &Reference,
        location: Option<Location>,
    ) -> Self {
        Self {
            policy,
            image: image.normal(),
            claim: TagClaim::None,
            is_optional: false,
            takes_platform: true,
            text: image.to_string(),
            location,
        }
    }
}

impl<'a> Planner<'a, '_> {
    pub(crate) fn steps(&self, used: &ImageUse<'a>, earlier: Option<&Pins>) -> Vec<Step<'a>> {
        let intent = self.intent(used, earlier);
        let mut steps = Vec::new();
        for &policy in &used.policies {
            let is_demanding = !matches!(used.lookup(policy), Lookup::Skip);
            let image = Self::wanted(used, if is_demanding { intent } else { Intent::Digest });
            if let Some(step) = self.step_of_copy(policy, used, &image) {
                steps.push(step);
                continue;
            }
            let decision = self.decide(policy, used, &image, self.now);
            let verdict = policy.verdict(&decision);
            let mut request = Request {
                text: used.text.clone(),
                takes_platform: image.digest().is_none(),
                is_optional: matches!(decision, Decision::Excepted(_)),
                ..Request::new(policy, &image, Some(used.location.clone()))
            };

            // A revoked image's tag may point to a sound one by now, and only the registry can tell.
            let is_old = earlier.is_some_and(|earlier| earlier.has_now(&image));
            let may_have_moved = matches!(decision, Decision::Revoked { .. })
                && image.digest().is_none()
                && is_demanding
                && !is_old;
            if let Some(why) = beyond_approval(policy, &decision).filter(|_| !may_have_moved) {
                request.is_optional = verdict != Verdict::Deny;
                if verdict != Verdict::Admit {
                    steps.push(Step::Refused(request.clone(), why));
                }
                if verdict == Verdict::Deny || matches!(decision, Decision::Revoked { .. }) {
                    continue;
                }
            }
            if is_demanding {
                steps.push(self.step(request, used, earlier));
            }
        }
        steps
    }

    /// Under a mirror's prefix, a digest that has a record for the original stands or falls with that.
    fn step_of_copy(
        &self,
        policy: &'a LoadedPolicy,
        used: &ImageUse<'a>,
        image: &Reference,
    ) -> Option<Step<'a>> {
        let (original, digest) = (policy.mirrors.original(image)?, image.digest()?);
        let approvals = self.trusted.of(policy);
        let decision = self.decide(policy, used, image, self.now);
        let mut request = Request {
            text: used.text.clone(),
            takes_platform: false,
            is_optional: policy.verdict(&decision) != Verdict::Deny,
            ..Request::new(policy, &original, Some(used.location.clone()))
        };
        if approvals.approves(original.repository(), digest) {
            return Some(match beyond_approval(policy, &decision) {
                Some(why) => Step::Refused(request, why),
                None => Step::Settled(request),
            });
        }
        let is_stale = approvals
            .stale()
            .iter()
            .any(|entry| entry.image() == request.image);
        if !is_stale || used.originals().next().is_none() {
            return None;
        }
        request.is_optional = matches!(decision, Decision::Excepted(_));
        Some(Step::LookUp(request))
    }

    fn step(
        &self,
        mut request: Request<'a>,
        used: &ImageUse<'a>,
        earlier: Option<&Pins>,
    ) -> Step<'a> {
        let (policy, repository) = (request.policy, used.image.repository());
        let Some(digest) = request.image.digest() else {
            // A tag that stays bare, as an operator's may, keeps the digest that it was approved with.
            let is_old = earlier.is_some_and(|earlier| earlier.has_now(&request.image));
            return if is_old && self.is_settled(&request) {
                Step::Settled(request)
            } else {
                Step::LookUp(request)
            };
        };

        let had_the_tag = earlier
            .is_some_and(|earlier| earlier.now().any(|image| image.tag() == used.image.tag()));
        let is_recorded = self
            .trusted
            .of(policy)
            .recorded(repository, digest)
            .is_some();
        let is_vouched_for =
            had_the_tag || is_recorded || !self.known_tags(used, earlier).is_empty();
        let claim = match used.image.tag() {
            None => TagClaim::None,
            Some(_) if used.has_moved => TagClaim::Followed,
            Some(_) if is_vouched_for || !used.may_pin => TagClaim::Hint,
            Some(_) => TagClaim::Required,
        };
        // Under `admit: pinned` a digest needs no registry, but for once, when a source takes it.
        let must_ask = claim >= TagClaim::Followed && earlier.is_some();
        if self.is_settled(&request) && !must_ask {
            return Step::Settled(request);
        }
        request.image = used.identity();
        request.claim = claim;
        Step::LookUp(request)
    }

    /// Whether the approvals are enough to admit a request's image, with no registry.
    pub(crate) fn is_settled(&self, request: &Request<'a>) -> bool {
        let (approvals, repository) = (self.trusted.of(request.policy), request.image.repository());
        match (request.image.digest(), request.policy.need(repository)) {
            (Some(digest), Need::Approval(wanted)) if wanted.needs_approval() => {
                approvals.approves(repository, digest)
            }
            (Some(_), _) => true,
            (None, _) => request
                .image
                .tag()
                .is_some_and(|tag| approvals.resolve(repository, tag).is_some()),
        }
    }

    /// An image that is named goes to each policy that has a use for an approval of it, and is
    /// refused only if no policy admits it.
    pub(crate) fn steps_by_name(
        &self,
        image: &Reference,
        location: Option<&Location>,
    ) -> Vec<Step<'a>> {
        let (mut wanted, mut unneeded, mut refused) = (Vec::new(), Vec::new(), Vec::new());
        for (policy, approvals) in self.trusted.loaded() {
            let image = &policy.judged_as(image, approvals);
            let request = Request::new(policy, image, location.cloned());
            let objection = self.objection_everywhere(policy, image);
            if let Some(why) = objection.and_then(|decision| beyond_approval(policy, &decision)) {
                refused.push(Step::Refused(request, why));
            } else if matches!(policy.need(image.repository()), Need::Approval(_)) {
                wanted.push(Step::LookUp(request));
            } else {
                unneeded.push(Step::Unneeded(request));
            }
        }
        [wanted, unneeded, refused]
            .into_iter()
            .find(|steps| !steps.is_empty())
            .unwrap_or_default()
    }

    /// What a policy has against an image in every namespace, leaving exceptions aside.
    fn objection_everywhere<'s>(
        &'s self,
        policy: &'a LoadedPolicy,
        image: &Reference,
    ) -> Option<Decision<'s>> {
        let revoked = image
            .digest()
            .and_then(|digest| self.trusted.of(policy).revoked().get(digest));
        let tag = image.effective_tag();
        let mut rules = policy.rules_for(image.repository()).into_iter();
        let forbids_tag = rules.find(|rule| tag.iter().any(|tag| !rule.permits_tag(tag)));
        match (revoked, policy.need(image.repository()), forbids_tag) {
            (Some(reason), ..) => Some(Decision::Revoked { reason }),
            (_, Need::Never(rule), _) => Some(Decision::Refused(rule, Refusal::Never)),
            (_, _, Some(rule)) => Some(Decision::Refused(rule, Refusal::Tag)),
            (_, Need::Unmatched, _) if policy.unmatched == Unmatched::Deny => {
                Some(Decision::Unmatched)
            }
            _ => None,
        }
    }

    /// Each tag that an `approved-tag` rule admits bare, which must not have moved.
    pub(crate) fn steps_of_admitted_tags(&self) -> Vec<Step<'a>> {
        let mut steps = Vec::new();
        for (policy, approvals) in self.trusted.loaded() {
            for (repository, tag, _) in approvals.pins() {
                if admits_tags(policy, repository) {
                    let image = Reference::new(repository.clone(), Some(tag.clone()), None);
                    steps.push(Step::LookUp(Request::new(policy, &image, None)));
                }
            }
        }
        steps
    }
}

/// Whether a rule admits a repository's approved tags without their digest.
pub(crate) fn admits_tags(policy: &Policy, repository: &Repository) -> bool {
    let rules = policy.rules_for(repository);
    rules.iter().any(|rule| rule.admit == Admit::ApprovedTag)
}
