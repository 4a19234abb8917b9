//! Whether the evidence for a digest meets a policy's rules, and why not.

mod attestation;
mod condition;
mod signature;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use condition::Condition;
use preclear_model::image::{Digest, Repository};
use preclear_model::lock;
use preclear_model::policy::{Evidence, Ground, Requirements, Rule, Signer};

use crate::Trust;
use crate::discovery::{EvidenceSet, Piece, Place, Search};
use crate::store::FetchError;
use crate::trust::Witness;

const MAX_DETAILS: usize = 25;

/// What one policy asks of an image.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub trust: &'a Trust,
    pub requirements: &'a Requirements<'a>,
}

/// Proof that an image met a demand. Only this crate can make one.
#[derive(Debug, Clone, Default)]
pub struct Verified(BTreeSet<Ground>);

impl Verified {
    /// Who signed what.
    pub fn into_evidence(self) -> BTreeSet<lock::Signed> {
        self.0.iter().filter_map(Ground::signed).collect()
    }

    /// The keys and conditions that it rests on, for [`Requirements::is_met_by`].
    pub fn grounds(&self) -> &BTreeSet<Ground> {
        &self.0
    }
}

/// In order, from the most certain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ProblemKind {
    Refused,
    /// Refused, but some evidence could not be judged: a trust root is too old for it, or its
    /// format is not supported. This never justifies removing an approval.
    Doubtful,
    /// Something could not be read, so there is no verdict.
    Unknown,
}

#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Problem {
    pub kind: ProblemKind,
    pub summary: String,
    /// Each thing that was found, and why it did not count.
    pub details: Vec<String>,
}

impl Problem {
    pub fn refused(summary: impl Into<String>) -> Self {
        Self { kind: ProblemKind::Refused, summary: summary.into(), details: Vec::new() }
    }

    pub fn unknown(why: impl std::fmt::Display) -> Self {
        Self { kind: ProblemKind::Unknown, ..Self::refused(format!("could not find out: {why}")) }
    }

    /// Joins the failures of alternatives. It is only as certain as the least certain of them.
    pub(crate) fn of_all(summary: &str, problems: Vec<Self>) -> Self {
        if let Some(unknown) = problems.iter().find(|it| it.kind == ProblemKind::Unknown) {
            return unknown.clone();
        }
        let kind = problems.iter().map(|it| it.kind).max().unwrap_or(ProblemKind::Refused);
        match <[Self; 1]>::try_from(problems) {
            Ok([only]) => only,
            Err(several) => Self { kind, summary: summary.into(), details: nested(several) },
        }
    }

    /// Joins failures of which any one is enough. It is as certain as the most certain of them.
    fn of_any(mut problems: Vec<Self>) -> Option<Self> {
        problems.sort_by_key(|problem| problem.kind);
        let mut problems = problems.into_iter();
        let mut first = problems.next()?;
        first.details.extend(nested(problems.collect()));
        Some(first)
    }

    pub(crate) fn about(self, what: &str) -> Self {
        Self { summary: format!("{what}: {}", self.summary), ..self }
    }
}

fn nested(problems: Vec<Problem>) -> Vec<String> {
    let lines = |problem: Problem| {
        let details = problem.details.into_iter().map(|detail| format!("  {detail}"));
        std::iter::once(problem.summary).chain(details)
    };
    problems.into_iter().flat_map(lines).collect()
}

impl From<FetchError> for Problem {
    fn from(error: FetchError) -> Self {
        match error {
            FetchError::Absent(why) => Self::refused(format!("it does not exist: {why}")),
            FetchError::Unavailable(why) => Self::unknown(why),
        }
    }
}

/// The examination of one digest, which fetches only as much evidence as it needs.
pub(crate) struct Examination<'a, 'run> {
    pub(crate) search: &'a Search<'run>,
    pub(crate) repository: &'a Repository,
    pub(crate) digest: &'a Digest,
    pub(crate) evidence_sets: BTreeMap<Repository, EvidenceSet>,
}

