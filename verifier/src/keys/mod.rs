//! Public keys that verify, and the private key that signs approvals off.

mod encrypted;
mod private;
mod public;

pub use private::{NewKey, SigningKey};
pub(crate) use public::PublicKey;

/// Why a key cannot be used. No variant holds any of the key.
#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("it is not a PEM file")]
    NotPem,
    #[error("it is a private key, where a public key is needed")]
    Private,
    #[error("it is a public key, where a private key is needed")]
    Public,
    #[error("it is a certificate, where a key is needed")]
    Certificate,
    #[error("it is encrypted in a format other than cosign's")]
    ForeignEncryption,
    #[error("the password is wrong")]
    Password,
    #[error(
        "it is damaged, or is not ECDSA P-256, P-384 or P-521, Ed25519, or 2048 to 8192-bit RSA"
    )]
    Unsupported,
    #[error("the system's cryptography failed")]
    Backend,
}

/// `openssl ecparam -genkey` writes the curve's name before a key, and that is passed over.
fn key_blocks(text: &str) -> impl Iterator<Item = Result<pem::Pem, KeyError>> {
    let blocks = pem::parse_many(text).unwrap_or_default().into_iter();
    blocks
        .filter(|block| block.tag() != "EC PARAMETERS")
        .map(|block| match block.tag() {
            "CERTIFICATE" => Err(KeyError::Certificate),
            _ => Ok(block),
        })
}
