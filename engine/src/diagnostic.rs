//! A finding with its stable code. Everything that the engine tells the user is one of these.

use std::fmt;
use std::ops::Deref;

use preclear_model::{Finding, Location, Severity};
use serde::ser::SerializeStruct;

use crate::Code;

/// What is wrong or worth knowing, where, and how to mend it. It dereferences to its [`Finding`].
///
/// As JSON it has `code`, `severity`, `message`, `file`, `line` and `help`.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The kind of finding, for scripts.
    pub code: Code,
    /// The words and the place, for people.
    pub finding: Finding,
}

impl Diagnostic {
    /// Gives a finding of one of the lower crates its code.
    pub fn new(code: Code, finding: Finding) -> Self {
        Self { code, finding }
    }

    /// Something that fails the run.
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Finding::error(message))
    }

    /// Something that needs attention, and does not fail the run.
    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Finding::warning(message))
    }

    /// Something that helps to read the result.
    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(code, Finding::note(message))
    }

    /// Sets the place in a file.
    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.finding.location = Some(location);
        self
    }

    /// Sets the remedy.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.finding.help = Some(help.into());
        self
    }

    /// The same finding, made graver or milder.
    #[must_use]
    pub fn with_severity(mut self, severity: Severity) -> Self {
        self.finding.severity = severity;
        self
    }

    /// Whether it fails the run.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    /// `error`, `warning` or `note`.
    pub fn level(&self) -> &'static str {
        match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }
}

impl Deref for Diagnostic {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.finding.fmt(f)
    }
}

impl serde::Serialize for Diagnostic {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let location = self.location.as_ref();
        let mut fields = serializer.serialize_struct("Diagnostic", 6)?;
        fields.serialize_field("code", &self.code)?;
        fields.serialize_field("severity", self.level())?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("file", &location.map(Location::file))?;
        fields.serialize_field("line", &location.map(Location::line))?;
        fields.serialize_field("help", &self.finding.help)?;
        fields.end()
    }
}

/// Gives the error of a lower crate's result its code.
pub(crate) trait Coded<T> {
    fn coded(self, code: Code) -> Result<T, Diagnostic>;
}

impl<T> Coded<T> for Result<T, Finding> {
    fn coded(self, code: Code) -> Result<T, Diagnostic> {
        self.map_err(|finding| Diagnostic::new(code, finding))
    }
}
