//! The flags that describe the cluster that a policy is compiled for.

use preclear_engine::Version;
use preclear_engine::release::compile::{OldFiles, Options};

use crate::exit::Result;

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub(crate) struct ClusterArgs {
    /// Make the output work on this Kubernetes release and later ones
    #[arg(long, value_name = "VERSION", default_value_t)]
    kubernetes: Version,
    /// Also pin tags in the cluster, with a MutatingAdmissionPolicy (Kubernetes 1.34 or later)
    #[arg(long)]
    mutate: bool,
    /// Allow larger objects, which only server-side apply can install
    #[arg(long)]
    server_side: bool,
    /// Leave out the approvals that met other requirements, instead of failing
    #[arg(long)]
    drop_stale: bool,
}

impl ClusterArgs {
    pub(crate) fn get(&self) -> Result<Options> {
        let options = Options {
            kubernetes: self.kubernetes,
            mutate: self.mutate,
            server_side: self.server_side,
            drop_stale: self.drop_stale,
        };
        options.validate()?;
        Ok(options)
    }
}

#[derive(clap::Args)]
pub(crate) struct OldFilesArg {
    /// Keep the files that are no longer generated: the first step of changing `shards` in GitOps
    #[arg(long)]
    keep_old_files: bool,
}

impl OldFilesArg {
    pub(crate) fn get(&self) -> OldFiles {
        if self.keep_old_files {
            OldFiles::Keep
        } else {
            OldFiles::Remove
        }
    }
}
