//! `preclear prune`.

use std::path::PathBuf;

use preclear_engine::Context;
use preclear_engine::cluster::Cluster;
use preclear_engine::release::prune::{Options, Used, prune};
use preclear_engine::words::{count, printable};
use serde_json::{Value, json};

use crate::args::{ExcludeArg, KeyArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Remove the old approvals that nothing uses
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear prune --live --context eu --context us
  preclear prune manifests/ --keep 10 --keep-days 90")]
pub(crate) struct Args {
    /// Keep whatever these manifests or cluster dumps use, as well as what the Targets use
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    exclude: ExcludeArg,
    /// Also keep what a live cluster uses, which is read through kubectl
    #[arg(long)]
    live: bool,
    /// Read this context of the kubeconfig instead of the current one. Repeat it for more
    #[arg(long = "context", value_name = "NAME", requires = "live")]
    contexts: Vec<String>,
    /// Keep the last N digests of each repository. Without it, the policy's `retention` decides
    #[arg(long, value_name = "N")]
    keep: Option<u32>,
    /// Keep whatever was approved in the last T days
    #[arg(long, value_name = "T")]
    keep_days: Option<u16>,
    /// Remove every approval of this policy, which no longer exists
    #[arg(long, value_name = "NAME")]
    drop_policy: Vec<String>,

    /// List what would be removed, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    key: KeyArgs,

    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = Options {
            keep: self.keep,
            keep_days: self.keep_days,
            drop_policies: self.drop_policy,

            dry_run: self.dry_run,
            signing: self.key.get(),
        };

        let project = self.policy.load()?;
        let mut used = Used::read(&self.inputs, &self.exclude.get()?, &project)?;
        if self.live {
            for cluster in Cluster::each(&self.contexts) {
                used.add_cluster(&cluster, &project)?;
            }
        }
        let report = prune(&project, &used, &options, context)?;

        let removed = report.removed.iter();
        if self.format == Format::Json {
            let removed: Value = removed
                .map(|(file, entry)| json!({"lock": file, "entry": entry}))
                .collect();
            ui::json(&json!({"version": 1, "removed": removed, "written": report.written}))?;
        } else {
            let lines: String = removed
                .map(|(file, entry)| format!("{file}: {}\n", entry.image()))
                .collect();
            ui::output(printable(&lines))?;
            let did = if self.dry_run {
                "Would remove"
            } else {
                "Removed"
            };
            ui::status(format_args!(
                "{did} {}.",
                count(report.removed.len(), "approval")
            ));
        }
        Ok(Exit::Fine)
    }
}
