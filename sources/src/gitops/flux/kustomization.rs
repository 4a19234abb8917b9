//! What a Flux Kustomization deploys.

use std::path::Path;

use serde_json::{Value, json};

use super::fields::KUSTOMIZATION;
use super::scan::{Entry, scan};
use super::{generator, source};
use crate::artifact::Artifact;
use crate::gitops::planner::{Planner, in_the_tools_way};
use crate::json::{entries, given, items, strings, text};
use crate::kustomize::{Build, FILE_NAMES, Images, Variable, Variables};
use crate::recipe::Recipe;
use crate::repository::not_rendered;
use crate::tree::{from_top, normal};
use crate::{Finding, files};

/// Each field of a Flux Kustomization that goes into the kustomization, and its name there.
const ADDITIONS: [(&str, &str); 4] = [
    ("targetNamespace", "namespace"),
    ("namePrefix", "namePrefix"),
    ("nameSuffix", "nameSuffix"),
    ("patches", "patches"),
];

pub(crate) fn kustomization(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["spec"];
    let path = from_top(text(&spec["path"]));
    let reference = &spec["sourceRef"];
    let here = planner.in_checkout(&path);
    let artifact = if reference["kind"] == "ExternalArtifact" {
        generator::artifact(reference, namespace, planner)?
    } else if planner.repository.is_ours(&here) {
        return Ok(Recipe::Nothing);
    } else if reference["kind"] == "OCIRepository" {
        let (remote, ignore) = source::oci_artifact(reference, namespace, planner)?;
        return planner.in_artifact(&remote, |planner| {
            in_folder(spec, namespace, source::all_files(ignore, planner), planner)
        });
    } else {
        // `exclude` is about this checkout, and says nothing of the same path in another source.
        let artifact = source::repository(reference, namespace, planner)?;
        if planner.leaves_out(&here) {
            return Ok(Recipe::Nothing);
        }
        artifact
    };
    in_folder(spec, namespace, artifact, planner)
}

fn in_folder(
    spec: &Value,
    namespace: &str,
    artifact: Artifact,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let path = from_top(text(&spec["path"]));
    let mut ours = planner
        .repository
        .ours
        .iter()
        .filter_map(|it| artifact.place_of(it));
    if ours.any(|(at, _)| path.starts_with(at)) {
        return Ok(Recipe::Nothing);
    }
    planner.check(&KUSTOMIZATION, spec, "spec.");

    let mut names = FILE_NAMES.iter();
    let file = names
        .find_map(|name| artifact.find(&path.join(name)).transpose())
        .transpose()?;
    let folder = match (&file, artifact.find(&path)?) {
        (Some(file), _) => files::folder_of(file),
        (None, Some(folder)) => folder,
        (None, None) if artifact.leads_to_a_part(&path) => planner.repository.root.clone(),
        (None, None) => {
            let lacks = planner
                .repository
                .lacks_submodule(&planner.in_checkout(&path));
            return Err(lacks
                .unwrap_or_else(|| not_rendered(format!("its source has no {}", path.display()))));
        }
    };
    if planner.leaves_out(&folder) {
        return Ok(Recipe::Nothing);
    }
    let mut build = Build::of(planner.repository.resolve(&folder)?);
    add_fields(&mut build, spec, &artifact, &path);
    build.variables = variables(&spec["postBuild"], namespace, planner);
    if let Some(namespace) = given(&spec["targetNamespace"]) {
        planner.unit.namespace = namespace.into();
    }
    // Files that are taken as they are hold their own pins, which those of an artifact cannot.
    let is_plain = build == Build::of(build.folder.clone()) && !planner.repository.is_artifact;
    if !artifact.is_checkout(&planner.repository.root) {
        build.layout = Some((artifact.clone(), path.clone()));
    }
    if file.is_some() {
        return Ok(Recipe::Build(Box::new(build)));
    }

    planner
        .unit
        .caveats
        .extend(planner.repository.lacks_submodule(&build.folder));
    let mut found = scan(&artifact, &path, planner)?;
    found.retain(|entry| entry.is_overlay || holds_objects(&entry.path, planner));
    if is_plain && has_already(&found, planner) {
        return Ok(Recipe::Nothing);
    }
    if found.is_empty() || (is_plain && !found.iter().any(|entry| entry.is_overlay)) {
        return Ok(Recipe::Files {
            source: build.folder,
            files: found.into_iter().map(|entry| entry.path).collect(),
        });
    }
    // Flux writes a kustomization that lists them.
    let resources = found
        .iter()
        .map(|entry| entry.name.to_string_lossy())
        .collect();
    build.add("resources", &resources);
    Ok(Recipe::Build(Box::new(build)))
}

