//! Signers and requirements in words.

use std::sync::Arc;

use super::list;
use crate::image::Digest;
use crate::policy::{Authorities, Evidence, ImageConfig, Signer, SigningMethod, TrustRoot};

pub(super) fn describe_evidence(alternatives: &[Evidence]) -> String {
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
        signed
            .into_iter()
            .chain(annotations)
            .chain(attestations)
            .chain(kept)
            .collect::<Vec<_>>()
            .join(" and ")
    });
    if alternatives.is_empty() {
        "none".into()
    } else {
        each.into_iter().collect::<Vec<_>>().join("; or ")
    }
}

pub(super) fn describe_config(config: Option<&ImageConfig>) -> String {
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
    limits
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" and ")
}

/// A name, with enough of the fingerprint to show when it has come to mean someone else.
pub(super) fn label(signer: &Signer) -> String {
    format!("{} ({})", signer.name, short(&signer.fingerprint()))
}

fn short(digest: &Digest) -> String {
    format!("{:.12}", digest.sha256_hex().unwrap_or_default())
}

pub(super) fn identity(signer: &Signer) -> String {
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
