//! What a repository's images must meet to be approved, and the hash that records it.
//!
//! Stored approvals hold this hash. Changing what goes into it would make all of them stale, so a new
//! field joins it only when a policy uses that field.

mod grounds;

use std::collections::BTreeSet;

pub use grounds::Ground;
use jiff::SignedDuration;
use serde_json::{Value, json};

use super::{
    Admit, Attestation, Authorities, Evidence, EvidenceFrom, ImageConfig, Policy, Rule, Signer,
    SignerKind, TextMatch, TrustRoot, Vulnerabilities,
};
use crate::image::{Digest, Repository};

/// What the rules ask of one repository.
#[derive(Debug, Clone)]
pub enum Need<'a> {
    /// No rule matches it.
    Unmatched,
    /// Every rule that matches it admits tags.
    Nothing,
    /// This rule admits none of its images.
    Never(&'a Rule),
    /// Its images need a digest, and perhaps an approval.
    Approval(Requirements<'a>),
}

#[derive(Debug, Clone)]
pub struct Requirements<'a> {
    rules: Vec<&'a Rule>,
}

impl Policy {
    pub fn rules_for(&self, repository: &Repository) -> Vec<&Rule> {
        self.rules
            .iter()
            .filter(|rule| rule.matches(repository))
            .collect()
    }

    pub fn need(&self, repository: &Repository) -> Need<'_> {
        Need::of(self.rules_for(repository))
    }
}

impl<'a> Need<'a> {
    /// What these rules ask, which are all that match some repository.
    pub(super) fn of(rules: Vec<&'a Rule>) -> Self {
        match rules.iter().max_by_key(|rule| rule.admit) {
            None => Need::Unmatched,
            Some(rule) if rule.admit == Admit::Never => Need::Never(rule),
            Some(rule) if rule.admit == Admit::Any => Need::Nothing,
            Some(_) => Need::Approval(Requirements { rules }),
        }
    }
}

impl<'a> Requirements<'a> {
    /// Every rule that matches. All must be met.
    pub fn rules(&self) -> &[&'a Rule] {
        &self.rules
    }

    /// False when any digest will do, and the lock only records where tags point.
    pub fn needs_approval(&self) -> bool {
        self.rules.iter().any(|rule| rule.admit.needs_approval())
    }

    /// What the rules ask of an image's config file. All must hold.
    pub fn image_configs(&self) -> impl Iterator<Item = &'a ImageConfig> {
        self.rules
            .iter()
            .filter_map(|rule| rule.image_config.as_ref())
    }

    /// The longest of the rules' cooldowns.
    pub fn min_age(&self) -> Option<SignedDuration> {
        self.rules.iter().filter_map(|rule| rule.min_age).max()
    }

    /// See [`Rule::can_lapse`].
    pub fn can_lapse(&self) -> bool {
        self.rules.iter().any(|rule| rule.can_lapse())
    }

    /// Covers key contents, and neither names nor order.
    pub fn hash(&self) -> Digest {
        let demanding = self.rules.iter().filter(|rule| !rule.evidence.is_empty());
        let evidence = set(demanding.map(alternatives));
        let admit = if self.needs_approval() {
            "approved"
        } else {
            "pinned"
        };
        let mut terms = json!({"admit": admit, "evidence": evidence});
        if self.image_configs().next().is_some() {
            terms["imageConfig"] = set(self.image_configs().map(image_config));
        }
        if let Some(age) = self.min_age() {
            terms["minAge"] = json!(age.as_secs());
        }
        let promotions = self.rules.iter().flat_map(|rule| &rule.promoted_from);
        let promotions: Vec<_> = promotions
            .map(|from| json!([from.policy, from.after.as_secs()]))
            .collect();
        if !promotions.is_empty() {
            terms["promotedFrom"] = set(promotions);
        }
        hash(terms)
    }
}

impl Signer {
    /// Equal for signers that trust the same thing, whatever they are called.
    pub fn fingerprint(&self) -> Digest {
        self.fingerprint.get_or_init(|| hash(signer(self))).clone()
    }
}

fn hash(mut value: Value) -> Digest {
    value.sort_all_objects();
    Digest::of(value.to_string())
}

