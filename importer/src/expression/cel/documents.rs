//! Calls on a value inside an image's config or an attestation, which are written out again as CEL.

use cel::common::ast::operators;

use crate::check::{Read, Unreadable};
use crate::expression::data::{Data, is_identifier, quoted};
use crate::expression::value::Value;

const INFIX: [(&str, &str); 7] = [
    (operators::EQUALS, "=="),
    (operators::NOT_EQUALS, "!="),
    (operators::LESS, "<"),
    (operators::LESS_EQUALS, "<="),
    (operators::GREATER, ">"),
    (operators::GREATER_EQUALS, ">="),
    (operators::IN, "in"),
];
/// Standard methods, which mean the same in a `where`.
const METHODS: [&str; 6] = [
    "startsWith",
    "endsWith",
    "contains",
    "matches",
    "orValue",
    "hasValue",
];

/// `operands` starts with the receiver, if there is one. One of them is `data`.
pub(super) fn call(function: &str, data: &Data, operands: &[Value]) -> Read<Value> {
    let printed: Vec<_> = operands
        .iter()
        .map(|operand| print(operand, data))
        .collect::<Read<_>>()?;
    let infix = INFIX.iter().find(|(name, _)| *name == function);
    let cel = match (function, printed.as_slice(), infix) {
        (_, [left, right], Some((_, operator))) => format!("({left} {operator} {right})"),
        (operators::INDEX, [parent, key], _) => format!("{parent}[{key}]"),
        (operators::OPT_INDEX, [parent, key], _) => format!("{parent}[?{key}]"),
        (operators::OPT_SELECT, [parent, key], _) => match operands[1].text()? {
            name if is_identifier(name) => format!("{parent}.?{name}"),
            _ => format!("{parent}[?{key}]"),
        },
        ("size", [value], _) => format!("size({value})"),
        (_, [receiver, arguments @ ..], _) if METHODS.contains(&function) => {
            format!("{receiver}.{function}({})", arguments.join(", "))
        }
        _ => {
            return Err(Unreadable::because(format!(
                "it uses `{function}` on an image's contents"
            )));
        }
    };
    Ok(Value::Data(data.derived(cel)))
}

fn print(value: &Value, beside: &Data) -> Read<String> {
    match value {
        Value::Data(data) if data.document == beside.document => Ok(data.cel.clone()),
        Value::Null => Ok("null".into()),
        Value::Text(text) => Ok(quoted(text)),
        Value::Number(number) => Ok(number.to_string()),
        _ if *value == true.into() => Ok("true".into()),
        _ if *value == false.into() => Ok("false".into()),
        Value::Map(entries) if entries.is_empty() => Ok("{}".into()),
        Value::List(items) => {
            let items: Vec<_> = items
                .iter()
                .map(|item| print(item, beside))
                .collect::<Read<_>>()?;
            Ok(format!("[{}]", items.join(", ")))
        }
        _ => Err(Unreadable::because(
            "it compares an image's contents with more than a constant",
        )),
    }
}
