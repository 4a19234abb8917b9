//! Whether an image that meets one set of requirements is sure to meet another.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::image::Digest;
use crate::policy::{Attestation, Evidence, ImageConfig, Signer};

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
        && given.signature_repository == wanted.signature_repository
}

fn attests(given: &Attestation, wanted: &Attestation) -> bool {
    let (signers, trusted) = (
        fingerprints(&given.signed_by),
        fingerprints(&wanted.signed_by),
    );
    let [cel, wanted_cel] = [given, wanted]
        .map(|attestation| attestation.condition.as_ref().map(|(cel, _)| cel.trim()));
    let is_fresh = wanted
        .max_age
        .is_none_or(|most| given.max_age.is_some_and(|age| age <= most));
    // The newest decides, so dropping a signer can hide the attestation that failed.
    let same_judges = if wanted_cel.is_some() {
        signers == trusted && cel == wanted_cel
    } else {
        signers.is_subset(&trusted)
    };
    given.predicate_type == wanted.predicate_type
        && given.time_from == wanted.time_from
        && is_fresh
        && same_judges
}

fn fingerprints(signers: &[Arc<Signer>]) -> BTreeSet<Digest> {
    signers.iter().map(|signer| signer.fingerprint()).collect()
}

/// Whether a config that meets `given` meets `wanted`.
pub(super) fn config_suffices(given: Option<&ImageConfig>, wanted: Option<&ImageConfig>) -> bool {
    let Some(wanted) = wanted else { return true };
    let Some(given) = given else { return false };
    let [cel, wanted_cel] =
        [given, wanted].map(|config| config.condition.as_ref().map(|(cel, _)| cel.trim()));
    let is_fresh = wanted
        .max_age
        .is_none_or(|most| given.max_age.is_some_and(|age| age <= most));
    is_fresh && (wanted_cel.is_none() || cel == wanted_cel)
}
