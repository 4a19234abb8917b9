//! Whether a policy's signer stands behind some signed bytes.

mod key;
mod keyless;
mod root;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use preclear_model::Finding;
use preclear_model::image::Digest;
use preclear_model::policy::{Policy, Signer, SignerKind};
use root::Root;
use sigstore_types::{Artifact, DerPublicKey, Sha256Hash};

use crate::evidence::Signed;
use crate::keys::PublicKey;
use crate::requirement::Condition;

/// A policy's keys, trust roots and `where` expressions, ready for use.
pub struct Trust {
    keys: HashMap<String, PublicKey>,
    roots: HashMap<String, Arc<Root>>,
    conditions: HashMap<String, Condition>,
}

/// What is known once a signature has been verified.
#[derive(Debug, Clone)]
pub(crate) struct Witness {
    pub(crate) principal: Principal,
    /// The long-lived key, or the one in the certificate.
    pub(crate) signing_key: DerPublicKey,
    /// The earliest time that a log or a timestamp authority vouches for.
    pub(crate) time: Option<Timestamp>,
}

/// Who signed, whatever the policy calls them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Principal {
    Key(Digest),
    Identity { issuer: String, subject: String },
}

impl Principal {
    pub(crate) fn hash(&self) -> Digest {
        match self {
            Self::Key(fingerprint) => fingerprint.clone(),
            Self::Identity { issuer, subject } => Digest::of(format!("{issuer:?} {subject:?}")),
        }
    }

    pub(crate) fn subject(&self) -> Option<String> {
        match self {
            Self::Key(_) => None,
            Self::Identity { subject, .. } => Some(subject.clone()),
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Rejection {
    pub(crate) why: String,
    /// It may be sound: our trust root is too old for it, or its format is not supported.
    pub(crate) doubtful: bool,
}

impl Rejection {
    pub(crate) fn new(why: impl Into<String>) -> Self {
        Self { why: why.into(), doubtful: false }
    }
}

impl Trust {
    /// Reports every bad key, trust root and expression, each at its place in the policy.
    pub fn of(policy: &Policy) -> Result<Self, Vec<Finding>> {
        let mut trust =
            Self { keys: HashMap::new(), roots: HashMap::new(), conditions: HashMap::new() };
        let mut errors = Vec::new();
        for signer in &policy.signers {
            errors.extend(trust.add(signer).err().map(|error| error.at(signer.location.clone())));
        }
        let evidence = policy.rules.iter().flat_map(|rule| &rule.evidence);
        let attestations = evidence.flat_map(|evidence| &evidence.attestations);
        for (cel, location) in attestations.filter_map(|it| it.condition.as_ref()) {
            match Condition::compile(cel) {
                Ok(condition) => drop(trust.conditions.insert(cel.clone(), condition)),
                Err(error) => errors.push(error.at(location.clone())),
            }
        }
        if errors.is_empty() { Ok(trust) } else { Err(errors) }
    }

    fn add(&mut self, signer: &Signer) -> Result<(), Finding> {
        let name = &signer.name;
        let root = Root::of(signer).map_err(|why| {
            Finding::error(format!("the trust root of {name:?} cannot be used: {why}"))
                .help("`cosign trusted-root create` writes a trusted_root.json")
        })?;
        self.roots.insert(name.clone(), root);
        if let SignerKind::Key { pem, .. } = &signer.kind {
            let key = PublicKey::from_pem(pem).map_err(|why| {
                Finding::error(format!("the key of {name:?} cannot be used: {why}"))
                    .help("give a PEM public key, as `cosign public-key --key KEY` prints it")
            })?;
            self.keys.insert(name.clone(), key);
        }
        Ok(())
    }

    pub(crate) fn condition(&self, cel: &str) -> Option<&Condition> {
        self.conditions.get(cel)
    }

    fn key(&self, signer: &Signer) -> Option<&PublicKey> {
        self.keys.get(&signer.name)
    }

    /// Whether a signer is the key with this fingerprint.
    pub(crate) fn has_key(&self, signer: &Signer, fingerprint: &Digest) -> bool {
        self.key(signer).is_some_and(|key| key.fingerprint() == fingerprint)
    }

    /// Checks who signed. The caller checks what was signed, and that it is about `subject`.
    pub(crate) fn witness(
        &self,
        signer: &Signer,
        signed: &Signed,
        subject: &Digest,
    ) -> Result<Witness, Rejection> {
        let foreign = || Rejection::new("the signer belongs to another policy");
        let root = self.roots.get(&signer.name).ok_or_else(foreign)?;
        let artifact = match signed.envelope() {
            None => Artifact::from(signed.message.as_slice()),
            Some(_) => Sha256Hash::from_hex(subject.sha256_hex().unwrap_or_default())
                .map_err(|_| Rejection::new("only a SHA-256 digest can be signed"))?
                .into(),
        };
        match &signer.kind {
            SignerKind::Keyless(identity) => keyless::witness(identity, root, signed, artifact),
            SignerKind::Key { require_log: true, .. } => {
                key::logged_witness(self.key(signer).ok_or_else(foreign)?, root, signed, artifact)
            }
            SignerKind::Key { require_log: false, .. } => {
                key::witness(self.key(signer).ok_or_else(foreign)?, root, signed, artifact)
            }
        }
    }
}
