//! Runs the user's own kubectl, kustomize, helm and cosign, within limits. No shell is ever involved.

mod limits;
pub(crate) mod process;
mod running;

use std::io::{self, ErrorKind, Read};
use std::process::{Command, Output};

pub use self::limits::Limits;
use self::running::Running;
use crate::words::printable;
use crate::{Code, Confinement, Finding};

/// How much of a program's complaint is quoted.
const MOST_QUOTED: usize = 2_000;

/// Runs a program that renders files, or reads them, to its end. Its exit status is the caller's
/// to judge.
pub fn run(command: &mut Command, input: &[u8]) -> Result<Output, Finding> {
    run_within(Limits::RENDERER, command, input)
}

/// The same for any program.
pub fn run_within(limits: Limits, command: &mut Command, input: &[u8]) -> Result<Output, Finding> {
    let mut stdout = Vec::new();
    // Reading fails only past a limit, which `stream` reports.
    let (_, output) = stream(limits, command, input, |printed| {
        printed.read_to_end(&mut stdout)
    })?;
    Ok(Output { stdout, ..output })
}

/// Runs a program while `read` takes what it prints. One that has more to print then is ended.
pub fn stream<T>(
    limits: Limits,
    command: &mut Command,
    input: &[u8],
    read: impl FnOnce(&mut dyn Read) -> T,
) -> Result<(T, Output), Finding> {
    // The other arguments are left out, since a key's URI may hold a PIN.
    let verb = command.get_args().next().unwrap_or_default();
    tracing::debug!("running {} {verb:?}", command.get_program().display());

    let limits = limits.with_environment()?;
    let running = Running::start(command, input, limits);
    watch(running, limits, command, read)
}

/// As [`run`], for a program that takes orders from a repository's files. Only its start is
/// confined on our side, since holding it to its limits means reading `/proc`.
pub fn run_confined(
    command: &mut Command,
    confinement: &Confinement<'_>,
) -> Result<Output, Finding> {
    let limits = Limits::RENDERER.with_environment()?;
    let running = confinement.run(|| Running::start(command, &[], limits))?;
    let mut stdout = Vec::new();
    let (_, output) = watch(running, limits, command, |printed| {
        printed.read_to_end(&mut stdout)
    })?;
    Ok(Output { stdout, ..output })
}

fn watch<T>(
    running: io::Result<Running>,
    limits: Limits,
    command: &Command,
    read: impl FnOnce(&mut dyn Read) -> T,
) -> Result<(T, Output), Finding> {
    let mut running = running.map_err(|cause| cannot_run(command, &cause))?;
    let value = read(&mut running);
    match running.finish() {
        Ok(Ok(output)) => Ok((value, output)),
        Ok(Err(passed)) => Err(limits.passed(passed, &command.get_program().to_string_lossy())),
        Err(cause) => Err(cannot_run(command, &cause)),
    }
}

/// The end of what a program wrote to standard error, fit to be quoted.
pub fn complaint(stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr)
        .replace('\t', " ")
        .replace('\r', "");
    let text = text.trim();
    printable(&text[text.ceil_char_boundary(text.len().saturating_sub(MOST_QUOTED))..])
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

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::time::Duration;

    use super::*;

    const SMALL: Limits = Limits {
        time: Duration::from_secs(60),
        output: 1 << 20,
        memory: Some(64 << 20),
    };

    fn shell(limits: Limits, script: &str) -> Result<Output, Finding> {
        run_within(limits, Command::new("sh").args(["-c", script]), b"given")
    }

    #[test]
    fn a_program_within_its_limits_gives_both_streams_and_its_status() {
        let output = shell(SMALL, "cat; echo trouble >&2; exit 3").unwrap();
        assert_eq!(
            (&output.stdout[..], &output.stderr[..]),
            (&b"given"[..], &b"trouble\n"[..])
        );
        assert_eq!(output.status.code(), Some(3));
    }

    #[test]
    fn a_program_past_a_limit_is_ended_with_the_cause() {
        let brief = Limits {
            time: Duration::from_secs(1),
            ..SMALL
        };
        for (limits, script, cause) in [
            (brief, "exec >&- 2>&-; sleep 600", "did not end within 1 s"),
            (SMALL, "yes", "printed more than 1 MiB"),
            (SMALL, "yes >&2", "printed more than 1 MiB"),
            (
                SMALL,
                "head -c 200000000 /dev/zero | { tail; sleep 600; } | sleep 600",
                "took more than 64 MiB",
            ),
        ] {
            let error = shell(limits, script).unwrap_err();
            assert!(error.message.contains(cause), "{script}: {error}");
        }
    }

    #[test]
    fn what_a_program_started_is_ended_with_it() {
        let mut child = String::new();
        let brief = Limits {
            time: Duration::from_secs(2),
            ..SMALL
        };
        let mut command = Command::new("sh");
        command.args(["-c", "sleep 600 & echo $!; wait"]);
        stream(brief, &mut command, b"", |printed| {
            printed.read_to_string(&mut child)
        })
        .unwrap_err();
        let status = format!("/proc/{}/status", child.trim().parse::<u32>().unwrap());
        let has_ended = (0..600).any(|_| {
            std::thread::sleep(Duration::from_millis(50));
            !std::fs::read_to_string(&status).is_ok_and(|text| !text.contains("zombie"))
        });
        assert!(has_ended);
    }
}
