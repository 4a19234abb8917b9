//! Follows the Flux and Argo CD objects of a unit to what they deploy.

mod argo;
mod complete;
mod flux;
mod helmfile;
mod planner;
mod predict;
mod set_value;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use self::planner::Planner;
pub(crate) use self::predict::Holders;
use crate::guess::Guess;
use crate::json::items;
use crate::recipe::Recipe;
use crate::repository::{Edits, not_rendered};
use crate::resource::{GitOps, is_deployer, may_hold_a_deployer};
use crate::unit::Declaration;
use crate::{Code, Context, Finding, Reuse, Sources, Unit};

/// An object with this annotation set to `"false"` is not followed.
const RENDER_ANNOTATION: &str = "preclear.dev/render";

/// An app of apps is three deep. Only a chart that declares itself anew goes on for ever.
const MAX_DEPTH: usize = 16;
const MAX_UNITS: usize = 50_000;

/// When an object is followed. What it refers to may be in a folder that is yet to be followed, so
/// one that misses something waits for as long as others can go ahead.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Now,
    Later,
    Last,
}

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

            let mut known: Vec<_> = self.units.iter().enumerate().collect();
            known.retain(|(_, unit)| own(unit));
            let mut planned = Vec::new();
            for declaration in waiting.drain(..) {
                if let Some((turn, unit)) =
                    self.plan(&declaration, &known, &Edits::new(), Guess::First)
                {
                    planned.push((turn, unit, declaration));
                }
            }
            let first_turn = planned.iter().map(|(turn, ..)| *turn).min();
            let mut units = Vec::new();
            for (turn, mut unit, declaration) in planned {
                if Some(turn) != first_turn {
                    waiting.push(declaration);
                } else if self.keep(&mut unit, &mut seen, &names) {
                    if !names.insert(unit.name.clone()) {
                        unit.name += &format!(" in {}", self.units[unit.needs()[0]].name);
                    }
                    self.find_its_line(&mut unit);
                    units.push(unit);
                }
            }
            self.add(units, context);
        }
    }

    /// A unit as it would be after some edits. Only what reads an edited file is run again.
    pub(super) fn after(&self, unit: &Unit, edits: &Edits, holders: Holders) -> Unit {
        let mut after = unit.clone();
        let lineage = self.lineage(unit);
        let inherited = lineage[1..].iter().flat_map(|above| above.reads());
        if let Some(declaration) = &unit.declaration
            && inherited
                .chain(&unit.planned_from)
                .any(|path| edits.contains_key(path))
        {
            let edited = |index: &usize| {
                (
                    *index,
                    self.holder_after(&self.units[*index], edits, holders),
                )
            };
            let needed: Vec<_> = declaration.needs.iter().map(edited).collect();
            let known: Vec<_> = needed.iter().map(|(index, unit)| (*index, unit)).collect();
            after.recipe = self.replan(declaration, &known, edits, Guess::First);
        }
        let mut own_edits = Edits::new();
        for path in unit.reads() {
            if let Some(file) = edits.get(path) {
                own_edits.insert(path.clone(), file.clone());
            }
        }
        if !own_edits.is_empty() || !Arc::ptr_eq(&after.recipe, &unit.recipe) {
            after.rendered = self.rendering(&after, &own_edits, Reuse::Afresh);
            // The edits may give it another unit's recipe, whose rendering came from the cache.
            if !after.is_rendered_as(unit) {
                after.rendered = Arc::clone(after.afresh(&self.renderer));
            }
        }
        after
    }

    /// The recipe of a declared unit, if the units that it needs were these.
    pub(super) fn replan(
        &self,
        declaration: &Declaration,
        known: &[(usize, &Unit)],
        edits: &Edits,
        guess: Guess,
    ) -> Arc<Recipe> {
        match self.plan(declaration, known, edits, guess) {
            Some((_, planned)) => planned.recipe,
            None => Arc::new(Recipe::Nothing),
        }
    }

    /// Whether a declared unit adds anything. Objects often deploy the folder or the chart that
    /// they are in, and then only their caveats do. But a release that another overlay has too
    /// needs a pin in each.
    fn keep(
        &self,
        unit: &mut Unit,
        seen: &mut HashSet<(Arc<Recipe>, String)>,
        names: &HashSet<String>,
    ) -> bool {
        let is_unrendered = *unit.recipe == Recipe::Nothing;
        let is_repeat = match *unit.recipe {
            Recipe::Nothing => true,
            Recipe::Chart(_) => self.lineage(unit)[1..]
                .iter()
                .any(|above| above.recipe == unit.recipe),
            _ => !seen.insert((Arc::clone(&unit.recipe), unit.namespace.clone())),
        };
        if is_repeat {
            unit.recipe = Arc::new(Recipe::Nothing);
        }
        !is_repeat || (!unit.caveats.is_empty() && (is_unrendered || !names.contains(&unit.name)))
    }

    fn plan(
        &self,
        declaration: &Declaration,
        known: &[(usize, &Unit)],
        edits: &Edits,
        guess: Guess,
    ) -> Option<(Turn, Unit)> {
        let holder = declaration.needs[0];
        let (_, parent) = known.iter().find(|(index, _)| *index == holder)?;
        let object = parent.rendered.resources().get(declaration.resource)?;
        let selection = &self.selections[parent.target];
        let namespace = match (&object.namespace, object.gitops()) {
            (Some(namespace), _) => namespace,
            // Argo CD would not see it in `default`, so whoever applies it must name a namespace.
            (None, Some(GitOps::ArgoCd)) if parent.namespace == "default" => argo::USUAL_NAMESPACE,
            (None, _) => &parent.namespace,
        };
        let mut name = format!("{} {namespace}/{}", object.kind, object.name);
        if declaration.part > 0 {
            name += &format!(", source {}", declaration.part + 1);
        }
        let mut planner = Planner {
            renderer: &self.renderer,
            repository: &self.renderer.repository,
            selection,
            edits,
            guess,
            known,
            unit: Unit::new(parent.target, name, &selection.namespace, &parent.location),
            needs: vec![holder],
            misses_an_object: false,
        };
        let recipe = match object.kind.as_str() {
            _ if declaration.depth > MAX_DEPTH || self.units.len() > MAX_UNITS => {
                let message = format!(
                    "objects deploy each other more than {MAX_DEPTH} deep, or more than {MAX_UNITS} times"
                );
                Err(Finding::error(Code::RenderFailed, message))
            }
            _ if object.json["metadata"]["annotations"][RENDER_ANNOTATION] == "false" => {
                Err(not_rendered(format!(
                    "its annotation `{RENDER_ANNOTATION}` says not to render it"
                )))
            }
            "Kustomization" => flux::kustomization(&object.json, namespace, &mut planner),
            "HelmRelease" => flux::helm_release(&object.json, namespace, &mut planner),
            "ResourceSet" => Ok(flux::resource_set(&object.json, namespace, &mut planner)),
            "Application" => {
                argo::application(&object.json, namespace, declaration.part, &mut planner)
            }
            "ApplicationSet" => Ok(argo::application_set(&object.json, namespace, &mut planner)),
            _ => helmfile::release(&object.json, namespace, &mut planner),
        };

        let mut unit = planner.unit;
        let recipe = recipe.and_then(|recipe| self.complete(recipe, &object.kind, parent, edits));
        let recipe = recipe.unwrap_or_else(|why| {
            unit.caveats.push(why);
            Recipe::Nothing
        });
        unit.recipe = Arc::new(recipe);
        let mut needed = known
            .iter()
            .filter(|(index, _)| planner.needs.contains(index));
        unit.takes_a_secret |= needed.any(|(_, needed)| needed.takes_a_secret);
        unit.declaration = Some(Declaration {
            needs: planner.needs,
            ..declaration.clone()
        });
        let turn = match object.kind.as_str() {
            _ if !planner.misses_an_object => Turn::Now,
            "HelmRelease" | "ApplicationSet" => Turn::Last,
            _ => Turn::Later,
        };
        Some((turn, unit))
    }

    /// Moves a declared unit's location to its object, if a file has that.
    fn find_its_line(&self, unit: &mut Unit) {
        let read = |path: &PathBuf| self.renderer.repository.read(path, &Edits::new());
        let mut files = self.units[unit.needs()[0]]
            .rendered
            .reads
            .iter()
            .flat_map(read);
        let find = |file| match self.declaring(unit, &file).pop() {
            Some(document) => Some(document.at("metadata.name").unwrap_or(&document).location()),
            None => helmfile::locate(unit, &self.renderer.repository.documents(&file)?),
        };
        if let Some(location) = files.find_map(find) {
            unit.location = location;
        }
    }
}

/// What the objects of a unit deploy.
fn declarations(index: usize, unit: &Unit) -> Vec<Declaration> {
    if !unit.inputs().is_empty() && !unit.inputs().iter().any(may_hold_a_deployer) {
        return Vec::new();
    }
    let depth = unit.declaration.as_ref().map_or(1, |above| above.depth + 1);
    let mut found = Vec::new();
    for (position, resource) in unit.rendered.resources().iter().enumerate() {
        let json = &resource.json;
        if !is_deployer(json) {
            continue;
        }
        for part in 0..items(&json["spec"]["sources"]).len().max(1) {
            found.push(Declaration {
                kind: resource.kind.clone(),
                name: resource.name.clone(),
                needs: vec![index],
                resource: position,
                part,
                depth,
            });
        }
    }
    found
}
