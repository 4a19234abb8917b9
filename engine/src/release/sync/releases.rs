//! Tells a release from an image that stays, and says what each must become.

use std::collections::BTreeMap;

use jiff::Timestamp;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Decision, Need, Refusal};
use preclear_verifier::Platform;

use super::history::{History, Pins};
use super::uses::ImageUse;
use crate::approvals::Store;
use crate::project::policies::PolicyId;
use crate::release::approve::{ImageRequest, Subject};
use crate::{Code, Finding, LoadedPolicy, TrustedApprovals};

pub(super) struct Releases<'a, 'run> {
    pub store: &'run Store<'a>,
    pub trusted: &'run TrustedApprovals<'a>,
    pub now: Timestamp,
}

/// One source's memory of an image's repository.
pub(super) fn remembered<'h>(
    history: &'h History,
    source: &str,
    found: &ImageUse<'_>,
) -> Option<&'h Pins> {
    history.get(found.image.repository(), source)
}

impl<'a> Releases<'a, '_> {
    /// The image that a source asks for: its tag alone, if it has no digest or has the digest of
    /// another tag. Whoever raises a tag and leaves the digest means to release that tag.
    pub(super) fn asked_for(&self, found: &ImageUse<'_>, pins: Option<&Pins>) -> Reference {
        let written = found.identity();
        let (Some(tag), Some(digest)) = (written.tag(), written.digest()) else {
            return written;
        };
        let mut known_as = self.store.tags_of(written.repository(), digest);
        let earlier = pins
            .into_iter()
            .flat_map(Pins::all)
            .filter(|earlier| earlier.digest() == Some(digest));
        known_as.extend(earlier.filter_map(Reference::tag));
        if found.may_pin && !known_as.is_empty() && !known_as.contains(tag) {
            Reference::new(written.repository().clone(), Some(tag.clone()), None)
        } else {
            written
        }
    }

    /// What must be looked up for an image. One that has not changed since the last run and is
    /// approved needs nothing, so a run costs what it releases.
    pub(super) fn requests(
        &self,
        found: &ImageUse<'a>,
        pins: Option<&Pins>,
        platform: Option<&Platform>,
        subject: impl Fn(&LoadedPolicy) -> Subject,
    ) -> Vec<ImageRequest<'a>> {
        let image = self.asked_for(found, pins);
        // A tag that stays bare, as an operator's may, keeps the digest that it was approved with.
        let is_new = pins.is_none_or(|pins| !pins.has_now(&image));
        let mut requests = Vec::new();
        for policy in found.demanding() {
            let is_due = !self.is_settled(policy, &image) || (is_new && image.digest().is_none());
            if !is_due {
                continue;
            }
            let is_optional = match self.decide(policy, found, &image) {
                // No approval would help, and the check will say why.
                None
                | Some(
                    Decision::Revoked { .. }
                    | Decision::Refused(_, Refusal::Never | Refusal::Namespace | Refusal::Tag),
                ) => continue,
                Some(decision) => matches!(decision, Decision::Excepted(_)),
            };
            let mut request = ImageRequest::new(
                policy,
                &image,
                platform.filter(|_| image.digest().is_none()),
                subject(policy),
            );
            request.claimed_tag = image.digest().and(image.tag()).cloned();
            request.is_optional = is_optional;
            requests.push(request);
        }
        requests
    }

    /// Whether a policy's approvals say all that is needed of an image, with no registry.
    pub(super) fn is_settled(&self, policy: &LoadedPolicy, image: &Reference) -> bool {
        let Some(approvals) = self.trusted.of(policy) else {
            return false;
        };
        let repository = image.repository();
        match (image.digest(), image.tag()) {
            (Some(digest), _) => {
                approvals.approves(repository, digest)
                    || !matches!(policy.need(repository), Need::Approval(requirements) if requirements.needs_approval())
            }
            (None, tag) => tag.is_some_and(|tag| approvals.resolve(repository, tag).is_some()),
        }
    }

    /// Whether an image's digest was approved under requirements that have changed since.
    pub(super) fn is_stale(&self, policy: &LoadedPolicy, image: &Reference) -> bool {
        let mut stale = self
            .trusted
            .of(policy)
            .into_iter()
            .flat_map(|approvals| approvals.stale());
        stale.any(|stale| {
            stale.entry.repository == *image.repository()
                && Some(&stale.entry.digest) == image.digest()
        })
    }

    /// The reference that an image must become, if it must change. `resolved` has what this run
    /// has looked up, which a policy with no approver keeps nowhere else.
    pub(super) fn pin(
        &self,
        found: &ImageUse<'a>,
        pins: Option<&Pins>,
        resolved: &BTreeMap<(PolicyId, Reference), Digest>,
    ) -> Result<Option<Reference>, Finding> {
        let asked_for = self.asked_for(found, pins);
        let Some(tag) = asked_for
            .tag()
            .filter(|_| found.may_pin && asked_for.digest().is_none())
        else {
            return Ok(None);
        };
        let mut digests = found.demanding().filter_map(|policy| {
            let approved = || {
                self.trusted
                    .of(policy)?
                    .resolve(asked_for.repository(), tag)
            };
            Some((
                &policy.name,
                resolved
                    .get(&(policy.id, asked_for.clone()))
                    .or_else(approved)?,
            ))
        });
        let Some((first, digest)) = digests.next() else {
            return self.leave_as_written(found, &asked_for);
        };
        if let Some((second, other)) = digests.find(|(_, other)| *other != digest) {
            let message = format!(
                "cannot pin {asked_for}: policy {first:?} has {digest} for it, and policy {second:?} has {other}"
            );
            let help = format!(
                "run `preclear approve --image {asked_for}`, or write the digest that is meant"
            );
            return Err(Finding::error(Code::CannotPin, message).help(help));
        }
        let pinned = found.image.pinned(digest.clone());
        // An exception for a tag does not cover it beside a digest, so pinning could end it.
        let ends_exception = found.policies.iter().any(|policy| {
            self.exception(policy, found, &found.image)
                .zip(self.decide(policy, found, &pinned))
                .is_some_and(|(before, after)| policy.verdict(&after) > policy.verdict(&before))
        });
        if ends_exception {
            return self.leave_as_written(found, &asked_for);
        }
        Ok(Some(pinned).filter(|pinned| *pinned != found.image))
    }

    /// An exception lets a tag go unpinned. But beside another tag's digest, the old image would
    /// stay for good while the release passed for done.
    fn leave_as_written(
        &self,
        found: &ImageUse<'a>,
        asked_for: &Reference,
    ) -> Result<Option<Reference>, Finding> {
        let is_excepted = |policy| self.exception(policy, found, asked_for).is_some();
        if found.image.digest().is_none() || !found.demanding().any(is_excepted) {
            return Ok(None);
        }
        let message = format!(
            "cannot pin {asked_for}, which only an exception admits, and the digest beside it is another tag's"
        );
        let help = "the digest is what runs. Remove it, to release the tag under the exception";
        Err(Finding::error(Code::CannotPin, message).help(help))
    }

    /// What a policy would say of an image in the place where another was found.
    fn decide<'p>(
        &'p self,
        policy: &'p LoadedPolicy,
        found: &ImageUse<'_>,
        image: &Reference,
    ) -> Option<Decision<'p>> {
        let approvals = self.trusted.of(policy)?;
        Some(policy.decide(&image.to_string(), found.setting(self.now), approvals))
    }

    /// The same, if it is an exception that admits the image.
    fn exception<'p>(
        &'p self,
        policy: &'p LoadedPolicy,
        found: &ImageUse<'_>,
        image: &Reference,
    ) -> Option<Decision<'p>> {
        self.decide(policy, found, image)
            .filter(|decision| matches!(decision, Decision::Excepted(_)))
    }
}
