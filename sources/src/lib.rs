//! What a Target deploys, and where in the repository each pin goes.
//!
//! A Target's sources become [`Unit`]s, each rendered from a [`Recipe`]. A unit that holds a Flux
//! or Argo CD object brings in another unit for what that object deploys. A pin is found by trying
//! an edit in memory and rendering again, so nothing here writes to the repository.

mod compare;
mod gitops;
mod helm;
pub mod inputs;
mod json;
mod kustomize;
mod pin;
mod programs;
mod render;
mod repository;
mod scratch;
mod select;
#[cfg(test)]
mod tests;
mod walk;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_finding::{Code, Coded, Context, Error, Finding, Result};
use preclear_model::Location;
use preclear_model::image::Reference;
use preclear_model::target::Target;
use preclear_system::{files, tool};
use rayon::prelude::*;

use self::gitops::Declaration;
pub use self::pin::Pinned;
use self::render::{Recipe, Rendered, Renderer};
use self::repository::{Edits, Repository};
use self::select::Selection;
use crate::inputs::Input;

/// What rendering needs to know beside the Targets.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Folders of Preclear's own, such as those of records. Each Target's `output` is added.
    pub leave_out: Vec<PathBuf>,
    /// More variables to keep from kustomize and helm, such as one that holds a key.
    pub hidden_variables: Vec<String>,
    /// The registries from which charts are fetched without TLS.
    pub plain_http: Vec<String>,
    /// Whether a source that needs the network is left unrendered, with a warning.
    pub offline: bool,
    /// Where fetched charts are kept. Default: the user's cache.
    pub chart_cache: Option<PathBuf>,
    /// Where kustomize and helm are looked for. Default: `PATH`.
    pub path: Option<OsString>,
}

/// Everything that some Targets deploy.
pub struct Sources {
    renderer: Renderer,
    /// One for each Target.
    selections: Vec<Selection>,
    /// A unit comes after those that it was declared in.
    units: Vec<Unit>,
}

/// One thing that is rendered by itself: some files, an overlay or a chart's release.
#[derive(Clone)]
pub struct Unit {
    /// Its Target's position among those that were given.
    pub target: usize,
    /// A path from the Target's file, or a name such as `HelmRelease shop/web`.
    pub name: String,
    /// The namespace of objects that name none.
    pub namespace: String,
    /// The line of the Target, or the object, that asks for it.
    location: Location,
    /// Absent for a source that the Target names itself.
    declaration: Option<Declaration>,
    recipe: Arc<Recipe>,
    /// How the recipe falls short of what the cluster will do.
    caveats: Vec<Finding>,
    rendered: Arc<Rendered>,
}

impl Sources {
    /// Renders each Target, which comes with the folder of its file. A source that fails is a unit
    /// with an error, since it need not stop the other Targets.
    pub fn render(
        targets: &[(&Target, &Path)],
        mut options: Options,
        context: &Context<'_>,
    ) -> Result<Self> {
        let outputs = targets
            .iter()
            .map(|(target, folder)| folder.join(&target.output.text));
        options.leave_out.extend(outputs.clone());
        for (output, (target, _)) in outputs.zip(targets) {
            walk::check_output(&output, &options.leave_out)
                .map_err(|error| error.at(target.output.location.clone()))?;
        }
        let first_folder = targets.first().map_or(Path::new("."), |(_, folder)| folder);
        let repository = Repository::around(first_folder, &options.leave_out);

        let mut selections = Vec::new();
        let mut units = Vec::new();
        let renderer = Renderer::new(repository, options);
        for (index, (target, folder)) in targets.iter().enumerate() {
            let selection = Selection::new(target, folder)?;
            units.extend(selection.units(index, target, &renderer)?);
            selections.push(selection);
        }

        let mut sources = Self {
            renderer,
            selections,
            units: Vec::new(),
        };
        sources.add(units, context);
        for target in 0..targets.len() {
            sources.follow_declarations(target, context);
        }
        sources.excuse_installed_charts();
        Ok(sources)
    }

