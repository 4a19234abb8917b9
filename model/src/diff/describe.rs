//! Signers and requirements in words.

use std::sync::Arc;

use super::list;
use crate::image::Digest;
use crate::policy::{
    Authorities, Evidence, ImageConfig, Signer, SignerKind, TrustRoot, Vulnerabilities,
};

pub(super) fn describe_evidence(alternatives: &[Evidence]) -> String {
    if alternatives.is_empty() {
        return "none".into();
    }
    let each: Vec<_> = alternatives.iter().map(alternative).collect();
    each.join("; or ")
}

fn alternative(evidence: &Evidence) -> String {
    let mut parts = Vec::new();
    if evidence.threshold > 0 {
        let signers = labels(&evidence.signed_by);
        parts.push(format!("signed by {} of {signers}", evidence.threshold));
    }
    for (key, value) in &evidence.annotations {
        parts.push(format!("annotated {key}={value}"));
    }
    for wanted in &evidence.attestations {
        let (kind, signers) = (&wanted.predicate_type, labels(&wanted.signed_by));
        let mut words = vec![format!("{kind} from {signers}")];
        words.extend(wanted.max_age.map(|age| format!("at most {age:#} old")));
        if let Some(path) = &wanted.time_from {
            words.push(format!("timed by {}", path.join(".")));
        }
        if let Some(condition) = &wanted.condition {
            words.push(format!("where {}", condition.cel));
        }
        parts.push(words.join(" "));
    }
    parts.extend(evidence.vulnerabilities.iter().map(scans));
    if let Some(repository) = &evidence.signature_repository {
        parts.push(format!("kept in {repository}"));
    }
    parts.join(" and ")
}

fn scans(wanted: &Vulnerabilities) -> String {
    let mut words = vec![format!("a scan from {}", labels(&wanted.signed_by))];
    words.extend(wanted.max_age.map(|age| format!("at most {age:#} old")));
    words.push(format!("with nothing {} or worse", wanted.deny));
    if wanted.only_fixable {
        words.push("that has a fix".into());
    }
    if !wanted.vex_signed_by.is_empty() {
        words.push(format!(
            "unless cleared by {}",
            labels(&wanted.vex_signed_by)
        ));
    }
    for ignore in &wanted.ignore {
        let end = ignore
            .until
            .map_or("with no end".into(), |until| format!("until {until}"));
        words.push(format!(
            "ignoring {} {end} ({})",
            ignore.id,
            ignore.reason.trim()
        ));
    }
    words.join(" ")
}

fn labels(signers: &[Arc<Signer>]) -> String {
    list(signers.iter().map(|signer| label(signer)))
}

pub(super) fn describe_config(config: Option<&ImageConfig>) -> String {
    let Some(config) = config else {
        return "none".into();
    };
    let mut limits = Vec::new();
    limits.extend(config.max_age.map(|age| format!("at most {age:#} old")));
    if let Some(condition) = &config.condition {
        limits.push(format!("where {}", condition.cel));
    }
    limits.join(" and ")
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
        TrustRoot::File(json) => format!("the trust root {}", short(&Digest::of(json.to_string()))),
    };
    let (mut words, is_logged) = match &signer.kind {
        SignerKind::Key { require_log, .. } => (
            format!("the key {}", short(&signer.fingerprint())),
            *require_log,
        ),
        SignerKind::Keyless(it) => {
            let mut words = format!("{} from {} under {root}", it.subject, it.issuer);
            words.extend(
                it.claims
                    .iter()
                    .map(|(claim, is)| format!(", {claim}={is}")),
            );
            (words, false)
        }
        SignerKind::Certificate(it) => (
            format!("{} {}", it.subject, under(&it.authorities)),
            it.require_log,
        ),
        SignerKind::Notation(it) => {
            let subject = it
                .subject
                .as_ref()
                .map_or("anyone".into(), ToString::to_string);
            let mut words = format!("Notation: {subject} {}", under(&it.authorities));
            if it.signing_authority {
                words.push_str(", as a signing authority");
            }
            (words, false)
        }
    };
    if is_logged {
        words.push_str(&format!(", logged in {root}"));
    }
    words
}

fn under(authorities: &Authorities) -> String {
    let hash = |pem: &String| short(&Digest::of(String::from_iter(pem.split_whitespace())));
    let mut words = format!("under the roots {}", hash(&authorities.roots));
    if let Some(pem) = &authorities.timestamp_roots {
        words.push_str(&format!(", dated by {}", hash(pem)));
    }
    if !authorities.crls.is_empty() {
        words.push_str(", unless revoked");
    }
    words
}
