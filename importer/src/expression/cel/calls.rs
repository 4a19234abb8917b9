//! CEL's operators and functions, and those that Kyverno adds.

use std::cmp::Ordering::{Greater, Less};

use cel::common::ast::{CallExpr, Expr, operators};

use super::{Cel, documents};
use crate::check::formula::{Atom, Document};
use crate::check::{Read, Unreadable};
use crate::expression::data::Data;
use crate::expression::operations::{
    compare, equals, has_item, has_part, item, join, matches_regex, size, split,
};
use crate::expression::request;
use crate::expression::text::Subject;
use crate::expression::truth::Truth;
use crate::expression::value::Value;

/// Kyverno's functions that are written as if they were methods of these names.
const LIBRARY: [(&str, &str); 4] = [
    ("image", "GetMetadata"),
    ("image", "getMetadata"),
    ("resource", "Get"),
    ("time", "now"),
];
const IMAGE: Value = Value::Subject(Subject::Image);

impl Cel<'_> {
    pub(super) fn call(&self, call: &CallExpr) -> Read<Value> {
        let function = call.func_name.as_str();
        let mut operands = Vec::new();
        if let Some(receiver) = &call.target {
            if matches!(&receiver.expr, Expr::Ident(name) if LIBRARY.contains(&(name, function))) {
                return self.library(function, &self.evaluate_each(&call.args)?);
            }
            operands.push(self.evaluate(receiver)?);
        }
        operands.extend(self.evaluate_each(&call.args)?);

        if let Some(outcome) = logic(function, &operands) {
            return outcome;
        }
        let data = operands.iter().find_map(|operand| match operand {
            Value::Data(data) => Some(data),
            _ => None,
        });
        let is_time = function == "timestamp"
            || operands
                .iter()
                .any(|operand| matches!(operand, Value::Ago(_)));
        match data {
            Some(data) if !is_time => documents::call(function, data, &operands),
            _ => standard(function, &operands)
                .or_else(|| of_images(function, &operands))
                .unwrap_or_else(|| Err(unknown(function))),
        }
    }

    fn library(&self, function: &str, arguments: &[Value]) -> Read<Value> {
        match (function, arguments) {
            ("now", []) => Ok(Value::Ago(String::new())),
            ("Get", [_, resource, namespace, name]) if resource.text()? == "configmaps" => self
                .input
                .constant("ConfigMap", namespace.text()?, name.text()?),
            (_, [image]) if *image == IMAGE => Ok(request::image_data("config")),
            _ => Err(unknown(function)),
        }
    }
}

fn unknown(function: &str) -> Unreadable {
    Unreadable::because(format!(
        "Preclear cannot follow this use of `{}`",
        function.trim_matches(['_', '@'])
    ))
}

fn negated(outcome: Read<Value>) -> Read<Value> {
    Ok((!outcome?.truth()?).into())
}

fn logic(function: &str, operands: &[Value]) -> Option<Read<Value>> {
    let truths = || {
        operands
            .iter()
            .cloned()
            .map(Value::truth)
            .collect::<Read<Vec<_>>>()
    };
    Some(match (function, operands) {
        (operators::LOGICAL_AND, _) => truths().map(|parts| Truth::all(parts).into()),
        (operators::LOGICAL_OR, _) => truths().map(|parts| Truth::any(parts).into()),
        (operators::LOGICAL_NOT, [operand]) => negated(Ok(operand.clone())),
        (operators::CONDITIONAL, [condition, then, otherwise]) => {
            condition.clone().truth().map(|condition| {
                let otherwise = if condition.never_errs() {
                    otherwise.clone()
                } else {
                    otherwise.clone().only_if(condition.fails)
                };
                Value::choice(condition.holds, then.clone(), otherwise)
            })
        }
        _ => return None,
    })
}

