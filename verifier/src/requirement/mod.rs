//! Whether the evidence for a digest meets a policy's rules, and why not.

mod attestation;
mod condition;
mod examination;
mod image_config;
mod problem;
mod reasons;
mod signature;
mod statement;

use std::collections::BTreeSet;

pub(crate) use condition::{Condition, Scope};
pub(crate) use examination::examine;
use jiff::{SignedDuration, Timestamp};
use preclear_model::approval;
use preclear_model::policy::{Evidence, Ground, Requirements, Signer};
pub use problem::{Problem, ProblemKind};
pub(crate) use statement::Statement;

use crate::Trust;
use crate::discovery::MemoryBudget;
use crate::images::Images;
use crate::sightings::Sightings;

/// How far a signer's or a builder's clock may run ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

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
        let of_alternative = |evidence: &'a Evidence| {
            let attesters = evidence
                .attestations
                .iter()
                .flat_map(|wanted| &wanted.signed_by);
            evidence.signed_by.iter().chain(attesters)
        };
        self.alternatives()
            .flat_map(of_alternative)
            .map(AsRef::as_ref)
    }
}

/// Proof that an image met a demand. Only this crate can make one.
#[derive(Debug, Clone, Default)]
pub struct Verified(BTreeSet<Ground>);

impl Verified {
    /// Who signed what.
    pub fn into_evidence(self) -> BTreeSet<approval::Signed> {
        self.0.iter().filter_map(Ground::signed).collect()
    }

    /// The keys and conditions that it rests on, for [`Requirements::is_met_by`].
    pub fn grounds(&self) -> &BTreeSet<Ground> {
        &self.0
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
    pub(crate) fn now(&self) -> Timestamp {
        self.fixed_time.unwrap_or_else(Timestamp::now)
    }
}
