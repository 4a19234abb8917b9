//! Pins an image of a HelmRelease that is in a shared base, with a patch in the overlay.

use preclear_model::yaml;
use preclear_model::yaml::edit::{End, nest, path};
use serde_json::{Value, json};

use super::draft::{Candidate, Edit};
use super::goal::Change;
use super::places::{Places, home};

/// The line above an item that we add.
pub(super) fn comment(change: &Change) -> Option<String> {
    Some(format!("# preclear: the pin of {}", change.name()))
}

/// Adds a post-renderer with this entry of `images`.
pub(super) fn with_post_renderer(
    places: &Places<'_>,
    entry: &Value,
    change: &Change,
) -> Option<Candidate> {
    let renderer = json!({"kustomize": {"images": [entry]}});
    let is_first = places.release()?.post_renderers.is_empty();
    // If the base gets post-renderers later, the test fails the build. The `add` alone would drop
    // them without a word.
    let patch = if is_first {
        json!([
            {"op": "test", "path": "/spec/postRenderers", "value": null},
            {"op": "add", "path": "/spec/postRenderers", "value": [renderer]},
        ])
    } else {
        json!([{"op": "add", "path": "/spec/postRenderers/-", "value": renderer}])
    };
    with(places, &patch, change)
}

pub(super) fn with_value(
    places: &Places<'_>,
    keys: &[String],
    value: &Value,
    change: &Change,
) -> Option<Candidate> {
    // With a `target`, kustomize takes neither the type nor the name from the patch.
    let patch = json!({
        "apiVersion": "helm.toolkit.fluxcd.io/v2",
        "kind": "HelmRelease",
        "metadata": {"name": places.original.as_ref()?.1},
        "spec": {"values": nest(keys, value.clone())},
    });
    with(places, &patch, change)
}

fn with(places: &Places<'_>, patch: &Value, change: &Change) -> Option<Candidate> {
    let declaration = places
        .unit
        .declaration
        .as_ref()
        .filter(|by| by.kind == "HelmRelease")?;
    let kustomization = places.at(&home(&places.sources.units[declaration.needs[0]])?)?;
    let name = places
        .original
        .as_ref()
        .map_or(&declaration.name, |(_, name)| name);
    let item = json!({"target": {"kind": "HelmRelease", "name": name}, "patch": yaml::to_string(patch).ok()?});
    let edit = Edit::Push((0, path("patches")), item, End::Last, comment(change));
    Some(kustomization.with(edit))
}
