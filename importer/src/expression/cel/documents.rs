//! Calls on a value inside an image's config or an attestation, which are written out again as CEL.

use cel::common::ast::operators;

use crate::expression::data::{Data, is_identifier, quoted};
use crate::expression::value::Value;
use crate::formula::{Read, each};

/// As the parser names them, with a `_` for each operand.
pub(super) const COMPARISONS: [&str; 6] = ["_==_", "_!=_", "_<_", "_<=_", "_>_", "_>=_"];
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
    let printed = each(operands, |operand| print(operand, data))?;
    let cel = match (function, printed.as_slice()) {
        (_, [left, right]) if COMPARISONS.contains(&function) || function == operators::IN => {
            format!("({left} {} {right})", function.trim_matches(['_', '@']))
        }
        (operators::INDEX, [parent, key]) => format!("{parent}[{key}]"),
        (operators::OPT_INDEX, [parent, key]) => format!("{parent}[?{key}]"),
        (operators::OPT_SELECT, [parent, key]) => match operands[1].text()? {
            name if is_identifier(name) => format!("{parent}.?{name}"),
            _ => format!("{parent}[?{key}]"),
        },
        ("size", [value]) => format!("size({value})"),
        (_, [receiver, arguments @ ..]) if METHODS.contains(&function) => {
            format!("{receiver}.{function}({})", arguments.join(", "))
        }
        _ => return Err(format!("it uses `{function}` on an image's contents")),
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
            let items = each(items, |item| print(item, beside))?;
            Ok(format!("[{}]", items.join(", ")))
        }
        _ => Err("it compares an image's contents with more than a constant".into()),
    }
}
