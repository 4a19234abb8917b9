//! Compares who is trusted, and what they must have signed. Signers go by content, not by name.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Changes, Effect, list};
use crate::image::Digest;
use crate::policy::{
    Admit, Approver, Attestation, Authorities, Evidence, EvidenceFrom, ImageConfig, Policy, Rule,
    Signer, SigningMethod, TrustRoot,
};

pub(super) fn compare_trust(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let named = |policy: &Policy, name: &str| {
        policy
            .signers
            .iter()
            .find(|signer| signer.name == name)
            .cloned()
    };
    for signer in &new.signers {
        match named(old, &signer.name) {
            Some(before) if before.fingerprint() == signer.fingerprint() => continue,
            Some(before) => changes
                .add(Effect::Loosens, "signer", &signer.name, "is someone else")
                .was(identity(&before)),
            None => changes.add(Effect::Other, "signer", &signer.name, "is added"),
        }
        .now(identity(signer));
    }
    for signer in old
        .signers
        .iter()
        .filter(|signer| named(new, &signer.name).is_none())
    {
        changes
            .add(Effect::Other, "signer", &signer.name, "is removed")
            .was(identity(signer));
    }
    for (effect, what, has, lacks) in [
        (Effect::Loosens, "may now sign off", new, old),
        (Effect::Tightens, "may no longer sign off", old, new),
    ] {
        for approver in &has.approvers {
            if let Some(images) = power_beyond(approver, &lacks.approvers) {
                changes
                    .add(effect, "approver", label(&approver.signer), what)
                    .now(images);
            }
        }
    }
    for after in &new.rules {
        let namesake = old.rules.iter().find(|rule| rule.name == after.name);
        let renamed = || old.rules.iter().find(|rule| rule.images == after.images);
        if let Some(before) = namesake.or_else(renamed) {
            compare_image_checks(before, after, changes);
        }
    }
}

fn compare_image_checks(old: &Rule, new: &Rule, changes: &mut Changes<'_>) {
    let mut add = |looser: bool, what, before: String, after: String| {
        let effect = Effect::loosens_if(looser && new.admit != Admit::Never);
        changes
            .add(effect, "rule", &new.name, what)
            .was(before)
            .now(after);
    };
    let [was, is] = [old, new].map(|rule| rule.checks.evidence_from == EvidenceFrom::Platforms);
    if was != is {
        let word = |platforms| if platforms { "platforms" } else { "index" }.to_owned();
        add(
            is,
            "changes where an index's evidence may be",
            word(was),
            word(is),
        );
    }
    let [was, is] = [old, new].map(|rule| rule.checks.image_config.as_ref());
    if !(config_suffices(was, is) && config_suffices(is, was)) {
        let looser = !config_suffices(is, was);
        add(
            looser,
            "changes its `imageConfig`",
            describe_config(was),
            describe_config(is),
        );
    }
}

/// Whether a config that meets `given` meets `wanted`.
fn config_suffices(given: Option<&ImageConfig>, wanted: Option<&ImageConfig>) -> bool {
    let Some(wanted) = wanted else { return true };
    let Some(given) = given else { return false };
    let [cel, wanted_cel] =
        [given, wanted].map(|config| config.condition.as_ref().map(|(cel, _)| cel.trim()));
    let is_fresh = wanted
        .max_age
        .is_none_or(|most| given.max_age.is_some_and(|age| age <= most));
    is_fresh && (wanted_cel.is_none() || cel == wanted_cel)
}

fn describe_config(config: Option<&ImageConfig>) -> String {
    let Some(config) = config else {
        return "none".into();
    };
    let limits = [
        config.max_age.map(|age| format!("at most {age:#} old")),
        config
            .condition
            .as_ref()
            .map(|(cel, _)| format!("where {}", cel.trim())),
    ];
    Vec::from_iter(limits.into_iter().flatten()).join(" and ")
}

