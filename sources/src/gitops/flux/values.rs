//! Puts a HelmRelease's `valuesFrom` and `values` together, as Flux's `chartutil` does.

use serde_json::{Value, json};

use crate::gitops::planner::{KEEP_PLAIN, Planner, described};
use crate::gitops::set_value::{self, Step};
use crate::helm::{Release, Values, parse_values};
use crate::json::{given, items, merge, scalars};
use crate::repository::not_rendered;
use crate::{Code, Finding};

pub(super) fn add(spec: &Value, namespace: &str, release: &mut Release, planner: &mut Planner<'_>) {
    let mut inline = json!({});
    if spec["values"].is_object() {
        inline = planner.decrypted(spec["values"].clone());
    }
    let mut values = json!({});
    for reference in items(&spec["valuesFrom"]) {
        let key = given(&reference["valuesKey"]).unwrap_or("values.yaml");
        let what = format!("the key {key:?} of the {}", described(reference));
        let text = match planner
            .data(reference, namespace)
            .map(|mut data| data.remove(key))
        {
            Some(None) if reference["optional"] == true => continue,
            Some(Some(Some(text))) => Ok(text),
            Some(Some(None)) => Err(format!("{what}, which is encrypted")),
            None | Some(None) => Err(format!("{what}, which is not in the sources")),
        };
        if reference["kind"] == "Secret"
            && let Ok(text) = &text
        {
            release.secrets.push(text.clone());
            release
                .secrets
                .extend(parse_values(text).iter().flat_map(scalars));
        }
        let is_used = match (given(&reference["targetPath"]), text) {
            (Some(path), text) => {
                let value = match text {
                    Ok(text) if reference["literal"] == true => Some(text.into()),
                    Ok(text) => targeted(&text),
                    Err(unknown) => {
                        planner.guessed(unknown);
                        Some(planner.guess.text("unknown").into())
                    }
                };
                let setting = set_value::steps(path).zip(value);
                setting
                    .map(|(steps, value)| set(&steps, value, &mut values, &mut inline))
                    .is_some()
            }
            (None, Ok(text)) => match parse_values(&text) {
                Some(layer) if layer.is_object() => {
                    merge(&mut values, &planner.decrypted(layer));
                    true
                }
                other => other == Some(Value::Null),
            },
            (None, Err(unknown)) => {
                let message = format!("it takes values from {unknown}");
                planner.warn(Finding::warning(Code::EncryptedValue, message).help(KEEP_PLAIN));
                release.lacks_values = true;
                true
            }
        };
        if !is_used {
            let help = "without a `targetPath` it must be YAML, and with one a comma needs `literal: true`";
            planner.warn(not_rendered(format!("{what} was not used")).help(help));
        }
    }
    merge(&mut values, &inline);
    if values != json!({}) {
        release.values.push(Values::Inline(values));
    }
}

/// Quotes keep a text from being read as a number or a boolean.
fn targeted(text: &str) -> Option<Value> {
    let is_quoted = ['"', '\'']
        .iter()
        .any(|quote| text.starts_with(*quote) && text.ends_with(*quote));
    if is_quoted {
        set_value::parse(text.trim_matches(['"', '\'']), true)
    } else {
        set_value::parse(text, false)
    }
}

/// Flux merges the inline values in before it sets a `targetPath`, and once more at the end. The
/// first merge shares each list, and each mapping that was not there yet, so a value that is set
/// inside one of those changes the inline values too, and wins. Elsewhere the inline value does.
fn set(steps: &[Step], value: Value, values: &mut Value, inline: &mut Value) {
    let mut is_shared = false;
    let (mut earlier, mut written) = (&*values, &*inline);
    for step in &steps[..steps.len() - 1] {
        (earlier, written) = (step.of(earlier), step.of(written));
        is_shared |= written.is_array() || (written.is_object() && !earlier.is_object());
    }
    merge(values, inline);
    if is_shared {
        set_value::set(inline, steps, value.clone());
    }
    set_value::set(values, steps, value);
}
