//! Turns the policies of policy-controller, Kyverno, Gatekeeper or Kubewarden into ours.

use std::path::Path;

pub use preclear_importer::{Import, Note, NoteKind};

use crate::inputs::Input;
use crate::{Code, Diagnostic, Error, Result, files};

/// The result of [`import`].
#[non_exhaustive]
pub struct Report {
    /// The policies, and each difference from their source.
    pub imported: Import,
    /// Whether the policies name an approver's key that does not exist yet.
    pub lacks_approver: bool,
}

/// `approver` is the public key that may sign off approvals, as the policy is to name it.
pub fn import(inputs: &[Input], approver: &str) -> Result<Report> {
    // It need not exist yet.
    let key = files::read_source(Path::new(approver)).ok();
    let mut texts = key.iter().map(|key| key.text()).chain([approver]);
    if texts.any(|text| text.contains("PRIVATE KEY")) {
        let error = Diagnostic::error(Code::InvalidUsage, "--approver is a private key");
        return Err(error.help("give the public key, such as keys/gate.pub").into());
    }
    let sources: Vec<_> = inputs.iter().map(|input| input.source.clone()).collect();
    let imported = preclear_importer::import(&sources, approver)
        .map_err(|findings| Error::invalid(Code::InvalidImport, findings))?;
    let lacks_approver =
        key.is_none() && imported.policies.iter().any(|policy| policy.needs_approvals());
    Ok(Report { imported, lacks_approver })
}
