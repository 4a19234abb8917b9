//! `init` in a repository that deploys something.

mod finding;
mod neighbours;
mod pipeline;
mod policy;

use serde_json::Value;

use crate::common::repo::deployment;
use crate::project::{Project, documents};

/// A folder with one manifest, which needs no other program.
fn plain() -> Project {
    let project = Project::new();
    project.write("k8s/web.yaml", deployment("web", "ghcr.io/acme/web:v1"));
    project
}

fn targets(project: &Project) -> Vec<Value> {
    let mut documents = documents(&project.read("preclear.yaml"));
    documents.retain(|document| document["kind"] == "Target");
    documents
}

/// Those of the only Target.
fn sources(project: &Project) -> Value {
    let [target] = targets(project).try_into().unwrap();
    target["spec"]["sources"].clone()
}

/// An Argo CD Application of a folder of this repository.
fn application(name: &str, path: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {name}, namespace: argocd}}
spec:
  destination: {{namespace: shop}}
  source: {{repoURL: 'https://git.example.com/acme/deploy', path: {path}}}
"
    )
}
