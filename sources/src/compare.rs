//! Finds where two renderings of one unit differ.

use preclear_workloads::Object;
use serde_json::Value;

use crate::inputs::{self, Input};

/// A value that is not the same in two renderings.
pub(super) struct Difference<'a> {
    /// The object's position in both.
    pub object: usize,
    pub pointer: String,
    pub before: &'a Value,
    pub after: &'a Value,
}

/// The objects, in an order that does not depend on the tool that wrote them.
pub(super) fn snapshot(inputs: &[Input]) -> Vec<Value> {
    let mut objects: Vec<_> = inputs::objects(inputs).flatten().collect();
    objects.sort_by_cached_key(order);
    objects.iter().map(Object::to_json).collect()
}

pub(super) fn order(object: &Object) -> [String; 3] {
    [
        object.kind(),
        object.namespace().unwrap_or_default(),
        object.name(),
    ]
    .map(str::to_owned)
}

pub(super) fn differences<'a>(before: &'a [Value], after: &'a [Value]) -> Vec<Difference<'a>> {
    let mut found = Vec::new();
    for object in 0..before.len().max(after.len()) {
        let side = |objects: &'a [Value]| objects.get(object).unwrap_or(&Value::Null);
        let whole = Difference {
            object,
            pointer: String::new(),
            before: side(before),
            after: side(after),
        };
        descend(whole, &mut found);
    }
    found
}

fn descend<'a>(at: Difference<'a>, found: &mut Vec<Difference<'a>>) {
    // kustomize drops an empty `annotations`, which means the same to Kubernetes.
    let is_empty =
        |value: &Value| value.is_null() || value.as_object().is_some_and(|map| map.is_empty());
    if at.before == at.after || (is_empty(at.before) && is_empty(at.after)) {
        return;
    }
    let child = |step: &str, before, after| {
        let pointer = format!(
            "{}/{}",
            at.pointer,
            step.replace('~', "~0").replace('/', "~1")
        );
        Difference {
            object: at.object,
            pointer,
            before,
            after,
        }
    };
    match (at.before, at.after) {
        (Value::Object(before), Value::Object(after)) => {
            let added = after.keys().filter(|key| !before.contains_key(*key));
            for key in before.keys().chain(added) {
                descend(child(key, &at.before[key], &at.after[key]), found);
            }
        }
        (Value::Array(before), Value::Array(after)) if before.len() == after.len() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                descend(child(&index.to_string(), before, after), found);
            }
        }
        _ => found.push(at),
    }
}

/// A text in parts: each word that may be an image, and then the character that ends it.
pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_apart = |c: char| !(c.is_ascii_alphanumeric() || "._-/:@".contains(c));
    text.split_inclusive(is_apart).flat_map(move |part| {
        let word = part.trim_end_matches(is_apart);
        [word, &part[word.len()..]]
    })
}
