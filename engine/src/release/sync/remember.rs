//! Works out each Target's state after this `sync`.

use std::collections::BTreeMap;

use jiff::civil::Date;
use preclear_model::image::Reference;

use super::Release;
use crate::release::state::{Seen, State};
use crate::release::targets::{RenderedTarget, Surveyed, state_name};

/// What each of a Target's sources has. `before` and `after` have those of all Targets, without and
/// with this run's pins.
pub(super) fn seen_in(
    target: &RenderedTarget<'_>,
    before: &[Surveyed<'_, '_>],
    after: &[Surveyed<'_, '_>],
) -> BTreeMap<String, Seen> {
    let mut sources = BTreeMap::<_, Seen>::new();
    for (before, after) in before
        .iter()
        .zip(after)
        .filter(|(_, after)| after.is_of(target))
    {
        add(
            sources.entry(state_name(after.unit)).or_default(),
            before,
            after,
        );
    }
    sources
}

pub(super) fn next_state(
    target: &RenderedTarget<'_>,
    earlier: &State,
    sources: &BTreeMap<String, Seen>,
    today: Date,
) -> (State, Vec<Release>) {
    let (state, arrivals) = earlier.followed_by(sources, today);
    let releases = arrivals.into_iter().map(|arrival| Release {
        target: target.loaded.name.clone(),
        source: arrival.source,
        image: arrival.image,
        previous: arrival.previous,
    });
    (state, releases.collect())
}

fn add(seen: &mut Seen, before: &Surveyed<'_, '_>, after: &Surveyed<'_, '_>) {
    seen.is_partial |= !after.is_whole();
    for used in after.uses.iter().filter(|used| used.is_tracked()) {
        seen.images
            .entry(used.image.repository().clone())
            .or_default()
            .insert(used.identity());
        let has_no_tag = |text: &str| text.parse().is_ok_and(|it: Reference| it.tag().is_none());
        if used.image.tag().is_some() && used.image.digest().is_some() && has_no_tag(&used.text) {
            seen.digest_only.insert(used.image.repository().clone());
        }
    }
    for image in before.uses.iter().map(|used| &used.image) {
        let mut now = seen.images.get(image.repository()).into_iter().flatten();
        if image.digest().is_some() && !now.any(|kept| kept.digest() == image.digest()) {
            seen.overwritten.insert(image.clone());
        }
    }
    for pin in after.unit.followed() {
        let images = after.uses.iter().map(|used| &used.image);
        let holders = images.filter(|image| {
            image
                .digest()
                .is_some_and(|digest| pin.contains(digest.as_str()))
        });
        seen.followed
            .extend(holders.map(|image| (image.repository().clone(), pin.clone())));
    }
}
