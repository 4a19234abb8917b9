//! Sees through the pins in a chart's values, to the tags that they hide.
//!
//! A chart that is given a `digest` often leaves the tag out, and a tag that we wrote to carry a
//! digest overrides the chart's own. Either way a new tag would change nothing that is rendered,
//! and the old image would ship. So the chart is rendered once more, without those values.

use std::collections::BTreeSet;

use preclear_model::image::Reference;

use crate::compare::{differences, snapshot, words};
use crate::inputs::Input;
use crate::json::text;
use crate::release::{Installed, Meant, Release, pinned_tag};
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, lock};

impl Installed {
    /// Each rendered image that hides a tag, and the same image with that tag.
    pub(crate) fn meant(
        &self,
        followed: &BTreeSet<String>,
        renderer: &Renderer,
        edits: &Edits,
    ) -> Meant {
        let mut left_out = self.pins.clone();
        left_out.retain(|value| match pinned_tag(value) {
            Some(pin) => followed.contains(pin),
            None => self.stands_without_tag(value),
        });
        if left_out.is_empty() {
            return Vec::new();
        }
        let release = Release {
            left_out: left_out.clone(),
            ..self.release.clone()
        };
        let render = || {
            let mut unpinned = Rendered::default();
            drop(release.render(renderer, edits, &mut unpinned));
            hidden_tags(&self.objects, &unpinned.inputs)
        };
        lock(&self.meant)
            .entry(left_out)
            .or_insert_with(render)
            .clone()
    }

    /// Whether a value is a digest that some rendered image has in the place of a tag.
    fn stands_without_tag(&self, value: &str) -> bool {
        let end = format!("@sha256:{}", value.trim_start_matches("sha256:"));
        let all = self.objects.iter().flat_map(|it| words(it.source.text()));
        let mut names = all.filter_map(|word| word.strip_suffix(&end)?.rsplit('/').next());
        names.any(|name| !name.contains(':'))
    }
}

fn hidden_tags(pinned: &[Input], unpinned: &[Input]) -> Meant {
    let [pinned, unpinned] = [pinned, unpinned].map(snapshot);
    let mut found = Vec::new();
    for difference in differences(&pinned, &unpinned) {
        for (before, after) in words(text(difference.before)).zip(words(text(difference.after))) {
            if before != after
                && let (Ok(before), Ok(after)) =
                    (before.parse::<Reference>(), after.parse::<Reference>())
                && let Some(digest) = before.digest()
                && after.tag().is_some()
                && after.repository() == before.repository()
            {
                found.push((before.clone(), after.pinned(digest.clone())));
            }
        }
    }
    found
}
