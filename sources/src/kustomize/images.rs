//! How Flux and Argo CD each work their own images into a kustomization's.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::json::{given, items, text};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Images {
    /// A Flux Kustomization's `images`.
    Entries(Vec<Value>),
    /// An Application's, which are arguments for `kustomize edit set image`.
    Arguments(Vec<String>),
}

impl Images {
    pub(super) fn add_to(&self, kustomization: &mut Map<String, Value>) {
        let mut list = items(kustomization.get("images").unwrap_or(&Value::Null)).to_vec();
        match self {
            Self::Entries(entries) => entries.iter().for_each(|it| merge_by_field(&mut list, it)),
            Self::Arguments(arguments) => {
                let older = kustomization.shift_remove("imageTags").unwrap_or_default();
                list.extend_from_slice(items(&older));
                list = set_images(list, arguments);
            }
        }
        kustomization.insert("images".into(), list.into());
    }
}

/// A new name leaves the overlay's tag as it is. A tag or a digest replaces both.
fn merge_by_field(list: &mut Vec<Value>, entry: &Value) {
    let is_same = |old: &&mut Value| old.is_object() && old["name"] == entry["name"];
    let Some(old) = list.iter_mut().find(is_same) else {
        return list.push(entry.clone());
    };
    if let Some(name) = given(&entry["newName"]) {
        old["newName"] = name.into();
    }
    if given(&entry["newTag"])
        .or(given(&entry["digest"]))
        .is_some()
    {
        old["newTag"] = entry["newTag"].clone();
        old["digest"] = entry["digest"].clone();
    }
}

/// kustomize keeps one entry for each name, and writes the whole list back in order of name. A `*`
/// in an argument keeps that part of the old entry.
fn set_images(list: Vec<Value>, arguments: &[String]) -> Vec<Value> {
    let name = |entry: &Value| text(&entry["name"]).to_owned();
    let mut by_name = BTreeMap::new();
    for entry in list.into_iter().rev() {
        by_name.insert(name(&entry), entry);
    }
    let written = by_name.clone();
    for mut entry in arguments.iter().map(|argument| parse(argument)) {
        let old = written.get(&name(&entry)).unwrap_or(&Value::Null);
        for field in ["newName", "newTag", "digest"] {
            if entry[field] == "*" {
                entry[field] = old[field].clone();
            }
        }
        by_name.insert(name(&entry), entry);
    }
    by_name.into_values().collect()
}

/// The entry for `[name=]repository[:tag][@digest]`.
fn parse(argument: &str) -> Value {
    let (old, new) = match argument.split_once('=') {
        Some((old, new)) => (Some(old), new),
        None => (None, argument),
    };
    let (new, digest) = match new.split_once('@') {
        Some((new, digest)) => (new, Some(digest)),
        None => (new, None),
    };
    let (name, tag) = match new.rsplit_once(':') {
        Some((name, tag)) if !tag.contains('/') => (name, Some(tag)),
        _ => (new, None),
    };
    json!({"name": old.unwrap_or(name), "newName": old.map(|_| name), "newTag": tag, "digest": digest})
}
