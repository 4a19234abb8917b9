//! Runs the user's own kubectl, kustomize, helm and cosign. No shell is ever involved.

use std::io::{self, ErrorKind, Read};
use std::process::{Command, Output};

use crate::words::printable;
use crate::{Code, Finding};

/// How much of a program's complaint is quoted.
const MOST_QUOTED: usize = 2_000;

/// Runs a program to its end, with this on its standard input. Its exit status is the caller's to
/// judge.
pub fn run(command: &mut Command, input: &[u8]) -> Result<Output, Finding> {
    let ran = prepare(command).stdin_bytes(input).stdout_capture().run();
    ran.map_err(|cause| cannot_run(command, &cause))
}

/// Runs a program while `read` takes what it prints. One that has more to print then is ended.
pub fn stream<T>(
    command: &mut Command,
    read: impl FnOnce(&mut dyn Read) -> T,
) -> Result<(T, Output), Finding> {
    let streamed = || {
        let (mut reader, writer) = io::pipe()?;
        let running = prepare(command).stdin_null().stdout_file(writer).start()?;
        let value = read(&mut reader);
        drop(reader);
        Ok((value, running.into_output()?))
    };
    streamed().map_err(|cause| cannot_run(command, &cause))
}

/// The end of what a program wrote to standard error, fit to be quoted.
pub fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr)
        .replace('\t', " ")
        .replace('\r', "");
    let text = text.trim();
    printable(&text[text.ceil_char_boundary(text.len().saturating_sub(MOST_QUOTED))..])
}

fn prepare(command: &Command) -> duct::Expression {
    // The other arguments are left out, since a key's URI may hold a PIN.
    let verb = command.get_args().next().unwrap_or_default();
    tracing::debug!("running {} {verb:?}", command.get_program().display());

    let mut program = duct::cmd(command.get_program(), command.get_args());
    if let Some(folder) = command.get_current_dir() {
        program = program.dir(folder);
    }
    for (name, value) in command.get_envs() {
        program = match value {
            Some(value) => program.env(name, value),
            None => program.env_remove(name),
        };
    }
    program.stderr_capture().unchecked()
}

fn cannot_run(command: &Command, cause: &io::Error) -> Finding {
    let program = command.get_program().display();
    if cause.kind() == ErrorKind::NotFound {
        Finding::error(Code::ToolMissing, format!("{program} is not installed"))
            .help(format!("put `{program}` on PATH"))
    } else {
        Finding::error(Code::ToolMissing, format!("cannot run {program}: {cause}"))
    }
}
