//! Finds the images at the places that a policy declares.

use std::ops::Range;

use preclear_model::Finding;
use preclear_model::policy::{ImagePath, Within};
use preclear_model::yaml::{Found, Node};
use regex::Regex;

use crate::{Image, Role};

pub(crate) fn find(declared: &ImagePath, object: &Found) -> Result<Vec<Image>, Finding> {
    let mut images = Vec::new();
    for found in declared.path.select(object)? {
        // The path may end at a list, such as `args`, or at one value.
        let Some(items) = found.node.items() else {
            images.extend(in_value(declared, &found.node, None, || found.clone())?);
            continue;
        };
        for (index, item) in items.iter().enumerate() {
            let previous = items[..index].last().and_then(Node::as_str);
            images.extend(in_value(declared, item, previous, || {
                found.child(index, item)
            })?);
        }
    }
    images
        .iter_mut()
        .for_each(|image| image.may_pin = declared.may_pin());
    Ok(images)
}

/// `previous` is the item before it in a list. `holder` gives the value with its position, which
/// costs an allocation that most values do not need.
fn in_value(
    declared: &ImagePath,
    value: &Node,
    previous: Option<&str>,
    holder: impl Fn() -> Found,
) -> Result<Vec<Image>, Finding> {
    let name = || declared.path.to_string();
    if declared.joins() {
        let joined = declared.joined(&holder());
        let image = joined.and_then(|joined| Image::joined(joined, &name()));
        return Ok(image.into_iter().collect());
    }
    let Some(text) = value.as_str() else {
        if matches!(declared.within, Within::Whole) || value.entries().is_some() {
            let what = value.describe();
            let message = format!("`{}` leads to {what}, not to a string", name());
            let help = "correct the path in the policy's `imagePaths`";
            return Err(Finding::invalid(message).at(value.location()).help(help));
        }
        return Ok(Vec::new());
    };
    let ranges = match &declared.within {
        Within::Whole => vec![trimmed(text)],
        Within::Regex(regex) => captured(regex, text),
        Within::Argument(flag) if previous == Some(flag) => vec![trimmed(text)],
        Within::Argument(flag) if text.contains(flag.as_str()) => after_flag(flag, text),
        Within::Argument(_) => Vec::new(),
    };
    let image = |range| Image::part(holder(), range, Role::Declared, &name());
    Ok(ranges.into_iter().filter_map(image).collect())
}

/// The parts of one object that entries with `ignore: true` name.
#[derive(Default)]
pub(crate) struct Ignored {
    /// Values that are ignored with all that is below them, by position.
    values: Vec<Vec<usize>>,
    /// What an `argument` or a `regex` picks out of a string.
    texts: Vec<Image>,
}

impl Ignored {
    pub(crate) fn new(entries: &[&ImagePath], object: &Found) -> Result<Self, Finding> {
        let mut ignored = Self::default();
        for entry in entries.iter().filter(|entry| entry.ignores()) {
            if entry.within == Within::Whole {
                for value in entry.path.select(object)? {
                    ignored.values.push(value.position);
                }
            } else {
                ignored.texts.extend(find(entry, object)?);
            }
        }
        Ok(ignored)
    }

    pub(crate) fn has_value(&self, value: &Found) -> bool {
        self.values
            .iter()
            .any(|above| value.position.starts_with(above))
    }

    pub(crate) fn has(&self, image: &Image) -> bool {
        self.has_value(&image.holder) || self.texts.iter().any(|text| text.overlaps(image))
    }
}

/// A block scalar ends in a line break, which is no part of the image.
pub(crate) fn trimmed(text: &str) -> Range<usize> {
    text.len() - text.trim_start().len()..text.trim_end().len()
}

/// The values of `--flag=VALUE` and `--flag VALUE` in one argument or a command line.
fn after_flag(flag: &str, text: &str) -> Vec<Range<usize>> {
    let is_edge = |c: char| c.is_whitespace() || "\"';".contains(c);
    let starts_word = |at: usize| text[..at].chars().next_back().is_none_or(is_edge);
    let value = |at: usize| {
        let rest = text[at + flag.len()..].strip_prefix(['=', ' '])?;
        let rest = rest.trim_start_matches([' ', '"', '\'']);
        let start = text.len() - rest.len();
        Some(start..start + rest.find(is_edge).unwrap_or(rest.len()))
    };
    text.match_indices(flag)
        .filter(|(at, _)| starts_word(*at))
        .filter_map(|(at, _)| value(at))
        .collect()
}

/// Each match of the group, run on to the end of the reference. A group that stopped short of the
/// digest would have its image pinned again on every run.
fn captured(regex: &Regex, text: &str) -> Vec<Range<usize>> {
    let is_in_reference = |c: char| c.is_ascii_alphanumeric() || "._-:/@".contains(c);
    let groups = regex.captures_iter(text).filter_map(|found| found.get(1));
    let run_on = |end: usize| text.len() - text[end..].trim_start_matches(is_in_reference).len();
    groups
        .map(|group| group.start()..run_on(group.end()))
        .collect()
}
