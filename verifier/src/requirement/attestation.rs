//! `attestations`: which of them decide, and whether those pass.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::{Attestation, Evidence, Ground, Signer};
use serde_json::Value;

use super::{Problem, Reasons, Verified, complete, names};
use crate::Trust;
use crate::discovery::{EvidenceSet, Piece, Place, Search};
use crate::text::shown;
use crate::trust::Witness;

const PLACES: [Place; 3] = [Place::Referrers, Place::FallbackTag, Place::AttestationTag];
/// How far a signer's clock may run ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(10);

pub(super) struct Check<'a> {
    pub(super) evidence: &'a Evidence,
    pub(super) wanted: &'a Attestation,
    pub(super) trust: &'a Trust,
    pub(super) repository: &'a Repository,
}

/// One statement that a trusted signer made, however many copies there are.
struct Trusted<'a> {
    piece: &'a Piece,
    witnesses: Vec<(&'a Signer, Witness)>,
}

impl Check<'_> {
    pub(super) async fn meet(
        &self,
        found_evidence: &mut EvidenceSet,
        search: &Search<'_>,
        verified: &mut Verified,
    ) -> Result<(), Problem> {
        for place in PLACES {
            found_evidence.search(place, search).await;
        }
        // What could not be read may be the newest.
        complete(found_evidence, &PLACES)?;
        let (kind, mut reasons) = (&self.wanted.predicate_type, Reasons::default());
        let (trusted, doubtful) = self.sort(found_evidence, &mut reasons);
        if trusted.is_empty() {
            let signers = names(&self.wanted.signed_by);
            let summary = format!("it has no attestation of type {kind} from {signers}");
            return Err(reasons.refuse(summary, found_evidence));
        }
        let now = Timestamp::now();
        let times: Vec<_> = trusted.iter().map(|it| self.time_of(it, now)).collect();
        let newest = times.iter().flatten().max();
        let (mut failures, mut passed) = (Vec::new(), Vec::new());
        for (statement, time) in trusted.iter().zip(&times) {
            let label = &statement.piece.label;
            if let Some(time) = time.as_ref().ok().filter(|time| Some(*time) < newest) {
                reasons.lines.push(format!("{label}, of {time}, is superseded by a newer one"));
                continue;
            }
            match self.passes(statement.piece, found_evidence.digest(), time, now) {
                Ok(()) => passed.push(statement),
                Err(why) => failures.push(format!("{label}: {why}")),
            }
        }
        // It can approve nothing. But if it is genuine, it may be the newest.
        for piece in doubtful {
            let time = self.time_of(&Trusted { piece, witnesses: Vec::new() }, now);
            if time.is_ok_and(|time| Some(&time) < newest) {
                continue;
            }
            let why = self.holds(piece, found_evidence.digest()).err();
            let label = &piece.label;
            failures.extend(why.map(|why| format!("{label} may be genuine and newer: {why}")));
        }
        if failures.is_empty() {
            let witnesses = passed.iter().flat_map(|statement| &statement.witnesses);
            verified.0.extend(witnesses.map(|(signer, witness)| {
                let mut ground = Ground::attestation(self.evidence, self.wanted, signer);
                ground.subject = witness.principal.subject();
                ground
            }));
            return Ok(());
        }
        failures.extend(passed.iter().map(|it| {
            format!("{} passes, but is not known to be newer, so all must pass", it.piece.label)
        }));
        reasons.lines.splice(0..0, failures);
        Err(reasons.refuse(format!("its attestation of type {kind} does not pass"), found_evidence))
    }

    /// The trusted statements, and the pieces that name a trusted signer but cannot be judged.
    /// Copies are merged, because anyone can have an old signature timestamped again today.
    fn sort<'a>(
        &'a self,
        found_evidence: &'a EvidenceSet,
        reasons: &mut Reasons,
    ) -> (Vec<Trusted<'a>>, Vec<&'a Piece>) {
        let (mut statements, mut doubtful) = (BTreeMap::new(), Vec::new());
        let key = |piece: &Piece| Digest::of(piece.signed.payload());
        let of_type = |piece: &&Piece| piece.claim.predicate_type == self.wanted.predicate_type;
        for piece in found_evidence.pieces.iter().filter(of_type) {
            let doubts = reasons.doubts;
            let found = reasons.witnesses(
                &self.wanted.signed_by,
                self.trust,
                piece,
                found_evidence.digest(),
            );
            if !found.is_empty() {
                let entry = statements.entry(key(piece));
                entry.or_insert(Trusted { piece, witnesses: Vec::new() }).witnesses.extend(found);
            } else if reasons.doubts > doubts {
                doubtful.push(piece);
            }
        }
        doubtful.retain(|piece| !statements.contains_key(&key(piece)));
        (statements.into_values().collect(), doubtful)
    }

    /// Its trusted time, or why it has none.
    fn time_of(&self, statement: &Trusted<'_>, now: Timestamp) -> Result<Timestamp, String> {
        let Some(path) = &self.wanted.time_from else {
            return witnessed_time(&statement.witnesses).ok_or_else(|| {
                "no log or timestamp authority dates it, and there is no `timeFrom`".into()
            });
        };
        let (json, name) = (parse(statement.piece)?, path.join("."));
        let field = path.iter().fold(&json, |value, field| &value[field]);
        match field.as_str().map(str::parse::<Timestamp>) {
            Some(Ok(time)) if time.duration_since(now) <= CLOCK_SKEW => Ok(time),
            Some(Ok(time)) => Err(format!("{name} is in the future, at {time}")),
            _ if field.is_null() => Err(format!("it has no {name}")),
            _ => Err(format!("{name} is {}, not an RFC 3339 time", shown(field))),
        }
    }

    fn passes(
        &self,
        piece: &Piece,
        digest: &Digest,
        time: &Result<Timestamp, String>,
        now: Timestamp,
    ) -> Result<(), String> {
        match (self.wanted.max_age, time) {
            (Some(_), Err(why)) => return Err(format!("`maxAge` needs a trusted time, but {why}")),
            (Some(limit), Ok(time)) if now.duration_since(*time) > limit => {
                return Err(format!("it dates from {time}, which is older than `maxAge` allows"));
            }
            _ => {}
        }
        self.holds(piece, digest)
    }

    fn holds(&self, piece: &Piece, digest: &Digest) -> Result<(), String> {
        let Some((cel, _)) = &self.wanted.condition else { return Ok(()) };
        let condition = self.trust.condition(cel).ok_or("`where` belongs to another policy")?;
        let predicate = parse(piece)?.get_mut("predicate").map(Value::take).unwrap_or_default();
        match condition.holds(predicate, self.repository, digest) {
            Ok(true) => Ok(()),
            Ok(false) => Err(format!("`where` is false: {}", shown(cel))),
            Err(why) => Err(format!("`where` failed: {why}")),
        }
    }
}

/// A key's signature can be dated again by anyone, so its earliest time counts. A certificate's
/// cannot be dated outside the certificate's few minutes, so signing again does renew it.
fn witnessed_time(witnesses: &[(&Signer, Witness)]) -> Option<Timestamp> {
    let mut earliest: BTreeMap<&[u8], Timestamp> = BTreeMap::new();
    for (_, witness) in witnesses {
        if let Some(time) = witness.time {
            let known = earliest.entry(witness.signing_key.as_bytes()).or_insert(time);
            *known = time.min(*known);
        }
    }
    earliest.into_values().max()
}

fn parse(piece: &Piece) -> Result<Value, String> {
    serde_json::from_slice(piece.signed.payload())
        .map_err(|cause| format!("its statement cannot be read: {}", shown(cause)))
}
