//! Makes and reads the built-in workloads, for callers that have only images or only JSON.

use preclear_model::policy::Labels;
use preclear_model::workload::{Kind, POD, Place, template_path};
use serde_json::{Value, json};

pub(super) const LISTS: [&str; 4] = [
    "containers",
    "initContainers",
    "ephemeralContainers",
    "volumes",
];

/// An object of a built-in kind whose Pods have these labels and images.
pub fn workload<'a>(
    kind: &str,
    labels: &Labels,
    images: impl IntoIterator<Item = (Place, &'a str)>,
) -> Value {
    let (mut containers, mut volumes) = (Vec::new(), Vec::new());
    for (place, image) in images {
        match place {
            Place::Container(name) => containers.push(json!({"name": name, "image": image})),
            Place::Volume(name) => {
                volumes.push(json!({"name": name, "image": {"reference": image}}))
            }
        }
    }
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": containers, "volumes": volumes}});
    let mut object = pod_path(kind)
        .rev()
        .fold(pod, |inner, key| json!({key: inner}));
    object["apiVersion"] = Kind::named(kind).map(Kind::api_version).into();
    object["kind"] = kind.into();
    object
}

/// The labels of an object's Pods. Nothing unless it is a built-in workload.
pub fn pod_labels(object: &Value) -> Option<Labels> {
    Kind::named(object["kind"].as_str()?)
        .filter(|kind| object["apiVersion"] == kind.api_version())?;
    let each = pod(object)["metadata"]["labels"]
        .as_object()
        .into_iter()
        .flatten();
    Some(
        each.map(|(key, value)| (key.clone(), value.as_str().unwrap_or_default().into()))
            .collect(),
    )
}

/// Each image in a built-in workload.
pub fn images(object: &Value) -> Vec<(Place, String)> {
    let spec = &pod(object)["spec"];
    let each = LISTS
        .iter()
        .flat_map(|list| spec[list].as_array().into_iter().flatten());
    let found = each.filter_map(|item| {
        let name = item["name"].as_str()?.into();
        Some(match item["image"].as_str() {
            Some(image) => (Place::Container(name), image.into()),
            None => (
                Place::Volume(name),
                item["image"]["reference"].as_str()?.into(),
            ),
        })
    });
    found.collect()
}

fn pod(object: &Value) -> &Value {
    pod_path(object["kind"].as_str().unwrap_or_default()).fold(object, |it, key| &it[key])
}

pub(super) fn pod_path(kind: &str) -> impl DoubleEndedIterator<Item = &'static str> + use<> {
    if kind == POD { "" } else { template_path(kind) }.split_terminator('.')
}
