//! Sorts a repository's files into parts, by their names and by what they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use preclear_model::{compiled, yaml};
use preclear_workloads::{Object, known_places};
use regex::regex;

use super::part::Part;
use crate::json::entries;
use crate::render::Renderer;
use crate::repository::{Edits, Repository};
use crate::resource::is_deployer;
use crate::tree::is_hidden;
use crate::walk::is_compiled;
use crate::{files, is_helmfile, kustomize};

/// Folders of other people's files, or of a program's test input.
const FOREIGN: [&str; 3] = ["node_modules", "vendor", "testdata"];
/// Folders whose manifests are seldom deployed. `test` is not one, since it names an environment.
const SAMPLES: [&str; 7] = [
    "docs", "e2e", "example", "examples", "fixtures", "hack", "samples",
];
/// The API groups of settings that look like Kubernetes objects, and go to no cluster.
const SETTINGS: [&str; 5] = [
    "backstage.io",
    "eksctl.io",
    "k3d.io",
    "kind.x-k8s.io",
    "skaffold",
];

pub(super) struct Inventory {
    pub parts: Vec<Part>,
    /// Samples, templates, and the files beside a kustomization that it does not list.
    pub doubtful: Vec<Part>,
}

/// What a file holds. A file with several objects counts as the last of these that fits one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Holds {
    Template,
    Objects,
    Images,
    Deployer,
}

impl Inventory {
    pub(super) fn of(top: &Path, renderer: &Renderer) -> Self {
        let repository = &renderer.repository;
        let mut paths = own_files(top, repository);
        let mut parts = take_charts(&mut paths, repository);
        parts.extend(take_helmfiles(&mut paths, repository));

        let mut overlays = Vec::new();
        let mut held = BTreeMap::new();
        for path in paths {
            let folder = files::folder_of(&path);
            if !kustomize::FILE_NAMES
                .iter()
                .any(|name| path.ends_with(name))
            {
                held.extend(holds(&path, repository).map(|holds| (path, holds)));
            } else if !is_compiled(&path, repository) && !overlays.contains(&folder) {
                overlays.push(folder);
            }
        }
        let mut loose = held.keys().cloned().collect();
        kustomize::keep_outermost(&mut overlays, &mut loose, renderer);
        parts.extend(overlays.into_iter().map(Part::Overlay));

        let is_under_overlay = |file: &Path| {
            let mut above = file
                .ancestors()
                .skip(1)
                .take_while(|it| it.starts_with(top));
            above.any(|folder| kustomize::file_in(folder).is_some())
        };
        let (doubtful, loose) = loose.into_iter().partition(|file| match held[file] {
            Holds::Template => true,
            Holds::Deployer => false,
            Holds::Objects | Holds::Images => is_under_overlay(file),
        });
        parts.extend(by_folder(loose, &held, top));
        parts.sort_by(|a, b| a.place().cmp(b.place()));

        let mut doubtful = by_folder(doubtful, &held, top);
        let is_sample = |part: &Part| is_in(part.place(), top, &SAMPLES);
        if parts.iter().any(|it| it.may_run_images() && !is_sample(it)) {
            doubtful.extend(parts.extract_if(.., |part| is_sample(part)));
        }
        Self { parts, doubtful }
    }
}

/// The files that may describe a deployment, that Git has or would add, and that are in no submodule.
fn own_files(top: &Path, repository: &Repository) -> Vec<PathBuf> {
    let checkout = files::checkout_of(top);
    let is_own = |path: &PathBuf| {
        let Ok(inside) = path.strip_prefix(top) else {
            return false;
        };
        let has_known_name = files::is_yaml(path)
            || path.ends_with("Kustomization")
            || path.extension().is_some_and(|it| it == "gotmpl");
        has_known_name
            && !inside.ancestors().any(is_hidden)
            && !is_in(path, top, &FOREIGN)
            && path.is_file()
            // What a link leads to is found where it is.
            && files::identity(path) == *path
            && (checkout.is_none() || files::checkout_of(path) == checkout)
    };
    let listing = repository.listing().iter();
    let paths = listing.map(|name| repository.root.join(name));
    paths.filter(is_own).collect()
}

fn is_in(path: &Path, top: &Path, folders: &[&str]) -> bool {
    let mut names = path.strip_prefix(top).unwrap_or(path).iter();
    names.any(|name| folders.iter().any(|folder| name == *folder))
}

