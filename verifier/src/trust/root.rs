//! One version of a Sigstore instance's trust root: its authorities and logs, and so what its evidence must include.

use std::sync::{Arc, OnceLock};

use jiff::Timestamp;

use preclear_model::image::Digest;

use preclear_model::words::shown;

use sigstore_trust_root::TrustedRoot;
use sigstore_trust_root::trusted_root::{CertChain, PublicKey};
use sigstore_types::{Artifact, Sha256Hash, TimeRange};
use sigstore_verify::{
    CertificateError, Error, TimestampError, TransparencyLogError, VerificationPolicy, Verifier,
};

use super::intoto_entry::{StandInLog, check_promise};
use super::{Certainty, Rejection};
use crate::evidence::Signed;
use crate::x509::Certificate;

pub(super) struct Root {
    verifier: Verifier,
    /// Made when the first `intoto/0.0.1` entry is met.
    stand_in: OnceLock<Result<StandInLog, String>>,
    pub(super) material: TrustedRoot,
    how_to_refresh: &'static str,
}

impl Root {
    pub(super) fn new(
        material: TrustedRoot,
        how_to_refresh: &'static str,
    ) -> Result<Arc<Self>, String> {
        let verifier = Verifier::new(&material).map_err(shown)?;
        Ok(Arc::new(Self {
            verifier,
            stand_in: OnceLock::new(),
            material,
            how_to_refresh,
        }))
    }

    /// A newer root of the same instance.
    pub(super) fn replaced_by(&self, material: TrustedRoot) -> Result<Arc<Self>, String> {
        Self::new(material, self.how_to_refresh)
    }

    /// GitHub's instance has neither kind of log. Only the root may waive one: if a bundle could,
    /// leaving out its log entry would be enough.
    pub(super) fn certificate_policy(&self) -> VerificationPolicy {
        let mut policy = VerificationPolicy::any_identity();
        if !self.has_log() {
            policy = policy.skip_tlog_unsafe();
        }
        if self.material.ctlogs.is_empty() {
            policy = policy.skip_sct();
        }
        policy
    }

    pub(super) fn has_log(&self) -> bool {
        !self.material.tlogs.is_empty()
    }

    /// The time of a legacy attestation's timestamp, if an authority of this root gave it.
    pub(super) fn envelope_time(&self, signed: &Signed) -> Option<Timestamp> {
        let (token, envelope) = signed.envelope_timestamp.as_ref()?;
        self.material
            .tsa_authorities()
            .iter()
            .find_map(|authority| {
                sigstore_verify::tsa::verify_timestamp_for_authority(token, envelope, authority)
                    .ok()
            })
    }

    /// When one of the instance's services has no key left that this root knows, and the remedy.
    pub(super) fn lapse(&self) -> Option<(Timestamp, &'static str)> {
        let end = |window: Option<TimeRange>| window.and_then(|window| window.end);
        let authority = |window, chain: &CertChain| {
            let expiries = chain.certificates.iter().filter_map(|entry| {
                Certificate::parse(entry.raw_bytes.as_bytes())
                    .ok()
                    .map(|parsed| parsed.expires())
            });
            expiries.chain(end(window)).min().unwrap_or(Timestamp::MAX)
        };
        let log = |key: &PublicKey| end(key.valid_for).unwrap_or(Timestamp::MAX);
        let root = &self.material;
        let (issuers, clocks) = (&root.certificate_authorities, &root.timestamp_authorities);
        let last_of_each = [
            issuers
                .iter()
                .map(|it| authority(it.valid_for, &it.cert_chain))
                .max(),
            clocks
                .iter()
                .map(|it| authority(it.valid_for, &it.cert_chain))
                .max(),
            root.tlogs.iter().map(|it| log(&it.public_key)).max(),
            root.ctlogs.iter().map(|it| log(&it.public_key)).max(),
        ];
        let first = last_of_each.into_iter().flatten().min()?;
        Some((first, self.how_to_refresh))
    }

    /// Has Sigstore's library check an envelope whose signature the caller has verified already.
    /// Gives the earliest time that is vouched for.
    pub(super) fn verify(
        &self,
        signed: &Signed,
        subject: &Digest,
        policy: &impl sigstore_verify::Policy,
    ) -> Result<Option<Timestamp>, Rejection> {
        let artifact = match signed.envelope() {
            None => Artifact::from(signed.message.as_slice()),
            Some(_) => Sha256Hash::from_hex(subject.sha256_hex().unwrap_or_default())
                .map_err(|_| Rejection::invalid("only a SHA-256 digest can be signed"))?
                .into(),
        };
        let verified = match &signed.intoto_entry {
            None => self.verifier.verify(artifact, &signed.bundle, policy),
            Some(entry) => {
                check_promise(entry, &self.material)?;
                let make = || StandInLog::new(&self.material).map_err(shown);
                let log = self.stand_in.get_or_init(make).as_ref();
                let log = log.map_err(Rejection::unjudged)?;
                let bundle = log.restate(entry, signed);
                let bundle = bundle.map_err(|why| Rejection::unjudged(shown(why)))?;
                log.verifier.verify(artifact, &bundle, policy)
            }
        };
        match (verified, &signed.left_out) {
            (Ok(verified), _) => Ok(verified.verified_timestamps().iter().copied().min()),
            // What was left out may be what the library misses.
            (Err(_), Some(why)) => Err(Rejection::unjudged(why.to_string())),
            (Err(error), None) => Err(self.reject(&error)),
        }
    }

    fn reject(&self, error: &Error) -> Rejection {
        let unknown_to_root = match error {
            Error::Certificate(CertificateError::NoValidAuthority { .. })
            | Error::TransparencyLog(
                TransparencyLogError::UnknownLog { .. }
                | TransparencyLogError::LogKeyNotValidAt { .. },
            )
            | Error::Timestamp(TimestampError::OutsideAuthorityValidity { .. }) => true,
            // The library tells these apart from forgeries only in their text.
            Error::Certificate(CertificateError::ChainInvalid(why)) => {
                why.contains("UnknownIssuer") || why.contains("InvalidSignatureForPublicKey")
            }
            Error::Certificate(CertificateError::Sct(why)) => why.to_lowercase().contains("key"),
            Error::Timestamp(TimestampError::Invalid(why)) => {
                why.contains("invalid timestamp signature") || why.contains("no timestamp auth")
            }
            _ => false,
        };
        if unknown_to_root {
            let why = format!(
                "{}. It comes from another Sigstore instance, or the trust root is too old: \
                 to refresh it, {}",
                shown(error),
                self.how_to_refresh
            );
            return Rejection::new(Certainty::UnknownToRoot, why);
        }
        match error {
            // The key has verified the signature, so the library has only picked another hash.
            Error::SignatureInvalid { .. } | Error::Crypto(_) => Rejection::unjudged(
                "its log entry uses a hash that is unsupported for this kind of key",
            ),
            Error::UnsupportedBundle(_) | Error::UnsupportedArtifact(_) => {
                Rejection::unjudged(shown(error))
            }
            // The signature itself is good, and only its proofs fall short.
            _ => Rejection::unproven(shown(error)),
        }
    }
}

/// The reason to give when a log entry is needed, if there is none to check.
pub(super) fn need_log_entry(signed: &Signed) -> Result<(), Rejection> {
    match &signed.left_out {
        Some(why) => Err(Rejection::unjudged(why.to_string())),
        None if signed.has_log_entry() => Ok(()),
        None => Err(Rejection::invalid("it has no transparency log entry")),
    }
}
