//! Runs the user's own kubectl, kustomize, helm and cosign. No shell is ever involved.

use std::io::{ErrorKind, Write};
use std::process::{Child, Command, Output, Stdio};
use std::time::Instant;

use crate::words::printable;
use crate::{Code, Finding};

/// How much of a program's complaint is quoted.
const MOST_QUOTED: usize = 2_000;

/// Starts a program with all three of its streams piped.
pub fn spawn(command: &mut Command) -> Result<Child, Finding> {
    let program = program(command);
    // The arguments are left out, since a key's URI may hold a PIN.
    tracing::debug!(
        "running {program} {:?}",
        command.get_args().next().unwrap_or_default()
    );
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            Finding::error(Code::ToolMissing, format!("{program} is not installed"))
                .help(format!("put `{program}` on PATH"))
        }
        _ => Finding::error(Code::ToolMissing, format!("cannot run {program}: {error}")),
    })
}

/// Runs a program to its end, with this on its standard input. Its exit status is the caller's to
/// judge.
pub fn run(command: &mut Command, input: &[u8]) -> Result<Output, Finding> {
    let started = Instant::now();
    let mut child = spawn(command)?;
    let stdin = child.stdin.take();
    let output = std::thread::scope(|scope| {
        // A program that stops reading early says why in its exit status.
        scope.spawn(move || stdin.map(|mut stdin| stdin.write_all(input)));
        child.wait_with_output()
    });
    let program = program(command);
    let output = output.map_err(|error| {
        Finding::error(
            Code::ToolFailed,
            format!("cannot wait for {program}: {error}"),
        )
    })?;
    tracing::debug!(
        "{program} ended with {} after {:.0?}",
        output.status,
        started.elapsed()
    );
    Ok(output)
}

/// The end of what a program wrote to standard error, fit to be quoted.
pub fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr)
        .replace('\t', " ")
        .replace('\r', "");
    let text = text.trim();
    printable(&text[text.ceil_char_boundary(text.len().saturating_sub(MOST_QUOTED))..])
}

fn program(command: &Command) -> String {
    command.get_program().to_string_lossy().into_owned()
}
