//! Notes the pins and tags in a release's values, and removes those that it leaves out.

use preclear_model::text::decode;
use preclear_model::{Source, yaml};
use regex::regex;
use serde_json::Value;

use crate::json::strings;
use crate::release::{Release, Written};
use crate::scratch::Scratch;

impl Written {
    /// `layers` and `defaults` name files of the scratch copy.
    pub(super) fn take(
        scratch: &mut Scratch<'_>,
        release: &Release,
        layers: &[String],
        defaults: &str,
    ) -> Self {
        let mut written = Self::default();
        for parameter in &release.parameters {
            written.note(&parameter.name, &parameter.value.as_str().into());
        }
        for name in layers {
            if let Some(values) = read(scratch, name, |_| true) {
                written.note("", &values);
                leave_out(
                    scratch,
                    name,
                    values,
                    &release.left_out,
                    release.nulls_digests,
                );
            }
        }

        written.pins.clone_from(&written.own_pins);
        if let Some(values) = read(scratch, defaults, |text| has_digest(text.text())) {
            let pins = strings(&values).into_iter().filter(|it| is_pin(it));
            written.pins.extend(pins);
            let mut left_out = release.left_out.clone();
            left_out.retain(|value| is_pin(value));
            leave_out(scratch, defaults, values, &left_out, false);
        }
        written
    }

    fn note(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(map) => map.iter().for_each(|(key, inner)| self.note(key, inner)),
            Value::Array(list) => list.iter().for_each(|item| self.note(key, item)),
            Value::String(text) if is_pin(text) => self.own_pins.push(text.clone()),
            _ if regex!("(?i)(tag|version)$").is_match(key) => self.own_tags.extend(scalar(value)),
            _ => {}
        }
    }
}

fn has_digest(text: &str) -> bool {
    regex!("[0-9a-f]{64}").is_match(text)
}

fn is_pin(value: &str) -> bool {
    regex!("[0-9a-f]{64}$").is_match(value)
}

pub(super) fn is_digest(value: &str) -> bool {
    is_pin(value) && !value.contains('@')
}

/// The text of a number, or of a string that is not empty.
fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) if !text.is_empty() => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// What cannot be read here is left for helm to report.
fn read(scratch: &Scratch<'_>, name: &str, is_wanted: fn(&Source) -> bool) -> Option<Value> {
    let bytes = scratch.get(name)?.bytes().to_vec();
    let (source, _) = decode(name, bytes).ok().filter(|(it, _)| is_wanted(it))?;
    let document = yaml::manifests(&source).next()?.ok()?;
    Some(document.to_json())
}

fn leave_out(
    scratch: &mut Scratch<'_>,
    name: &str,
    mut values: Value,
    left_out: &[String],
    nulls_digests: bool,
) {
    if !left_out.is_empty() {
        remove(&mut values, left_out, nulls_digests);
        scratch.write(name, values.to_string());
    }
}

fn remove(values: &mut Value, left_out: &[String], nulls_digests: bool) {
    match values {
        Value::Object(map) => map.retain(|_, value| {
            match scalar(value).filter(|text| left_out.contains(text)) {
                Some(text) if nulls_digests && is_digest(&text) => *value = Value::Null,
                Some(_) => return false,
                None => remove(value, left_out, nulls_digests),
            }
            true
        }),
        Value::Array(list) => list
            .iter_mut()
            .for_each(|value| remove(value, left_out, nulls_digests)),
        _ => {}
    }
}
