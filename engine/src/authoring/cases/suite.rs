//! Reads an `ImagePolicyTest`: the cases, and the approvals that they take for granted.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use preclear_compiler::offline;
use preclear_model::image::Reference;
use preclear_model::policy::{Labels, Mode, Verdict};
use preclear_model::shape::{ApiVersion, Place, Reader, not_one_of};
use preclear_model::time::parse_time;
use preclear_model::workload::{self, KINDS, POD};
use preclear_model::yaml::Node;
use preclear_model::{Finding, Location, Source};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::placeholders::Placeholder;

pub(super) struct Suite {
    /// Empty when it names none.
    pub policies: Vec<(String, Location)>,
    /// The mode to judge in, in place of each policy's own.
    pub mode: Option<Mode>,
    pub placeholders: Vec<Placeholder>,
    /// Each has a digest.
    pub approved: Vec<Reference>,
    pub cases: Vec<Case>,
}

pub(super) struct Case {
    pub name: String,
    pub location: Location,
    /// A built-in workload with at least one image.
    pub object: Value,
    pub old_object: Option<Value>,
    pub namespace: String,
    pub namespace_labels: Labels,
    /// The API server's clock, if the case sets it.
    pub time: Option<Timestamp>,
    pub expect: Verdict,
    pub message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RawSuite {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(default)]
    policies: Vec<String>,
    mode: Option<Mode>,
    #[serde(default)]
    placeholders: BTreeMap<String, String>,
    #[serde(default)]
    approved: Vec<String>,
    cases: Vec<RawCase>,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    ImagePolicyTest,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct RawCase {
    name: Option<String>,
    image: Option<String>,
    kind: Option<String>,
    object: Option<Value>,
    old_object: Option<Value>,
    namespace: Option<String>,
    #[serde(default)]
    namespace_labels: Labels,
    time: Option<String>,
    expect: Verdict,
    message: Option<String>,
}

impl Suite {
    pub(super) fn read(source: &Arc<Source>, document: &Node) -> Result<Self, Vec<Finding>> {
        Reader::new(source, document).read(|raw: RawSuite, at| {
            if raw.cases.is_empty() {
                at.field("cases")
                    .error(Finding::invalid("there are no cases here"));
            }
            let policies = at.field("policies");
            let approved = at.field("approved");
            let cases = at.field("cases");
            let placeholder = |(prefix, rule): (String, String)| Placeholder {
                location: at.field("placeholders").field(&prefix).location(),
                prefix,
                rule,
            };
            Self {
                mode: raw.mode,
                placeholders: raw.placeholders.into_iter().map(placeholder).collect(),
                policies: policies
                    .items(raw.policies)
                    .map(|(name, at)| (name, at.location()))
                    .collect(),
                approved: approved
                    .items(raw.approved)
                    .filter_map(|(text, at)| at.check(approval(&text)))
                    .collect(),
                cases: cases
                    .items(raw.cases)
                    .filter_map(|(raw, at)| case(raw, &at))
                    .collect(),
            }
        })
    }
}

fn approval(text: &str) -> Result<Reference, Finding> {
    let malformed = |why| Finding::invalid(format!("this is not an image: {why}"));
    let image: Reference = text.parse().map_err(malformed)?;
    match image.digest() {
        Some(_) => Ok(image),
        None => Err(Finding::invalid("only a digest can be approved").help("write NAME@sha256:…")),
    }
}

fn case(raw: RawCase, at: &Place<'_>) -> Option<Case> {
    let time = raw
        .time
        .and_then(|time| at.field("time").check(parse_time(&time)));
    let object = match (&raw.image, raw.object, &raw.kind) {
        (Some(image), None, kind) => at.field("kind").check(running(image, kind.as_deref())),
        (None, Some(object), None) => at.field("object").check(judged(object)),
        (None, Some(_), Some(_)) => at.field("kind").check(Err(Finding::invalid(
            "`kind` goes with `image`: an object has its own",
        ))),
        _ => at.check(Err(Finding::invalid(
            "a case has either `image` or `object`",
        ))),
    }?;
    let old_object = raw
        .old_object
        .and_then(|old| at.field("oldObject").check(judged(old)));
    let refuse = |field, message| at.field(field).error(Finding::invalid(message));
    if let Some(old) = &old_object
        && old["kind"] != object["kind"]
    {
        refuse("oldObject", "an update cannot change an object's kind");
    }
    let own = object["metadata"]["namespace"].as_str();
    if own.is_some() && raw.namespace.is_some() && own != raw.namespace.as_deref() {
        refuse("namespace", "the object names another namespace");
    }
    if raw.message.as_ref().is_some_and(|it| it.trim().is_empty()) {
        refuse("message", "every message holds the empty text");
    }
    let unnamed = || {
        let images = offline::images(&object).into_iter().map(|(_, image)| image);
        images.collect::<Vec<_>>().join(", ")
    };
    Some(Case {
        name: raw.name.unwrap_or_else(unnamed),
        location: at.location(),
        namespace: raw.namespace.as_deref().or(own).unwrap_or("default").into(),
        namespace_labels: raw.namespace_labels,
        time,
        expect: raw.expect,
        message: raw.message,
        object,
        old_object,
    })
}

fn running(image: &str, kind: Option<&str>) -> Result<Value, Finding> {
    let kind = kind.unwrap_or(POD);
    workload::Kind::named(kind).ok_or_else(|| not_one_of("kind", kind, &kinds()))?;
    let app = workload::Place::Container("app".into());
    Ok(offline::workload(kind, &Labels::new(), [(app, image)]))
}

fn kinds() -> Vec<&'static str> {
    KINDS.iter().map(|kind| kind.name).collect()
}

/// Any other object is admitted whatever the policy says, so its case could never fail.
fn judged(object: Value) -> Result<Value, Finding> {
    if offline::pod_labels(&object).is_none() {
        let kinds = kinds().join(", ");
        let message = "admission policy does not judge this `apiVersion` and `kind`";
        let help =
            format!("give one of: {kinds}. For a custom resource, give the Pod that it makes");
        return Err(Finding::invalid(message).help(help));
    }
    if offline::images(&object).is_empty() {
        return Err(Finding::invalid(
            "this object has no container with a name and an image",
        ));
    }
    Ok(object)
}
