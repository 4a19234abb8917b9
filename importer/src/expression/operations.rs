//! The operations that CEL and JMESPath share.

use std::cmp::Ordering;

use preclear_model::time::parse_age;
use serde_json::Number;

use super::data::{Data, quoted};
use super::regexes;
use super::text::{End, Subject};
use super::truth::Truth;
use super::value::{Each, Value};
use crate::formula::{Atom, Formula, Read, each};
use crate::glob::{has_wildcard, wildcard_matches};

pub(super) fn unknown(operation: &str) -> String {
    let operation = operation.trim_matches(['_', '@']);
    format!("Preclear cannot follow this use of `{operation}`")
}

/// Whether text matches any of these wildcard patterns.
pub(crate) fn matches_any(text: Value, globs: &[String]) -> Read<Truth> {
    let outcome = text.map(&mut |text| match text {
        Value::Text(text) => Ok(globs.iter().any(|it| wildcard_matches(it, &text)).into()),
        Value::Subject(subject) => {
            Ok(Formula::any(each(globs, |glob| subject.matches(glob))?).into())
        }
        Value::Data(data) => Ok(data.matches_any(globs).into()),
        _ => Err("it compares something other than text with a pattern".into()),
    });
    outcome?.truth()
}

/// Whether text has a plain part at its start, at its end or anywhere: `before` and `after` are `*`
/// where more text may be.
pub(crate) fn has_part(text: Value, before: &str, part: &Value, after: &str) -> Read<Value> {
    text.map_with(part, &mut |text, part| {
        let part = part.text()?;
        match text {
            _ if !has_wildcard(part) => {
                Ok(matches_any(text, &[format!("{before}{part}{after}")])?.into())
            }
            // No image, name or label holds a `*` or a `?`.
            Value::Subject(_) => Ok(false.into()),
            _ => Err("it looks for a `*` or `?` as plain text".into()),
        }
    })
}

pub(crate) fn matches_regex(text: Value, regex: &str) -> Read<Value> {
    let compiled = regex::Regex::new(regex).map_err(|_| "a regex is not plain RE2")?;
    text.map(&mut |text| match text {
        Value::Text(text) => Ok(compiled.is_match(&text).into()),
        Value::Subject(subject) => Ok(regexes::matches(&subject, regex)?.into()),
        Value::Data(data) => Ok(data
            .derived(format!("{}.matches({})", data.cel, quoted(regex)))
            .truth()
            .into()),
        _ => Err(unknown("matches")),
    })
}

pub(crate) fn equals(left: Value, right: &Value) -> Read<Value> {
    left.map_with(right, &mut |left, right| match (left, right) {
        (Value::Text(a), Value::Text(b)) => Ok((a == b).into()),
        (Value::Number(a), Value::Number(b)) => Ok((a.as_f64() == b.as_f64()).into()),
        (Value::Null, Value::Null) => Ok(true.into()),
        (Value::Data(data), Value::Null) | (Value::Null, Value::Data(data)) => {
            Ok((!data.is_there()).into())
        }
        (Value::Null, _) | (_, Value::Null) => Ok(false.into()),
        (text @ Value::Text(_), other) | (other, text @ Value::Text(_)) => {
            has_part(other, "", &text, "")
        }
        (Value::Data(data), Value::Bool(flag)) if flag == true.into() || flag == false.into() => {
            let flag = flag == true.into();
            let truth = data.compared(format!("== {flag}"), format!("== {}", !flag));
            Ok(truth.into())
        }
        (Value::Bool(a), Value::Bool(b)) => {
            let both = Truth::all([a.clone(), b.clone()]);
            Ok(Truth::any([both, Truth::all([!a, !b])]).into())
        }
        (Value::Data(data), Value::Number(number)) => Ok(data.equals_number(&number).into()),
        (count, number @ Value::Number(_)) | (number @ Value::Number(_), count) => {
            let is_less = compare(count.clone(), Ordering::Less, &number)?.truth()?;
            let is_more = compare(count, Ordering::Greater, &number)?.truth()?;
            Ok(Truth::all([!is_less, !is_more]).into())
        }
        _ => Err(unknown("==")),
    })
}

/// `operator` is `==`, `!=`, `<`, `<=`, `>` or `>=`.
pub(crate) fn comparison(left: Value, operator: &str, right: &Value) -> Read<Value> {
    let negated = |outcome: Value| Ok((!outcome.truth()?).into());
    match operator {
        "==" => equals(left, right),
        "<" => compare(left, Ordering::Less, right),
        ">" => compare(left, Ordering::Greater, right),
        "!=" => negated(equals(left, right)?),
        ">=" => negated(compare(left, Ordering::Less, right)?),
        "<=" => negated(compare(left, Ordering::Greater, right)?),
        _ => Err(unknown(operator)),
    }
}

