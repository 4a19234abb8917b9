//! `preclear test`.

use std::path::PathBuf;

use preclear_engine::Context;
use preclear_engine::authoring::cases::{self, Outcome, UnreachedRule};
use preclear_engine::words::count;
use serde_json::{Value, json};

use crate::args::PolicyArgs;
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Run a policy's own cases through the CEL that it compiles to
#[derive(clap::Args)]
#[command(after_help = "Examples:
  preclear test
  preclear test -p policies/ tests/ --format json")]
pub(crate) struct Args {
    /// Run the ImagePolicyTest documents in these files or folders. Without any, those beside the policy are run
    #[arg(value_name = "CASES")]
    cases: Vec<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let report = cases::run(&self.policy.policies, &self.cases, context)?;
        let failed: Vec<_> = report.outcomes.iter().filter(|it| !it.passed).collect();
        if self.format == Format::Json {
            let unreached = report.unreached.iter().map(|UnreachedRule { policy, rule, location, .. }| {
                json!({"policy": policy, "rule": rule, "file": location.file(), "line": location.line()})
            });
            let unreached: Value = unreached.collect();
            ui::json(&json!({"version": 1, "results": report.outcomes, "unreached": unreached}))?;
        } else {
            let failures = failed.iter().copied().map(Outcome::failure);
            for finding in failures.chain(report.unreached.iter().map(UnreachedRule::warning)) {
                ui::output(ui::annotated(&finding))?;
            }
            let total = report.outcomes.len();
            let coverage = match report.unreached.len() {
                0 => "Every rule was reached.".into(),
                rules => format!("No case reached {}.", count(rules, "rule")),
            };
            ui::output(format!(
                "{}: {} passed, {} failed. {coverage}\n",
                count(total, "case"),
                total - failed.len(),
                failed.len(),
            ))?;
        }
        Ok(Exit::refused_if(!failed.is_empty()))
    }
}
