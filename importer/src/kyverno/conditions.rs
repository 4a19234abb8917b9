//! An attestation's conditions, from JMESPath over the predicate to CEL.
//!
//! Kyverno converts between types where CEL does not. So each comparison is written to be false, or
//! an error, on a value of another type: never true.

use preclear_model::time::parse_age;
use regex::regex;
use serde_json::Value;

use crate::demand::Attestation;
use crate::field::Field;
use crate::glob::{has_wildcard, wildcard_regex};
use crate::note::Notes;

/// The variables that Kyverno has beside the predicate's fields.
const BUILT_IN: [&str; 7] = [
    "request",
    "image",
    "images",
    "element",
    "target",
    "serviceAccountName",
    "serviceAccountNamespace",
];
const RESERVED: &str = "as break const continue else false for function if import in let loop \
    namespace null package return true var void while";

pub(super) fn read(
    blocks: Field<'_>,
    context: Field<'_>,
    attestation: &mut Attestation,
    notes: &mut Notes,
) {
    let variables = context.items().map(|it| it.get("name").text()).chain(BUILT_IN);
    let reader = Reader { variables: variables.collect() };
    for block in blocks.items() {
        notes.only(block, "all any");
        notes.looser(
            blocks,
            "every attestation of this type had to meet the conditions, but now the newest decides",
        );
        for condition in block.get("all").items() {
            match reader.age(condition).filter(|_| attestation.max_age.is_none()) {
                Some(age) => {
                    notes.looser(condition, "the age is now checked on approval, not at each admission: run `preclear verify` on a schedule");
                    attestation.max_age = Some(age);
                }
                None => attestation.conditions.push(reader.cel(condition, notes)),
            }
        }
        let any: Vec<_> = block.get("any").items().map(|it| reader.cel(it, notes)).collect();
        if !any.is_empty() {
            attestation.conditions.push(format!("({})", any.join(" || ")));
        }
    }
}

struct Reader<'a> {
    variables: Vec<&'a str>,
}

