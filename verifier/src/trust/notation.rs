//! Notation's signatures, at the Notary Project's strict level.
//! The steps are those of "Signature Verification" in its trust-store-trust-policy.md.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use jiff::Timestamp;
use preclear_model::policy::{DistinguishedName, NotationSigner};
use preclear_model::{Finding, policy};

use super::certificate::prepare_authorities;
use super::{Principal, Rejection, VerifiedSignature};
use crate::evidence::notation::{Algorithm, Envelope, Scheme};
use crate::x509::timestamp::{self, Span};
use crate::x509::{Authorities, Certificate, Purpose::CodeSigning, Roots, all_valid_at, profile};

pub(super) struct Signer {
    pub(super) authorities: Authorities,
    subject: Option<DistinguishedName>,
    signing_authority: bool,
}

impl Signer {
    pub(super) fn prepare(
        signer: &policy::Signer,
        written: &NotationSigner,
    ) -> Result<Self, Finding> {
        Ok(Self {
            authorities: prepare_authorities(signer, &written.authorities)?,
            subject: written.subject.clone(),
            signing_authority: written.signing_authority,
        })
    }

    pub(super) fn verify(
        &self,
        envelope: &Envelope,
        now: Timestamp,
    ) -> Result<VerifiedSignature, Rejection> {
        let chain = envelope.chain.iter().map(|der| Certificate::parse(der));
        let chain = chain
            .collect::<Result<Vec<_>, _>>()
            .map_err(Rejection::unjudged)?;
        let leaf = chain
            .first()
            .ok_or_else(|| Rejection::stranger("it has no certificate"))?;
        check_signature(envelope, leaf)?;
        self.check_subject(leaf)?;
        if !chain
            .iter()
            .any(|link| self.authorities.roots.all().any(|root| root == link))
        {
            return Err(Rejection::stranger(
                "its certificate does not lead to any of `roots`",
            ));
        }
        let terms = envelope.terms().map_err(Rejection::invalid)?;
        if let Some(expiry) = terms.expiry.filter(|expiry| *expiry < now) {
            return Err(Rejection::invalid(format!(
                "the signature expired at {expiry}"
            )));
        }
        let vouched = self.vouched_time(envelope, terms.scheme)?;
        // Whoever later steals an expired key can claim any date. So with no trusted word on when
        // it signed, the chain must be valid today.
        self.check_chain(&chain, vouched.unwrap_or(Span::exactly(now)))?;
        if let Scheme::SigningAuthority { signed_at } = terms.scheme {
            all_valid_at(&chain, signed_at).map_err(Rejection::invalid)?;
        }
        self.authorities.check_revocation_is_known(&chain)?;
        self.authorities.check_crls_current(now)?;
        Ok(VerifiedSignature {
            principal: Principal::certified(leaf, leaf.subject()),
            signing_key: leaf.public_key(),
            time: vouched.map(|span| span.earliest),
        })
    }

    /// An attribute that a certificate has twice matches nothing. Otherwise a stranger could add
    /// the trusted value beside their own.
    fn check_subject(&self, leaf: &Certificate) -> Result<(), Rejection> {
        let Some(wanted) = &self.subject else {
            return Ok(());
        };
        if wanted
            .attributes()
            .all(|(oid, value)| leaf.subject_values(oid) == [value])
        {
            return Ok(());
        }
        Err(Rejection::stranger(format!(
            "its subject is {:?}, not \"{wanted}\"",
            leaf.subject()
        )))
    }

    fn vouched_time(&self, envelope: &Envelope, scheme: Scheme) -> Result<Option<Span>, Rejection> {
        match (scheme, &self.authorities.timestamp_roots) {
            (Scheme::SigningAuthority { signed_at }, _) if self.signing_authority => {
                Ok(Some(Span::exactly(signed_at)))
            }
            (Scheme::X509, _) if self.signing_authority => Err(Rejection::invalid(
                "it was not made under the signing-authority scheme",
            )),
            // Any signer can claim to be a signing authority. That waives no timestamp.
            (_, Some(roots)) => {
                let token = envelope.timestamp.as_ref().ok_or_else(|| {
                    Rejection::invalid("it has no timestamp, which `timestampRoots` demands")
                })?;
                let span = timestamp::verify(token, &envelope.signature, roots);
                span.map(Some).map_err(Rejection::unjudged)
            }
            (_, None) => Ok(None),
        }
    }

    /// The envelope's chain must be one whole path. Only then does a trusted certificate anywhere
    /// in it vouch for the first.
    fn check_chain(&self, chain: &[Certificate], signed_in: Span) -> Result<(), Rejection> {
        let broken =
            || Rejection::invalid("its certificates are not one chain that ends at a root");
        let (Some(leaf), Some(root)) = (chain.first(), chain.last()) else {
            return Err(broken());
        };
        if !root.names_as_issuer(root) {
            return Err(broken());
        }
        let own_root = Roots::new(vec![root.clone()]);
        let between = chain.get(1..chain.len() - 1).unwrap_or_default();
        let crls = &self.authorities.crls;
        let path = own_root.path(leaf, between, CodeSigning, signed_in.earliest, crls)?;
        if !path.iter().copied().eq(chain) {
            return Err(broken());
        }
        profile::check(&path, CodeSigning).map_err(Rejection::invalid)?;
        all_valid_at(chain, signed_in.latest).map_err(Rejection::unproven)
    }
}

/// The certificate's key decides the algorithm, so that an envelope cannot choose a weaker one.
/// Each ECDSA algorithm takes one curve, and an RSA signature is as long as its key.
fn check_signature(envelope: &Envelope, leaf: &Certificate) -> Result<(), Rejection> {
    let algorithm: &dyn VerificationAlgorithm =
        match (envelope.algorithm, envelope.signature.len() * 8) {
            (Algorithm::PS256, 2048) => &signature::RSA_PSS_2048_8192_SHA256,
            (Algorithm::PS384, 3072) => &signature::RSA_PSS_2048_8192_SHA384,
            (Algorithm::PS512, 4096) => &signature::RSA_PSS_2048_8192_SHA512,
            (Algorithm::ES256, _) => &signature::ECDSA_P256_SHA256_FIXED,
            (Algorithm::ES384, _) => &signature::ECDSA_P384_SHA384_FIXED,
            (Algorithm::ES512, _) => &signature::ECDSA_P521_SHA512_FIXED,
            _ => {
                return Err(Rejection::invalid(
                    "its algorithm does not fit the size of its key",
                ));
            }
        };
    let key = leaf
        .fields
        .subject_public_key_info
        .subject_public_key
        .raw_bytes();
    UnparsedPublicKey::new(algorithm, key)
        .verify(&envelope.signed_bytes, &envelope.signature)
        .map_err(|_| Rejection::invalid("it was not signed with the key of its certificate"))
}
