//! Going through one image's rules, alternatives, indexes and children, and fetching only as much
//! evidence as the verdict needs.

use std::collections::BTreeMap;
use std::sync::Arc;

use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Evidence, EvidenceFrom, Ground, Rule, SignerKind};

use super::attestation::{Assessment, Check};

use super::{Candidate, Demand, Problem, ProblemKind, Run, Verified, image_config, signature};
use crate::Trust;
use crate::discovery::{Attestation, EvidenceSet, Search};
use crate::images::Image;
use crate::store::Name;

type Outcome = Result<Vec<Ground>, Problem>;

/// An answer to each of a candidate's demands. It fails as a whole if the image cannot be read.
pub(crate) async fn examine(
    run: &Run,
    candidate: &Candidate<'_>,
) -> Result<Vec<Result<Verified, Problem>>, Problem> {
    let (repository, digest, demands) =
        (candidate.repository, candidate.digest, &candidate.demands);
    let image = run.images.get(repository, Name::Digest(digest)).await?;
    let mut checks: Vec<Check<'_>> = Vec::new();
    for demand in demands {
        for alternative in demand.alternatives() {
            for wanted in &alternative.attestations {
                if !checks.iter().any(|it| std::ptr::eq(it.wanted, wanted)) {
                    checks.push(Check {
                        alternative,
                        wanted,
                        signers: run.signers(&wanted.signed_by, demand.trust),
                        repository,
                    });
                }
            }
        }
    }
    let assess = |digest: &Digest, found: &Attestation<'_>| {
        checks
            .iter()
            .filter_map(|check| check.assess(digest, found))
            .collect()
    };
    let mut signers = demands.iter().flat_map(|demand| demand.signers());
    let search = Search {
        store: &run.images.store,
        memory: &run.memory,
        predicate_types: checks
            .iter()
            .map(|check| check.wanted.predicate_type.as_str())
            .collect(),
        wants_notation: signers.any(|signer| matches!(signer.kind, SignerKind::Notation(_))),
        assess: &assess,
    };
    let mut examination = Examination {
        run,
        repository,
        checks: &checks,
        search,
        found: BTreeMap::new(),
    };
    let mut answers = Vec::new();
    for demand in demands {
        let evidence = examination
            .of_image_or_indexes(&image, &candidate.via, *demand)
            .await;
        let config = image_config::check(run, repository, &image, *demand).await;
        answers.push(match all_of([evidence, config]) {
            Ok(mut grounds) => {
                if grounds.is_empty() && demand.requirements.needs_approval() {
                    grounds.push(Ground::existence());
                }
                let grounds = grounds.into_iter().collect();
                let children = run.images.descendants(repository, digest).await;
                children.map(|children| Verified { grounds, children })
            }
            Err(problem) => Err(problem),
        });
    }
    Ok(answers)
}

struct Examination<'run, 'a> {
    run: &'run Run,
    repository: &'a Repository,
    checks: &'run [Check<'a>],
    search: Search<'run, Assessment<'a>>,
    /// By the repository that was searched, and the digest that was searched for.
    found: BTreeMap<(Repository, Digest), EvidenceSet<Assessment<'a>>>,
}

impl Examination<'_, '_> {
    /// The evidence of an index counts for an image that was chosen from it.
    async fn of_image_or_indexes(
        &mut self,
        image: &Image,
        indexes: &[&Digest],
        demand: Demand<'_>,
    ) -> Outcome {
        let mut problems = Vec::new();
        for index in indexes {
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
        let index = images.get(self.repository, Name::Digest(index)).await?;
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
            let mut outcome = self.of_rule(&image.digest, rule, demand.trust).await;
            if let Err(problem) = &mut outcome {
                add_hints(problem, image, rule, role);
                if role == Role::Candidate && image.is_index() && takes_children(rule) {
                    let summary = "neither the index nor all of its platforms pass";
                    let own = problem.clone();
                    let of_children = self.of_children(image, rule, demand.trust).await;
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
    async fn of_children(&mut self, index: &Image, rule: &Rule, trust: &Trust) -> Outcome {
        let mut outcomes = Vec::new();
        for child in index.runnable_children()? {
            let mut outcome = self.of_rule(&child, rule, trust).await;
            for ground in outcome.iter_mut().flatten() {
                ground.child = Some(child.clone());
            }
            outcomes.push(outcome.map_err(|problem| problem.about(&index.name_of(&child))));
        }
        all_of(outcomes)
    }

    async fn of_rule(&mut self, digest: &Digest, rule: &Rule, trust: &Trust) -> Outcome {
        let mut problems = Vec::new();
        for alternative in &rule.evidence {
            match self.of_alternative(digest, alternative, trust).await {
                Ok(grounds) => return Ok(grounds),
                Err(problem) => problems.push(problem),
            }
        }
        Err(Problem::of_all("none of its alternatives is met", problems))
    }

    async fn of_alternative(
        &mut self,
        digest: &Digest,
        wanted: &Evidence,
        trust: &Trust,
    ) -> Outcome {
        let kept_in = wanted
            .signature_repository
            .as_ref()
            .unwrap_or(self.repository);
        let found = self.found.entry((kept_in.clone(), digest.clone()));
        let found = found.or_insert_with(|| EvidenceSet::new(kept_in.clone(), digest.clone()));
        let sightings = &self.run.sightings;
        let mut outcomes = Vec::new();
        if wanted.threshold > 0 {
            let signers = self.run.signers(&wanted.signed_by, trust);
            outcomes.push(signature::check(wanted, signers, found, &self.search).await);
            sightings.note(self.repository, Ground::IMAGE, !found.signatures.is_empty());
        }
        for check in self
            .checks
            .iter()
            .filter(|check| std::ptr::eq(check.alternative, wanted))
        {
            outcomes.push(check.run(found, &self.search).await);
            let is_there = !check.assessments(found).is_empty();
            sightings.note(self.repository, &check.wanted.predicate_type, is_there);
        }
        let outcome = all_of(outcomes);
        // The image's own repository has shown itself readable. Another may only look empty.
        if outcome.is_err()
            && kept_in != self.repository
            && self.search.store.lacks_credentials(kept_in)
        {
            return Err(Problem::unknown(format!(
                "{kept_in} was asked without credentials"
            )));
        }
        outcome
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

/// The grounds of checks that must all pass.
fn all_of(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
    let mut grounds = Vec::new();
    let mut problems = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(more) => grounds.extend(more),
            Err(problem) => problems.push(problem),
        }
    }
    Problem::of_any(problems).map_or(Ok(grounds), Err)
}
