//! `preclear audit`.

mod json;
mod markdown;
mod text;

use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::PathBuf;

use jiff::Timestamp;
use preclear_engine::cluster::Cluster;
use preclear_engine::cluster::audit::{Options, Origin, audit, for_target};
use preclear_engine::model::time::parse_time;
use preclear_engine::{Code, Context, Finding, TrustedApprovals};

use crate::args::{ClusterArgs, ExcludeArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::ReportFormat;

/// Report what a cluster would refuse if the policy were enforced
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear audit --live --drift
  preclear audit --live --context eu --context us --drift --format markdown > audit.md
  kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json | preclear audit -")]
pub(crate) struct Args {
    /// Read the output of `kubectl get … -A -o json` from these files or folders, or on standard input with `-`
    #[arg(value_name = "INPUT", required_unless_present = "live")]
    inputs: Vec<PathBuf>,
    /// Read the workloads and the admission policy from the cluster, through kubectl
    #[arg(long, conflicts_with = "inputs")]
    live: bool,
    /// Read this context of the kubeconfig instead of the current one. Repeat it for more
    #[arg(
        long = "context",
        value_name = "NAME",
        requires = "live",
        conflicts_with = "inputs"
    )]
    contexts: Vec<String>,
    /// Use only this Target's policies, and check drift with its settings
    #[arg(long, value_name = "NAME", conflicts_with_all = ["kubernetes", "mutate", "server_side"])]
    target: Option<String>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    exclude: ExcludeArg,

    /// Judge as of this time, to see what an exception's end will do
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<Timestamp>,
    /// Check for drift even if the input has no admission policy, so that a missing one is reported
    #[arg(long)]
    drift: bool,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let mut options = Options {
            compile: self.cluster.get()?,
            drift: self.drift,
            list_images: self.format == ReportFormat::Markdown,
        };

        let project = self.policy.load()?;
        let mut trusted = TrustedApprovals::read(&project, context)?;
        let mut context = *context;
        context.now = self.at.unwrap_or(context.now);
        if let Some(name) = &self.target {
            let drop_stale = options.compile.drop_stale;
            (trusted, options.compile) = for_target(&trusted, project.target(name)?);
            options.compile.drop_stale = drop_stale;
        }
        let clusters = Cluster::each(&self.contexts);
        let origins = match self.live {
            true => clusters.into_iter().map(Origin::Live).collect(),
            false => vec![Origin::Dump(self.inputs, self.exclude.get()?)],
        };
        let audited = audit(&trusted, &origins, &options, &context)?;

        print(|out| match self.format {
            ReportFormat::Text => text::write(out, &audited, trusted.iter().len() > 1),
            ReportFormat::Markdown => markdown::write(out, &audited, &trusted),
            ReportFormat::Json => json::write(out, &audited),
        })?;

        Ok(Exit::refused_if(!audited.is_clean()))
    }
}

/// As [`crate::ui::output`], but for a report that is too large to hold in memory whole.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Finding::error(Code::FileError, format!("cannot write the report: {error}")).into())
        }
        _ => Ok(()),
    }
}
