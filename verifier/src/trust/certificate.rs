//! cosign's signatures under a certificate from a company's own authority.

use std::sync::Arc;

use jiff::Timestamp;
use preclear_model::image::Digest;
use preclear_model::policy::{CertificateSigner, TextMatch};
use preclear_model::words::shown;
use preclear_model::{Finding, policy};
use sigstore_types::bundle::VerificationMaterialContent;
use sigstore_verify::VerificationPolicy;

use super::instance::Instance;
use super::root::{Root, need_log_entry};
use super::{Principal, Rejection, VerifiedSignature, unusable};
use crate::evidence::Signed;
use crate::keys::PublicKey;
use crate::x509::timestamp::{self, Span};
use crate::x509::{Authorities, Certificate, Purpose::CodeSigning, all_valid_at};

pub(super) struct Signer {
    pub(super) authorities: Authorities,
    subject: TextMatch,
    /// The Sigstore instance whose log may date a signature.
    instance: Arc<Instance>,
    require_log: bool,
}

impl Signer {
    pub(super) fn prepare(
        signer: &policy::Signer,
        written: &CertificateSigner,
    ) -> Result<Self, Finding> {
        Ok(Self {
            authorities: prepare_authorities(signer, &written.authorities)?,
            subject: written.subject.clone(),
            instance: Instance::for_log(signer, written.require_log)?,
            require_log: written.require_log,
        })
    }

    pub(super) fn verify(
        &self,
        signed: &Signed,
        subject: &Digest,
        now: Timestamp,
    ) -> Result<VerifiedSignature, Rejection> {
        let leaf = signing_certificate(signed)?;
        let leaf = Certificate::parse(leaf).map_err(Rejection::unjudged)?;
        let names = leaf.names().map_err(Rejection::unjudged)?;
        let name = names
            .iter()
            .find(|name| self.subject.matches(name))
            .ok_or_else(|| {
                let found = shown(names.join(", "));
                Rejection::stranger(format!("its subject is {found:?}, not {}", self.subject))
            })?;
        let key = certified_key(leaf.public_key(), signed)?;

        let logged = match self.logged_time(signed, subject) {
            Err(_) if !self.require_log => None,
            logged => logged?,
        };
        // Anyone can have an old signature dated again, so the earliest time counts.
        let spans = self.stamped_spans(signed).chain(logged.map(Span::exactly));
        let vouched = spans.min_by_key(|span| span.earliest);
        // Whoever later steals an expired key can claim any date. So with no third party's word on
        // when it signed, the certificate must be valid today.
        let signed_in = vouched.unwrap_or(Span::exactly(now));
        let Authorities { roots, crls, .. } = &self.authorities;
        let offered = offered_chain(signed);
        let path = roots.path(&leaf, &offered, CodeSigning, signed_in.earliest, crls)?;
        all_valid_at(path.iter().copied(), signed_in.latest).map_err(Rejection::unproven)?;
        self.authorities.check_revocation_is_known(path)?;
        self.authorities.check_crls_current(now)?;
        Ok(VerifiedSignature {
            principal: Principal::certified(&leaf, name.clone()),
            signing_key: key.der().clone(),
            time: vouched.map(|span| span.earliest),
        })
    }

    fn logged_time(
        &self,
        signed: &Signed,
        subject: &Digest,
    ) -> Result<Option<Timestamp>, Rejection> {
        need_log_entry(signed)?;
        // The chain is checked against the signer's own roots, which are not the instance's.
        let log_only = VerificationPolicy::any_identity().skip_certificate_chain();
        let undated = signed.clone().with_timestamps(Vec::new());
        let verify = |root: &Root| root.verify(&undated, subject, &log_only);
        if self.require_log {
            self.instance.verify(verify)
        } else {
            verify(self.instance.root())
        }
    }

    /// A timestamp that does not verify is as good as absent.
    fn stamped_spans(&self, signed: &Signed) -> impl Iterator<Item = Span> {
        signed.timestamps().filter_map(|(token, stamped)| {
            let roots = self.authorities.timestamp_roots.as_ref()?;
            timestamp::verify(token.as_bytes(), stamped.as_bytes(), roots).ok()
        })
    }
}

pub(super) fn prepare_authorities(
    signer: &policy::Signer,
    written: &policy::Authorities,
) -> Result<Authorities, Finding> {
    let help = "`openssl x509 -in FILE` prints a certificate as PEM, and `openssl crl` a list";
    Authorities::prepare(written).map_err(|why| unusable("certificates", signer, why).help(help))
}

/// The DER of the certificate that an envelope says it was signed under.
pub(super) fn signing_certificate(signed: &Signed) -> Result<&[u8], Rejection> {
    match signed.bundle.signing_certificate() {
        Some(certificate) => Ok(certificate.as_bytes()),
        None if signed.certificate_is_lost => {
            Err(Rejection::unjudged("its certificate is unreadable"))
        }
        None => Err(Rejection::stranger("it has no certificate")),
    }
}

/// Certificates are public, so anyone can attach one. Only a signature by its key means anything.
pub(super) fn certified_key(
    key: sigstore_types::DerPublicKey,
    signed: &Signed,
) -> Result<PublicKey, Rejection> {
    match PublicKey::from_der(key) {
        Some(key) if key.made(signed) => Ok(key),
        Some(_) => Err(Rejection::invalid(
            "it was not signed with the key of its certificate",
        )),
        None => Err(Rejection::unjudged(
            "its certificate has a key of an unsupported kind",
        )),
    }
}

fn offered_chain(signed: &Signed) -> Vec<Certificate> {
    let material = &signed.bundle.verification_material.content;
    let VerificationMaterialContent::X509CertificateChain { certificates } = material else {
        return Vec::new();
    };
    let issuers = certificates.iter().skip(1);
    issuers
        .filter_map(|issuer| Certificate::parse(issuer.raw_bytes.as_bytes()).ok())
        .collect()
}
