//! Decides which values that only a cluster has are findings: those on which an image depends.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use preclear_workloads::{Reason, known_places};
use rayon::prelude::*;

use crate::guess::Guess;
use crate::helmfile::Helmfile;
use crate::recipe::Recipe;
use crate::repository::Edits;
use crate::{Finding, Sources, Unit, inputs};

/// Each unit under the second guess, or `None` if no gap reaches it.
type Seconds = [OnceLock<Option<Unit>>];

impl Sources {
    pub(crate) fn report_gaps(&mut self) {
        let seconds: Vec<_> = self.units.iter().map(|_| OnceLock::new()).collect();
        let finding = |index| self.gap_finding(&self.units[index], self.second(index, &seconds)?);
        let findings: Vec<_> = (0..seconds.len()).into_par_iter().map(finding).collect();
        for (unit, finding) in self.units.iter_mut().zip(findings) {
            unit.caveats.extend(finding);
        }
    }

    fn second<'a>(&self, index: usize, seconds: &'a Seconds) -> Option<&'a Unit> {
        let render = || {
            let unit = &self.units[index];
            let mut is_reached = unit.gaps().next().is_some();
            let mut known = Vec::new();
            for &needed in unit.needs() {
                let second = self.second(needed, seconds);
                is_reached |= second.is_some();
                known.push((needed, second.unwrap_or(&self.units[needed])));
            }
            if !is_reached || *unit.recipe == Recipe::Nothing {
                return None;
            }
            let edits = Edits::new();
            let recipe = match (&unit.declaration, &*unit.recipe) {
                (Some(declaration), _) => self.replan(declaration, &known, &edits, Guess::Second),
                (None, Recipe::Helmfile(helmfile)) => Arc::new(Recipe::Helmfile(Helmfile {
                    guess: Guess::Second,
                    ..helmfile.clone()
                })),
                (None, _) => return None,
            };
            let mut second = Unit {
                recipe,
                ..unit.clone()
            };
            second.rendered = self.rendering(&second, &edits, self.renderer.options.reuse);
            if Arc::ptr_eq(&second.rendered, &unit.rendered) {
                return None;
            }
            Some(second)
        };
        seconds[index].get_or_init(render).as_ref()
    }

    fn gap_finding(&self, first: &Unit, second: &Unit) -> Option<Finding> {
        let images = [first, second].map(images);
        let renders = first.rendered.error().is_none() && second.rendered.error().is_none();
        let declares_as_much =
            first.rendered.resources().len() == second.rendered.resources().len();
        if renders && declares_as_much && images[0] == images[1] {
            return None;
        }
        let what = match images[0].difference(&images[1]).next() {
            Some((_, image)) if second.rendered.error().is_none() => format!("the image {image:?}"),
            _ => "what it runs".into(),
        };
        let lineage = self.lineage(first);
        let mut gap = lineage.iter().find_map(|unit| unit.gaps().next())?.clone();
        gap.message = format!("{what} depends on {}", gap.message);
        Some(gap)
    }
}

/// Each image with its namespace, which chooses its policy.
fn images(unit: &Unit) -> BTreeSet<(String, String)> {
    let mut images = BTreeSet::new();
    for object in inputs::objects(unit.inputs()).flatten() {
        let namespace = object.namespace().unwrap_or(&unit.namespace);
        for image in object.images(known_places()).unwrap_or_default() {
            images.insert((namespace.to_owned(), image.text().to_owned()));
        }
        for overlooked in object.overlooked(known_places()) {
            if matches!(overlooked.reason, Reason::PodTemplate | Reason::ImageText) {
                images.extend(
                    overlooked
                        .images
                        .into_iter()
                        .map(|it| (namespace.to_owned(), it)),
                );
            }
        }
    }
    images
}
