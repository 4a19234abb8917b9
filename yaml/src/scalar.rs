//! The type of an unquoted scalar, by the YAML 1.1 rules of kubectl's reader, go-yaml v2.

use serde_json::Value as Json;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Null,
    Bool,
    Number,
    String,
}

pub(super) fn resolve(text: &str) -> Type {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Type::Null,
        _ if boolean(text).is_some() => Type::Bool,
        _ if number(text).is_some() => Type::Number,
        _ => Type::String,
    }
}

pub(super) fn boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => {
            Some(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => {
            Some(false)
        }
        _ => None,
    }
}

/// The value of a number, which is null if JSON has no way to write it.
pub(super) fn number(text: &str) -> Option<Json> {
    if !text.starts_with(|c| matches!(c, '0'..='9' | '+' | '-' | '.')) {
        return None;
    }
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if matches!(unsigned, ".inf" | ".Inf" | ".INF") || matches!(text, ".nan" | ".NaN" | ".NAN") {
        return Some(Json::Null);
    }
    // After a leading dot Go's own syntax applies, in which `_` must stand between digits.
    let is_digit = |c: char| c.is_ascii_digit();
    let joins = |at: usize| text[..at].ends_with(is_digit) && text[at + 1..].starts_with(is_digit);
    if text.starts_with('.') && !text.match_indices('_').all(|(at, _)| joins(at)) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| {
        let float = text.parse::<f64>().ok().filter(|float| float.is_finite())?;
        // Go writes a whole float to JSON with no fraction, so the server reads an integer.
        let whole = float as i64;
        Some(if whole as f64 == float {
            whole.into()
        } else {
            float.into()
        })
    })
}

/// Go's `strconv.ParseInt` in base 0.
fn integer(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let size = u64::from_str_radix(digits, radix)
        .ok()
        .filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') {
        0_i64.checked_sub_unsigned(size).map(Json::from)
    } else {
        Some(size.into())
    }
}