impl Reader<'_> {
    fn cel(&self, condition: Field<'_>, notes: &mut Notes) -> String {
        notes.only(condition, "key operator value message");
        let is_amount = |text: &str| regex!(r"^[+-]?(\d*\.?\d+[A-Za-z]*)+$").is_match(text);
        if condition.get("operator").text().to_ascii_lowercase().starts_with("notequal")
            && condition.get("value").to_json().as_str().is_some_and(is_amount)
        {
            notes.looser(
                condition,
                "this now compares text, where Kyverno takes `1` and `1.0` as equal",
            );
        }
        self.comparison(condition).unwrap_or_else(|| {
            notes.unsupported(
                condition,
                "this condition is more than a comparison of one field of the predicate with a constant",
                "write it in CEL as the attestation's `where`, such as `predicate.findings.all(f, f.severity != \"CRITICAL\")`",
            );
            Attestation::UNWRITTEN.into()
        })
    }

    /// `time_since('', '{{ field }}', '')`, at most some time.
    fn age(&self, condition: Field<'_>) -> Option<(String, String)> {
        let since = regex!(r"^time_since\(\s*''\s*,\s*(?:'\{\{(.*)\}\}'|([^']*?))\s*,\s*''\s*\)$");
        let key = expression(condition)?;
        let found = since.captures(&key)?;
        let field =
            self.path(found.get(1).or(found.get(2))?.as_str()).filter(|it| !it.contains('['))?;
        let operator = condition.get("operator").text().trim_start_matches("Duration");
        let age = condition.get("value").to_json().as_str()?.to_owned();
        (matches!(operator, "LessThan" | "LessThanOrEquals") && parse_age(&age).is_ok())
            .then_some((age, field))
    }

    fn comparison(&self, condition: Field<'_>) -> Option<String> {
        let (key, value) = (expression(condition)?, condition.get("value").to_json());
        let operator = condition.get("operator").text().to_ascii_lowercase();
        let is_equals = matches!(operator.as_str(), "equal" | "equals");
        let is_not_equals = matches!(operator.as_str(), "notequal" | "notequals");
        let search = regex!(r"^regex_match\(\s*'([^']*)'\s*,\s*(?:'\{\{(.*)\}\}'|([^']*?))\s*\)$");
        if let Some(found) = search.captures(&key) {
            let field = self.path(found.get(2).or(found.get(3))?.as_str())?;
            let is_plain = !found[1].contains("{{")
                && !found[1].contains(r"\\")
                && regex::Regex::new(&found[1]).is_ok();
            let not = if value.as_bool()? == is_equals { "" } else { "!" };
            return (is_plain && (is_equals || is_not_equals))
                .then(|| format!("{not}{field}.matches({})", string(&found[1])));
        }
        let length = regex!(r"^(?:length\((.*)\)|(.*)\|\s*length\(@\))$").captures(&key);
        let field = match length {
            Some(found) => format!("size({})", self.path(found.get(1).or(found.get(2))?.as_str())?),
            None => self.path(&key)?,
        };
        match (operator.as_str(), &value) {
            (_, Value::Bool(flag)) if is_equals || is_not_equals => {
                Some(format!("{field} == {}", *flag == is_equals))
            }
            (_, Value::Number(number)) if is_equals => Some(format!("{field} == {number}")),
            (_, Value::Number(number)) if is_not_equals => {
                Some(format!("({field} < {number} || {field} > {number})"))
            }
            ("lessthan", Value::Number(number)) => Some(format!("{field} < {number}")),
            ("lessthanorequals", Value::Number(number)) => Some(format!("{field} <= {number}")),
            ("greaterthan", Value::Number(number)) => Some(format!("{field} > {number}")),
            ("greaterthanorequals", Value::Number(number)) => Some(format!("{field} >= {number}")),
            (_, Value::String(_)) if is_equals || is_not_equals => {
                one_of(&field, std::slice::from_ref(&value), is_equals)
            }
            ("in" | "anyin" | "allin", Value::Array(values)) => one_of(&field, values, true),
            ("notin" | "anynotin" | "allnotin", Value::Array(values)) => {
                one_of(&field, values, false)
            }
            _ => None,
        }
    }

    /// A chain of field names, each perhaps with an index.
    fn path(&self, jmespath: &str) -> Option<String> {
        let step = regex!(r#"^\.(?:([A-Za-z_][A-Za-z0-9_]*)|"([^"\\]*)")((?:\[[0-9]{1,9}\])*)"#);
        let dotted = format!(".{}", jmespath.trim());
        let (mut rest, mut cel) = (dotted.as_str(), String::from("predicate"));
        while !rest.is_empty() {
            let found = step.captures(rest)?;
            let name = found.get(1).or(found.get(2))?.as_str();
            if rest.len() == dotted.len() && self.variables.contains(&name) {
                return None;
            }
            let is_identifier =
                found.get(1).is_some() && !RESERVED.split_whitespace().any(|it| it == name);
            cel += &if is_identifier { format!(".{name}") } else { format!("[{}]", string(name)) };
            cel += &found[3];
            rest = &rest[found[0].len()..];
        }
        // Kyverno parses the text of a custom attestation as JSON, which CEL cannot.
        (!cel.starts_with("predicate.Data.") && !cel.starts_with("predicate.Data[")).then_some(cel)
    }
}

/// What is inside a key that is one `{{ variable }}`.
fn expression(condition: Field<'_>) -> Option<String> {
    let key = condition.get("key").to_json();
    Some(key.as_str()?.trim().strip_prefix("{{")?.strip_suffix("}}")?.trim().into())
}

fn one_of(field: &str, values: &[Value], wanted: bool) -> Option<String> {
    let texts = values.iter().map(|value| value.as_str().filter(|text| !text.contains("{{")));
    let texts: Vec<_> = texts.collect::<Option<_>>().filter(|texts: &Vec<_>| !texts.is_empty())?;
    Some(match texts.as_slice() {
        _ if !wanted || texts.iter().any(|text| has_wildcard(text)) => {
            let choices: Vec<_> = texts.iter().map(|text| wildcard_regex(text)).collect();
            let regex = string(&format!("^(?s:{})$", choices.join("|")));
            format!("{}{field}.matches({regex})", if wanted { "" } else { "!" })
        }
        [one] => format!("{field} == {}", string(one)),
        _ => format!(
            "{field} in [{}]",
            texts.iter().map(|it| string(it)).collect::<Vec<_>>().join(", ")
        ),
    })
}

/// A CEL string literal, all in printable ASCII.
fn string(text: &str) -> String {
    let escaped = text.chars().map(|character| match character {
        '\'' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("'{}'", escaped.collect::<String>())
}
