//! Replaces images in a file's text, and confirms that nothing else in it has changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use preclear_model::image::Reference;
use preclear_model::yaml::{self, Node};
use preclear_model::{Finding, Source};

use crate::{Image, Object};

/// The replacements to make in one file.
pub struct Splice {
    source: Arc<Source>,
    /// By the byte at which each starts. An anchored image is one edit, however often it is used.
    edits: BTreeMap<usize, Edit>,
    /// The replaced parts of each string, in order, by its document and position.
    expected: BTreeMap<(usize, Vec<usize>), Vec<Edit>>,
}

struct Edit {
    span: Range<usize>,
    text: String,
}

/// A string of an object that a splice changes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Field {
    /// A JSON pointer (RFC 6901) from the object's root.
    pub pointer: String,
    pub old: String,
    pub new: String,
}

impl Splice {
    pub fn new(source: &Arc<Source>) -> Self {
        Self {
            source: Arc::clone(source),
            edits: BTreeMap::new(),
            expected: BTreeMap::new(),
        }
    }

    /// Plans to replace an image of an object of this file.
    pub fn replace(
        &mut self,
        object: &Object,
        image: &Image,
        by: &Reference,
    ) -> Result<(), Finding> {
        let by = by.to_string();
        let Some(by) = image.held_text_for(&by).filter(|_| image.may_pin()) else {
            let message = format!("cannot pin {}: its place takes no digest", image.text());
            let help = "admit its repository with `admit: approved-tag`";
            return Err(Finding::invalid(message).at(image.location()).help(help));
        };
        let Some(span) = image.literal_span().or_else(|| self.inside_quotes(image)) else {
            let message = format!("cannot pin {}: it is written with an escape", image.text());
            let help = "write the image out plainly";
            return Err(Finding::invalid(message).at(image.location()).help(help));
        };
        let text = by.to_string();
        self.edits.entry(span.start).or_insert(Edit { span, text });
        let key = (object.document, image.holder.position.clone());
        let parts = self.expected.entry(key).or_default();
        parts.push(Edit {
            span: image.range.clone(),
            text: by.to_string(),
        });
        parts.sort_by_key(|part| part.span.start);
        Ok(())
    }

    /// Some JSON writers escape `/`. If the image is the whole string, all of it can be replaced.
    fn inside_quotes(&self, image: &Image) -> Option<Range<usize>> {
        let span = image.holder.node.span();
        let is_quoted = self.source.text()[span.clone()].starts_with('"');
        (is_quoted && image.held_text() == image.holder_text())
            .then(|| span.start + 1..span.end - 1)
    }

    /// The strings of an object that the replacements so far change.
    pub fn fields(&self, object: &Object) -> Vec<Field> {
        let root = &object.found.position;
        let mut fields = Vec::new();
        for ((document, position), parts) in self.expected.range((object.document, root.clone())..)
        {
            if *document != object.document || !position.starts_with(root) {
                break;
            }
            if let Some((pointer, node)) = follow(object.node(), &position[root.len()..]) {
                let old = node.text().unwrap_or_default().to_owned();
                let new = apply(&old, parts);
                fields.push(Field { pointer, old, new });
            }
        }
        fields
    }

    /// The new text, or `None` if nothing was replaced. It has been parsed again and compared with
    /// the old, value by value.
    pub fn finish(&self) -> Result<Option<Arc<Source>>, Vec<Finding>> {
        if self.edits.is_empty() {
            return Ok(None);
        }
        let text = apply(self.source.text(), self.edits.values());
        let result = Source::new(self.source.name(), text);
        let mut strays = BTreeMap::new();
        let mut after = yaml::manifests(&result);
        for (document, old) in yaml::manifests(&self.source).enumerate() {
            let (Ok(old), Some(Ok(new))) = (old, after.next()) else {
                let message = format!("cannot pin {}: the result would not parse", result.name());
                return Err(vec![
                    Finding::invalid(message).help("put its images in quotes"),
                ]);
            };
            let mut changed = Vec::new();
            self.compare(&old, &new, &mut (document, Vec::new()), &mut changed);
            for (pointer, node) in changed.iter().filter_map(|at| follow(&old, at)) {
                strays
                    .entry(node.span().start)
                    .or_insert_with(|| stray(&pointer, node));
            }
        }
        drop(after);
        if strays.is_empty() {
            Ok(Some(result))
        } else {
            Err(strays.into_values().collect())
        }
    }

    /// Adds the position of each value that is not what it should be.
    fn compare(
        &self,
        old: &Node,
        new: &Node,
        at: &mut (usize, Vec<usize>),
        changed: &mut Vec<Vec<usize>>,
    ) {
        let is_right = match (old.text(), self.expected.get(at)) {
            (Some(text), Some(parts)) => new.as_str() == Some(&apply(text, parts)),
            _ => {
                (old.text(), old.describe()) == (new.text(), new.describe())
                    && keys(old).eq(keys(new))
                    && children(old).count() == children(new).count()
            }
        };
        if !is_right {
            return changed.push(at.1.clone());
        }
        for (index, (old, new)) in children(old).zip(children(new)).enumerate() {
            at.1.push(index);
            self.compare(old, new, at, changed);
            at.1.pop();
        }
    }
}

fn keys(node: &Node) -> impl Iterator<Item = Option<&str>> {
    let entries = node.entries().unwrap_or_default();
    entries.iter().map(|(key, _)| key.text())
}

/// The items of a list, or the values of a mapping.
fn children(node: &Node) -> impl Iterator<Item = &Node> {
    let entries = node.entries().unwrap_or_default();
    let values = entries.iter().map(|(_, value)| value);
    node.items().unwrap_or_default().iter().chain(values)
}

/// Edits come in order. One that overlaps the one before is left out, which `finish` then reports.
fn apply<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit> + Clone) -> String {
    let added: usize = edits.clone().into_iter().map(|edit| edit.text.len()).sum();
    let mut result = String::with_capacity(text.len() + added);
    let mut copied = 0;
    for edit in edits {
        if let Some(kept) = text.get(copied..edit.span.start) {
            result.extend([kept, &edit.text]);
            copied = edit.span.end;
        }
    }
    result + &text[copied..]
}

/// The node at a position, and its JSON pointer.
fn follow<'a>(mut node: &'a Node, position: &[usize]) -> Option<(String, &'a Node)> {
    let mut pointer = String::new();
    for index in position {
        pointer += &match node.entries() {
            Some(entries) => {
                let key = entries.get(*index)?.0.text()?;
                format!("/{}", key.replace('~', "~0").replace('/', "~1"))
            }
            None => format!("/{index}"),
        };
        node = children(node).nth(*index)?;
    }
    Some((pointer, node))
}

fn stray(pointer: &str, node: &Node) -> Finding {
    let message = format!("cannot pin this image without also changing {pointer}");
    let help = "if they share an anchor, write one of them out in place of the alias";
    Finding::invalid(message).at(node.location()).help(help)
}
