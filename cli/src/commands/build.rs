//! `preclear build`.

use std::path::PathBuf;

use preclear_engine::release::approve::approve;
use preclear_engine::release::build;
use preclear_engine::words::shell_word;
use preclear_engine::{Code, Context, Finding};

use crate::args::{ApproveArgs, ClusterArgs, ImageArgs, OldFilesArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format, install};

/// Approve, compile, pin and check: from manifests to a folder that is ready to apply
#[derive(clap::Args)]
#[command(after_help = "Example:
  preclear build manifests/ -o dist --signing-key keys/gate.key
  kubectl apply -k dist/policy && kubectl apply -R -f dist/workloads")]
#[command(mut_arg("inputs", |inputs| inputs.required(true)))]
pub(crate) struct Args {
    /// Gets the admission policy in DIR/policy, and the pinned manifests in DIR/workloads
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    images: ImageArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    old_files: OldFilesArg,
    /// `json` prints the verdicts as `check` does, or what `approve` prints if that step fails
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    approve: ApproveArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = build::Options {
            compile: self.cluster.get()?,
            output: self.output.clone(),
            old_files: self.old_files.get(),
        };
        let policies = self.policy.load()?;
        let images = self
            .images
            .read_with(|paths, exclude| build::read_inputs(paths, exclude, &self.output))?;

        let approved = approve(&policies, &images, &self.approve.get(), context)?;
        if approved.failure().is_some() {
            return ui::approvals::print(&approved, self.format);
        }
        ui::approvals::explain(&approved);

        let report = build::build(&policies, &images, &options, context)?;
        report.verdicts.findings().for_each(ui::finding);
        if self.format == Format::Json {
            super::check::print_json(&report.verdicts)?;
        }
        ui::status(report.verdicts.summary());
        let output = self.output.display();
        if report.verdicts.has_denials() {
            ui::finding(&Finding::note(
                Code::ImagePolicy,
                format!("nothing was written to {output}"),
            ));
            return Ok(Exit::Refused);
        }
        ui::status(format_args!(
            "Wrote {output}. Install with:\n  {}\n  kubectl apply -R -f {}",
            install::command(&report.policy, &options.compile),
            shell_word(&report.workloads),
        ));
        if let Some(steps) = install::leftover_steps(&report.policy, &options.compile, &policies) {
            ui::status(steps);
        }
        Ok(Exit::Fine)
    }
}
