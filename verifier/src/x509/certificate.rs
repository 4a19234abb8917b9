//! One X.509 certificate, and the fields of it that verification reads.

use jiff::Timestamp;
use preclear_model::words::shown;
use rustls_pki_types::CertificateDer;
use sigstore_types::DerPublicKey;
use x509_cert::TbsCertificate;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_AD_OCSP;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};
use x509_cert::ext::pkix::{
    AuthorityInfoAccessSyntax, BasicConstraints, CrlDistributionPoints, SubjectAltName,
};

use super::time_of;

#[derive(Debug, Clone)]
pub(crate) struct Certificate {
    pub(crate) der: CertificateDer<'static>,
    pub(crate) fields: TbsCertificate,
}

/// The value of an extension, and whether it is marked critical.
pub(super) struct Extension<T> {
    pub(super) value: T,
    pub(super) is_critical: bool,
}

impl PartialEq for Certificate {
    fn eq(&self, other: &Self) -> bool {
        self.der == other.der
    }
}

impl Certificate {
    pub(crate) fn parse(der: &[u8]) -> Result<Self, String> {
        let parsed = x509_cert::Certificate::from_der(der)
            .map_err(|cause| format!("a certificate cannot be read: {}", shown(cause)))?;
        Ok(Self {
            der: der.to_vec().into(),
            fields: parsed.tbs_certificate,
        })
    }

    /// Its subject, for a message or a record.
    pub(crate) fn subject(&self) -> String {
        shown(&self.fields.subject)
    }

    pub(crate) fn public_key(&self) -> DerPublicKey {
        let der = self.fields.subject_public_key_info.to_der();
        DerPublicKey::new(der.unwrap_or_default())
    }

    pub(crate) fn expires(&self) -> Timestamp {
        time_of(self.fields.validity.not_after)
    }

    pub(crate) fn check_valid_at(&self, time: Timestamp) -> Result<(), String> {
        let starts = time_of(self.fields.validity.not_before);
        if time > self.expires() {
            return Err(self.fault(format!("expired at {}", self.expires())));
        }
        if time < starts {
            return Err(self.fault(format!("is not valid before {starts}")));
        }
        Ok(())
    }

    /// A sentence on what is wrong with it.
    pub(super) fn fault(&self, what: impl std::fmt::Display) -> String {
        format!("the certificate of {:?} {what}", self.subject())
    }

    /// By name alone. No signature is checked.
    pub(crate) fn names_as_issuer(&self, issuer: &Self) -> bool {
        self.fields.issuer == issuer.fields.subject
    }

    /// A version 1 certificate has no extensions, and old roots are of that version.
    pub(super) fn is_authority(&self) -> bool {
        match self.extension::<BasicConstraints>() {
            Ok(Some(constraints)) => constraints.value.ca,
            _ => self.fields.extensions.is_none() && self.names_as_issuer(self),
        }
    }

    /// Fails if the extension is malformed or repeated, so that this never passes for absent.
    pub(super) fn extension<'a, T: Decode<'a> + AssociatedOid>(
        &'a self,
    ) -> Result<Option<Extension<T>>, String> {
        let bad = |cause| self.fault(format!("has a bad extension: {cause}"));
        let found = self.fields.get::<T>().map_err(bad)?;
        Ok(found.map(|(is_critical, value)| Extension { value, is_critical }))
    }

    /// Where it says that its revocation would be published: in a list, or by an OCSP responder.
    pub(super) fn revocation_source(&self) -> Result<Option<String>, String> {
        let address = |name: Option<&GeneralName>| match name {
            Some(GeneralName::UniformResourceIdentifier(uri)) => shown(uri),
            _ => "its authority".into(),
        };
        if let Some(points) = self.extension::<CrlDistributionPoints>()? {
            let name = points
                .value
                .0
                .iter()
                .find_map(|point| match &point.distribution_point {
                    Some(DistributionPointName::FullName(names)) => names.first(),
                    _ => None,
                });
            return Ok(Some(address(name)));
        }
        let Some(access) = self.extension::<AuthorityInfoAccessSyntax>()? else {
            return Ok(None);
        };
        let responder = access
            .value
            .0
            .iter()
            .find(|it| it.access_method == ID_AD_OCSP);
        Ok(responder.map(|it| address(Some(&it.access_location))))
    }

    /// The values of one attribute of its subject. One that is not UTF-8 matches no name.
    pub(crate) fn subject_values(&self, oid: &str) -> Vec<String> {
        let attributes = self.fields.subject.0.iter().flat_map(|set| set.0.iter());
        let wanted = attributes.filter(|attribute| attribute.oid.to_string() == oid);
        wanted
            .map(|attribute| String::from_utf8_lossy(attribute.value.value()).into())
            .collect()
    }

    /// Its email addresses, URIs and DNS names. Without that extension, its common name.
    pub(crate) fn names(&self) -> Result<Vec<String>, String> {
        let Some(alternatives) = self.extension::<SubjectAltName>()? else {
            let common = self.subject_values(&COMMON_NAME.to_string());
            return Ok(if common.is_empty() {
                vec![String::new()]
            } else {
                common
            });
        };
        let text = |name: &GeneralName| match name {
            GeneralName::Rfc822Name(text)
            | GeneralName::UniformResourceIdentifier(text)
            | GeneralName::DnsName(text) => Some(text.to_string()),
            _ => None,
        };
        Ok(alternatives.value.0.iter().filter_map(text).collect())
    }
}

pub(crate) fn all_valid_at<'a>(
    chain: impl IntoIterator<Item = &'a Certificate>,
    time: Timestamp,
) -> Result<(), String> {
    chain.into_iter().try_for_each(|it| it.check_valid_at(time))
}
