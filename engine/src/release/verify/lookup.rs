//! Puts a run's questions to the verifier, each of them once, and reports how far it has got.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::approval::Entry;
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::{Ground, Requirements};
use preclear_verifier::{
    Access, Candidate, Demand, Held, Platform, Problem, Query, Resolved, Verified, Verifier,
};

use crate::approvals::Record;
use crate::approvals::promotion;
use crate::release::plan::admits_tags;
use crate::{Context, Finding, LoadedPolicy};

/// A tag to resolve, or an index from which to choose a platform.
pub(super) type Name = (Reference, Option<Platform>);

/// A tag that is admitted bare runs on every platform, so no child may be approved in its place.
pub(super) fn name(
    policy: &LoadedPolicy,
    repository: &Repository,
    tag: &Tag,
    platform: Option<&Platform>,
) -> Name {
    let platform = platform.filter(|_| !admits_tags(policy, repository));
    (
        Reference::new(repository.clone(), Some(tag.clone()), None),
        platform.cloned(),
    )
}

/// One digest to verify under one policy.
pub(super) struct Case<'a> {
    pub policy: &'a LoadedPolicy,
    pub requirements: Requirements<'a>,
    pub repository: Repository,
    pub digest: Digest,
    /// Indexes whose evidence counts too.
    pub via: BTreeSet<Digest>,
}

impl Case<'_> {
    /// The record of an entry, with what has been verified of it.
    pub(super) fn record(&self, mut entry: Entry, verified: Verified) -> Record {
        let grounds = verified.grounds().clone();
        entry.requirements = self.requirements.hash();
        entry.children = Some(verified.children().clone());
        entry.evidence = verified.into_evidence();
        entry
            .evidence
            .extend(promotion::required(&self.requirements).map(promotion::as_evidence));
        Record::new(entry, grounds)
    }
}

/// The registries or layouts of one run.
pub(super) struct Registries<'a> {
    verifier: Verifier,
    context: &'a Context<'a>,
}

impl<'a> Registries<'a> {
    /// `tagged` has the repositories of all the tags that will be resolved.
    pub(super) fn open(
        access: &Access,
        tagged: &[&Repository],
        context: &'a Context<'a>,
    ) -> Result<Self, Finding> {
        let mut access = access.clone();
        access.now = Some(context.now);
        let verifier = Verifier::open(&access, tagged)?;
        Ok(Self { verifier, context })
    }

    /// Resolves each name. Beside it stand the digests that would mean that nothing has changed.
    pub(super) fn resolve(
        &self,
        names: BTreeMap<Name, Vec<Digest>>,
    ) -> BTreeMap<Name, Result<Resolved, Problem>> {
        let queries: Vec<_> = names
            .into_iter()
            .map(|((image, platform), known)| Query {
                image,
                platform,
                known,
            })
            .collect();
        let answers = self.context.step("Resolving", queries.len(), |done| {
            self.verifier.resolve(&queries, done)
        });
        queries
            .into_iter()
            .map(|query| (query.image, query.platform))
            .zip(answers)
            .collect()
    }

    /// Answers in order. Cases with one digest share the evidence that is fetched for it.
    pub(super) fn verify(&self, cases: &[&Case<'_>]) -> Vec<Result<Verified, Problem>> {
        let mut groups: BTreeMap<_, Vec<(usize, &Case<'_>)>> = BTreeMap::new();
        for (position, case) in cases.iter().enumerate() {
            groups
                .entry((&case.repository, &case.digest, &case.via))
                .or_default()
                .push((position, case));
        }
        let mut candidates = Vec::new();
        for ((repository, digest, via), members) in &groups {
            let demands = members.iter().map(|(_, case)| Demand {
                trust: &case.policy.trust,
                requirements: &case.requirements,
            });
            candidates.push(Candidate {
                repository,
                digest,
                via: via.iter().collect(),
                demands: demands.collect(),
            });
        }
        let answers = self.context.step("Verifying", candidates.len(), |done| {
            self.verifier.verify(&candidates, done)
        });
        let positions = groups.values().flatten().map(|(position, _)| position);
        let in_order: BTreeMap<_, _> = positions.zip(answers.into_iter().flatten()).collect();
        in_order
            .into_values()
            .zip(cases)
            .map(|(answer, case)| unless_revoked(answer?, case.policy))
            .collect()
    }

    /// A refusal of a standing approval, unless what it rests on is gone from the whole registry.
    pub(super) fn unless_hidden(
        &self,
        entry: &Entry,
        grounds: &BTreeSet<Ground>,
        problem: Problem,
    ) -> Problem {
        let mut held: Vec<_> = grounds
            .iter()
            .map(|it| Held {
                checked: &it.checked,
                is_legacy: it.legacy,
            })
            .collect();
        // An approval that came from a lock has no grounds, and does not say where its evidence was.
        if held.is_empty() {
            held.extend(entry.evidence.iter().map(|it| Held {
                checked: &it.signed,
                is_legacy: false,
            }));
        }
        self.verifier
            .unless_hidden(&entry.repository, &entry.digest, &held, problem)
    }

    /// What each of these holds, if it is an index.
    pub(super) fn children(
        &self,
        images: &[(&Repository, &Digest)],
    ) -> Vec<Result<BTreeSet<Digest>, Problem>> {
        self.context.step("Listing", images.len(), |done| {
            self.verifier.children(images, done)
        })
    }

    /// Completes any saved layout, and gives the warnings of the run.
    pub(super) fn close(self) -> Result<Vec<Finding>, Finding> {
        self.verifier.close()
    }
}

/// Anyone who can push could otherwise wrap a revoked image in a new index, which would pass on that
/// image's own evidence.
fn unless_revoked(verified: Verified, policy: &LoadedPolicy) -> Result<Verified, Problem> {
    let mut children = verified.children().iter();
    match children.find_map(|child| policy.revoked.get_key_value(child)) {
        Some((child, reason)) => Err(Problem::refused(format!(
            "its child {child} is revoked: {reason}"
        ))),
        None => Ok(verified),
    }
}
