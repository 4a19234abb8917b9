//! Finds the digest that each requested image stands for.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::{Digest, Reference, Tag};
use preclear_model::policy::Promotion;
use preclear_verifier::{Problem, Resolved};

use super::decide::{Decider, failure, not_promoted};
use super::lookup::Name;
use super::report::Status;
use super::requests::{ImageRequest, admits_tags, platform_of_tag};
use super::run::Purpose;
use crate::approvals::promotion;
use crate::{Code, Finding, LoadedPolicy, Result};

/// What a requested name stands for.
pub(super) struct Found {
    pub digest: Digest,
    /// The tag that is known to point there.
    pub tag: Option<Tag>,
    /// The indexes that it was just chosen from, and for which platform.
    pub via: BTreeSet<Digest>,
    pub platform: Option<String>,
}

pub(super) enum Resolution {
    Found(Found),
    /// The name alone decides: nothing has changed, or it leads nowhere.
    Settled(Option<Digest>, Status),
}

type Answers = BTreeMap<Name, Result<Resolved, Problem>>;

impl<'a> Decider<'a, '_> {
    /// What to ask the registries, each with the digests that would leave every policy as it is.
    pub(super) fn names(&self, requests: &[&ImageRequest<'a>]) -> BTreeMap<Name, Vec<Digest>> {
        let mut names = BTreeMap::new();
        for request in requests {
            let is_promoted = self.promotion_of_tag(request).is_some();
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

    /// The promotion that says where a tag points, in place of the registry. A tag that is admitted
    /// bare runs what the registry has, so `verify` must ask there to see it move.
    fn promotion_of_tag<'p>(&self, request: &ImageRequest<'p>) -> Option<&'p Promotion> {
        let repository = request.image.repository();
        if self.run.purpose == Purpose::Verify && admits_tags(request.policy, repository) {
            return None;
        }
        promotion::required_of(request.policy, repository)
            .first()
            .copied()
    }

    fn claimed_name(&self, request: &ImageRequest<'_>, tag: &Tag) -> Name {
        let repository = request.image.repository();
        (
            Reference::new(repository.clone(), Some(tag.clone()), None),
            platform_of_tag(
                request.policy,
                repository,
                self.run.lookup.platform.as_ref(),
            ),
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
    pub(super) fn pin(&self, policy: &LoadedPolicy, image: &Reference) -> Option<&Digest> {
        self.trusted
            .of(policy)?
            .resolve(image.repository(), image.tag()?)
    }

    pub(super) fn resolve_digest(
        &self,
        request: &ImageRequest<'_>,
        answers: &Answers,
        warnings: &mut Vec<Finding>,
    ) -> Result<Resolution> {
        let ImageRequest { policy, image, .. } = request;
        let failed = |problem| Ok(Resolution::Settled(None, failure(request, problem)));
        let promotion = self.promotion_of_tag(request);
        let answer = answers
            .get(&name(request))
            .filter(|_| promotion.is_none() || image.digest().is_some());
        let mut found = match (answer, promotion, image.digest()) {
            (Some(Ok(Resolved::Found { digest, via })), ..) => {
                let platform = request.platform.as_ref().filter(|_| via.is_some());
                Found {
                    digest: digest.clone(),
                    tag: image.tag().cloned(),
                    via: via.iter().cloned().collect(),
                    platform: platform.map(ToString::to_string),
                }
            }
            (Some(Ok(Resolved::Unchanged)), ..) => {
                let digest = self.pin(policy, image).cloned();
                return Ok(Resolution::Settled(digest, Status::Unchanged));
            }
            (Some(Err(problem)), ..) => return failed(problem.clone()),
            (None, Some(promotion), _) => {
                let source = promotion::source(promotion, self.store.policies)?;
                let Some(found) = self.promoted(request, source) else {
                    let problem = Problem::refused(format!(
                        "it cannot be promoted, since policy {:?} has not approved this tag",
                        source.name
                    ));
                    return Ok(Resolution::Settled(None, not_promoted(request, problem)));
                };
                found
            }
            (None, None, Some(digest)) => Found {
                digest: digest.clone(),
                tag: None,
                via: BTreeSet::new(),
                platform: None,
            },
            (None, None, None) => return failed(Problem::unknown("it was not looked up")),
        };
        if promotion.is_none() {
            self.confirm_claimed_tag(request, answers, &mut found, warnings);
        }
        Ok(Resolution::Found(found))
    }

    /// Takes the tag that is written beside a digest only if the registry says that it points there.
    /// A tag that cannot be looked up says nothing against the digest, which is what runs.
    fn confirm_claimed_tag(
        &self,
        request: &ImageRequest<'_>,
        answers: &Answers,
        found: &mut Found,
        warnings: &mut Vec<Finding>,
    ) {
        let Some(tag) = &request.claimed_tag else {
            return;
        };
        let answer = answers.get(&self.claimed_name(request, tag));
        let Some(Ok(Resolved::Found { digest, via })) = answer else {
            return;
        };
        if *digest == found.digest {
            let platform = via.as_ref().and(self.run.lookup.platform.as_ref());
            found.tag = Some(tag.clone());
            found.via.extend(via.clone());
            found.platform = platform.map(ToString::to_string);
            return;
        }
        let message = format!(
            "{}:{tag} points to {digest}, not to the {} that is written",
            request.image.repository(),
            found.digest
        );
        let help =
            format!("the digest is what runs. To release what {tag} points to, remove the digest");
        let warning = Finding::warning(Code::TagMismatch, message).help(help);
        warnings.push(request.subject.locate(warning));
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
}

fn name(request: &ImageRequest<'_>) -> Name {
    (request.image.clone(), request.platform.clone())
}
