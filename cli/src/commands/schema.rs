//! `preclear schema`.

use preclear_engine::model::policy::json_schema;

use crate::exit::{Exit, Result};
use crate::ui;

/// Print the JSON Schema of a policy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  preclear schema > preclear.schema.json")]
pub(crate) struct Args;

impl Args {
    pub(crate) fn run(self) -> Result {
        ui::json(&json_schema())?;
        Ok(Exit::Fine)
    }
}
