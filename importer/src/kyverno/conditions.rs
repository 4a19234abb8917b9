//! Kyverno's conditions: a key, an operator and a value, in `all` and `any` blocks.

use regex::regex;

use crate::expression::jmespath::JmesPath;
use crate::expression::operations::{comparison, equals, matches_any};
use crate::expression::text::Subject;
use crate::expression::truth::Truth;
use crate::expression::value::Value;
use crate::formula::{Atom, Read, each};
use crate::glob::has_wildcard;
use crate::input::Field;

const AMOUNTS: &str = "this now compares text, where Kyverno takes `1` and `1.0` as equal";
const NUMBERS: &str = "text such as `1.25` is now compared as text, where for Kyverno it was a number, and neither equal nor unequal to a word";

/// An empty block holds.
pub(super) fn block(variables: &JmesPath, block: Field<'_>) -> Read<Truth> {
    let read = |list: Field<'_>| each(list.items(), |item| condition(variables, item));
    if !block.is_mapping() {
        // The older form is a bare list.
        return Ok(Truth::all(read(block)?));
    }
    for (name, _) in block.entries() {
        if !["all", "any"].contains(&name) {
            return Err(format!("`{name}` is neither `all` nor `any`"));
        }
    }
    let mut parts = read(block.get("all"))?;
    if block.get("any").to_json().is_array() {
        parts.push(Truth::any(read(block.get("any"))?));
    }
    Ok(Truth::all(parts))
}

pub(super) fn condition(variables: &JmesPath, condition: Field<'_>) -> Read<Truth> {
    let key = variables.fill(&condition.get("key").to_json())?;
    let value = variables.fill(&condition.get("value").to_json())?;
    let operator = condition.get("operator").text().to_ascii_lowercase();
    let operator = operator.trim_start_matches("duration");
    let mut compare = |key, value| Ok(apply(key, operator, &value)?.into());
    key.map_with(&value, &mut compare)?.truth()
}

fn apply(key: Value, operator: &str, value: &Value) -> Read<Truth> {
    match operator {
        "equal" | "equals" => equality(key, value, true),
        "notequal" | "notequals" => equality(key, value, false),
        "lessthan" => comparison(key, "<", value)?.truth(),
        "greaterthan" => comparison(key, ">", value)?.truth(),
        "lessthanorequals" => comparison(key, "<=", value)?.truth(),
        "greaterthanorequals" => comparison(key, ">=", value)?.truth(),
        "anyin" => membership(key, value, Value::any),
        "allin" => membership(key, value, Value::all),
        "allnotin" => Ok(!membership(key, value, Value::any)?),
        "anynotin" => Ok(!membership(key, value, Value::all)?),
        "in" | "notin" => {
            // These older two take no wildcard when the key is a list, and no value that is text.
            let is_list = matches!(key, Value::List(_) | Value::Each(_));
            let has_globs = globs(value)?.iter().any(|glob| has_wildcard(glob));
            if (is_list && has_globs) || !matches!(value, Value::List(_)) {
                return Err("`In` and `NotIn` do not mean here what they seem to".into());
            }
            let is_in = membership(key, value, Value::all)?;
            Ok(if operator == "in" { is_in } else { !is_in })
        }
        _ => Err(format!("`{operator}` is no operator that Preclear knows")),
    }
}

/// `Equals` if `wanted`, and `NotEquals` if not. A value that is text is a pattern.
fn equality(key: Value, value: &Value, wanted: bool) -> Read<Truth> {
    let oriented = |is_equal: Truth| if wanted { is_equal } else { !is_equal };
    let Value::Text(glob) = value else {
        return Ok(oriented(equals(key, value)?.truth()?));
    };
    let can_be_number = matches!(key, Value::Subject(Subject::Tag) | Value::Data(_));
    let outcome = oriented(matches_any(key, std::slice::from_ref(glob))?);
    if !can_be_number || glob.chars().all(|character| "*?".contains(character)) {
        return Ok(outcome);
    }

    // Kyverno reads a key such as `1.25` as a quantity. Both operators are then false, unless the
    // value is a quantity too.

    if regex!(r"^[+-]?(\d*\.?\d+[A-Za-z]*)+$").is_match(glob) {
        let is_equal = Truth::any([oriented(outcome), Atom::Lost(AMOUNTS).into()]);
        return Ok(oriented(is_equal));
    }
    let can_match_number =
        glob.starts_with(|first: char| first.is_ascii_digit() || "*?".contains(first));
    if wanted && !can_match_number {
        return Ok(outcome);
    }
    Ok(Truth::all([outcome, !Truth::from(Atom::Lost(NUMBERS))]))
}

type Quantifier = fn(Value, &mut dyn FnMut(Value) -> Read<Truth>) -> Read<Truth>;

/// Whether any or all of the key's items are among the value's. Either side may hold the patterns.
fn membership(key: Value, value: &Value, quantifier: Quantifier) -> Read<Truth> {
    let keys = match key {
        Value::List(_) | Value::Each(_) => key,
        _ => Value::List(vec![key]),
    };
    if let Value::Each(_) = value {
        return quantifier(keys, &mut |key| {
            let glob = [key.text()?.to_owned()];
            value.clone().any(&mut |item| matches_any(item, &glob))
        });
    }
    let globs = globs(value)?;
    quantifier(keys, &mut |key| matches_any(key, &globs))
}

/// A list of patterns, one pattern, or a list in JSON as a ConfigMap holds it.
fn globs(value: &Value) -> Read<Vec<String>> {
    match value {
        Value::List(items) => each(items, |item| Ok(item.text()?.to_owned())),
        _ => {
            let text = value.text()?;
            if regex!(r"^[+-]?[\d.]+[A-Za-z]*-[+-]?[\d.]+[A-Za-z]*$").is_match(text) {
                return Err(format!("`{text}` is a range of numbers"));
            }
            Ok(serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()]))
        }
    }
}
