//! Turns an ApplicationSet's generators into parameters, one mapping for each Application.

use std::collections::HashMap;
use std::path::PathBuf;

use preclear_model::policy::Selector;
use preclear_model::target::ArgoCluster;
use serde_json::{Value, json};

use super::clusters;
use super::git::Git;
use super::go_template::Helm;
use super::language::{Language, flatten};
use crate::fields::Fields;
use crate::helm::parse_values;
use crate::json::{entries, items, merge, strings, text};
use crate::render::Renderer;
use crate::repository::Edits;
use crate::{Code, Finding};

/// The largest sets in use have a few thousand Applications.
const MOST_APPLICATIONS: usize = 20_000;

const FIELDS: Fields = Fields(&[
    ("", "list clusters git matrix merge selector"),
    ("list", "elements elementsYaml template"),
    ("clusters", "selector template values flatList"),
    (
        "git",
        "repoURL directories files revision requeueAfterSeconds template pathParamPrefix values",
    ),
    ("git.directories", "path exclude"),
    ("git.files", "path exclude"),
    ("matrix", "generators template"),
    ("merge", "generators mergeKeys template"),
]);

/// For each of some outer parameters, the parameters that a generator gives under them.
type Batches = Vec<Vec<Value>>;

pub(super) struct Generators<'a> {
    pub renderer: &'a Renderer,
    pub helm: &'a Helm<'a>,
    pub edits: &'a Edits,
    pub language: Language,
    pub clusters: &'a [ArgoCluster],
    pub reads: Vec<PathBuf>,
    pub findings: Vec<Finding>,
}

