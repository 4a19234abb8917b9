//! Builds a document from JSON, several times faster than the YAML parser would.
//!
//! serde_json has already checked the syntax, and decodes the escapes. It cannot say where each
//! value is, which is all that this adds.

use std::sync::Arc;

use super::build::{MAX_DEPTH, too_deep};
use super::mapping::{self, Duplicates};
use super::node::{Node, Value};
use super::scalar::{self, Type};
use crate::{Finding, Source};

/// The value that starts at an offset. It must be valid JSON.
pub(super) fn build(
    source: &Arc<Source>,
    start: usize,
    duplicates: Duplicates,
) -> Result<Node, Finding> {
    let bytes = source.text().as_bytes();
    Cursor {
        source,
        bytes,
        at: start,
        duplicates,
    }
    .value(1)
}

struct Cursor<'a> {
    source: &'a Arc<Source>,
    bytes: &'a [u8],
    at: usize,
    duplicates: Duplicates,
}

impl Cursor<'_> {
    fn value(&mut self, depth: usize) -> Result<Node, Finding> {
        let first = self.skip_separators();
        let start = self.at;
        self.at += 1;
        let value = match first {
            b'{' | b'[' if depth > MAX_DEPTH => {
                return Err(too_deep().at(self.source.at(start..self.at)));
            }
            b'{' => {
                let mut pairs = Vec::new();
                while !self.takes(b'}') {
                    pairs.push((self.value(depth + 1)?, self.value(depth + 1)?));
                }
                Value::Mapping(mapping::entries(pairs, &[], self.duplicates)?)
            }
            b'[' => {
                let mut items = Vec::new();
                while !self.takes(b']') {
                    items.push(self.value(depth + 1)?);
                }
                Value::List(items.into())
            }
            b'"' => self.string(start)?,
            _ => {
                self.skip_while(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
                Value::Bare(scalar::resolve(&self.source.text()[start..self.at]))
            }
        };
        Ok(Node::new(self.source, start..self.at, value))
    }

    fn string(&mut self, start: usize) -> Result<Value, Finding> {
        let mut has_escape = false;
        while self.skip_while(|byte| byte != b'"' && byte != b'\\') == b'\\' {
            has_escape = true;
            self.at += 2;
        }
        self.at += 1;
        if !has_escape {
            return Ok(Value::Quoted);
        }
        match serde_json::from_slice::<String>(&self.bytes[start..self.at]) {
            Ok(text) => Ok(Value::Decoded(Type::String, text.into())),
            Err(_) => Err(
                Finding::invalid("this string has an escape that is half a character")
                    .at(self.source.at(start..self.at)),
            ),
        }
    }

    /// Steps over a closing bracket, if that comes next.
    fn takes(&mut self, bracket: u8) -> bool {
        let is_next = self.skip_separators() == bracket;
        self.at += usize::from(is_next);
        is_next
    }

    fn skip_separators(&mut self) -> u8 {
        self.skip_while(|byte| byte <= b' ' || byte == b',' || byte == b':')
    }

    /// Gives the byte at which it stopped. In valid JSON, a closing bracket is still to come.
    fn skip_while(&mut self, skips: impl Fn(u8) -> bool) -> u8 {
        let rest = &self.bytes[self.at..];
        let skipped = rest.iter().position(|byte| !skips(*byte));
        self.at += skipped.unwrap_or(rest.len());
        self.bytes[self.at]
    }
}
