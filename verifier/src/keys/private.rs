//! The private key of an approver.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, RsaKeyPair};
use sigstore_types::DerPublicKey;
use zeroize::Zeroizing;

use super::{KeyError, PublicKey, encrypted, key_blocks};
use crate::pem_file::to_pem;

pub struct SigningKey(Pair);

enum Pair {
    Ecdsa(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
    Rsa(RsaKeyPair),
}

impl SigningKey {
    /// Reads a `cosign.key`, which needs its password, or a PEM key that is not encrypted.
    pub fn from_pem(text: &str, password: &str) -> Result<Self, KeyError> {
        let first = key_blocks(text).next().ok_or(KeyError::NotPem)?;
        let block = first?;
        let der = match block.tag() {
            encrypted::LABEL | encrypted::OLD_LABEL => encrypted::open(block.contents(), password)?,
            "ENCRYPTED PRIVATE KEY" => return Err(KeyError::ForeignEncryption),
            _ if block.headers().get("DEK-Info").is_some() => {
                return Err(KeyError::ForeignEncryption);
            }
            label if label.ends_with("PUBLIC KEY") => return Err(KeyError::Public),
            _ => Zeroizing::new(block.into_contents()),
        };
        let curves = [
            &signature::ECDSA_P256_SHA256_ASN1_SIGNING,
            &signature::ECDSA_P384_SHA384_ASN1_SIGNING,
            &signature::ECDSA_P521_SHA512_ASN1_SIGNING,
        ];
        curves
            .into_iter()
            .find_map(|curve| EcdsaKeyPair::from_private_key_der(curve, &der).ok())
            .map(Pair::Ecdsa)
            .or_else(|| Ed25519KeyPair::from_pkcs8(&der).ok().map(Pair::Ed25519))
            .or_else(|| RsaKeyPair::from_pkcs8(&der).ok().map(Pair::Rsa))
            .or_else(|| RsaKeyPair::from_der(&der).ok().map(Pair::Rsa))
            .map(Self)
            .ok_or(KeyError::Unsupported)
    }

    /// A new ECDSA P-256 key, which is never written anywhere.
    pub(crate) fn ephemeral() -> Result<Self, KeyError> {
        let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING);
        pair.map(|pair| Self(Pair::Ecdsa(pair)))
            .map_err(|_| KeyError::Backend)
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Result<Vec<u8>, KeyError> {
        let random = SystemRandom::new();
        let signed = match &self.0 {
            Pair::Ecdsa(pair) => pair
                .sign(&random, message)
                .map(|made| made.as_ref().to_vec()),
            Pair::Ed25519(pair) => pair.try_sign(message).map(|made| made.as_ref().to_vec()),
            Pair::Rsa(pair) => {
                let mut made = vec![0; pair.public_modulus_len()];
                pair.sign(&signature::RSA_PKCS1_SHA256, &random, message, &mut made)
                    .map(|()| made)
            }
        };
        signed.map_err(|_| KeyError::Backend)
    }

    pub(crate) fn public(&self) -> Result<PublicKey, KeyError> {
        let der = match &self.0 {
            Pair::Ecdsa(pair) => pair.public_key().as_der(),
            Pair::Ed25519(pair) => pair.public_key().as_der(),
            Pair::Rsa(pair) => pair.public_key().as_der(),
        };
        let der = der.map_err(|_| KeyError::Backend)?;
        PublicKey::from_der(DerPublicKey::from_bytes(der.as_ref())).ok_or(KeyError::Unsupported)
    }
}

/// The two files of a new ECDSA P-256 key pair.
pub struct NewKey {
    pub private_pem: Zeroizing<String>,
    pub public_pem: String,
}

impl NewKey {
    /// With a password the private key is a `cosign.key`. Without one it is plain PKCS#8.
    pub fn generate(password: Option<&str>) -> Result<Self, KeyError> {
        let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_ASN1_SIGNING)
            .map_err(|_| KeyError::Backend)?;
        let pkcs8 = pair.to_pkcs8v1().map_err(|_| KeyError::Backend)?;
        let private_pem = Zeroizing::new(match password {
            Some(password) => to_pem(
                encrypted::LABEL,
                &encrypted::seal(pkcs8.as_ref(), password)?,
            ),
            None => to_pem("PRIVATE KEY", pkcs8.as_ref()),
        });
        let public = SigningKey(Pair::Ecdsa(pair)).public()?;
        Ok(Self {
            private_pem,
            public_pem: to_pem("PUBLIC KEY", public.der().as_bytes()),
        })
    }
}

#[cfg(test)]
mod tests {
    use sigstore_types::SignatureBytes;

    use super::*;

    #[test]
    fn a_new_key_signs_what_its_public_half_verifies() {
        for password in [None, Some("secret")] {
            let new = NewKey::generate(password).unwrap();
            assert_eq!(
                new.private_pem.contains("ENCRYPTED SIGSTORE"),
                password.is_some()
            );
            let key = SigningKey::from_pem(&new.private_pem, password.unwrap_or("")).unwrap();
            let signature = SignatureBytes::new(key.sign(b"lock").unwrap());
            let public = PublicKey::all_in_pem(&new.public_pem)
                .next()
                .unwrap()
                .unwrap();
            assert!(public.signed(b"lock", &signature));
            assert!(!public.signed(b"other", &signature));
        }
    }

    #[test]
    fn the_wrong_half_of_a_pair_is_named_as_such() {
        let new = NewKey::generate(None).unwrap();
        assert!(matches!(
            SigningKey::from_pem(&new.public_pem, ""),
            Err(KeyError::Public)
        ));
        assert!(matches!(
            PublicKey::all_in_pem(&new.private_pem).next().unwrap(),
            Err(KeyError::Private)
        ));
        assert!(matches!(
            SigningKey::from_pem("hello", ""),
            Err(KeyError::NotPem)
        ));
    }
}
