//! Reads fields as a controller does, for which one that is absent is empty.

use serde_json::{Map, Value};

/// A string's text. Anything else is empty.
pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A list's items. Anything else has none.
pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Every string in a value, at any depth.
pub(super) fn strings(value: &Value) -> Vec<String> {
    let texts = leaves(value).into_iter().filter_map(Value::as_str);
    texts.map(Into::into).collect()
}

/// The same, and every number as text.
pub(super) fn scalars(value: &Value) -> Vec<String> {
    let numbers = leaves(value).into_iter().filter(|leaf| leaf.is_number());
    [strings(value), numbers.map(Value::to_string).collect()].concat()
}

fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Array(list) => list.iter().flat_map(leaves).collect(),
        Value::Object(map) => map.values().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// A string that is not empty.
pub(super) fn given(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

/// A mapping's entries. Anything else has none.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// Whether Go would hold it as its type's zero value, or as a struct of those.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Object(map) => map.values().all(is_zero),
        Value::Array(list) => list.is_empty(),
        other => other.is_null() || *other == "" || *other == false,
    }
}

/// Merges mappings at any depth. Any other value of `stronger` takes the place of the old one.
pub(super) fn merge(value: &mut Value, stronger: &Value) {
    match (value, stronger) {
        (Value::Object(map), Value::Object(stronger)) => {
            for (key, inner) in stronger {
                merge(map.entry(key).or_insert(Value::Null), inner);
            }
        }
        (value, stronger) => value.clone_from(stronger),
    }
}

/// The same, where a null removes its key (RFC 7386).
pub(super) fn merge_patch(value: &mut Value, patch: &Value) {
    let Value::Object(patch) = patch else {
        return value.clone_from(patch);
    };
    let mut map = match value.take() {
        Value::Object(map) => map,
        _ => Map::new(),
    };
    for (key, inner) in patch {
        if inner.is_null() {
            map.shift_remove(key);
        } else {
            merge_patch(map.entry(key).or_insert(Value::Null), inner);
        }
    }
    *value = map.into();
}
