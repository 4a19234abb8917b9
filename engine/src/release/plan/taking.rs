//! Decides which approved images are verified again because a source newly takes them.
//!
//! An approval records a moment. A scan may have aged or failed since, and that matters most when
//! the image is about to run somewhere new.

use preclear_model::approval::Taker;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::Lookup;

use super::{Planner, Request};
use crate::release::state::Pins;
use crate::release::survey::ImageUse;

/// What a source had before.
pub(crate) struct History<'s> {
    pub target: &'s str,
    pub source: &'s str,
    /// Of every repository, since a rollback may cross from one to another.
    pub pins: Vec<&'s Pins>,
}

/// A source takes an approved digest whose evidence can lapse under one policy.
pub(crate) struct Taking<'a> {
    /// Its image is the digest alone.
    pub request: Request<'a>,
    pub digest: Digest,
    pub taker: Taker,
    /// Whether a record says that the digest was verified for this.
    pub is_recorded: bool,
}

impl History<'_> {
    /// Whether it has an image now, or had it last, so that going back to it is a rollback.
    pub(crate) fn holds(&self, image: &Reference) -> bool {
        self.pins
            .iter()
            .flat_map(|pins| pins.held())
            .any(|held| is_same(held, image))
    }

    fn once_had(&self, image: &Reference) -> bool {
        self.pins
            .iter()
            .flat_map(|pins| pins.gone.keys())
            .any(|gone| is_same(gone, image))
    }

    fn as_taker(&self, image: &Reference) -> Taker {
        let now = self.pins.iter().flat_map(|pins| pins.now());
        let replaced = now.filter(|other| other.repository() == image.repository());
        Taker {
            target: self.target.into(),
            source: self.source.into(),
            replacing: replaced.filter_map(Reference::digest).cloned().collect(),
        }
    }
}

fn is_same(one: &Reference, other: &Reference) -> bool {
    match one.digest() {
        Some(digest) => one.repository() == other.repository() && other.digest() == Some(digest),
        None => one == other,
    }
}

impl<'a> Planner<'a, '_> {
    /// `used` is as it will run, with its pin.
    pub(crate) fn takings(&self, used: &ImageUse<'a>, history: &History<'_>) -> Vec<Taking<'a>> {
        let image = used.identity();
        let mut takings = Vec::new();
        for &policy in &used.policies {
            let approvals = self.trusted.of(policy);
            let judged = policy.judged_as(&image, approvals);
            let repository = judged.repository();
            let (requirements, is_optional) =
                match policy.lookup(&judged, &used.namespace, used.used_in) {
                    Lookup::Skip => continue,
                    Lookup::IfPossible(requirements) => (requirements, true),
                    Lookup::Required(requirements) => (requirements, false),
                };
            if !requirements.can_lapse() || history.holds(&image) {
                continue;
            }

            let approved = approvals.approved_digest_of(&judged);
            let Some(recorded) = approved.and_then(|digest| approvals.recorded(repository, digest))
            else {
                continue;
            };
            let taker = history.as_taker(&image);
            // A record from when the source first had the image says nothing of its return.
            let is_this = |known: &Taker| {
                (&known.target, &known.source) == (&taker.target, &taker.source)
                    && (known.replacing == taker.replacing || !history.once_had(&image))
            };
            takings.push(Taking {
                request: Request {
                    is_optional,
                    text: used.image.to_string(),
                    ..Request::new(policy, &recorded.entry.image(), Some(used.location.clone()))
                },
                digest: recorded.entry.digest.clone(),
                is_recorded: recorded.entry.verified_for.iter().any(is_this),
                taker,
            });
        }
        takings
    }
}
