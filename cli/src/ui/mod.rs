//! Writing to the terminal. Results go to standard output, and everything else to standard error.

mod secrets;
mod snippet;

use std::fmt::Display;
use std::io::{ErrorKind, Write};

use preclear_model::Finding;
use serde::Serialize;

use self::snippet::render;
use crate::failure::Result;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Text,
    Json,
}

/// Writes bytes to standard output, unchanged. A reader that has gone away is no error, so the
/// exit code still gives the verdict.
pub(crate) fn output(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Finding::error(format!("cannot write the output: {error}")).into())
        }
        _ => Ok(()),
    }
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    let mut text = serde_json::to_vec_pretty(value).map_err(|it| Finding::error(it.to_string()))?;
    text.push(b'\n');
    output(text)
}

/// Says how the work is going, on standard error.
pub(crate) fn status(message: impl Display) {
    // There is nowhere left to report a failure to write to standard error.
    let _ = writeln!(anstream::stderr().lock(), "{message}");
}

pub(crate) fn finding(finding: &Finding) {
    status(format_args!("{}\n", render(finding, anstream::AutoStream::choice(&std::io::stderr()))));
}

/// A finding as annotated source, for standard output.
pub(crate) fn annotated(finding: &Finding) -> String {
    render(finding, anstream::AutoStream::choice(&std::io::stdout())) + "\n\n"
}

/// Text as one word of a shell command that the user may copy.
pub(crate) fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./@:=+,".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    format!("'{}'", printable(text).replace('\'', r"'\''"))
}

/// `1 image`, `2 images`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// Text from a file or a registry must not drive the terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
