//! The `preclear` command: flags in, a job of the engine, its report printed, an exit code out.

mod args;
mod commands;
mod exit;
mod help;
mod ui;

use std::io::IsTerminal;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser};
use etcetera::BaseStrategy;
use preclear_engine::Context;

use crate::commands::Command;
use crate::exit::Exit;

/// Verifies container images at build time, and compiles native Kubernetes admission policy.
#[derive(Parser)]
#[command(name = "preclear", version, after_help = AFTER_HELP)]
struct Cli {
    /// Show requests, files and decisions on standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
`preclear COMMAND --help` gives a command's flags and examples.

Exit codes:
  0  fine
  1  the policy or a signature says no
  2  bad usage or input
  3  could not find out (registry, cluster, network)";

fn main() -> ExitCode {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    // Kustomize starts an exec function with no arguments, and with its input on a pipe.
    if arguments.len() == 1 && !std::io::stdin().is_terminal() {
        arguments.push("krm".into());
    }
    let matches = help::with_groups(Cli::command()).get_matches_from(arguments);
    let Cli { verbose, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    if verbose {
        ui::show_details();
    }
    // Without the handler a signal still ends the run, and only leaves its programs behind.
    let _ = preclear_engine::clean_up_on_signal();
    let terminal = ui::Terminal::default();
    let folders = etcetera::choose_base_strategy().ok();
    let cache = folders.map(|folders| folders.cache_dir().join("preclear"));
    let context = Context {
        now: jiff::Timestamp::now(),
        cache: cache.as_deref(),
        progress: &terminal,
    };
    let exit = command.run(&context).unwrap_or_else(|error| {
        error.findings.iter().for_each(ui::finding);
        ui::errors_for_machines(&error.findings, &matches);
        Exit::from(error.failure)
    });
    ExitCode::from(exit as u8)
}
