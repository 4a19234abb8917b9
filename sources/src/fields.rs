//! The fields of other tools' objects that we either honour, or know to change no image.
//!
//! Any other field is reported, since a tool's next release may give it a meaning that we would
//! otherwise miss in silence.

use serde_json::Value;

use crate::json::{entries, items};
use crate::{Code, Finding};

/// For the path to each mapping, the names of its fields. A path passes through lists. A mapping
/// that is not listed may hold anything.
pub(crate) struct Fields(pub &'static [(&'static str, &'static str)]);

impl Fields {
    /// A finding if the value has other fields. `prefix` is its own path, for the message.
    pub(crate) fn check(&self, value: &Value, prefix: &str) -> Option<Finding> {
        let mut unknown = Vec::new();
        self.collect_unknown(value, "", &mut unknown);
        if unknown.is_empty() {
            return None;
        }
        unknown.sort();
        unknown.dedup();
        let names: Vec<_> = unknown.iter().map(|it| format!("`{prefix}{it}`")).collect();
        let message = format!(
            "it was rendered without {}, which Preclear does not know",
            names.join(", ")
        );
        let help = "correct the spelling, or upgrade Preclear";
        Some(Finding::warning(Code::NotRendered, message).help(help))
    }

    /// Gives each field its usual spelling. Go's JSON reader ignores case.
    pub(crate) fn respell(&self, value: &mut Value) {
        self.respell_at(value, "");
    }

    fn names(&self, path: &str) -> Option<impl Iterator<Item = &'static str> + Clone + use<>> {
        let (_, names) = self.0.iter().find(|(known, _)| *known == path)?;
        Some(names.split_whitespace())
    }

    fn collect_unknown(&self, value: &Value, path: &str, unknown: &mut Vec<String>) {
        let Some(names) = self.names(path) else {
            return;
        };
        for item in items(value) {
            self.collect_unknown(item, path, unknown);
        }
        for (key, inner) in entries(value) {
            if names.clone().any(|name| name == key) {
                self.collect_unknown(inner, &below(path, key), unknown);
            } else if !inner.is_null() {
                unknown.push(below(path, key));
            }
        }
    }

    fn respell_at(&self, value: &mut Value, path: &str) {
        let Some(names) = self.names(path) else {
            return;
        };
        match value {
            Value::Array(list) => list.iter_mut().for_each(|item| self.respell_at(item, path)),
            Value::Object(map) => {
                for (key, mut inner) in std::mem::take(map) {
                    let usual = names.clone().find(|name| name.eq_ignore_ascii_case(&key));
                    let key = usual.map_or(key, Into::into);
                    self.respell_at(&mut inner, &below(path, &key));
                    map.insert(key, inner);
                }
            }
            _ => {}
        }
    }
}

fn below(path: &str, key: &str) -> String {
    if path.is_empty() {
        key.into()
    } else {
        format!("{path}.{key}")
    }
}