impl Generators<'_> {
    pub(super) fn parameters(&mut self, generator: &Value) -> Result<Vec<Value>, Finding> {
        Ok(self.batches(generator, &[json!({})])?.concat())
    }

    /// The second generator of a matrix is a template, which each result of the first fills in.
    /// They are all taken at once, so that helm runs once for each step.
    fn batches(&mut self, generator: &Value, outers: &[Value]) -> Result<Batches, Finding> {
        let (kind, settings) = kind(generator);
        let mut batches = match kind {
            "matrix" => self.matrix(settings, outers)?,
            "merge" => self.merge(settings, outers)?,
            "list" | "git" | "clusters" => self.simple(kind, settings, outers)?,
            _ => {
                let message =
                    format!("what its `{kind}` generator makes is known only in the cluster");
                let help = "name what it deploys in the Target's `sources`, or list its images in an `images` source";
                return Err(Finding::warning(Code::ApplicationSet, message).help(help));
            }
        };
        self.findings.extend(FIELDS.check(generator, "generators."));
        // Argo CD fills in no template in this one.
        let selector = selector(&generator["selector"])?;
        for batch in &mut batches {
            batch.retain(|parameters| {
                let flat = flatten(parameters).into_iter();
                selector.selects(
                    &flat
                        .map(|(key, value)| (key, text(&value).into()))
                        .collect(),
                )
            });
        }
        Ok(batches)
    }

    /// Settings as each of the outer parameters fills them in. Without any they are no template.
    fn under(&self, settings: &Value, outers: &[Value]) -> Result<Vec<Value>, Finding> {
        if outers.iter().all(|outer| entries(outer).next().is_none()) {
            return Ok(vec![settings.clone(); outers.len()]);
        }
        let jobs: Vec<_> = outers.iter().map(|outer| (settings, outer)).collect();
        self.language.fill(&jobs, self.helm)
    }

    fn simple(
        &mut self,
        kind: &str,
        settings: &Value,
        outers: &[Value],
    ) -> Result<Batches, Finding> {
        let own =
            entries(settings).filter(|(key, _)| !matches!(key.as_str(), "values" | "template"));
        let own = own
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        let git = Git {
            repository: &self.renderer.repository,
            edits: self.edits,
            language: self.language,
        };
        let mut batches = Vec::new();
        let mut count = 0;
        for settings in self.under(&own, outers)? {
            let batch = match kind {
                "list" => self.list(&settings)?,
                "git" => git.parameters(&settings, &mut self.reads)?,
                _ => clusters::parameters(
                    &selector(&settings["selector"])?,
                    self.clusters,
                    self.language,
                )?,
            };
            count += batch.len();
            if count > MOST_APPLICATIONS {
                return Err(invalid(format!(
                    "it makes more than {MOST_APPLICATIONS} Applications"
                )));
            }
            batches.push(batch);
        }
        if settings["values"].is_object() {
            self.add_values(&settings["values"], &mut batches, outers)?;
        }
        if settings["flatList"] == true {
            for batch in &mut batches {
                *batch = vec![json!({"clusters": batch})];
            }
        }
        Ok(batches)
    }

    fn list(&self, settings: &Value) -> Result<Vec<Value>, Finding> {
        let written = parse_values(text(&settings["elementsYaml"])).unwrap_or(Value::Bool(false));
        let elements = [items(&settings["elements"]), items(&written)].concat();
        if !(written.is_array() || written.is_null()) || !elements.iter().all(Value::is_object) {
            return Err(invalid("the elements of a `list` must be mappings"));
        }
        Ok(elements
            .into_iter()
            .map(|element| self.language.shape(element))
            .collect())
    }

    /// A generator's `values` are templates of its own parameters and of the outer ones.
    fn add_values(
        &self,
        values: &Value,
        batches: &mut Batches,
        outers: &[Value],
    ) -> Result<(), Finding> {
        let known = with_outers(batches, outers);
        let jobs: Vec<_> = known
            .iter()
            .map(|parameters| (values, parameters))
            .collect();
        let filled = self.language.fill(&jobs, self.helm)?;
        for (parameters, values) in batches.iter_mut().flatten().zip(filled) {
            for (key, value) in entries(&self.language.shape(json!({"values": values}))) {
                parameters[key] = value.clone();
            }
        }
        Ok(())
    }

    fn matrix(&mut self, settings: &Value, outers: &[Value]) -> Result<Batches, Finding> {
        let [first, second] = items(&settings["generators"]) else {
            return Err(invalid("a `matrix` must have two generators"));
        };
        let firsts = self.batches(first, outers)?;
        let mut seconds = self
            .batches(second, &with_outers(&firsts, outers))?
            .into_iter();
        let mut batches = Vec::new();
        for firsts in firsts {
            let mut batch = Vec::new();
            for first in firsts {
                for mut parameters in seconds.next().unwrap_or_default() {
                    merge(&mut parameters, &first);
                    batch.push(parameters);
                }
            }
            batches.push(batch);
        }
        Ok(batches)
    }

    fn merge(&mut self, settings: &Value, outers: &[Value]) -> Result<Batches, Finding> {
        let keys = strings(&settings["mergeKeys"]);
        let [first, others @ ..] = items(&settings["generators"]) else {
            return Err(invalid("a `merge` must have generators"));
        };
        let identity = |parameters: &Value| -> Vec<_> {
            keys.iter().map(|key| parameters[key].clone()).collect()
        };
        let mut batches = self.batches(first, outers)?;
        for other in others {
            for (batch, overrides) in batches.iter_mut().zip(self.batches(other, outers)?) {
                let by_key: HashMap<_, _> = overrides.iter().map(|it| (identity(it), it)).collect();
                if keys.is_empty() || by_key.len() < overrides.len() {
                    return Err(invalid(
                        "the `mergeKeys` of a `merge` must tell its parameters apart",
                    ));
                }
                for parameters in batch {
                    if let Some(stronger) = by_key.get(&identity(parameters)) {
                        merge(parameters, stronger);
                    }
                }
            }
        }
        Ok(batches)
    }
}

/// The name of a generator, and its settings.
pub(super) fn kind(generator: &Value) -> (&str, &Value) {
    let own = entries(generator).find(|(key, _)| *key != "selector");
    own.map_or(("", &Value::Null), |(key, settings)| (key, settings))
}

fn with_outers(batches: &Batches, outers: &[Value]) -> Vec<Value> {
    let mut all = Vec::new();
    for (batch, outer) in batches.iter().zip(outers) {
        for mut parameters in batch.iter().cloned() {
            merge(&mut parameters, outer);
            all.push(parameters);
        }
    }
    all
}

fn selector(written: &Value) -> Result<Selector, Finding> {
    let selector: Result<Option<Selector>, _> = serde_json::from_value(written.clone());
    let selector = selector.map_err(|cause| invalid(format!("a selector is wrong: {cause}")))?;
    Ok(selector.unwrap_or_default())
}

fn invalid(message: impl Into<String>) -> Finding {
    Finding::error(Code::RenderFailed, message)
}
