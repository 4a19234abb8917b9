//! Sets a value or adds an item in YAML text, and leaves every other byte as it is.
//!
//! An edit through an alias may land in the wrong place. The rendering that follows finds that out.

use std::ops::Range;

use preclear_model::yaml::{self, Node};
use serde_json::{Value, json};

/// Which end of a list an item goes to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum End {
    First,
    Last,
}

/// How far a path could be followed.
struct Reached<'a> {
    node: &'a Node,
    /// The key whose value `node` is.
    key: Option<&'a Node>,
    /// Whether `node` is inside brackets.
    in_flow: bool,
    rest: &'a [String],
}

/// The node at a path, in which a number is an item of a list.
pub(super) fn get<'a>(root: &'a Node, path: &'a [String]) -> Option<&'a Node> {
    let reached = reach(root, path);
    reached.rest.is_empty().then_some(reached.node)
}

/// Sets a string, and adds the mappings on the way to it. `root` is absent for an empty file.
pub(super) fn set(text: &str, root: Option<&Node>, path: &[String], value: &str) -> Option<String> {
    let Some(root) = root else {
        let gap = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            newline(text)
        };
        let lines = block(text, &nest(path, json!(value)), 0, None)?;
        return Some(format!(
            "{text}{gap}{}{}",
            lines.trim_start(),
            newline(text)
        ));
    };
    let reached = reach(root, path);
    if reached.rest.is_empty() && reached.node.text().is_some() {
        return Some(replace(text, reached.node, value));
    }
    add(text, &reached, &nest(reached.rest, json!(value)), None)
}

/// Adds an item to a list, and the list if there is none. The comment goes above the item.
pub(super) fn push(
    text: &str,
    root: &Node,
    path: &[String],
    item: &Value,
    end: End,
    comment: Option<&str>,
) -> Option<String> {
    let reached = reach(root, path);
    let items = reached
        .node
        .items()
        .filter(|_| reached.rest.is_empty())
        .unwrap_or_default();
    let (Some(first), Some(last)) = (items.first(), items.last()) else {
        return add(text, &reached, &nest(reached.rest, json!([item])), comment);
    };
    if is_flow(reached.node) {
        return Some(match end {
            End::First => insert(text, first.span().start, &format!("{}, ", flow(item))),
            End::Last => insert(text, last.span().end, &format!(", {}", flow(item))),
        });
    }
    let dash = text[..first.span().start].rfind('-')?;
    let at = match end {
        End::First => line_end(text, reached.key?.span().end),
        End::Last => block_end(text, dash, "-"),
    };
    Some(insert(
        text,
        at,
        &block(text, &json!([item]), column(text, dash), comment)?,
    ))
}

/// Adds a key to a mapping, next to one whose value is on its own line.
pub(super) fn add_after(
    text: &str,
    mapping: &Node,
    after: &str,
    key: &str,
    value: &str,
) -> Option<String> {
    let (name, neighbour) = mapping
        .entries()?
        .iter()
        .find(|(name, _)| name.text() == Some(after))?;
    let entry = json!({key: value});
    Some(if is_flow(mapping) {
        insert(
            text,
            neighbour.span().end,
            &format!(", {}", flow_entries(&entry)),
        )
    } else {
        let lines = block(text, &entry, column(text, name.span().start), None)?;
        insert(text, line_end(text, name.span().end), &lines)
    })
}

/// Replaces a scalar, in the quotes that it has.
pub(super) fn replace(text: &str, node: &Node, value: &str) -> String {
    let written = match text[node.span()].chars().next() {
        Some('\'') => format!("'{}'", value.replace('\'', "''")),
        Some('"') => json!(value).to_string(),
        _ => yaml::to_string(&value)
            .map_or_else(|_| json!(value).to_string(), |text| text.trim_end().into()),
    };
    splice(text, node.span(), &written)
}

pub(super) fn replace_fields(
    text: &str,
    mapping: &Node,
    values: &[(&str, &str)],
) -> Option<String> {
    let nodes = values
        .iter()
        .map(|(key, value)| Some((mapping.get(key)?, *value)));
    let mut nodes = nodes.collect::<Option<Vec<_>>>()?;
    // From the end, so that the places before each edit stay where they are.
    nodes.sort_by_key(|(node, _)| std::cmp::Reverse(node.span().start));
    nodes.dedup_by_key(|(node, _)| node.span().start);
    Some(nodes.into_iter().fold(text.into(), |text, (node, value)| {
        replace(&text, node, value)
    }))
}

fn reach<'a>(root: &'a Node, path: &'a [String]) -> Reached<'a> {
    let mut reached = Reached {
        node: root,
        key: None,
        in_flow: false,
        rest: path,
    };
    while let [step, rest @ ..] = reached.rest {
        let entry = reached
            .node
            .entries()
            .and_then(|entries| entries.iter().find(|(key, _)| key.text() == Some(step)));
        let item = reached
            .node
            .items()
            .zip(step.parse::<usize>().ok())
            .and_then(|(items, index)| items.get(index));
        let Some(node) = entry.map(|(_, value)| value).or(item) else {
            break;
        };
        let in_flow = reached.in_flow || is_flow(reached.node);
        reached = Reached {
            node,
            key: entry.map(|(key, _)| key),
            in_flow,
            rest,
        };
    }
    reached
}

