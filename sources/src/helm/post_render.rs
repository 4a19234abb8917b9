//! Does to helm's output what a HelmRelease's `postRenderers` or a helmfile's patches would.

use std::path::Path;

use serde_json::{Value, json};

use super::stage::{Stage, parse_values};
use crate::Finding;
use crate::json::{given, items, text};
use crate::release::Hooks;
use crate::stream;

const HOOK: &str = "helm.sh/hook";

impl Stage<'_> {
    pub(super) fn post_renderers(&self) -> Vec<Value> {
        let mut renderers = self.release.post_renderers.clone();
        if !self.release.labels.is_empty() {
            renderers.push(json!({"labels": [{"pairs": self.release.labels}]}));
        }
        renderers
    }

    /// Hooks go through by themselves, since one may have the name of another object.
    pub(super) fn post_render(&self, rendered: String) -> Result<String, Finding> {
        let release = self.release;
        let renderers = self.post_renderers();
        if renderers.is_empty() && release.hooks != Hooks::Skipped {
            return Ok(rendered);
        }
        if release.hooks == Hooks::PostRenderedWithTheRest {
            return renderers
                .iter()
                .try_fold(rendered, |all, renderer| self.kustomize(all, renderer));
        }

        let mut hooks = String::new();
        let mut objects = String::new();
        for text in documents(&rendered) {
            let stream = if is_a_hook(&text) {
                &mut hooks
            } else {
                &mut objects
            };
            stream.push_str(&text);
        }
        for mut renderer in renderers {
            objects = self.kustomize(objects, &renderer)?;
            if release.hooks == Hooks::MaybePostRendered
                && let Some(Value::Array(images)) = renderer.get_mut("images")
            {
                images.retain(|entry| !is_a_pin(entry));
            }
            if matches!(
                release.hooks,
                Hooks::PostRendered | Hooks::MaybePostRendered
            ) {
                hooks = self.kustomize(hooks, &renderer)?;
            }
        }
        match release.hooks {
            Hooks::Skipped => Ok(objects),
            _ => Ok(format!("{objects}\n---\n{hooks}")),
        }
    }

    fn kustomize(&self, objects: String, renderer: &Value) -> Result<String, Finding> {
        let lists = ["patches", "images", "labels", "transformers"].map(|it| items(&renderer[it]));
        if objects.is_empty() || lists.iter().all(|list| list.is_empty()) {
            return Ok(objects);
        }
        let [patches, images, labels, transformers] = lists;

        let folder = Path::new("post-renderer");
        let mut scratch = self.scratch.clone();
        scratch.files.clear();
        let mut transformer_files = Vec::new();
        for (position, transformer) in transformers.iter().enumerate() {
            let name = format!("transformer-{position}.yaml");
            scratch.write(folder.join(&name), transformer.to_string());
            transformer_files.push(name);
        }
        let patches: Vec<_> = patches.iter().map(with_target).collect();
        let mut kustomization = json!({
            "resources": ["objects.yaml"],
            "patches": patches,
            "images": images,
            "labels": labels,
            "transformers": transformer_files,
        });
        kustomization.sort_all_objects();
        scratch.write(folder.join("objects.yaml"), objects);
        scratch.write(folder.join("kustomization.yaml"), kustomization.to_string());
        self.cache.once(scratch.digest().as_str(), || {
            scratch.kustomize(folder, || self.release.secrets.clone())
        })
    }
}

/// Whether an entry of `images` only gives one tag its digest.
fn is_a_pin(entry: &Value) -> bool {
    let mut new = text(&entry["newTag"]).split('@');
    let tag = new.next().unwrap_or_default();
    let has_digest = new.next().is_some() || entry.get("digest").is_some();
    has_digest
        && entry.get("newName").is_none()
        && text(&entry["name"]).ends_with(&format!(":{tag}"))
}

/// A patch with no target fails where its object is absent, as it is from one of the two streams.
fn with_target(patch: &Value) -> Value {
    let written = text(&patch["patch"]);
    let object = parse_values(written).unwrap_or_default();
    let is_one_object = object["kind"].is_string() && !written.trim_start().contains("\n---");
    if patch.get("target").is_some() || !is_one_object {
        return patch.clone();
    }
    let mut target = json!({"kind": object["kind"]});
    for field in ["name", "namespace"] {
        if let Some(value) = given(&object["metadata"][field]) {
            target[field] = regex::escape(value).into();
        }
    }
    json!({"patch": written, "target": target})
}

/// helm's output without the hooks that run only under `helm test`.
pub(super) fn without_tests(printed: &str) -> String {
    let is_only_a_test = |object: Value| {
        let annotations = &object["metadata"]["annotations"];
        let events = text(&annotations[HOOK]).to_lowercase();
        let is_test = |event: &str| matches!(event.trim(), "test" | "test-success");
        // Argo CD goes by its own annotation where there is one.
        let for_argo = text(&annotations["argocd.argoproj.io/hook"]);
        events.split(',').all(is_test) && matches!(for_argo, "" | "Skip")
    };
    stream::parts(printed)
        .filter(|part| !(part.contains(HOOK) && parse_values(part).is_some_and(is_only_a_test)))
        .collect()
}

fn is_a_hook(document: &str) -> bool {
    let is_annotated = |object: Value| object["metadata"]["annotations"].get(HOOK).is_some();
    document.contains(HOOK) && parse_values(document).is_some_and(is_annotated)
}

/// Each document of helm's output, as text that starts with its `---`.
pub(super) fn documents(text: &str) -> impl Iterator<Item = String> {
    let texts = text.trim_start_matches("---\n").split("\n---\n");
    texts.map(|text| format!("---\n{text}\n"))
}
