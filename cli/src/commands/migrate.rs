//! `preclear migrate`.

use std::path::PathBuf;

use preclear_engine::Context;
use preclear_engine::approvals::migrate::{Options, migrate};
use preclear_engine::words::count;
use serde_json::json;

use crate::args::{KeyArgs, PolicyArgs};
use crate::exit::{Exit, Result};
use crate::ui::{self, Format};

/// Move a lock's entries into the policy's `approvals`, as one record each
#[derive(clap::Args)]
#[command(after_help = "Example:\n  preclear migrate --signing-key keys/gate.key")]
pub(crate) struct Args {
    /// Move only this lock. Each is moved with the key of the approver who signed it off
    #[arg(long, value_name = "FILE")]
    lock: Option<PathBuf>,
    #[command(flatten)]
    policy: PolicyArgs,
    #[command(flatten)]
    key: KeyArgs,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

impl Args {
    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let options = Options {
            lock: self.lock,
            signing: self.key.get(),
        };
        let report = migrate(&self.policy.load()?, &options, context)?;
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
