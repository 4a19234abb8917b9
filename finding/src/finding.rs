//! Something to tell the user about their input: what, where, and how to fix it.

use std::fmt;

use serde::ser::SerializeStruct;

use crate::{Code, Location};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

/// As JSON it has `code`, `severity`, `message`, `file`, `line` and `help`.
#[derive(Debug, Clone)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    /// The remedy, kept apart from the message.
    pub help: Option<String>,
    pub location: Option<Location>,
}

impl Finding {
    pub fn new(severity: Severity, code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity,
            message: message.into(),
            help: None,
            location: None,
        }
    }

    /// Something that fails the run.
    pub fn error(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Error, code, message)
    }

    /// Something that needs attention, and does not fail the run.
    pub fn warning(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, code, message)
    }

    /// Something that helps to read the result.
    pub fn note(code: Code, message: impl Into<String>) -> Self {
        Self::new(Severity::Note, code, message)
    }

    /// An error in some input. A caller that knows what the input was for narrows its code.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::error(Code::InvalidInput, message)
    }

    #[must_use]
    pub fn with_code(self, code: Code) -> Self {
        Self { code, ..self }
    }

    #[must_use]
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn level(&self) -> &'static str {
        match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
            Severity::Note => "note",
        }
    }

    #[must_use]
    pub fn at(mut self, location: Location) -> Self {
        self.location = Some(location);
        self
    }

    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// The message and the remedy, for where they cannot be kept apart.
    pub fn text(&self) -> String {
        let help = self.help.as_ref().map(|help| format!(" ({help})"));
        format!("{}{}", self.message, help.unwrap_or_default())
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(location) = &self.location {
            write!(f, "{location}: ")?;
        }
        f.write_str(&self.text())
    }
}

impl std::error::Error for Finding {}

impl serde::Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let location = self.location.as_ref();
        let mut fields = serializer.serialize_struct("Finding", 6)?;
        fields.serialize_field("code", &self.code)?;
        fields.serialize_field("severity", self.level())?;
        fields.serialize_field("message", &self.message)?;
        fields.serialize_field("file", &location.map(Location::file))?;
        fields.serialize_field("line", &location.map(Location::line))?;
        fields.serialize_field("help", &self.help)?;
        fields.end()
    }
}

/// Narrows the code of a result's error.
pub trait Coded<T> {
    fn coded(self, code: Code) -> Result<T, Finding>;
}

impl<T> Coded<T> for Result<T, Finding> {
    fn coded(self, code: Code) -> Result<T, Finding> {
        self.map_err(|finding| finding.with_code(code))
    }
}

/// The known name that a misspelt one most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    // The distance counts characters, so its bound must not count bytes.
    let length = |text: &str| text.chars().count();
    let distance = |name: &str| strsim::damerau_levenshtein(&typed, &name.to_lowercase());
    known
        .into_iter()
        .map(|name| (distance(name), name))
        .filter(|(distance, name)| *distance <= length(name).max(length(&typed)).div_ceil(3))
        .min()
        .map(|(_, name)| name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_is_not() {
        assert_eq!(
            nearest("signedby", ["images", "signedBy"]),
            Some("signedBy")
        );
        assert_eq!(nearest("ímages", ["images", "signedBy"]), Some("images"));
        assert_eq!(nearest("Ｄｅｐｌｏｙｍｅｎｔ", ["CronJob"]), None);
        assert_eq!(nearest("relase", ["release", "gate"]), Some("release"));
        assert_eq!(nearest("colour", ["images", "signedBy"]), None);
    }
}
