//! Follows the Flux and Argo CD objects of a unit to what they deploy.

mod argo;
mod flux;
mod planner;
mod release;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use self::planner::Planner;
use crate::json::items;
use crate::recipe::Recipe;
use crate::repository::Edits;
use crate::resource::{is_deployer, may_hold_a_deployer};
use crate::unit::Declaration;
use crate::{Code, Context, Finding, Sources, Unit};

/// An object with this annotation set to `"false"` is not followed, and gives no warning.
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
                if let Some((turn, unit)) = self.plan(&declaration, &known) {
                    planned.push((turn, unit, declaration));
                }
            }
            let first_turn = planned.iter().map(|(turn, ..)| *turn).min();
            let mut units = Vec::new();
            for (turn, mut unit, declaration) in planned {
                if Some(turn) != first_turn {
                    waiting.push(declaration);
                } else if !self.is_repeat(&unit, &mut seen) {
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
    pub(super) fn after(&self, unit: &Unit, edits: &Edits) -> Unit {
        let mut after = unit.clone();
        let is_edited = |above: &&Unit| {
            above
                .rendered
                .reads
                .iter()
                .any(|path| edits.contains_key(path))
        };
        if let Some(declaration) = &unit.declaration
            && self.lineage(unit)[1..].iter().any(is_edited)
        {
            let edited = |index: &usize| (*index, self.after(&self.units[*index], edits));
            let needed: Vec<_> = declaration.needs.iter().map(edited).collect();
            let known: Vec<_> = needed.iter().map(|(index, unit)| (*index, unit)).collect();
            after.recipe = match self.plan(declaration, &known) {
                Some((_, planned)) => planned.recipe,
                None => Arc::new(Recipe::Nothing),
            };
        }
        let mut own_edits = Edits::new();
        for path in &unit.rendered.reads {
            if let Some(file) = edits.get(path) {
                own_edits.insert(path.clone(), file.clone());
            }
        }
        after.rendered = self
            .renderings
            .of(&after.recipe, &self.renderer, &own_edits);
        after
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

    fn plan(&self, declaration: &Declaration, known: &[(usize, &Unit)]) -> Option<(Turn, Unit)> {
        let holder = declaration.needs[0];
        let (_, parent) = known.iter().find(|(index, _)| *index == holder)?;
        let object = parent.rendered.resources().get(declaration.resource)?;
        let selection = &self.selections[parent.target];
        let namespace = object.namespace.as_ref().unwrap_or(&parent.namespace);
        let mut name = format!("{} {namespace}/{}", object.kind, object.name);
        if declaration.part > 0 {
            name += &format!(", source {}", declaration.part + 1);
        }
        let mut planner = Planner {
            repository: &self.renderer.repository,
            selection,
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
            "Kustomization" => flux::kustomization(&object.json, namespace, &mut planner),
            "HelmRelease" => release::helm_release(&object.json, namespace, &mut planner),
            "Application" => argo::application(&object.json, declaration.part, &mut planner),
            _ => {
                let message = "what its generators make is known only in the cluster";
                Err(Finding::warning(Code::ApplicationSet, message).help(planner::NAME_IT))
            }
        };

        let mut unit = planner.unit;
        let mut recipe = recipe.unwrap_or_else(|why| {
            unit.caveats.push(why);
            Recipe::Nothing
        });
        if let Recipe::Chart(release) = &mut recipe
            && let Recipe::Build(build) = &*parent.recipe
            && let Some(variables) = &build.variables
        {
            release.secrets.extend_from_slice(&variables.secrets);
        }
        if let Recipe::Chart(release) = &mut recipe
            && release.api_versions.is_empty()
        {
            release.api_versions = selection.apis.seen_by(&release.chart);
        }
        unit.recipe = Arc::new(recipe);
        unit.declaration = Some(Declaration {
            needs: planner.needs,
            ..declaration.clone()
        });
        let turn = match object.kind.as_str() {
            _ if !planner.misses_an_object => Turn::Now,
            "HelmRelease" => Turn::Last,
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
        if let Some(document) = files.find_map(|file| self.declaring(unit, &file).pop()) {
            unit.location = document.at("metadata.name").unwrap_or(&document).location();
        }
    }
}

/// What the objects of a unit deploy.
fn declarations(index: usize, unit: &Unit) -> Vec<Declaration> {
    if !unit.inputs().iter().any(may_hold_a_deployer) {
        return Vec::new();
    }
    let depth = unit.declaration.as_ref().map_or(1, |above| above.depth + 1);
    let mut found = Vec::new();
    for (position, resource) in unit.rendered.resources().iter().enumerate() {
        let json = &resource.json;
        if !is_deployer(json) || json["metadata"]["annotations"][RENDER_ANNOTATION] == "false" {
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
