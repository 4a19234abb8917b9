//! The variables of a rule: Kyverno's own, and those of its `context`.

use crate::expression::jmespath::{JmesPath, or_default};
use crate::expression::text::Subject;
use crate::expression::value::Value;
use crate::expression::{Variables, request};
use crate::formula::Read;
use crate::input::Field;
use crate::note::Notes;

/// Variables that a policy of ours cannot see.
const UNKNOWN: [&str; 5] = [
    "image",
    "element",
    "target",
    "serviceAccountName",
    "serviceAccountNamespace",
];

pub(super) fn built_in() -> JmesPath {
    let mut variables = Variables::default();
    for name in UNKNOWN {
        variables.set(name, Err(format!("it reads `{name}`")));
    }
    variables.set("request", Ok(request::request()));
    variables.set("images", Ok(request::parsed_images()));
    JmesPath {
        variables,
        root: None,
    }
}

/// Adds the entries of a `context`, each of which may use those before it.
pub(super) fn load(outer: &JmesPath, context: Field<'_>) -> JmesPath {
    let mut inner = outer.clone();
    for entry in context.items() {
        let value = value(&inner, entry);
        inner.variables.set(entry.get("name").text(), value);
    }
    inner
}

fn value(known: &JmesPath, entry: Field<'_>) -> Read<Value> {
    let narrowed = |value: Value, source: Field<'_>| match source.get("jmesPath").if_set() {
        Some(path) => known.search(path.text(), Some(&value)),
        None => Ok(value),
    };
    if let Some(config_map) = entry.get("configMap").if_set() {
        let name = known.template(config_map.get("name").text())?;
        let namespace = known.template(config_map.get("namespace").text_or("default"))?;
        return Value::of_object(entry.input(), "ConfigMap", namespace.text()?, name.text()?);
    }
    if let Some(registry) = entry.get("imageRegistry").if_set() {
        let reference = known.template(registry.get("reference").text())?;
        let Value::Subject(Subject::Image | Subject::Reference) = reference else {
            return Err("it looks up an image other than the container's".into());
        };
        return narrowed(request::image_data("configData"), registry);
    }
    let Some(variable) = entry.get("variable").if_set() else {
        let name = entry.get("name").text();
        return Err(format!("`{name}` is looked up in the cluster"));
    };
    let value = match variable.get("value").to_json() {
        serde_json::Value::Null => known.search(variable.get("jmesPath").text(), None)?,
        given => narrowed(known.fill(&given)?, variable)?,
    };
    match variable.get("default").to_json() {
        serde_json::Value::Null => Ok(value),
        default => or_default(value, &known.fill(&default)?),
    }
}

/// Text with its variables filled in, if the input gives their values.
pub(super) fn filled(variables: &JmesPath, at: Field<'_>) -> Option<String> {
    Some(variables.template(at.text()).ok()?.text().ok()?.to_owned())
}

/// The same, but a variable with no known value is reported.
pub(super) fn constant(variables: &JmesPath, at: Field<'_>, notes: &mut Notes) -> String {
    filled(variables, at).unwrap_or_else(|| {
        let message = "this holds a variable, which is known only in the cluster";
        notes.unsupported(
            at,
            message,
            "write its value, with one rule for each value that it can have",
        );
        at.text().into()
    })
}
