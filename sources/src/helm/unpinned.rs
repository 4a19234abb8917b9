//! Sees through the pins in a chart's values, to the tags that they hide.
//!
//! A chart that is given a `digest` often leaves the tag out, and a tag that we wrote to carry a
//! digest overrides the chart's own. Either way a new tag would change nothing that is rendered,
//! and the old image would ship. So the chart is rendered once more, without those values.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use preclear_model::image::Reference;
use preclear_model::text;
use serde_json::Value;

use super::stage::{CHART, parse_values};
use super::{Release, Values};
use crate::compare::{differences, snapshot};
use crate::inputs::Input;
use crate::scratch::Scratch;
use crate::{files, json};

const MARKER: &str = "# preclear: follows the chart's tag, now ";
const HEX_DIGITS: usize = 64;

/// The comment on a value that repeats the chart's own tag, only to carry a digest.
pub(crate) fn marker(tag: &str) -> String {
    format!("{MARKER}{tag}")
}

/// The `tag@digest` of each line with a marker. Once someone changes that tag, it is their own.
fn followed_pins(text: &str) -> impl Iterator<Item = String> {
    text.lines().filter_map(|line| {
        let (value, tag) = line.split_once(MARKER)?;
        let start = format!("{}@sha256:", tag.trim_end());
        let (before, digest) = value.split_once(&start)?;
        let hex = digest
            .get(..HEX_DIGITS)
            .filter(|_| before.ends_with([' ', ':', '"', '\'']))?;
        Some(format!("{start}{hex}"))
    })
}

impl Release {
    /// Looks for the markers of its inline values, in the files that its object came from.
    pub(crate) fn find_followed_pins(&mut self, files: impl Iterator<Item = Input>) {
        let inline = self.values.iter().flat_map(|values| match values {
            Values::Inline(json) => json::strings(json),
            _ => Vec::new(),
        });
        let parameters = self
            .parameters
            .iter()
            .map(|parameter| parameter.value.clone());
        let pins: Vec<_> = inline
            .chain(parameters)
            .filter(|value| value.contains("@sha256:"))
            .collect();
        if pins.is_empty() {
            return;
        }
        for file in files.filter(|file| file.source.text().contains(MARKER)) {
            let followed = followed_pins(file.source.text());
            self.followed
                .extend(followed.filter(|pin| pins.iter().any(|value| value.ends_with(pin))));
        }
    }
}

/// Each rendered image that hides a tag, and the same image with that tag. It spoils the scratch
/// copy's values.
pub(super) fn meant(
    release: &Release,
    scratch: &Scratch<'_>,
    layers: &[PathBuf],
    pinned: &str,
) -> HashMap<Reference, Reference> {
    let unpinned = pinned
        .contains("@sha256:")
        .then(|| render(release, scratch, layers, pinned));
    let Some(unpinned) = unpinned.flatten() else {
        return HashMap::new();
    };
    let [pinned, unpinned] =
        [pinned, &unpinned].map(|text| snapshot(&[Input::from_text("", text)]));

    let images = differences(&pinned, &unpinned)
        .into_iter()
        .filter_map(|difference| {
            let pinned: Reference = difference.before.as_str()?.parse().ok()?;
            let unpinned: Reference = difference.after.as_str()?.parse().ok()?;
            let meant = unpinned.pinned(pinned.digest()?.clone());
            (unpinned.tag().is_some() && unpinned.repository() == pinned.repository())
                .then_some((pinned, meant))
        });
    images.collect()
}

/// `None` if no value hides a tag, or if the chart cannot do without those that do.
fn render(
    release: &Release,
    scratch: &Scratch<'_>,
    layers: &[PathBuf],
    pinned: &str,
) -> Option<String> {
    let defaults = scratch.path(Path::new(CHART).join("values.yaml"));
    let mut followed = release.followed.clone();
    let mut files = Vec::new();
    for path in layers.iter().chain([&defaults]) {
        let Ok(bytes) = files::read(path) else {
            continue;
        };
        let (source, _) = text::decode("", bytes).ok()?;
        followed.extend(followed_pins(source.text()));
        files.push((
            path.strip_prefix(scratch.root()).ok()?,
            parse_values(source.text())?,
        ));
    }
    let hides_a_tag = |value: &str| {
        followed.iter().any(|pin| value.ends_with(pin)) || stands_without_tag(value, pinned)
    };

    let mut release = release.clone();
    let parameters = release.parameters.len();
    release
        .parameters
        .retain(|parameter| !hides_a_tag(&parameter.value));
    let mut is_changed = release.parameters.len() < parameters;
    for (path, mut values) in files {
        if json::strings(&values)
            .iter()
            .any(|value| hides_a_tag(value))
        {
            remove(&mut values, &hides_a_tag);
            scratch.write(path, values.to_string()).ok()?;
            is_changed = true;
        }
    }
    let installed = is_changed
        .then(|| release.template(scratch, layers, &[]))?
        .ok()?;
    Some(release.only_on_upgrade(scratch, layers, &installed) + &installed)
}

/// Whether a value is a digest that some rendered image has in the place of a tag.
fn stands_without_tag(value: &str, rendered: &str) -> bool {
    let hex = value.strip_prefix("sha256:").unwrap_or(value);
    hex.len() == HEX_DIGITS
        && rendered
            .match_indices(&format!("@sha256:{hex}"))
            .any(|(at, _)| {
                let name = rendered[..at].rsplit(['/', ' ', '"', '\'', '=']).next();
                name.is_some_and(|name| !name.contains(':'))
            })
}

fn remove(values: &mut Value, is_pin: &dyn Fn(&str) -> bool) {
    match values {
        Value::Object(map) => {
            map.retain(|_, value| !value.as_str().is_some_and(is_pin));
            map.values_mut().for_each(|value| remove(value, is_pin));
        }
        Value::Array(list) => list.iter_mut().for_each(|value| remove(value, is_pin)),
        _ => {}
    }
}
