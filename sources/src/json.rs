//! Reads fields as a controller does, for which one that is absent is empty.

use serde_json::Value;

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
