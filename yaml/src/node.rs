//! One value of a document, with its place in the source.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value as Json;

use super::scalar::{self, Type};
use crate::{Location, Source};

/// A scalar, list or mapping. An alias is the node that it names, place included.
#[derive(Clone)]
pub struct Node {
    source: Arc<Source>,
    // Narrow, because a cluster dump is one document with millions of nodes.
    start: u32,
    end: u32,
    value: Value,
}

#[derive(Clone)]
pub(super) enum Value {
    /// A scalar whose text is its span.
    Bare(Type),
    /// A string whose text is its span without the quotes.
    Quoted,
    /// A scalar that was unescaped or folded.
    Decoded(Type, Arc<str>),
    List(Arc<[Node]>),
    Mapping(Arc<[(Node, Node)]>),
}

impl Node {
    pub(super) fn new(source: &Arc<Source>, span: Range<usize>, value: Value) -> Self {
        // The stream refuses a source whose offsets would not fit.
        Self {
            source: Arc::clone(source),
            start: span.start as u32,
            end: span.end as u32,
            value,
        }
    }

    /// Bytes of [`Source::text`]. A scalar's span has its quotes, but not its anchor or tag.
    pub fn span(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn location(&self) -> Location {
        self.source.at(self.span())
    }

    /// The value of a key, if this is a mapping that has it.
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.entries()?
            .iter()
            .find(|(name, _)| name.text() == Some(key))
            .map(|(_, value)| value)
    }

    /// The value at the end of some keys, which are joined by dots.
    pub fn at(&self, keys: &str) -> Option<&Node> {
        keys.split('.').try_fold(self, Self::get)
    }

    /// The text of a string. `1.10` and `yes` are not strings.
    pub fn as_str(&self) -> Option<&str> {
        self.text_of(Type::String)
    }

    /// The text of any scalar but null, as written.
    pub fn text(&self) -> Option<&str> {
        self.scalar()
            .filter(|(kind, _)| *kind != Type::Null)
            .map(|(_, text)| text)
    }

    pub fn as_bool(&self) -> Option<bool> {
        scalar::boolean(self.text_of(Type::Bool)?)
    }

    pub fn as_i64(&self) -> Option<i64> {
        scalar::number(self.text_of(Type::Number)?)?.as_i64()
    }

    pub fn is_null(&self) -> bool {
        self.text_of(Type::Null).is_some()
    }

    pub fn items(&self) -> Option<&[Node]> {
        match &self.value {
            Value::List(items) => Some(items),
            _ => None,
        }
    }

    /// Keys and values, with merges resolved. Each key has a distinct [`text`](Self::text).
    pub fn entries(&self) -> Option<&[(Node, Node)]> {
        match &self.value {
            Value::Mapping(entries) => Some(entries),
            _ => None,
        }
    }

    /// What this is, for a message: "a list", "a number".
    pub fn describe(&self) -> &'static str {
        match self.scalar() {
            Some((Type::Null, _)) => "null",
            Some((Type::Bool, _)) => "a boolean",
            Some((Type::Number, _)) => "a number",
            Some((Type::String, _)) => "a string",
            None if self.items().is_some() => "a list",
            None => "a mapping",
        }
    }

    /// What kubectl would send. It cannot send `.inf` and `.nan`, which become null.
    pub fn to_json(&self) -> Json {
        if let Some(items) = self.items() {
            return items.iter().map(Self::to_json).collect();
        }
        if let Some(entries) = self.entries() {
            let name = |key: &Node| match key.to_json() {
                Json::String(name) => name,
                other => other.to_string(),
            };
            let entry = |(key, value): &(Node, Node)| (name(key), value.to_json());
            return entries.iter().map(entry).collect();
        }
        match self.scalar() {
            Some((Type::String, text)) => text.into(),
            Some((Type::Bool, text)) => scalar::boolean(text).into(),
            Some((Type::Number, text)) => scalar::number(text).unwrap_or_default(),
            _ => Json::Null,
        }
    }

    fn text_of(&self, wanted: Type) -> Option<&str> {
        self.scalar()
            .filter(|(kind, _)| *kind == wanted)
            .map(|(_, text)| text)
    }

    fn scalar(&self) -> Option<(Type, &str)> {
        let Range { start, end } = self.span();
        match &self.value {
            Value::Bare(kind) => Some((*kind, &self.source.text()[start..end])),
            Value::Quoted => Some((Type::String, &self.source.text()[start + 1..end - 1])),
            Value::Decoded(kind, text) => Some((*kind, text)),
            Value::List(_) | Value::Mapping(_) => None,
        }
    }
}

impl fmt::Debug for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.describe(), self.location())
    }
}
