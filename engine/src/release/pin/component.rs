//! Writes pins as a Kustomize component, with one patch for each workload.
//!
//! Kustomize's own `images:` goes by repository, so it cannot pin two tags of one.

use std::collections::BTreeMap;
use std::path::Path;

use preclear_model::yaml::{self, Literal};
use serde::Serialize;
use serde_json::{Value, json};

use super::{ChangedObject, PinnedFile, Update};
use crate::{Code, Coded, Finding, Result, files};

const HEADER: &str = "# Written by `preclear pin --kustomize`. Run it again instead of editing.";
/// Kustomize refuses a folder that has more than one of these. We write the first.
const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Component {
    api_version: &'static str,
    kind: &'static str,
    patches: Vec<Patch>,
}

#[derive(Serialize)]
struct Patch {
    target: Target,
    patch: Literal,
}

/// Kustomize reads each field as an anchored regular expression, and an absent one as "any".
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Target {
    namespace: String,
    kind: String,
    name: String,
    group: String,
}

/// The component's file, unless it is up to date.
pub(super) fn update(folder: &Path, pinned: &[PinnedFile]) -> Result<Option<Update>> {
    let path = folder.join(NAMES[0]);
    let mut old = String::new();
    for found in NAMES
        .iter()
        .map(|name| folder.join(name))
        .filter(|found| found.exists())
    {
        old = files::read_source(&found)?.text().replace("\r\n", "\n");
        if found != path || !old.starts_with(HEADER) {
            let error = Finding::error(
                Code::FileInTheWay,
                format!("{} was not written by Preclear", found.display()),
            );
            return Err(error.help("give --kustomize a folder of its own").into());
        }
    }
    let new = format!(
        "{HEADER}\n{}",
        yaml::to_string(&component(pinned)?).coded(Code::Internal)?
    );
    if let Some(image) = already_applied(&old, &new, pinned) {
        let message = format!("the input already has {image}, which this component pins");
        let help = "render without the component; if that pin is now in the manifests, delete the \
                    component and run this again";
        return Err(Finding::error(Code::InvalidInput, message)
            .help(help)
            .into());
    }
    Ok((new != old).then(|| Update {
        path,
        old,
        bytes: new.clone().into(),
        new,
    }))
}

/// A pin that would leave the component only because the input is the component's own result.
fn already_applied(old: &str, new: &str, pinned: &[PinnedFile]) -> Option<String> {
    let dropped = old
        .lines()
        .filter(|line| line.contains("@sha256:") && !new.contains(line.trim_end_matches(',')));
    let operations =
        dropped.filter_map(|line| serde_json::from_str::<Value>(line.trim_end_matches(',')).ok());
    let replacements = operations.filter(|operation| operation["op"] == "replace");
    let mut images =
        replacements.filter_map(|operation| operation["value"].as_str().map(str::to_owned));
    images.find(|image| {
        pinned
            .iter()
            .any(|file| file.input.source.text().contains(image))
    })
}

fn component(pinned: &[PinnedFile]) -> Result<Component> {
    let mut objects = BTreeMap::new();
    for object in pinned.iter().flat_map(|file| &file.changed) {
        if let Some(first) = objects.insert(target(object), object) {
            let ChangedObject {
                kind,
                name,
                location,
                ..
            } = object;
            let message = format!(
                "{kind} {name} is also at {}, and a patch would hit both",
                first.location
            );
            let help = "pass the output of `kustomize build`, not a base and its overlays";
            return Err(Finding::error(Code::InvalidInput, message)
                .at(location.clone())
                .help(help)
                .into());
        }
    }
    let patch = |(target, object)| Patch {
        target,
        patch: operations(object),
    };
    Ok(Component {
        api_version: "kustomize.config.k8s.io/v1alpha1",
        kind: "Component",
        patches: objects.into_iter().map(patch).collect(),
    })
}

fn target(object: &ChangedObject) -> Target {
    let exactly = |text: &str| {
        if text.is_empty() {
            "^$".into()
        } else {
            regex::escape(text).replace("\\-", "-")
        }
    };
    Target {
        // To kustomize, an object with no namespace is in `default`, wherever it ends up.
        namespace: exactly(object.namespace.as_deref().unwrap_or("default")),
        kind: exactly(&object.kind),
        name: exactly(&object.name),
        group: exactly(&object.group),
    }
}

/// Each `test` stops the build once the image has changed underneath, where a bare `replace` would
/// quietly deploy the old one.
fn operations(object: &ChangedObject) -> Literal {
    let operations = object.fields.iter().flat_map(|field| {
        [("test", &field.old), ("replace", &field.new)]
            .map(|(op, value)| json!({"op": op, "path": field.pointer, "value": value}))
    });
    // As JSON, because kustomize trims a patch, which would cut the end off a YAML block scalar.
    let lines: Vec<_> = operations
        .map(|operation| format!("  {operation}"))
        .collect();
    Literal(format!("[\n{}\n]", lines.join(",\n")))
}
