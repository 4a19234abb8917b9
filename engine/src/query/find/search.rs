//! Reads each image's trusted attestations, and decides what they show.

use std::cell::RefCell;
use std::collections::BTreeSet;

use preclear_model::image::Digest;
use preclear_model::policy::predicate::{self, SBOMS, SCANS, UNTYPED};
use preclear_verifier::report::{Document, unwrapped};
use preclear_verifier::{Candidate, Problem, TrustedAttestation, Verifier};

use super::{Attestation, Found, Match, Question, Status};
use crate::Context;

/// What one image's attestations of some types have shown.
#[derive(Default)]
struct Reading {
    /// The image, its indexes and its children, as far as they have an attestation.
    attested: BTreeSet<Digest>,
    /// Those of them that have one from which absence can be told.
    covered: BTreeSet<Digest>,
    problem: Option<Problem>,
}

pub(super) struct Search<'a> {
    pub question: &'a Question,
    pub verifier: &'a Verifier,
    /// The types that the rules ask for, which may hold SBOMs or scans too.
    pub other_types: BTreeSet<&'a str>,
    pub context: &'a Context<'a>,
}

impl Search<'_> {
    /// Fills in the result beside each candidate.
    ///
    /// The types that are made for the question are read apart from the others, so that a scan of
    /// an index cannot hide that one of its platforms has no SBOM.
    pub(super) fn run(&self, candidates: &[Candidate<'_>], results: &mut [&mut Found]) {
        let (fitting, wanted) = match self.question {
            Question::Package { .. } => (SBOMS, "SBOM"),
            Question::Vulnerability(_) => (SCANS, "scan"),
        };
        let all = [SBOMS, SCANS, UNTYPED]
            .concat()
            .into_iter()
            .chain(self.other_types.iter().copied());
        let others: Vec<_> = all
            .filter(|kind| !predicate::is_any(kind, fitting))
            .collect();
        let first = self.read(candidates, fitting, results);
        let second = self.read(candidates, &others, results);

        for (((candidate, result), first), second) in
            candidates.iter().zip(results).zip(first).zip(second)
        {
            let shows_absence = first.shows_absence(candidate)
                || (first.problem.is_none() && second.shows_absence(candidate));
            result.attestations.sort();
            if !result.matches.is_empty() {
                result.status = Status::Found;
            } else if shows_absence {
                result.status = Status::Absent;
            } else if let Some(problem) = first.problem.or(second.problem) {
                result.reason = Some([vec![problem.summary], problem.details].concat().join("; "));
            } else if first.covered.is_empty() && second.covered.is_empty() {
                result.reason = Some(format!(
                    "it has no {wanted} that a signer of its rules has signed, and that can be read"
                ));
            } else {
                result.reason = Some(format!(
                    "not every platform of it is known to have a readable {wanted}"
                ));
            }
        }
    }

    fn read(
        &self,
        candidates: &[Candidate<'_>],
        types: &[&str],
        results: &mut [&mut Found],
    ) -> Vec<Reading> {
        let readings: Vec<_> = candidates.iter().map(|_| Reading::default()).collect();
        let state = RefCell::new((readings, results));
        let found = |position: usize, attestation| {
            let (readings, results) = &mut *state.borrow_mut();
            self.note(attestation, &mut readings[position], results[position]);
        };
        let ends = self.context.step("Searching", candidates.len(), |done| {
            self.verifier.attestations(candidates, types, &found, done)
        });
        let (readings, _) = state.into_inner();
        readings
            .into_iter()
            .zip(ends)
            .map(|(reading, end)| Reading {
                problem: end.err(),
                ..reading
            })
            .collect()
    }

    fn note(&self, attestation: TrustedAttestation, reading: &mut Reading, result: &mut Found) {
        reading.attested.insert(attestation.subject.clone());
        let report = unwrapped(attestation.predicate);
        let Some(document) = Document::read(&report) else {
            return;
        };
        let covers = match self.question {
            Question::Package { .. } => document.lists_packages,
            Question::Vulnerability(_) => document.lists_vulnerabilities,
        };
        let matching = document
            .items
            .iter()
            .filter(|item| self.question.is_answered_by(item));
        let matches: Vec<_> = matching
            .map(|item| Match {
                package: Some(item.name.clone()).filter(|name| !name.is_empty()),
                version: item.version.map(Into::into),
                suppressed: item.is_suppressed
                    && matches!(self.question, Question::Vulnerability(_)),
            })
            .collect();
        reading
            .covered
            .extend(covers.then(|| attestation.subject.clone()));
        if covers || !matches.is_empty() {
            result.attestations.push(Attestation {
                subject: attestation.subject,
                time: document
                    .made
                    .and_then(|made| made.parse().ok())
                    .or(attestation.time),
                format: document.format,
                signer: attestation.signer,
            });
        }
        result.matches.extend(matches);
    }
}

impl Reading {
    /// Where only children are attested, the verifier has made sure that each of them is.
    fn shows_absence(&self, candidate: &Candidate<'_>) -> bool {
        let mut wholes = candidate.via.iter().chain([&candidate.digest]);
        let covers_all = wholes.any(|whole| self.covered.contains(*whole))
            || (!self.covered.is_empty() && self.covered == self.attested);
        self.problem.is_none() && covers_all
    }
}
