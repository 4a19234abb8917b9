//! The units of some Targets, and how they descend from each other.

use preclear_model::yaml::Node;
use rayon::prelude::*;

use crate::inputs::Input;
use crate::recipe::Renderings;
use crate::render::Renderer;
use crate::repository::{Edits, Repository};
use crate::walk::Selection;
use crate::{Context, Options, Unit};

/// Everything that some Targets deploy.
pub struct Sources {
    pub(crate) renderer: Renderer,
    pub(crate) renderings: Renderings,
    /// One for each Target.
    pub(crate) selections: Vec<Selection>,
    /// A unit comes after those that it was declared in.
    pub(crate) units: Vec<Unit>,
}

impl Sources {
    pub(crate) fn new(repository: Repository, options: Options) -> Self {
        Self {
            renderer: Renderer {
                repository,
                options,
                charts: Default::default(),
            },
            renderings: Renderings::default(),
            selections: Vec::new(),
            units: Vec::new(),
        }
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// Renders these units, several at a time.
    pub(crate) fn add(&mut self, mut units: Vec<Unit>, context: &Context<'_>) {
        context.step("Rendering", units.len(), |advance| {
            units.par_iter_mut().for_each(|unit| {
                unit.rendered = self
                    .renderings
                    .of(&unit.recipe, &self.renderer, &Edits::new());
                advance();
            });
        });
        self.units.extend(units);
    }

    /// A unit, then those that hold the objects that it is made from, and so on.
    pub(crate) fn lineage<'a>(&'a self, unit: &'a Unit) -> Vec<&'a Unit> {
        let mut lineage = vec![unit];
        let mut next = 0;
        while let Some(unit) = lineage.get(next) {
            for needed in unit.needs().iter().map(|index| &self.units[*index]) {
                if !lineage.iter().any(|known| std::ptr::eq(*known, needed)) {
                    lineage.push(needed);
                }
            }
            next += 1;
        }
        lineage
    }

    /// The documents of a file that make up a unit's object: the object itself, or a patch of it.
    pub(crate) fn declaring(&self, unit: &Unit, file: &Input) -> Vec<Node> {
        let Some(declaration) = &unit.declaration else {
            return Vec::new();
        };
        let resources = self.units[declaration.needs[0]].rendered.resources();
        let own = &resources[declaration.resource];
        let documents = self.renderer.repository.documents(file).unwrap_or_default();
        let declaring = documents
            .iter()
            .filter(|document| own.is_written_in(document, resources));
        declaring.cloned().collect()
    }
}
