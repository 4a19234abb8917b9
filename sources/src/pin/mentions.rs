//! Pins an image where a file's text names it, its digest or its tag.
//!
//! This goes by text, since an image may be named in a patch or in values that are themselves a
//! string, or in a template that is not YAML. The next rendering tells whether the place was right.

use std::ops::Range;

use preclear_model::Location;
use preclear_model::image::Reference;
use regex::regex;

use super::automation;
use super::draft::{Candidate, Edit};
use super::goal::{Change, last_part};
use super::places::{File, Places};
use crate::Unit;
use crate::compare::words;
use crate::release::pinned_tag;

/// Where the whole image is named, or its end, or its old digest.
pub(super) fn of_image(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    // A pin that came to be shared is mended where it stands, so that no old digest is left there.
    let shared = places.shared.iter();
    let shared = shared.filter(|file| all_readers_agree(places, file, change));
    let files: Vec<_> = places.files.iter().chain(shared).collect();

    let mut candidates = Vec::new();
    for (old, new) in spellings(change) {
        for file in &files {
            for span in find(file, &old) {
                let key = key_before(file.text(), span.start);
                if key == "newtag" && places.follows(change) {
                    continue;
                }
                // A name with no tag is also what apps and labels are called.
                let is_image = !is_bare(change) || key.contains("image");
                let candidate = file.with(Edit::Text(span, new.clone()));
                if is_image && !candidates.iter().any(|it| candidate.clashes_with(it)) {
                    candidates.push(candidate);
                }
            }
        }
    }
    candidates
}

/// Whether a file has the old digest, and each source that takes it from there asks for the new tag.
fn all_readers_agree(places: &Places<'_>, file: &File, change: &Change) -> bool {
    let Some(hex) = old_hex(change).filter(|hex| file.text().contains(hex)) else {
        return false;
    };
    let moves_the_tag = change
        .old
        .tag()
        .is_some_and(|tag| tag.as_str() != change.tag());
    places.sources.units.iter().all(|unit| {
        let reads = |above: &&Unit| above.reads().any(|path| *path == file.path);
        let agrees = |image: Reference| {
            // Only a run for its own Target can note that a source now follows another pin.
            image.repository() != change.old.repository()
                || (unit.meant(&image).tag() == change.new.tag()
                    && (!moves_the_tag || unit.target == places.unit.target))
        };
        let all = unit.inputs().iter().flat_map(|it| words(it.source.text()));
        let mut images = all.filter(|word| word.ends_with(hex)).flat_map(str::parse);
        !places.sources.lineage(unit).iter().any(reads) || images.all(agrees)
    })
}

fn old_hex(change: &Change) -> Option<&str> {
    change.old.digest()?.as_str().rsplit(':').next()
}

/// Where its tag is a value, unless Flux's image automation writes the digest on a line of its own.
pub(super) fn of_tag(places: &Places<'_>, change: &Change) -> Vec<Candidate> {
    let mut candidates = Vec::new();
    for (file, span) in places.files.iter().flat_map(|file| tags(file, change)) {
        if !automation::has_digest_apart(file, span.start) {
            candidates.push(file.with(Edit::Text(span, change.pinned_tag())));
        }
    }
    candidates
}

/// Where the whole image or its `tag@digest` is named, or else the tag that is nearest to its name.
pub(super) fn locate(places: &Places<'_>, change: &Change) -> Option<Location> {
    let whole = change.old.to_string();
    for word in [Some(whole.as_str()), pinned_tag(&whole)]
        .into_iter()
        .flatten()
    {
        for file in &places.files {
            if let Some(span) = find(file, word).next() {
                return Some(file.input.source.at(span));
            }
        }
    }
    let name = last_part(&change.name()).to_owned();
    let distance = |(file, span): &(&File, Range<usize>)| {
        let names = file.text().match_indices(&name);
        names.map(|(at, _)| at.abs_diff(span.start)).min()
    };
    let (file, span) = places
        .files
        .iter()
        .find_map(|file| tags(file, change).min_by_key(distance))?;
    Some(file.input.source.at(span))
}

/// What may stand for the image in a file, and what that must become. The surest comes first.
fn spellings(change: &Change) -> Vec<(String, String)> {
    let [old, new] = [&change.old, &change.new].map(ToString::to_string);
    let mut spellings = vec![(old.clone(), new.clone())];
    if !is_bare(change) && old.contains('/') {
        spellings.push((last_part(&old).into(), last_part(&new).into()));
    }
    // Argo CD's `kustomize.images` may set a tag and keep the name.
    if let (Some(tag), None) = (change.old.tag(), change.old.digest()) {
        spellings.push((format!("=*:{tag}"), format!("=*:{}", change.pinned_tag())));
    }
    if let (Some(tag), Some(digest)) = (change.old.tag(), change.old.digest()) {
        spellings.push((format!("{tag}@{digest}"), change.pinned_tag()));
    }
    if let Some(hex) = old_hex(change) {
        spellings.push((hex.into(), change.hex().into()));
    }
    spellings
}

fn is_bare(change: &Change) -> bool {
    change.old.tag().is_none() && change.old.digest().is_none()
}

/// A chart's version and a kustomization's `newTag` are not values.
fn tags<'a>(file: &'a File, change: &Change) -> impl Iterator<Item = (&'a File, Range<usize>)> {
    let has_a_transformer = file.text().contains("ImageTagTransformer");
    let is_value = move |span: &Range<usize>| {
        let key = key_before(file.text(), span.start);

        let is_anchored = regex!(r#"&[\w-]+ +["']?$"#)
            .is_match(&file.text()[line_start(file.text(), span.start)..span.start]);
        (key.contains("tag") || key.ends_with("version") || key == "value" || is_anchored)
            && key != "apiversion"
            && (key != "newtag" || (has_a_transformer && !file.is_kustomization()))
            && !key.contains("kubernetes.io/")
            && file.is_about_images(span.start)
    };
    find(file, change.tag())
        .filter(is_value)
        .map(move |span| (file, span))
}

/// Where a word stands by itself, outside comments. A `/` or a `:` may come before it.
fn find(file: &File, word: &str) -> impl Iterator<Item = Range<usize>> {
    let text = file.text();
    let is_inside = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
    let spans = text.match_indices(word).map(|(at, _)| at..at + word.len());
    spans.filter(move |span| {
        let line = &text[line_start(text, span.start)..span.start];
        let rest = &text[span.end..];
        // The `name` of an `images` entry says what to match, and not what to run.
        let is_entry = || {
            key_before(text, span.start) == "name"
                && rest.lines().take(2).any(|line| line.contains("newTag"))
        };
        !span.is_empty()
            && (!line.ends_with(is_inside) || word.starts_with('='))
            && !rest.starts_with(|c| is_inside(c) || "/:@=".contains(c))
            && !line.starts_with('#')
            && !line.contains(" #")
            && !is_entry()
            && file.concerns_the_unit(span.start)
    })
}

/// The key whose value starts here, in lower case: `tag` for `tag: "`, for `TAG=`, and for
/// `tag: >-` on the line above.
fn key_before(text: &str, at: usize) -> String {
    let above = line_start(text, text[..at].trim_end().len());
    let key = regex!(r#"([^\s{,"']+)["']?[:=]\s*(?:&[\w-]+\s+)?(?:[>|]-?\s+)?["']?$"#);
    let found = key.captures(&text[above..at]);
    found
        .map(|found| found[1].to_lowercase())
        .unwrap_or_default()
}

fn line_start(text: &str, at: usize) -> usize {
    text[..at].rfind(['\n', '\r']).map_or(0, |end| end + 1)
}