fn standard(function: &str, operands: &[Value]) -> Option<Read<Value>> {
    let (first, rest) = operands.split_first()?;
    let first = first.clone();
    Some(match (function, rest) {
        (operators::EQUALS, [other]) => equals(first, other),
        (operators::NOT_EQUALS, [other]) => negated(equals(first, other)),
        (operators::LESS, [other]) => compare(first, Less, other),
        (operators::GREATER, [other]) => compare(first, Greater, other),
        (operators::LESS_EQUALS, [other]) => negated(compare(first, Greater, other)),
        (operators::GREATER_EQUALS, [other]) => negated(compare(first, Less, other)),
        (operators::ADD, [other]) => join(first, other),
        (operators::SUBSTRACT, [other]) => subtract(first, other),
        (operators::IN, [collection]) => {
            collection.clone().map(&mut |collection| match collection {
                Value::Map(entries) => has_item(
                    Value::List(
                        entries
                            .into_iter()
                            .map(|(key, _)| Value::Text(key))
                            .collect(),
                    ),
                    &first,
                ),
                Value::Labels(_) => Ok(collection.field(first.text()?)?.is_there().into()),
                _ => has_item(collection, &first),
            })
        }
        (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [key]) => {
            first.map_with(key, &mut index)
        }
        ("orValue", [default]) => Ok(first.or(default)),
        ("hasValue", []) => Ok(first.is_there().into()),
        ("size", []) => size(first),
        ("startsWith", [part]) => has_part(first, "", part, "*"),
        ("endsWith", [part]) => has_part(first, "*", part, ""),
        ("contains", [part]) => has_part(first, "*", part, "*"),
        ("matches", [regex]) => regex.text().and_then(|regex| matches_regex(first, regex)),
        ("split", [separator]) => separator
            .text()
            .and_then(|separator| split(first, separator)),
        ("trim", []) => first.text().map(|text| Value::Text(text.trim().into())),
        ("string", []) => match first {
            Value::Number(number) if !number.is_f64() => Ok(Value::Text(number.to_string())),
            Value::Text(_) | Value::Subject(_) => Ok(first),
            _ => return None,
        },
        // A duration stays its text, and a time the field that holds it.
        ("dyn" | "duration" | "timestamp", []) => Ok(first),
        _ => return None,
    })
}

fn subtract(left: Value, right: &Value) -> Read<Value> {
    match (left, right) {
        (Value::PieceCount(subject, separator), Value::Number(one)) if one.as_u64() == Some(1) => {
            Ok(Value::LastIndex(subject, separator))
        }
        (Value::Ago(now), Value::Text(duration)) if now.is_empty() => {
            Ok(Value::Ago(duration.clone()))
        }
        (Value::Ago(now), Value::Data(time)) if now.is_empty() => Ok(Value::Age(time.clone())),
        _ => Err(unknown("-")),
    }
}

fn index(collection: Value, key: Value) -> Read<Value> {
    match key {
        Value::Text(name) => collection.field(&name),
        Value::Number(number) => item(
            collection,
            number
                .as_i64()
                .filter(|index| *index >= 0)
                .ok_or_else(|| unknown("[]"))?,
        ),
        Value::LastIndex(subject, separator)
            if collection == Value::Pieces(subject.clone(), separator) =>
        {
            item(collection, -1)
        }
        _ => Err(unknown("[]")),
    }
}

/// Kyverno's functions that parse an image or verify it.
fn of_images(function: &str, operands: &[Value]) -> Option<Read<Value>> {
    let nothing = || Value::Text(String::new());
    let by_digest = |then, otherwise| Value::choice(Atom::HasDigest.into(), then, otherwise);
    let signatures = |attestation: Option<&String>, attestors: &[Value]| {
        let names = attestors
            .iter()
            .map(|attestor| Ok(attestor.clone().field("name")?.text()?.to_owned()));
        Ok(Value::Signatures {
            attestation: attestation.cloned(),
            attestors: names.collect::<Read<_>>()?,
        })
    };
    let value = match (function, operands) {
        ("registry", [Value::Parsed]) => Value::Subject(Subject::Registry),
        ("repository", [Value::Parsed]) => Value::Subject(Subject::Path),
        ("identifier", [Value::Parsed]) => request::identifier(),
        ("tag", [Value::Parsed]) => by_digest(nothing(), Value::Subject(Subject::Tag)),
        ("digest", [Value::Parsed]) => by_digest(Value::Subject(Subject::Digest), nothing()),
        ("containsDigest", [Value::Parsed]) => Atom::HasDigest.into(),
        (_, [image, ..]) if *image != IMAGE => return None,
        ("image" | "parseImageReference", [_]) => Value::Parsed,
        ("isImage", [_]) => true.into(),
        ("verifyImageSignatures", [_, Value::List(attestors)]) => {
            return Some(signatures(None, attestors));
        }
        ("verifyAttestationSignatures", [_, Value::Text(attestation), Value::List(attestors)]) => {
            return Some(signatures(Some(attestation), attestors));
        }
        ("extractPayload", [_, Value::Text(attestation)]) => {
            let predicate = Data::new(Document::Attestation(attestation.clone()), "predicate");
            Value::Object(vec![("predicate", Value::Data(predicate))])
        }
        _ => return None,
    };
    Some(Ok(value))
}
