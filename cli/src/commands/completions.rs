//! `preclear completions`.

use clap::CommandFactory;

use crate::exit::{Exit, Result};
use crate::{Cli, ui};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(preclear completions bash)")]
pub(crate) struct Args {
    /// Print the script for this shell
    shell: clap_complete::Shell,
}

impl Args {
    pub(crate) fn run(self) -> Result {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "preclear", &mut script);
        ui::output(script)?;
        Ok(Exit::Fine)
    }
}
