//! The units of some Targets, and how they descend from each other.

use std::sync::Arc;

use preclear_model::yaml::Node;
use rayon::prelude::*;

use crate::inputs::Input;
use crate::memo::Memo;
use crate::recipe;
use crate::render::{Rendered, Renderer};
use crate::repository::{Edits, Repository};
use crate::resource::{GitOps, Resource};
use crate::walk::Selection;
use crate::{Context, Options, Reuse, Unit};

/// Everything that some Targets deploy.
pub struct Sources {
    pub(crate) renderer: Renderer,
    /// Nothing is rendered twice in a run.
    pub(crate) renderings: Memo<recipe::Key, Arc<Rendered>>,
    /// One for each Target.
    pub(crate) selections: Vec<Selection>,
    /// A unit comes after those that it was declared in.
    pub(crate) units: Vec<Unit>,
    pub(crate) pass: Pass,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Pass {
    /// A chart that asks which APIs the cluster has waits, since the others' CRDs are among them.
    BeforeApis,
    Whole,
}

impl Sources {
    pub(crate) fn new(repository: Repository, options: Options, context: &Context<'_>) -> Self {
        Self {
            renderer: Renderer::new(repository, options, context),
            pass: Pass::Whole,
            renderings: Memo::default(),
            selections: Vec::new(),
            units: Vec::new(),
        }
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// The tool that deploys them, if they have its objects.
    pub fn gitops(&self) -> Option<GitOps> {
        let mut resources = self.units.iter().flat_map(|unit| unit.rendered.resources());
        resources.find_map(Resource::gitops)
    }

    /// Renders these units, several at a time.
    pub(crate) fn add(&mut self, mut units: Vec<Unit>, context: &Context<'_>) {
        context.step("Rendering", units.len(), |advance| {
            units.par_iter_mut().for_each(|unit| {
                if self.pass == Pass::Whole || !self.asks_about_apis(unit) {
                    unit.rendered =
                        self.rendering(unit, &Edits::new(), self.renderer.options.reuse);
                }
                advance();
            });
        });
        self.units.extend(units);
    }

    /// What a unit's recipe gives.
    pub(crate) fn rendering(&self, unit: &Unit, edits: &Edits, reuse: Reuse) -> Arc<Rendered> {
        let render = || {
            let cache = self.renderer.cache.open(unit.reuse_at_most(reuse));
            Arc::new(unit.recipe.render(&self.renderer, edits, cache))
        };
        self.renderings
            .get(recipe::key(&unit.recipe, edits), render)
    }

    /// Whether an earlier run rendered any of a unit, or of one that it was declared in.
    pub fn rests_on_cached_renderings(&self, unit: &Unit) -> bool {
        let lineage = self.lineage(unit);
        lineage.iter().any(|it| it.rendered.cache.has_recalled())
    }

    /// Whether an earlier run fetched any of their charts or artifacts.
    pub fn rests_on_cached_charts(&self, unit: &Unit) -> bool {
        let lineage = self.lineage(unit);
        let mut fetched = lineage.iter().flat_map(|it| &it.rendered.fetched);
        fetched.any(|remote| self.renderer.charts.is_recalled(remote))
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
