//! The sign-off: a Sigstore bundle in which an approver vouches for the exact bytes of any number
//! of approval records.

use base64::prelude::*;
use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::{Approver, Policy};
use preclear_model::words::shown;
use serde_json::json;

use crate::evidence::{Claim, IN_TOTO, Signed};
use crate::{KeyError, SigningKey, Trust};

/// It is checked, so that nothing else that an approver signs can serve as a sign-off.
pub const PREDICATE_TYPE: &str = "https://preclear.dev/sign-off/v1";

#[derive(Debug, thiserror::Error)]
pub enum Invalid {
    #[error("its sign-off is malformed: {0}")]
    Malformed(String),
    #[error("its sign-off has the predicate type {0:?}, not {PREDICATE_TYPE}")]
    OtherStatement(String),
    #[error("it has been edited since it was signed off")]
    Edited,
}

/// A file that a sign-off covers.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub name: String,
    /// The SHA-256 digest of its bytes.
    pub digest: Digest,
}

impl Subject {
    pub fn new(name: impl Into<String>, contents: &[u8]) -> Self {
        Self {
            name: name.into(),
            digest: Digest::of(contents),
        }
    }
}

/// The in-toto statement that covers these files, as `cosign attest-blob --statement` takes it.
pub fn statement(subjects: &[Subject]) -> String {
    let entry = |subject: &Subject| json!({"name": subject.name, "digest": {"sha256": subject.digest.sha256_hex()}});
    json!({
        "_type": "https://in-toto.io/Statement/v1",
        "subject": subjects.iter().map(entry).collect::<Vec<_>>(),
        "predicateType": PREDICATE_TYPE,
        "predicate": {},
    })
    .to_string()
}

/// The bundle that covers all these files with one signature.
pub fn sign(subjects: &[Subject], key: &SigningKey) -> Result<String, KeyError> {
    let statement = statement(subjects);
    let signature = key.sign(&sigstore_types::pae(IN_TOTO, statement.as_bytes()))?;
    let bundle = json!({
        "mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json",
        "verificationMaterial": {
            "publicKey": {"hint": sigstore_crypto::sha256(key.public()?.der().as_bytes()).to_base64()},
        },
        "dsseEnvelope": {
            "payload": BASE64_STANDARD.encode(statement),
            "payloadType": IN_TOTO,
            "signatures": [{"sig": BASE64_STANDARD.encode(signature)}],
        },
    });
    Ok(format!("{bundle:#}\n"))
}

/// A well-formed sign-off. Who made it is still to be found.
#[derive(Debug)]
pub struct SignOff {
    signed: Signed,
    /// Never empty.
    subjects: Vec<Subject>,
}

impl SignOff {
    /// Reads a bundle that must cover this lock.
    pub fn read(bundle: &[u8], lock: &[u8]) -> Result<Self, Invalid> {
        let sign_off = Self::parse(bundle)?;
        let digest = Digest::of(lock);
        if !sign_off.subjects.iter().any(|it| it.digest == digest) {
            return Err(Invalid::Edited);
        }
        Ok(sign_off)
    }

    /// Reads a bundle, whatever it covers. No signature is checked yet.
    pub fn parse(bundle: &[u8]) -> Result<Self, Invalid> {
        let signed = Signed::from_blob_bundle(bundle).map_err(Invalid::Malformed)?;
        let claim = Claim::of(&signed).map_err(Invalid::Malformed)?;
        if claim.predicate_type != PREDICATE_TYPE {
            return Err(Invalid::OtherStatement(shown(&claim.predicate_type)));
        }
        let subjects = claim.subjects.into_iter().filter_map(|subject| {
            Some(Subject {
                digest: subject.digest.parse().ok()?,
                name: subject.name,
            })
        });
        let subjects: Vec<_> = subjects.collect();
        if subjects.is_empty() {
            return Err(Invalid::Malformed(
                "it names no file by a SHA-256 digest".into(),
            ));
        }
        Ok(Self { signed, subjects })
    }

    /// The files that it says it covers. That counts only for those whom [`Self::approvers`] gives.
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    /// Each of a policy's approvers whom the signature belongs to. If there is none, the
    /// error has the reason for each.
    pub fn approvers<'a>(
        &self,
        policy: &'a Policy,
        trust: &Trust,
    ) -> Result<Vec<&'a Approver>, Vec<String>> {
        // The hint is not signed, so it only says whom to try first. That keeps the cost at one
        // signature check however many approvers there are.
        let hint = self.signed.key_hint();
        let is_hinted = |approver: &&Approver| {
            hint.as_ref()
                .is_some_and(|hint| trust.has_key(&approver.signer, hint))
        };
        self.signers_among(policy.approvers.iter().filter(is_hinted), trust)
            .or_else(|_| self.signers_among(policy.approvers.iter(), trust))
    }

    fn signers_among<'a>(
        &self,
        candidates: impl Iterator<Item = &'a Approver>,
        trust: &Trust,
    ) -> Result<Vec<&'a Approver>, Vec<String>> {
        let mut approvers = Vec::new();
        let mut reasons = Vec::new();
        // The signature is over the whole statement, so any subject stands for all of them.
        let subject = &self.subjects[0].digest;
        for approver in candidates {
            // An approver is a key or a keyless signer, and neither depends on today's date.
            match trust.verify_sigstore(&approver.signer, &self.signed, subject, Timestamp::now()) {
                Ok(_) => approvers.push(approver),
                Err(rejection) => {
                    reasons.push(format!("{:?}: {}", approver.signer.name, rejection.why));
                }
            }
        }
        if approvers.is_empty() {
            Err(reasons)
        } else {
            Ok(approvers)
        }
    }
}
