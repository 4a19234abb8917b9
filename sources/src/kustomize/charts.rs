//! What the entries of a kustomization's `helmCharts` install.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::overlay::Build;
use crate::Finding;
use crate::helm::{Chart, Hooks, Release, Subcharts, Tests, Values};
use crate::inputs::{self, Input};
use crate::json::{entries, given, items, merge, merge_patch, strings, text};
use crate::repository::{Edits, Repository};

/// Since 5.8, kustomize sets no namespace on an object that has this, and leaves that to helm.
const FROM_HELM: &str = "internal.config.kubernetes.io/helm-generated";

/// What the entries of one kustomization share.
pub(super) struct Charts<'a> {
    pub repository: &'a Repository,
    pub edits: &'a Edits,
    pub build: &'a Build,
    /// Where the kustomization is.
    pub folder: &'a Path,
    pub globals: Value,
    /// Its own, or else that of the nearest overlay above it.
    pub namespace: &'a str,
}

impl Charts<'_> {
    /// Adds a file to `reads` if it went into the release, and is not among its values.
    pub(super) fn release(
        &self,
        entry: &Value,
        reads: &mut Vec<PathBuf>,
    ) -> Result<Release, Finding> {
        let name = given(&entry["releaseName"]).unwrap_or("release-name");
        let namespace = given(&entry["namespace"]).unwrap_or(self.namespace);
        let own_version = given(&entry["kubeVersion"]).map(Into::into);
        Ok(Release {
            values: self.values(entry, reads)?,
            kubernetes: self.build.kubernetes.clone().or(own_version),
            api_versions: [
                strings(&entry["apiVersions"]),
                self.build.api_versions.clone(),
            ]
            .concat(),
            tests: if entry["skipTests"] == true {
                Tests::Skipped
            } else {
                Tests::Run
            },
            subcharts: Subcharts::BuiltIfOneIsMissing,
            is_upgraded: false,
            hooks: if entry["skipHooks"] == true {
                Hooks::Skipped
            } else {
                Hooks::Untouched
            },
            ..Release::new(self.chart(entry)?, name, namespace)
        })
    }

    /// kustomize fetches a chart only if it is not where an earlier fetch would have left it.
    fn chart(&self, entry: &Value) -> Result<Chart, Finding> {
        let [name, version, address] = ["name", "version", "repo"].map(|field| text(&entry[field]));
        let home = self
            .folder
            .join(given(&self.globals["chartHome"]).unwrap_or("charts"));
        let local = if address.is_empty() || version.is_empty() {
            home.join(name)
        } else {
            home.join(format!("{name}-{version}/{name}"))
        };
        if address.is_empty() || self.repository.has_file(&local.join("Chart.yaml")) {
            Ok(Chart::Local(self.repository.resolve(&local)?))
        } else {
            Ok(Chart::remote(address, name, version))
        }
    }

    fn values(&self, entry: &Value, reads: &mut Vec<PathBuf>) -> Result<Vec<Values>, Finding> {
        let resolve = |name: &str| self.repository.resolve(&self.folder.join(name));
        let file = given(&entry["valuesFile"]).map(resolve).transpose()?;
        let inline = &entry["valuesInline"];
        let mut values = match text(&entry["valuesMerge"]) {
            _ if entries(inline).next().is_none() => file.map(Values::File).into_iter().collect(),
            "replace" => vec![Values::Inline(inline.clone())],
            how => self.merged(file, inline, how == "merge", reads)?,
        };
        for name in items(&entry["additionalValuesFiles"]) {
            values.push(Values::File(resolve(text(name))?));
        }
        Ok(values)
    }

    /// kustomize merges the two itself, and drops each null. So that null never reaches helm, and
    /// the chart's default stays. With no file, it takes the chart's own values for one.
    fn merged(
        &self,
        file: Option<PathBuf>,
        inline: &Value,
        file_wins: bool,
        reads: &mut Vec<PathBuf>,
    ) -> Result<Vec<Values>, Finding> {
        let Some(file) = file else {
            let mut values = vec![Values::Inline(without_nulls(inline))];
            if file_wins {
                values.push(Values::InChart {
                    path: "values.yaml".into(),
                    optional: true,
                });
            }
            return Ok(values);
        };
        let written = self.repository.read_json(&file, self.edits)?;
        let (weak, strong) = if file_wins {
            (inline, &written)
        } else {
            (&written, inline)
        };
        if without_nulls(weak) != *weak || without_nulls(strong) != *strong {
            let mut merged = without_nulls(weak);
            merge_patch(&mut merged, strong);
            reads.push(file);
            return Ok(vec![Values::Inline(merged)]);
        }
        let mut values = vec![Values::File(file), Values::Inline(inline.clone())];
        if file_wins {
            values.reverse();
        }
        Ok(values)
    }
}

fn without_nulls(values: &Value) -> Value {
    let mut kept = Value::Object(Map::new());
    merge_patch(&mut kept, values);
    kept
}

/// A chart's objects, as kustomize holds those that it has had helm render.
pub(super) fn as_resources(objects: String) -> Result<String, Finding> {
    let mut text = String::new();
    for object in inputs::objects(&[Input::from_text("helm's output", objects)]) {
        let mut json = object?.to_json();
        merge(
            &mut json,
            &json!({"metadata": {"annotations": {FROM_HELM: "true"}}}),
        );
        text += &format!("---\n{json}\n");
    }
    Ok(text)
}
