//! Makes the objects of the Flux Operator's ResourceSet, from the inputs that it holds itself.

use std::collections::HashSet;

use preclear_model::{Source, yaml};
use regex::{Captures, regex};
use serde_json::{Value, json};

use super::go_template::{self, Dialect, Helm, NO_VALUE};
use crate::json::{given, items, merge};
use crate::render::{Rendered, Renderer};
use crate::repository::not_rendered;
use crate::{Code, Coded, Finding};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ResourceSet {
    pub name: String,
    pub namespace: String,
    pub spec: Value,
}

impl ResourceSet {
    pub(crate) fn render(
        &self,
        renderer: &Renderer,
        rendered: &mut Rendered,
    ) -> Result<(), Finding> {
        let mut inputs = items(&self.spec["inputs"]).to_vec();
        if !items(&self.spec["inputsFrom"]).is_empty() {
            let finding =
                not_rendered("the inputs that its providers give are known only in the cluster");
            if inputs.is_empty() || self.spec["inputStrategy"]["name"] == "Permute" {
                return Err(finding);
            }
            rendered.findings.push(finding);
        }
        if inputs.is_empty() {
            inputs.push(json!({}));
        }
        let inputs: Vec<_> = inputs
            .into_iter()
            .map(|input| self.complete(input))
            .collect();

        let mut templates = Vec::new();
        for step in [&self.spec].into_iter().chain(items(&self.spec["steps"])) {
            for resource in items(&step["resources"]) {
                templates.push(as_template(resource)?);
            }
            templates.extend(given(&step["resourcesTemplate"]).map(String::from));
        }
        let mut jobs = Vec::new();
        for template in &templates {
            jobs.extend((0..inputs.len()).map(|at| (template.as_str(), at)));
        }
        let data: Vec<_> = inputs.iter().collect();
        let helm = Helm {
            options: &renderer.options,
            cache: rendered.cache.clone(),
        };
        let texts = go_template::run(&jobs, &data, Dialect::ResourceSet, &helm)?;
        if texts.iter().any(|text| text.contains(NO_VALUE)) {
            return Err(not_rendered(
                "a template uses an input that has no value here",
            ));
        }
        rendered
            .inputs
            .push(super::input(&self.name, &self.objects(texts)?)?);
        Ok(())
    }

    /// An input as the templates see it.
    fn complete(&self, mut input: Value) -> Value {
        let provider = json!({
            "apiVersion": "fluxcd.controlplane.io/v1",
            "kind": "ResourceSet",
            "name": self.name,
            "namespace": self.namespace,
        });
        merge(&mut input, &json!({"provider": provider}));
        if self.spec["inputStrategy"]["name"] == "Permute" {
            return json!({self.name.replace(['-', '.'], "_"): input});
        }
        input
    }

    /// Of two objects with one name, the first counts.
    fn objects(&self, texts: Vec<String>) -> Result<Vec<Value>, Finding> {
        let mut seen = HashSet::new();
        let mut objects = Vec::new();
        for text in texts {
            let source = Source::new(format!("{} (generated)", self.name), text);
            for object in preclear_workloads::objects(&source) {
                let object = object.coded(Code::RenderFailed)?;
                let mut json = object.to_json();
                let switch = &json["metadata"]["annotations"]["fluxcd.controlplane.io/reconcile"];
                if switch != "disabled" && seen.insert(format!("{} {object}", object.group())) {
                    if let Some(labels) = self.spec["commonMetadata"].get("labels") {
                        merge(&mut json, &json!({"metadata": {"labels": labels}}));
                    }
                    objects.push(json);
                }
            }
        }
        Ok(objects)
    }
}

/// The operator writes an object as YAML and fills that in, so an action can give a number or a
/// mapping. Each is a plain word while the YAML is written, so that none gets quotes.
fn as_template(resource: &Value) -> Result<String, Finding> {
    let mut actions = Vec::new();
    let json = resource.to_string();
    let hidden = regex!("<<.*?>>").replace_all(&json, |found: &Captures<'_>| {
        actions.push(serde_json::from_str::<String>(&format!(
            "\"{}\"",
            &found[0]
        )));
        format!("preclear{}action", actions.len() - 1)
    });
    let unpaired = || Finding::error(Code::RenderFailed, "a `<<` in its resources has no `>>`");
    let actions: Vec<_> = actions
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|_| unpaired())?;
    let written = yaml::to_string(&hidden.parse::<Value>().map_err(|_| unpaired())?)?;
    let restored = regex!(r"preclear(\d+)action").replace_all(&written, |found: &Captures<'_>| {
        let action = found[1].parse().ok().and_then(|at: usize| actions.get(at));
        action.map_or(found[0].to_owned(), String::clone)
    });
    Ok(restored.into())
}
