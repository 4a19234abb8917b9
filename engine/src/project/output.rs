//! The settings with which a folder is compiled.

use preclear_compiler::{Apply, Version};

use crate::{Code, Coded, Result};

/// The cluster that the output is for, and how it will be applied.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The oldest Kubernetes release that the output must work on.
    pub kubernetes: Version,
    /// Also pin tags in the cluster, with a MutatingAdmissionPolicy.
    pub mutate: bool,
    /// Allow larger objects, which only server-side apply can install.
    pub server_side: bool,
    /// Leave out the approvals that met other requirements, instead of failing.
    pub drop_stale: bool,
}

impl Options {
    /// Fails if these do not fit together, so that a caller can find that out before other work.
    pub fn validate(&self) -> Result<()> {
        self.for_compiler().map(drop)
    }

    pub(crate) fn for_compiler(&self) -> Result<preclear_compiler::Options> {
        let apply = if self.server_side {
            Apply::ServerSide
        } else {
            Apply::ClientSide
        };
        Ok(
            preclear_compiler::Options::new(self.kubernetes, self.mutate, apply)
                .coded(Code::InvalidUsage)?,
        )
    }
}
