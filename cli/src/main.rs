//! The `preclear` command: flags in, a job of the engine, its report printed, an exit code out.

mod args;
mod commands;
mod exit;
mod ui;

use std::process::ExitCode;

use clap::Parser;
use preclear_engine::{Code, Context, Finding};

use crate::commands::Command;
use crate::exit::Exit;

/// Verifies container images at build time, and compiles native Kubernetes admission policy.
#[derive(Parser)]
#[command(name = "preclear", version, after_help = EXIT_CODES)]
struct Cli {
    /// Show requests, files and decisions on standard error
    #[arg(short, long, global = true)]
    verbose: bool,
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "\
Exit codes:
  0  fine
  1  the policy or a signature says no
  2  bad usage or input
  3  could not find out (registry, cluster, network)";

fn main() -> ExitCode {
    let Cli { verbose, command } = match Command::implied() {
        Some(command) => Cli {
            verbose: false,
            command,
        },
        None => Cli::try_parse().unwrap_or_else(|error| exit_on_usage(&error)),
    };
    if verbose {
        ui::show_details();
    }
    let terminal = ui::Terminal::default();
    let context = Context::at(jiff::Timestamp::now()).reporting_to(&terminal);
    let exit = command.run(&context).unwrap_or_else(|error| {
        error.findings.iter().for_each(ui::finding);
        ui::errors_for_machines(&error.findings);
        Exit::from(error.failure)
    });
    ExitCode::from(exit as u8)
}

fn exit_on_usage(error: &clap::Error) -> ! {
    if error.use_stderr() {
        let text = error.render().to_string();
        let message = text
            .split("\n\n")
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        ui::errors_for_machines(&[Finding::error(Code::InvalidUsage, message)]);
    }
    error.exit()
}
