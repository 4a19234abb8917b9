//! Kyverno's `pattern`: an object's shape, with wildcards for its text and anchors on its keys.

use regex::regex;
use serde_json::Value as Json;

use crate::expression::jmespath::JmesPath;
use crate::expression::operations::matches_any;
use crate::expression::truth::Truth;
use crate::expression::value::Value;
use crate::formula::{Atom, Formula, Read, each};

const SKIPPED_LISTS: &str =
    "a list of containers that meets no `(condition)` no longer spares the other lists";

/// What a key with a `(condition)` may do here.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Conditions {
    /// It spares the container that does not meet it.
    SpareContainer,
    /// Only those inside a list of containers are read.
    InContainers,
    /// None is read: among alternatives, a spared container does not count as one that passed.
    Refused,
}

impl Conditions {
    fn unless_refused(self, inside: Self) -> Self {
        if self == Self::Refused { self } else { inside }
    }
}

/// Where a value fits a pattern.
pub(super) fn fits(
    variables: &JmesPath,
    value: Value,
    pattern: &Json,
    conditions: Conditions,
) -> Read<Formula> {
    match pattern {
        Json::String(text) => {
            let filled = variables.template(text)?;
            Ok(text_fits(&value, filled.text()?)?.holds)
        }
        Json::Array(items) => {
            // Kyverno applies the first item to every element, and ignores the others.
            let first = items.first().ok_or("a pattern has an empty list")?;
            let inside = conditions.unless_refused(Conditions::SpareContainer);
            let all = value.all(&mut |item| Ok(fits(variables, item, first, inside)?.into()))?;
            Ok(all.holds)
        }
        Json::Object(entries) => {
            let mut required = Vec::new();
            let mut demands = Vec::new();
            let inside = conditions.unless_refused(Conditions::InContainers);
            for (key, pattern) in entries {
                let (anchor, name) = anchor(key);
                let field = value.clone().field(name)?;
                let is_there = field.is_there();
                let field_fits = fits(variables, field.where_there(), pattern, inside)?;
                match anchor {
                    "" => demands.push(is_there.and(field_fits)),
                    "=(" => demands.push((!is_there).or(field_fits)),
                    "(" if conditions == Conditions::SpareContainer => {
                        required.push(is_there.and(field_fits))
                    }
                    _ => return Err(format!("Preclear cannot follow the anchor `{key}` here")),
                }
            }
            if entries.len() > 1 && entries.values().any(is_list_with_condition) {
                demands = vec![Formula::all(demands).or(Atom::Lost(SKIPPED_LISTS))];
            }
            Ok((!Formula::all(required)).or(Formula::all(demands)))
        }
        _ => Err("a pattern holds a number, a flag or null".into()),
    }
}

/// Splits `=(name)` into `=(` and `name`.
fn anchor(key: &str) -> (&str, &str) {
    match (key.find('('), key.strip_suffix(')')) {
        (Some(open), Some(opened)) => opened.split_at(open + 1),
        _ => ("", key),
    }
}

fn is_list_with_condition(pattern: &Json) -> bool {
    let item = pattern.get(0).and_then(Json::as_object);
    item.is_some_and(|item| item.keys().any(|key| key == "(image)"))
}

/// `|` is "or", `&` is "and", and `!` in front is "not".
fn text_fits(value: &Value, pattern: &str) -> Read<Truth> {
    let one = |pattern: &str| {
        let pattern = pattern.trim();
        if regex!(r"^[<>]|^[+-]?[\d.]+[A-Za-z]*!?-[+-]?[\d.]+[A-Za-z]*$").is_match(pattern) {
            return Err(format!("`{pattern}` compares numbers"));
        }
        match pattern.strip_prefix('!') {
            Some(unwanted) => Ok(!matches_any(value.clone(), &[unwanted.trim().into()])?),
            None => matches_any(value.clone(), &[pattern.into()]),
        }
    };
    let all = |alternative: &str| each(alternative.split('&'), one).map(Truth::all);
    each(pattern.split('|'), all).map(Truth::any)
}
