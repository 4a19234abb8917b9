//! One source of an Application, with its overrides and its build environment.

use std::path::Path;

use regex::{Captures, regex};
use serde_json::Value;

use super::fields::SOURCE;
use crate::gitops::planner::Planner;
use crate::json::{given, items, merge_patch, text};
use crate::{Code, Finding};

/// Where Argo CD runs, unless it was installed elsewhere.
pub(crate) const USUAL_NAMESPACE: &str = "argocd";

pub(super) struct Source<'a> {
    pub name: &'a str,
    namespace: &'a str,
    /// The Application's.
    pub spec: &'a Value,
    pub json: Value,
}

impl<'a> Source<'a> {
    pub(super) fn new(application: &'a Value, namespace: &'a str, part: usize) -> Self {
        let spec = &application["spec"];
        // A hydrator commits what its dry source renders, and that is deployed.
        let only = spec["sourceHydrator"]
            .get("drySource")
            .unwrap_or(&spec["source"]);
        Self {
            name: text(&application["metadata"]["name"]),
            namespace,
            spec,
            json: items(&spec["sources"]).get(part).unwrap_or(only).clone(),
        }
    }

    /// Merges in the files with which a folder overrides its source, as Image Updater writes them.
    pub(super) fn take_overrides(
        &mut self,
        folder: &Path,
        planner: &mut Planner<'_>,
    ) -> Result<(), Finding> {
        let folder = planner.repository.inside(folder);
        let named = folder.join(format!(".argocd-source-{}.yaml", self.name));
        // An Application outside Argo CD's own namespace goes by both names.
        let qualified = folder.join(format!(
            ".argocd-source-{}_{}.yaml",
            self.namespace, self.name
        ));
        let is_outside =
            self.namespace != USUAL_NAMESPACE && planner.optional_path(&qualified)?.is_some();
        let own = if is_outside { qualified } else { named };

        let common = folder.join(".argocd-source.yaml");
        for name in [&common, &own] {
            let path = planner.optional_path(name)?;
            if path.is_some() || *name == own {
                planner.depend_on(name)?;
            }
            let Some(path) = path else { continue };
            let mut patch = planner.repository.read_json(&path, planner.edits)?;
            SOURCE.respell(&mut patch);
            if let Some(fields) = patch.as_object_mut() {
                fields.retain(|key, _| {
                    !matches!(
                        key.as_str(),
                        "chart" | "path" | "repoURL" | "targetRevision"
                    )
                });
                merge_patch(&mut self.json, &patch);
            }
        }
        Ok(())
    }

    /// Fills in the variables of Argo CD's build environment. Any other variable is empty.
    pub(super) fn expand(&self, text: &str, planner: &mut Planner<'_>) -> String {
        let value = |found: &Captures<'_>| {
            let name = found[1].trim_matches(['{', '}']);
            let known = match name {
                "$" => "$",
                "ARGOCD_APP_NAME" => self.name,
                "ARGOCD_APP_NAMESPACE" => crate::json::text(&self.spec["destination"]["namespace"]),
                "ARGOCD_APP_PROJECT_NAME" => given(&self.spec["project"]).unwrap_or("default"),
                "ARGOCD_APP_SOURCE_PATH" => crate::json::text(&self.json["path"]),
                "ARGOCD_APP_SOURCE_REPO_URL" => crate::json::text(&self.json["repoURL"]),
                "ARGOCD_APP_SOURCE_TARGET_REVISION" => {
                    crate::json::text(&self.json["targetRevision"])
                }
                _ if name.starts_with("ARGOCD_") => {
                    let gap = Finding::warning(
                        Code::UnsetVariable,
                        format!("${name}, which only Argo CD knows"),
                    );
                    planner.unit.guessed.push(gap.help("write the value out"));
                    return planner.guess.text(name);
                }
                _ => "",
            };
            known.into()
        };
        regex!(r"\$(\$|\{[^}]*\}|[0-9]|\w+)")
            .replace_all(text, value)
            .into()
    }
}
