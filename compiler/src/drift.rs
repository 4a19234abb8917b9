//! How a cluster's admission policies differ from those that `compile` would write.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::Compiled;
use crate::names::POLICY_LABEL;
use crate::objects::GROUP;

/// What the API server fills in when a field is left out.
const DEFAULTS: [(&str, &str); 2] = [("matchPolicy", "Equivalent"), ("scope", "*")];

#[derive(Serialize)]
#[non_exhaustive]
pub struct Drift {
    pub kind: String,
    pub name: String,
    pub state: State,
    /// Where a changed object differs.
    pub fields: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Missing,
    Changed,
    Leftover,
}

/// Whether objects of this kind are admission policies or their bindings, whoever wrote them.
pub fn is_compared(group: &str, kind: &str) -> bool {
    group == GROUP && kind.contains("AdmissionPolicy")
}

pub fn between(compiled: &[Compiled], live: &[Value]) -> Vec<Drift> {
    let wanted = Vec::from_iter(compiled.iter().flat_map(Compiled::objects));
    let [wanted, live] =
        [&wanted, live].map(|all| BTreeMap::from_iter(all.iter().map(|it| (key(it), it))));
    let drift = |(kind, name): &(&str, &str), state, fields| Drift {
        kind: (*kind).into(),
        name: (*name).into(),
        state,
        fields,
    };
    let behind = wanted.iter().filter_map(|(key, wanted)| match live.get(key) {
        None => Some(drift(key, State::Missing, Vec::new())),
        Some(live) => Some(drift(key, State::Changed, differences(wanted, live)))
            .filter(|it| !it.fields.is_empty()),
    });
    // Somebody's own binding of one of our policies enforces it too.
    let is_ours = |(kind, _): &(&str, &str), object: &Value| {
        let bound = (
            kind.trim_end_matches("Binding"),
            object["spec"]["policyName"].as_str().unwrap_or_default(),
        );
        object["metadata"]["labels"][POLICY_LABEL].is_string() || wanted.contains_key(&bound)
    };
    let leftover =
        live.iter().filter(|(key, object)| !wanted.contains_key(key) && is_ours(key, object));
    behind.chain(leftover.map(|(key, _)| drift(key, State::Leftover, Vec::new()))).collect()
}

fn key(object: &Value) -> (&str, &str) {
    [&object["kind"], &object["metadata"]["name"]].map(|it| it.as_str().unwrap_or_default()).into()
}

/// The whole spec counts, since one added selector can switch a policy off. Of the metadata only
/// our labels do: GitOps tools add their own.
fn differences(wanted: &Value, live: &Value) -> Vec<String> {
    let labels = wanted["metadata"]["labels"].as_object().into_iter().flatten();
    let labels = labels.filter(|(key, value)| live["metadata"]["labels"][key] != **value);
    let specs = [wanted, live].map(|it| without_defaults(&it["spec"]));
    let fields: BTreeSet<_> =
        specs.iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    let fields = fields.into_iter().filter(|field| specs[0][field] != specs[1][field]);
    labels
        .map(|(key, _)| format!("label {key}"))
        .chain(fields.map(|field| format!("spec.{field}")))
        .collect()
}

fn without_defaults(value: &Value) -> Value {
    let says_something = |(key, value): &(&String, Value)| match value {
        Value::Null => false,
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::String(text) => !DEFAULTS.contains(&(key, text)),
        _ => true,
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key, without_defaults(it)))
            .filter(says_something)
            .collect(),
        Value::Array(items) => items.iter().map(without_defaults).collect(),
        _ => value.clone(),
    }
}
