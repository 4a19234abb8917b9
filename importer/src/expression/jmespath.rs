//! Runs Kyverno's `{{ variables }}`, which are JMESPath, on a stand-in for the Pod.

use jmespath::ast::{Ast, Comparator};

use super::Variables;
use super::operations::{
    comparison, has_item, has_part, item, join, matches_any, matches_regex, size, split, unknown,
};
use super::text::Subject;
use super::truth::Truth;
use super::value::Value;
use crate::formula::{Formula, Read, each};

const MAX_LENGTH: usize = 1024;
/// The parser has no limit on nesting, so the characters that can open a level are counted.
const MAX_OPENINGS: usize = 64;

#[derive(Clone)]
pub(crate) struct JmesPath {
    pub variables: Variables,
    /// What has the fields that are not variables. Kyverno puts an attestation's predicate there.
    pub root: Option<Value>,
}

impl JmesPath {
    pub(crate) fn with(&self, name: &str, value: Value) -> Self {
        Self {
            variables: self.variables.with(name, value),
            root: self.root.clone(),
        }
    }

    /// A constant from a policy, with the variables in its texts filled in.
    pub(crate) fn fill(&self, json: &serde_json::Value) -> Read<Value> {
        match json {
            serde_json::Value::String(text) => self.template(text),
            serde_json::Value::Array(items) => each(items, |item| self.fill(item)).map(Value::List),
            _ if json.to_string().contains("{{") => Err("a map holds a variable".into()),
            _ => Ok(Value::constant(json)),
        }
    }

    /// Text with variables in it. One that is nothing but a variable has that variable's type.
    pub(crate) fn template(&self, text: &str) -> Read<Value> {
        self.variables.step(|| {
            let mut filled = String::new();
            let mut rest = text;
            while let Some((before, source, after)) = next_variable(rest) {
                let value = self.search(source, None)?;
                if filled.is_empty() && before.trim().is_empty() && after.trim().is_empty() {
                    return Ok(value);
                }
                filled = filled + before + value.text()?;
                rest = after;
            }
            Ok(Value::Text(filled + rest))
        })
    }

    /// Runs an expression on a value, or else on the variables.
    pub(crate) fn search(&self, source: &str, current: Option<&Value>) -> Read<Value> {
        let parsed = parse(source).ok_or("a variable is not plain JMESPath, or is too long")?;
        self.evaluate(&parsed, current)
    }

    fn evaluate(&self, node: &Ast, current: Option<&Value>) -> Read<Value> {
        let run = |node| self.evaluate(node, current);
        let here = || current.cloned().ok_or("it reads the whole request");
        self.variables.step(|| match node {
            Ast::Identity { .. } => Ok(here()?),
            Ast::Literal { value, .. } => {
                self.fill(&serde_json::to_value(value).unwrap_or_default())
            }
            Ast::Field { name, .. } => self.field(name, current),
            Ast::Index { idx, .. } => item(here()?, (*idx).into()),
            Ast::Subexpr { lhs, rhs, .. } => {
                run(lhs)?.map(&mut |left| self.evaluate(rhs, Some(&left)))
            }
            Ast::Projection { lhs, rhs, .. } => {
                run(lhs)?.project(&mut |item| self.evaluate(rhs, Some(&item)))
            }
            Ast::Condition {
                predicate, then, ..
            } => Ok(run(then)?.only_if(run(predicate)?.truth()?.holds)),
            Ast::Flatten { node, .. } => run(node)?.map(&mut flatten),
            Ast::ObjectValues { node, .. } => run(node)?.map(&mut values),
            Ast::MultiList { elements, .. } => each(elements, run).map(Value::List),
            Ast::MultiHash { elements, .. } => each(elements, |entry| {
                Ok((entry.key.clone(), run(&entry.value)?))
            })
            .map(Value::Map),
            Ast::Or { lhs, rhs, .. } => or_default(run(lhs)?, &run(rhs)?),
            Ast::And { lhs, rhs, .. } => {
                Ok(Truth::all([boolean(run(lhs)?)?, boolean(run(rhs)?)?]).into())
            }
            Ast::Not { node, .. } => Ok((!boolean(run(node)?)?).into()),
            Ast::Comparison {
                comparator,
                lhs,
                rhs,
                ..
            } => Ok(comparison(run(lhs)?, symbol(comparator), &run(rhs)?)?
                .truth()?
                .into()),
            Ast::Function { name, args, .. } => function(name, &each(args, run)?),
            Ast::Slice { .. } | Ast::Expref { .. } => Err("it slices or sorts a list".into()),
        })
    }

    fn field(&self, name: &str, current: Option<&Value>) -> Read<Value> {
        let key = self.template(name)?;
        match (current, &self.root) {
            (Some(Value::ByName(each)), _) if key == Value::Subject(Subject::ContainerName) => {
                Ok(Value::clone(&each.item))
            }
            (Some(parent), _) => parent.clone().field(key.text()?),
            (None, Some(root)) if self.variables.find(name).is_none() => root.clone().field(name),
            (None, _) => self.variables.get(name),
        }
    }
}

