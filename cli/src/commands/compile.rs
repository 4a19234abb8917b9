//! `preclear compile`.

use std::path::PathBuf;

use preclear_engine::release::compile::compile;
use preclear_engine::words::count;
use preclear_engine::{Code, Context, Finding, TrustedApprovals};
use serde_json::json;

use crate::args::{ClusterArgs, OldFilesArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format, install};

/// Write admission policy that `kubectl apply -k` installs, with no network
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear compile -o cluster/policy
  preclear compile -o cluster/policy --mutate --kubernetes 1.34
  preclear compile -o cluster/policy --check")]
pub(crate) struct Args {
    /// The folder to write. Files in it that Preclear did not write are left alone
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Write nothing, and exit 1 if the folder is out of date
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    old_files: OldFilesArg,
    /// `json` lists the files written and removed
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = self.cluster.get()?;
        let policies = self.policy.load()?;
        let trusted = TrustedApprovals::require(&policies, context)?;
        let plan =
            compile(&trusted, &options, context)?.plan(&self.output, self.old_files.get())?;
        if !self.check {
            plan.write()?;
        }

        let changed: Vec<_> = plan.changed().collect();
        let removed: Vec<_> = plan.removed().collect();
        if self.format == Format::Json {
            ui::json(&json!({"version": 1, "changed": changed, "removed": removed}))?;
        }
        let folder = self.output.display();
        if plan.is_up_to_date() {
            ui::status(format_args!("{folder} is up to date."));
        } else if self.check {
            let message = format!(
                "{folder} is out of date: {}",
                [changed, removed].concat().join(", ")
            );
            let help = "run the same command without --check, and commit the result";
            ui::finding(&Finding::error(Code::OutOfDate, message).help(help));
            return Ok(Exit::Refused);
        } else {
            let approvals = trusted
                .iter()
                .map(|(_, approvals)| approvals.approved().count())
                .sum();
            ui::status(format_args!(
                "Compiled {} with {} into {folder}.",
                count(policies.iter().len(), "policy"),
                count(approvals, "approval"),
            ));
            let steps = install::leftover_steps(&plan, &options, &policies);
            ui::status(
                steps.unwrap_or_else(|| {
                    format!("Install with: {}", install::command(&plan, &options))
                }),
            );
        }
        Ok(Exit::Fine)
    }
}
