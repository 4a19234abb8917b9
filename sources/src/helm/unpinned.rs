//! Sees through the pins in a chart's values, to the tags that they hide.
//!
//! A chart that is given a `digest` often leaves the tag out, and a tag that we wrote to carry a
//! digest overrides the chart's own. Either way a new tag would change nothing that is rendered,
//! and the old image would ship. So the chart is rendered once more, without those values.

use std::collections::{BTreeSet, HashMap};

use preclear_model::image::Reference;
use serde_json::Value;

use super::written::is_digest;
use crate::cache::{Keep, Secrets};
use crate::compare::{differences, order, snapshot, words};
use crate::inputs::Input;
use crate::json::strings;
use crate::release::{Installed, Release, pinned_tag};
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, lock};
use crate::{Code, Finding};

impl Installed {
    /// Each rendered image that is not quite what its sources ask for, and what they do ask for.
    /// That has no digest where the rendered one is known to be another tag's.
    pub(crate) fn meant(
        &self,
        followed: &BTreeSet<String>,
        renderer: &Renderer,
        edits: &Edits,
    ) -> HashMap<Reference, Reference> {
        let mut meant = HashMap::new();
        let hiding = self.hiding(followed);
        for (rendered, behind) in self
            .counterparts(hiding.clone(), renderer, edits)
            .unwrap_or_default()
        {
            let is_same_name = rendered.repository() == behind.repository();
            let is_current =
                is_same_name && rendered.tag().is_none_or(|it| behind.tag() == Some(it));
            match rendered.digest().cloned() {
                Some(digest) if is_current => meant.insert(rendered, behind.pinned(digest)),
                _ => meant.insert(rendered, behind.unpinned()),
            };
        }

        // A digest that the chart ships is that of the tag which it ships, whatever the values say.
        let mut shipped = self.with_shipped_digests();
        shipped.retain(|image| meant.get(image).is_none_or(|it| it.digest().is_some()));
        let asked = |image: &Reference| meant.get(image).unwrap_or(image).clone();
        let shipped: HashMap<_, _> = shipped.iter().map(|it| (it, asked(it))).collect();
        let mut overriding = self.written.own_tags.clone();
        overriding.retain(|own| {
            let mut tags = shipped.values().filter_map(Reference::tag);
            tags.any(|tag| tag.as_str().contains(own))
        });
        if !overriding.is_empty() {
            let left_out = [hiding, overriding].concat();
            for (rendered, default) in self
                .counterparts(left_out, renderer, edits)
                .unwrap_or_default()
            {
                if let Some(asked) = shipped.get(&rendered)
                    && asked.tag() != default.tag()
                    && (rendered.tag().is_none() || default.digest() == rendered.digest())
                {
                    meant.insert(rendered, asked.unpinned());
                }
            }
        }
        meant
    }

    /// The values that hide a tag: the followed pins, and each digest that takes a tag's place.
    pub(crate) fn hiding(&self, followed: &BTreeSet<String>) -> Vec<String> {
        let mut values = self.followed_values(followed);
        let digests = self.written.pins.iter().filter(|it| is_digest(it));
        values.extend(digests.filter(|it| self.stands_without_tag(it)).cloned());
        values
    }

    /// The values that we wrote for these pins. A pin that starts with a name was written as two.
    pub(crate) fn followed_values(&self, followed: &BTreeSet<String>) -> Vec<String> {
        let mut values = Vec::new();
        for value in &self.written.pins {
            let Some(tag) = pinned_tag(value) else {
                continue;
            };
            for pin in followed.iter().filter(|pin| pinned_tag(pin) == Some(tag)) {
                values.push(value.clone());
                values.extend(pin.strip_suffix(&format!(":{tag}")).map(String::from));
            }
        }
        values
    }

