//! YAML a line at a time, because no serialiser writes comments. User text is quoted only here.

use std::collections::HashSet;
use std::fmt::Display;

use preclear_model::yaml;

const WIDTH: usize = 92;

#[derive(Default)]
pub(super) struct Lines(Vec<String>);

impl Lines {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Text of our own, as it is.
    pub(super) fn raw(&mut self, line: impl Into<String>) {
        self.0.push(line.into());
    }

    pub(super) fn text(&mut self, key: &str, value: impl Display) {
        self.raw(format!("{}: {}", scalar(key), scalar(&value.to_string())));
    }

    pub(super) fn optional(&mut self, key: &str, value: Option<impl Display>) {
        if let Some(value) = value {
            self.text(key, value);
        }
    }

    /// A list of mappings. An empty one is left out.
    pub(super) fn items(&mut self, key: &str, items: impl IntoIterator<Item = Self>) {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.item(item));
        self.block(key, list);
    }

    pub(super) fn literal(&mut self, key: &str, lines: impl IntoIterator<Item = String>) {
        self.raw(format!("{key}: |"));
        self.append(Self(lines.into_iter().collect()).prefixed("  "));
    }

    /// A list without its repeats, on one line if it is short. An empty one is left out.
    pub(super) fn list(&mut self, key: &str, items: impl IntoIterator<Item = impl Display>) {
        let mut seen = HashSet::new();
        let items = items.into_iter().map(|item| scalar(&item.to_string()));
        let items: Vec<_> = items.filter(|item| seen.insert(item.clone())).collect();
        let flow = format!("{key}: [{}]", items.join(", "));
        if items.len() > 1 && flow.len() > WIDTH {
            self.raw(format!("{key}:"));
            self.append(Self(items).prefixed("  - "));
        } else if !items.is_empty() {
            self.raw(flow);
        }
    }

    /// A nested block. An empty one is left out, and the key of one that is all comments is one too.
    pub(super) fn block(&mut self, key: &str, inner: Self) {
        if !inner.is_empty() {
            let is_comment = |line: &String| line.trim_start().starts_with('#');
            let is_live = !inner.0.iter().all(is_comment);
            self.raw(format!("{}{key}:", if is_live { "" } else { "# " }));
            self.append(inner.prefixed("  "));
        }
    }

    pub(super) fn item(&mut self, inner: Self) {
        for (position, line) in inner.0.iter().enumerate() {
            let mark = if position == 0 { "- " } else { "  " };
            self.raw(format!("{mark}{line}"));
        }
    }

    pub(super) fn append(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub(super) fn prefixed(self, prefix: &str) -> Self {
        let lines = self.0.iter().map(|line| format!("{prefix}{line}"));
        Self(lines.collect())
    }

    /// Wrapped, and with nothing left in it that some reader takes for a line break.
    pub(super) fn comment(&mut self, text: &str) {
        let mut line = String::from("#");
        for word in text.split_whitespace() {
            if line.len() + word.len() >= WIDTH && line.len() > 3 {
                self.raw(std::mem::replace(&mut line, "#  ".into()));
            }
            line.push(' ');
            line.push_str(&word.replace(|character| !is_printable(character), "\u{fffd}"));
        }
        self.raw(line);
    }

    pub(super) fn into_text(self) -> String {
        self.0.into_iter().map(|line| line + "\n").collect()
    }
}

fn is_printable(character: char) -> bool {
    matches!(character, ' '..='~') || character.is_alphanumeric()
}

/// One line, which means the same in a block, in a `[list]`, and when a `#` is taken off again.
pub(super) fn scalar(text: &str) -> String {
    let is_simple = regex::regex!("^[A-Za-z0-9][-A-Za-z0-9_./:@]*$").is_match(text);
    if is_simple && yaml::to_string(&text).is_ok_and(|plain| plain.trim_end() == text) {
        return text.into();
    }
    if text.chars().all(is_printable) && text.contains(['\\', '"']) {
        return format!("'{}'", text.replace('\'', "''"));
    }
    let escaped = text.chars().map(|character| match character {
        '\\' | '"' => format!("\\{character}"),
        _ if is_printable(character) => character.into(),
        _ => format!("\\U{:08x}", u32::from(character)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}
