//! Writing to the terminal. Results go to standard output, and everything else to standard error.

pub(crate) mod approvals;
pub(crate) mod github;

pub(crate) mod sarif;
mod secrets;
mod snippet;
mod terminal;
pub(crate) mod uses;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::sync::Mutex;

use anstream::AutoStream;
use preclear_engine::words::printable;
use preclear_engine::{Code, Finding};
use serde::Serialize;
use serde_json::json;

use self::snippet::render;
pub(crate) use self::terminal::{Terminal, show_details};
use crate::exit::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// For a result that may become a comment on a pull request, or a report.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum ReportFormat {
    #[default]
    Text,
    Markdown,
    Json,
}

/// Writes bytes to standard output, unchanged. A reader that has gone away is no error, so the
/// exit code still gives the verdict.
pub(crate) fn output(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(bytes.as_ref())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Finding::error(Code::FileError, format!("cannot write the output: {error}")).into())
        }
        _ => Ok(()),
    }
}

/// Each stays one line, whatever a manifest or an attestation has put in it.
pub(crate) fn lines(lines: &[String]) -> Result<()> {
    let flat = |line: &String| printable(&line.replace('\n', " ")) + "\n";
    output(lines.iter().map(flat).collect::<String>())
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    let text = serde_json::to_vec_pretty(value);
    let mut text = text.map_err(|error| Finding::error(Code::Internal, error.to_string()))?;
    text.push(b'\n');
    output(text)
}

/// A job's report as JSON, with the version of that format.
pub(crate) fn report(report: &impl Serialize) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<T> {
        version: u8,
        #[serde(flatten)]
        report: T,
    }
    json(&Versioned { version: 1, report })
}

/// Says how the work is going, on standard error.
pub(crate) fn status(message: impl Display) {
    to_standard_error(&printable(&message.to_string()));
}

/// The steps of `build` may each find the same thing, and it is said once.
pub(crate) fn finding(finding: &Finding) {
    static SAID: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if SAID
        .lock()
        .is_ok_and(|mut said| !said.insert(finding.to_string()))
    {
        return;
    }
    finding_again(finding);
}

/// Says it even if it has been said, as of another cluster.
pub(crate) fn finding_again(finding: &Finding) {
    to_standard_error(&(render(finding, AutoStream::choice(&std::io::stderr())) + "\n"));
}

fn to_standard_error(text: &str) {
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(anstream::stderr().lock(), "{text}");
}

/// A finding as annotated source, for standard output.
pub(crate) fn annotated(finding: &Finding) -> String {
    render(finding, AutoStream::choice(&std::io::stdout())) + "\n\n"
}

/// Gives a program that reads standard output the errors of a failed run, in the format that it
/// asked for.
pub(crate) fn errors_for_machines(errors: &[Finding], arguments: &clap::ArgMatches) {
    let values = arguments
        .subcommand()
        .and_then(|(_, own)| own.try_get_raw("format").ok()?);
    // The run has failed already, and standard error has said why.
    let _ = match values.and_then(|mut values| values.next()?.to_str()) {
        Some("json") => json(&json!({"version": 1, "errors": errors})),
        Some("sarif") => json(&sarif::log(errors.iter(), sarif::Run::Failed)),
        Some("github") => output(errors.iter().map(github::annotation).collect::<String>()),
        _ => Ok(()),
    };
}
