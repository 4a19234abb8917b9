//! The patches and transformers of a release, which helmfile has kustomize apply.

use std::path::Path;

use preclear_model::yaml;
use serde_json::{Value, json};

use crate::gitops::planner::Planner;
use crate::json::{given, items};
use crate::repository::not_rendered;
use crate::{Finding, files};

/// There is none for a release that helmfile hands to helm as it is.
pub(super) fn kustomization(
    spec: &Value,
    folder: &Path,
    planner: &mut Planner<'_>,
) -> Option<Value> {
    let mut patches = Vec::new();
    let mut transformers = Vec::new();
    let mut has_any = false;

    for field in ["jsonPatches", "strategicMergePatches", "transformers"] {
        // An empty one is ours, and only kept helmfile from fetching `dependencies`.
        for entry in items(&spec[field]).iter().filter(|it| **it != json!({})) {
            has_any = true;
            let mut documents = documents(entry, folder, planner).unwrap_or_else(|why| {
                planner.warn(why.help(format!("write it out in `{field}`")));
                Vec::new()
            });
            if field == "jsonPatches" {
                // helmfile reads only the first document of such a file.
                documents.truncate(1);
            }
            for document in documents {
                match field {
                    "strategicMergePatches" => patches.push(json!({"patch": document.to_string()})),
                    _ if names_a_file(&document) => {
                        let finding = not_rendered(format!("one of its `{field}` reads a file"));
                        planner.warn(finding.help("write what the file holds in its place"));
                    }
                    "jsonPatches" => {
                        let patch = document["patch"].to_string();
                        patches.push(json!({"target": document["target"], "patch": patch}));
                    }
                    _ if document["apiVersion"] == "builtin" => transformers.push(document),
                    _ => {
                        let finding = not_rendered("one of its `transformers` is a plugin");
                        planner.warn(
                            finding.help("Preclear runs no program that the repository names"),
                        );
                    }
                }
            }
        }
    }

    if !has_any {
        return None;
    }
    Some(json!({"patches": patches, "transformers": transformers}))
}

/// An entry is one document, or the path to a file of them.
fn documents(
    entry: &Value,
    folder: &Path,
    planner: &mut Planner<'_>,
) -> Result<Vec<Value>, Finding> {
    let Some(name) = given(entry) else {
        return Ok(vec![entry.clone()]);
    };
    // helmfile shows what it makes of a template only for values.
    if !files::is_yaml(Path::new(name)) {
        return Err(not_rendered(format!(
            "{name} is no plain YAML file, and was not applied"
        )));
    }

    let path = folder.join(name);
    let file = planner
        .repository
        .read(&planner.path(&path)?, planner.edits)?;
    planner.depend_on(&path)?;
    yaml::manifests(&file.source)
        .map(|document| Ok(document?.to_json()))
        .collect()
}

fn names_a_file(document: &Value) -> bool {
    let mut replacements = items(&document["replacements"]).iter();
    ["path", "paths", "targetFilePath"]
        .iter()
        .any(|field| document.get(field).is_some())
        || replacements.any(|replacement| replacement.get("path").is_some())
}