impl Examination<'_, '_> {
    pub(crate) async fn meets(&mut self, demand: Demand<'_>) -> Result<Verified, Problem> {
        let (mut verified, mut problems) = (Verified::default(), Vec::new());
        for rule in demand.requirements.rules().iter().filter(|rule| !rule.evidence.is_empty()) {
            match self.rule(rule, demand.trust).await {
                Ok(more) => verified.0.extend(more.0),
                Err(problem) => problems.push(problem.about(&format!("rule {:?}", rule.name))),
            }
        }
        if verified.0.is_empty() && demand.requirements.needs_approval() {
            verified.0.insert(Ground::existence());
        }
        Problem::of_any(problems).map_or(Ok(verified), Err)
    }

    async fn rule(&mut self, rule: &Rule, trust: &Trust) -> Result<Verified, Problem> {
        let mut problems = Vec::new();
        for evidence in &rule.evidence {
            match self.evidence(evidence, trust).await {
                Ok(verified) => return Ok(verified),
                Err(problem) => problems.push(problem),
            }
        }
        Err(Problem::of_all("none of its alternatives is met", problems))
    }

    async fn evidence(&mut self, evidence: &Evidence, trust: &Trust) -> Result<Verified, Problem> {
        let kept_in = evidence.signature_repository.as_ref().unwrap_or(self.repository);
        let found_evidence = self.evidence_sets.entry(kept_in.clone());
        let found_evidence = found_evidence
            .or_insert_with(|| EvidenceSet::new(kept_in.clone(), self.digest.clone()));
        let (mut verified, mut problems) = (Verified::default(), Vec::new());
        if evidence.threshold > 0 {
            let met =
                signature::meet(evidence, trust, found_evidence, self.search, &mut verified).await;
            problems.extend(met.err());
        }
        for wanted in &evidence.attestations {
            let check = attestation::Check { evidence, wanted, trust, repository: self.repository };
            problems.extend(check.meet(found_evidence, self.search, &mut verified).await.err());
        }
        // The image's own repository has shown itself readable. Another may only look empty.
        let may_be_hidden =
            kept_in != self.repository && self.search.store.lacks_credentials(kept_in);
        if may_be_hidden && !problems.is_empty() {
            return Err(Problem::unknown(format!("{kept_in} was asked without credentials")));
        }
        Problem::of_any(problems).map_or(Ok(verified), Err)
    }
}

/// Why the pieces that were tried did not count.
#[derive(Default)]
struct Reasons {
    lines: Vec<String>,
    /// How many of them might count if they could be judged.
    doubts: usize,
}

impl Reasons {
    /// Each signer who made this piece. If none did, the reasons are noted.
    fn witnesses<'s>(
        &mut self,
        signers: &'s [Arc<Signer>],
        trust: &Trust,
        piece: &Piece,
        digest: &Digest,
    ) -> Vec<(&'s Signer, Witness)> {
        let (mut witnesses, mut reasons) = (Vec::new(), Vec::new());
        for signer in signers {
            match trust.witness(signer, &piece.signed, digest) {
                Ok(witness) => witnesses.push((signer.as_ref(), witness)),
                Err(no) => {
                    self.doubts += usize::from(no.doubtful);
                    reasons
                        .push(format!("{} is not from {:?}: {}", piece.label, signer.name, no.why));
                }
            }
        }
        if witnesses.is_empty() {
            self.lines.extend(reasons);
        }
        witnesses
    }

    fn refuse(self, summary: String, found_evidence: &EvidenceSet) -> Problem {
        let mut seen = BTreeSet::new();
        let all =
            self.lines.iter().chain(&found_evidence.discarded).filter(|line| seen.insert(*line));
        let mut details: Vec<_> = all.cloned().collect();
        if let Some(more) = details.len().checked_sub(MAX_DETAILS).filter(|more| *more > 1) {
            details.truncate(MAX_DETAILS);
            details.push(format!("and {more} more"));
        }
        let doubtful = self.doubts > 0 || found_evidence.doubtful;
        let kind = if doubtful { ProblemKind::Doubtful } else { ProblemKind::Refused };
        Problem { kind, summary, details }
    }
}

/// Fails if any of these places could not be read in full.
fn complete(found_evidence: &EvidenceSet, places: &[Place]) -> Result<(), Problem> {
    let gap = found_evidence.gaps.iter().find(|(place, _)| places.contains(place));
    gap.map_or(Ok(()), |(_, why)| Err(Problem::unknown(why)))
}

fn names(signers: &[Arc<Signer>]) -> String {
    signers.iter().map(|signer| format!("{:?}", signer.name)).collect::<Vec<_>>().join(", ")
}