/// The same for any order of the items.
fn set(items: impl IntoIterator<Item = Value>) -> Value {
    json!(items.into_iter().map(hash).collect::<BTreeSet<_>>())
}

fn alternatives(rule: &&Rule) -> Value {
    let alternatives = set(rule.evidence.iter().map(evidence));
    match rule.evidence_from {
        EvidenceFrom::Index => alternatives,
        EvidenceFrom::Platforms => json!({"evidenceFrom": "platforms", "anyOf": alternatives}),
    }
}

fn image_config(wanted: &ImageConfig) -> Value {
    json!({
        "maxAge": wanted.max_age.map(|age| age.as_secs()),
        "where": wanted.condition.as_ref().map(|it| &it.cel),
    })
}

fn evidence(evidence: &Evidence) -> Value {
    let mut terms = json!({
        "signedBy": set(evidence.signed_by.iter().map(|trusted| signer(trusted))),
        "threshold": evidence.threshold,
        "annotations": evidence.annotations,
        "attestations": set(evidence.attestations.iter().map(attestation)),
        "signatureRepository": evidence.signature_repository,
    });
    if let Some(wanted) = &evidence.vulnerabilities {
        let mut scans = scan_terms(wanted);
        scans["signedBy"] = set(wanted.signed_by.iter().map(|trusted| signer(trusted)));
        terms["vulnerabilities"] = scans;
    }
    terms
}

/// What a scan must be, whoever signs it. `ignore` is left out, so that waiving one finding does not
/// make every approval stale.
fn scan_terms(wanted: &Vulnerabilities) -> Value {
    json!({
        "deny": wanted.deny,
        "onlyFixable": wanted.only_fixable,
        "maxAge": wanted.max_age.map(|age| age.as_secs()),
        "vexSignedBy": set(wanted.vex_signed_by.iter().map(|trusted| signer(trusted))),
    })
}

fn attestation(attestation: &Attestation) -> Value {
    let mut terms = attestation_terms(attestation);
    terms["signedBy"] = set(attestation.signed_by.iter().map(|trusted| signer(trusted)));
    terms
}

/// What an attestation must be, whoever signs it.
fn attestation_terms(attestation: &Attestation) -> Value {
    json!({
        "type": attestation.predicate_type,
        "maxAge": attestation.max_age.map(|age| age.as_secs()),
        "timeFrom": attestation.time_from,
        "where": attestation.condition.as_ref().map(|it| &it.cel),
    })
}

fn signer(signer: &Signer) -> Value {
    let root = match &signer.trust_root {
        TrustRoot::PublicGood => json!("public-good"),
        TrustRoot::GitHub => json!("github"),
        TrustRoot::File(contents) => contents.clone(),
    };
    let text = |wanted: &TextMatch| match wanted {
        TextMatch::Exact(exact) => json!({"exact": exact}),
        TextMatch::Regex(regex) => json!({"regex": regex.as_str()}),
    };
    match &signer.kind {
        SignerKind::Key { pem, require_log } => {
            json!({"key": compact(pem), "requireLog": require_log, "trustRoot": root})
        }
        SignerKind::Keyless(identity) => json!({
            "issuer": text(&identity.issuer),
            "subject": text(&identity.subject),
            "claims": identity.claims,
            "trustRoot": root,
        }),
        SignerKind::Certificate(signer) => json!({
            "certificate": authorities(&signer.authorities),
            "subject": text(&signer.subject),
            "requireLog": signer.require_log,
            "trustRoot": root,
        }),
        SignerKind::Notation(signer) => json!({
            "notation": authorities(&signer.authorities),
            "subject": signer.subject.as_ref().map(|name| name.attributes().collect::<Vec<_>>()),
            "signingAuthority": signer.signing_authority,
        }),
    }
}

/// Revocation lists are reissued every few days. If their contents counted, each new one would make
/// every approval stale.
fn authorities(authorities: &Authorities) -> Value {
    json!({
        "roots": compact(&authorities.roots),
        "timestampRoots": authorities.timestamp_roots.as_deref().map(compact),
        "checksRevocation": !authorities.crls.is_empty(),
    })
}

/// Line ends and indentation vary with how a PEM file is saved.
fn compact(pem: &str) -> String {
    pem.split_whitespace().collect()
}
