//! Whether one digest meets one alternative of a rule: its signatures, attestations and scans.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Evidence, Ground};

use super::age::Depth;
use super::assessment::{Assessment, Found};
use super::succession::Platforms;
use super::vulnerabilities::{self, Family};
use super::{Candidate, Demand, Outcome, Problem, Run, all_of, attestation, signature};
use crate::discovery::{Attestation, EvidenceLocation, Search};
use crate::evidence::SIGNATURE_PREDICATE;
use crate::images::Image;
use crate::store::Name;

/// Everything that reads a candidate's attestations. Each is shown to all of them as it arrives.
#[derive(Default)]
pub(super) struct Checks<'a> {
    attestations: Vec<attestation::Check<'a>>,
    scans: Vec<vulnerabilities::Check<'a>>,
}

impl<'a> Checks<'a> {
    pub(super) fn of(run: &Run, candidate: &Candidate<'a>) -> Self {
        let repository = candidate.repository;
        let mut checks = Self::default();
        let mut seen = BTreeSet::new();
        for demand in &candidate.demands {
            for alternative in demand
                .alternatives()
                .filter(|it| seen.insert(std::ptr::from_ref(*it)))
            {
                for wanted in &alternative.attestations {
                    let signers = run.signers(&wanted.signed_by, demand.trust);
                    checks.attestations.push(attestation::Check {
                        alternative,
                        wanted,
                        signers,
                        repository,
                    });
                }
                if let Some(wanted) = &alternative.vulnerabilities {
                    let signers = run.signers(&wanted.signed_by, demand.trust);
                    checks.scans.push(vulnerabilities::Check::new(
                        alternative,
                        wanted,
                        signers,
                        repository,
                    ));
                }
            }
        }
        checks
    }

    pub(super) fn predicate_types(&self) -> Vec<&'a str> {
        let mut types: Vec<_> = self
            .attestations
            .iter()
            .map(|check| check.wanted.predicate_type.as_str())
            .collect();
        for check in &self.scans {
            types.extend(check.predicate_types());
        }
        types
    }

    pub(super) fn assess(&self, digest: &Digest, found: &Attestation<'_>) -> Vec<Assessment<'a>> {
        let attestations = self
            .attestations
            .iter()
            .filter_map(|check| check.assess(digest, found));
        let scans = self
            .scans
            .iter()
            .flat_map(|check| check.assess(digest, found));
        attestations.chain(scans).collect()
    }
}

/// Checks alternatives for one candidate, and remembers what it has found.
pub(super) struct Alternatives<'run, 'a> {
    run: &'run Run,
    candidate: &'run Candidate<'run>,
    image: &'run Image,
    checks: &'run Checks<'a>,
    search: Search<'run, Assessment<'a>>,
    /// By the repository that was searched, and the digest that was searched for.
    found: BTreeMap<(Repository, Digest), Found<'a>>,
    /// What each of [`Checks::scans`] has decided, by its position.
    scan_verdicts: BTreeMap<usize, Outcome>,
}

impl<'run, 'a> Alternatives<'run, 'a> {
    pub(super) fn new(
        run: &'run Run,
        candidate: &'run Candidate<'run>,
        image: &'run Image,
        checks: &'run Checks<'a>,
        search: Search<'run, Assessment<'a>>,
    ) -> Self {
        Self {
            run,
            candidate,
            image,
            checks,
            search,
            found: BTreeMap::new(),
            scan_verdicts: BTreeMap::new(),
        }
    }

