//! `preclear apply`.

use std::path::PathBuf;
use std::time::Duration;

use preclear_engine::Context;
use preclear_engine::cluster::apply::{Options, apply};
use preclear_engine::words::count;

use crate::args::duration;
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Install a compiled folder through kubectl, and return when it is in force
#[derive(clap::Args)]
#[command(after_help = "Example:
  preclear apply clusters/prod/policy --context prod && kubectl apply -k apps/ --context prod")]
pub(crate) struct Args {
    /// The folder that `sync` or `compile` wrote
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Go on even if the cluster revokes something that the folder does not
    #[arg(long)]
    lift_revocations: bool,
    /// How long to wait for a change to come into force
    #[arg(long, value_name = "TIME", default_value = "2m", value_parser = duration)]
    timeout: Duration,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = Options {
            context: self.context,
            lift_revocations: self.lift_revocations,
            timeout: self.timeout,
        };
        let report = apply(&self.folder, &options, context)?;

        if self.format == Format::Json {
            ui::report(&report)?;
        }
        for (policy, lifted) in &report.lifted {
            ui::status(format_args!(
                "Lifted {} of policy {policy:?}.",
                count(lifted.len(), "revocation")
            ));
        }
        for object in &report.deleted {
            ui::status(format_args!("Deleted {object}."));
        }
        for policy in &report.policies {
            ui::status(format_args!("Policy {policy:?} is in force."));
        }
        for policy in &report.others {
            ui::status(format_args!(
                "The cluster also has policy {policy:?}, which was left alone."
            ));
        }
        Ok(Exit::Fine)
    }
}
