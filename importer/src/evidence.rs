//! The signatures and attestations that a rule asks for.

use std::collections::BTreeMap;

use preclear_model::image::Repository;
use preclear_model::policy::Rating;

use crate::input::Field;
use crate::note::Notes;
use crate::signer::{Signer, signature_repository};

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Evidence {
    pub signed_by: Vec<Signer>,
    /// Absent for one.
    pub threshold: Option<usize>,
    pub annotations: BTreeMap<String, String>,
    pub attestations: Vec<Attestation>,
    pub repository: Option<Repository>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Attestation {
    pub predicate_type: String,
    pub signed_by: Vec<Signer>,
    /// The oldest that it may be, and the field that holds its time.
    pub max_age: Option<(String, String)>,
    /// CEL, all of which must hold.
    pub conditions: Vec<String>,
    /// Present for a scan, some of whose findings refuse an image.
    pub denied: Option<Denied>,
}

/// The findings that `vulnerabilities` denies.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Denied {
    pub rating: Rating,
    pub only_fixable: bool,
}

impl Attestation {
    /// Stands in for a condition that a person has to write, so that forgetting it refuses.
    pub(crate) const UNWRITTEN: &str = "false";

    /// Whether `vulnerabilities` says all that is asked of it.
    pub(crate) fn is_only_a_scan(&self) -> bool {
        let is_scans_own =
            |field: &str| field.ends_with(".scanFinishedOn") || field.ends_with(".CreatedAt");
        self.denied.is_some()
            && self.conditions.is_empty()
            && self
                .max_age
                .as_ref()
                .is_none_or(|(_, field)| is_scans_own(field))
    }
}

impl Evidence {
    pub(crate) fn signed_by(signed_by: Vec<Signer>) -> Self {
        Self {
            signed_by,
            ..Self::default()
        }
    }

    /// There is one at most, since a rule has one `vulnerabilities`.
    pub(crate) fn scan(&self) -> Option<(&Attestation, Denied)> {
        self.attestations
            .iter()
            .find_map(|it| Some((it, it.denied?)))
    }

    pub(crate) fn signers(&self) -> impl Iterator<Item = &Signer> {
        let attesters = self.attestations.iter().flat_map(|it| &it.signed_by);
        self.signed_by.iter().chain(attesters)
    }

    /// What a Kyverno attestor asks for: its signature on an attestation, or else on the image.
    pub(crate) fn of_attestor(
        signed_by: Vec<Signer>,
        attestation: Option<&Attestation>,
        annotations: Field<'_>,
        repository: Field<'_>,
        notes: &mut Notes,
    ) -> Self {
        let mut evidence = Self::signed_by(signed_by);
        evidence.repository = signature_repository(repository, notes);
        let Some(attestation) = attestation else {
            evidence.annotations = annotations.text_map();
            return evidence;
        };
        if annotations.says_something() {
            let message = "an attestation's annotations are not signed";
            let help = "check a field of the predicate with `where`";
            notes.unsupported(annotations, message, help);
        }
        evidence.attestations.push(Attestation {
            signed_by: std::mem::take(&mut evidence.signed_by),
            ..attestation.clone()
        });
        evidence
    }
}

/// Reports an attestation that a Notary attestor is to have signed.
pub(crate) fn no_notary_attestation(at: Field<'_>, of: Option<&Attestation>, notes: &mut Notes) {
    if of.is_some() {
        let message = "Preclear verifies Notary signatures on images, but not on their referrers";
        let help = "attach it with `cosign attest`, or demand only the image's signature";
        notes.unsupported(at, message, help);
    }
}
