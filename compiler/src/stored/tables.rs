//! Reads the tables out of a generated admission policy.

use std::collections::BTreeMap;

use preclear_model::Finding;
use serde_json::Value;

use crate::generate::{ENTRIES, REVOKED};
use crate::revocations::{ALSO, Entry, LIFTED, REASON};
use crate::{Revocations, offline};

pub(super) fn revocations(objects: &[&Value]) -> Result<Revocations, Finding> {
    let mut revocations = Revocations::default();
    let mut refused = BTreeMap::new();
    for object in objects {
        let reasons: BTreeMap<_, _> = rows(object, REVOKED)?
            .into_iter()
            .map(|(name, reason)| (name, text(&reason).unwrap_or_default()))
            .collect();
        for (digest, entries) in rows(object, ENTRIES)? {
            let entry = |row: &Value| Entry {
                reason: text(&row[REASON])
                    .or(reasons.get(&digest).cloned())
                    .unwrap_or_default(),
                lifted: text(&row[LIFTED]),
                also: row[ALSO]
                    .as_str()
                    .unwrap_or_default()
                    .split_whitespace()
                    .map(Into::into)
                    .collect(),
            };
            let entries = entries
                .as_array()
                .into_iter()
                .flatten()
                .map(entry)
                .collect();
            revocations.entries.insert(digest, entries);
        }
        refused.extend(reasons);
    }
    revocations.add_refused(refused);
    Ok(revocations)
}

/// Every row of a table. A key comes again where a repository goes on in the next variable.
pub(super) fn rows(object: &Value, table: &str) -> Result<Vec<(String, Value)>, Finding> {
    let mut rows = Vec::new();
    let variables = object["spec"]["variables"].as_array().into_iter().flatten();
    for variable in variables.filter(|variable| table_of(variable) == table) {
        let Ok(Value::Object(map)) =
            offline::constant(variable["expression"].as_str().unwrap_or_default())
        else {
            let name = &object["metadata"]["name"];
            let message = format!(
                "the admission policy {name} is not as Preclear wrote it: `{table}` is not a table"
            );
            return Err(Finding::invalid(message));
        };
        rows.extend(map);
    }
    Ok(rows)
}

/// A table's later variables have `_` and more after its name.
pub(super) fn table_of(variable: &Value) -> &str {
    let name = variable["name"].as_str().unwrap_or_default();
    name.split('_').next().unwrap_or_default()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(Into::into)
}
