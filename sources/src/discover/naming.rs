//! Names several parts by the folder that holds them, so that one which is added later counts too.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::part::{Part, relative};
use crate::render::Renderer;
use crate::repository::Edits;
use crate::walk::{Contents, Selection};
use crate::{files, kustomize};

pub(super) struct Namer<'a> {
    top: &'a Path,
    selection: Selection,
    renderer: &'a Renderer,
}

/// The overlays and the manifests that some parts are made of.
struct Wanted<'a> {
    paths: HashSet<&'a Path>,
    /// The folders that those manifests are directly in.
    folders: HashSet<&'a Path>,
    /// The folders that are wanted whole.
    trees: Vec<&'a Path>,
}

impl<'a> Namer<'a> {
    /// `folder` is that of the Target's file.
    pub(super) fn new(top: &'a Path, folder: &Path, renderer: &'a Renderer) -> Self {
        Self {
            top,
            selection: Selection::of_all_in(folder),
            renderer,
        }
    }

    pub(super) fn sources(&self, parts: &[&Part]) -> Vec<Value> {
        let wanted = Wanted::of(parts);
        let mut deployed_by = HashMap::new();
        let mut groups: Vec<(Option<&Path>, Vec<&Part>)> = Vec::new();
        for part in parts {
            let mut above: Vec<_> = part.place().ancestors().collect();
            above.retain(|folder| folder.starts_with(self.top) && *folder != self.top);
            let widest = above.into_iter().rev().find(|folder| {
                let deployed = deployed_by
                    .entry(*folder)
                    .or_insert_with(|| self.deployed_by(folder, &wanted));
                is_among(part, deployed)
            });
            match groups
                .iter_mut()
                .find(|it| widest.is_some() && it.0 == widest)
            {
                Some((_, group)) => group.push(part),
                None => groups.push((widest, vec![part])),
            }
        }

        let from = &self.selection.folder;
        let mut sources = Vec::new();
        for (widest, group) in groups {
            let holds_all = |folder: &&Path| group.iter().all(|it| it.place().starts_with(folder));
            match widest.and(group[0].place().ancestors().find(holds_all)) {
                Some(narrowest) => sources.push(relative(narrowest, from)),
                None => sources.extend(group[0].sources(from)),
            }
        }
        sources
    }

    /// What a folder deploys as a source, or nothing if that is more than is wanted.
    fn deployed_by(&self, folder: &Path, wanted: &Wanted<'_>) -> HashSet<PathBuf> {
        let repository = &self.renderer.repository;
        let Ok(Contents {
            mut files,
            mut overlays,
            charts,
        }) = self.selection.contents(folder, repository)
        else {
            return HashSet::new();
        };
        if !charts.is_empty() {
            return HashSet::new();
        }
        kustomize::keep_outermost(&mut overlays, &mut files, self.renderer);
        let is_harmless = |path: &Path| {
            let file = repository.read(path, &Edits::new());
            wanted.folders.contains(files::folder_of(path).as_path())
                && file.is_ok_and(|it| preclear_workloads::objects(&it.source).next().is_none())
        };
        if overlays.iter().all(|overlay| wanted.has(overlay))
            && files
                .iter()
                .all(|file| wanted.has(file) || is_harmless(file))
        {
            return overlays.into_iter().chain(files).collect();
        }
        HashSet::new()
    }
}

fn is_among(part: &Part, deployed: &HashSet<PathBuf>) -> bool {
    match part {
        Part::Manifests { files, .. } | Part::Tree { files, .. } => {
            files.iter().all(|file| deployed.contains(file))
        }
        Part::Overlay(folder) => deployed.contains(folder),
        Part::Chart { .. } | Part::Helmfile { .. } => false,
    }
}

impl<'a> Wanted<'a> {
    fn of(parts: &[&'a Part]) -> Self {
        let mut wanted = Self {
            paths: HashSet::new(),
            folders: HashSet::new(),
            trees: Vec::new(),
        };
        for part in parts {
            match part {
                Part::Manifests { folder, files, .. } => {
                    wanted.folders.insert(folder);
                    wanted.paths.extend(files.iter().map(PathBuf::as_path));
                }
                Part::Tree { folder, .. } => wanted.trees.push(folder),
                Part::Overlay(folder) => {
                    wanted.paths.insert(folder);
                }
                Part::Chart { .. } | Part::Helmfile { .. } => {}
            }
        }
        wanted
    }

    fn has(&self, path: &Path) -> bool {
        self.paths.contains(path) || self.trees.iter().any(|tree| path.starts_with(tree))
    }
}
