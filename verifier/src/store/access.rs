//! How to reach images.

use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use preclear_model::{Code, Finding};

use crate::TufMirror;
use crate::layout::Layout;
use crate::registry::{MeansAbsent, Mirror};

#[derive(Debug, Clone)]
pub struct Access {
    pub mirrors: Vec<Mirror>,
    /// When there are any, nothing else is read and no connection is made.
    pub layouts: Vec<Layout>,
    /// Registries to reach without TLS. Those on loopback need not be listed.
    pub plain_http: Vec<String>,
    /// PEM files of authorities to trust beside the system's.
    pub certificate_authorities: Vec<PathBuf>,
    /// How long a registry or a credential helper may stay silent.
    pub timeout: Duration,
    /// How long the whole run may take.
    pub deadline: Option<Duration>,
    pub retries: u32,
    /// Requests in flight to one host.
    pub concurrency: u16,
    /// An OCI layout to which everything that is read is added.
    pub save_evidence: Option<PathBuf>,
    /// Files of Sigstore bundles, as JSON or JSON Lines, that count beside what a registry holds.
    pub bundles: Vec<PathBuf>,
    /// Answers by which particular registries say that there is no evidence.
    pub means_absent: Vec<MeansAbsent>,
    /// Where built-in trust roots are refreshed from, in place of their own TUF repositories.
    pub tuf_mirrors: Vec<TufMirror>,
    /// The time to judge ages and expiries by. Default: the system's.
    pub now: Option<Timestamp>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            mirrors: Vec::new(),
            layouts: Vec::new(),
            plain_http: Vec::new(),
            certificate_authorities: Vec::new(),
            timeout: Duration::from_secs(30),
            deadline: None,
            retries: 3,
            concurrency: 32,
            save_evidence: None,
            bundles: Vec::new(),
            means_absent: Vec::new(),
            tuf_mirrors: Vec::new(),
            now: None,
        }
    }
}

/// The text of a file, in whichever encoding it was saved.
pub(crate) fn read_text(path: &Path) -> Result<String, Finding> {
    let bytes =
        preclear_system::files::read_bytes(path).map_err(|cause| file_error(path, cause))?;
    if let Some(pem) = crate::der_to_pem(&bytes) {
        return Ok(pem);
    }
    let decoded = preclear_model::text::decode(path.display().to_string(), bytes);
    let (source, _) = decoded.map_err(|finding| file_error(path, finding.message))?;
    Ok(source.text().into())
}

/// A fault on this machine, and not in an image.
pub(crate) fn file_error(path: &Path, cause: impl std::fmt::Display) -> Finding {
    Finding::error(Code::FileError, format!("{}: {cause}", path.display()))
}
