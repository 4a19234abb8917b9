//! One stored workload, cut down to what decides its next Pods.

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use preclear_model::Finding;
use preclear_model::policy::{Labels, UsedIn};
use preclear_model::workload::{JOB, POD, Place, api_group};
use preclear_model::yaml::Node;

use super::status::{field, image_id};
use crate::{Object, Role};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id {
    pub namespace: String,
    pub kind: String,
    pub name: String,
    pub(super) group: String,
}

pub struct Workload {
    pub id: Id,
    /// A custom resource's images are taken to be those of its Pods.
    pub used_in: UsedIn,
    pub labels: Labels,
    pub(super) containers: Arc<[Container]>,
    is_mirror: bool,
    pub(super) controller: Option<Id>,
    pub(super) life: Life,
    pub(super) created: String,
    /// On a StatefulSet or a DaemonSet, and on its Pods: which version of the template.
    pub(super) revision: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Life {
    Present,
    Terminating,
    /// It has run to its end, or it is an old revision that wants no Pods.
    Finished,
    /// A finished Pod, cut down to what was injected, which stands for its CronJob's next one.
    Foretold,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Container {
    pub place: Place,
    pub image: String,
    /// What the kubelet reports, once it has started.
    pub image_id: Option<String>,
}

impl Workload {
    pub fn read(object: &Object, namespace: &str) -> Result<Self, Finding> {
        let id = |group: &str, kind: &str, name: &str| Id {
            namespace: namespace.into(),
            kind: kind.into(),
            name: name.into(),
            group: group.into(),
        };
        let controller = object.controller().map(|owner| {
            let group = api_group(field(owner, "apiVersion"));
            id(group, field(owner, "kind"), field(owner, "name"))
        });
        // A replacement has no debug containers.
        let images = object.images([])?.into_iter();
        let images =
            images.filter(|it| it.role() != Role::EphemeralContainer && !object.is_parameter(it));
        let containers = images.map(|image| Container {
            image_id: image_id(object, &image.place()).map(Into::into),
            place: image.place(),
            image: image.text().into(),
        });
        Ok(Self {
            id: id(object.group(), object.kind(), object.name()),
            used_in: object.used_in(),
            labels: object.pod_labels(),
            containers: containers.collect(),
            is_mirror: annotation(object, "kubernetes.io/config.mirror").is_some(),
            controller,
            life: life(object),
            created: text(object, "metadata.creationTimestamp")
                .unwrap_or_default()
                .into(),
            revision: revision(object).map(Into::into),
        })
    }

    pub fn containers(&self) -> &[Container] {
        &self.containers
    }

    /// Gives up its own list of containers for an equal one from the pool. Most Pods of a large
    /// cluster are replicas, and this list is most of their size.
    pub fn share_containers(&mut self, pool: &mut HashSet<Arc<[Container]>>) {
        match pool.get(self.containers()) {
            Some(equal) => self.containers = Arc::clone(equal),
            None => drop(pool.insert(Arc::clone(&self.containers))),
        }
    }

    /// Whether this is the kubelet's copy of a static Pod, which runs from a file on its node.
    pub fn is_mirror(&self) -> bool {
        self.is_pod() && self.is_mirror
    }

    /// Whether this is a Pod that exists now.
    pub fn is_present_pod(&self) -> bool {
        self.is_pod() && self.life != Life::Foretold
    }

    pub(super) fn is_pod(&self) -> bool {
        self.id.group.is_empty() && self.id.kind == POD
    }
}

fn life(object: &Object) -> Life {
    let has_ended = |condition: &Node| {
        matches!(field(condition, "type"), "Complete" | "Failed")
            && field(condition, "status") == "True"
    };
    let conditions = object.node().at("status.conditions").and_then(Node::items);
    let finished = match object.kind() {
        JOB => conditions.unwrap_or_default().iter().any(has_ended),
        "ReplicaSet" => object.controller().is_some() && text(object, "spec.replicas") == Some("0"),
        _ => {
            let phase = text(object, "status.phase");
            matches!(phase, Some("Succeeded" | "Failed" | "Error"))
                || text(object, "status.completionTime").is_some()
        }
    };
    match text(object, "metadata.deletionTimestamp") {
        _ if finished => Life::Finished,
        Some(_) => Life::Terminating,
        None => Life::Present,
    }
}

fn revision(object: &Object) -> Option<&str> {
    match object.kind() {
        "StatefulSet" => text(object, "status.updateRevision"),
        "DaemonSet" => annotation(object, "deprecated.daemonset.template.generation"),
        POD => text(object, "metadata.labels.pod-template-generation")
            .or(text(object, "metadata.labels.controller-revision-hash")),
        _ => None,
    }
}

fn annotation<'a>(object: &'a Object, key: &str) -> Option<&'a str> {
    object.node().at("metadata.annotations")?.get(key)?.text()
}

fn text<'a>(object: &'a Object, keys: &str) -> Option<&'a str> {
    object.node().at(keys)?.text()
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
