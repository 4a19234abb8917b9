//! `preclear migrate`.

use preclear_engine::Context;
use preclear_engine::approvals::migrate::migrate;
use preclear_engine::words::count;
use serde_json::json;

use crate::args::{KeyArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Move the entries of an earlier release's lock into records
#[derive(clap::Args)]
#[command(after_help = "Example:\n  preclear migrate --signing-key keys/gate.key")]
pub(crate) struct Args {
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    key: KeyArgs,
    /// Print the result in this format
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let report = migrate(&self.policy.load()?, &self.key.get(), context)?;
        match self.format {
            Format::Json => {
                ui::json(&json!({"version": 1, "moved": report.moved, "written": report.written}))?
            }
            Format::Text if report.moved == 0 => ui::status("No lock has an entry to move."),
            Format::Text => {
                ui::status(format_args!(
                    "Moved {} into records. Changed {}.",
                    count(report.moved, "entry"),
                    report.written.join(", ")
                ));
            }
        }
        Ok(Exit::Fine)
    }
}
