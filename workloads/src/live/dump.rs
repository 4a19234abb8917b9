//! Reads a cluster's dump one object at a time, so that its size does not matter.
//!
//! Only the items of a JSON list, as `kubectl get -o json` prints it, are streamed. The list
//! around them, and any other input, goes to [`objects`] whole, which also decides what is wrong
//! with it.

use std::io::Read;
use std::sync::Arc;

use preclear_model::text::{self, MAX_BYTES};
use preclear_model::{Finding, Source};
use regex::bytes::regex;
use serde::de::IgnoredAny;

use crate::read::{DUMP_AGAIN, list_items};
use crate::{Object, objects};

/// How much is read at once. etcd stores no object over 1.5 MiB, and most are a hundredth of that.
const CHUNK: usize = 1 << 20;
/// The largest item, with its indentation.
const MAX_ITEM: usize = 64 << 20;

/// Hands each object of a dump to `each`, and stops at the first error of either. Objects may have
/// been handed over by then, so act on them only once this has succeeded.
pub fn read_dump(
    name: &str,
    input: impl Read,
    mut each: impl FnMut(Object) -> Result<(), Finding>,
) -> Result<(), Finding> {
    let mut dump = Dump {
        name,
        input,
        buffer: Vec::new(),
        start: 0,
        lines: 0,
        characters: 0,
    };
    let mut hand_over = |object: Result<Object, Finding>| each(object?);
    // Several dumps may follow each other.
    while let Some(opening) = dump.list_start()? {
        loop {
            list_items(&dump.value("")?).try_for_each(&mut hand_over)?;
            if !dump.has_another_item()? {
                break;
            }
        }
        objects(&dump.value(&opening)?).try_for_each(&mut hand_over)?;
    }
    objects(&dump.rest()?).try_for_each(hand_over)
}

struct Dump<'a, R> {
    name: &'a str,
    input: R,
    buffer: Vec<u8>,
    /// The first byte of the buffer that has not been consumed.
    start: usize,
    /// How many lines have been consumed, and how many characters of the next.
    lines: usize,
    characters: usize,
}

impl<R: Read> Dump<'_, R> {
    /// Consumes the start of a list that can be streamed, and gives it, on one line.
    fn list_start(&mut self) -> Result<Option<String>, Finding> {
        if self.unread().len() < CHUNK {
            self.read_more(CHUNK)?;
        }
        // A list up to its first item, if that item says what it is.
        let start = regex!(
            r#"(?x-u) ^( \s* \{ \s* "apiVersion" \s* : \s* "v1" \s* , \s*
                (?: "kind" \s* : \s* "List" \s* , \s* )? "items" \s* : \s* \[ )
                \s* \{ \s* "(apiVersion|kind)""#
        );
        let Some(found) = start.captures(self.unread()).and_then(|all| all.get(1)) else {
            return Ok(None);
        };
        let opening = String::from_utf8_lossy(found.as_bytes())
            .split_whitespace()
            .collect();
        self.consume(found.len());
        Ok(Some(opening))
    }

    /// Consumes the JSON value that comes next, or the rest of one that began with `opening`.
    fn value(&mut self, opening: &str) -> Result<Arc<Source>, Finding> {
        if !opening.is_empty() {
            self.buffer.splice(..self.start, opening.bytes());
            self.start = 0;
        }
        let length = loop {
            let mut values =
                serde_json::Deserializer::from_slice(self.unread()).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Ok(_)) => break values.byte_offset(),
                Some(Err(why)) if !why.is_eof() => {
                    return Err(self.damaged(why.line().saturating_sub(1), "is not valid JSON"));
                }
                _ if self.unread().len() > MAX_ITEM => {
                    return Err(
                        self.damaged(0, &format!("has an item over {} MiB", MAX_ITEM >> 20))
                    );
                }
                _ => self.read_on()?,
            }
        };
        let text = str::from_utf8(&self.unread()[..length])
            .map_err(|_| self.damaged(0, "is not UTF-8"))?;
        let source = Source::excerpt(self.name, text, self.lines, self.characters);
        self.consume(length);
        Ok(source)
    }

    /// Consumes the comma before the next item, or stops at the bracket that ends the list.
    fn has_another_item(&mut self) -> Result<bool, Finding> {
        loop {
            self.consume(self.unread().len() - self.unread().trim_ascii_start().len());
            match self.unread().first() {
                Some(b',') => break,
                Some(b']') => return Ok(false),
                Some(_) => return Err(self.damaged(0, "is not valid JSON")),
                None => self.read_on()?,
            }
        }
        self.consume(1);
        Ok(true)
    }

    /// All that is left, as a file that is not streamed.
    fn rest(mut self) -> Result<Arc<Source>, Finding> {
        self.read_more(MAX_BYTES + 1)?;
        let (source, _) = text::decode(self.name, self.buffer)?;
        Ok(match (self.lines, self.characters) {
            (0, 0) => source,
            (lines, characters) => Source::excerpt(self.name, source.text(), lines, characters),
        })
    }

    fn unread(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    fn consume(&mut self, length: usize) {
        let consumed = &self.buffer[self.start..self.start + length];
        let line_start = memchr::memrchr(b'\n', consumed).map(|line_end| line_end + 1);
        let last_line = String::from_utf8_lossy(&consumed[line_start.unwrap_or(0)..]);
        if line_start.is_some() {
            self.characters = 0;
        }
        self.characters += last_line.chars().count();
        self.lines += memchr::memchr_iter(b'\n', consumed).count();
        self.start += length;
    }

    /// Reads more of a list that has not ended. Doubling keeps a large item's cost linear.
    fn read_on(&mut self) -> Result<(), Finding> {
        if self.read_more(CHUNK.max(self.unread().len()))? == 0 {
            let lines = memchr::memchr_iter(b'\n', self.unread()).count();
            return Err(self.damaged(lines, "is cut off"));
        }
        Ok(())
    }

    fn read_more(&mut self, most: usize) -> Result<usize, Finding> {
        self.buffer.drain(..self.start);
        self.start = 0;
        let mut limited = self.input.by_ref().take(most as u64);
        let read = limited.read_to_end(&mut self.buffer);
        read.map_err(|why| Finding::invalid(format!("cannot read {}: {why}", self.name)))
    }

    /// It quotes nothing, since a dump holds the Pods' variables.
    fn damaged(&self, lines_ahead: usize, what: &str) -> Finding {
        let line = self.lines + lines_ahead + 1;
        Finding::invalid(format!("{} {what}, at line {line}", self.name)).help(DUMP_AGAIN)
    }
}
