//! `signedBy`, `threshold` and `annotations`.

use preclear_model::image::Digest;
use preclear_model::policy::{self, Ground, Signer};
use preclear_model::words::shown;

use super::age::Depth;
use super::reasons::{Reasons, Signers};
use super::{Outcome, Passed, Problem};
use crate::discovery::{Evidence, EvidenceLocation, EvidenceSet, Search};
use crate::trust::VerifiedSignature;

/// More evidence cannot undo a signature, so the search stops as soon as there are enough, and a
/// place that could not be read matters only when there are not. Under `minAge` the oldest is
/// wanted, so every place matters.
pub(super) async fn check<T>(
    wanted: &policy::Evidence,
    signers: Signers<'_>,
    found: &mut EvidenceSet<T>,
    search: &Search<'_, T>,
    depth: Depth,
) -> Outcome {
    let mut reasons = Reasons::default();
    let mut counted = Vec::new();
    let mut distinct = 0;
    let mut tried = 0;
    for place in EvidenceLocation::OF_SIGNATURES {
        found.search(place, search).await;
        if tried == found.signatures.len() {
            continue;
        }
        for signature in &found.signatures[tried..] {
            let authorship =
                signers.behind(&signature.label, &[&signature.envelope], found.digest());
            reasons.note(&authorship);
            match missing_annotation(wanted, signature, found.digest()) {
                Some(why) if !authorship.signatures.is_empty() => reasons.lines.push(why),
                _ => counted.extend(authorship.signatures),
            }
        }
        tried = found.signatures.len();
        let passed = grounds_of(wanted, &counted);
        distinct = wanted.distinct_signers(&passed.iter().map(|it| &it.ground).collect::<Vec<_>>());
        if distinct >= wanted.threshold && depth == Depth::Enough {
            return Ok(passed);
        }
    }
    if let Some(why) = found.gap_in(&EvidenceLocation::OF_SIGNATURES) {
        return Err(Problem::unknown(why));
    }
    if distinct >= wanted.threshold {
        return Ok(grounds_of(wanted, &counted));
    }
    let counts = |(signer, _): &(&Signer, _)| format!("a signature from {:?} counts", signer.name);
    reasons.lines.splice(0..0, counted.iter().map(counts));
    let names = signers.names();
    let summary = if wanted.threshold > 1 {
        let needed = wanted.threshold;
        format!("it has {distinct} of the {needed} distinct signatures that it needs from {names}")
    } else if reasons.lines.is_empty() && found.discarded.is_empty() && found.unlisted.is_none() {
        format!("it is unsigned: no signature was found, and one from {names} is needed")
    } else {
        format!("it has no valid signature from {names}")
    };
    Err(reasons.refuse(summary, found))
}

/// One key is one party, even when it signs bare and under a certificate, or under two.
fn grounds_of(wanted: &policy::Evidence, counted: &[(&Signer, VerifiedSignature)]) -> Vec<Passed> {
    let ground = |(signer, signature): &(&Signer, VerifiedSignature)| {
        let mut all = counted.iter().map(|(_, other)| other);
        let first = all.find(|other| other.signing_key == signature.signing_key);
        let principal = first.unwrap_or(signature).principal.hash();
        let mut ground = Ground::signature(wanted, signer, principal);
        ground.subject = signature.principal.subject();
        Passed {
            ground,
            time: signature.time,
        }
    };
    counted.iter().map(ground).collect()
}

fn missing_annotation(
    wanted: &policy::Evidence,
    signature: &Evidence,
    digest: &Digest,
) -> Option<String> {
    let label = &signature.label;
    let signed = signature.claim.about(digest);
    wanted.annotations.iter().find_map(|(name, value)| {
        match signed.and_then(|annotations| annotations.get(name)) {
            Some(found) if found.as_str() == Some(value) => None,
            Some(found) => Some(format!(
                "{label}: its annotation {name:?} is {}, not {value:?}",
                shown(found)
            )),
            None => Some(format!("{label}: it lacks the annotation {name:?}")),
        }
    })
}
