//! `preclear pin`, and the ways in which other tools run it.

mod choosing;
mod files;
mod helm;
mod kustomize;
mod real_manifests;

use std::process::Command;

use preclear_model::image::{Digest, Reference};
use preclear_testkit::tools::{Set, tool};

use crate::approved::Approved;
use crate::project::{BINARY, Project};

const APPROVE_ALL: &str = "rules: [{name: all, images: ['**']}]";

/// A project whose policy asks for an approval of everything, and has one of each of these images.
fn approving(images: &[&str]) -> Approved {
    approving_under(APPROVE_ALL, images)
}

fn approving_under(spec: &str, images: &[&str]) -> Approved {
    let project = Approved::empty();
    project.add_policy("preclear", spec, &with_digests(images));
    project
}

/// An image with no digest gets that of [`pinned`].
fn with_digests(images: &[&str]) -> Vec<String> {
    let with_digest = |image: Reference| match image.digest() {
        Some(_) => image.to_string(),
        None => image.pinned(digest(&image)).to_string(),
    };
    images
        .iter()
        .map(|image| with_digest(image.parse().unwrap()))
        .collect()
}

fn digest(image: &Reference) -> Digest {
    Digest::of(format!(
        "{}:{}",
        image.repository(),
        image.effective_tag().unwrap()
    ))
}

/// What a tagged image becomes.
fn pinned(image: &str) -> String {
    format!("{image}@{}", digest(&image.parse().unwrap()))
}

/// Its first image is on line 11. `name` may be `namespace/name`.
fn deployment(name: &str, images: &[&str]) -> String {
    let metadata = match name.split_once('/') {
        Some((namespace, name)) => format!("{{name: {name}, namespace: {namespace}}}"),
        None => format!("{{name: {name}}}"),
    };
    let container = |(n, image)| format!("      - name: c{n}\n        image: {image}\n");
    let containers: String = images.iter().enumerate().map(container).collect();
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {metadata}\nspec:\n  template:\n    \
         metadata:\n      labels: {{app: web}}\n    spec:\n      containers:\n{containers}"
    )
}

/// The image of each `image:` line.
fn images_in(text: &str) -> Vec<&str> {
    let lines = text.lines().map(|line| line.trim_start_matches([' ', '-']));
    lines
        .filter_map(|line| line.strip_prefix("image: "))
        .collect()
}

/// A real tool, run in the project with the binary on its PATH.
fn real(set: Set, name: &str, project: &Project) -> Option<Command> {
    let mut command = Command::new(tool(set, name)?);
    let path = std::env::join_paths([std::path::Path::new(BINARY).parent().unwrap()]).unwrap();
    command
        .current_dir(project.root())
        .env_clear()
        .env("HOME", project.root())
        .env("PATH", path);
    Some(command)
}
