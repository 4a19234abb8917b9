//! What an approval rests on, and whether that still meets the rules.
//!
//! The requirements hash changes with any edit to a rule. Grounds name only the keys and conditions
//! that were really used, so an approval outlives an edit that does not concern it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Requirements, hash};
use crate::approval::Signed;
use crate::image::Digest;
use crate::policy::{
    Attestation, Evidence, EvidenceFrom, ImageConfig, Rule, Signer, Vulnerabilities,
};

/// One check that an image passed.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ground {
    /// The signer's name at the time, for people to read. Absent where nothing was signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<String>,
    /// `image`, `vulnerabilities` or a predicate type. Where nothing was signed, `imageConfig`,
    /// `minAge` or `existence`.
    pub checked: String,
    /// The subject of the signer's certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    /// The child of the index that has this evidence, under `evidenceFrom: platforms`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub child: Option<Digest>,
    /// The signer's [`Signer::fingerprint`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// A hash of the key or identity that made an image's signature. A threshold counts each once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub principal: Option<Digest>,
    /// A hash of the conditions under which it counted.
    pub conditions: Digest,
    /// Whether it was under a `.sig` or `.att` tag, which a cache that hides referrers still serves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub legacy: bool,
}

impl Ground {
    /// What [`Self::checked`] is for a signature on the image itself.
    pub const IMAGE: &str = "image";
    /// What it is for a scan that met `vulnerabilities`.
    pub const VULNERABILITIES: &str = "vulnerabilities";

    /// A signature that counted towards `evidence.signed_by`.
    pub fn signature(evidence: &Evidence, signer: &Signer, principal: Digest) -> Self {
        let mut ground = Self::signed_by(signer, Self::IMAGE, signature_conditions(evidence));
        ground.principal = Some(principal);
        ground
    }

    /// An attestation that met `wanted`, which is one of `evidence.attestations`.
    pub fn attestation(evidence: &Evidence, wanted: &Attestation, signer: &Signer) -> Self {
        let conditions = attestation_conditions(evidence, wanted);
        Self::signed_by(signer, &wanted.predicate_type, conditions)
    }

    /// A scan that met `wanted`, which is `evidence.vulnerabilities`.
    pub fn scan(evidence: &Evidence, wanted: &Vulnerabilities, signer: &Signer) -> Self {
        Self::signed_by(
            signer,
            Self::VULNERABILITIES,
            scan_conditions(evidence, wanted),
        )
    }

    /// The evidence was at least this old.
    pub fn min_age(age: SignedDuration) -> Self {
        Self::unsigned("minAge", hash(json!({"minAge": age.as_secs()})))
    }

    /// The config of the image, or of every child that can run, met `wanted`.
    pub fn image_config(wanted: &ImageConfig) -> Self {
        Self::unsigned("imageConfig", hash(super::image_config(wanted)))
    }

    /// The ground of an approval under rules that ask for nothing but an approver's word. It sets
    /// that apart from a note of where a tag points under `admit: pinned`, which has no ground.
    pub fn existence() -> Self {
        Self::unsigned("existence", Digest::of("existence"))
    }

    fn signed_by(signer: &Signer, checked: &str, conditions: Digest) -> Self {
        Self {
            signer: Some(signer.name.clone()),
            fingerprint: Some(signer.fingerprint()),
            ..Self::unsigned(checked, conditions)
        }
    }

    fn unsigned(checked: &str, conditions: Digest) -> Self {
        Self {
            signer: None,
            checked: checked.into(),
            subject: None,
            child: None,
            fingerprint: None,
            principal: None,
            conditions,
            legacy: false,
        }
    }

    /// Who signed what, as a lock and a report say it.
    pub fn signed(&self) -> Option<Signed> {
        Some(Signed {
            signer: self.signer.clone()?,
            signed: self.checked.clone(),
            subject: self.subject.clone(),
        })
    }

    fn is_from(&self, fingerprint: &Digest, conditions: &Digest) -> bool {
        self.fingerprint.as_ref() == Some(fingerprint) && self.conditions == *conditions
    }
}

impl Requirements<'_> {
    /// Whether the very keys and conditions that these grounds name still meet every rule.
    pub fn is_met_by(&self, grounds: &BTreeSet<Ground>) -> bool {
        if self.needs_approval() && grounds.is_empty() {
            return false;
        }
        if self
            .min_age()
            .is_some_and(|age| !grounds.contains(&Ground::min_age(age)))
        {
            return false;
        }
        self.rules().iter().all(|rule| {
            let config = rule.image_config.as_ref().map(Ground::image_config);
            evidence_is_met(rule, grounds) && config.is_none_or(|it| grounds.contains(&it))
        })
    }
}

