//! Something to tell the user about their input: what, where, and how to fix it.

use std::fmt;

use crate::Location;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Warning,
    Error,
}

#[derive(Debug, Clone)]
pub struct Finding {
    pub severity: Severity,
    pub message: String,
    /// The remedy, kept apart from the message.
    pub help: Option<String>,
    pub location: Option<Location>,
}

impl Finding {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            help: None,
            location: None,
        }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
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

/// The known name that a misspelt one most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    // The distance counts characters, so its bound must not count bytes.
    let length = |text: &str| text.chars().count();
    known
        .into_iter()
        .map(|name| {
            (
                strsim::damerau_levenshtein(&typed, &name.to_lowercase()),
                name,
            )
        })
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
