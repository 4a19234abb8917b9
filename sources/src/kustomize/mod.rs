//! Builds an overlay with the user's kustomize, with what Flux or Argo CD would add to it.

mod charts;
mod gather;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use preclear_model::yaml;
use serde_json::{Map, Value};

use self::gather::Gathered;
use super::gitops::Variables;
use super::json::{self, items};
use super::programs::Programs;
use super::render::{Rendered, Renderer};
use super::repository::{Edits, Repository};
use super::scratch::Scratch;
use crate::Finding;
use crate::inputs::Input;

pub(super) const FILE_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Build {
    pub folder: PathBuf,
    /// Fields that the deploying tool puts into the kustomization before it builds. Where the
    /// folder has none, they are the whole of it.
    pub additions: Map<String, Value>,
    /// What Flux substitutes afterwards, if it does.
    pub variables: Option<Variables>,
}

impl Build {
    pub(super) fn of(folder: PathBuf) -> Self {
        Self {
            folder,
            additions: Map::new(),
            variables: None,
        }
    }

    pub(super) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let repository = &renderer.repository;
        let scratch = Scratch::new(edits)?;
        let mut gathered = Gathered::new(renderer, edits);
        let outcome = gathered.overlay(self);
        rendered.reads = gathered.reads();
        rendered.findings.append(&mut gathered.warnings);
        outcome?;
        gathered.write(&scratch, rendered)?;

        let secrets = || secrets(&rendered.reads, repository, edits);
        let programs = Programs {
            options: &renderer.options,
            scratch: &scratch,
            secrets: &secrets,
        };
        let mut text = programs.kustomize(&gathered.in_scratch(&self.folder))?;
        if let Some(variables) = &self.variables {
            text = variables.substitute(&text, &mut rendered.findings);
        }
        let name = format!("{} (built)", repository.shown(&self.folder).display());
        rendered.inputs.push(Input::from_text(&name, text));
        Ok(())
    }

    /// Flux and Argo CD both replace an `images` entry of the same name, and add to other lists.
    fn add_to(&self, kustomization: &mut Map<String, Value>) {
        for (field, added) in &self.additions {
            match (kustomization.get_mut(field), added) {
                (Some(Value::Array(list)), Value::Array(added)) => {
                    for item in added {
                        let is_same =
                            |old: &&mut Value| field == "images" && old["name"] == item["name"];
                        match list.iter_mut().find(is_same) {
                            Some(old) => *old = item.clone(),
                            None => list.push(item.clone()),
                        }
                    }
                }
                _ => drop(kustomization.insert(field.clone(), added.clone())),
            }
        }
    }
}

/// The kustomization of a folder.
pub(super) fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.is_file())
}

/// The files that an overlay reads, but for its own kustomization. Errors wait for the build.
pub(super) fn taken_in(folder: &Path, renderer: &Renderer) -> Vec<PathBuf> {
    let edits = Edits::new();
    let mut gathered = Gathered::new(renderer, &edits);
    drop(gathered.overlay(&Build::of(folder.into())));
    gathered.reads().into_iter().skip(1).collect()
}

/// Whether a kustomization is neither a base of another nor a component.
pub(super) fn is_deployed(
    folder: &Path,
    taken: &HashSet<PathBuf>,
    repository: &Repository,
) -> bool {
    let Some(Ok(file)) = file_in(folder).map(|file| repository.resolve(&file)) else {
        return true;
    };
    let kustomization = repository
        .read_json(&file, &Edits::new())
        .unwrap_or_default();
    !taken.contains(&file) && kustomization["kind"] != "Component"
}

/// The values of the Secrets in some files, since kustomize quotes a patch or a line that it
/// cannot use.
fn secrets(reads: &[PathBuf], repository: &Repository, edits: &Edits) -> Vec<String> {
    let after_key = |line: &str| {
        line.split_once('=')
            .map_or(line, |(_, value)| value)
            .to_owned()
    };
    let mut secrets = Vec::new();
    let mut files: Vec<_> = reads
        .iter()
        .flat_map(|path| repository.read(path, edits))
        .collect();
    while let Some(file) = files.pop() {
        for document in yaml::manifests(&file.source)
            .flatten()
            .map(|node| node.to_json())
        {
            if document["kind"] == "Secret" {
                secrets.extend(json::scalars(&document["data"]));
                secrets.extend(json::scalars(&document["stringData"]));
            }
            let patches = [&document["patches"], &document["patchesStrategicMerge"]];
            let patches = patches.into_iter().flat_map(json::strings);
            files.extend(patches.map(|patch| Input::from_text("", patch)));
            for generator in items(&document["secretGenerator"]) {
                secrets.extend(
                    json::strings(&generator["literals"])
                        .iter()
                        .map(|line| after_key(line)),
                );
                for name in json::strings(&generator["envs"]) {
                    let named = reads
                        .iter()
                        .filter(|path| path.file_name() == Path::new(&name).file_name());
                    for file in named.flat_map(|path| repository.read(path, edits)) {
                        secrets.extend(file.source.text().lines().map(after_key));
                    }
                }
            }
        }
    }
    secrets
}
