//! What a Flux Kustomization deploys.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::planner::{Planner, described, not_rendered};
use crate::Finding;
use crate::json::{items, text};
use crate::kustomize::{self, Build, Variables};
use crate::recipe::Recipe;

/// Each field of a Flux Kustomization that goes into the kustomization, and its name there.
const ADDITIONS: [(&str, &str); 6] = [
    ("targetNamespace", "namespace"),
    ("namePrefix", "namePrefix"),
    ("nameSuffix", "nameSuffix"),
    ("patches", "patches"),
    ("components", "components"),
    ("images", "images"),
];

pub(super) fn kustomization(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["spec"];
    if planner.leaves_out(text(&spec["path"])) {
        return Ok(Recipe::Nothing);
    }
    require_checkout(&spec["sourceRef"], namespace, planner)?;
    let mut build = Build::of(planner.path(text(&spec["path"]))?);
    for (field, name) in ADDITIONS {
        if !spec[field].is_null() {
            build.additions.insert(name.into(), spec[field].clone());
        }
    }
    if let Some(namespace) = spec["targetNamespace"].as_str() {
        planner.unit.namespace = namespace.into();
    }
    build.variables = variables(&spec["postBuild"], namespace, planner);

    if kustomize::file_in(&build.folder).is_none() {
        let contents = planner
            .selection
            .contents(&build.folder, planner.repository)?;
        let is_plain = build.additions.is_empty() && build.variables.is_none();
        if is_plain && planner.has_already(&contents) {
            return Ok(Recipe::Nothing);
        }
        if is_plain && contents.overlays.is_empty() {
            return Ok(Recipe::Files {
                source: build.folder,
                files: contents.files,
            });
        }
        // Flux writes a kustomization that lists the folder's manifests and overlays.
        let mut resources = contents.files;
        resources.retain(|path| holds_objects(path, planner));
        resources.extend(contents.overlays);
        let relative = |path: &PathBuf| {
            let path = path.strip_prefix(&build.folder).unwrap_or(path);
            json!(path.to_string_lossy())
        };
        let resources = resources.iter().map(relative).collect();
        build.additions.insert("resources".into(), resources);
    }
    Ok(Recipe::Build(Box::new(build)))
}

/// Fails unless a `sourceRef` is to this repository.
pub(super) fn require_checkout(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<(), Finding> {
    if reference["kind"] != "GitRepository" {
        let message = format!("it deploys from the {}", described(reference));
        return Err(not_rendered(message));
    }
    // Flux's own installer makes this one, for the repository that it was started from.
    if reference["name"] == "flux-system" && planner.find(reference, namespace).is_none() {
        return Ok(());
    }
    let spec = &planner.require(reference, namespace)?["spec"];
    let fixed_at = ["commit", "tag", "semver"]
        .iter()
        .find_map(|field| spec["ref"][field].as_str());
    planner.require_checkout(text(&spec["url"]), fixed_at)
}

fn variables(post_build: &Value, namespace: &str, planner: &mut Planner<'_>) -> Option<Variables> {
    post_build.as_object()?;
    let mut variables = Variables::default();
    for reference in items(&post_build["substituteFrom"]) {
        let data = planner.data(reference, namespace);
        if reference["kind"] == "Secret" {
            variables.secrets.extend(data.values().cloned());
        }
        variables.values.extend(data);
    }
    for (name, value) in post_build["substitute"].as_object().into_iter().flatten() {
        variables.values.insert(name.clone(), text(value).into());
    }
    Some(variables)
}

fn holds_objects(path: &Path, planner: &Planner<'_>) -> bool {
    let file = planner.repository.read(path, &Default::default());
    // A file that cannot be read is listed, so that the build says why.
    file.map_or(true, |file| {
        preclear_workloads::objects(&file.source).next().is_some()
    })
}
