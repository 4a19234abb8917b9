//! Whether a policy's signer stands behind some signed bytes.
//!
//! Each kind of signer has a file here, with a type that is prepared from the policy once and then
//! verifies envelopes. A new kind needs such a file, a variant of [`PreparedSigner`], and a variant
//! of the model's `SignerKind`. If it has a format of its own, that goes in [`crate::evidence`].

mod certificate;
mod instance;
mod intoto_entry;
mod key;
mod keyless;
mod notation;
mod outcome;
mod root;
#[cfg(test)]
mod tests;
mod tuf;

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use outcome::unusable;
pub(crate) use outcome::{Certainty, Principal, Rejection, VerifiedSignature};
use preclear_model::Finding;
use preclear_model::image::Digest;
use preclear_model::policy::{self, Policy, Signer, SignerKind};

pub use self::tuf::{TufMirror, allow_root_refresh};
use crate::evidence::{Envelope, Signed};
use crate::requirement::{Condition, Scope};

/// How long before a trust root lapses a run starts to say so.
const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A policy's keys, trust roots and `where` expressions, ready for use.
pub struct Trust {
    signers: HashMap<String, PreparedSigner>,
    conditions: HashMap<(Scope, String), Condition>,
}

enum PreparedSigner {
    Key(key::Signer),
    Keyless(keyless::Signer),
    Certificate(certificate::Signer),
    Notation(notation::Signer),
}

impl PreparedSigner {
    fn prepare(signer: &Signer) -> Result<Self, Finding> {
        match &signer.kind {
            SignerKind::Key { pem, require_log } => {
                key::Signer::prepare(signer, pem, *require_log).map(Self::Key)
            }
            SignerKind::Keyless(identity) => {
                keyless::Signer::prepare(signer, identity).map(Self::Keyless)
            }
            SignerKind::Certificate(written) => {
                certificate::Signer::prepare(signer, written).map(Self::Certificate)
            }
            SignerKind::Notation(written) => {
                notation::Signer::prepare(signer, written).map(Self::Notation)
            }
        }
    }

    /// When it can verify no new signature any more, and what to do about that.
    fn lapse(&self) -> Option<(Timestamp, &'static str)> {
        const RENEW: &str = "add the authority's new certificate to `roots`";
        match self {
            Self::Key(signer) => signer.lapse(),
            Self::Keyless(signer) => signer.instance.root().lapse(),
            Self::Certificate(signer) => Some((signer.authorities.roots.expires()?, RENEW)),
            Self::Notation(signer) => Some((signer.authorities.roots.expires()?, RENEW)),
        }
    }
}

impl Trust {
    /// Reports every bad key, trust root and expression, each at its place in the policy.
    pub fn of(policy: &Policy) -> Result<Self, Vec<Finding>> {
        let mut trust = Self {
            signers: HashMap::new(),
            conditions: HashMap::new(),
        };
        let mut errors = Vec::new();
        for signer in &policy.signers {
            match PreparedSigner::prepare(signer) {
                Ok(prepared) => drop(trust.signers.insert(signer.name.clone(), prepared)),
                Err(error) => errors.push(error.at(signer.location.clone())),
            }
        }
        for rule in &policy.rules {
            let attestations = rule
                .evidence
                .iter()
                .flat_map(|evidence| &evidence.attestations);
            let on_predicates = attestations.map(|wanted| (Scope::Predicate, &wanted.condition));
            let configs = rule.image_config.iter();
            let on_configs = configs.map(|wanted| (Scope::ImageConfig, &wanted.condition));
            for (scope, written) in on_predicates.chain(on_configs) {
                let Some(policy::Condition { cel, location }) = written else {
                    continue;
                };
                match Condition::compile(cel, scope) {
                    Ok(condition) => drop(trust.conditions.insert((scope, cel.clone()), condition)),
                    Err(error) => errors.push(error.at(location.clone())),
                }
            }
        }
        if errors.is_empty() {
            Ok(trust)
        } else {
            Err(errors)
        }
    }

    pub(crate) fn condition(&self, scope: Scope, cel: &str) -> Option<&Condition> {
        self.conditions.get(&(scope, cel.into()))
    }

    /// Whether a signer has the key with this fingerprint.
    pub(crate) fn has_key(&self, signer: &Signer, fingerprint: &Digest) -> bool {
        matches!(self.prepared(signer), Ok(PreparedSigner::Key(keys)) if keys.includes(fingerprint))
    }

    /// What its owner should know about a signer that still works.
    pub(crate) fn warnings(&self, signer: &Signer, now: Timestamp) -> Vec<String> {
        let Ok(prepared) = self.prepared(signer) else {
            return Vec::new();
        };
        let name = &signer.name;
        let mut warnings = Vec::new();
        if let Some((end, remedy)) = prepared.lapse()
            && end.duration_since(now) < NOTICE
        {
            let lapses = if end < now { "lapsed" } else { "lapses" };
            warnings.push(format!(
                "the trust root of {name:?} {lapses} at {end:.0}: {remedy}"
            ));
        }
        if let PreparedSigner::Key(keys) = prepared {
            let unused = |why| format!("a later block of the key of {name:?} is not used: {why}");
            warnings.extend(keys.unused.iter().map(unused));
        }
        warnings
    }

    /// Checks who signed. The caller checks what was signed, and that it is about `subject`.
    pub(crate) fn verify(
        &self,
        signer: &Signer,
        envelope: &Envelope,
        subject: &Digest,
        now: Timestamp,
    ) -> Result<VerifiedSignature, Rejection> {
        match (envelope, self.prepared(signer)?) {
            (Envelope::Sigstore(signed), _) => self.verify_sigstore(signer, signed, subject, now),
            (Envelope::Notation(envelope), PreparedSigner::Notation(signer)) => {
                signer.verify(envelope, now)
            }
            (Envelope::Notation(_), _) => Err(Rejection::stranger("that signer uses cosign")),
        }
    }

    pub(crate) fn verify_sigstore(
        &self,
        signer: &Signer,
        signed: &Signed,
        subject: &Digest,
        now: Timestamp,
    ) -> Result<VerifiedSignature, Rejection> {
        match self.prepared(signer)? {
            PreparedSigner::Key(signer) => signer.verify(signed, subject),
            PreparedSigner::Keyless(signer) => signer.verify(signed, subject),
            PreparedSigner::Certificate(signer) => signer.verify(signed, subject, now),
            PreparedSigner::Notation(_) => Err(Rejection::stranger("that signer uses Notation")),
        }
    }

    fn prepared(&self, signer: &Signer) -> Result<&PreparedSigner, Rejection> {
        let prepared = self.signers.get(&signer.name);
        prepared.ok_or_else(|| Rejection::stranger("the signer belongs to another policy"))
    }
}
