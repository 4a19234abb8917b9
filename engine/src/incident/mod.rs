//! Revokes a digest, or excepts an image, whatever else is broken.
//!
//! Both jobs add to the policy's file, and then change only the revocations or the exceptions in the
//! compiled folders. So they need no key, no registry and no sound record, and they admit or refuse
//! nothing but what they were asked to.

mod emergency;
mod except;
mod folder;
mod gaps;
mod known;
mod policy_file;
mod revoke;

use std::path::PathBuf;

use serde::Serialize;

pub use self::except::{Excepted, Exception, Until, except};
pub use self::revoke::{Affected, Image, Revocation, Revoked, revoke};
use crate::{Failure, Finding};

/// The files that an emergency change is made in.
#[derive(Debug, Clone, Default)]
pub struct Files {
    /// Policy files, or folders of them.
    pub policies: Vec<PathBuf>,
    /// Compiled folders, beside those of the Targets and the others in the checkout.
    pub outputs: Vec<PathBuf>,
}

/// What an emergency change did.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// Each policy, in order of name.
    pub policies: Vec<PolicyEdit>,
    /// Each compiled folder that now has the change.
    pub outputs: Vec<OutputUpdate>,
    /// What the operator must know. An error among them names a folder that lacks the change.
    pub findings: Vec<Finding>,
}

impl Report {
    /// Whether some compiled folder could not be updated. The policies and the others were.
    pub fn failure(&self) -> Option<Failure> {
        self.findings
            .iter()
            .any(Finding::is_error)
            .then_some(Failure::Invalid)
    }
}

/// One policy that has the change.
#[derive(Debug, Serialize)]
pub struct PolicyEdit {
    /// Its name.
    pub policy: String,
    /// The file that it is written in.
    pub file: String,
    /// False if it had the change already.
    pub changed: bool,
}

/// One compiled folder that has the change.
#[derive(Debug, Serialize)]
pub struct OutputUpdate {
    /// Where it is.
    pub folder: String,
    /// The Target whose `output` it is. That knows which clusters it goes to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// The names of the files that were written or removed.
    pub changed: Vec<String>,
}
