//! The `preclear` command: all printing, progress and exit codes.

mod approval;
mod commands;
mod compiling;
mod failure;
mod files;
mod generated;
mod inputs;
mod judging;
mod library;
mod locks;
mod pinning;
mod policies;
mod ui;

use std::process::ExitCode;

use clap::Parser;

/// Verifies container images at build time, and compiles native Kubernetes admission policy.
#[derive(Parser)]
#[command(name = "preclear", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXIT_CODES: &str = "\
Exit codes:
  0  fine
  1  the policy or a signature says no
  2  bad usage or input
  3  could not find out (registry, network)";

fn main() -> ExitCode {
    let command = commands::Command::implied().unwrap_or_else(|| Cli::parse().command);
    let exit = command.run().unwrap_or_else(|failure| {
        failure.findings.iter().for_each(ui::finding);
        failure.exit
    });
    ExitCode::from(exit as u8)
}