    pub fn units(&self) -> &[Unit] {
        &self.units
    }

    /// Renders these units, several at a time.
    fn add(&mut self, mut units: Vec<Unit>, context: &Context<'_>) {
        context.step("Rendering", units.len(), |advance| {
            units.par_iter_mut().for_each(|unit| {
                unit.rendered = self.renderer.render(&unit.recipe, &Edits::new());
                advance();
            });
        });
        self.units.extend(units);
    }

    /// A chart among loose files needs no warning if some release is made from it.
    fn excuse_installed_charts(&mut self) {
        for index in 0..self.units.len() {
            let Recipe::LooseChart(folder) = &*self.units[index].recipe else {
                continue;
            };
            let mut reads = self.units.iter().flat_map(|unit| &unit.rendered.reads);
            if reads.any(|path| path.starts_with(folder)) {
                self.units[index].recipe = Arc::new(Recipe::Nothing);
                self.units[index].rendered = Arc::default();
            }
        }
    }

    /// A unit as it would be after some edits. Only what reads an edited file is run again.
    fn after(&self, unit: &Unit, edits: &Edits) -> Unit {
        let mut unit = unit.clone();
        if let Some(recipe) = self.recipe_after(&unit, edits) {
            unit.recipe = Arc::new(recipe);
        }
        let read = unit
            .rendered
            .reads
            .iter()
            .filter_map(|path| edits.get_key_value(path));
        let edits = read
            .map(|(path, file)| (path.clone(), file.clone()))
            .collect();
        unit.rendered = self.renderer.render(&unit.recipe, &edits);
        unit
    }

    /// A unit, then those that hold the objects that it is made from, and so on.
    fn lineage<'a>(&'a self, unit: &'a Unit) -> Vec<&'a Unit> {
        let mut indexes = unit.needs().to_vec();
        let mut next = 0;
        while let Some(index) = indexes.get(next) {
            for needed in self.units[*index].needs() {
                if !indexes.contains(needed) {
                    indexes.push(*needed);
                }
            }
            next += 1;
        }
        std::iter::once(unit)
            .chain(indexes.iter().map(|index| &self.units[*index]))
            .collect()
    }
}

impl Unit {
    /// Its objects: the files themselves, or the text that was rendered.
    pub fn inputs(&self) -> &[Input] {
        &self.rendered.inputs
    }

    /// Why it could not be rendered, or not as the cluster will.
    pub fn findings(&self) -> Vec<Finding> {
        let lacks_values = self
            .caveats
            .iter()
            .any(|caveat| caveat.code == Code::EncryptedValue);
        let all = self.caveats.iter().chain(&self.rendered.findings).cloned();
        all.map(|mut finding| {
            // A chart may well insist on a value that only the cluster has.
            if lacks_values && finding.code == Code::RenderFailed {
                finding = Finding::warning(Code::NotRendered, &finding.message);
            }
            finding.message = format!("{}: {}", self.name, finding.message);
            finding
                .location
                .get_or_insert_with(|| self.location.clone());
            finding
        })
        .collect()
    }

    /// Whether no part of it is missing. If one is, it may use approvals that we cannot see.
    pub fn is_whole(&self) -> bool {
        !self.findings().iter().any(|finding| {
            finding.is_error() || matches!(finding.code, Code::NotRendered | Code::ApplicationSet)
        })
    }

    /// An image with the tag that its sources ask for. A pin in a chart's values can hide that
    /// tag, and a release that raises it would then go unseen.
    pub fn meant(&self, image: &Reference) -> Reference {
        self.rendered.meant.get(image).unwrap_or(image).clone()
    }

    fn needs(&self) -> &[usize] {
        self.declaration
            .as_ref()
            .map_or(&[], |declaration| &declaration.needs)
    }
}
