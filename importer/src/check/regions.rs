//! Divides the repositories into regions, in each of which a formula no longer depends on the name.

use preclear_model::image::Pattern;

use super::overlap;
use crate::draft::every_image;
use crate::formula::{Atom, Formula, Read};

const MAX_REGIONS: usize = 4096;
const TOO_MANY: &str = "its patterns overlap in too many ways";

pub(crate) struct Region {
    pub images: Pattern,
    pub exclude: Vec<Pattern>,
    /// What is left of the formula there. It is never plainly false.
    pub formula: Formula,
}

pub(crate) fn of(formula: &Formula) -> Read<Vec<Region>> {
    let whole = |images| Region {
        images,
        exclude: Vec::new(),
        formula: formula.clone(),
    };
    let mut pending: Vec<Region> = every_image().into_iter().map(whole).collect();
    let mut regions = Vec::new();
    let mut visited = 0;
    while let Some(mut region) = pending.pop() {
        region.formula = region.formula.given(|atom| region.decides(atom));
        let mut inner = Vec::new();
        while let Some(pattern) = first_pattern(&region.formula) {
            inner.extend(region.cut_out(&pattern)?);
            if visited + inner.len() > MAX_REGIONS {
                return Err(TOO_MANY.into());
            }
        }
        visited += inner.len();
        pending.extend(inner.into_iter().rev());
        if region.formula != Formula::FALSE {
            regions.push(region);
        }
    }
    Ok(regions)
}

impl Region {
    /// The one repository that it holds, if that is all.
    pub(crate) fn repository(&self) -> Option<&Pattern> {
        self.images.is_exact().then_some(&self.images)
    }

    fn decides(&self, atom: &Atom) -> Option<bool> {
        match atom {
            Atom::Repository(pattern) if pattern.covers(&self.images) => Some(true),
            Atom::Repository(pattern) if !pattern.may_overlap(&self.images) => Some(false),
            _ => None,
        }
    }

    /// Takes what a pattern matches out of this region, and returns it as regions of its own.
    fn cut_out(&mut self, pattern: &Pattern) -> Read<Vec<Self>> {
        let is_inside = Atom::Repository(pattern.clone());
        let inside = self.formula.assuming(&is_inside, true);
        let mut shared = overlap::of_repositories(&self.images, pattern).ok_or(TOO_MANY)?;
        shared.retain(|images| !images.is_within(&self.exclude));

        let mut regions = Vec::new();
        for images in shared {
            let mut exclude = self.exclude.clone();
            exclude.retain(|other| other.may_overlap(&images));
            regions.push(Self {
                images,
                exclude,
                formula: inside.clone(),
            });
        }
        if !regions.is_empty() {
            self.exclude.push(pattern.clone());
        }
        self.formula = self.formula.assuming(&is_inside, false);
        Ok(regions)
    }
}

fn first_pattern(formula: &Formula) -> Option<Pattern> {
    formula.atoms().find_map(|atom| match atom {
        Atom::Repository(pattern) => Some(pattern.clone()),
        _ => None,
    })
}
