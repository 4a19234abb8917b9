//! What a Flux HelmRelease installs.

use preclear_model::image::Digest;
use serde_json::Value;

use super::fields::HELM_RELEASE;
use super::{chart, values};
use crate::Finding;
use crate::gitops::planner::Planner;
use crate::helm::{Hooks, Tests};
use crate::json::{given, items, text};
use crate::recipe::Recipe;
use crate::repository::not_rendered;

pub(crate) fn helm_release(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["spec"];
    planner.check(&HELM_RELEASE, spec, "spec.");
    let target = given(&spec["targetNamespace"]);
    planner.unit.namespace = target.unwrap_or(namespace).into();
    let name = text(&object["metadata"]["name"]);

    let mut release = chart::of_release(spec, namespace, planner)?;
    release.name = shortened(match (given(&spec["releaseName"]), target) {
        (Some(release), _) => release.into(),
        (None, Some(target)) => format!("{target}-{name}"),
        (None, None) => name.into(),
    });
    release.namespace.clone_from(&planner.unit.namespace);
    release.kubernetes.clone_from(&planner.selection.kubernetes);
    if spec["test"]["enable"] == true {
        release.tests = Tests::Run;
    }
    release.checks_schema = ["install", "upgrade"]
        .iter()
        .all(|it| spec[it]["disableSchemaValidation"] != true);
    let renderers = items(&spec["postRenderers"]).iter();
    release.post_renderers = renderers
        .filter_map(|it| it.get("kustomize"))
        .cloned()
        .collect();
    release.labels = spec["commonMetadata"]["labels"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    release.hooks = match text(&spec["postRenderStrategy"]) {
        "" => Hooks::MaybePostRendered,
        "combined" | "separate" => Hooks::PostRendered,
        "nohooks" => Hooks::Untouched,
        other => {
            planner.warn(not_rendered(format!(
                "Preclear does not know the `postRenderStrategy` {other:?}"
            )));
            Hooks::MaybePostRendered
        }
    };
    if spec["upgrade"]["preserveValues"] == true {
        let finding =
            not_rendered("it keeps values from earlier releases, which only the cluster has");
        planner.warn(finding.help("remove `upgrade.preserveValues`"));
    }
    values::add(spec, namespace, &mut release, planner);
    Ok(Recipe::Chart(Box::new(release)))
}

/// Flux fits a name into Helm's 53 characters by ending it with a hash.
fn shortened(name: String) -> String {
    let digest = Digest::of(&name);
    match (name.get(..40), digest.sha256_hex()) {
        (Some(start), Some(hex)) if name.len() > 53 => format!("{start}-{}", &hex[..12]),
        _ => name,
    }
}
