//! `signedBy`, `threshold` and `annotations`.

use preclear_model::policy::{Evidence, Ground, Signer};

use super::{Problem, Reasons, Verified, complete, names};
use crate::Trust;
use crate::discovery::{EvidenceSet, Piece, Place, Search};
use crate::evidence::SIGNATURE_PREDICATE;
use crate::text::shown;
use crate::trust::Witness;

/// In this order, either layout is found in four requests or fewer.
const PLACES: [Place; 3] = [Place::Referrers, Place::FallbackTag, Place::SignatureTag];

/// More evidence cannot undo a signature, so the search stops as soon as there are enough, and a
/// place that could not be read matters only when there are not.
pub(super) async fn meet(
    evidence: &Evidence,
    trust: &Trust,
    found_evidence: &mut EvidenceSet,
    search: &Search<'_>,
    verified: &mut Verified,
) -> Result<(), Problem> {
    let (mut reasons, mut tried) = (Reasons::default(), 0);
    let mut counted: Vec<(&Signer, Witness)> = Vec::new();
    let mut have = 0;
    for place in PLACES {
        found_evidence.search(place, search).await;
        for piece in found_evidence.pieces[tried..].iter().filter(|piece| is_signature(piece)) {
            let witnesses =
                reasons.witnesses(&evidence.signed_by, trust, piece, found_evidence.digest());
            match missing_annotation(evidence, piece, found_evidence) {
                Some(why) if !witnesses.is_empty() => reasons.lines.push(why),
                _ => counted.extend(witnesses),
            }
        }
        tried = found_evidence.pieces.len();
        let grounds = Vec::from_iter(counted.iter().map(|(signer, witness)| {
            let mut ground = Ground::signature(evidence, signer, witness.principal.hash());
            ground.subject = witness.principal.subject();
            ground
        }));
        have = evidence.distinct_signers(&Vec::from_iter(&grounds));
        if have >= evidence.threshold {
            verified.0.extend(grounds);
            return Ok(());
        }
    }
    complete(found_evidence, &PLACES)?;
    let valid = |(signer, _): &(&Signer, _)| format!("a signature from {:?} counts", signer.name);
    reasons.lines.splice(0..0, counted.iter().map(valid));
    let signers = names(&evidence.signed_by);
    let summary = if evidence.threshold > 1 {
        let need = evidence.threshold;
        format!("it has {have} of the {need} distinct signatures that it needs from {signers}")
    } else if reasons.lines.is_empty() && found_evidence.discarded.is_empty() {
        format!("it is unsigned: no signature was found, and one from {signers} is needed")
    } else {
        format!("it has no valid signature from {signers}")
    };
    Err(reasons.refuse(summary, found_evidence))
}

fn is_signature(piece: &Piece) -> bool {
    piece.claim.predicate_type == SIGNATURE_PREDICATE
}

fn missing_annotation(
    evidence: &Evidence,
    piece: &Piece,
    found_evidence: &EvidenceSet,
) -> Option<String> {
    let signed = piece.claim.about(found_evidence.digest());
    evidence.annotations.iter().find_map(|(name, wanted)| {
        let label = &piece.label;
        match signed.and_then(|annotations| annotations.get(name)) {
            Some(found) if found.as_str() == Some(wanted) => None,
            Some(found) => Some(format!(
                "{label}: its annotation {name:?} is {}, not {wanted:?}",
                shown(found)
            )),
            None => Some(format!("{label}: it lacks the annotation {name:?}")),
        }
    })
}
