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
    /// What each string must become, by document and position.
    expected: BTreeMap<(usize, Vec<usize>), Rewrite>,
}

struct Edit {
    span: Range<usize>,
    text: String,
}

/// Replaced parts of one string, in order.
#[derive(Default)]
struct Rewrite(Vec<Edit>);

impl Rewrite {
    fn apply(&self, text: &str) -> String {
        apply(text, &self.0)
    }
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
        let span = image
            .literal_span()
            .or_else(|| self.inside_quotes(image))
            .ok_or_else(|| {
                Finding::invalid(format!(
                    "cannot pin {}: it is written with an escape",
                    image.text()
                ))
                .at(image.location())
                .help("write the image out plainly")
            })?;
        self.edits.entry(span.start).or_insert_with(|| Edit {
            span,
            text: by.to_string(),
        });
        let key = (object.document, image.holder.position.clone());
        let Rewrite(parts) = self.expected.entry(key).or_default();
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
        let below = self
            .expected
            .range((object.document, root.clone())..)
            .map_while(|(key, to)| {
                Some((
                    key.1
                        .strip_prefix(root.as_slice())
                        .filter(|_| key.0 == object.document)?,
                    to,
                ))
            });
        let field = |(position, rewrite): (&[usize], &Rewrite)| {
            let (pointer, node) = follow(object.node(), position)?;
            let old = node.text()?;
            Some(Field {
                pointer,
                old: old.into(),
                new: rewrite.apply(old),
            })
        };
        below.filter_map(field).collect()
    }

    /// The new text, or `None` if nothing was replaced. It has been parsed again and compared with
    /// the old, value by value.
    pub fn finish(&self) -> Result<Option<Arc<Source>>, Vec<Finding>> {
        if self.edits.is_empty() {
            return Ok(None);
        }
        let result = Source::new(
            self.source.name(),
            apply(self.source.text(), self.edits.values()),
        );
        let mut strays = BTreeMap::new();
        let mut after = yaml::manifests(&result);
        for (document, old) in yaml::manifests(&self.source).enumerate() {
            let (Ok(old), Some(Ok(new))) = (old, after.next()) else {
                let message = format!("cannot pin {}: the result would not parse", result.name());
                return Err(vec![
                    Finding::invalid(message).help("put its images in quotes"),
                ]);
            };
            self.compare(
                &old,
                &new,
                &mut (document, Vec::new()),
                &mut |position, node| {
                    strays
                        .entry(node.span().start)
                        .or_insert_with(|| stray(&old, position, node));
                },
            );
        }
        drop(after);
        if strays.is_empty() {
            Ok(Some(result))
        } else {
            Err(strays.into_values().collect())
        }
    }

    fn compare(
        &self,
        old: &Node,
        new: &Node,
        at: &mut (usize, Vec<usize>),
        differs: &mut impl FnMut(&[usize], &Node),
    ) {
        let mut child = |index, old, new, differs: &mut _| {
            at.1.push(index);
            self.compare(old, new, at, differs);
            at.1.pop();
        };
        if let (Some(old), Some(new)) = (old.items(), new.items())
            && old.len() == new.len()
        {
            old.iter()
                .zip(new)
                .enumerate()
                .for_each(|(i, (old, new))| child(i, old, new, differs));
        } else if let (Some(old), Some(new)) = (old.entries(), new.entries())
            && keys(old).eq(keys(new))
        {
            let values = old.iter().zip(new).enumerate();
            values.for_each(|(i, (old, new))| child(i, &old.1, &new.1, differs));
        } else {
            let is_right = match (old.text(), self.expected.get(at)) {
                (Some(text), Some(rewrite)) => new.as_str() == Some(&rewrite.apply(text)),
                (Some(text), None) => new.text() == Some(text) && new.describe() == old.describe(),
                (None, _) => old.is_null() && new.is_null(),
            };
            if !is_right {
                differs(&at.1, old);
            }
        }
    }
}

fn keys(entries: &[(Node, Node)]) -> impl Iterator<Item = Option<&str>> {
    entries.iter().map(|(key, _)| key.text())
}

/// Edits come in order. One that overlaps the one before is left out, which `finish` then reports.
fn apply<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut result = String::with_capacity(text.len());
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
fn follow<'a>(root: &'a Node, position: &[usize]) -> Option<(String, &'a Node)> {
    position
        .iter()
        .try_fold((String::new(), root), |(pointer, node), index| {
            match node.items() {
                Some(items) => Some((format!("{pointer}/{index}"), items.get(*index)?)),
                None => {
                    let (key, value) = node.entries()?.get(*index)?;
                    let key = key.text()?.replace('~', "~0").replace('/', "~1");
                    Some((format!("{pointer}/{key}"), value))
                }
            }
        })
}

fn stray(document: &Node, position: &[usize], node: &Node) -> Finding {
    let pointer = follow(document, position)
        .map(|(pointer, _)| pointer)
        .unwrap_or_default();
    Finding::invalid(format!(
        "cannot pin this image without also changing {pointer}"
    ))
    .at(node.location())
    .help("if they share an anchor, write one of them out in place of the alias")
}
