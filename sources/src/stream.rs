//! Picks documents out of what a tool has printed, without parsing the others.

use preclear_model::Source;
use preclear_model::yaml::{self, Node};
use regex::regex;
use serde_json::Value;

pub(crate) const SEPARATOR: &str = "\n---\n";
pub(crate) const CRD: &str = "CustomResourceDefinition";

/// The text of each document, with the separator that follows it.
pub(crate) fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split_inclusive(SEPARATOR)
}

/// The document of a part, if it has exactly one.
pub(crate) fn document(part: &str) -> Option<Node> {
    let source = Source::new("", part);
    let documents: Result<Vec<_>, _> = yaml::manifests(&source).collect();
    let mut documents = documents.ok()?;
    documents.retain(|document| !document.is_null());
    documents.pop().filter(|_| documents.is_empty())
}

/// The same objects, without the schemas of CRDs. Those are most of what many charts print, and
/// every later stage would parse them again. A schema that gives an image as a default stays.
pub(crate) fn without_schemas(text: String) -> String {
    if !text.contains("openAPIV3Schema") {
        return text;
    }
    let mut kept = String::new();
    for part in parts(&text) {
        match short_definition(part) {
            Some(short) => kept.extend([short.trim_end(), SEPARATOR]),
            None => kept += part,
        }
    }
    kept
}

fn short_definition(part: &str) -> Option<String> {
    let default_image = regex!(r#"default["']?: *["']?[a-z0-9.-]+/[a-z0-9._/-]+[:@]"#);
    if !part.contains("openAPIV3Schema") || default_image.is_match(part) {
        return None;
    }
    let document = document(part).filter(|it| it.get("kind").and_then(Node::text) == Some(CRD))?;
    yaml::to_string(&json_without_schemas(&document)).ok()
}

fn json_without_schemas(node: &Node) -> Value {
    if let Some(items) = node.items() {
        return items.iter().map(json_without_schemas).collect();
    }
    let Some(entries) = node.entries() else {
        return node.to_json();
    };
    let named = entries
        .iter()
        .filter_map(|(key, value)| Some((key.text()?, value)));
    named
        .filter(|(key, _)| *key != "openAPIV3Schema")
        .map(|(key, value)| (key, json_without_schemas(value)))
        .collect()
}
