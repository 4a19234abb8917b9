//! Which pins follow their chart's tag.
//!
//! Some charts take a digest only as part of a tag. The pin then repeats the chart's own tag, and
//! in the values it looks like a tag that the team chose. Only the Target's state tells them apart.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;

use crate::release::pinned_tag;
use crate::repository::Edits;
use crate::{Code, Finding, Sources, Unit, tag_comments};

impl Sources {
    /// Gives each unit the pins that it followed in the last run.
    pub(crate) fn resume_following(&mut self) {
        let options = &self.renderer.options;
        let by_name: HashMap<_, _> = self
            .units
            .iter()
            .map(|it| ((it.target, &it.name), it))
            .collect();
        let resume = |unit: &Unit| {
            let mut followed = BTreeSet::new();
            let held: HashSet<_> = unit.rendered.pinned_tags().collect();
            for known in &options.followed {
                let tag = pinned_tag(&known.pin).unwrap_or_default();
                let is_its = match by_name.get(&(known.target, &known.source)) {
                    Some(owner) if std::ptr::eq(*owner, unit) => true,
                    _ if !held.contains(tag) => false,
                    // A source that starts to read the file with the pin follows the chart too.
                    Some(owner) => !self
                        .holding(owner, tag)
                        .is_disjoint(&self.holding(unit, tag)),
                    // A source whose name is gone may have been renamed to whichever holds its pin.
                    None => known.target == unit.target,
                };
                if is_its {
                    followed.insert(known.pin.clone());
                }
            }
            if let Some(images) = options.reads_tag_comments.get(&unit.target) {
                let was_left = |pin: &String| images.iter().any(|it| it.to_string().ends_with(pin));
                followed.extend(
                    tag_comments::followed(self, unit)
                        .into_iter()
                        .filter(was_left),
                );
            }
            let mut unit = self.following(unit.clone(), &followed, &Edits::new());
            if self.cannot_follow(&unit) {
                let message = "the chart does not render without the pins that follow its tags, so those tags were not seen";
                let help = "remove the pins from its values, and give it what it then asks for";
                unit.caveats
                    .push(Finding::warning(Code::NotRendered, message).help(help));
            }
            unit
        };
        self.units = self.units.par_iter().map(resume).collect();
    }

    fn cannot_follow(&self, unit: &Unit) -> bool {
        unit.rendered.charts.iter().any(|chart| {
            let behind =
                || chart.counterparts(chart.hiding(&unit.followed), &self.renderer, &Edits::new());
            !chart.followed_values(&unit.followed).is_empty() && behind().is_none()
        })
    }

    /// The files and offsets at which a pin stands in a unit's own values or object.
    fn holding<'a>(&'a self, unit: &'a Unit, pin: &str) -> HashSet<(&'a PathBuf, usize)> {
        let mut places = HashSet::new();
        for path in self
            .lineage(unit)
            .into_iter()
            .flat_map(|it| &it.rendered.reads)
        {
            let Ok(file) = self.renderer.repository.read(path, &Edits::new()) else {
                continue;
            };
            let is_own = unit.rendered.reads.contains(path);
            for (at, _) in file.source.text().match_indices(pin) {
                if is_own
                    || self
                        .declaring(unit, &file)
                        .iter()
                        .any(|it| it.span().contains(&at))
                {
                    places.insert((path, at));
                }
            }
        }
        places
    }

    /// The unit with more followed pins, and with the tags that its pins hide.
    pub(crate) fn following(&self, mut unit: Unit, pins: &BTreeSet<String>, edits: &Edits) -> Unit {
        unit.followed.extend(pins.iter().cloned());
        let charts = unit.rendered.charts.iter();
        let meant = charts.flat_map(|chart| chart.meant(&unit.followed, &self.renderer, edits));
        unit.meant = Arc::new(meant.collect());
        unit
    }
}
