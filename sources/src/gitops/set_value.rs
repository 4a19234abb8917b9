//! Sets one of a chart's values by a path and a text, as helm's `--set` does.

use regex::regex;
use serde_json::{Map, Value};

/// helm's own limit.
const LAST_INDEX: usize = 65_536;

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    Key(String),
    Index(usize),
}

impl Step {
    pub(super) fn of<'a>(&self, value: &'a Value) -> &'a Value {
        match self {
            Self::Key(key) => &value[key],
            Self::Index(index) => &value[index],
        }
    }
}

/// Reads a path such as `env[0].a\.b`.
pub(super) fn steps(path: &str) -> Option<Vec<Step>> {
    let mut steps = Vec::new();
    for found in regex!(r"\[(\d+)\]|((?:\\.|[^.\[\\])+)").captures_iter(path) {
        steps.push(match found.get(1) {
            Some(index) => Step::Index(index.as_str().parse().ok().filter(|it| *it <= LAST_INDEX)?),
            None => Step::Key(unescaped(&found[2])),
        });
    }
    Some(steps).filter(|steps| matches!(steps.first(), Some(Step::Key(_))))
}

pub(super) fn set(mut value: &mut Value, steps: &[Step], new: Value) {
    for step in steps {
        value = match step {
            Step::Key(key) => {
                if !value.is_object() {
                    *value = Map::new().into();
                }
                &mut value[key]
            }
            Step::Index(index) => {
                let mut list = value.as_array().cloned().unwrap_or_default();
                list.resize(list.len().max(index + 1), Value::Null);
                *value = list.into();
                &mut value[index]
            }
        };
    }
    *value = new;
}

/// What a text stands for. `None` if a comma in it starts another assignment.
pub(super) fn parse(text: &str, is_string: bool) -> Option<Value> {
    let parts = |text| {
        regex!(r"(?s)(?:\\.|[^,\\])+")
            .find_iter(text)
            .map(|it| it.as_str())
    };
    let scalar = |text: &str| {
        if is_string {
            unescaped(text).into()
        } else {
            typed(unescaped(text))
        }
    };
    if let Some(list) = text.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
        return Some(parts(list).map(scalar).collect());
    }
    match parts(text).count() {
        0 | 1 => Some(scalar(text)),
        _ => None,
    }
}

fn typed(text: String) -> Value {
    match text.to_lowercase().as_str() {
        "true" => true.into(),
        "false" => false.into(),
        "null" => Value::Null,
        "0" => 0.into(),
        _ if text.starts_with('0') => text.into(),
        _ => text
            .parse::<i64>()
            .map_or_else(|_| text.as_str().into(), Value::from),
    }
}

fn unescaped(text: &str) -> String {
    regex!(r"(?s)\\(.)").replace_all(text, "$1").into()
}
