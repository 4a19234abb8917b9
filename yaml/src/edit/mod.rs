//! Sets a value or adds an item in YAML or JSON text, and leaves every other byte as it is.
//!
//! An edit counts only if reading the result gives the same documents with that one change. So an
//! edit through an alias, or one that would run on into a block scalar, is refused.

mod layout;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use serde_json::{Value, json};

use self::layout::{Layout, Reached};
use crate::{Node, Source, manifests};

/// Which end of a list an item goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum End {
    First,
    Last,
}

/// Edits one document of a file. In a path, a number is an item of a list.
pub struct Editor<'a> {
    source: &'a Arc<Source>,
    document: Option<&'a Node>,
}

impl<'a> Editor<'a> {
    /// `document` is absent for a file that has none yet.
    pub fn new(source: &'a Arc<Source>, document: Option<&'a Node>) -> Self {
        Self { source, document }
    }

    /// Sets a scalar, and adds the mappings on the way to it.
    pub fn set(&self, path: &[String], value: &Value) -> Option<Arc<Source>> {
        let layout = Layout::new(self.source.text(), None);
        [End::Last, End::First].into_iter().find_map(|end| {
            let text = match self.document.map(|root| Reached::along(root, path)) {
                None => layout.start(&nest(path, value.clone())),
                Some(at) if at.rest.is_empty() && at.node.text().is_some() => {
                    layout.replace(at.node, value)
                }
                Some(at) => layout.add(&at, &nest(at.rest, value.clone()), end),
            };
            self.proved(text?, path, |slot| slot.clone_from(value))
        })
    }

    /// Adds an item to a list, and the list if there is none. The comment goes above the item.
    /// If the item would change something else at this end, it goes to the other.
    pub fn push(
        &self,
        path: &[String],
        item: &Value,
        end: End,
        comment: Option<&str>,
    ) -> Option<Arc<Source>> {
        self.push_all(path, std::slice::from_ref(item), end, comment)
    }

    /// The same for several items, at the cost of one.
    pub fn push_all(
        &self,
        path: &[String],
        new: &[Value],
        end: End,
        comment: Option<&str>,
    ) -> Option<Arc<Source>> {
        let layout = Layout::new(self.source.text(), comment);
        let at = Reached::along(self.document?, path);
        let ends = match end {
            End::First => [End::First, End::Last],
            End::Last => [End::Last, End::First],
        };
        ends.into_iter().find_map(|end| {
            let text = layout.add(&at, &nest(at.rest, new.into()), end)?;
            self.proved(text, path, |slot| {
                let mut items = slot.as_array().cloned().unwrap_or_default();
                let index = if end == End::Last { items.len() } else { 0 };
                items.splice(index..index, new.iter().cloned());
                *slot = items.into();
            })
        })
    }

    /// The new text, if it reads as the old one does after `change` is made at `path`.
    fn proved(
        &self,
        text: String,
        path: &[String],
        change: impl FnOnce(&mut Value),
    ) -> Option<Arc<Source>> {
        let before: Vec<_> = manifests(self.source).collect::<Result<_, _>>().ok()?;
        let mut expected: Vec<_> = before.iter().map(Node::to_json).collect();
        let position = match self.document {
            Some(document) => before.iter().position(|it| it.span() == document.span())?,
            None => {
                expected.push(Value::Null);
                before.len()
            }
        };
        change(slot(&mut expected[position], path)?);

        let edited = Source::new(self.source.name(), text);
        let read = manifests(&edited).map(|document| Some(document.ok()?.to_json()));
        read.eq(expected.into_iter().map(Some)).then_some(edited)
    }
}

impl Node {
    /// The node at a path, in which a number is an item of a list.
    pub fn along<'a>(&'a self, path: &'a [String]) -> Option<&'a Node> {
        let at = Reached::along(self, path);
        at.rest.is_empty().then_some(at.node)
    }
}

/// A path from keys that are joined by dots.
pub fn path(keys: &str) -> Vec<String> {
    keys.split('.').map(Into::into).collect()
}

/// A value below some keys. `0` makes a list.
pub fn nest(path: &[String], mut value: Value) -> Value {
    for key in path.iter().rev() {
        value = match key.as_str() {
            "0" => json!([value]),
            _ => json!({key: value}),
        };
    }
    value
}

/// The value at a path, which is made if it is not there.
fn slot<'a>(mut value: &'a mut Value, path: &[String]) -> Option<&'a mut Value> {
    for step in path {
        if value.is_null() || *value == json!([]) {
            *value = nest(std::slice::from_ref(step), Value::Null);
        }
        value = match value {
            Value::Object(map) => map.entry(step).or_insert(Value::Null),
            Value::Array(list) => list.get_mut(step.parse::<usize>().ok()?)?,
            _ => return None,
        };
    }
    Some(value)
}
