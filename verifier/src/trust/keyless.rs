//! Signatures made with a short-lived certificate for an OIDC identity.

use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_model::policy::{Claim, Identity};
use preclear_model::words::shown;
use preclear_model::{Finding, policy};
use sigstore_crypto::{CertificateInfo, FulcioCiClaims};
use sigstore_types::DerCertificate;

use super::certificate::{certified_key, signing_certificate};
use super::instance::Instance;
use super::root::need_log_entry;
use super::{Principal, Rejection, VerifiedSignature};
use crate::evidence::Signed;

pub(super) struct Signer {
    identity: Identity,
    pub(super) instance: Arc<Instance>,
}

impl Signer {
    pub(super) fn prepare(signer: &policy::Signer, identity: &Identity) -> Result<Self, Finding> {
        Ok(Self {
            identity: identity.clone(),
            instance: Instance::for_keyless(signer)?,
        })
    }

    pub(super) fn verify(
        &self,
        signed: &Signed,
        subject: &Digest,
    ) -> Result<VerifiedSignature, Rejection> {
        let der = DerCertificate::from_bytes(signing_certificate(signed)?);
        let certificate = sigstore_crypto::parse_certificate_info(&der)
            .map_err(|cause| Rejection::unjudged(shown(cause)))?;
        // The identity comes first, so that someone else's signature is reported as that. The same
        // certificate is then verified.
        let principal = principal(&self.identity, &certificate)?;
        let key = certified_key(certificate.public_key, signed)?;
        if self.instance.root().has_log() {
            need_log_entry(signed)?;
        } else if signed.envelope_timestamp.is_some() && !signed.has_log_entry() {
            return Err(Rejection::unjudged(
                "a legacy attestation with only a timestamp is unsupported: attest with cosign 3",
            ));
        }
        let time = self
            .instance
            .verify(|root| root.verify(signed, subject, &root.certificate_policy()))?;
        Ok(VerifiedSignature {
            principal,
            signing_key: key.der().clone(),
            time,
        })
    }
}

fn principal(identity: &Identity, certificate: &CertificateInfo) -> Result<Principal, Rejection> {
    let mismatch = |what: &str, found: &str, wanted: String| {
        Err(Rejection::stranger(format!(
            "its {what} is {:?}, not {wanted}",
            shown(found)
        )))
    };
    let (Some(issuer), Some(subject)) = (&certificate.issuer, &certificate.identity) else {
        return Err(Rejection::stranger(
            "its certificate lacks an issuer, or an email or URI subject",
        ));
    };
    if !identity.issuer.matches(issuer) {
        return mismatch("issuer", issuer, identity.issuer.to_string());
    }
    if !identity.subject.matches(subject.as_str()) {
        return mismatch("subject", subject.as_str(), identity.subject.to_string());
    }
    for (claim, wanted) in &identity.claims {
        match value_of(*claim, &certificate.ci_claims) {
            Some(found) if found == wanted => {}
            Some(found) => return mismatch(&claim.to_string(), found, format!("{wanted:?}")),
            None => {
                return Err(Rejection::stranger(format!(
                    "its certificate has no {claim}"
                )));
            }
        }
    }
    Ok(Principal::Identity {
        issuer: issuer.clone(),
        subject: subject.to_string(),
    })
}

fn value_of(claim: Claim, claims: &FulcioCiClaims) -> Option<&String> {
    let github = &claims.deprecated_github;
    match claim {
        Claim::BuildSigner => &claims.build_signer_uri,
        Claim::BuildSignerDigest => &claims.build_signer_digest,
        Claim::RunnerEnvironment => &claims.runner_environment,
        Claim::SourceRepository => &claims.source_repository_uri,
        Claim::SourceDigest => &claims.source_repository_digest,
        Claim::SourceRef => &claims.source_repository_ref,
        Claim::SourceRepositoryId => &claims.source_repository_identifier,
        Claim::SourceOwner => &claims.source_repository_owner_uri,
        Claim::SourceOwnerId => &claims.source_repository_owner_identifier,
        Claim::SourceVisibility => &claims.source_repository_visibility_at_signing,
        Claim::BuildConfig => &claims.build_config_uri,
        Claim::BuildConfigDigest => &claims.build_config_digest,
        Claim::BuildTrigger => &claims.build_trigger,
        Claim::GithubWorkflowTrigger => &github.workflow_trigger,
        Claim::GithubWorkflowSha => &github.workflow_sha,
        Claim::GithubWorkflowName => &github.workflow_name,
        Claim::GithubWorkflowRepository => &github.workflow_repository,
        Claim::GithubWorkflowRef => &github.workflow_ref,
    }
    .as_ref()
}
