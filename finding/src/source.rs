//! The text of one input file, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

/// Characters are counted once for each block of this many bytes, so that a column costs the same
/// however long its line is.
const BLOCK: usize = 1024;

/// Decoded text with the name that messages call it by.
#[derive(Debug)]
pub struct Source {
    name: String,
    text: String,
    /// How many lines of the file come before the text, and characters of its first line.
    origin: (usize, usize),
    line_starts: OnceLock<Vec<usize>>,
    /// How many characters come before each block.
    block_starts: OnceLock<Vec<usize>>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Self::excerpt(name, text, 0, 0)
    }

    /// A part of a file, which starts after so many lines and so many characters of the next.
    /// Places in it have the lines and columns of the whole file.
    pub fn excerpt(
        name: impl Into<String>,
        text: impl Into<String>,
        lines_before: usize,
        characters_before: usize,
    ) -> Arc<Self> {
        Arc::new(Self {
            name: name.into(),
            text: text.into(),
            origin: (lines_before, characters_before),
            line_starts: OnceLock::new(),
            block_starts: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The place that covers these bytes of the text.
    pub fn at(self: &Arc<Self>, span: Range<usize>) -> Location {
        let end = self.text.ceil_char_boundary(span.end);
        let start = self.text.floor_char_boundary(span.start.min(end));
        Location {
            source: Arc::clone(self),
            span: start..end,
        }
    }

    /// The line that holds a byte, counted from 1, and the offset at which that line starts.
    fn line_of(&self, offset: usize) -> (usize, usize) {
        let starts = self.line_starts.get_or_init(|| {
            let bytes = self.text.as_bytes();
            let ends_line = |at: &usize| match bytes[*at] {
                b'\n' => true,
                b'\r' => bytes.get(at + 1) != Some(&b'\n'),
                _ => false,
            };
            std::iter::once(0)
                .chain((0..bytes.len()).filter(ends_line).map(|at| at + 1))
                .collect()
        });
        let line = starts.partition_point(|start| *start <= offset);
        (line, starts[line - 1])
    }

    fn characters_before(&self, offset: usize) -> usize {
        let bytes = self.text.as_bytes();
        // In UTF-8, the bytes 10xxxxxx continue a character and all others start one.
        let count = |bytes: &[u8]| bytes.iter().filter(|byte| **byte & 0xc0 != 0x80).count();
        let starts = self.block_starts.get_or_init(|| {
            let totals = bytes.chunks(BLOCK).scan(0, |total, block| {
                *total += count(block);
                Some(*total)
            });
            std::iter::once(0).chain(totals).collect()
        });
        starts[offset / BLOCK] + count(&bytes[offset - offset % BLOCK..offset])
    }
}

/// A range of bytes in a [`Source`]. It prints as `file:line:column`.
#[derive(Clone)]
pub struct Location {
    source: Arc<Source>,
    span: Range<usize>,
}

impl Location {
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    pub fn span(&self) -> Range<usize> {
        self.span.clone()
    }

    pub fn file(&self) -> &str {
        self.source.name()
    }

    /// Counted from 1.
    pub fn line(&self) -> usize {
        self.source.origin.0 + self.source.line_of(self.span.start).0
    }

    /// Counted from 1, in characters.
    pub fn column(&self) -> usize {
        let source = &self.source;
        let (line, line_start) = source.line_of(self.span.start);
        let cut_off = if line == 1 { source.origin.1 } else { 0 };
        let before =
            source.characters_before(self.span.start) - source.characters_before(line_start);
        cut_off + before + 1
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file(), self.line(), self.column())
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_and_columns_count_characters_under_every_line_end() {
        for end in ["\n", "\r\n", "\r"] {
            let source = Source::new("f", format!("a{end}é: b{end}"));
            let at = source.text().find('b').unwrap();
            assert_eq!(source.at(at..at + 1).to_string(), "f:2:4");
        }
    }

    #[test]
    fn columns_are_right_far_into_a_long_line() {
        let source = Source::new("f", format!("é\n{}", "é🦀a".repeat(BLOCK)));
        for (column, (at, _)) in source.text().char_indices().skip(2).enumerate() {
            assert_eq!(source.at(at..at).column(), column + 1);
        }
    }

    #[test]
    fn an_excerpt_has_the_lines_and_columns_of_its_file() {
        let source = Source::excerpt("f", "ab\ncd", 9, 4);
        assert_eq!(source.at(1..2).to_string(), "f:10:6");
        assert_eq!(source.at(4..5).to_string(), "f:11:2");
    }

    #[test]
    fn a_span_past_the_end_is_clamped() {
        assert_eq!(Source::new("f", "é").at(1..9).span(), 0..2);
    }
}