fn evidence_is_met(rule: &Rule, grounds: &BTreeSet<Ground>) -> bool {
    let is_met_for = |child: Option<&Digest>| {
        let own: Vec<_> = grounds
            .iter()
            .filter(|ground| ground.child.as_ref() == child)
            .collect();
        rule.evidence
            .iter()
            .any(|evidence| evidence.is_met_by(&own))
    };
    // Grounds name children only when all that can run have passed, so these are all of them.
    let children: BTreeSet<_> = grounds
        .iter()
        .filter_map(|ground| ground.child.as_ref())
        .collect();
    let is_met_by_children = || {
        rule.evidence_from == EvidenceFrom::Platforms
            && !children.is_empty()
            && children.iter().all(|child| is_met_for(Some(child)))
    };
    rule.evidence.is_empty() || is_met_for(None) || is_met_by_children()
}

impl Evidence {
    fn is_met_by(&self, grounds: &[&Ground]) -> bool {
        let has = |signers: &[Arc<Signer>], conditions: Digest| {
            let mut trusted = signers.iter().map(|signer| signer.fingerprint());
            trusted.any(|signer| grounds.iter().any(|it| it.is_from(&signer, &conditions)))
        };
        let is_attested =
            |wanted: &Attestation| has(&wanted.signed_by, attestation_conditions(self, wanted));
        let is_scanned =
            |wanted: &Vulnerabilities| has(&wanted.signed_by, scan_conditions(self, wanted));
        self.distinct_signers(grounds) >= self.threshold
            && self.attestations.iter().all(is_attested)
            && self.vulnerabilities.iter().all(is_scanned)
    }

    /// How many of `signed_by` can each be paired with a key or identity of their own. So one key
    /// under two names counts once, and so do two identities that match one signer's regex.
    pub fn distinct_signers(&self, grounds: &[&Ground]) -> usize {
        let conditions = signature_conditions(self);
        let mut principals_of: BTreeMap<&str, Vec<&Digest>> = BTreeMap::new();
        for signer in &self.signed_by {
            let fingerprint = signer.fingerprint();
            let own = grounds
                .iter()
                .filter(|ground| ground.is_from(&fingerprint, &conditions));
            let principals = own.filter_map(|ground| ground.principal.as_ref());
            principals_of.insert(&signer.name, principals.collect());
        }
        largest_pairing(&principals_of.into_values().collect::<Vec<_>>())
    }
}

fn signature_conditions(evidence: &Evidence) -> Digest {
    hash(json!({
        "annotations": evidence.annotations,
        "signatureRepository": evidence.signature_repository,
    }))
}

fn attestation_conditions(evidence: &Evidence, wanted: &Attestation) -> Digest {
    let mut conditions = super::attestation_terms(wanted);
    conditions["signatureRepository"] = json!(evidence.signature_repository);
    hash(conditions)
}

fn scan_conditions(evidence: &Evidence, wanted: &Vulnerabilities) -> Digest {
    let mut conditions = super::scan_terms(wanted);
    conditions["signatureRepository"] = json!(evidence.signature_repository);
    hash(conditions)
}

/// A maximum bipartite matching, by augmenting paths.
fn largest_pairing<T: Copy + Eq + std::hash::Hash>(options: &[Vec<T>]) -> usize {
    fn pair<T: Copy + Eq + std::hash::Hash>(
        signer: usize,
        options: &[Vec<T>],
        taken: &mut HashMap<T, usize>,
        visited: &mut BTreeSet<usize>,
    ) -> bool {
        visited.insert(signer)
            && options[signer].iter().any(|option| {
                let holder = taken.get(option).copied();
                let free = holder.is_none_or(|holder| pair(holder, options, taken, visited));
                if free {
                    taken.insert(*option, signer);
                }
                free
            })
    }
    let mut taken = HashMap::new();
    let is_paired = |signer: &usize| pair(*signer, options, &mut taken, &mut BTreeSet::new());
    (0..options.len()).filter(is_paired).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_signer_and_each_principal_counts_once() {
        assert_eq!(largest_pairing(&[vec!['a'], vec!['a']]), 1);
        assert_eq!(largest_pairing(&[vec!['a', 'b']]), 1);
        assert_eq!(largest_pairing(&[vec!['a', 'b'], vec!['a']]), 2);
        assert_eq!(
            largest_pairing(&[vec!['a', 'b', 'c'], vec!['a'], vec!['a', 'a']]),
            2
        );
    }
}
