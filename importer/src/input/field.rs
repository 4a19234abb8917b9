//! A cursor over another tool's document. A value of the wrong type is recorded and read as absent.

use std::collections::BTreeMap;

use preclear_model::policy::predicate;
use preclear_model::shape::not_one_of;
use preclear_model::yaml::Node;
use preclear_model::{Finding, Location};

use super::Input;

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    node: Option<&'a Node>,
    /// Where notes point: the field's key, or the nearest thing that exists.
    mark: &'a Node,
    input: &'a Input,
}

impl<'a> Field<'a> {
    pub(crate) fn root(node: &'a Node, input: &'a Input) -> Self {
        let blank = Self {
            node: None,
            mark: node,
            input,
        };
        blank.holding(node, node)
    }

    pub(crate) fn input(self) -> &'a Input {
        self.input
    }

    /// A field that is not there, whose notes point here.
    pub(crate) fn absent(self) -> Self {
        Self { node: None, ..self }
    }

    fn holding(self, mark: &'a Node, node: &'a Node) -> Self {
        let first = mark.entries().and_then(<[_]>::first);
        let mark = first.map_or(mark, |(key, _)| key);
        Self {
            node: Some(node).filter(|node| !node.is_null()),
            mark,
            ..self
        }
    }

    pub(crate) fn location(self) -> Location {
        self.mark.location()
    }

    /// Records that the source's own tool would not accept this.
    pub(crate) fn malformed(self, finding: Finding) {
        self.input.malformed(finding.at(self.location()));
    }

    fn typed<T>(self, wanted: &str, read: impl FnOnce(&'a Node) -> Option<T>) -> Option<T> {
        let node = self.node?;
        let value = read(node);
        if value.is_none() {
            let message = format!("expected {wanted}, not {}", node.describe());
            self.invalid(message);
        }
        value
    }

    /// As in Go, an empty string or list is the same as none.
    pub(crate) fn is_set(self) -> bool {
        self.node.is_some_and(|node| {
            node.text() != Some("") && node.items().is_none_or(|items| !items.is_empty())
        })
    }

    /// Go writes an unset struct as `{}`, so a policy read from a cluster has many.
    pub(crate) fn says_something(self) -> bool {
        if self.is_mapping() {
            self.entries().any(|(_, field)| field.says_something())
        } else {
            self.is_set()
        }
    }

    pub(crate) fn if_set(self) -> Option<Self> {
        self.is_set().then_some(self)
    }

    pub(crate) fn or(self, other: Self) -> Self {
        self.if_set().unwrap_or(other)
    }

    #[must_use]
    pub(crate) fn required(self, name: &str) -> Self {
        let field = self.get(name);
        if !field.is_set() {
            field.invalid(format!("`{name}` is missing or empty"));
        }
        field
    }

    /// Records a mistake that the source's own tool would not accept either.
    pub(crate) fn invalid(self, message: impl Into<String>) {
        self.malformed(Finding::invalid(message));
    }

    pub(crate) fn is_mapping(self) -> bool {
        self.node.is_some_and(|node| node.entries().is_some())
    }

    pub(crate) fn entries(self) -> impl Iterator<Item = (&'a str, Self)> {
        let entries = self.typed("a mapping", Node::entries).unwrap_or_default();
        let entries = entries.iter();
        entries.map(move |(key, value)| (key.text().unwrap_or_default(), self.holding(key, value)))
    }

    pub(crate) fn get(self, name: &str) -> Self {
        let found = self.entries().find(|(key, _)| *key == name);
        found.map_or(self.absent(), |(_, field)| field)
    }

    /// The entries that say something, and whose names are not among these words.
    pub(crate) fn unknown(self, known: &str) -> impl Iterator<Item = (&'a str, Self)> {
        let is_known = move |name| known.split_whitespace().any(|word| word == name);
        self.entries()
            .filter(move |(name, field)| field.says_something() && !is_known(*name))
    }

    /// The field at a path such as `metadata.name`.
    pub(crate) fn at(self, path: &str) -> Self {
        path.split('.').fold(self, Self::get)
    }

    pub(crate) fn items(self) -> impl Iterator<Item = Self> {
        let items = self.typed("a list", Node::items).unwrap_or_default();
        items.iter().map(move |item| self.holding(item, item))
    }

    /// Empty when absent.
    pub(crate) fn text(self) -> &'a str {
        self.typed("text", Node::text).unwrap_or_default()
    }

    pub(crate) fn text_or(self, default: &'a str) -> &'a str {
        self.if_set().map_or(default, Self::text)
    }

    pub(crate) fn texts(self) -> impl Iterator<Item = &'a str> {
        self.items().map(Self::text)
    }

    pub(crate) fn text_map(self) -> BTreeMap<String, String> {
        self.entries()
            .map(|(key, value)| (key.into(), value.text().into()))
            .collect()
    }

    pub(crate) fn flag(self) -> Option<bool> {
        self.typed("true or false", Node::as_bool)
    }

    pub(crate) fn is_true(self) -> bool {
        self.flag() == Some(true)
    }

    pub(crate) fn count(self) -> Option<usize> {
        self.typed("a whole number", |node| node.as_i64()?.try_into().ok())
    }

    /// The meaning of one of a few words, in any case.
    pub(crate) fn word<T: Copy>(self, meanings: &[(&str, T)]) -> Option<T> {
        let text = self.if_set()?.text();
        let found = meanings
            .iter()
            .find(|(word, _)| word.eq_ignore_ascii_case(text));
        if found.is_none() {
            let words: Vec<_> = meanings.iter().map(|(word, _)| *word).collect();
            self.malformed(not_one_of("value", text, &words));
        }
        found.map(|(_, meaning)| *meaning)
    }

    /// The URI of a predicate type that may be written as one of cosign's short names.
    pub(crate) fn predicate_type(self) -> String {
        let uri = predicate::uri(self.text()).map_err(|error| self.malformed(error));
        uri.unwrap_or_default()
    }

    pub(crate) fn to_json(self) -> serde_json::Value {
        self.node.map(Node::to_json).unwrap_or_default()
    }

    pub(crate) fn name(self) -> Self {
        self.get("metadata").required("name")
    }
}
