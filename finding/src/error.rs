//! How a job ends.

use std::fmt;

use crate::{Code, Finding};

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
pub struct Error {
    pub failure: Failure,
    /// At least one.
    pub findings: Vec<Finding>,
}

impl Error {
    pub fn new(failure: Failure, findings: impl IntoIterator<Item = Finding>) -> Self {
        Self {
            failure,
            findings: findings.into_iter().collect(),
        }
    }

    pub fn refused(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::new(Failure::Refused, findings)
    }

    pub fn unknown(findings: impl IntoIterator<Item = Finding>) -> Self {
        Self::new(Failure::Unknown, findings)
    }

    /// Bad input, for which a lower crate has these findings.
    pub fn invalid(code: Code, findings: impl IntoIterator<Item = Finding>) -> Self {
        let findings = findings.into_iter().map(|finding| finding.with_code(code));
        Self::new(Failure::Invalid, findings)
    }

    /// One error that reports all of these, or success if there are none.
    pub fn all(errors: impl IntoIterator<Item = impl Into<Self>>) -> Result<()> {
        let mut errors = errors.into_iter().map(Into::<Self>::into);
        let Some(mut merged) = errors.next() else {
            return Ok(());
        };
        for next in errors {
            merged.failure = merged.failure.min(next.failure);
            merged.findings.extend(next.findings);
        }
        Err(merged)
    }

    /// Every value, or else one error that reports every failure.
    pub fn collect<T>(
        results: impl IntoIterator<Item = Result<T, impl Into<Self>>>,
    ) -> Result<Vec<T>> {
        let (mut values, mut errors) = (Vec::new(), Vec::new());
        for result in results {
            match result {
                Ok(value) => values.push(value),
                Err(error) => errors.push(error),
            }
        }
        Self::all(errors).map(|()| values)
    }
}

/// A finding by itself is about bad input.
impl From<Finding> for Error {
    fn from(finding: Finding) -> Self {
        Self::new(Failure::Invalid, [finding])
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.findings.iter().map(ToString::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Error {}