fn add_fields(build: &mut Build, spec: &Value, artifact: &Artifact, path: &Path) {
    for (field, name) in ADDITIONS {
        build.add(name, &spec[field]);
    }
    let mut components = strings(&spec["components"]);
    if spec["ignoreMissingComponents"] == true {
        components.retain(|name| !matches!(artifact.find(&normal(&path.join(name))), Ok(None)));
    }
    build.add("components", &components.into());
    if !items(&spec["images"]).is_empty() {
        build.images = Some(Images::Entries(items(&spec["images"]).to_vec()));
    }
    // Labels can choose a policy, for a Namespace or a Pod.
    if let Some(labels) = spec["commonMetadata"].get("labels") {
        build.add("labels", &json!([{"pairs": labels}]));
    }
    // These two went out of use with `v1beta2`.
    let merges = items(&spec["patchesStrategicMerge"]).iter();
    build.add(
        "patchesStrategicMerge",
        &merges.map(Value::to_string).collect(),
    );
    let operations = items(&spec["patchesJson6902"]).iter();
    let operations =
        operations.map(|it| json!({"target": it["target"], "patch": it["patch"].to_string()}));
    build.add("patchesJson6902", &operations.collect());
}

fn variables(post_build: &Value, namespace: &str, planner: &mut Planner<'_>) -> Option<Variables> {
    let mut variables = Variables::default();
    for reference in items(&post_build["substituteFrom"]) {
        let Some(data) = planner.data(reference, namespace) else {
            variables.add_unknown();
            continue;
        };
        for (name, value) in data {
            if reference["kind"] == "Secret" {
                variables.secrets.extend(value.clone());
            }
            variables.values.insert(name, variable(value.as_deref()));
        }
    }
    for (name, value) in entries(&post_build["substitute"]) {
        variables
            .values
            .insert(name.clone(), variable(Some(text(value))));
    }
    // With no variable at all, Flux leaves even a default as it is written.
    if variables == Variables::default() && post_build["substituteStrategy"] != "Always" {
        return None;
    }
    variables.guess = planner.guess;
    Some(variables)
}

fn variable(value: Option<&str>) -> Variable {
    match value {
        Some(value) if !crate::guess::is_encrypted(value) => {
            Variable::Known(value.replace('\n', ""))
        }
        _ => Variable::Encrypted,
    }
}

/// A file that cannot be read counts, so that the build says why.
fn holds_objects(path: &Path, planner: &mut Planner<'_>) -> bool {
    let Ok(file) = planner.repository.read(path, planner.edits) else {
        return true;
    };
    if regex::regex!(r#"(?m)^apiVersion:\s*["']?preclear\.dev/"#).is_match(file.source.text()) {
        let shown = planner.repository.shown(path);
        planner.warn(in_the_tools_way(
            "Flux",
            shown,
            "name the file in `.sourceignore`, or move it",
        ));
    }
    preclear_workloads::objects(&file.source).next().is_some()
}

/// Whether the units so far cover all that a folder holds, as they do a cluster's own folder.
fn has_already(found: &[Entry], planner: &Planner<'_>) -> bool {
    let is_covered = |entry: &Entry| {
        planner.known.iter().any(|(_, unit)| match &*unit.recipe {
            Recipe::Build(build) => entry.is_overlay && **build == Build::of(entry.path.clone()),
            Recipe::Files { files, .. } => {
                unit.namespace == planner.unit.namespace && files.contains(&entry.path)
            }
            _ => false,
        })
    };
    found.iter().all(is_covered)
}
