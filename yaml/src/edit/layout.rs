//! Writes new text in the style of the text around it: its indentation, quotes and line ends.

use std::ops::Range;

use serde_json::Value;

use super::End;
use crate::{Node, to_string};

/// How far a path could be followed.
pub(super) struct Reached<'a> {
    pub node: &'a Node,
    /// The steps that lead nowhere yet.
    pub rest: &'a [String],
    /// The key whose value `node` is.
    key: Option<&'a Node>,
    parent: Option<&'a Node>,
}

impl<'a> Reached<'a> {
    pub(super) fn along(root: &'a Node, path: &'a [String]) -> Self {
        let (mut node, mut rest, mut key, mut parent) = (root, path, None, None);
        while let [step, later @ ..] = rest {
            let mut entries = node.entries().into_iter().flatten();
            let entry = entries.find(|(name, _)| name.text() == Some(step));
            let item = || node.items()?.get(step.parse::<usize>().ok()?);
            let Some(next) = entry.map(|(_, value)| value).or_else(item) else {
                break;
            };
            key = entry.map(|(name, _)| name);
            parent = Some(node);
            node = next;
            rest = later;
        }
        Self {
            node,
            rest,
            key,
            parent,
        }
    }
}

pub(super) struct Layout<'a> {
    text: &'a str,
    newline: &'static str,
    /// It goes above the innermost item that is written as a block.
    comment: Option<&'a str>,
}

impl<'a> Layout<'a> {
    pub(super) fn new(text: &'a str, comment: Option<&'a str>) -> Self {
        let used = ["\r\n", "\n", "\r"]
            .into_iter()
            .find(|end| text.contains(end));
        Self {
            text,
            newline: used.unwrap_or("\n"),
            comment,
        }
    }

    /// The first document of a file that has at most comments.
    pub(super) fn start(&self, value: &Value) -> Option<String> {
        let before = self.text.strip_suffix(self.newline).unwrap_or(self.text);
        let text = [before, &self.block(value, 0, 2)?, self.newline].concat();
        Some(text.trim_start().into())
    }

    /// Replaces a scalar, in the quotes that it has.
    pub(super) fn replace(&self, node: &Node, value: &Value) -> Option<String> {
        let old = self.text[node.span()].trim_end();
        let written = match value.as_str() {
            Some(string) if old.starts_with('\'') => format!("'{}'", string.replace('\'', "''")),
            Some(_) if !old.starts_with('"') => to_string(value).ok()?.trim_end().into(),
            _ => value.to_string(),
        };
        let start = node.span().start;
        Some(splice(self.text, start..start + old.len(), &written))
    }

    /// Adds the one member of `value` to a list or a mapping, or puts `value` in place of nothing.
    pub(super) fn add(&self, at: &Reached<'_>, value: &Value, end: End) -> Option<String> {
        let node = at.node;
        let is_empty = node.is_null() || (self.is_flow(node) && members(node).is_empty());
        if let (Some(key), Some(parent)) = (at.key, at.parent)
            && is_empty
            && !self.is_flow(parent)
        {
            return self.fill(key, node, value, self.list_indent(parent));
        }
        if node.is_null() {
            let json = self.json(value, at.parent?, node.span().start);
            return Some(splice(self.text, node.span(), &json));
        }
        if node.text().is_some() || value.is_array() != node.items().is_some() {
            return None;
        }
        if self.is_flow(node) {
            let unfolded = self.unfolded(at, value).filter(|_| end == End::Last);
            return unfolded.or_else(|| self.add_in_brackets(at, value, end));
        }

        let first = match at.key {
            Some(key) => self.first_below(key)?,
            None => node.span().start,
        };
        let place = match end {
            End::First => self.line_end(at.key?.span().end),
            End::Last => self.block_end(first, value.is_array()),
        };
        let lines = self.block(value, self.column(first), self.list_indent(node))?;
        Some(splice(self.text, place..place, &lines))
    }

