//! `preclear prune`.

use std::path::PathBuf;

use preclear_engine::Context;
use preclear_engine::prune::{Options, Used, prune};
use preclear_engine::words::{count, printable};
use serde_json::{Value, json};

use crate::args::{ExcludeArg, PolicyArgs, SigningArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Remove old approvals from the locks, and sign them off again
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true).multiple(true))]
#[command(after_help = "Example:
  kubectl get ns,pods,deploy,rs,rc,sts,ds,jobs,cronjobs -A -o json > live.json
  preclear prune manifests/ live.json --keep 10 --keep-days 90 --signing-key cosign.key")]
pub(crate) struct Args {
    /// Manifests or cluster dumps. Whatever they use is kept
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    exclude: ExcludeArg,
    /// Keep the last N digests of each repository
    #[arg(long, value_name = "N", group = "what")]
    keep: Option<usize>,
    /// Keep whatever was approved in the last T days
    #[arg(long, value_name = "T", group = "what")]
    keep_days: Option<u16>,
    /// Remove every entry of a policy that no longer exists
    #[arg(long, value_name = "NAME", group = "what")]
    drop_policy: Vec<String>,
    /// Prune only this lock
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    /// List what would be removed, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    signing: SigningArgs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let mut options = Options::default();
        options.keep = self.keep;
        options.keep_days = self.keep_days;
        options.drop_policies = self.drop_policy;
        options.lock = self.lock;
        options.dry_run = self.dry_run;
        options.signing = self.signing.get();

        let policies = self.policy.load()?;
        let used = Used::read(&self.inputs, &self.exclude.get()?, &policies, context)?;
        let report = prune(&policies, &used, &options, context)?;

        let removed = report.removed.iter();
        if self.format == Format::Json {
            let removed: Value =
                removed.map(|(lock, entry)| json!({"lock": lock, "entry": entry})).collect();
            ui::json(&json!({"version": 1, "removed": removed, "written": report.written}))?;
        } else {
            let lines: String =
                removed.map(|(lock, entry)| format!("{lock}: {}\n", entry.image())).collect();
            ui::output(printable(&lines))?;
            let did = if self.dry_run { "Would remove" } else { "Removed" };
            ui::status(format_args!("{did} {}.", count(report.removed.len(), "entry")));
        }
        Ok(Exit::Fine)
    }
}
