//! Finding and replacing images, through the crate's public interface.

#![expect(
    clippy::unwrap_used,
    reason = "a helper that fails should fail its test"
)]

mod dumps;
mod finding;
mod kubectl;
mod operators;
mod overlooked;
mod reading;
mod splicing;

use preclear_model::policy::{ImagePath, Policy};
use preclear_model::{Finding, Source};
use preclear_workloads::{Image, Overlooked, objects};

/// The `imagePaths` of a policy, from the items of a flow list.
fn declared(items: &str) -> Vec<ImagePath> {
    let text = format!(
        "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata: {{name: p}}\n\
         spec: {{rules: [{{name: all, images: ['**'], admit: any}}], imagePaths: [{items}]}}"
    );
    let source = Source::new("policy", text);
    Policy::parse(&source, &|path| Err(path.into()))
        .unwrap()
        .image_paths
}

fn images(text: &str, declared: &[ImagePath]) -> Result<Vec<Image>, Finding> {
    let mut images = Vec::new();
    for object in objects(&Source::new("f", text)) {
        images.extend(object?.images(declared)?);
    }
    Ok(images)
}

fn texts(text: &str, declared: &[ImagePath]) -> String {
    images(text, declared)
        .unwrap()
        .iter()
        .map(Image::text)
        .collect::<Vec<_>>()
        .join(" ")
}

fn overlooked(text: &str, declared: &[ImagePath]) -> Vec<Overlooked> {
    let source = Source::new("f", text);
    objects(&source)
        .flat_map(|object| object.unwrap().overlooked(declared))
        .collect()
}

/// A Deployment with one container, which has these fields beside its own image.
fn deployment(fields: &str) -> String {
    let spec = format!("{{template: {{spec: {{containers: [{{image: own, {fields}}}]}}}}}}");
    object("apps/v1", "Deployment", &spec)
}

fn object(api_version: &str, kind: &str, spec: &str) -> String {
    format!("apiVersion: {api_version}\nkind: {kind}\nmetadata: {{name: x}}\nspec: {spec}\n")
}

fn pod(spec: &str) -> String {
    object("v1", "Pod", spec)
}
