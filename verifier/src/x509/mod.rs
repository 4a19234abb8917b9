//! Certificates from authorities that a policy names: their paths, revocation and timestamps.

mod certificate;
mod path;
pub(crate) mod profile;

pub(crate) mod timestamp;

pub(crate) use certificate::{Certificate, all_valid_at};
use jiff::Timestamp;
pub(crate) use path::{Purpose, Roots};
use preclear_model::policy;
use preclear_model::words::shown;

use webpki::{CertRevocationList, OwnedCertRevocationList};
use x509_cert::crl::CertificateList;
use x509_cert::der::Decode;

use crate::pem_file::{pem_blocks, to_pem};

const CERTIFICATE_LABEL: &str = "CERTIFICATE";
const CRL_LABEL: &str = "X509 CRL";

/// What a signer's certificates are checked against, ready for use.
pub(crate) struct Authorities {
    pub(crate) roots: Roots,
    pub(crate) timestamp_roots: Option<Roots>,
    /// The newest first, since the first that covers a certificate decides.
    pub(crate) crls: Vec<Crl>,
    skips_revocation: bool,
}

/// A certificate revocation list. Its signature is checked when it is used.
pub(crate) struct Crl {
    list: CertRevocationList<'static>,
    issuer: String,
    issued: Timestamp,
    next_update: Option<Timestamp>,
}

impl Authorities {
    pub(crate) fn prepare(written: &policy::Authorities) -> Result<Self, String> {
        let roots = |field: &str, pem: &str| {
            let all = pem_blocks(pem, CERTIFICATE_LABEL)
                .and_then(|blocks| blocks.iter().map(|der| Certificate::parse(der)).collect());
            all.map(Roots::new)
                .map_err(|why| format!("`{field}`: {why}"))
        };
        let timestamp_roots = written.timestamp_roots.as_ref();
        let mut crls: Vec<Crl> = Vec::new();
        for pem in &written.crls {
            let read = pem_blocks(pem, CRL_LABEL)
                .and_then(|all| all.iter().map(|der| Crl::parse(der)).collect());
            crls.append(&mut read.map_err(|why| format!("`crls`: {why}"))?);
        }
        crls.sort_by_key(|crl| std::cmp::Reverse(crl.issued));
        Ok(Self {
            roots: roots("roots", &written.roots)?,
            timestamp_roots: timestamp_roots
                .map(|pem| roots("timestampRoots", pem))
                .transpose()?,
            crls,
            skips_revocation: written.skips_revocation,
        })
    }
}

impl Crl {
    fn parse(der: &[u8]) -> Result<Self, String> {
        let list = OwnedCertRevocationList::from_der(der).map_err(shown)?;
        let fields = CertificateList::from_der(der).map_err(shown)?.tbs_cert_list;
        Ok(Self {
            list: list.into(),
            issuer: shown(&fields.issuer),
            issued: time_of(fields.this_update),
            next_update: fields.next_update.map(time_of),
        })
    }
}

/// X.509 can say the year 9999, which means never and is past the range of a [`Timestamp`].
fn time_of(time: x509_cert::time::Time) -> Timestamp {
    Timestamp::try_from(time.to_system_time()).unwrap_or(Timestamp::MAX)
}

/// The PEM text of a file that is one certificate or revocation list in DER, as a `.cer` or `.crl`
/// file usually is. Nothing for any other file.
pub fn der_to_pem(file: &[u8]) -> Option<String> {
    if x509_cert::Certificate::from_der(file).is_ok() {
        return Some(to_pem(CERTIFICATE_LABEL, file));
    }
    CertificateList::from_der(file)
        .ok()
        .map(|_| to_pem(CRL_LABEL, file))
}
