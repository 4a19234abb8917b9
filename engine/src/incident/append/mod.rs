//! Adds an item to a list under a policy's `spec`, and leaves the rest of the text as it is.

use std::ops::Range;
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::yaml::{self, Node};
use serde_json::Value;

use crate::{Code, Coded, Finding};

/// The text with `item` added to `spec.FIELD` of the document at this position.
///
/// An edit is taken only if reading the result gives the same documents and that one item more.
/// The end of the list is tried first, and then its start, where nothing can run on into the item.
pub(super) fn append(
    source: &Arc<Source>,
    position: usize,
    field: &str,
    item: &Value,
) -> Result<Arc<Source>, Finding> {
    let documents: Vec<_> = yaml::documents(source)
        .collect::<Result<_, _>>()
        .coded(Code::InvalidPolicy)?;
    let as_block = yaml::to_string(&[item]).coded(Code::Internal)?;
    let editor = Editor::new(source.text(), field, item, &as_block);
    let document = &documents[position];

    for end in [End::Last, End::First] {
        let Some(text) = editor.edit(document, end) else {
            continue;
        };
        let mut expected: Vec<_> = documents.iter().map(Node::to_json).collect();
        let list = &mut expected[position]["spec"][field];
        let mut items = list.as_array().cloned().unwrap_or_default();
        items.insert(if end == End::Last { items.len() } else { 0 }, item.clone());
        *list = items.into();

        let edited = Source::new(source.name(), text);
        let read = yaml::documents(&edited).map(|document| Some(document.ok()?.to_json()));
        if read.eq(expected.into_iter().map(Some)) {
            return Ok(edited);
        }
    }
    let message = format!("cannot add to `spec.{field}` without changing something else");
    let place = document
        .get("spec")
        .and_then(|spec| spec.get(field))
        .unwrap_or(document);
    Err(Finding::error(Code::InvalidPolicy, message).at(place.location()).help(format!(
        "write the list out with no anchor or alias, or add this to it and run the command again: \
         {item}"
    )))
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    First,
    Last,
}

struct Editor<'a> {
    text: &'a str,
    line_end: &'static str,
    field: &'a str,
    item: &'a Value,
    /// The item as the lines of a block list, from the left margin.
    as_block: &'a str,
}

impl<'a> Editor<'a> {
    fn new(text: &'a str, field: &'a str, item: &'a Value, as_block: &'a str) -> Self {
        let line_end = ["\r\n", "\n", "\r"]
            .into_iter()
            .find(|end| text.contains(end));
        Self {
            text,
            line_end: line_end.unwrap_or("\n"),
            field,
            item,
            as_block,
        }
    }

    fn edit(&self, document: &Node, end: End) -> Option<String> {
        let (spec_key, spec) = entry(document, "spec")?;
        let is_flow = self.text[spec.span()].starts_with('{');
        let Some((key, list)) = entry(spec, self.field) else {
            if is_flow {
                let last = spec
                    .entries()?
                    .last()
                    .map(|(key, value)| key.span().start..value.span().end);
                let list = self.as_json(&Value::from([self.item.clone()]), spec);
                return self.add_in_brackets(
                    spec,
                    last,
                    &format!("\"{}\": {list}", self.field),
                    end,
                );
            }
            let column = self.column_below(spec_key)?;
            let list = self.list_lines(column + self.step(spec));
            let lines = format!("{:column$}{}:{}{list}", "", self.field, self.line_end);
            return Some(self.add_below(spec_key, column, &lines, end));
        };

        let written = &self.text[list.span()];
        let is_empty = list.is_null()
            || written
                .strip_prefix('[')
                .is_some_and(|rest| rest.trim_start_matches(' ') == "]");
        if is_empty && !is_flow {
            return self.fill(key, list, spec);
        }
        if list.is_null() {
            let filled = self.as_json(&Value::from([self.item.clone()]), spec);
            return Some(splice(self.text, list.span(), &filled));
        }
        if written.starts_with('[') {
            let items = list.items()?;
            let item = self.as_json(self.item, if items.is_empty() { spec } else { list });
            return self.add_in_brackets(list, items.last().map(Node::span), &item, end);
        }
        let column = self.column_below(key)?;
        Some(self.add_below(key, column, &self.list_lines(column), end))
    }

    /// Replaces `[]` or a null with a block list. A comment after it stays on the key's line.
    fn fill(&self, key: &Node, empty: &Node, spec: &Node) -> Option<String> {
        let colon = key.span().end + self.text[key.span().end..].find(':')? + 1;
        let is_written = ["[", "~", "n", "N"]
            .iter()
            .any(|start| self.text[empty.span()].starts_with(start));
        let value = if is_written {
            empty.span()
        } else {
            colon..colon
        };
        let start = self.text[..value.start].trim_end_matches(' ').len();

        let lines = self.list_lines(self.column(key.span().start) + self.step(spec));
        Some(splice(
            &self.insert_lines(self.line(value.end).end, &lines),
            start..value.end,
            "",
        ))
    }