/// Takes out every file of a chart.
fn take_charts(paths: &mut Vec<PathBuf>, repository: &Repository) -> Vec<Part> {
    let descriptions = paths.iter().filter(|path| path.ends_with("Chart.yaml"));
    let folders: BTreeSet<_> = descriptions.map(|path| files::folder_of(path)).collect();
    let mut charts = Vec::new();
    // A chart comes before those that are in it, and takes their files too.
    for folder in folders {
        let own: Vec<_> = paths
            .extract_if(.., |path| path.starts_with(&folder))
            .collect();
        let description = repository.read_json(&folder.join("Chart.yaml"), &Edits::new());
        if own.is_empty() || description.is_ok_and(|it| it["type"] == "library") {
            continue;
        }
        let named = |file: PathBuf| Some((environment_of(&file, &folder)?, file));
        let environments = own.into_iter().filter_map(named).collect();
        charts.push(Part::Chart {
            folder,
            environments,
        });
    }
    charts
}

/// `prod`, for a chart's values-prod.yaml, prod-values.yaml or values/prod.yaml.
fn environment_of(file: &Path, chart: &Path) -> Option<String> {
    let name = crate::select::name(file, chart);
    let pattern = regex!(r"^(?:values[-._/]([^/]+)|([^/]+)[-._]values)\.ya?ml$");
    let found = pattern.captures(&name)?;
    let environment = found.get(1).or(found.get(2))?.as_str();
    let is_no_environment = regex!(r"secret|sops|\benc\b|example|sample|schema");
    if is_no_environment.is_match(environment) {
        return None;
    }
    Some(environment.into())
}

/// Takes out every helmfile. One that is below another's folder is taken to be a part of that.
fn take_helmfiles(paths: &mut Vec<PathBuf>, repository: &Repository) -> Vec<Part> {
    let mut found = BTreeMap::<PathBuf, BTreeSet<String>>::new();
    paths.retain(|path| {
        let Some(helmfile) = path.ancestors().take(2).find(|it| is_helmfile(it)) else {
            return files::is_yaml(path) || path.ends_with("Kustomization");
        };
        let environments = found.entry(helmfile.into()).or_default();
        // In a template, the documents before the first that is not YAML can still be read.
        if let Ok(file) = repository.read(path, &Edits::new()) {
            for document in yaml::manifests(&file.source).map_while(Result::ok) {
                let document = document.to_json();
                environments.extend(entries(&document["environments"]).map(|it| it.0.clone()));
            }
        }
        false
    });
    let folders: Vec<_> = found.keys().map(|path| files::folder_of(path)).collect();
    let mut helmfiles = Vec::new();
    for (path, mut environments) in found {
        let own = files::folder_of(&path);
        if folders.iter().any(|it| *it != own && own.starts_with(it)) {
            continue;
        }
        if environments.len() == 1 {
            environments.remove("default");
        }
        helmfiles.push(Part::Helmfile {
            path,
            environments: environments.into_iter().collect(),
        });
    }
    helmfiles
}

/// A manifest that cannot be read counts as one with images, so that `sync` says what is wrong.
fn holds(path: &Path, repository: &Repository) -> Option<Holds> {
    let is_like_a_manifest = |text: &str| text.contains("apiVersion") && text.contains("kind");
    let Ok(file) = repository.read(path, &Edits::new()) else {
        let bytes = files::read(path).ok()?;
        let text = String::from_utf8_lossy(&bytes).replace('\0', "");
        if is_like_a_manifest(&text) {
            return Some(Holds::Images);
        }
        return None;
    };
    let text = file.source.text();
    if !is_like_a_manifest(text) || compiled::is_compiled(path, text) {
        return None;
    }
    let objects: Result<Vec<_>, _> = preclear_workloads::objects(&file.source).collect();
    match objects {
        Ok(objects) => objects.iter().filter_map(object_holds).max(),
        Err(_) if text.contains("{{") || text.contains("{%") => Some(Holds::Template),
        Err(_) => Some(Holds::Images),
    }
}

fn object_holds(object: &Object) -> Option<Holds> {
    let has_images = || object.images(known_places()).is_ok_and(|it| !it.is_empty());
    if object.is_workload() || has_images() {
        Some(Holds::Images)
    } else if is_deployer(&object.to_json()) {
        Some(Holds::Deployer)
    } else if object.name().is_empty() || SETTINGS.contains(&object.group()) {
        None
    } else {
        Some(Holds::Objects)
    }
}

fn by_folder(paths: Vec<PathBuf>, held: &BTreeMap<PathBuf, Holds>, top: &Path) -> Vec<Part> {
    let mut folders = BTreeMap::<PathBuf, Vec<PathBuf>>::new();
    for path in paths {
        folders
            .entry(files::folder_of(&path))
            .or_default()
            .push(path);
    }
    let part = |(folder, files): (PathBuf, Vec<PathBuf>)| {
        let most = files.iter().map(|file| held[file]).max();
        // As a source, the top would be every file, and a folder with a kustomization would be built.
        if most == Some(Holds::Deployer) && folder != top && kustomize::file_in(&folder).is_none() {
            return Part::Tree { folder, files };
        }
        Part::Manifests {
            folder,
            files,
            may_run_images: most >= Some(Holds::Images),
        }
    };
    folders.into_iter().map(part).collect()
}
