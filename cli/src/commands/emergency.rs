//! The flags and the output that `revoke` and `except` share.

use std::path::{Path, PathBuf};

use preclear_engine::DEFAULT_POLICY_FILE;
use preclear_engine::incident::{Files, OutputUpdate, Report};
use preclear_engine::words::{printable, shell_path, shell_word};
use serde::Serialize;

use crate::args::PolicyArgs;
use crate::exit::Result;
use crate::ui::{self, Format};

#[derive(clap::Args)]
pub(super) struct EmergencyArgs {
    /// Update this compiled folder. Repeat it for more. Without it, those of the Targets and of the checkout are updated
    #[arg(short, long = "output", value_name = "DIR")]
    outputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl EmergencyArgs {
    pub(super) fn files(&self) -> Files {
        Files {
            policies: self.policy.policies.clone(),
            outputs: self.outputs.clone(),
        }
    }

    /// A folder by itself would go only to the current context, and not to all of its Target's.
    fn to_apply(&self, output: &OutputUpdate) -> String {
        let Some(target) = &output.target else {
            return shell_path(&output.folder);
        };
        let mut arguments = format!("--target {}", shell_word(target));
        if self.policy.policies != [Path::new(DEFAULT_POLICY_FILE)] {
            for path in &self.policy.policies {
                arguments += &format!(" --policy {}", shell_path(path));
            }
        }
        arguments
    }

    /// Prints the result in the chosen format, and then what is left to do.
    pub(super) fn finish(&self, result: &impl Serialize, text: &str, report: &Report) -> Result {
        match self.format {
            Format::Json => ui::report(result)?,
            Format::Text => ui::output(printable(text))?,
        }
        for edit in &report.policies {
            let state = if edit.changed {
                "now has it"
            } else {
                "had it already"
            };
            ui::status(format_args!(
                "Policy {:?} in {} {state}.",
                edit.policy, edit.file
            ));
        }
        report.findings.iter().for_each(ui::finding);
        if !report.outputs.is_empty() {
            ui::status(
                "No cluster has changed yet. Commit this, and let GitOps install it or run:",
            );
        }
        for output in &report.outputs {
            ui::status(format_args!("  preclear apply {}", self.to_apply(output)));
        }
        if report.failure().is_some() {
            ui::status("Not every compiled folder has the change. Mend that, and run this again.");
        }
        Ok(report.failure().into())
    }
}