    /// Its objects as they are without some values. There are none if the chart needs those.
    pub(crate) fn without(
        &self,
        left_out: Vec<String>,
        renderer: &Renderer,
        edits: &Edits,
    ) -> Vec<Input> {
        let render = |nulls_digests| {
            let release = Release {
                left_out: left_out.clone(),
                nulls_digests,
                ..self.release.clone()
            };
            let mut rendered = Rendered::new(self.cache.for_this_run());
            drop(release.render(renderer, edits, &mut rendered));
            rendered.inputs
        };
        // Only a null hides a digest that the chart ships, but a schema may refuse it.
        let render_either_way = || match render(true) {
            none if none.is_empty() && left_out.iter().any(|it| is_digest(it)) => render(false),
            objects => objects,
        };
        let mut known = lock(&self.without);
        known
            .entry(left_out.clone())
            .or_insert_with(render_either_way)
            .clone()
    }

    /// Each pinned image that some values change, and the tagged image that is there without them.
    /// It is absent if the chart needs those values.
    pub(crate) fn counterparts(
        &self,
        left_out: Vec<String>,
        renderer: &Renderer,
        edits: &Edits,
    ) -> Option<Vec<(Reference, Reference)>> {
        if left_out.is_empty() {
            return Some(Vec::new());
        }
        let inputs = format!("without {left_out:?} {}", self.digest);
        let listing = self.cache.entry(self.programs, &inputs, || {
            let without = self.without(left_out, renderer, edits);
            if without.is_empty() {
                return Err(Finding::error(Code::RenderFailed, "it needs those values"));
            }
            let order = order(&self.objects);
            let [with, without] = [&self.objects, &without].map(|it| snapshot(it, &order));
            let mut found = differences(&with, &without);
            found.retain(|it| {
                with.get(it.object)
                    .is_some_and(|object| object["kind"] != "Secret")
            });
            let pairs = found.iter().flat_map(|it| paired(it.before, it.after));
            let lines = pairs.map(|(pinned, behind)| format!("{pinned} {behind}\n"));
            Ok((lines.collect(), Keep::Without(Secrets::StayInPlace)))
        });
        let pair = |line: &str| {
            let (pinned, behind) = line.split_once(' ')?;
            Some((pinned.parse().ok()?, behind.parse().ok()?))
        };
        listing.ok()?.lines().map(pair).collect()
    }

    /// The words of its objects that may be images with a digest.
    fn words(&self) -> impl Iterator<Item = &str> {
        let lines = self.objects.iter().flat_map(|it| it.source.text().lines());
        lines.filter(|line| line.contains('@')).flat_map(words)
    }

    /// Whether a value is a digest that some rendered image has in the place of a tag.
    fn stands_without_tag(&self, value: &str) -> bool {
        let end = format!("@sha256:{}", value.trim_start_matches("sha256:"));
        let mut names = self
            .words()
            .filter_map(|word| word.strip_suffix(&end)?.rsplit('/').next());
        names.any(|name| !name.contains(':'))
    }

    /// The rendered images whose digest is in none of the release's own values.
    fn with_shipped_digests(&self) -> Vec<Reference> {
        if self.written.own_tags.is_empty() {
            return Vec::new();
        }
        let is_shipped = |word: &&str| {
            let hex = word.split_once("@sha256:").map(|(_, hex)| hex);
            hex.is_some_and(|hex| !self.written.own_pins.iter().any(|own| own.ends_with(hex)))
        };
        let shipped = self.words().filter(is_shipped);
        shipped.flat_map(str::parse).collect()
    }
}

/// Pairs by position if the two values have the same shape, and otherwise by repository.
fn paired(with: &Value, without: &Value) -> Vec<(Reference, Reference)> {
    let texts = [with, without].map(|value| strings(value).join(" "));
    let [with, without] = [&texts[0], &texts[1]].map(|text| words(text).collect::<Vec<_>>());
    let tagged = |word: &&str| {
        word.parse::<Reference>()
            .ok()
            .filter(|it| it.tag().is_some())
    };

    let mut pairs = Vec::new();
    for (position, word) in with.iter().enumerate() {
        if word.contains('@')
            && !without.contains(word)
            && let Ok(pinned) = word.parse::<Reference>()
        {
            let behind = if with.len() == without.len() {
                tagged(&without[position])
            } else {
                let mut images = without.iter().filter_map(tagged);
                images.find(|image| image.repository() == pinned.repository())
            };
            pairs.extend(behind.map(|behind| (pinned, behind)));
        }
    }
    pairs
}
