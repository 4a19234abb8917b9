//! A write to the API server, and what its admission policies get to see of it.

use jiff::Timestamp;
use preclear_model::policy::Labels;
use preclear_model::workload::{Kind, api_group};
use serde_json::{Value, json};

use super::workload::{LISTS, pod_path};
use crate::objects::EPHEMERAL_CONTAINERS;

#[derive(Debug, Clone)]
pub struct Request<'a> {
    pub namespace: &'a str,
    /// When these are unknown, a policy that selects by them is taken to cover the namespace.
    pub namespace_labels: Option<&'a Labels>,
    /// With its `apiVersion` and `kind`.
    pub object: Value,
    /// The stored object, for an update.
    pub old_object: Option<Value>,
    pub now: Timestamp,
}

impl Request<'_> {
    fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    /// The API group and resource that it is sent to, if that is one that holds images.
    pub(super) fn resource(&self) -> Option<(&'static str, &'static str)> {
        let kind = Kind::in_group(api_group(self.object["apiVersion"].as_str()?), self.kind())?;
        let ephemeral = |object: &'_ Value| object["spec"]["ephemeralContainers"].clone();
        let debugs = self
            .old_object
            .as_ref()
            .is_some_and(|old| ephemeral(old) != ephemeral(&self.object));
        Some((
            kind.group,
            if debugs {
                EPHEMERAL_CONTAINERS
            } else {
                kind.resource
            },
        ))
    }

    /// The `request` variable.
    pub(super) fn attributes(&self) -> Value {
        let operation = if self.old_object.is_some() {
            "UPDATE"
        } else {
            "CREATE"
        };
        json!({"kind": {"kind": self.kind()}, "operation": operation, "namespace": self.namespace})
    }

    /// Fills in what the API server does: its own times, and zero values for missing fields.
    pub(super) fn decode(&mut self) {
        let (kind, now) = (
            self.kind().to_owned(),
            self.now.strftime("%FT%TZ").to_string(),
        );
        for object in [Some(&mut self.object), self.old_object.as_mut()]
            .into_iter()
            .flatten()
        {
            let metadata = field(object, "metadata");
            *field(metadata, "creationTimestamp") = now.as_str().into();
            *field(metadata, "managedFields") = Value::Null;
            let pod = pod_path(&kind).fold(object, field);
            decode_spec(field(pod, "spec"));
        }
        if self.old_object.is_none() {
            keep_images(field(pod_path(&kind).fold(&mut self.object, field), "spec"));
        }
    }
}

/// Of a new Pod's spec, our CEL reads only the names and the images. Converting the rest for
/// the `cel` crate would take longer than judging it.
fn keep_images(spec: &mut Value) {
    let Some(lists) = spec.as_object_mut() else {
        return;
    };
    lists.retain(|name, _| LISTS.contains(&name.as_str()));
    let items = lists.values_mut().filter_map(Value::as_array_mut).flatten();
    for item in items.filter_map(Value::as_object_mut) {
        item.retain(|field, _| field == "name" || field == "image");
    }
}

fn decode_spec(spec: &mut Value) {
    default(field(spec, "containers"), json!([]));
    for list in LISTS {
        for item in spec
            .get_mut(list)
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            default(field(item, "name"), json!(""));
            if list != "volumes" {
                default(field(item, "image"), json!(""));
            } else if let Some(reference) = item.pointer_mut("/image/reference")
                && reference == ""
            {
                *reference = Value::Null;
            }
        }
    }
}

/// A field, which is made if it is missing.
fn field<'a>(value: &'a mut Value, name: &str) -> &'a mut Value {
    if !value.is_object() {
        *value = json!({});
    }
    &mut value[name]
}

fn default(value: &mut Value, zero: Value) {
    if value.is_null() {
        *value = zero;
    }
}