/// Adds the one key of `value` to a mapping, or puts `value` in the place of nothing.
fn add(text: &str, reached: &Reached<'_>, value: &Value, comment: Option<&str>) -> Option<String> {
    let node = reached.node;
    let span = node.span();
    if let Some((first, _)) = node
        .entries()
        .and_then(<[_]>::first)
        .filter(|_| value.is_object())
    {
        return Some(if is_flow(node) {
            insert(
                text,
                first.span().start,
                &format!("{}, ", flow_entries(value)),
            )
        } else {
            let lines = block(text, value, column(text, span.start), comment)?;
            insert(text, block_end(text, span.start, ""), &lines)
        });
    }

    let is_empty = node.is_null()
        || node.entries().is_some_and(<[_]>::is_empty)
        || node.items().is_some_and(<[_]>::is_empty);
    let Some(key) = reached.key.filter(|_| !reached.in_flow) else {
        return (is_empty && !span.is_empty()).then(|| splice(text, span, &flow(value)));
    };
    let colon = key.span().end + text[key.span().end..].find(':')? + 1;
    let written = colon..if span.is_empty() {
        colon
    } else {
        span.end.max(colon)
    };
    match value.as_str() {
        _ if !is_empty => None,
        Some(string) => Some(splice(
            text,
            written,
            &format!(" {}", yaml::to_string(&string).ok()?.trim_end()),
        )),
        None => {
            let lines = block(text, value, column(text, key.span().start) + 2, comment)?;
            Some(splice(
                &insert(text, line_end(text, written.end), &lines),
                written,
                "",
            ))
        }
    }
}

/// A value below some keys. `0` makes a list.
pub(super) fn nest(path: &[String], value: Value) -> Value {
    path.iter().rev().fold(value, |inner, key| {
        if key == "0" {
            json!([inner])
        } else {
            json!({key: inner})
        }
    })
}

/// Lines that go at the end of another, so each starts with a line break.
fn block(text: &str, value: &Value, column: usize, comment: Option<&str>) -> Option<String> {
    let written = yaml::to_string(value).ok()?;
    let mut lines: Vec<_> = written.lines().map(str::to_owned).collect();
    if let Some(comment) = comment {
        let item = lines
            .iter()
            .rposition(|line| line.trim_start().starts_with("- "))?;
        lines.insert(
            item,
            format!("{}{comment}", " ".repeat(indent(&lines[item]))),
        );
    }
    let start = format!("{}{}", newline(text), " ".repeat(column));
    Some(
        lines
            .iter()
            .flat_map(|line| [start.as_str(), line])
            .collect(),
    )
}

/// JSON is right inside any brackets, and the file may be JSON.
fn flow(value: &Value) -> String {
    match value {
        Value::Object(_) => format!("{{{}}}", flow_entries(value)),
        Value::Array(items) => {
            format!(
                "[{}]",
                items.iter().map(flow).collect::<Vec<_>>().join(", ")
            )
        }
        scalar => scalar.to_string(),
    }
}

fn flow_entries(mapping: &Value) -> String {
    let entries = mapping.as_object().into_iter().flatten();
    entries
        .map(|(key, value)| format!("{}: {}", json!(key), flow(value)))
        .collect::<Vec<_>>()
        .join(", ")
}

fn is_flow(node: &Node) -> bool {
    let location = node.location();
    node.text().is_none() && location.source().text()[node.span()].starts_with(['{', '['])
}

/// The end of the last line of a block, whose own lines start with `opening`.
fn block_end(text: &str, start: usize, opening: &str) -> usize {
    let column = column(text, start);
    let mut end = line_end(text, start);
    let mut at = end;
    for line in text[end..].split_inclusive('\n') {
        let content = line.trim();
        let is_marker = line.starts_with("---") || line.starts_with("...");
        let is_own = indent(line) == column
            && content.starts_with(opening)
            && !content.starts_with('#')
            && !is_marker;
        if !content.is_empty() && (indent(line) > column || is_own) {
            end = line_end(text, at);
        } else if !content.is_empty() && !content.starts_with('#') {
            break;
        }
        at += line.len();
    }
    end
}

fn line_end(text: &str, at: usize) -> usize {
    text[at..]
        .find(['\r', '\n'])
        .map_or(text.len(), |end| at + end)
}

fn column(text: &str, at: usize) -> usize {
    at - text[..at].rfind('\n').map_or(0, |end| end + 1)
}

fn indent(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

fn newline(text: &str) -> &'static str {
    if text.contains("\r\n") { "\r\n" } else { "\n" }
}

fn insert(text: &str, at: usize, new: &str) -> String {
    splice(text, at..at, new)
}

fn splice(text: &str, span: Range<usize>, new: &str) -> String {
    [&text[..span.start], new, &text[span.end..]].concat()
}

#[cfg(test)]
mod tests;
