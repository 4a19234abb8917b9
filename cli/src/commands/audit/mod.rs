//! `preclear audit`.

mod report;

use std::path::PathBuf;

use jiff::Timestamp;
use preclear_engine::audit::{Options, audit};
use preclear_engine::model::time::parse_time;
use preclear_engine::{Context, Manifests, TrustedApprovals, inputs};

use crate::args::{ClusterArgs, ExcludeArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Report what a live cluster would refuse at the next restart, if the policy were enforced
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json > cluster.json
  preclear audit cluster.json --image-list running.txt --exceptions exceptions.yaml
  kubectl get validatingadmissionpolicies,validatingadmissionpolicybindings -o json | preclear audit -")]
pub(crate) struct Args {
    /// The output of `kubectl get … -A -o json`: files, folders, or `-` for standard input
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    exclude: ExcludeArg,
    /// Write the running digests that need an approval, for `approve --image-list`
    #[arg(long, value_name = "FILE")]
    image_list: Option<PathBuf>,
    /// Write exceptions for what would be refused. With --image-list, only where no approval helps
    #[arg(long, value_name = "FILE")]
    exceptions: Option<PathBuf>,
    /// When those exceptions end. Default: in 30 days
    #[arg(long, value_name = "TIME", value_parser = parse_time, requires = "exceptions")]
    until: Option<Timestamp>,
    /// Judge as of this time, to see what an exception's end will do
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Check for drift even if the input has no admission policy, so that a missing one is reported
    #[arg(long)]
    drift: bool,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let mut context = *context;
        context.now = self.at.unwrap_or(context.now);
        let mut options = Options::default();
        options.compile = self.cluster.get()?;
        options.drift = self.drift;
        options.image_list = self.image_list;
        options.exceptions = self.exceptions;
        options.until = self.until;

        let policies = self.policy.load()?;
        let trusted = TrustedApprovals::read(&policies, &context)?;
        let dump = Manifests::new(inputs::read(&self.inputs, &self.exclude.get()?)?);
        let audited = audit(&trusted, &dump, &options, &context)?;

        let drift = audited.drift.as_deref();
        match self.format {
            Format::Text => {
                ui::output(report::text(&audited.impact, drift, policies.iter().len() > 1))?
            }
            Format::Json => ui::json(&report::json(&audited.impact, drift))?,
        }
        for (path, contents) in &audited.written {
            ui::status(format_args!("Wrote {contents} to {}.", path.display()));
        }
        Ok(Exit::refused_if(!audited.is_clean()))
    }
}
