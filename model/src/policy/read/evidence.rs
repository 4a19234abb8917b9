//! Validates what a rule asks of an image before it is approved.

use std::sync::Arc;

use super::not_empty;
use super::signers::Signers;
use crate::Finding;
use crate::policy::evidence::PREDICATE_NAMES;
use crate::policy::{
    Admit, Attestation, Evidence, ImageChecks, ImageConfig, Signer, SigningMethod, raw,
};
use crate::shape::{Place, not_one_of};
use crate::time::parse_age;

/// A rule's alternative sets of evidence, and what it asks of the image itself.
pub(super) fn read(
    raw: raw::Approval,
    admit: Admit,
    at: &Place<'_>,
    signers: &Signers,
) -> (Vec<Evidence>, ImageChecks) {
    let own = fields_of(&raw.evidence);
    if !admit.needs_approval() {
        let others = [
            raw.any_of.as_ref().map(|_| &"anyOf"),
            raw.evidence_from.map(|_| &"evidenceFrom"),
            raw.image_config.as_ref().map(|_| &"imageConfig"),
        ];
        for field in own.iter().chain(others.into_iter().flatten()) {
            at.field(field).error(
                Finding::invalid(format!("`{field}` has no effect with `admit: {}`", admit))
                    .help("evidence is checked on approval: write `admit: approved`, or remove it"),
            );
        }
    }
    let alternatives = at.field("anyOf");
    let evidence = match not_empty(raw.any_of, &alternatives) {
        _ if !admit.needs_approval() => Vec::new(),
        Some(any_of) => {
            for field in own {
                at.field(field).error(
                    Finding::invalid(format!("`{field}` cannot stand beside `anyOf`"))
                        .help("put it in a second rule: every rule that matches must be met"),
                );
            }
            alternatives
                .items(any_of)
                .map(|(raw, at)| evidence(raw, &at, signers))
                .collect()
        }
        None if own.is_empty() => Vec::new(),
        None => vec![evidence(raw.evidence, at, signers)],
    };
    if !admit.needs_approval() {
        return (evidence, ImageChecks::default());
    }
    if raw.evidence_from.is_some() && evidence.is_empty() {
        let message = "`evidenceFrom` needs `signedBy`, `attestations` or `anyOf`";
        at.field("evidenceFrom").error(Finding::invalid(message));
    }
    let checks = ImageChecks {
        evidence_from: raw.evidence_from.unwrap_or_default(),
        image_config: raw
            .image_config
            .map(|raw| image_config(raw, &at.field("imageConfig"))),
    };
    (evidence, checks)
}

fn image_config(raw: raw::ImageConfig, at: &Place<'_>) -> ImageConfig {
    if raw.condition.is_none() && raw.max_age.is_none() {
        at.error(Finding::invalid("`imageConfig` needs `where` or `maxAge`"));
    }
    ImageConfig {
        condition: raw.condition.map(|cel| (cel, at.field("where").location())),
        max_age: raw
            .max_age
            .and_then(|age| at.field("maxAge").check(parse_age(&age))),
    }
}

fn fields_of(evidence: &raw::Evidence) -> Vec<&'static str> {
    let fields = [
        ("signedBy", evidence.signed_by.is_some()),
        ("threshold", evidence.threshold.is_some()),
        ("annotations", evidence.annotations.is_some()),
        ("attestations", evidence.attestations.is_some()),
        (
            "signatureRepository",
            evidence.signature_repository.is_some(),
        ),
    ];
    fields
        .into_iter()
        .filter_map(|(field, written)| written.then_some(field))
        .collect()
}

