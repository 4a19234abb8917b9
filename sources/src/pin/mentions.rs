//! Pins an image where a file's text names it, its digest or its tag.
//!
//! This goes by text, since an image may be named in a patch or in values that are themselves a
//! string, or in a template that is not YAML. The next rendering tells whether the place was right.

use std::ops::Range;

use preclear_model::Location;

use super::places::{Candidate, File};
use super::proof::Change;
use crate::helm::marker;

/// Where the whole image is named, or its end, or its old digest.
pub(super) fn of_image(files: &[File], change: &Change) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (old, new) in spellings(change) {
        for file in files {
            let mut found = find(file, &old);
            // A name with no tag is also what apps and labels are called.
            found.retain(|span| {
                !is_bare(change) || key_before(file.text(), span.start).contains("image")
            });
            // One image in many containers should not cost a rendering for each.
            let is_image =
                |span: &&Range<usize>| key_before(file.text(), span.start).ends_with("image");
            let images: Vec<_> = found.iter().filter(is_image).cloned().collect();
            let together = (images.len() > 1).then_some(images);
            let apart = found.into_iter().map(|span| vec![span]);
            candidates.extend(
                together
                    .into_iter()
                    .chain(apart)
                    .map(|spans| replaced(file, &spans, &new, change)),
            );
        }
    }
    candidates
}

/// Where its tag is a value, nearest to the image's name first.
pub(super) fn of_tag(files: &[File], change: &Change) -> Vec<Candidate> {
    let new = format!("{}@{}", change.tag(), change.digest());
    let candidates = tags(files, change).into_iter();
    candidates
        .map(|(file, span)| replaced(file, &[span], &new, change))
        .collect()
}

pub(super) fn locate(files: &[File], change: &Change) -> Option<Location> {
    let whole = files.iter().find_map(|file| {
        Some((
            file,
            find(file, &change.old.to_string()).into_iter().next()?,
        ))
    });
    let (file, span) = whole.or_else(|| tags(files, change).into_iter().next())?;
    Some(file.input.source.at(span))
}

/// What may stand for the image in a file, and what that must become. The surest comes first.
fn spellings(change: &Change) -> Vec<(String, String)> {
    let [old, new] = [&change.old, &change.new].map(ToString::to_string);
    let last_part = |image: &str| image.rsplit('/').next().unwrap_or_default().to_owned();
    let mut spellings = vec![(old.clone(), new.clone())];
    if !is_bare(change) && old.contains('/') {
        spellings.push((last_part(&old), last_part(&new)));
    }
    if let Some(digest) = change.old.digest() {
        let hex = |digest: &str| digest.rsplit(':').next().unwrap_or_default().to_owned();
        let tagged = change.old.tag().map(|tag| format!("{tag}@{digest}"));
        spellings.extend(tagged.map(|old| (old, format!("{}@{}", change.tag(), change.digest()))));
        spellings.push((hex(digest.as_str()), hex(change.digest())));
    }
    spellings
}

fn is_bare(change: &Change) -> bool {
    change.old.tag().is_none() && change.old.digest().is_none()
}

fn tags<'a>(files: &'a [File], change: &Change) -> Vec<(&'a File, Range<usize>)> {
    let name = change.name();
    let name = name.rsplit('/').next().unwrap_or_default();
    let mut found = Vec::new();
    for (rank, file) in files.iter().enumerate() {
        let text = file.text();
        // A chart's own metadata and a kustomization's `newTag` are not values.
        let spans = find(file, change.tag()).into_iter().filter(|span| {
            let key = key_before(text, span.start);
            let is_value = key.contains("tag") || key.ends_with("version") || key == "value";
            let mut charts = file
                .declaring
                .iter()
                .filter_map(|document| document.at("spec.chart"));
            let is_a_chart = charts.any(|chart| chart.span().contains(&span.start));
            is_value
                && !is_a_chart
                && !["newtag", "apiversion"].contains(&key.as_str())
                && !key.contains("kubernetes.io/")
        });
        for span in spans.filter(|_| !file.path.ends_with("Chart.yaml")) {
            let distance = text
                .match_indices(name)
                .map(|(at, _)| at.abs_diff(span.start))
                .min();
            let is_tag = key_before(text, span.start).contains("tag");
            found.push(((rank, !is_tag, distance), file, span));
        }
    }
    found.sort_by_key(|(order, ..)| *order);
    found
        .into_iter()
        .map(|(_, file, span)| (file, span))
        .collect()
}

/// Where a word stands by itself, outside comments. A `/` or a `:` may come before it.
fn find(file: &File, word: &str) -> Vec<Range<usize>> {
    let text = file.text();
    let is_inside = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let spans = text
        .match_indices(word)
        .map(|(at, _)| at..at + word.len())
        .filter(|span| {
            let line = &text[line_start(text, span.start)..span.start];
            !word.is_empty()
                && file.spans.iter().any(|part| part.contains(&span.start))
                && !line.ends_with(is_inside)
                && !text[span.end..].starts_with(|c| is_inside(c) || "/:@=".contains(c))
                && !line.starts_with('#')
                && !line.contains(" #")
        });
    // The `name` of an `images` entry says what to match, and not what to run.
    let is_entry = |span: &Range<usize>| {
        key_before(text, span.start) == "name"
            && text[span.end..]
                .lines()
                .take(2)
                .any(|line| line.contains("newTag"))
    };
    spans.filter(|span| !is_entry(span)).collect()
}

/// The key whose value starts here, in lower case: `tag` for `tag: "`, and for `TAG=`.
fn key_before(text: &str, at: usize) -> String {
    let line = text[line_start(text, at)..at].trim_end_matches([' ', '"', '\'']);
    let key = line
        .strip_suffix([':', '='])
        .unwrap_or_default()
        .trim_end_matches(['"', '\'']);
    key.rsplit([' ', '{', ',', '"', '\''])
        .next()
        .unwrap_or_default()
        .to_lowercase()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind('\n').map_or(0, |end| end + 1)
}

/// A line that follows the chart's tag goes on following it.
fn replaced(file: &File, spans: &[Range<usize>], new: &str, change: &Change) -> Candidate {
    let old_marker = marker(change.old.tag().map_or("", |tag| tag.as_str()));
    let mut text = file.text().to_owned();
    for span in spans.iter().rev() {
        let rest = text[span.end..]
            .lines()
            .next()
            .unwrap_or_default()
            .trim_end();
        if let Some(before) = rest.strip_suffix(&old_marker) {
            text.replace_range(
                span.end + before.len()..span.end + rest.len(),
                &marker(change.tag()),
            );
        }
        text.replace_range(span.clone(), new);
    }
    file.with(text)
}
