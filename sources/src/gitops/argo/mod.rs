//! What Argo CD's objects deploy.

mod directory;
mod fields;
mod release;
mod remote;
mod set;
mod source;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

pub(super) use self::set::application_set;
use self::source::Source;
pub(super) use self::source::USUAL_NAMESPACE;
use super::planner::Planner;
use crate::helm::Chart;
use crate::json::{entries, given, is_zero, items, strings, text};
use crate::kustomize::{self, Build, Images};
use crate::recipe::Recipe;
use crate::repository::not_rendered;
use crate::{Finding, git};

/// The fields of `source.kustomize` that go into the kustomization as they are.
const ADDITIONS: [&str; 5] = [
    "namespace",
    "namePrefix",
    "nameSuffix",
    "commonAnnotations",
    "patches",
];

/// `part` is a position among its sources.
pub(super) fn application(
    object: &Value,
    namespace: &str,
    part: usize,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let source = Source::new(object, namespace, part);
    if let Some(namespace) = given(&object["spec"]["destination"]["namespace"]) {
        planner.unit.namespace = namespace.into();
    }
    if part == 0 {
        planner.check(&fields::APPLICATION, &object["spec"], "spec.");
    }
    if let Some(chart) = remote::chart(&source.json) {
        if let Some(artifact) = remote::artifact(&chart, &source.json, planner) {
            return planner.in_artifact(&artifact, |planner| in_folder(source, planner));
        }
        check(&source, planner)?;
        return release::release(chart, &source, planner);
    }

    // A source with no path only lends its files to another.
    if source.json.get("ref").is_some() && given(&source.json["path"]).is_none() {
        return Ok(Recipe::Nothing);
    }
    let path = planner.in_checkout(Path::new(text(&source.json["path"])));
    if planner.repository.is_ours(&path) {
        if is_directory(&source.json) {
            directory::check_ours(
                &crate::files::identity(&path),
                &source.json["directory"],
                planner,
            )?;
        }
        return Ok(Recipe::Nothing);
    }
    // `exclude` is about this checkout, and says nothing of the same path in another repository.
    require_checkout(&source.json, planner)?;
    if planner.leaves_out(&path) {
        return Ok(Recipe::Nothing);
    }
    in_folder(source, planner)
}

fn in_folder(mut source: Source<'_>, planner: &mut Planner<'_>) -> Result<Recipe, Finding> {
    let folder = planner.path(text(&source.json["path"]))?;
    source.take_overrides(&folder, planner)?;
    check(&source, planner)?;

    // Settings choose the tool. Without any, a kustomization comes before a chart.
    if !is_zero(&source.json["helm"]) {
        release::release(Chart::Local(folder), &source, planner)
    } else if is_directory(&source.json) {
        directory::directory(folder, &source.json["directory"], planner)
    } else if kustomize::file_in(&folder).is_some() {
        overlay(folder, &source, planner)
    } else if folder.join("Chart.yaml").is_file() {
        release::release(Chart::Local(folder), &source, planner)
    } else {
        directory::directory(folder, &Value::Null, planner)
    }
}

fn check(source: &Source<'_>, planner: &mut Planner<'_>) -> Result<(), Finding> {
    planner.check(&fields::SOURCE, &source.json, "source.");
    if source.json.get("plugin").is_some_and(|it| !it.is_null()) {
        return Err(not_rendered("a plugin renders it"));
    }
    Ok(())
}

/// Argo CD drops settings that say nothing, such as `directory: {recurse: false}`.
fn is_directory(source: &Value) -> bool {
    !is_zero(&source["directory"])
}

fn require_checkout(source: &Value, planner: &Planner<'_>) -> Result<(), Finding> {
    let Some(address) = given(&source["repoURL"]) else {
        return Err(not_rendered("it has no `repoURL`"));
    };
    let revision = given(&source["targetRevision"]).filter(|it| git::is_fixed(it));
    planner.repository.require_checkout(address, revision)
}

fn overlay(
    folder: PathBuf,
    source: &Source<'_>,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let settings = &source.json["kustomize"];
    let mut build = Build::of(folder);
    for field in ADDITIONS {
        build.add(field, &settings[field]);
    }
    let mut components = Vec::new();
    for name in strings(&settings["components"]) {
        let path = planner.repository.inside(&build.folder).join(&name);
        if settings["ignoreMissingComponents"] != true || planner.optional_path(&path)?.is_some() {
            components.push(name);
        }
    }
    build.add("components", &components.into());

    let labels = entries(&settings["commonLabels"]);
    let labels: Value = labels
        .map(|(key, value)| (key.clone(), source.expand(text(value), planner)))
        .collect();
    if !is_zero(&labels) {
        let selects = settings["labelWithoutSelector"] != true;
        let templates = settings["labelIncludeTemplates"] == true;
        build.add(
            "labels",
            &json!([{"pairs": labels, "includeSelectors": selects, "includeTemplates": templates}]),
        );
    }
    let images = items(&settings["images"]).iter();
    let images: Vec<_> = images
        .map(|image| source.expand(text(image), planner))
        .collect();
    if !images.is_empty() {
        build.images = Some(Images::Arguments(images));
    }
    build.kubernetes = given(&settings["kubeVersion"]).map(Into::into);
    build.api_versions = strings(&settings["apiVersions"]);
    Ok(Recipe::Build(Box::new(build)))
}
