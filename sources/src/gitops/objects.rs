//! Finds the objects that deploy something: among what is rendered, and in the files.

use preclear_model::yaml::Node;
use serde_json::Value;

use super::{items, text};
use crate::inputs::{self, Input};
use crate::{Sources, Unit};

/// An object with this annotation set to `"false"` is not followed, and gives no warning.
const RENDER_ANNOTATION: &str = "preclear.dev/render";

/// The group and kind of each object that deploys something.
const DEPLOYERS: [(&str, &str); 5] = [
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
];

/// An object that deploys something, or that such an object may refer to.
pub(crate) struct Resource {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) namespace: Option<String>,
    pub(super) json: Value,
}

impl Resource {
    pub(crate) fn is_deployer(&self) -> bool {
        is_deployer(&self.json)
    }
}

/// Which object a unit comes from.
#[derive(Debug, Clone)]
pub(crate) struct Declaration {
    pub kind: String,
    pub name: String,
    pub(super) namespace: Option<String>,
    /// The units whose objects went into the recipe. The first holds the object itself.
    pub needs: Vec<usize>,
    /// The object's position among that unit's resources.
    pub(super) resource: usize,
    /// Which of an Application's sources.
    pub(super) part: usize,
    pub(super) depth: usize,
}

pub(crate) fn resources(inputs: &[Input]) -> Vec<Resource> {
    let objects = inputs::objects(inputs).flatten().filter(|object| {
        let of_type = (object.group(), object.kind());
        DEPLOYERS.contains(&of_type)
            || matches!(
                of_type,
                ("source.toolkit.fluxcd.io", _) | ("", "ConfigMap" | "Secret")
            )
    });
    let resource = |object: preclear_workloads::Object| Resource {
        kind: object.kind().into(),
        name: object.name().into(),
        namespace: object.namespace().map(Into::into),
        json: object.to_json(),
    };
    objects.map(resource).collect()
}

/// Whether an object deploys something, and so is where a pin for that may go.
pub(crate) fn is_deployer(object: &Value) -> bool {
    let group = preclear_model::workload::api_group(text(&object["apiVersion"]));
    DEPLOYERS.contains(&(group, text(&object["kind"])))
}

/// What the objects of a unit deploy.
pub(super) fn declarations(index: usize, unit: &Unit) -> Vec<Declaration> {
    // Most units have none, and need not be parsed to tell.
    let names_a_group = |input: &Input| {
        DEPLOYERS
            .iter()
            .any(|(group, _)| input.source.text().contains(group))
    };
    if !unit.inputs().iter().any(names_a_group) {
        return Vec::new();
    }
    let depth = unit
        .declaration
        .as_ref()
        .map_or(1, |declaration| declaration.depth + 1);
    let mut found = Vec::new();
    for (
        resource,
        Resource {
            kind,
            name,
            namespace,
            json,
        },
    ) in unit.rendered.resources().iter().enumerate()
    {
        if is_deployer(json) && json["metadata"]["annotations"][RENDER_ANNOTATION] != "false" {
            found.extend(
                (0..items(&json["spec"]["sources"]).len().max(1)).map(|part| Declaration {
                    kind: kind.clone(),
                    name: name.clone(),
                    namespace: namespace.clone(),
                    needs: vec![index],
                    resource,
                    part,
                    depth,
                }),
            );
        }
    }
    found
}

impl Sources {
    /// The documents of a file that make up a unit's object: the object itself, or a patch of it.
    pub(crate) fn declaring(&self, unit: &Unit, file: &Input) -> Vec<Node> {
        let Some(Declaration {
            kind,
            name,
            namespace,
            ..
        }) = &unit.declaration
        else {
            return Vec::new();
        };
        let resources = self.units[unit.needs()[0]].rendered.resources();
        let siblings = resources.iter().filter(|sibling| sibling.kind == *kind);
        let is_it = |document: &&Node| {
            let written = |path| document.at(path).and_then(Node::text);
            let Some(written_name) = written("metadata.name") else {
                return false;
            };
            // An overlay may have changed the namespace, or given the name a prefix or a suffix.
            let is_a_siblings = |sibling: &Resource| {
                let is_there = written("metadata.namespace")
                    .is_some_and(|written| sibling.namespace.as_deref() == Some(written));
                sibling.name == written_name
                    && (sibling.name != *name || (is_there && sibling.namespace != *namespace))
            };
            written("kind") == Some(kind)
                && name.contains(written_name)
                && !siblings.clone().any(is_a_siblings)
        };
        let documents = self.renderer.repository.documents(file).unwrap_or_default();
        documents.iter().filter(is_it).cloned().collect()
    }
}