    pub(super) async fn check(
        &mut self,
        digest: &Digest,
        platforms: Platforms,
        wanted: &Evidence,
        demand: Demand<'_>,
    ) -> Outcome {
        let (run, candidate) = (self.run, self.candidate);
        let kept_in = wanted
            .signature_repository
            .as_ref()
            .unwrap_or(candidate.repository);
        let found = found_on(&mut self.found, kept_in, digest);
        let mut outcomes = Vec::new();
        if wanted.threshold > 0 {
            let signers = run.signers(&wanted.signed_by, demand.trust);
            let outcome =
                signature::check(wanted, signers, found, &self.search, Depth::of(demand)).await;
            let places = found.places_of(&[SIGNATURE_PREDICATE]);
            outcomes.push(sighted(run, candidate, Ground::IMAGE, &places, outcome));
        }
        for check in &self.checks.attestations {
            if std::ptr::eq(check.alternative, wanted) {
                let outcome = check.run(found, platforms, &self.search).await;
                let predicate_type = &check.wanted.predicate_type;
                let places = found.places_of(&[predicate_type]);
                outcomes.push(sighted(run, candidate, predicate_type, &places, outcome));
            }
        }
        if let Some(position) = self
            .checks
            .scans
            .iter()
            .position(|it| std::ptr::eq(it.alternative, wanted))
        {
            outcomes.push(self.scan_verdict(position, kept_in).await);
        }
        let outcome = all_of(outcomes);
        // The image's own repository has shown itself readable. Another may only look empty.
        if outcome.is_err()
            && kept_in != candidate.repository
            && self.search.store.lacks_credentials(kept_in)
        {
            return Err(Problem::unknown(format!(
                "{kept_in} was asked without credentials"
            )));
        }
        outcome
    }

    /// It is for the candidate as a whole, whichever digest has the rest of the evidence. Otherwise
    /// a child's old scan could stand in for a newer failing one on its index.
    async fn scan_verdict(&mut self, position: usize, kept_in: &Repository) -> Outcome {
        if let Some(known) = self.scan_verdicts.get(&position) {
            // The findings have been listed once.
            return known.clone().map_err(|problem| Problem {
                details: Vec::new(),
                ..problem
            });
        }
        let verdict = self
            .check_scans(&self.checks.scans[position], kept_in)
            .await;
        self.scan_verdicts.insert(position, verdict.clone());
        verdict
    }

    async fn check_scans(
        &mut self,
        check: &vulnerabilities::Check<'a>,
        kept_in: &Repository,
    ) -> Outcome {
        let mut indexes = Vec::new();
        for index in &self.candidate.via {
            let index = self
                .run
                .images
                .get(self.candidate.repository, Name::Digest(index))
                .await?;
            if index.listing(&self.image.digest).is_some() {
                indexes.push(index);
            }
        }
        let family = Family::new(self.image, &indexes)?;
        for digest in family.digests() {
            found_on(&mut self.found, kept_in, digest)
                .search_everything(&self.search)
                .await?;
        }
        let found: Vec<_> = family
            .digests()
            .map(|digest| &self.found[&(kept_in.clone(), digest.clone())])
            .collect();
        let types = vulnerabilities::scan_types();
        let places = found
            .iter()
            .flat_map(|found| found.places_of(&types))
            .collect();
        sighted(
            self.run,
            self.candidate,
            Ground::VULNERABILITIES,
            &places,
            check.decide(&family, &found),
        )
    }
}

fn found_on<'s, 'a>(
    all: &'s mut BTreeMap<(Repository, Digest), Found<'a>>,
    kept_in: &Repository,
    digest: &Digest,
) -> &'s mut Found<'a> {
    all.entry((kept_in.clone(), digest.clone()))
        .or_insert_with(|| Found::new(kept_in.clone(), digest.clone()))
}

/// Notes where a kind of evidence was, for this run and in the grounds, so that a later run can tell
/// evidence that was withdrawn from evidence that is hidden.
fn sighted(
    run: &Run,
    candidate: &Candidate<'_>,
    checked: &str,
    places: &BTreeSet<EvidenceLocation>,
    mut outcome: Outcome,
) -> Outcome {
    let host = run.images.store.host_of(candidate.repository);
    run.sightings
        .note_evidence(host, candidate.digest, checked, places);
    for passed in outcome.iter_mut().flatten() {
        passed.ground.legacy = places.iter().all(|place| place.is_legacy());
    }
    outcome
}