    /// Replaces `[]`, `{}` or a null with a block. A comment after it stays on the key's line.
    fn fill(&self, key: &Node, empty: &Node, value: &Value, list_indent: usize) -> Option<String> {
        let colon = key.span().end + self.text[key.span().end..].find(':')? + 1;
        let is_written = self.text[empty.span()].starts_with(['[', '{', '~', 'n', 'N']);
        let old = colon..if is_written {
            empty.span().end.max(colon)
        } else {
            colon
        };
        let indent = match value {
            Value::Array(_) => list_indent,
            Value::Object(_) => 2,
            _ => {
                let written = format!(" {}", to_string(value).ok()?.trim_end());
                return Some(splice(self.text, old, &written));
            }
        };
        let lines = self.block(value, self.column(key.span().start) + indent, list_indent)?;
        let place = self.line_end(old.end);
        Some(splice(&splice(self.text, place..place, &lines), old, ""))
    }

    /// Adds to a list on one line by making it a block, if the item has text of several lines.
    /// Inside brackets, that text would have to be escaped.
    fn unfolded(&self, at: &Reached<'_>, value: &Value) -> Option<String> {
        let (key, parent, list) = (at.key?, at.parent?, at.node.span());
        let has_lines = value.to_string().contains("\\n");
        if !has_lines || self.is_flow(parent) || self.line_end(key.span().end) < list.end {
            return None;
        }
        let indent = self.list_indent(parent);
        let column = self.column(key.span().start) + indent;
        let mut lines = String::new();
        for item in at.node.items()? {
            let item = &self.text[item.span()];
            lines += &format!("{}{:column$}- {item}", self.newline, "");
        }
        lines += &self.block(value, column, indent)?;

        let place = self.line_end(list.end);
        let old = self.text[..list.start].trim_end().len()..list.end;
        Some(splice(&splice(self.text, place..place, &lines), old, ""))
    }

    fn add_in_brackets(&self, at: &Reached<'_>, value: &Value, end: End) -> Option<String> {
        let open = at.node.span().start + 1;
        let last = members(at.node).pop();
        let beside = at.parent.filter(|_| last.is_none()).unwrap_or(at.node);
        let member = |line: usize| match value {
            Value::Object(map) => {
                let (key, inner) = map.iter().next()?;
                let key = Value::from(key.as_str());
                Some(format!("{key}: {}", self.json(inner, beside, line)))
            }
            _ => {
                let items: Vec<_> = value
                    .as_array()?
                    .iter()
                    .map(|item| self.json(item, beside, line))
                    .collect();
                Some(items.join(", "))
            }
        };
        let last = match last {
            None => return Some(splice(self.text, open..open, &member(open)?)),
            Some(_) if end == End::First => {
                return Some(splice(self.text, open..open, &(member(open)? + ", ")));
            }
            // An alias has the span of its anchor, which may be anywhere.
            Some(last) if last.start < open => return None,
            Some(last) => last,
        };

        let new = member(last.start)?;
        let tail = self.text.get(last.end..at.node.span().end)?;
        let Some(line_end) = tail.find(self.newline) else {
            return Some(splice(self.text, last.end..last.end, &format!(", {new}")));
        };
        // The comma goes before a comment on the last member's line, and the new member after it.
        let comma = if tail.trim_start().starts_with(',') {
            ""
        } else {
            ","
        };
        let margin = self.margin(last.start);
        let new = [comma, &tail[..line_end], self.newline, margin, &new].concat();
        Some(splice(self.text, last.end..last.end + line_end, &new))
    }

    /// JSON is right inside any brackets, and the file may be JSON. It takes several lines if what
    /// it goes beside does, from the margin of the line that holds `line`.
    fn json(&self, value: &Value, beside: &Node, line: usize) -> String {
        let has_lines = self.text[beside.span()].contains(self.newline);
        let margins = self.text.split(self.newline).map(margin_of);
        let unit = margins.filter(|it| !it.is_empty()).min().unwrap_or("  ");
        let mut written = String::new();
        for pretty in format!("{value:#}").lines() {
            if has_lines && !written.is_empty() {
                let depth = margin_of(pretty).len() / 2;
                written.extend([self.newline, self.margin(line), &unit.repeat(depth)]);
            } else if written.ends_with(',') {
                written.push(' ');
            }
            written.push_str(pretty.trim_start());
        }
        written
    }