/// Nothing if it is not JMESPath, or is too long or too deep to read safely.
pub(crate) fn parse(source: &str) -> Option<Ast> {
    let openings = source.matches(['(', '[', '{', '!', '&', '*']).count();
    if source.len() > MAX_LENGTH || openings > MAX_OPENINGS {
        return None;
    }
    jmespath::parse(source).ok()
}

/// The text before the first variable, its expression, and the text after it. Variables can nest.
fn next_variable(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("{{")?;
    let (end, _) = rest.match_indices("}}").take(MAX_LENGTH).find(|(end, _)| {
        let inside = &rest[..*end];
        inside.matches("{{").count() == inside.matches("}}").count()
    })?;
    Some((before, &rest[..end], &rest[end + 2..]))
}

fn flatten(list: Value) -> Read<Value> {
    let Value::List(items) = list else {
        return Ok(list);
    };
    let mut flat = Value::EMPTY;
    for item in items {
        let more = match item.clone().where_there() {
            Value::List(_) | Value::Each(_) => item.or(&Value::EMPTY),
            _ => Value::List(vec![item]),
        };
        flat = join(flat, &more)?;
    }
    Ok(flat)
}

fn values(map: Value) -> Read<Value> {
    match map {
        Value::ByName(each) => Ok(Value::Each(each)),
        Value::Map(entries) => Ok(Value::List(
            entries.into_iter().map(|(_, value)| value).collect(),
        )),
        _ => Err("it reads every field of an object".into()),
    }
}

/// JMESPath's `||`: the default takes the place of a value that is absent, null, empty or false.
pub(crate) fn or_default(value: Value, default: &Value) -> Read<Value> {
    let is_empty = |value: &Value| match value {
        Value::Text(text) => text.is_empty(),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty(),
        _ => *value == Value::Null,
    };
    // An absent list of containers has none, whichever empty value stands for it.
    let is_list = matches!(value.clone().where_there(), Value::Each(_));
    if is_list && !is_empty(default) {
        return Err("it has a default for a list of containers".into());
    }
    let kept = value.map(&mut |value| match value {
        Value::Bool(truth) => Ok(Truth::any([truth, boolean(default.clone())?]).into()),
        Value::Data(data) => {
            let has_text =
                Formula::from(is_empty(default)).or(data.condition(format!("{} != ''", data.cel)));
            let is_kept = data.is_there().and(has_text);
            Ok(Value::Data(data).only_if(is_kept))
        }
        _ if is_empty(&value) => Ok(Value::Missing),
        _ => Ok(value),
    });
    let empty = Value::EMPTY;
    Ok(kept?.or(if is_list { &empty } else { default }))
}

/// JMESPath takes any value for a condition, but only a real one means the same in CEL.
fn boolean(value: Value) -> Read<Truth> {
    match value {
        Value::Data(_) => Err("a field is used as a condition".into()),
        _ => value.truth(),
    }
}

fn symbol(comparator: &Comparator) -> &'static str {
    match comparator {
        Comparator::Equal => "==",
        Comparator::NotEqual => "!=",
        Comparator::LessThan => "<",
        Comparator::LessThanEqual => "<=",
        Comparator::GreaterThan => ">",
        Comparator::GreaterThanEqual => ">=",
    }
}

fn function(name: &str, arguments: &[Value]) -> Read<Value> {
    let nothing = Value::Text(String::new());
    match (name, arguments) {
        ("length", [value]) => size(value.clone()),
        ("starts_with", [text, part]) => has_part(text.clone(), "", part, "*"),
        ("ends_with", [text, part]) => has_part(text.clone(), "*", part, ""),
        ("contains", [whole, part]) => whole.clone().map(&mut |whole| match whole {
            Value::List(_) | Value::Each(_) => has_item(whole, part),
            Value::Data(_) => Err("`contains` could mean text or a list here".into()),
            _ => has_part(whole, "*", part, "*"),
        }),
        ("regex_match", [Value::Text(regex), text]) if !regex.contains(r"\\") => {
            matches_regex(text.clone(), regex)
        }
        ("pattern_match", [Value::Text(glob), text]) => {
            Ok(matches_any(text.clone(), std::slice::from_ref(glob))?.into())
        }
        ("split", [text, Value::Text(separator)]) => split(text.clone(), separator),
        ("parse_json", [Value::Text(text)]) => serde_json::from_str(text)
            .map(|json| Value::constant(&json))
            .map_err(|_| "`parse_json` is given text that is not JSON".into()),
        ("time_since", [layout, Value::Data(time), end])
            if *layout == nothing && *end == nothing =>
        {
            Ok(Value::Age(time.clone()))
        }
        _ => Err(unknown(name)),
    }
}
