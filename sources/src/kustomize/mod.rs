//! Builds an overlay with the user's kustomize, with what Flux or Argo CD would add to it.

mod charts;
mod fields;
mod gather;
mod images;
mod overlay;
mod variables;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use preclear_model::yaml;
use regex::regex;

use self::gather::Gathered;
pub(super) use self::images::Images;
pub(super) use self::overlay::{Build, FILE_NAMES, file_in};
pub(super) use self::variables::{Variable, Variables};
use super::json::{self, items};
use super::render::{Rendered, Renderer};
use super::repository::{Edits, Repository};
use super::scratch::Scratch;
use crate::Finding;
use crate::cache::{Keep, Secrets};
use crate::helm::Chart;
use crate::inputs::Input;
use crate::program::Program;
use crate::stream::without_schemas;

impl Build {
    /// The charts of its `helmCharts`, at any depth. An error waits for the build.
    pub(super) fn charts(&self, renderer: &Renderer, edits: &Edits) -> Vec<Chart> {
        let mut gathered = Gathered::new(self, renderer, edits);
        drop(gathered.overlay());
        gathered
            .charts
            .into_iter()
            .map(|(_, release)| release.chart)
            .collect()
    }

    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let repository = &renderer.repository;

        let mut gathered = Gathered::new(self, renderer, edits);
        let outcome = gathered.overlay();
        rendered.reads.clone_from(&gathered.reads);
        rendered.findings.append(&mut gathered.warnings);
        outcome?;
        let mut scratch = gathered.stage(rendered)?;
        let start = repository.inside(&gathered.start());
        let charts: Vec<_> = rendered.charts.iter().map(|it| &it.digest).collect();
        let programs: &[_] = match charts[..] {
            [] => &[Program::Kustomize],
            _ => &[Program::Kustomize, Program::Helm],
        };
        let inputs = format!("{start:?} {charts:?} {}", scratch.digest());

        let cache = &rendered.cache;
        let mut text = cache.entry(programs, &inputs, || {
            let keep = if gathered.fetches {
                Keep::Nothing
            } else if copies_fields(&scratch) {
                Keep::Without(Secrets::MayBeCopied)
            } else {
                Keep::Without(Secrets::MayHoldVariables)
            };
            let built = cache.once(&inputs, || {
                gathered.add_charts(&mut scratch, cache)?;
                let secrets = || secrets(&rendered.reads, repository, edits);
                scratch.kustomize(&start, secrets).map(without_schemas)
            })?;
            Ok((built, keep))
        })?;
        if let Some(variables) = &self.variables {
            text = variables.substitute(&text, &mut rendered.guessed);
        }
        let name = format!("{} (built)", repository.shown(&self.folder).display());
        rendered.inputs.push(Input::from_text(&name, text));
        Ok(())
    }
}

/// Whether some file has `replacements` or `vars`, or configures the plugin for the former.
fn copies_fields(scratch: &Scratch<'_>) -> bool {
    let field = regex!(r#"(?i)\b(replacements|vars)["']?\s*:"#);
    scratch.files.values().any(|it| field.is_match(it.text()))
}

/// Leaves out the components, and all that an overlay takes in and so deploys itself.
pub(super) fn keep_outermost(
    overlays: &mut Vec<PathBuf>,
    files: &mut Vec<PathBuf>,
    renderer: &Renderer,
) {
    let edits = Edits::new();
    let mut taken = HashSet::new();
    for folder in overlays.iter() {
        let build = Build::of(folder.clone());
        let mut gathered = Gathered::new(&build, renderer, &edits);
        // Errors wait for the build.
        drop(gathered.overlay());
        taken.extend(gathered.reads.into_iter().skip(1));
    }
    files.retain(|file| !taken.contains(file));
    overlays.retain(|folder| {
        let repository = &renderer.repository;
        let Some(Ok(file)) = file_in(folder).map(|file| repository.resolve(&file)) else {
            return true;
        };
        let kustomization = repository.read_json(&file, &edits).unwrap_or_default();
        !taken.contains(&file) && kustomization["kind"] != "Component"
    });
}

/// The values of the Secrets in some files, since kustomize quotes a patch or a line that it
/// cannot use.
fn secrets(reads: &[PathBuf], repository: &Repository, edits: &Edits) -> Vec<String> {
    let mut secrets = Vec::new();
    let mut assignments = Vec::new();
    let read = |path: &PathBuf| repository.read(path, edits);
    let mut files: Vec<_> = reads.iter().flat_map(read).collect();
    while let Some(file) = files.pop() {
        for document in yaml::manifests(&file.source).flatten() {
            let document = document.to_json();
            if document["kind"] == "Secret" {
                secrets.extend(json::scalars(&document["data"]));
                secrets.extend(json::scalars(&document["stringData"]));
            }
            for field in ["patches", "patchesStrategicMerge"] {
                let patches = json::strings(&document[field]);
                files.extend(patches.iter().map(|patch| Input::from_text("", patch)));
            }
            for generator in items(&document["secretGenerator"]) {
                assignments.extend(json::strings(&generator["literals"]));
                for name in json::strings(&generator["envs"]) {
                    let is_it = |path: &&PathBuf| path.file_name() == Path::new(&name).file_name();
                    for file in reads.iter().filter(is_it).flat_map(read) {
                        assignments.extend(file.source.text().lines().map(String::from));
                    }
                }
            }
        }
    }
    for line in &assignments {
        secrets.extend(line.splitn(2, '=').last().map(String::from));
    }
    secrets
}
