//! What the Notary Project asks of certificates, beyond a valid path.
//! See "Certificate Requirements" in its signature-specification.md.

use x509_cert::der::oid::db::{rfc5280, rfc5912};
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages};

use super::{Certificate, Purpose};

/// Checks a chain that runs from the leaf to the root.
pub(crate) fn check(chain: &[&Certificate], purpose: Purpose) -> Result<(), String> {
    for (position, certificate) in chain.iter().enumerate() {
        let fault = match position {
            0 => leaf_fault(certificate, purpose)?,
            _ => authority_fault(certificate)?,
        };
        if let Some(fault) = fault.or(common_fault(certificate, purpose)?) {
            return Err(certificate.fault(fault));
        }
    }
    Ok(())
}

type Fault = Result<Option<&'static str>, String>;

fn common_fault(certificate: &Certificate, purpose: Purpose) -> Fault {
    if certificate.fields.signature.oid == rfc5912::SHA_1_WITH_RSA_ENCRYPTION
        || certificate.fields.signature.oid.to_string() == ECDSA_WITH_SHA1
    {
        return Ok(Some("is signed with SHA-1"));
    }
    Ok(match certificate.extension::<KeyUsage>()? {
        None => Some("states no key usage"),
        Some(usage) if !usage.is_critical && purpose == Purpose::CodeSigning => {
            Some("does not mark its key usage critical")
        }
        Some(_) => None,
    })
}

const ECDSA_WITH_SHA1: &str = "1.2.840.10045.4.1";

fn authority_fault(certificate: &Certificate) -> Fault {
    let constraints = certificate.extension::<BasicConstraints>()?;
    let is_marked = constraints.is_some_and(|found| found.is_critical && found.value.ca);
    Ok((!is_marked).then_some("lacks the critical mark of an authority"))
}

/// A key that also serves TLS or mail is exposed to more than a release key should be.
fn leaf_fault(leaf: &Certificate, purpose: Purpose) -> Fault {
    let constraints = leaf.extension::<BasicConstraints>()?;
    if constraints.is_some_and(|constraints| constraints.value.ca) {
        return Ok(Some("is an authority's, and so may not sign code"));
    }
    let allowed = KeyUsages::DigitalSignature | KeyUsages::NonRepudiation;
    let usage = leaf.extension::<KeyUsage>()?;
    if usage.is_some_and(|usage| !allowed.contains(usage.value.0)) {
        return Ok(Some(
            "has key usages other than signing, and so may not sign code",
        ));
    }
    let Some(purposes) = leaf.extension::<ExtendedKeyUsage>()? else {
        return Ok(None);
    };
    let forbidden = [
        rfc5280::ANY_EXTENDED_KEY_USAGE,
        rfc5280::ID_KP_SERVER_AUTH,
        rfc5280::ID_KP_CLIENT_AUTH,
        rfc5280::ID_KP_EMAIL_PROTECTION,
        rfc5280::ID_KP_TIME_STAMPING,
    ];
    Ok(match purpose {
        Purpose::CodeSigning => {
            let has_other_use = purposes.value.0.iter().any(|oid| forbidden.contains(oid));
            has_other_use.then_some("is also for another use, and so may not sign code")
        }
        Purpose::Timestamping => {
            let is_dedicated = purposes.is_critical && purposes.value.0 == [*purpose.oid()];
            (!is_dedicated).then_some("is not marked as for timestamps only")
        }
    })
}
