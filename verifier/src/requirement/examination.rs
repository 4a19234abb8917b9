//! Going through one image's rules, alternatives, indexes and children, and fetching only as much
//! evidence as the verdict needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_model::policy::{EvidenceFrom, Ground, Rule};

use super::age::{self, Depth};
use super::alternative::{Alternatives, Checks};
use super::succession::Platforms;
use super::{
    Candidate, Demand, Outcome, Passed, Problem, ProblemKind, Run, Verified, all_of, image_config,
};
use crate::discovery::Search;
use crate::images::Image;
use crate::store::Name;

/// An answer to each of a candidate's demands. It fails as a whole if the image cannot be read.
pub(crate) async fn examine(
    run: &Run,
    candidate: &Candidate<'_>,
) -> Result<Vec<Result<Verified, Problem>>, Problem> {
    let (repository, digest) = (candidate.repository, candidate.digest);
    let image = run.images.get(repository, Name::Digest(digest)).await;
    run.sightings
        .note_image(run.images.store.host_of(repository), image.is_ok());
    let image = image?;
    let checks = Checks::of(run, candidate);
    let search = Search {
        store: &run.images.store,
        memory: &run.memory,
        predicate_types: checks.predicate_types(),
        wants_notation: candidate.has_notation_signer(),
        may_be_trusted: &|digest, envelope| candidate.may_trust(digest, envelope, run.now()),
        assess: &|digest, found| checks.assess(digest, found),
    };
    let mut examination = Examination {
        run,
        candidate,
        alternatives: Alternatives::new(run, candidate, &image, &checks, search),
    };
    let mut answers = Vec::new();
    for demand in &candidate.demands {
        answers.push(examination.of_demand(&image, *demand).await);
    }
    Ok(answers)
}

struct Examination<'run, 'a> {
    run: &'run Run,
    candidate: &'run Candidate<'run>,
    alternatives: Alternatives<'run, 'a>,
}

impl Examination<'_, '_> {
    async fn of_demand(&mut self, image: &Image, demand: Demand<'_>) -> Result<Verified, Problem> {
        let (run, repository) = (self.run, self.candidate.repository);
        let evidence = self.of_image_or_indexes(image, demand).await;
        let config = image_config::check(run, repository, image, demand).await;
        let undated = |grounds: Vec<Ground>| {
            grounds
                .into_iter()
                .map(|ground| Passed { ground, time: None })
                .collect()
        };
        let passed = all_of([evidence, config.map(undated)])?;
        let mut grounds = BTreeSet::new();
        // It comes last, so that a refusal promises a time only if nothing else stands in the way.
        if let Some(min_age) = demand.requirements.min_age() {
            grounds.insert(age::check(min_age, &passed, run.now())?);
        }
        grounds.extend(passed.into_iter().map(|it| it.ground));
        if grounds.is_empty() && demand.requirements.needs_approval() {
            grounds.insert(Ground::existence());
        }
        let children = run.images.descendants(repository, &image.digest).await?;
        Ok(Verified { grounds, children })
    }

    /// The evidence of an index counts for an image that was chosen from it.
    async fn of_image_or_indexes(&mut self, image: &Image, demand: Demand<'_>) -> Outcome {
        let mut problems = Vec::new();
        for index in &self.candidate.via {
            let outcome = match self.index_of(image, index).await {
                Ok(index) => self.of_all_rules(&index, demand, Role::ParentIndex).await,
                Err(problem) => Err(problem),
            };
            match outcome {
                Ok(grounds) => return Ok(grounds),
                Err(problem) => problems.push(problem.about(&format!("its index {index}"))),
            }
        }
        self.of_all_rules(image, demand, Role::Candidate)
            .await
            .map_err(|problem| {
                problems.push(problem);
                Problem::of_all("neither it nor its index passes", problems)
            })
    }

    /// Anyone can name an index. Only the index's own bytes show that it holds the image.
    async fn index_of(&self, image: &Image, index: &Digest) -> Result<Arc<Image>, Problem> {
        let images = &self.run.images;
        let index = images
            .get(self.candidate.repository, Name::Digest(index))
            .await?;
        if index.listing(&image.digest).is_some() || index.digest == image.digest {
            return Ok(index);
        }
        Err(Problem::refused("it does not list this image"))
    }

    async fn of_all_rules(&mut self, image: &Image, demand: Demand<'_>, role: Role) -> Outcome {
        let mut outcomes = Vec::new();
        for rule in demand.requirements.rules() {
            if rule.evidence.is_empty() {
                continue;
            }
            let mut outcome = self
                .of_rule(&image.digest, Platforms::of(image), rule, demand)
                .await;
            if let Err(problem) = &mut outcome {
                add_hints(problem, image, rule, role);
                if role == Role::Candidate && image.is_index() && takes_children(rule) {
                    let summary = "neither the index nor all of its platforms pass";
                    let own = problem.clone();
                    let of_children = self.of_children(image, rule, demand).await;
                    outcome =
                        of_children.map_err(|theirs| Problem::of_all(summary, vec![own, theirs]));
                }
            }
            outcomes
                .push(outcome.map_err(|problem| problem.about(&format!("rule {:?}", rule.name))));
        }
        all_of(outcomes)
    }

    /// A node may pull any of them, so one that passes says nothing of the others.
    async fn of_children(&mut self, index: &Image, rule: &Rule, demand: Demand<'_>) -> Outcome {
        let mut outcomes = Vec::new();
        for child in index.runnable_children()? {
            let is_index = index
                .listing(&child)
                .is_some_and(|listed| listed.is_index());
            let platforms = if is_index {
                Platforms::Several
            } else {
                Platforms::One
            };
            let mut outcome = self.of_rule(&child, platforms, rule, demand).await;
            for passed in outcome.iter_mut().flatten() {
                passed.ground.child = Some(child.clone());
            }
            outcomes.push(outcome.map_err(|problem| problem.about(&index.name_of(&child))));
        }
        all_of(outcomes)
    }

    async fn of_rule(
        &mut self,
        digest: &Digest,
        platforms: Platforms,
        rule: &Rule,
        demand: Demand<'_>,
    ) -> Outcome {
        let mut passed = Vec::new();
        let mut problems = Vec::new();
        let depth = Depth::of(demand);
        for alternative in &rule.evidence {
            match self
                .alternatives
                .check(digest, platforms, alternative, demand)
                .await
            {
                Ok(more) if depth == Depth::Enough => return Ok(more),
                Ok(more) => passed.extend(more),
                Err(problem) => problems.push(problem),
            }
        }
        if passed.is_empty() || problems.iter().any(|it| it.kind == ProblemKind::Unknown) {
            return Err(Problem::of_all("none of its alternatives is met", problems));
        }
        Ok(passed)
    }
}

/// Why a digest's evidence is looked at.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Candidate,
    ParentIndex,
}

fn takes_children(rule: &Rule) -> bool {
    rule.evidence_from == EvidenceFrom::Platforms
}

/// Names what people commonly expect to count for an index.
fn add_hints(problem: &mut Problem, image: &Image, rule: &Rule, role: Role) {
    if problem.kind == ProblemKind::Unknown {
        return;
    }
    if image.has_buildkit_attestations() {
        let hint = "the index holds BuildKit's provenance or SBOM, which nobody has signed, and so \
                    does not count: sign it with `cosign attest`";
        problem.details.push(hint.into());
    }
    if role == Role::Candidate && image.is_index() && !takes_children(rule) {
        let hint = "it is an index: if each of its platforms has the evidence instead, give the \
                    rule `evidenceFrom: platforms`";
        problem.details.push(hint.into());
    }
}
