//! `preclear compile`.

use std::path::PathBuf;

use preclear_engine::release::compile::{Output, compile_folder};
use preclear_engine::words::{count, shell_path};
use preclear_engine::{Code, Context, Finding};
use serde_json::json;

use crate::args::{ClusterArgs, OldFilesArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Write the admission policy from the approvals, offline
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear compile -o cluster/policy
  preclear compile -o cluster/policy --mutate --kubernetes 1.34
  preclear compile -o cluster/policy --check")]
pub(crate) struct Args {
    /// Write to this folder. Files in it that Preclear did not write are left alone
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Write nothing, and exit 1 if the folder is out of date
    #[arg(long)]
    check: bool,
    #[command(flatten)]
    old_files: OldFilesArg,
    /// Print the result in this format. `json` lists the files that were written and removed
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let output = Output {
            folder: self.output.clone(),
            options: self.cluster.get()?,
            old_files: self.old_files.get(),
        };
        let report = compile_folder(&self.policy.load()?, &output, self.check, context)?;
        let changed: Vec<_> = report.change.changed().collect();
        let removed: Vec<_> = report.change.removed.iter().map(String::as_str).collect();
        if self.format == Format::Json {
            ui::json(&json!({"version": 1, "changed": changed, "removed": removed}))?;
        }

        let folder = self.output.display();
        if changed.is_empty() && removed.is_empty() {
            ui::status(format_args!("{folder} is up to date."));
            return Ok(Exit::Fine);
        }
        if self.check {
            let message = format!(
                "{folder} is out of date: {}",
                [changed, removed].concat().join(", ")
            );
            let help = "run the same command without --check, and commit the result";
            ui::finding(&Finding::error(Code::OutOfDate, message).help(help));
            return Ok(Exit::Refused);
        }
        let (policies, approvals) = (
            count(report.policies, "policy"),
            count(report.approvals, "approval"),
        );
        ui::status(format_args!(
            "Compiled {policies} with {approvals} into {folder}."
        ));
        if !removed.is_empty() {
            ui::status(format_args!(
                "No longer generated: {}.\nIf a policy is among them by mistake, run this again with every --policy. \
                 Under Argo CD or Flux, commit the output of --keep-old-files first.",
                removed.join(", ")
            ));
        }
        ui::status(format_args!(
            "Install with: preclear apply {}",
            shell_path(&self.output)
        ));
        Ok(Exit::Fine)
    }
}