/// Whether the left is less than the right, or greater.
fn compare(left: Value, wanted: Ordering, right: &Value) -> Read<Value> {
    left.map_with(right, &mut |left, right| {
        let (value, wanted, limit) = match (left, right) {
            (limit @ (Value::Number(_) | Value::Text(_) | Value::Ago(_)), value) => {
                (value, wanted.reverse(), limit)
            }
            (value, limit) => (value, wanted, limit),
        };
        let is_less = wanted == Ordering::Less;
        let truth: Truth = match (value, limit) {
            (Value::Number(a), Value::Number(b)) => {
                (a.as_f64().partial_cmp(&b.as_f64()) == Some(wanted)).into()
            }
            (Value::Data(data), Value::Number(limit)) => {
                let (holds, fails) = if is_less { ("<", ">=") } else { (">", "<=") };
                data.compared(format!("{holds} {limit}"), format!("{fails} {limit}"))
            }
            // The instant at which an age equals its limit makes no difference.
            (Value::Age(data), Value::Text(age)) if is_less => !older_than(&data, age)?,
            (Value::Age(data), Value::Text(age)) => older_than(&data, age)?,
            (Value::Data(data), Value::Ago(age)) if is_less => older_than(&data, age)?,
            (Value::Data(data), Value::Ago(age)) => !older_than(&data, age)?,
            (count, Value::Number(limit)) if is_less => (!at_least(count, &limit, 0)?).into(),
            (count, Value::Number(limit)) => at_least(count, &limit, 1)?.into(),
            _ => return Err(unknown("<")),
        };
        Ok(truth.into())
    })
}

fn older_than(time: &Data, age: String) -> Read<Truth> {
    parse_age(&age).map_err(|_| format!("`{age}` is not an age"))?;
    Ok(Atom::OlderThan {
        document: time.document.clone(),
        field: time.cel.clone(),
        age,
    }
    .into())
}

/// Whether a count reaches a limit and so many more.
fn at_least(count: Value, limit: &Number, more: usize) -> Read<Formula> {
    let limit = limit.as_u64().ok_or_else(|| unknown("<"))? as usize;
    match (count, limit.saturating_add(more)) {
        (Value::Count(..) | Value::Signatures(_), 0) => Ok(Formula::TRUE),
        (Value::Count(lists, filter), 1) => Ok(Formula::some_image(lists, filter)),
        (Value::Signatures(of), count) if count > of.attestors.len() => Ok(Formula::FALSE),
        (Value::Signatures(of), count) => Ok(Atom::Signed(of, count).into()),
        _ => Err("it counts something that a rule cannot".into()),
    }
}

pub(crate) fn size(value: Value) -> Read<Value> {
    value.map(&mut |value| match value {
        Value::Text(text) => Ok(Value::Number(text.chars().count().into())),
        Value::List(items) if items.iter().all(|item| item.is_there() == Formula::TRUE) => {
            Ok(Value::Number(items.len().into()))
        }
        Value::Map(entries) => Ok(Value::Number(entries.len().into())),
        Value::Each(each) => Ok(Value::Count(each.lists, each.filter)),
        Value::Pieces(subject, separator) => Ok(Value::PieceCount(subject, separator)),
        Value::Data(data) => Ok(Value::Data(data.derived(format!("size({})", data.cel)))),
        _ => Err(unknown("size")),
    })
}

/// Joins two lists, or two texts.
pub(crate) fn join(left: Value, right: &Value) -> Read<Value> {
    left.map_with(right, &mut |left, right| match (left, right) {
        (Value::Text(a), Value::Text(b)) => Ok(Value::Text(a + &b)),
        (Value::List(a), Value::List(b)) => Ok(Value::List([a, b].concat())),
        (Value::List(none), each @ Value::Each(_)) | (each @ Value::Each(_), Value::List(none))
            if none.is_empty() =>
        {
            Ok(each)
        }
        (Value::Each(a), Value::Each(b)) if a.filter == b.filter && a.item == b.item => {
            Ok(Value::Each(Each {
                lists: a.lists.with(b.lists),
                ..a
            }))
        }
        _ => Err(unknown("+")),
    })
}

pub(crate) fn split(text: Value, separator: &str) -> Read<Value> {
    text.map(&mut |text| match (text, separator.parse()) {
        (Value::Text(text), _) if !separator.is_empty() => {
            let pieces = text.split(separator).map(|piece| Value::Text(piece.into()));
            Ok(Value::List(pieces.collect()))
        }
        (Value::Subject(subject), Ok(separator @ ('/' | ':' | '@'))) => {
            Ok(Value::Pieces(subject, separator))
        }
        _ => Err(unknown("split")),
    })
}

/// An item of a list. JMESPath counts a negative index from the end.
pub(crate) fn item(list: Value, index: i64) -> Read<Value> {
    let piece = |subject, separator, end| {
        let of = Box::new(subject);
        Ok(Value::Subject(Subject::Piece { of, separator, end }))
    };
    list.map(&mut |list| match (list, usize::try_from(index)) {
        (Value::List(items), Ok(index)) => {
            Ok(items.into_iter().nth(index).unwrap_or(Value::Missing))
        }
        (Value::Data(data), Ok(index)) => Ok(Value::Data(data.index(index))),
        (Value::Pieces(subject, separator), Ok(0)) => piece(subject, separator, End::First),
        (Value::Pieces(subject, separator), _) if index == -1 => {
            piece(subject, separator, End::Last)
        }
        _ => Err("it picks a container, or a piece of text, by its position".into()),
    })
}

/// Whether a list has an item.
pub(crate) fn has_item(list: Value, wanted: &Value) -> Read<Value> {
    Ok(list.any(&mut |item| equals(item, wanted)?.truth())?.into())
}
