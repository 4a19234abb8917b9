//! Whether an image that meets one set of requirements is sure to meet another.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;

use crate::image::Digest;
use crate::policy::{Attestation, Evidence, Ignore, ImageConfig, Signer, Vulnerabilities};

/// Whether whatever meets one of the `given` alternatives meets one of those `wanted`.
pub(super) fn suffices(given: &[Evidence], wanted: &[Evidence]) -> bool {
    let meets_one = |given| wanted.iter().any(|wanted| implies(given, wanted));
    wanted.is_empty() || (!given.is_empty() && given.iter().all(meets_one))
}

fn implies(given: &Evidence, wanted: &Evidence) -> bool {
    let mut trusted = fingerprints(&wanted.signed_by);
    // Each signer counts once. At worst, those that `wanted` lacks are the first to sign.
    let strangers = given
        .signed_by
        .iter()
        .filter(|signer| !trusted.remove(&signer.fingerprint()))
        .count();
    let is_given = |wanted| {
        given
            .attestations
            .iter()
            .any(|given| attests(given, wanted))
    };
    given.threshold.saturating_sub(strangers) >= wanted.threshold
        && wanted
            .annotations
            .iter()
            .all(|(key, value)| given.annotations.get(key) == Some(value))
        && wanted.attestations.iter().all(is_given)
        && wanted.vulnerabilities.iter().all(|wanted| {
            given
                .vulnerabilities
                .iter()
                .any(|given| is_as_clean(given, wanted))
        })
        && given.signature_repository == wanted.signature_repository
}

fn attests(given: &Attestation, wanted: &Attestation) -> bool {
    let signers = fingerprints(&given.signed_by);
    let trusted = fingerprints(&wanted.signed_by);
    // The newest decides, so dropping a signer can hide the attestation that failed.
    let same_judges = match &wanted.condition {
        Some(_) => signers == trusted && given.condition == wanted.condition,
        None => signers.is_subset(&trusted),
    };
    given.predicate_type == wanted.predicate_type
        && given.time_from == wanted.time_from
        && is_as_fresh(given.max_age, wanted.max_age)
        && same_judges
}

fn is_as_clean(given: &Vulnerabilities, wanted: &Vulnerabilities) -> bool {
    let was_ignored = |new: &Ignore| {
        let lasts_as_long = |old: &Ignore| {
            old.until
                .is_none_or(|end| new.until.is_some_and(|until| until <= end))
        };
        wanted
            .ignore
            .iter()
            .any(|old| old.names(&new.id) && lasts_as_long(old))
    };
    // The newest scan or statement decides, so dropping a signer can hide the one that refused.
    let same_judges = fingerprints(&given.signed_by) == fingerprints(&wanted.signed_by)
        && (given.vex_signed_by.is_empty()
            || fingerprints(&given.vex_signed_by) == fingerprints(&wanted.vex_signed_by));
    same_judges
        && given.deny <= wanted.deny
        && (wanted.only_fixable || !given.only_fixable)
        && is_as_fresh(given.max_age, wanted.max_age)
        && given.ignore.iter().all(was_ignored)
}

fn fingerprints(signers: &[Arc<Signer>]) -> BTreeSet<Digest> {
    signers.iter().map(|signer| signer.fingerprint()).collect()
}

/// Whether a config that meets `given` meets `wanted`.
pub(super) fn config_suffices(given: Option<&ImageConfig>, wanted: Option<&ImageConfig>) -> bool {
    let Some(wanted) = wanted else { return true };
    let Some(given) = given else { return false };
    is_as_fresh(given.max_age, wanted.max_age)
        && (wanted.condition.is_none() || given.condition == wanted.condition)
}

fn is_as_fresh(given: Option<SignedDuration>, wanted: Option<SignedDuration>) -> bool {
    wanted.is_none_or(|most| given.is_some_and(|age| age <= most))
}
