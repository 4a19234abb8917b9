//! An in-toto statement, parsed in full so that its fields can be read.

use jiff::Timestamp;
use preclear_model::words::shown;
use serde_json::{Map, Value};

use super::CLOCK_SKEW;
use crate::discovery::Payload;

pub(crate) struct Statement(Value);

impl Statement {
    pub(crate) fn parse(json: &[u8]) -> Result<Self, String> {
        let parsed = serde_json::from_slice(json);
        parsed
            .map(Self)
            .map_err(|cause| format!("its statement cannot be read: {}", shown(cause)))
    }

    pub(crate) fn read(payload: Payload<'_>) -> Result<Self, String> {
        let file = match payload {
            Payload::Statement(json) => return Self::parse(json),
            Payload::File(file) => str::from_utf8(file).map_err(|_| "it is not UTF-8 text")?,
        };
        // SPDX also has a form that is plain text.
        let predicate = serde_json::from_str(file.trim_start_matches('\u{feff}'))
            .unwrap_or_else(|_| file.into());
        let mut fields = Map::new();
        fields.insert("predicate".into(), predicate);
        Ok(Self(fields.into()))
    }

    pub(crate) fn into_predicate(mut self) -> Value {
        self.0
            .get_mut("predicate")
            .map(Value::take)
            .unwrap_or_default()
    }

    /// The time in the field at this path.
    pub(crate) fn time_at(&self, path: &[String], now: Timestamp) -> Result<Timestamp, String> {
        time_in(&self.0, path, &path.join("."), now)
    }
}

/// `name` is what a message calls the field.
pub(super) fn time_in(
    value: &Value,
    path: &[String],
    name: &str,
    now: Timestamp,
) -> Result<Timestamp, String> {
    if let Some((field, rest)) = path.split_first() {
        let decoded = decoded_text(value);
        return time_in(&decoded.as_ref().unwrap_or(value)[field], rest, name, now);
    }
    match value.as_str().map(str::parse::<Timestamp>) {
        Some(Ok(time)) if time.duration_since(now) <= CLOCK_SKEW => Ok(time),
        // Such a date would stay the newest, and fresh, for as long as its author liked.
        Some(Ok(time)) => Err(format!(
            "{name} is in the future, at {time}, and this machine's clock says {now:.0}"
        )),
        _ if value.is_null() => Err(format!("it has no {name}")),
        _ => Err(format!("{name} is {}, not an RFC 3339 time", shown(value))),
    }
}

/// The JSON in a text. `cosign attest --type custom` puts the user's file in `Data` that way.
pub(super) fn decoded_text(value: &Value) -> Option<Value> {
    serde_json::from_str(value.as_str()?.trim_start_matches('\u{feff}')).ok()
}
