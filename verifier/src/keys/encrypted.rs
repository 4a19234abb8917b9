//! The `cosign.key` format: scrypt and NaCl's secretbox around a PKCS#8 key.

use base64::prelude::*;
use crypto_secretbox::XSalsa20Poly1305;
use crypto_secretbox::aead::{Aead, KeyInit};
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::KeyError;

pub(super) const LABEL: &str = "ENCRYPTED SIGSTORE PRIVATE KEY";
/// What cosign wrote before 2.0.
pub(super) const OLD_LABEL: &str = "ENCRYPTED COSIGN PRIVATE KEY";

const KDF: &str = "scrypt";
const CIPHER: &str = "nacl/secretbox";
const COSIGN_COST: Cost = Cost {
    n: 1 << 16,
    r: 8,
    p: 1,
};
/// Eight times cosign's highest setting. The file sets the cost, so a damaged one could ask for
/// all of the machine's memory.
const MAX_WORK: u64 = 1 << 23;

#[derive(Serialize, Deserialize)]
struct Sealed {
    kdf: Kdf,
    cipher: Cipher,
    ciphertext: String,
}

#[derive(Serialize, Deserialize)]
struct Kdf {
    name: String,
    params: Cost,
    salt: String,
}

#[derive(Serialize, Deserialize, Clone, Copy)]
struct Cost {
    #[serde(rename = "N")]
    n: u64,
    r: u32,
    p: u32,
}

#[derive(Serialize, Deserialize)]
struct Cipher {
    name: String,
    nonce: String,
}

pub(super) fn open(json: &[u8], password: &str) -> Result<Zeroizing<Vec<u8>>, KeyError> {
    let sealed: Sealed = serde_json::from_slice(json).map_err(|_| KeyError::Unsupported)?;
    if sealed.kdf.name != KDF || sealed.cipher.name != CIPHER {
        return Err(KeyError::ForeignEncryption);
    }
    let decode = |text: &str| {
        let bytes = BASE64_STANDARD.decode(text);
        bytes.map_err(|_| KeyError::Unsupported)
    };
    let nonce: [u8; 24] = decode(&sealed.cipher.nonce)?
        .try_into()
        .map_err(|_| KeyError::Unsupported)?;
    secretbox(password, &decode(&sealed.kdf.salt)?, sealed.kdf.params)?
        .decrypt(&nonce.into(), decode(&sealed.ciphertext)?.as_slice())
        .map(Zeroizing::new)
        .map_err(|_| KeyError::Password)
}

pub(super) fn seal(pkcs8: &[u8], password: &str) -> Result<Vec<u8>, KeyError> {
    let (mut salt, mut nonce) = ([0; 32], [0; 24]);
    aws_lc_rs::rand::fill(&mut salt).map_err(|_| KeyError::Backend)?;
    aws_lc_rs::rand::fill(&mut nonce).map_err(|_| KeyError::Backend)?;
    let ciphertext = secretbox(password, &salt, COSIGN_COST)?
        .encrypt(&nonce.into(), pkcs8)
        .map_err(|_| KeyError::Backend)?;
    let sealed = Sealed {
        kdf: Kdf {
            name: KDF.into(),
            params: COSIGN_COST,
            salt: BASE64_STANDARD.encode(salt),
        },
        cipher: Cipher {
            name: CIPHER.into(),
            nonce: BASE64_STANDARD.encode(nonce),
        },
        ciphertext: BASE64_STANDARD.encode(ciphertext),
    };
    serde_json::to_vec(&sealed).map_err(|_| KeyError::Backend)
}

fn secretbox(password: &str, salt: &[u8], cost: Cost) -> Result<XSalsa20Poly1305, KeyError> {
    let work = cost.n.saturating_mul(u64::from(cost.r) * u64::from(cost.p));
    if !cost.n.is_power_of_two() || work > MAX_WORK {
        return Err(KeyError::Unsupported);
    }
    let params = scrypt::Params::new(cost.n.trailing_zeros() as u8, cost.r, cost.p)
        .map_err(|_| KeyError::Unsupported)?;
    let mut key = Zeroizing::new([0; 32]);
    scrypt::scrypt(password.as_bytes(), salt, &params, &mut *key).map_err(|_| KeyError::Backend)?;
    XSalsa20Poly1305::new_from_slice(&*key).map_err(|_| KeyError::Backend)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sealed_key_opens_with_its_password_only() {
        let sealed = seal(b"key", "right").unwrap();
        assert_eq!(*open(&sealed, "right").unwrap(), b"key");
        assert!(matches!(open(&sealed, "wrong"), Err(KeyError::Password)));
    }

    #[test]
    fn a_cost_that_would_exhaust_memory_is_refused() {
        let cost = Cost {
            n: 1 << 40,
            ..COSIGN_COST
        };
        assert!(matches!(
            secretbox("", b"", cost),
            Err(KeyError::Unsupported)
        ));
    }
}
