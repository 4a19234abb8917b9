//! Which pins follow their chart's tag.
//!
//! Some charts take a digest only as part of a tag. The pin then repeats the chart's own tag, and
//! in the values it looks like a tag that the team chose. Only the Target's state tells them apart.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use crate::repository::Edits;
use crate::{Sources, Unit, tag_comments};

impl Sources {
    /// Gives each unit the pins that it followed in the last run.
    pub(crate) fn resume_following(&mut self) {
        let options = &self.renderer.options;
        let names: HashSet<_> = self.units.iter().map(|it| (it.target, &it.name)).collect();
        let resume = |unit: &Unit| {
            let mut followed = BTreeSet::new();
            let held: HashSet<_> = unit.rendered.pinned_tags().collect();
            for known in options
                .followed
                .iter()
                .filter(|it| it.target == unit.target)
            {
                // A source whose name is gone may have been renamed to whichever holds its pin.
                let is_gone = !names.contains(&(known.target, &known.source));
                if known.source == unit.name || (is_gone && held.contains(known.pin.as_str())) {
                    followed.insert(known.pin.clone());
                }
            }
            if options.reads_tag_comments.contains(&unit.target) {
                followed.extend(tag_comments::followed(self, unit));
            }
            self.following(unit.clone(), &followed, &Edits::new())
        };
        self.units = self.units.par_iter().map(resume).collect();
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
