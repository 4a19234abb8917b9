//! An ApplicationSet's two template languages, and the shape that parameters have in each.

use regex::{Captures, regex};
use serde_json::{Map, Value};

use super::go_template::{self, Dialect, Helm};
use crate::Finding;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    /// `{{ key }}`, with parameters that are strings under dotted keys.
    Plain,
    Go,
}

impl Language {
    /// Fills in each value with its parameters. Every string and key is a template by itself.
    pub(super) fn fill(
        self,
        jobs: &[(&Value, &Value)],
        helm: &Helm<'_>,
    ) -> Result<Vec<Value>, Finding> {
        let mut templates = Vec::new();
        for (index, (value, _)) in jobs.iter().enumerate() {
            map_templates(value, &mut |template| {
                templates.push((template, index));
                String::new()
            });
        }
        let data: Vec<_> = jobs.iter().map(|(_, parameters)| *parameters).collect();
        let results = match self {
            Self::Plain => templates
                .iter()
                .map(|(text, at)| fill_plain(text, data[*at]))
                .collect(),
            Self::Go => go_template::run(&templates, &data, Dialect::ApplicationSet, helm)?,
        };
        let mut results = results.into_iter();
        let mut next = |_| results.next().unwrap_or_default();
        Ok(jobs
            .iter()
            .map(|(value, _)| map_templates(value, &mut next))
            .collect())
    }

    /// Nested parameters, as this language holds them.
    pub(super) fn shape(self, parameters: Value) -> Value {
        match self {
            Self::Plain => flatten(&parameters).into(),
            Self::Go => parameters,
        }
    }
}

/// Every scalar as text, under the keys and positions that lead to it, joined by dots.
pub(super) fn flatten(parameters: &Value) -> Map<String, Value> {
    let children: Vec<_> = match parameters {
        Value::Object(map) => map.iter().map(|(key, it)| (key.clone(), it)).collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(at, it)| (at.to_string(), it))
            .collect(),
        _ => Vec::new(),
    };
    let mut flat = Map::new();
    for (key, child) in children {
        match child {
            Value::Object(_) | Value::Array(_) => {
                let inner = flatten(child).into_iter();
                flat.extend(inner.map(|(rest, it)| (format!("{key}.{rest}"), it)));
            }
            Value::String(_) => drop(flat.insert(key, child.clone())),
            Value::Null => drop(flat.insert(key, "<nil>".into())),
            // Go reads `1.0` as a number, and prints it as `1`.
            other => {
                let printed = other
                    .as_f64()
                    .map_or(other.to_string(), |it| it.to_string());
                flat.insert(key, printed.into());
            }
        }
    }
    flat
}

/// A name as Argo CD makes it fit for Kubernetes.
pub(super) fn normalize(name: &str) -> String {
    let name = name.to_lowercase();
    let name = regex!("[^-a-z0-9.]").replace_all(&name, "-");
    name[..name.len().min(253)].trim_matches(['-', '.']).into()
}

/// A key with no string is left as it is written.
fn fill_plain(template: &str, parameters: &Value) -> String {
    let value = |found: &Captures<'_>| {
        parameters[found[1].trim()]
            .as_str()
            .unwrap_or(&found[0])
            .to_owned()
    };
    regex!(r"(?s)\{\{(.*?)\}\}")
        .replace_all(template, value)
        .into()
}

fn map_templates<'a>(value: &'a Value, fill: &mut impl FnMut(&'a str) -> String) -> Value {
    match value {
        Value::String(text) if text.contains("{{") => fill(text).into(),
        Value::Array(list) => list.iter().map(|item| map_templates(item, fill)).collect(),
        Value::Object(map) => {
            let mut filled = Map::new();
            for (key, inner) in map {
                let key = if key.contains("{{") {
                    fill(key)
                } else {
                    key.clone()
                };
                filled.insert(key, map_templates(inner, fill));
            }
            filled.into()
        }
        other => other.clone(),
    }
}
