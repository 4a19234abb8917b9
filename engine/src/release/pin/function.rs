//! Pinning as a KRM function, for kustomize and kpt.

use std::path::PathBuf;

use preclear_model::Finding;
use preclear_model::shape::not_one_of;
use preclear_model::yaml::{self, Node};

use super::{Pinned, pin};
use crate::inputs::Input;
use crate::project::documents;
use crate::{
    Code, Coded, Context, DEFAULT_POLICY_FILE, Manifests, Project, Result, TrustedApprovals,
};

/// Pins a `ResourceList`, with the policies and options that its `functionConfig` names.
pub fn pin_resource_list(inputs: Vec<Input>, context: &Context<'_>) -> Result<Pinned> {
    let list = resource_list(&inputs).coded(Code::InvalidInput)?;
    let mut settings = Settings {
        policy: vec![DEFAULT_POLICY_FILE.into()],
        manifests: Manifests::new(inputs),
    };
    configure(&mut settings, &list).coded(Code::InvalidInput)?;
    let project = Project::load(&settings.policy)?;
    pin(
        &TrustedApprovals::read(&project, context)?,
        &settings.manifests,
        context,
    )
}

fn resource_list(inputs: &[Input]) -> Result<Node, Finding> {
    let mut documents = inputs
        .iter()
        .flat_map(|input| yaml::manifests(&input.source));
    let list = documents
        .next()
        .transpose()?
        .filter(|document| documents::kind(document) == "ResourceList");
    list.ok_or_else(|| {
        Finding::invalid("standard input is not a ResourceList")
            .help("to pin plain manifests, run `preclear pin -`")
    })
}

struct Settings {
    policy: Vec<PathBuf>,
    manifests: Manifests,
}

fn configure(settings: &mut Settings, list: &Node) -> Result<(), Finding> {
    let config = list.get("functionConfig");
    let sections = ["spec", "data"]
        .into_iter()
        .filter_map(|name| config?.get(name));
    for section in sections.filter(|section| !section.is_null()) {
        for (key, value) in section
            .entries()
            .ok_or_else(|| expected("a mapping", section))?
        {
            match key.text().unwrap_or_default() {
                "policy" => settings.policy = words(value)?.into_iter().map(Into::into).collect(),
                "namespace" => {
                    settings.manifests.namespace = value
                        .text()
                        .ok_or_else(|| expected("a name", value))?
                        .into();
                }
                "skip" => {
                    let skip = words(value)?.into_iter().map(str::parse);
                    let skip = skip.collect::<Result<_, Finding>>();
                    settings.manifests.skip = skip.map_err(|error| error.at(value.location()))?;
                }
                "update" => {
                    let update = value.as_bool().or_else(|| value.text()?.parse().ok());
                    settings.manifests.update =
                        update.ok_or_else(|| expected("true or false", value))?;
                }
                other => {
                    let known = ["policy", "namespace", "skip", "update"];
                    return Err(not_one_of("setting", other, &known).at(key.location()));
                }
            }
        }
    }
    if settings.policy.is_empty() {
        return Err(Finding::invalid("the setting `policy` names no policy"));
    }
    Ok(())
}

/// A list, or text with commas, since a ConfigMap holds only text.
fn words(value: &Node) -> Result<Vec<&str>, Finding> {
    match (value.items(), value.text()) {
        (Some(items), _) => items
            .iter()
            .map(|item| item.text().ok_or_else(|| expected("text", item)))
            .collect(),
        (_, Some(text)) => Ok(text
            .split(',')
            .map(str::trim)
            .filter(|word| !word.is_empty())
            .collect()),
        _ => Err(expected("a list or text", value)),
    }
}

fn expected(what: &str, found: &Node) -> Finding {
    Finding::invalid(format!("the functionConfig needs {what} here")).at(found.location())
}
