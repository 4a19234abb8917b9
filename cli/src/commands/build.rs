//! `preclear build`.

use std::path::PathBuf;

use preclear_engine::release::build::{self, Options, POLICY, WORKLOADS};
use preclear_engine::release::compile::Output;
use preclear_engine::words::shell_path;
use preclear_engine::{Code, Context, Finding};

use crate::args::{ClusterArgs, ImageArgs, KeyArgs, LookupArgs, OldFilesArg, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Approve, compile, pin and check manifests, into a folder to apply
#[derive(clap::Args)]
#[command(after_help = "Example:
  preclear build manifests/ -o dist --signing-key keys/gate.key
  preclear apply dist/policy && kubectl apply -R -f dist/workloads")]
#[command(mut_arg("inputs", |inputs| inputs.required(true)))]
pub(crate) struct Args {
    /// Write the admission policy to DIR/policy, and the pinned manifests to DIR/workloads
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    #[command(flatten)]
    images: ImageArgs,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    old_files: OldFilesArg,
    /// Print the result in this format. `json` gives the verdicts as `check` does, or what `approve` prints if that step fails
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    key: KeyArgs,

    #[command(flatten)]
    lookup: LookupArgs,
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
        let options = Options {
            output,
            lookup: self.lookup.get(),
            signing: self.key.get(),
        };
        let project = self.policy.load()?;
        let images = self
            .images
            .read_with(|paths, exclude| build::read_inputs(paths, exclude, &self.output))?;
        let report = build::build(&project, &images, &options, context)?;
        let Some(verdicts) = &report.verdicts else {
            return ui::approvals::print(&report.approvals, self.format);
        };

        ui::approvals::explain(&report.approvals);
        verdicts.findings().for_each(ui::finding);
        if self.format == Format::Json {
            super::check::print_json(verdicts)?;
        }
        ui::status(verdicts.summary());
        let output = self.output.display();
        if verdicts.is_refused() {
            ui::finding(&Finding::note(
                Code::ImagePolicy,
                format!("nothing was written to {output}"),
            ));
            return Ok(Exit::Refused);
        }
        let [policy, workloads] =
            [POLICY, WORKLOADS].map(|name| shell_path(self.output.join(name)));
        ui::status(format_args!(
            "Wrote {output}. Install with:\n  preclear apply {policy}\n  kubectl apply -R -f {workloads}"
        ));
        Ok(Exit::Fine)
    }
}
