//! Whether the evidence for a digest meets a policy's rules, and why not.

mod age;
mod alternative;
mod assessment;
mod attestation;
mod condition;
mod examination;
mod image_config;
mod problem;
mod reasons;
mod signature;
mod statement;
mod succession;
mod testimony;
mod vulnerabilities;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use condition::{Condition, Scope};
pub(crate) use examination::examine;
use jiff::{SignedDuration, Timestamp};
use preclear_model::approval;
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Evidence, Ground, Requirements, Signer, SignerKind};
pub use problem::{Problem, ProblemKind};
use reasons::Signers;
pub(crate) use statement::Statement;

use crate::Trust;
use crate::discovery::MemoryBudget;
use crate::evidence::Envelope;
use crate::images::Images;
use crate::sightings::Sightings;
use crate::trust::Certainty;

/// How far a signer's or a builder's clock may run ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

/// A digest to verify, once for each demand.
pub struct Candidate<'a> {
    pub repository: &'a Repository,
    pub digest: &'a Digest,
    /// Indexes whose evidence counts too, if they prove to list this digest.
    pub via: Vec<&'a Digest>,
    pub demands: Vec<Demand<'a>>,
}

impl Candidate<'_> {
    pub(crate) fn has_notation_signer(&self) -> bool {
        let mut signers = self.demands.iter().flat_map(|demand| demand.signers());
        signers.any(|signer| matches!(signer.kind, SignerKind::Notation(_)))
    }

    /// Whether any signer of its rules made, or may have made, a signature of a digest.
    pub(crate) fn may_trust(&self, digest: &Digest, envelope: &Envelope, now: Timestamp) -> bool {
        self.demands.iter().any(|demand| {
            demand.signers().any(|signer| {
                match demand.trust.verify(signer, envelope, digest, now) {
                    Ok(_) => true,
                    Err(rejection) => rejection.certainty >= Certainty::Unproven,
                }
            })
        })
    }
}

/// A check that was passed.
#[derive(Clone)]
struct Passed {
    ground: Ground,
    /// The earliest time that a log or a timestamp authority gives the evidence behind it.
    time: Option<Timestamp>,
}

type Outcome = Result<Vec<Passed>, Problem>;

/// The grounds of checks that must all pass.
fn all_of(outcomes: impl IntoIterator<Item = Outcome>) -> Outcome {
    let mut passed = Vec::new();
    let mut problems = Vec::new();
    for outcome in outcomes {
        match outcome {
            Ok(more) => passed.extend(more),
            Err(problem) => problems.push(problem),
        }
    }
    Problem::of_any(problems).map_or(Ok(passed), Err)
}

/// What one policy asks of an image.
#[derive(Clone, Copy)]
pub struct Demand<'a> {
    pub trust: &'a Trust,
    pub requirements: &'a Requirements<'a>,
}

impl<'a> Demand<'a> {
    /// Every set of evidence that any of its rules would accept.
    pub(crate) fn alternatives(self) -> impl Iterator<Item = &'a Evidence> {
        self.requirements
            .rules()
            .iter()
            .flat_map(|rule| &rule.evidence)
    }

    /// Every signer that its rules name, some of them more than once.
    pub(crate) fn signers(self) -> impl Iterator<Item = &'a Signer> {
        self.alternatives().flat_map(Evidence::signers)
    }
}

/// Proof that an image met a demand. Only this crate can make one.
#[derive(Debug, Clone, Default)]
pub struct Verified {
    grounds: BTreeSet<Ground>,
    children: BTreeSet<Digest>,
}

impl Verified {
    /// Who signed what.
    pub fn into_evidence(self) -> BTreeSet<approval::Signed> {
        self.grounds.iter().filter_map(Ground::signed).collect()
    }

    /// The keys and conditions that it rests on, for [`Requirements::is_met_by`].
    pub fn grounds(&self) -> &BTreeSet<Ground> {
        &self.grounds
    }

    /// Every digest that it holds, at any depth. Empty unless it is an index.
    pub fn children(&self) -> &BTreeSet<Digest> {
        &self.children
    }
}

/// What all the images of a run share.
pub(crate) struct Run {
    pub(crate) images: Images,
    pub(crate) memory: MemoryBudget,
    pub(crate) sightings: Sightings,
    /// The time to judge ages and expiries by, if that is not the system's.
    pub(crate) fixed_time: Option<Timestamp>,
}

impl Run {
    fn signers<'a>(&self, all: &'a [Arc<Signer>], trust: &'a Trust) -> Signers<'a> {
        let now = self.now();
        Signers { all, trust, now }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.fixed_time.unwrap_or_else(Timestamp::now)
    }
}
