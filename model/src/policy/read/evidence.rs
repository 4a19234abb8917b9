//! Validates what a rule asks of an image before it is approved.

use std::sync::Arc;

use jiff::SignedDuration;

use super::signers::Signers;
use super::{not_empty, vulnerabilities};
use crate::Finding;

use crate::policy::{
    Attestation, Condition, Evidence, ImageConfig, Rule, Signer, SignerKind, predicate, raw,
};
use crate::shape::Place;
use crate::time::parse_age;

/// Fills in what a rule asks of an image before it is approved.
pub(super) fn read(raw: raw::Approval, rule: &mut Rule, at: &Place<'_>, signers: &Signers) {
    let own = fields_of(&raw.evidence);
    if !rule.admit.needs_approval() {
        let others = written([
            ("anyOf", raw.any_of.is_some()),
            ("evidenceFrom", raw.evidence_from.is_some()),
            ("imageConfig", raw.image_config.is_some()),
            ("minAge", raw.min_age.is_some()),
        ]);
        for field in own.into_iter().chain(others) {
            let message = format!("`{field}` has no effect with `admit: {}`", rule.admit);
            let help = "evidence is checked on approval: write `admit: approved`, or remove it";
            at.field(field).error(Finding::invalid(message).help(help));
        }
        return;
    }

    if let Some(any_of) = not_empty(raw.any_of, &at.field("anyOf")) {
        for field in own {
            let message = format!("`{field}` cannot stand beside `anyOf`");
            let help = "put it in a second rule: every rule that matches must be met";
            at.field(field).error(Finding::invalid(message).help(help));
        }
        for (raw, at) in at.field("anyOf").items(any_of) {
            rule.evidence.push(evidence(raw, &at, signers));
        }
    } else if !own.is_empty() {
        rule.evidence.push(evidence(raw.evidence, at, signers));
    }

    if raw.evidence_from.is_some() && rule.evidence.is_empty() {
        let message = "`evidenceFrom` needs `signedBy`, `attestations` or `anyOf`";
        at.field("evidenceFrom").error(Finding::invalid(message));
    }
    rule.evidence_from = raw.evidence_from.unwrap_or_default();
    rule.min_age = age(raw.min_age, &at.field("minAge"));
    if let Some(raw) = raw.image_config {
        rule.image_config = Some(image_config(raw, &at.field("imageConfig")));
    }
}

fn image_config(raw: raw::ImageConfig, at: &Place<'_>) -> ImageConfig {
    if raw.condition.is_none() && raw.max_age.is_none() {
        at.error(Finding::invalid("`imageConfig` needs `where` or `maxAge`"));
    }
    ImageConfig {
        condition: condition(raw.condition, at),
        max_age: age(raw.max_age, &at.field("maxAge")),
    }
}

fn condition(cel: Option<String>, at: &Place<'_>) -> Option<Condition> {
    Some(Condition {
        cel: cel?.trim().into(),
        location: at.field("where").location(),
    })
}

fn age(written: Option<String>, at: &Place<'_>) -> Option<SignedDuration> {
    at.check(parse_age(&written?))
}

/// The names of those fields that are there.
fn written<const N: usize>(fields: [(&str, bool); N]) -> Vec<&str> {
    let present = fields.into_iter().filter(|(_, is_there)| *is_there);
    present.map(|(name, _)| name).collect()
}

fn fields_of(raw: &raw::Evidence) -> Vec<&'static str> {
    written([
        ("signedBy", raw.signed_by.is_some()),
        ("threshold", raw.threshold.is_some()),
        ("annotations", raw.annotations.is_some()),
        ("attestations", raw.attestations.is_some()),
        ("vulnerabilities", raw.vulnerabilities.is_some()),
        ("signatureRepository", raw.signature_repository.is_some()),
    ])
}

fn evidence(raw: raw::Evidence, at: &Place<'_>, signers: &Signers) -> Evidence {
    if raw.signed_by.is_none() {
        let of_signatures = |field: &&str| ["threshold", "annotations"].contains(field);
        match fields_of(&raw).into_iter().find(of_signatures) {
            Some(field) => at
                .field(field)
                .error(Finding::invalid(format!("`{field}` needs `signedBy`"))),
            None if raw.attestations.is_none() && raw.vulnerabilities.is_none() => {
                at.error(Finding::invalid(
                    "evidence needs `signedBy` or `attestations`, or else `vulnerabilities`",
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
    let inherited = (!names.is_empty()).then_some(signed_by.as_slice());
    let list = at.field("attestations");
    let attestations = list.items(not_empty(raw.attestations, &list).unwrap_or_default());
    Evidence {
        attestations: attestations
            .map(|(raw, at)| attestation(raw, &at, signers, inherited))
            .collect(),
        vulnerabilities: raw.vulnerabilities.map(|raw| {
            vulnerabilities::read(raw, &at.field("vulnerabilities"), signers, inherited)
        }),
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
    inherited: Option<&[Arc<Signer>]>,
) -> Attestation {
    let signed_by = signers.own_or_inherited("an attestation", raw.signed_by, inherited, at);
    let predicate_type = at
        .field("type")
        .check(predicate::uri(&raw.predicate_type))
        .unwrap_or_default();
    let is_notation = |signer: &Arc<Signer>| matches!(signer.kind, SignerKind::Notation(_));
    let has_only_notation = !signed_by.is_empty() && signed_by.iter().all(is_notation);
    if has_only_notation && !predicate::may_be_attached(&predicate_type) {
        at.error(
            Finding::invalid(
                "a `notation` signer signs images and attached files, and never an attestation",
            )
            .help("give the attestation a `signedBy` of its own"),
        );
    }
    Attestation {
        location: at.location(),
        predicate_type,
        signed_by,
        max_age: age(raw.max_age, &at.field("maxAge")),
        time_from: raw
            .time_from
            .and_then(|path| at.field("timeFrom").check(time_from(&path))),
        condition: condition(raw.condition, at),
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
