//! Finds where two renderings of one unit differ.

use std::collections::{BTreeMap, VecDeque};

use preclear_model::image::Reference;
use preclear_workloads::{Object, known_places};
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

/// An object's kind, namespace and name.
pub(super) type Identity = [String; 3];

/// The objects, each at the position that its identity has in `order`. Those with a name that was
/// made up take the positions that are left, and a position whose object has gone holds null.
pub(super) fn snapshot(inputs: &[Input], order: &[Identity]) -> Vec<Value> {
    let mut by_identity = BTreeMap::<_, VecDeque<_>>::new();
    for object in inputs::objects(inputs).flatten() {
        let alike = by_identity.entry(identity(&object)).or_default();
        alike.push_back(object.to_json());
    }
    let take = |identity| by_identity.get_mut(identity)?.pop_front();
    let matched: Vec<_> = order.iter().map(take).collect();

    let mut others = by_identity.into_values().flatten();
    let fill = |object: Option<Value>| object.or_else(|| others.next()).unwrap_or_default();
    let mut objects: Vec<_> = matched.into_iter().map(fill).collect();
    objects.extend(others);
    objects
}

/// The identities of some objects, in an order that does not depend on the tool that wrote them.
pub(super) fn order(inputs: &[Input]) -> Vec<Identity> {
    let objects = inputs::objects(inputs).flatten();
    let mut order: Vec<_> = objects.map(|object| identity(&object)).collect();
    order.sort();
    order
}

pub(super) fn identity(object: &Object) -> Identity {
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

/// The images of an object, in the places that are known without a policy.
pub(super) fn images_of(object: &Object) -> Vec<Reference> {
    let images = object.images(known_places()).unwrap_or_default();
    images.iter().flat_map(|image| image.reference()).collect()
}

pub(super) fn images(inputs: &[Input]) -> Vec<Reference> {
    let objects = inputs::objects(inputs).flatten();
    objects.flat_map(|object| images_of(&object)).collect()
}
