//! Splits a file as kubectl does: JSON objects for as long as there are any, then YAML.

use std::ops::Range;
use std::sync::Arc;

use serde::de::IgnoredAny;

use super::build::Builder;
use super::mapping::Duplicates;
use super::{Node, json, pitfalls};
use crate::{Finding, Source};

pub(super) struct Stream<'a> {
    source: &'a Arc<Source>,
    duplicates: Duplicates,
    /// The first byte that no builder has been given.
    unread: usize,
    builder: Option<Builder<'a>>,
}

enum Part {
    /// One object, which is valid JSON.
    Json(Range<usize>),
    /// The rest of the file.
    Yaml(Range<usize>),
}

impl<'a> Stream<'a> {
    pub(super) fn new(source: &'a Arc<Source>, duplicates: Duplicates) -> Self {
        Self {
            source,
            duplicates,
            unread: 0,
            builder: None,
        }
    }

    fn next_document(&mut self) -> Result<Option<Node>, Finding> {
        loop {
            if let Some(builder) = &mut self.builder
                && let Some(document) = builder.next_document()?
            {
                return Ok(Some(document));
            }
            match self.next_part()? {
                None => return Ok(None),
                Some(Part::Json(part)) => {
                    self.unread = part.end;
                    return json::build(self.source, part.start, self.duplicates).map(Some);
                }
                Some(Part::Yaml(part)) => {
                    self.unread = part.end;
                    self.builder = Some(Builder::new(self.source, part, self.duplicates));
                }
            }
        }
    }

    fn next_part(&self) -> Result<Option<Part>, Finding> {
        let text = self.source.text();
        let rest = &text[self.unread..];
        let content = rest.trim_ascii_start();
        if content.is_empty() {
            return Ok(None);
        }
        if u32::try_from(text.len()).is_err() {
            let message = format!("{} is larger than 4 GiB", self.source.name());
            return Err(Finding::invalid(message));
        }
        if let Some(length) = json_object(content) {
            let start = text.len() - content.len();
            return Ok(Some(Part::Json(start..start + length)));
        }
        if let Some((at, finding)) =
            pitfalls::line_break(rest).or_else(|| pitfalls::separator(rest))
        {
            return Err(finding.at(self.source.at(self.unread + at..self.unread + at + 1)));
        }
        Ok(Some(Part::Yaml(self.unread..text.len())))
    }
}

/// The length of the JSON object with which the text starts.
fn json_object(text: &str) -> Option<usize> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    (text.starts_with('{') && values.next()?.is_ok()).then(|| values.byte_offset())
}

impl Iterator for Stream<'_> {
    type Item = Result<Node, Finding>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.next_document().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.builder = None;
            self.unread = self.source.text().len();
        }
        next
    }
}
