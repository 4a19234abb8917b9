//! A value inside an image's config or an attestation. It is known only at approval, so what is
//! done with it is written down as CEL.

use serde_json::Number;

use super::truth::Truth;
use crate::formula::{Atom, Document, Formula};
use crate::glob::{has_wildcard, wildcard_regex};

const RESERVED: &str = "as break const continue else false for function if import in let loop \
    namespace null package return true var void while";

#[derive(Clone, PartialEq)]
pub(crate) struct Data {
    pub document: Document,
    pub cel: String,
    /// CEL that holds if the value is there and is not null.
    guards: Vec<String>,
}

impl Data {
    pub(crate) fn new(document: Document, cel: impl Into<String>) -> Self {
        Self {
            document,
            cel: cel.into(),
            guards: Vec::new(),
        }
    }

    /// Another value that is computed from the same document.
    pub(crate) fn derived(&self, cel: String) -> Self {
        Self::new(self.document.clone(), cel)
    }

    pub(crate) fn field(&self, name: &str) -> Self {
        let parent = &self.cel;
        if is_identifier(name) {
            return self.step(format!("{parent}.{name}"), format!("has({parent}.{name})"));
        }
        let key = quoted(name);
        self.step(format!("{parent}[{key}]"), format!("{key} in {parent}"))
    }

    pub(crate) fn index(&self, index: usize) -> Self {
        let list = &self.cel;
        let is_there = format!("size({list}) > {index}");
        self.step(format!("{list}[{index}]"), is_there)
    }

    fn step(&self, cel: String, is_there: String) -> Self {
        let mut inner = self.clone();
        inner.guards.push(format!("{is_there} && {cel} != null"));
        inner.cel = cel;
        inner
    }

    pub(crate) fn is_there(&self) -> Formula {
        if self.guards.is_empty() {
            Formula::TRUE
        } else {
            self.condition(self.guards.join(" && "))
        }
    }

    pub(crate) fn condition(&self, cel: String) -> Formula {
        Atom::Condition(self.document.clone(), cel).into()
    }

    /// Takes the value itself for a condition.
    pub(crate) fn truth(&self) -> Truth {
        self.either(self.cel.clone(), format!("!{}", self.cel))
    }

    fn either(&self, holds: String, fails: String) -> Truth {
        Truth {
            holds: self.condition(holds),
            fails: self.condition(fails),
        }
    }

    // Kyverno converts between types where CEL does not. So both outcomes of each comparison below
    // are written to be false, or an error, on a value of another type: never true.

    pub(crate) fn matches_any(&self, globs: &[String]) -> Truth {
        let cel = &self.cel;
        let choices: Vec<_> = globs.iter().map(|glob| wildcard_regex(glob)).collect();
        let regex = format!("^(?s:{})$", choices.join("|"));
        let matches = format!("{cel}.matches({})", quoted(&regex));
        let texts: Vec<_> = globs.iter().map(|glob| quoted(glob)).collect();
        let holds = match texts.as_slice() {
            [] => return false.into(),
            _ if globs.iter().any(|glob| has_wildcard(glob)) => matches.clone(),
            [text] => format!("{cel} == {text}"),
            _ => format!("{cel} in [{}]", texts.join(", ")),
        };
        self.either(holds, format!("!{matches}"))
    }

    /// A comparison, given as the text that follows the value when it holds, and when it fails.
    pub(crate) fn compared(&self, holds: String, fails: String) -> Truth {
        let cel = &self.cel;
        self.either(format!("{cel} {holds}"), format!("{cel} {fails}"))
    }

    pub(crate) fn equals_number(&self, number: &Number) -> Truth {
        let cel = &self.cel;
        let differs = format!("({cel} < {number} || {cel} > {number})");
        self.either(format!("{cel} == {number}"), differs)
    }
}

pub(crate) fn is_identifier(name: &str) -> bool {
    regex::regex!("^[A-Za-z_][A-Za-z0-9_]*$").is_match(name)
        && !RESERVED.split_whitespace().any(|word| word == name)
}

/// A CEL string literal, all in printable ASCII.
pub(crate) fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\'' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("'{}'", escaped.collect::<String>())
}
