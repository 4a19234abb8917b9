//! Key pairs, made afresh for each test.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair,
};
use base64::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub(crate) const BUNDLE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const IN_TOTO: &str = "application/vnd.in-toto+json";

/// An ECDSA P-256 key pair.
pub struct Key(EcdsaKeyPair);

impl Key {
    pub fn generate() -> Self {
        Self(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap())
    }

    pub fn public_pem(&self) -> String {
        to_pem("PUBLIC KEY", &self.public_der())
    }

    /// PKCS#8, for `--signing-key`.
    pub fn private_pem(&self) -> String {
        to_pem("PRIVATE KEY", self.0.to_pkcs8v1().unwrap().as_ref())
    }

    pub(crate) fn public_der(&self) -> Vec<u8> {
        self.0.public_key().as_der().unwrap().as_ref().to_vec()
    }

    /// The hash by which bundles and trust roots refer to it.
    pub(crate) fn id(&self) -> Vec<u8> {
        Sha256::digest(self.public_der()).to_vec()
    }

    pub(crate) fn sign(&self, message: &[u8]) -> Vec<u8> {
        self.0
            .sign(&SystemRandom::new(), message)
            .unwrap()
            .as_ref()
            .to_vec()
    }

    /// A signature as JWS and COSE write it: two numbers, with no DER around them.
    pub(crate) fn sign_raw(&self, message: &[u8]) -> Vec<u8> {
        let pkcs8 = self.0.to_pkcs8v1().unwrap();
        let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, pkcs8.as_ref());
        pair.unwrap()
            .sign(&SystemRandom::new(), message)
            .unwrap()
            .as_ref()
            .to_vec()
    }

    /// A DSSE envelope around an in-toto statement, and its signature.
    pub fn envelope(&self, statement: &str) -> (Value, Vec<u8>) {
        let signature = self.sign(pae(statement).as_bytes());
        let envelope = json!({
            "payload": base64(statement),
            "payloadType": IN_TOTO,
            "signatures": [{"sig": base64(&signature)}],
        });
        (envelope, signature)
    }
}

/// What a DSSE signature is over.
pub(crate) fn pae(statement: &str) -> String {
    format!(
        "DSSEv1 {} {IN_TOTO} {} {statement}",
        IN_TOTO.len(),
        statement.len()
    )
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

pub(crate) fn to_pem(label: &str, der: &[u8]) -> String {
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    pem::encode_config(&pem::Pem::new(label, der), config)
}
