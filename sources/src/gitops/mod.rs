//! Follows the Flux and Argo CD objects of a unit to what they deploy.

mod argo;
mod flux;
mod objects;
mod planner;
mod release;
mod variables;

use std::collections::HashSet;
use std::sync::Arc;

use self::objects::declarations;
pub(super) use self::objects::{Declaration, Resource, is_deployer, resources};
use self::planner::{Plan, Planner};
pub(super) use self::variables::Variables;
use super::json::{items, strings, text};
use super::render::Recipe;
use super::repository::Edits;
use super::{Sources, Unit};
use crate::{Code, Context, Finding};

/// An app of apps is three deep. Only a chart that declares itself anew goes on for ever.
const MAX_DEPTH: usize = 16;
const MAX_UNITS: usize = 50_000;

impl Sources {
    /// Adds a unit for each thing that a Target's units deploy, and for what those deploy in turn.
    pub(super) fn follow_declarations(&mut self, target: usize, context: &Context<'_>) {
        let own = |unit: &&Unit| unit.target == target;
        let key = |unit: &Unit| (Arc::clone(&unit.recipe), unit.namespace.clone());
        let mut seen: HashSet<_> = self.units.iter().filter(own).map(key).collect();
        let mut names = HashSet::new();
        let mut waiting = Vec::new();
        let mut searched = 0;
        loop {
            for (index, unit) in self.units.iter().enumerate().skip(searched) {
                if unit.target == target {
                    waiting.extend(declarations(index, unit));
                }
            }
            searched = self.units.len();
            if waiting.is_empty() {
                return;
            }

            // What an object refers to may be in a folder that is yet to be followed. So an object
            // that misses something waits for as long as others can go ahead.
            let known: Vec<_> = self
                .units
                .iter()
                .enumerate()
                .filter(|(_, unit)| own(unit))
                .collect();
            let planned = waiting.drain(..).filter_map(|declaration: Declaration| {
                let plan = self.plan(&declaration, &known, &Edits::new())?;
                let turn = (
                    plan.misses_an_object,
                    plan.misses_an_object && declaration.kind == "HelmRelease",
                );
                Some((turn, declaration, plan))
            });
            let planned: Vec<_> = planned.collect();
            let first_turn = planned.iter().map(|(turn, ..)| *turn).min();
            let mut units = Vec::new();
            for (turn, declaration, plan) in planned {
                if Some(turn) == first_turn {
                    units.push(self.declared_unit(declaration, plan));
                } else {
                    waiting.push(declaration);
                }
            }
            units.retain(|unit| !self.is_repeat(unit, &mut seen));
            for unit in &mut units {
                if !names.insert(unit.name.clone()) {
                    unit.name = format!("{} in {}", unit.name, self.units[unit.needs()[0]].name);
                }
            }
            self.add(units, context);
        }
    }

    /// A declared unit's recipe after some edits, if they reach the objects that it is made from.
    pub(super) fn recipe_after(&self, unit: &Unit, edits: &Edits) -> Option<Recipe> {
        let declaration = unit.declaration.as_ref()?;
        let mut reads = self
            .lineage(unit)
            .into_iter()
            .skip(1)
            .flat_map(|unit| &unit.rendered.reads);
        reads.find(|path| edits.contains_key(*path))?;
        let after = |index: &usize| (*index, self.after(&self.units[*index], edits));
        let needed: Vec<_> = declaration.needs.iter().map(after).collect();
        let known: Vec<_> = needed.iter().map(|(index, unit)| (*index, unit)).collect();
        Some(
            self.plan(declaration, &known, edits)
                .map_or(Recipe::Nothing, |plan| plan.recipe),
        )
    }

    /// Whether a declared unit adds nothing. Objects often deploy the folder or the chart that
    /// they are in. But a release that another overlay has too needs a pin in each.
    fn is_repeat(&self, unit: &Unit, seen: &mut HashSet<(Arc<Recipe>, String)>) -> bool {
        match *unit.recipe {
            Recipe::Nothing => unit.caveats.is_empty(),
            Recipe::Chart(_) => self
                .lineage(unit)
                .iter()
                .skip(1)
                .any(|above| above.recipe == unit.recipe),
            _ => !seen.insert((Arc::clone(&unit.recipe), unit.namespace.clone())),
        }
    }

    fn plan(
        &self,
        declaration: &Declaration,
        known: &[(usize, &Unit)],
        edits: &Edits,
    ) -> Option<Plan> {
        let &(index, parent) = known
            .iter()
            .find(|(index, _)| *index == declaration.needs[0])?;
        let object = parent.rendered.resources().get(declaration.resource)?;
        let selection = &self.selections[parent.target];
        let mut planner = Planner::new(&self.renderer.repository, selection, known, index);
        let namespace = object.namespace.as_ref().unwrap_or(&parent.namespace);
        let recipe = match object.kind.as_str() {
            _ if declaration.depth > MAX_DEPTH || self.units.len() > MAX_UNITS => {
                let message = format!(
                    "objects deploy each other more than {MAX_DEPTH} deep, or more than {MAX_UNITS} times"
                );
                Err(Finding::error(Code::RenderFailed, message))
            }
            "Kustomization" => flux::kustomization(&object.json, namespace, &mut planner),
            "HelmRelease" => release::helm_release(&object.json, namespace, &mut planner),
            "Application" => argo::application(&object.json, declaration.part, &mut planner),
            _ => {
                let message = "what its generators make is known only in the cluster";
                Err(Finding::warning(Code::ApplicationSet, message).help(planner::NAME_IT))
            }
        };

        let mut plan = planner.finish(
            recipe,
            &format!("{} {namespace}/{}", object.kind, object.name),
        );
        if let Recipe::Chart(release) = &mut plan.recipe {
            let read = |path: &std::path::PathBuf| self.renderer.repository.read(path, edits);
            release.find_followed_pins(parent.rendered.reads.iter().flat_map(read));
            if let Recipe::Build(build) = &*parent.recipe {
                release
                    .secrets
                    .extend(build.variables.iter().flat_map(|all| all.secrets.clone()));
            }
        }
        Some(plan)
    }

    fn declared_unit(&self, declaration: Declaration, plan: Plan) -> Unit {
        let parent = &self.units[declaration.needs[0]];
        let part = (declaration.part > 0).then(|| format!(", source {}", declaration.part + 1));
        let mut unit = Unit {
            target: parent.target,
            name: plan.name + &part.unwrap_or_default(),
            namespace: plan.namespace,
            location: parent.location.clone(),
            declaration: Some(Declaration {
                needs: plan.needs,
                ..declaration
            }),
            recipe: Arc::new(plan.recipe),
            caveats: plan.caveats,
            rendered: Arc::default(),
        };
        let read = |path: &std::path::PathBuf| self.renderer.repository.read(path, &Edits::new());
        let mut files = parent.rendered.reads.iter().flat_map(read);
        if let Some(document) = files.find_map(|file| self.declaring(&unit, &file).pop()) {
            unit.location = document.at("metadata.name").unwrap_or(&document).location();
        }
        unit
    }
}
