//! Pins an image of a HelmRelease that is in a shared base, with a patch in the overlay.

use preclear_model::yaml::Node;
use serde_json::{Value, json};

use super::entries::{comment, path, runs};
use super::places::{Candidate, File};
use super::proof::Change;
use super::values::Setting;
use super::yaml_edit::{self, End};
use crate::Unit;
use crate::json::text;
use crate::recipe::Recipe;

/// A HelmRelease, by the name that it has in its base, and the overlay that builds it.
pub(super) struct Patched<'a> {
    pub kustomization: &'a File,
    pub name: &'a str,
}

impl Patched<'_> {
    /// Adds a post-renderer for this one tag, or gives the tag to one that is no longer needed.
    pub(super) fn with_post_renderer(&self, change: &Change, unit: &Unit) -> Vec<Candidate> {
        let (Some(tag), Recipe::Chart(release)) = (change.old.tag(), &*unit.recipe) else {
            return Vec::new();
        };
        let name = format!("{}:{tag}", change.name());
        let entry = json!({"name": name, "newTag": change.tag(), "digest": change.digest()});
        if let Some(reused) = self.reuse(&entry, change, unit) {
            return vec![reused];
        }

        let renderer = json!({"kustomize": {"images": [entry]}});
        let appended = json!([{"op": "add", "path": "/spec/postRenderers/-", "value": renderer}]);
        // If the base gets post-renderers later, the test fails the build. The `add` alone would
        // drop them without a word.
        let started = json!([
            {"op": "test", "path": "/spec/postRenderers", "value": null},
            {"op": "add", "path": "/spec/postRenderers", "value": [renderer]},
        ]);
        let has_none = release.post_renderers.is_empty();
        let patches = [has_none.then_some(started), Some(appended)];
        patches
            .iter()
            .flatten()
            .filter_map(|patch| self.with(patch, change))
            .collect()
    }

    pub(super) fn with_value(&self, setting: &Setting, change: &Change) -> Option<Candidate> {
        // With a `target`, kustomize takes neither the type nor the name from the patch.
        let patch = json!({
            "apiVersion": "helm.toolkit.fluxcd.io/v2",
            "kind": "HelmRelease",
            "metadata": {"name": self.name},
            "spec": {"values": yaml_edit::nest(&setting.path, json!(setting.value))},
        });
        self.with(&patch, change)
    }

    fn with(&self, patch: &Value, change: &Change) -> Option<Candidate> {
        let file = self.kustomization;
        let item = json!({"patch": patch.to_string(), "target": {"kind": "HelmRelease", "name": self.name}});
        let comment = comment(change);
        let edited = yaml_edit::push(
            file.text(),
            &file.first_document()?,
            &path("patches"),
            &item,
            End::Last,
            Some(&comment),
        );
        Some(file.with(edited?))
    }

    fn reuse(&self, entry: &Value, change: &Change, unit: &Unit) -> Option<Candidate> {
        let document = self.kustomization.first_document()?;
        let items = document.get("patches")?.items()?.iter();
        let mut own =
            items.filter(|item| item.at("target.name").and_then(Node::text) == Some(self.name));
        own.find_map(|item| {
            let written = item.get("patch")?;
            let mut patch: Value = serde_json::from_str(written.text()?).ok()?;
            let places = [
                "/0/value/kustomize/images/0",
                "/1/value/0/kustomize/images/0",
            ];
            let place = places
                .into_iter()
                .find(|place| patch.pointer(place).is_some())?;
            let old = patch.pointer_mut(place)?;
            let name = text(&old["name"]);
            if name != format!("{}:{}", change.name(), text(&old["newTag"])) || runs(unit, name) {
                return None;
            }
            old.clone_from(entry);
            let edited = yaml_edit::replace(self.kustomization.text(), written, &patch.to_string());
            Some(self.kustomization.with(edited))
        })
    }
}