    /// Lines that go at the end of another, so each starts with a line break.
    fn block(&self, value: &Value, column: usize, list_indent: usize) -> Option<String> {
        let start = format!("{}{:column$}", self.newline, "");
        if let Some((key, inner)) = value.as_object().and_then(|map| map.iter().next())
            && (inner.is_array() || inner.is_object())
        {
            let indent = if inner.is_array() { list_indent } else { 2 };
            let below = self.block(inner, column + indent, list_indent)?;
            return Some(format!(
                "{start}{}:{below}",
                to_string(key).ok()?.trim_end()
            ));
        }
        let written = to_string(value).ok()?;
        let mut lines: Vec<_> = written.lines().map(str::to_owned).collect();
        if let Some(comment) = self.comment {
            // The lines of a block scalar are text, in which there is no item.
            let end = lines.iter().position(|line| line.ends_with('|'));
            let outside = &lines[..end.map_or(lines.len(), |end| end + 1)];
            let item = outside.iter().rposition(|line| is_item(line))?;
            lines.insert(item, format!("{}{comment}", margin_of(&lines[item])));
        }
        Some(
            lines
                .iter()
                .flat_map(|line| [&start, line.as_str()])
                .collect(),
        )
    }

    /// The end of the last line of the block that starts here. Later comments are not its own.
    fn block_end(&self, start: usize, is_list: bool) -> usize {
        let column = self.column(start);
        let mut end = self.line_end(start);
        for (at, line) in self.lines_after(start) {
            let indent = margin_of(line).len();
            let content = line.trim();
            if content.is_empty() || (content.starts_with('#') && indent <= column) {
                continue;
            }
            // A list may stand at its key's own column, where only a dash continues it.
            let ends_document = line.starts_with("---") || line.starts_with("...");
            if indent < column || ends_document || (indent == column && is_list && !is_item(line)) {
                break;
            }
            end = at + line.len();
        }
        end
    }

    /// How far a mapping indents its lists.
    fn list_indent(&self, mapping: &Node) -> usize {
        let entries = mapping.entries().into_iter().flatten();
        let lists = entries.filter(|(_, value)| value.items().is_some() && !self.is_flow(value));
        let indents = lists.filter_map(|(key, _)| {
            let dash = self.column(self.first_below(key)?);
            dash.checked_sub(self.column(key.span().start))
        });
        indents.min().unwrap_or(2)
    }

    /// Where the first text below a key starts, leaving out comments.
    fn first_below(&self, key: &Node) -> Option<usize> {
        let has_content = |line: &str| !line.is_empty() && !line.starts_with('#');
        let mut lines = self.lines_after(key.span().end);
        let (at, line) = lines.find(|(_, line)| has_content(line.trim()))?;
        Some(at + margin_of(line).len())
    }

    /// Each line after the one that holds an offset, with where it starts.
    fn lines_after(&self, at: usize) -> impl Iterator<Item = (usize, &'a str)> {
        let mut next = self.line_end(at);
        let lines = self.text[next..].split(self.newline).map(move |line| {
            let start = next;
            next += line.len() + self.newline.len();
            (start, line)
        });
        lines.skip(1)
    }

    fn is_flow(&self, node: &Node) -> bool {
        node.text().is_none() && self.text[node.span()].starts_with(['{', '['])
    }

    fn line_end(&self, at: usize) -> usize {
        at + self.text[at..]
            .find(['\r', '\n'])
            .unwrap_or(self.text.len() - at)
    }

    fn column(&self, at: usize) -> usize {
        at - self.text[..at].rfind(['\r', '\n']).map_or(0, |end| end + 1)
    }

    /// The indentation of the line that holds an offset.
    fn margin(&self, at: usize) -> &'a str {
        margin_of(&self.text[at - self.column(at)..])
    }
}

/// The spans of a list's items, or of a mapping's entries.
fn members(node: &Node) -> Vec<Range<usize>> {
    let entries = node.entries().into_iter().flatten();
    let entries = entries.map(|(key, value)| key.span().start..value.span().end);
    let items = node.items().into_iter().flatten().map(Node::span);
    entries.chain(items).collect()
}

fn is_item(line: &str) -> bool {
    line.trim() == "-" || line.trim_start().starts_with("- ")
}

fn margin_of(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

fn splice(text: &str, span: Range<usize>, new: &str) -> String {
    [&text[..span.start], new, &text[span.end..]].concat()
}
