//! Puts an object's name in the place of the object, where an entry need not or must not hold it.

use preclear_model::policy::ImagePath;
use preclear_workloads::{Object, known_places};
use serde_json::{Value, json};

use crate::inputs::{self, Input};
use crate::stream::{self, SEPARATOR};

/// The field that an outline has in the place of the object's content.
pub(crate) const WITHHELD: &str = "preclear.dev/withheld";

/// Most of what charts print. Nothing is ever read from these but images, except when a Flux object
/// takes values from a ConfigMap, and the chart is then rendered again.
const USUALLY_INERT: [&str; 12] = [
    "ClusterRole",
    "ClusterRoleBinding",
    "ConfigMap",
    "Ingress",
    "MutatingWebhookConfiguration",
    "NetworkPolicy",
    "PrometheusRule",
    "Role",
    "RoleBinding",
    "Service",
    "ServiceMonitor",
    "ValidatingWebhookConfiguration",
];

/// It has as many lines as `part`, so that every other object stays on its own.
pub(super) fn in_place_of(part: &str, object: &Value) -> String {
    let metadata = &object["metadata"];
    let mut outline = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        WITHHELD: true,
    });
    // Argo CD knows the Secrets of its clusters by a label.
    if object["kind"] == "Secret" {
        outline["metadata"]["labels"] = metadata["labels"].clone();
    }
    let body = part.strip_suffix(SEPARATOR).unwrap_or(part);
    let mut text = outline.to_string();
    text.extend(body.matches('\n'));
    text + &part[body.len()..]
}

/// A chart's objects, with an outline for each that has nothing to do with images. A run that finds
/// the entry then has a third as much to parse.
pub(super) fn without_inert(text: &str, image_paths: &[ImagePath]) -> String {
    let mut kept = String::new();
    for part in stream::parts(text) {
        match inert_object(part, image_paths) {
            Some(object) => kept += &in_place_of(part, &object.to_json()),
            None => kept += part,
        }
    }
    kept
}

fn inert_object(part: &str, image_paths: &[ImagePath]) -> Option<Object> {
    let kind = part.lines().find_map(|line| line.strip_prefix("kind: "))?;
    if !USUALLY_INERT.contains(&kind) || part.contains("sha256:") {
        return None;
    }
    let input = [Input::from_text("", part)];
    let mut objects = inputs::objects(&input);
    let (Some(Ok(object)), None) = (objects.next(), objects.next()) else {
        return None;
    };
    let names_it = |path: &ImagePath| path.applies_to(object.group(), object.kind(), object.name());
    let is_inert = object.kind() == kind
        && !object.is_workload()
        && !image_paths.iter().any(names_it)
        && object.images(known_places()).is_ok_and(|it| it.is_empty())
        && object.overlooked(known_places()).is_empty();
    is_inert.then_some(object)
}
