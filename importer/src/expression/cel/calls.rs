//! CEL's operators and functions, and those that Kyverno adds.

use cel::common::ast::{CallExpr, Expr, operators};

use super::{Cel, documents};
use crate::expression::data::Data;
use crate::expression::operations::{
    comparison, has_item, has_part, item, join, matches_regex, size, split, unknown,
};
use crate::expression::request;
use crate::expression::text::Subject;
use crate::expression::truth::Truth;
use crate::expression::value::Value;
use crate::formula::{Atom, Document, Read, Signatures, each};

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
        let arguments = || each(&call.args, |argument| self.evaluate(argument));
        let mut operands = Vec::new();
        if let Some(receiver) = &call.target {
            if matches!(&receiver.expr, Expr::Ident(name) if LIBRARY.contains(&(name, function))) {
                return self.library(function, &arguments()?);
            }
            operands.push(self.evaluate(receiver)?);
        }
        operands.extend(arguments()?);

        if let Some(outcome) = logic(function, &operands) {
            return outcome;
        }
        let data = operands.iter().find_map(|operand| match operand {
            Value::Data(data) => Some(data),
            _ => None,
        });
        let is_ago = |operand: &Value| matches!(operand, Value::Ago(_));
        let is_time = function == "timestamp" || operands.iter().any(is_ago);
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
            ("Get", [_, resource, namespace, name]) if resource.text()? == "configmaps" => {
                Value::of_object(self.input, "ConfigMap", namespace.text()?, name.text()?)
            }
            (_, [image]) if *image == IMAGE => Ok(request::image_data("config")),
            _ => Err(unknown(function)),
        }
    }
}

fn logic(function: &str, operands: &[Value]) -> Option<Read<Value>> {
    let truths = || each(operands, |operand| operand.clone().truth());
    Some(match (function, operands) {
        (operators::LOGICAL_AND, _) => truths().map(|parts| Truth::all(parts).into()),
        (operators::LOGICAL_OR, _) => truths().map(|parts| Truth::any(parts).into()),
        (operators::LOGICAL_NOT, [operand]) => operand.clone().truth().map(|truth| (!truth).into()),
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
        (_, [other]) if documents::COMPARISONS.contains(&function) => {
            comparison(first, function.trim_matches('_'), other)
        }
        (operators::ADD, [other]) => join(first, other),
        (operators::SUBSTRACT, [other]) => subtract(first, other),
        (operators::IN, [collection]) => {
            collection.clone().map(&mut |within| holds(within, &first))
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
        ("split", [mark]) => mark.text().and_then(|mark| split(first, mark)),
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

/// CEL's `in`, which looks at the keys of a map.
fn holds(collection: Value, wanted: &Value) -> Read<Value> {
    match collection {
        Value::Map(entries) => {
            let keys = entries.into_iter().map(|(key, _)| Value::Text(key));
            has_item(Value::List(keys.collect()), wanted)
        }
        Value::Labels(_) => Ok(collection.field(wanted.text()?)?.is_there().into()),
        _ => has_item(collection, wanted),
    }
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
        Value::Number(number) => match number.as_i64() {
            Some(index @ 0..) => item(collection, index),
            _ => Err(unknown("[]")),
        },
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
        let name = |attestor: &Value| Ok(attestor.clone().field("name")?.text()?.to_owned());
        Ok(Value::Signatures(Signatures {
            attestation: attestation.cloned(),
            attestors: each(attestors, name)?,
        }))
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
