//! How a job ends.

use std::fmt;

use preclear_model::Finding;

use crate::{Code, Diagnostic};

/// The result of a job.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of "no" a job ended with. They are in order of precedence: where a run has several, a
/// definite refusal counts first, since trying again would not help.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Failure {
    /// The policy or a signature says no.
    Refused,
    /// The arguments or the input are wrong.
    Invalid,
    /// A registry, a cluster or the network gave no answer.
    Unknown,
}

/// Why a job could not be done, with everything that was found wrong.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Error {
    /// The kind of failure.
    pub failure: Failure,
    /// At least one.
    pub diagnostics: Vec<Diagnostic>,
}

impl Error {
    /// A failure of this kind, for these reasons.
    pub fn new(failure: Failure, diagnostics: impl IntoIterator<Item = Diagnostic>) -> Self {
        Self {
            failure,
            diagnostics: diagnostics.into_iter().collect(),
        }
    }

    pub(crate) fn refused(diagnostics: impl IntoIterator<Item = Diagnostic>) -> Self {
        Self::new(Failure::Refused, diagnostics)
    }

    pub(crate) fn unknown(diagnostics: impl IntoIterator<Item = Diagnostic>) -> Self {
        Self::new(Failure::Unknown, diagnostics)
    }

    /// Bad input, for which a lower crate has these findings.
    pub(crate) fn invalid(code: Code, findings: impl IntoIterator<Item = Finding>) -> Self {
        let diagnostics = findings
            .into_iter()
            .map(|finding| Diagnostic::new(code, finding));
        Self::new(Failure::Invalid, diagnostics)
    }

    /// One error that reports all of these, or success if there are none.
    pub(crate) fn all(errors: impl IntoIterator<Item = impl Into<Self>>) -> Result<()> {
        let merged = errors
            .into_iter()
            .map(Into::into)
            .reduce(|mut merged: Self, next| {
                merged.failure = merged.failure.min(next.failure);
                merged.diagnostics.extend(next.diagnostics);
                merged
            });
        merged.map_or(Ok(()), Err)
    }
}

/// A diagnostic by itself is about bad input.
impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::new(Failure::Invalid, [diagnostic])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.diagnostics.iter().map(ToString::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}
