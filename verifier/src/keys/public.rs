//! A public key, and the ways in which cosign signs with each kind.

use aws_lc_rs::signature::{self, ParsedPublicKey, UnparsedPublicKey, VerificationAlgorithm};
use preclear_model::image::Digest;
use sigstore_crypto::{KeyAlgorithm, SigningScheme, VerificationKey};
use sigstore_types::{DerPublicKey, SignatureBytes};

use super::{KeyError, key_blocks};
use crate::evidence::Signed;

#[derive(Debug, Clone)]
pub(crate) struct PublicKey {
    der: DerPublicKey,
    algorithm: KeyAlgorithm,
    fingerprint: Digest,
}

impl PublicKey {
    /// Each key in a PEM file, or why that block is none.
    pub(crate) fn all_in_pem(text: &str) -> impl Iterator<Item = Result<Self, KeyError>> {
        key_blocks(text).map(|block| {
            let block = block?;
            if block.tag().ends_with("PRIVATE KEY") {
                return Err(KeyError::Private);
            }
            Self::from_der(DerPublicKey::from_bytes(block.contents())).ok_or(KeyError::Unsupported)
        })
    }

    pub(crate) fn from_der(der: DerPublicKey) -> Option<Self> {
        let key = VerificationKey::from_spki(&der).ok()?;
        sigstore_crypto::validate_raw_public_key(key.scheme(), key.as_bytes()).ok()?;
        let algorithm = key.scheme().key_algorithm();
        // Parsing finds a point that is not on its curve now, not at the first signature.
        let parser: &dyn VerificationAlgorithm = match algorithm {
            KeyAlgorithm::EcdsaP256 => &signature::ECDSA_P256_SHA256_ASN1,
            KeyAlgorithm::EcdsaP384 => &signature::ECDSA_P384_SHA384_ASN1,
            KeyAlgorithm::EcdsaP521 => &signature::ECDSA_P521_SHA512_ASN1,
            KeyAlgorithm::Ed25519 => &signature::ED25519,
            KeyAlgorithm::Rsa => &signature::RSA_PKCS1_2048_8192_SHA256,
            _ => return None,
        };
        ParsedPublicKey::new(parser, key.as_bytes()).ok()?;
        Some(Self {
            fingerprint: Digest::of(der.as_bytes()),
            algorithm,
            der,
        })
    }

    pub(crate) fn der(&self) -> &DerPublicKey {
        &self.der
    }

    pub(crate) fn fingerprint(&self) -> &Digest {
        &self.fingerprint
    }

    /// Whether this key made any of an envelope's signatures.
    pub(crate) fn made(&self, signed: &Signed) -> bool {
        let (signatures, bytes) = signed.signatures();
        signatures
            .iter()
            .any(|signature| self.signed(&bytes, signature))
    }

    /// A signature does not say how it was made, and cosign's choice of hash depends on its
    /// version, the layout and the key service. Every choice tried here is sound.
    pub(crate) fn signed(&self, message: &[u8], signature: &SignatureBytes) -> bool {
        use SigningScheme::*;
        let schemes: &[SigningScheme] = match self.algorithm {
            KeyAlgorithm::EcdsaP256 => &[EcdsaP256Sha256, EcdsaP256Sha384],
            KeyAlgorithm::EcdsaP384 => &[EcdsaP384Sha384, EcdsaP384Sha256],
            KeyAlgorithm::EcdsaP521 => &[EcdsaP521Sha512],
            KeyAlgorithm::Ed25519 => &[Ed25519, Ed25519Ph],
            KeyAlgorithm::Rsa => &[
                RsaPkcs1Sha256,
                RsaPkcs1Sha384,
                RsaPkcs1Sha512,
                RsaPssSha256,
                RsaPssSha384,
                RsaPssSha512,
            ],
            _ => &[],
        };
        let under = |scheme: &SigningScheme| {
            sigstore_crypto::verify_signature(&self.der, message, signature, *scheme).is_ok()
        };
        // Sigstore's crate has no name for these pairs. cosign 2 uses SHA-256 with a P-521 key.
        let unnamed: &[&'static dyn VerificationAlgorithm] = match self.algorithm {
            KeyAlgorithm::EcdsaP256 => &[&signature::ECDSA_P256_SHA512_ASN1],
            KeyAlgorithm::EcdsaP384 => &[&signature::ECDSA_P384_SHA512_ASN1],
            KeyAlgorithm::EcdsaP521 => &[
                &signature::ECDSA_P521_SHA256_ASN1,
                &signature::ECDSA_P521_SHA384_ASN1,
            ],
            _ => &[],
        };
        let under_unnamed = |algorithm: &&'static dyn VerificationAlgorithm| {
            let key = UnparsedPublicKey::new(*algorithm, self.der.as_bytes());
            key.verify(message, signature.as_bytes()).is_ok()
        };
        schemes.iter().any(under) || unnamed.iter().any(under_unnamed)
    }
}
