//! Collecting why each thing that was found did not count, for the refusal.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::Signer;

use super::Problem;
use crate::Trust;
use crate::discovery::EvidenceSet;
use crate::evidence::Envelope;
use crate::trust::{Certainty, VerifiedSignature};

const MAX_DETAILS: usize = 25;

/// The signers that one check accepts, and the means to check them.
#[derive(Clone, Copy)]
pub(super) struct Signers<'a> {
    pub(super) all: &'a [Arc<Signer>],
    pub(super) trust: &'a Trust,
    pub(super) now: Timestamp,
}

/// Which of some signers stand behind one envelope.
pub(super) struct Authorship<'a> {
    pub(super) signatures: Vec<(&'a Signer, VerifiedSignature)>,
    /// Why it counts for none. Empty if it counts for any.
    pub(super) reasons: Vec<String>,
    /// The least certain of those reasons.
    pub(super) certainty: Certainty,
}

impl<'a> Signers<'a> {
    pub(super) fn behind(
        self,
        label: &str,
        envelopes: &[&Envelope],
        digest: &Digest,
    ) -> Authorship<'a> {
        let mut found = Authorship::nobody(Certainty::Stranger);
        for signer in self.all {
            for envelope in envelopes {
                match self.trust.verify(signer, envelope, digest, self.now) {
                    Ok(signature) => found.signatures.push((signer, signature)),
                    Err(rejection) => {
                        found.certainty = found.certainty.max(rejection.certainty);
                        let name = &signer.name;
                        found
                            .reasons
                            .push(format!("{label} is not from {name:?}: {}", rejection.why));
                    }
                }
            }
        }
        if !found.signatures.is_empty() {
            found.reasons.clear();
        }
        found
    }

    pub(super) fn names(self) -> String {
        let names = self.all.iter().map(|signer| format!("{:?}", signer.name));
        names.collect::<Vec<_>>().join(", ")
    }
}

impl Authorship<'_> {
    pub(super) fn nobody(certainty: Certainty) -> Self {
        Self {
            signatures: Vec::new(),
            reasons: Vec::new(),
            certainty,
        }
    }
}

#[derive(Default)]
pub(super) struct Reasons {
    pub(super) lines: Vec<String>,
    /// Whether something might count if it could be judged.
    pub(super) has_doubt: bool,
    /// Whether something might count under a trust root that could not be fetched.
    lacks_root: bool,
}

impl Reasons {
    pub(super) fn note(&mut self, authorship: &Authorship<'_>) {
        self.lines.extend(authorship.reasons.iter().cloned());
        self.has_doubt |= authorship.certainty >= Certainty::Unjudged;
        self.lacks_root |=
            authorship.certainty == Certainty::RootUnavailable && authorship.signatures.is_empty();
    }

    pub(super) fn refuse<T>(self, summary: String, found: &EvidenceSet<T>) -> Problem {
        let mut seen = BTreeSet::new();
        let all = self
            .lines
            .iter()
            .chain(&found.unlisted)
            .chain(&found.discarded)
            .chain(&found.foreign);
        let mut details: Vec<_> = all.filter(|line| seen.insert(*line)).cloned().collect();
        if details.len() > MAX_DETAILS + 1 {
            let more = details.split_off(MAX_DETAILS).len();
            details.push(format!("and {more} more"));
        }
        let mut problem = if self.lacks_root {
            Problem::unknown(
                "its evidence is unknown to a trust root, which could not be refreshed",
            )
        } else if self.has_doubt || found.has_unreadable || found.unlisted.is_some() {
            Problem::doubtful(summary)
        } else {
            Problem::refused(summary)
        };
        problem.details = details;
        problem
    }
}