/// The repositories that an approver may sign off, and that the same signer among `others` may not.
fn power_beyond(approver: &Approver, others: &[Approver]) -> Option<String> {
    let same = || {
        others
            .iter()
            .filter(|other| other.signer.fingerprint() == approver.signer.fingerprint())
    };
    if same().any(|other| other.images.is_none()) {
        return None;
    }
    let Some(images) = &approver.images else {
        return Some("**".into());
    };
    let had: Vec<_> = same()
        .flat_map(|other| other.images.clone())
        .flatten()
        .collect();
    Some(list(
        images.iter().filter(|pattern| !pattern.is_within(&had)),
    ))
    .filter(|text| !text.is_empty())
}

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

pub(super) fn describe(alternatives: &[Evidence]) -> String {
    let signers = |signers: &[Arc<Signer>]| list(signers.iter().map(|signer| label(signer)));
    let each = alternatives.iter().map(|evidence| {
        let signed = (evidence.threshold > 0).then(|| {
            format!(
                "signed by {} of {}",
                evidence.threshold,
                signers(&evidence.signed_by)
            )
        });
        let annotations = evidence
            .annotations
            .iter()
            .map(|(key, value)| format!("annotated {key}={value}"));
        let attestations = evidence.attestations.iter().map(|wanted| {
            let limits = [
                wanted.max_age.map(|age| format!(" at most {age:#} old")),
                wanted
                    .time_from
                    .as_ref()
                    .map(|path| format!(" timed by {}", path.join("."))),
                wanted
                    .condition
                    .as_ref()
                    .map(|(cel, _)| format!(" where {}", cel.trim())),
            ];
            format!(
                "{} from {}{}",
                wanted.predicate_type,
                signers(&wanted.signed_by),
                String::from_iter(limits.into_iter().flatten())
            )
        });
        let kept = evidence
            .signature_repository
            .as_ref()
            .map(|repository| format!("kept in {repository}"));
        Vec::from_iter(
            signed
                .into_iter()
                .chain(annotations)
                .chain(attestations)
                .chain(kept),
        )
        .join(" and ")
    });
    if alternatives.is_empty() {
        "none".into()
    } else {
        Vec::from_iter(each).join("; or ")
    }
}

/// A name, with enough of the fingerprint to show when it has come to mean someone else.
fn label(signer: &Signer) -> String {
    format!("{} ({})", signer.name, short(&signer.fingerprint()))
}

fn short(digest: &Digest) -> String {
    format!("{:.12}", digest.sha256_hex().unwrap_or_default())
}

fn identity(signer: &Signer) -> String {
    let root = match &signer.trust_root {
        TrustRoot::PublicGood => "public-good".into(),
        TrustRoot::GitHub => "github".into(),
        TrustRoot::File(contents) => {
            format!(
                "the trust root {}",
                short(&Digest::of(contents.to_string()))
            )
        }
    };
    let log = |required| {
        if required {
            format!(", logged in {root}")
        } else {
            String::new()
        }
    };
    match signer.method() {
        SigningMethod::Key { require_log, .. } => {
            format!(
                "the key {}{}",
                short(&signer.fingerprint()),
                log(require_log)
            )
        }
        SigningMethod::Keyless(identity) => {
            let claims = identity
                .claims
                .iter()
                .map(|(claim, value)| format!(", {claim}={value}"));
            let claims = String::from_iter(claims);
            format!(
                "{} from {} under {root}{claims}",
                identity.subject, identity.issuer
            )
        }
        SigningMethod::Certificate(signer) => {
            format!(
                "{} {}{}",
                signer.subject,
                under(&signer.authorities),
                log(signer.require_log)
            )
        }
        SigningMethod::Notation(signer) => {
            let subject = signer
                .subject
                .as_ref()
                .map_or("anyone".into(), ToString::to_string);
            let role = if signer.signing_authority {
                ", as a signing authority"
            } else {
                ""
            };
            format!("Notation: {subject} {}{role}", under(&signer.authorities))
        }
    }
}

fn under(authorities: &Authorities) -> String {
    let hash = |pem: &String| short(&Digest::of(String::from_iter(pem.split_whitespace())));
    let dated = authorities
        .timestamp_roots
        .as_ref()
        .map(|pem| format!(", dated by {}", hash(pem)));
    let revocation = if authorities.crls.is_empty() {
        ""
    } else {
        ", unless revoked"
    };
    format!(
        "under the roots {}{}{revocation}",
        hash(&authorities.roots),
        dated.unwrap_or_default()
    )
}
