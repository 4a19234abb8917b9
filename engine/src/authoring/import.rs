//! Turns the policies of policy-controller, Kyverno, Gatekeeper or Kubewarden into ours.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub use preclear_importer::{Import, Note, NoteKind};

use crate::inputs::Input;
use crate::{Code, Error, Finding, Result, files};

pub struct Report {
    /// The policies, and each difference from their source.
    pub imported: Import,
    /// Whether the policies name an approver's key that does not exist yet.
    pub lacks_approver: bool,
}

/// `approver` is the public key that may sign off approvals, as the policy is to name it.
/// `keys` has a file for each public key that the source policies name only by a URI.
pub fn import(inputs: &[Input], approver: &str, keys: &[(String, PathBuf)]) -> Result<Report> {
    // It need not exist yet.
    let key = files::read_source(Path::new(approver)).ok();
    let mut texts = key.iter().map(|key| key.text()).chain([approver]);
    if texts.any(|text| text.contains("PRIVATE KEY")) {
        let error = Finding::error(Code::InvalidUsage, "--approver is a private key");
        let help = "give the public key, such as keys/gate.pub";
        return Err(error.help(help).into());
    }
    let sources: Vec<_> = inputs.iter().map(|input| input.source.clone()).collect();
    let mut key_files = BTreeMap::new();
    for (uri, path) in keys {
        let file = files::read_source(path)?;
        if key_files.insert(uri.clone(), file).is_some() {
            let error = Finding::error(Code::InvalidUsage, format!("--key names `{uri}` twice"));
            return Err(error.help("give one file for each URI").into());
        }
    }
    let imported = preclear_importer::import(&sources, approver, &key_files)
        .map_err(|findings| Error::invalid(Code::InvalidImport, findings))?;
    let needs_approver = imported.policies.iter().any(|it| it.needs_approvals());
    Ok(Report {
        imported,
        lacks_approver: needs_approver && key.is_none(),
    })
}