    /// Adds lines to the block under a key, whose keys or dashes are at this column.
    fn add_below(&self, key: &Node, column: usize, lines: &str, end: End) -> String {
        let key_column = self.column(key.span().start);
        let mut at = self.line(key.span().end).end;
        for line in self.lines_from(at).take_while(|_| end == End::Last) {
            let content = self.text[line.clone()].trim();
            let indent = self.indent(line.start);
            // A list may stand at its key's own column, where only a dash continues it.
            let is_dash = content == "-" || content.starts_with("- ");
            let continues =
                indent > column || (indent == column && (column > key_column || is_dash));
            if content.is_empty() || (content.starts_with('#') && indent <= column) {
                continue;
            } else if !continues {
                break;
            }
            at = line.end;
        }
        self.insert_lines(at, lines)
    }

    /// Adds to a flow list or mapping, whose last member has this span.
    fn add_in_brackets(
        &self,
        brackets: &Node,
        last: Option<Range<usize>>,
        new: &str,
        end: End,
    ) -> Option<String> {
        let open = brackets.span().start + 1;
        let close = brackets.span().end - 1;
        let indented = |at: usize| {
            let start = self.line(at).start;
            format!(
                "{}{}",
                self.line_end,
                &self.text[start..start + self.indent(start)]
            )
        };
        let last = match last {
            Some(last) if end == End::Last => last,
            _ => {
                let comma = if last.is_some() { ", " } else { "" };
                let new = new.replace('\n', &indented(open)) + comma;
                return Some(splice(self.text, open..open, &new));
            }
        };
        // An alias has the span of its anchor, which may be anywhere.
        let tail = self
            .text
            .get(last.end..close)
            .filter(|_| last.start >= open)?;
        let Some(line_end) = tail.find(self.line_end) else {
            let new = format!(", {}", new.replace('\n', &indented(last.start)));
            return Some(splice(self.text, last.end..last.end, &new));
        };
        // The comma goes before a comment on the last member's line, and the new one after it.
        let at = last.end + line_end;
        let new = format!("\n{new}").replace('\n', &indented(last.start));
        let comma = if tail.trim_start().starts_with(',') {
            ""
        } else {
            ","
        };
        Some(splice(
            &splice(self.text, at..at, &new),
            last.end..last.end,
            comma,
        ))
    }

    /// JSON is YAML too. It takes several lines if what it goes beside does.
    fn as_json(&self, value: &Value, beside: &Node) -> String {
        let pretty = format!("{value:#}");
        if !self.text[beside.span()].contains(self.line_end) {
            return pretty.lines().map(str::trim).collect::<Vec<_>>().join(" ");
        }
        let indented = self
            .lines_from(0)
            .map(|line| &self.text[line.start..][..self.indent(line.start)]);
        let unit = indented
            .filter(|indent| !indent.is_empty())
            .min_by_key(|indent| indent.len());
        let lines = pretty.lines().map(|line| {
            let content = line.trim_start();
            unit.unwrap_or("  ")
                .repeat((line.len() - content.len()) / 2)
                + content
        });
        lines.into_iter().collect::<Vec<_>>().join("\n")
    }

    fn list_lines(&self, column: usize) -> String {
        self.as_block
            .lines()
            .map(|line| format!("{:column$}{line}{}", "", self.line_end))
            .collect()
    }

    /// How far this file indents a list under its key.
    fn step(&self, spec: &Node) -> usize {
        let steps = spec
            .entries()
            .into_iter()
            .flatten()
            .filter_map(|(key, value)| {
                value
                    .items()
                    .filter(|_| !self.text[value.span()].starts_with('['))?;
                self.column_below(key)?
                    .checked_sub(self.column(key.span().start))
            });
        steps.min().unwrap_or(2)
    }

    fn insert_lines(&self, at: usize, lines: &str) -> String {
        if self.text[..at].ends_with(self.line_end) {
            return splice(self.text, at..at, lines);
        }
        let lines = format!("{}{}", self.line_end, lines.trim_end_matches(self.line_end));
        splice(self.text, at..at, &lines)
    }

    /// The column of the first line below a key that is neither blank nor a comment.
    fn column_below(&self, key: &Node) -> Option<usize> {
        let mut lines = self.lines_from(self.line(key.span().end).end);
        let has_content = |line: &str| !line.is_empty() && !line.starts_with('#');
        let first = lines.find(|line| has_content(self.text[line.clone()].trim()))?;
        Some(self.indent(first.start))
    }

    fn column(&self, at: usize) -> usize {
        at - self.line(at).start
    }

    fn indent(&self, line_start: usize) -> usize {
        self.text[line_start..]
            .bytes()
            .take_while(|byte| b" \t".contains(byte))
            .count()
    }

    /// The line that holds an offset, with its line end.
    fn line(&self, at: usize) -> Range<usize> {
        let last = if self.line_end == "\r" { '\r' } else { '\n' };
        let start = self.text[..at].rfind(last).map_or(0, |end| end + 1);
        start
            ..self.text[at..]
                .find(last)
                .map_or(self.text.len(), |end| at + end + 1)
    }

    fn lines_from(&self, at: usize) -> impl Iterator<Item = Range<usize>> {
        let line_at = |at: usize| (at < self.text.len()).then(|| self.line(at));
        std::iter::successors(line_at(at), move |line| line_at(line.end))
    }
}

fn entry<'a>(mapping: &'a Node, name: &str) -> Option<&'a (Node, Node)> {
    mapping
        .entries()?
        .iter()
        .find(|(key, _)| key.text() == Some(name))
}

fn splice(text: &str, span: Range<usize>, new: &str) -> String {
    [&text[..span.start], new, &text[span.end..]].concat()
}

#[cfg(test)]
mod tests;
