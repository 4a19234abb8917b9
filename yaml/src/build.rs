//! Builds documents from the parser's events.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput, StructureStyle, Tag};

use super::mapping::{self, Duplicates};
use super::node::{Node, Value};
use super::pitfalls;
use super::scalar::{self, Type};
use crate::{Finding, Source};

/// The largest CustomResourceDefinitions nest about 50 deep.
pub(super) const MAX_DEPTH: usize = 200;
/// What a node counts for, beside its text, when an alias repeats it.
const NODE_BYTES: usize = 16;
/// Aliases may add this many bytes, and `ALIAS_FACTOR` times the size of the text.
const ALIAS_BYTES: usize = 16 << 20;
const ALIAS_FACTOR: usize = 16;

/// A node, with its size once every alias in it is written out.
#[derive(Clone)]
struct Built {
    node: Node,
    bytes: usize,
    depth: usize,
}

/// A list or mapping whose end has not come yet.
struct Open {
    start: usize,
    anchor: usize,
    flow: bool,
    /// Where its children start in `Builder::children`.
    first: usize,
    merges: Vec<usize>,
    bytes: usize,
    depth: usize,
}

pub(super) struct Builder<'a> {
    source: &'a Arc<Source>,
    parser: Parser<'a, StrInput<'a>>,
    /// Where the parser's input starts in the source.
    offset: usize,
    duplicates: Duplicates,
    alias_budget: usize,
    anchors: HashMap<usize, Built>,
    open: Vec<Open>,
    children: Vec<Node>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(source: &'a Arc<Source>, part: Range<usize>, duplicates: Duplicates) -> Self {
        let options = granit_parser::options! {
            emit_comments: false,
            emit_anchor_events: true,
            block_scalar_indent_at_least_one: true,
        };
        Self {
            source,
            offset: part.start,
            alias_budget: ALIAS_BYTES.saturating_add(part.len().saturating_mul(ALIAS_FACTOR)),
            parser: Parser::new_from_str_with_options(&source.text()[part], options),
            duplicates,
            anchors: HashMap::new(),
            open: Vec::new(),
            children: Vec::new(),
        }
    }

    pub(super) fn next_document(&mut self) -> Result<Option<Node>, Finding> {
        while let Some(event) = self.parser.next_event() {
            let (event, span) = event.map_err(|error| self.syntax(&error))?;
            let span = span.byte_range().unwrap_or_default();
            let span = self.offset + span.start..self.offset + span.end;
            match event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    tag,
                    ..
                } => {
                    let built = self.scalar(&value, style, tag.as_deref(), span)?;
                    self.add(built, anchor_id);
                }
                Event::SequenceStart {
                    style, anchor_id, ..
                }
                | Event::MappingStart {
                    style, anchor_id, ..
                } => {
                    self.start(style, anchor_id, span)?;
                }
                Event::SequenceEnd { .. } => self.end(span, false)?,
                Event::MappingEnd { .. } => self.end(span, true)?,
                Event::Alias { anchor_id, .. } => self.alias(anchor_id, span)?,
                Event::Anchor { name, .. } => self.check_anchor(&name, span)?,
                Event::DocumentEnd { .. } => {
                    self.anchors.clear();
                    if let Some(document) = self.children.pop().filter(|node| !node.is_null()) {
                        return Ok(Some(document));
                    }
                }
                _ => {}
            }
        }
        Ok(None)
    }

    fn add(&mut self, built: Built, anchor: usize) {
        if let Some(parent) = self.open.last_mut() {
            parent.bytes += built.bytes;
            parent.depth = parent.depth.max(built.depth + 1);
        }
        if anchor != 0 {
            self.anchors.insert(anchor, built.clone());
        }
        self.children.push(built.node);
    }

    fn scalar(
        &mut self,
        text: &str,
        style: ScalarStyle,
        tag: Option<&Tag>,
        span: Range<usize>,
    ) -> Result<Built, Finding> {
        let plain = matches!(style, ScalarStyle::Plain { .. });
        if plain && self.open.last().is_some_and(|open| open.flow) {
            let after = self.source.text().get(span.end..).unwrap_or_default();
            if let Some(what) = pitfalls::in_brackets(text, after, tag.is_some()) {
                let message =
                    format!("inside brackets, kubectl and other tools disagree on {what}");
                return Err(self.error(message, span).help("put the text in quotes"));
            }
        }
        let kind = match tag.map(Tag::core_suffix) {
            None if plain => scalar::resolve(text),
            Some(Some("null" | "bool" | "int" | "float")) => scalar::resolve(text),
            _ if tag.is_some_and(|tag| is_yaml_tag(tag, "binary")) => {
                let message = "`!!binary` is not supported: it hides the text that kubectl sends";
                let help = "write the value as a string";
                return Err(self.error(message, span).help(help));
            }
            _ => Type::String,
        };
        let merges = |tag: &Tag| is_yaml_tag(tag, "merge") || tag.original() == "!";
        if text == "<<"
            && tag.map_or(plain, merges)
            && let Some(parent) = self.open.last_mut()
            && (self.children.len() - parent.first).is_multiple_of(2)
        {
            parent.merges.push((self.children.len() - parent.first) / 2);
        }

        let written = self.source.text().get(span.clone()).unwrap_or_default();
        let value = if written == text {
            Value::Bare(kind)
        } else if kind == Type::String && written.get(1..written.len().max(1) - 1) == Some(text) {
            Value::Quoted
        } else {
            Value::Decoded(kind, text.into())
        };
        let node = Node::new(self.source, span, value);
        Ok(Built {
            node,
            bytes: NODE_BYTES + text.len(),
            depth: 0,
        })
    }

    fn start(
        &mut self,
        style: StructureStyle,
        anchor: usize,
        span: Range<usize>,
    ) -> Result<(), Finding> {
        self.check_depth(1, &span)?;
        self.open.push(Open {
            start: span.start,
            anchor,
            flow: style == StructureStyle::Flow,
            first: self.children.len(),
            merges: Vec::new(),
            bytes: NODE_BYTES,
            depth: 1,
        });
        Ok(())
    }

    fn end(&mut self, span: Range<usize>, is_mapping: bool) -> Result<(), Finding> {
        let Some(open) = self.open.pop() else {
            return Ok(());
        };
        // A block ends only where the next thing starts, which may be many comments later.
        let last = self.children.last().filter(|_| !open.flow);
        let last = last.map(|child| child.span().end);
        let end = last.filter(|end| *end > open.start).unwrap_or(span.end);
        let mut children = self.children.drain(open.first..);
        let value = if is_mapping {
            let mut pairs = Vec::with_capacity(children.len() / 2);
            pairs.extend(std::iter::from_fn(move || {
                children.next().zip(children.next())
            }));
            Value::Mapping(mapping::entries(pairs, &open.merges, self.duplicates)?)
        } else {
            Value::List(children.collect())
        };
        let node = Node::new(self.source, open.start..end, value);
        self.add(
            Built {
                node,
                bytes: open.bytes,
                depth: open.depth,
            },
            open.anchor,
        );
        Ok(())
    }

    fn alias(&mut self, anchor: usize, span: Range<usize>) -> Result<(), Finding> {
        let Some(built) = self.anchors.get(&anchor).cloned() else {
            return Err(self.error("this alias is inside the value that it names", span));
        };
        self.check_depth(built.depth, &span)?;
        self.alias_budget = self.alias_budget.checked_sub(built.bytes).ok_or_else(|| {
            let message = format!("aliases expand to more than {} MiB", ALIAS_BYTES >> 20);
            self.error(message, span)
        })?;
        self.add(built, 0);
        Ok(())
    }

    /// kubectl ends a name at any other character, and reads the rest as content.
    fn check_anchor(&self, name: &str, span: Range<usize>) -> Result<(), Finding> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if name.bytes().all(is_plain) {
            return Ok(());
        }
        let message = format!("kubectl cannot read the anchor name {name:?}");
        Err(self
            .error(message, span)
            .help("use only letters, digits, `_` and `-`"))
    }

    fn check_depth(&self, added: usize, span: &Range<usize>) -> Result<(), Finding> {
        if self.open.len() + added <= MAX_DEPTH {
            return Ok(());
        }
        Err(too_deep().at(self.source.at(span.clone())))
    }

    fn syntax(&self, error: &ScanError) -> Finding {
        let at = self.offset + error.marker().byte_offset().unwrap_or_default();
        let message = format!("not valid YAML or JSON: {}", error.info());
        let finding = self.error(message, at..at + 1);
        Finding {
            help: pitfalls::likely_cause(self.source.text(), at).map(Into::into),
            ..finding
        }
    }

    fn error(&self, message: impl Into<String>, span: Range<usize>) -> Finding {
        Finding::invalid(message).at(self.source.at(span))
    }
}

pub(super) fn too_deep() -> Finding {
    Finding::invalid(format!("values are nested more than {MAX_DEPTH} deep"))
}

fn is_yaml_tag(tag: &Tag, name: &str) -> bool {
    tag.suffix_in_namespace("tag:yaml.org,2002:")
        .is_some_and(|suffix| suffix == name)
}
