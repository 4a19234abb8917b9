//! Reads the Kubernetes objects of a file, one document at a time.

use std::ops::Range;
use std::sync::Arc;

use preclear_model::yaml::{self, Found, Node};
use preclear_model::{Finding, Source};
use regex::regex;

use crate::Object;

/// The remedy for an unrendered Helm chart.
pub const RENDER_CHART: &str =
    "render it first, with `helm template`, and pass the result as a file or as `-`";

pub(crate) const DUMP_AGAIN: &str =
    "write it again with `kubectl get`, and check that kubectl succeeds";

/// Files of these groups configure tools, and often lie among manifests.
const NEVER_APPLIED: [&str; 2] = ["kustomize.config.k8s.io/", "preclear.dev/"];

/// The objects that kubectl would send, with lists unwrapped. Documents that are no Kubernetes
/// object, such as a chart's values or a kustomization, are passed over.
pub fn objects(source: &Arc<Source>) -> impl Iterator<Item = Result<Object, Finding>> {
    documents(source, None)
}

/// The objects of a text that was cut out of the `items` of a `List`.
pub(crate) fn list_items(source: &Arc<Source>) -> impl Iterator<Item = Result<Object, Finding>> {
    documents(source, Some(("v1", "List")))
}

fn documents<'a>(
    source: &'a Arc<Source>,
    list: Option<(&'a str, &'a str)>,
) -> impl Iterator<Item = Result<Object, Finding>> {
    yaml::manifests(source)
        .enumerate()
        .flat_map(move |(index, document)| {
            let mut objects = Vec::new();
            match document {
                Ok(node) => collect(index, Found::root(node), list, &mut objects),
                Err(finding) => objects.push(Err(explain_template(source, finding))),
            }
            objects
        })
}

/// `list` is the apiVersion and kind of the list that holds `found`.
fn collect(
    document: usize,
    found: Found,
    list: Option<(&str, &str)>,
    objects: &mut Vec<Result<Object, Finding>>,
) {
    let (api_version, kind) = match (type_of(&found.node), list) {
        ((Some(api_version), Some(kind)), _) => (api_version, kind),
        // The API server leaves the type off the items of a typed list, such as a PodList.
        ((None, None), Some((api_version, list))) if list != "List" && is_mapping(&found) => {
            (api_version, list.strip_suffix("List").unwrap_or(list))
        }
        _ => return objects.extend(untyped(&found.node, list.is_some()).map(Err)),
    };
    if NEVER_APPLIED.iter().any(|it| api_version.starts_with(it)) {
        return;
    }
    // kubectl unwraps whatever has `items`, whatever its kind. Other tools go by the kind.
    let is_list = kind.ends_with("List") && found.node.get("items").is_some();
    if !is_list {
        objects.push(Object::new(document, found.clone(), api_version, kind));
    }
    let next_page = found.node.at("metadata.continue").and_then(Node::text);
    if is_list && !next_page.unwrap_or_default().is_empty() {
        let error = Finding::invalid(format!("this {kind} is only one page of a longer list"));
        objects.push(Err(error.at(found.node.location()).help(DUMP_AGAIN)));
    }
    let Some(items) = found.get("items") else {
        return;
    };
    if is_list && items.node.items().is_none() {
        let what = items.node.describe();
        let message = format!("the items of a {kind} must be a list, not {what}");
        objects.push(Err(Finding::invalid(message).at(items.node.location())));
    }
    for item in items.items().filter(|item| is_list || is_mapping(item)) {
        collect(document, item, Some((api_version, kind)), objects);
    }
}

fn is_mapping(found: &Found) -> bool {
    found.node.entries().is_some()
}

fn type_of(node: &Node) -> (Option<&str>, Option<&str>) {
    let field = |key| node.get(key)?.as_str().filter(|text| !text.is_empty());
    (field("apiVersion"), field("kind"))
}

/// An error for a value that was meant as an object, so that a typing slip cannot hide a workload.
fn untyped(node: &Node, in_list: bool) -> Option<Finding> {
    let (_, kind) = type_of(node);
    let has_body = node.get("metadata").is_some() && node.get("spec").is_some();
    let is_typed = |item| matches!(type_of(item), (Some(_), Some(_)));
    let finding = if node.items().is_some_and(|items| items.iter().any(is_typed)) {
        Finding::invalid("kubectl cannot read a bare list of objects")
            .help("make them the `items` of a `kind: List`, or separate documents")
    } else if is_cut_off_list(node) {
        let file = node.location();
        let message = format!("{} is cut off: this list has no `kind`", file.file());
        Finding::invalid(message).help(DUMP_AGAIN)
    } else if in_list && !node.is_null() || has_body && has_a_type_in_any_case(node) {
        match kind {
            None => Finding::invalid("this object has no `kind`"),
            Some(_) => Finding::invalid("this object has no `apiVersion`"),
        }
    } else {
        return None;
    };
    Some(finding.at(node.location()))
}

/// kubectl prints `apiVersion`, `items` and then `kind`, so YAML that ends early is still YAML.
fn is_cut_off_list(node: &Node) -> bool {
    let keys = node.entries().unwrap_or_default().len();
    let is_core = type_of(node).0 == Some("v1");
    let is_object =
        |item: &Node| type_of(item).0.is_some() || is_core && item.get("metadata").is_some();
    match node.get("items") {
        _ if type_of(node).1.is_some() => false,
        // It ends before the first item, or at its very start.
        None => is_core && keys == 1,
        Some(_) if is_core && keys == 2 => true,
        Some(items) => items.items().unwrap_or_default().iter().any(is_object),
    }
}

fn has_a_type_in_any_case(node: &Node) -> bool {
    node.entries().unwrap_or_default().iter().any(|(key, _)| {
        let key = key.text().unwrap_or_default().to_ascii_lowercase();
        key == "apiversion" || key == "kind"
    })
}

/// Says so when the reason that a file is not YAML is that it is a template.
fn explain_template(source: &Arc<Source>, finding: Finding) -> Finding {
    let text = source.text();
    if let Some(action) = helm_action(text) {
        return Finding::invalid("this is an unrendered Helm template, not a manifest")
            .at(source.at(action))
            .help(RENDER_CHART);
    }
    let location = finding.location.as_ref();
    let line = location.and_then(|at| line_around(text, at.span().start));
    if line.is_some_and(|line| line.contains("{{") || line.contains("{%")) {
        let message = format!("this line has a template placeholder ({})", finding.message);
        return Finding { message, ..finding }.help("render the template first");
    }
    finding
}

fn line_around(text: &str, offset: usize) -> Option<&str> {
    let before = text.get(..offset)?;
    let start = before.rfind('\n').map_or(0, |line_end| line_end + 1);
    text[start..].lines().next()
}

/// The start of the first `{{ … }}` that only Helm would fill in.
pub(crate) fn helm_action(text: &str) -> Option<Range<usize>> {
    let action =
        regex!(r#"\{\{[^}\n]*(\.(Values|Release|Chart|Capabilities)\.|(include|define) ")"#);
    Some(action.find(text)?.range())
}
