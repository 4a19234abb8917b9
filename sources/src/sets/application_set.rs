//! Makes the Applications of an ApplicationSet.

use std::collections::BTreeSet;

use preclear_model::target::ArgoCluster;
use regex::regex;
use serde_json::{Value, json};

use super::generators::{self, Generators};
use super::go_template::{Helm, NO_VALUE};
use super::language::Language;
use crate::helm::parse_values;
use crate::json::{entries, is_zero, items, merge_patch, strings, text};
use crate::render::{Rendered, Renderer};
use crate::repository::Edits;
use crate::{Code, Finding};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ApplicationSet {
    pub name: String,
    pub namespace: String,
    pub spec: Value,
    pub clusters: Vec<ArgoCluster>,
}

impl ApplicationSet {
    /// A generator that cannot be run here leaves the others their Applications.
    pub(crate) fn render(
        &self,
        renderer: &Renderer,
        edits: &Edits,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let helm = Helm {
            options: &renderer.options,
            cache: rendered.cache.clone(),
        };
        let mut generators = Generators {
            renderer,
            helm: &helm,
            edits,
            language: self.language(),
            clusters: &self.clusters,
            reads: Vec::new(),
            findings: Vec::new(),
        };
        let mut applications = Vec::new();
        for generator in items(&self.spec["generators"]) {
            let parameters = generators.parameters(generator);
            match parameters.and_then(|it| self.applications(generator, &it, &helm)) {
                Ok(made) => applications.extend(made),
                Err(finding) => generators.findings.push(finding),
            }
        }
        rendered.reads = generators.reads;
        rendered.findings = generators.findings;
        applications.retain(|application| {
            let finding = self.unfilled(application);
            let is_whole = finding.is_none();
            rendered.findings.extend(finding);
            is_whole
        });
        rendered
            .findings
            .dedup_by(|one, other| one.message == other.message);
        rendered
            .inputs
            .push(super::input(&self.name, &applications)?);
        Ok(())
    }

    /// A finding if a source lacks a parameter. The real cluster may have one that the Target
    /// leaves out, and a file of values that is then not found would be passed over in silence.
    fn unfilled(&self, application: &Value) -> Option<Finding> {
        let reference = regex!(r"\{\{\s*\.?(metadata\.(labels|annotations)\.([^\s}]+))");
        let filled = choosing_texts(application);
        let has_no_value = filled.contains(NO_VALUE);
        // The plain language leaves a key that it does not know. Go does not say which it was.
        let written = choosing_texts(&self.spec["template"]);
        let mut missing = BTreeSet::new();
        for found in reference.captures_iter(if has_no_value { &written } else { &filled }) {
            let lacks_it = |cluster: &ArgoCluster| match &found[2] {
                "labels" => !cluster.labels.contains_key(&found[3]),
                _ => !cluster.annotations.contains_key(&found[3]),
            };
            if !has_no_value || self.clusters.iter().any(lacks_it) {
                missing.insert(format!("`{}`", &found[1]));
            }
        }

        let missing: Vec<_> = missing.into_iter().collect();
        let message = if !missing.is_empty() {
            format!("a cluster has no {}", missing.join(" or "))
        } else if has_no_value {
            "its template uses a parameter that has no value".into()
        } else {
            return None;
        };
        let help =
            "give it one; a cluster's labels and annotations go in the Target's `argoClusters`";
        Some(Finding::warning(Code::ApplicationSet, message).help(help))
    }

    fn language(&self) -> Language {
        if self.spec["goTemplate"] == true {
            Language::Go
        } else {
            Language::Plain
        }
    }

    fn applications(
        &self,
        generator: &Value,
        parameters: &[Value],
        helm: &Helm<'_>,
    ) -> Result<Vec<Value>, Finding> {
        let mut template = self.spec["template"].clone();
        override_with(&mut template, &generators::kind(generator).1["template"]);
        let both = json!({"template": template, "patch": self.spec["templatePatch"]});
        let jobs: Vec<_> = parameters.iter().map(|it| (&both, it)).collect();
        let mut applications = Vec::new();
        for filled in self.language().fill(&jobs, helm)? {
            let mut application =
                json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application"});
            let Some(patch) = parse_values(text(&filled["patch"])) else {
                return Err(Finding::error(
                    Code::RenderFailed,
                    "its `templatePatch` gives no YAML",
                ));
            };
            let namespace = json!({"metadata": {"namespace": self.namespace}});
            for layer in [&filled["template"], &patch, &namespace] {
                for field in ["metadata", "spec"] {
                    if layer[field].is_object() {
                        merge_patch(&mut application[field], &layer[field]);
                    }
                }
            }
            applications.push(application);
        }
        Ok(applications)
    }
}

/// A generator's template wins wherever it says something.
fn override_with(template: &mut Value, own: &Value) {
    if template.is_object() && own.is_object() {
        for (key, inner) in entries(own) {
            if key == "valuesObject" && inner.is_object() {
                // Argo CD holds it as one text, and so does not merge it.
                template[key] = inner.clone();
            } else if says_something(inner) {
                override_with(&mut template[key], inner);
            }
        }
    } else if says_something(own) {
        template.clone_from(own);
    }
}

/// Values count even where they only turn things off.
fn says_something(part: &Value) -> bool {
    !is_zero(part)
        || entries(part).any(|(key, inner)| key == "valuesObject" || says_something(inner))
}

/// The texts of an Application that choose its images, or the policy that judges them.
fn choosing_texts(application: &Value) -> String {
    let spec = &application["spec"];
    let fields = [
        &spec["source"],
        &spec["sources"],
        &spec["destination"]["namespace"],
    ];
    fields.map(strings).concat().join("\n")
}
