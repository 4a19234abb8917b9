//! `preclear schema`.

use preclear_engine::model::{policy, target};

use crate::exit::{Exit, Result};
use crate::ui;

/// Print the JSON Schema of a policy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  preclear schema > preclear.schema.json")]
pub(crate) struct Args {
    /// Print the schema of a Target instead
    #[arg(long)]
    target: bool,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        ui::json(&if self.target {
            target::json_schema()
        } else {
            policy::json_schema()
        })?;
        Ok(Exit::Fine)
    }
}
