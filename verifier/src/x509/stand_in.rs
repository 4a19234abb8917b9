//! A root certificate that trusts nobody, so that a policy can be read before its roots exist.

use std::time::Duration;

use x509_cert::der::asn1::BitString;
use x509_cert::der::oid::db::rfc5912::ECDSA_WITH_SHA_256;
use x509_cert::der::{Decode, Encode};
use x509_cert::name::Name;
use x509_cert::spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned};
use x509_cert::time::Validity;
use x509_cert::{Certificate, TbsCertificate, Version};

use super::CERTIFICATE_LABEL;
use crate::keys::{KeyError, SigningKey, to_pem};

/// The PEM text of a new self-signed certificate, whose private key is thrown away.
pub fn stand_in_certificate() -> Result<String, KeyError> {
    let der = self_signed(&SigningKey::ephemeral()?).map_err(|_| KeyError::Backend)?;
    Ok(to_pem(CERTIFICATE_LABEL, &der))
}

fn self_signed(key: &SigningKey) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let name: Name = "CN=Stand-in".parse()?;
    let algorithm = AlgorithmIdentifierOwned {
        oid: ECDSA_WITH_SHA_256,
        parameters: None,
    };
    let fields = TbsCertificate {
        version: Version::V1,
        serial_number: 1_u8.into(),
        signature: algorithm.clone(),
        issuer: name.clone(),
        validity: Validity::from_now(Duration::from_hours(1))?,
        subject: name,
        subject_public_key_info: SubjectPublicKeyInfoOwned::from_der(
            key.public()?.der().as_bytes(),
        )?,
        issuer_unique_id: None,
        subject_unique_id: None,
        extensions: None,
    };
    let signature = BitString::from_bytes(&key.sign(&fields.to_der()?)?)?;
    Ok(Certificate {
        tbs_certificate: fields,
        signature_algorithm: algorithm,
        signature,
    }
    .to_der()?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::x509::der_to_pem;

    #[test]
    fn a_stand_in_is_a_certificate_and_its_der_is_known_for_one() {
        let text = stand_in_certificate().unwrap();
        assert_eq!(
            der_to_pem(pem::parse(&text).unwrap().contents()),
            Some(text.clone())
        );
        assert_eq!(der_to_pem(text.as_bytes()), None);
    }
}
