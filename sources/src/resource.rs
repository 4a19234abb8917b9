//! The Flux and Argo CD objects among what is rendered, and the kinds that those refer to.

use preclear_model::workload::api_group;
use preclear_model::yaml::Node;
use serde_json::Value;

use crate::inputs::{self, Input};
use crate::json::text;

/// The group and kind of each object that deploys something.
const DEPLOYERS: [(&str, &str); 6] = [
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("fluxcd.controlplane.io", "ResourceSet"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
    HELMFILE_RELEASE,
];

/// No cluster has this type. It lets a helmfile's releases be followed as HelmReleases are.
pub(crate) const HELMFILE_RELEASE: (&str, &str) = ("helmfile.preclear.dev", "Release");

/// An object that deploys something, or that such an object may refer to.
#[derive(Clone)]
pub(crate) struct Resource {
    pub kind: String,
    pub name: String,
    pub namespace: Option<String>,
    pub json: Value,
}

/// A tool that applies what a repository holds, and so can apply the compiled policy too.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum GitOps {
    Flux,
    ArgoCd,
}

impl std::fmt::Display for GitOps {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Flux => "Flux",
            Self::ArgoCd => "Argo CD",
        })
    }
}

impl Resource {
    /// Its tool, if it is of a kind that a cluster can start from.
    pub(crate) fn gitops(&self) -> Option<GitOps> {
        match self.kind.as_str() {
            "Kustomization" | "ResourceSet" => Some(GitOps::Flux),
            "Application" | "ApplicationSet" => Some(GitOps::ArgoCd),
            _ => None,
        }
    }

    /// Whether a document is this object or a patch of it, and not one of the others of its unit.
    /// An overlay may have changed the namespace, or given the name a prefix or a suffix.
    pub(crate) fn is_written_in(&self, document: &Node, others: &[Self]) -> bool {
        let written = |path| document.at(path).and_then(Node::text);
        let Some(name) = written("metadata.name") else {
            return false;
        };
        let namespace = written("metadata.namespace");
        let fits_better = |other: &Self| {
            let is_there = namespace.is_some() && other.namespace.as_deref() == namespace;
            let is_another =
                other.name != self.name || (is_there && other.namespace != self.namespace);
            other.kind == self.kind && other.name == name && is_another
        };
        written("kind") == Some(&self.kind)
            && self.name.contains(name)
            && !others.iter().any(fits_better)
    }
}

pub(crate) fn resources(inputs: &[Input]) -> Vec<Resource> {
    let mut resources = Vec::new();
    for object in inputs::objects(inputs).flatten() {
        let of_type = (object.group(), object.kind());
        let is_referred_to = matches!(
            of_type,
            (
                "source.toolkit.fluxcd.io" | "source.extensions.fluxcd.io",
                _
            ) | ("", "ConfigMap" | "Secret")
                | (_, "ExternalSecret" | "SealedSecret")
        );
        if is_referred_to || DEPLOYERS.contains(&of_type) {
            resources.push(Resource {
                kind: object.kind().into(),
                name: object.name().into(),
                namespace: object.namespace().map(Into::into),
                json: object.to_json(),
            });
        }
    }
    resources
}

/// Whether an object deploys something, and so is where a pin for that may go.
pub(crate) fn is_deployer(object: &Value) -> bool {
    DEPLOYERS.contains(&(
        api_group(text(&object["apiVersion"])),
        text(&object["kind"]),
    ))
}

pub(crate) fn is_a_deployers_kind(kind: &str) -> bool {
    DEPLOYERS.iter().any(|(_, known)| *known == kind)
}

/// Most inputs have no such object, and need not be parsed to tell.
pub(crate) fn may_hold_a_deployer(input: &Input) -> bool {
    DEPLOYERS
        .iter()
        .any(|(group, _)| input.source.text().contains(group))
}
