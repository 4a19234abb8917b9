//! `preclear build`.

mod workloads;

use std::path::PathBuf;

use preclear_compiler::{Compiled, HEADER, Options};
use preclear_model::Finding;
use preclear_model::policy::Verdict;

use self::workloads::Workloads;
use crate::approval::{self, ApproveArgs, ImageArgs, RenewArgs};
use crate::compiling::Target;
use crate::failure::{Exit, Failure, Result};
use crate::generated::Plan;
use crate::inputs::{self, Input};
use crate::judging::Judge;
use crate::policies::PolicyArgs;
use crate::ui::{self, Format};
use crate::{locks, pinning};

const POLICY: &str = "policy";
const WORKLOADS: &str = "workloads";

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
    /// Keep the policy files that are no longer generated, as `compile --keep-stale` does
    #[arg(long)]
    keep_stale: bool,
    /// `json` prints the verdicts as `check` does, or what `approve` prints if that step fails
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    approve: ApproveArgs,
    #[command(flatten)]
    target: Target,
}

impl Args {
    /// Nothing reaches the output folder until every step has passed.
    pub(crate) fn run(self) -> Result {
        self.target.options()?;
        let policies = self.policy.load()?;
        let manifests = self.manifests()?;
        let images = self.images.with(&manifests)?;
        let approved = approval::approve(&policies, &images, &self.approve, &RenewArgs::default())?;
        if approved.exit() != Exit::Fine {
            return approved.print(self.format);
        }
        approved.explain();

        // Read back, so that the output rests on the sign-off just as that of `compile` does.
        let approvals = locks::required_approvals(&policies)?;
        let compiled = self.target.compile(&policies, &approvals)?;
        let plan =
            Plan::new(&self.output.join(POLICY), Compiled::all_files(&compiled)?, self.keep_stale)?;

        let options = pinning::Options { update: images.update, skip: images.skip.to_vec() };
        let pinned = pinning::pin(&manifests, &policies, &approvals, images.namespace, &options)?;
        if pinned.has_errors() {
            return Err(Failure::refused(pinned.findings));
        }
        let workloads = Workloads::new(&self.output.join(WORKLOADS), &pinned.files)?;

        let results: Vec<_> = pinned
            .files
            .iter()
            .map(|file| Input { source: file.result.clone(), ..file.input.clone() })
            .collect();
        let scope = inputs::scope(&results, images.namespace, &policies);
        let report =
            Judge::new(&policies, &approvals, &Options::default())?.inputs(&results, &scope)?;
        report.findings().for_each(ui::finding);
        if self.format == Format::Json {
            report.print_json()?;
        }
        ui::status(report.summary());
        if report.count(Verdict::Deny) > 0 {
            let output = self.output.display();
            return Err(Failure::refused([Finding::note(format!(
                "nothing was written to {output}"
            ))]));
        }

        plan.carry_out()?;
        workloads.write()?;
        let leftovers = self.target.leftover_steps(&plan, &policies);
        let (policy, workloads) = (self.target.apply_command(&plan), workloads.apply_command());
        ui::status(format_args!(
            "Wrote {}. Install with:\n  {policy}\n  {workloads}",
            self.output.display()
        ));
        leftovers.iter().for_each(ui::status);
        Ok(Exit::Fine)
    }

    fn manifests(&self) -> Result<Vec<Input>> {
        let outputs = ["", POLICY, WORKLOADS].map(|part| self.output.join(part));
        let mut manifests = self.images.manifests_outside(&outputs)?;
        // Copied among the workloads, an older compiled policy would be applied over the new one.
        manifests.retain(|input| !input.source.text().starts_with(HEADER));
        let unrendered: Vec<_> = manifests.iter().filter_map(Input::unrendered).collect();
        if unrendered.is_empty() { Ok(manifests) } else { Err(unrendered.into()) }
    }
}