fn evidence(raw: raw::Evidence, at: &Place<'_>, signers: &Signers) -> Evidence {
    if raw.signed_by.is_none() {
        let of_signatures = |field: &&str| ["threshold", "annotations"].contains(field);
        match fields_of(&raw).into_iter().find(of_signatures) {
            Some(field) => at
                .field(field)
                .error(Finding::invalid(format!("`{field}` needs `signedBy`"))),
            None if raw.attestations.is_none() => {
                at.error(Finding::invalid(
                    "evidence needs `signedBy` or `attestations`",
                ));
            }
            None => {}
        }
    }
    let names = not_empty(raw.signed_by, &at.field("signedBy")).unwrap_or_default();
    let signed_by = signers.all_named(&names, &at.field("signedBy"));
    let threshold = raw.threshold.map_or(1, |threshold| threshold as usize);
    if !names.is_empty() && !(1..=names.len()).contains(&threshold) {
        let message = format!(
            "`threshold` must be 1 to {}, the number of signers",
            names.len()
        );
        at.field("threshold").error(Finding::invalid(message));
    }
    let inherited = (!names.is_empty()).then_some(&signed_by);
    let list = at.field("attestations");
    let attestations = list.items(not_empty(raw.attestations, &list).unwrap_or_default());
    Evidence {
        attestations: attestations
            .map(|(raw, at)| attestation(raw, &at, signers, inherited))
            .collect(),
        threshold: if names.is_empty() { 0 } else { threshold },
        signed_by,
        annotations: raw.annotations.unwrap_or_default(),
        signature_repository: raw.signature_repository.and_then(|text| {
            at.field("signatureRepository")
                .check(text.parse().map_err(|why| {
                    Finding::invalid(format!("{text:?} is not a repository")).help(format!("{why}"))
                }))
        }),
    }
}

fn attestation(
    raw: raw::Attestation,
    at: &Place<'_>,
    signers: &Signers,
    inherited: Option<&Vec<Arc<Signer>>>,
) -> Attestation {
    let signed_by = match not_empty(raw.signed_by, &at.field("signedBy")) {
        Some(names) => Some(signers.all_named(&names, &at.field("signedBy"))),
        None => at.check(inherited.cloned().ok_or_else(|| {
            Finding::invalid("an attestation needs `signedBy`, here or on its rule")
        })),
    };
    let signed_by = signed_by.unwrap_or_default();
    let is_notation = |signer: &Arc<Signer>| matches!(signer.method(), SigningMethod::Notation(_));
    if !signed_by.is_empty() && signed_by.iter().all(is_notation) {
        at.error(
            Finding::invalid("a `notation` signer signs images, and never an attestation")
                .help("give the attestation a `signedBy` of its own"),
        );
    }
    Attestation {
        location: at.location(),
        predicate_type: at
            .field("type")
            .check(predicate_type(&raw.predicate_type))
            .unwrap_or_default(),
        signed_by,
        max_age: raw
            .max_age
            .and_then(|age| at.field("maxAge").check(parse_age(&age))),
        time_from: raw
            .time_from
            .and_then(|path| at.field("timeFrom").check(time_from(&path))),
        condition: raw.condition.map(|cel| (cel, at.field("where").location())),
    }
}

/// The URI of a predicate type that is written as one, or as one of cosign's short names.
pub fn predicate_type(written: &str) -> Result<String, Finding> {
    match PREDICATE_NAMES.iter().find(|(name, _)| *name == written) {
        Some((_, uri)) => Ok((*uri).into()),
        None if written.contains([':', '/']) => Ok(written.into()),
        None => Err(not_one_of(
            "predicate type",
            written,
            &PREDICATE_NAMES.map(|(name, _)| name),
        )),
    }
}

fn time_from(path: &str) -> Result<Vec<String>, Finding> {
    let fields: Vec<String> = path.split('.').map(Into::into).collect();
    if path.starts_with("predicate.") && fields.iter().all(|field| !field.is_empty()) {
        return Ok(fields);
    }
    Err(
        Finding::invalid(format!("{path:?} is not a field of the predicate"))
            .help("write a path such as `predicate.metadata.scanFinishedOn`"),
    )
}
