//! Who stands behind each statement that was found, and when it was made.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Digest;
use preclear_model::policy::{Ground, Signer, predicate};

use super::Passed;
use super::reasons::{Authorship, Signers};
use crate::discovery::{Attested, Obscure};
use crate::trust::{Certainty, VerifiedSignature};

/// Why an obscure attestation fails whatever is asked of it.
pub(super) const UNREADABLE: &str =
    "it cannot be read. If it is no attestation, delete it from the registry";

/// All that one check needs to remember of one attestation. `C` is what it made of the contents.
pub(super) struct Testimony<'a, C> {
    label: String,
    pub(super) authorship: Authorship<'a>,
    /// The hash of the statement, by which copies are known. Absent if it cannot be read.
    statement: Option<Digest>,
    /// Absent if it is a stranger's, or says nothing that the check is about.
    contents: Option<C>,
}

/// One statement that a trusted signer made, however many copies there are.
pub(super) struct Trusted<'a, C> {
    pub(super) label: &'a str,
    pub(super) contents: &'a C,
    signatures: Vec<&'a (&'a Signer, VerifiedSignature)>,
}

/// One statement that a trusted signer may have made.
pub(super) struct Unproven<'a, C> {
    pub(super) label: &'a str,
    pub(super) contents: &'a C,
}

impl<'a, C> Testimony<'a, C> {
    /// A stranger's statement is never read.
    pub(super) fn of(
        signers: Signers<'a>,
        attested: &Attested<'_>,
        read: impl FnOnce() -> Option<C>,
    ) -> Self {
        let authorship = signers.behind(attested.label, &attested.envelopes, attested.signed);
        let is_strangers =
            authorship.signatures.is_empty() && authorship.certainty < Certainty::Unproven;
        let (statement, contents) = if is_strangers {
            (None, None)
        } else {
            (Some(attested.payload.digest()), read())
        };
        Self {
            label: attested.label.into(),
            authorship,
            statement,
            contents,
        }
    }

    /// Nothing if it plainly is a stranger's, or of none of these types.
    pub(super) fn of_obscure(
        signers: Signers<'a>,
        obscure: &Obscure,
        digest: &Digest,
        predicate_types: &[&str],
        contents: C,
    ) -> Option<Self> {
        if obscure
            .stated_type
            .as_ref()
            .is_some_and(|stated| !predicate::is_any(stated, predicate_types))
        {
            return None;
        }
        if let Some(envelope) = &obscure.envelope {
            let authorship = signers.behind(&obscure.label, &[envelope], digest);
            if authorship.signatures.is_empty() && authorship.certainty == Certainty::Stranger {
                return None;
            }
        }
        Some(Self {
            label: obscure.label.clone(),
            authorship: Authorship::nobody(Certainty::Unjudged),
            statement: None,
            contents: Some(contents),
        })
    }
}

/// Copies are merged, because anyone can have an old signature timestamped again today.
pub(super) fn sort<'a, C>(
    all: &[&'a Testimony<'a, C>],
) -> (Vec<Trusted<'a, C>>, Vec<Unproven<'a, C>>) {
    let mut trusted = BTreeMap::new();
    let mut unproven = Vec::new();
    for Testimony {
        label,
        authorship,
        statement,
        contents,
    } in all
    {
        let Some(contents) = contents else { continue };
        if authorship.signatures.is_empty() {
            unproven.push((statement, Unproven { label, contents }));
        } else {
            let first = Trusted {
                label,
                contents,
                signatures: Vec::new(),
            };
            trusted
                .entry(statement)
                .or_insert(first)
                .signatures
                .extend(&authorship.signatures);
        }
    }
    unproven.retain(|(statement, _)| !trusted.contains_key(statement));
    (
        trusted.into_values().collect(),
        unproven.into_iter().map(|(_, it)| it).collect(),
    )
}

impl<C> Trusted<'_, C> {
    /// When a log or a timestamp authority saw it signed last.
    ///
    /// A key's signature can be dated again by anyone, so its earliest time counts. A keyless one
    /// cannot be dated outside its certificate's few minutes, so signing again does renew it.
    pub(super) fn signed_at(&self) -> Option<Timestamp> {
        let mut earliest: BTreeMap<&[u8], Timestamp> = BTreeMap::new();
        for (_, signature) in &self.signatures {
            if let Some(time) = signature.time {
                let known = earliest
                    .entry(signature.signing_key.as_bytes())
                    .or_insert(time);
                *known = time.min(*known);
            }
        }
        earliest.into_values().max()
    }

    /// When one saw it first, whoever signed it.
    pub(super) fn first_seen(&self) -> Option<Timestamp> {
        self.signatures
            .iter()
            .filter_map(|(_, signature)| signature.time)
            .min()
    }

    /// A ground for each of its signers.
    pub(super) fn passed(
        &self,
        time: Option<Timestamp>,
        ground: impl Fn(&Signer) -> Ground,
    ) -> Vec<Passed> {
        let passed = |(signer, signature): &&(&Signer, VerifiedSignature)| {
            let ground = Ground {
                subject: signature.principal.subject(),
                ..ground(signer)
            };
            Passed { ground, time }
        };
        self.signatures.iter().map(passed).collect()
    }
}

/// `maxAge`. The time is a trusted one, or the reason why there is none.
pub(super) fn check_max_age(
    limit: Option<SignedDuration>,
    time: &Result<Timestamp, String>,
    now: Timestamp,
) -> Result<(), String> {
    let Some(limit) = limit else { return Ok(()) };
    match time {
        Ok(time) if now.duration_since(*time) <= limit => Ok(()),
        Ok(time) => Err(format!(
            "it dates from {time}, which is older than `maxAge` allows"
        )),
        Err(why) => Err(format!("`maxAge` needs a trusted time, but {why}")),
    }
}
