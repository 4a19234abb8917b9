//! The requests that `apply` makes. Those that change our objects fail if another write came first.

use std::collections::BTreeMap;

use preclear_compiler::drift;
use preclear_compiler::stored::policy_of;
use serde_json::{Value, json};

use super::switch::WARNS_BECAUSE;
use crate::Result;
use crate::cluster::kubectl::{Cluster, MUTATING, VALIDATING};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// No object has this version, so a server-side apply that names it can only create.
const NO_VERSION: &str = "1";

/// Every admission policy and binding of a cluster as it was read, whoever wrote it.
pub(super) struct Snapshot(BTreeMap<String, Value>);

impl Snapshot {
    pub(super) fn objects(&self) -> impl Iterator<Item = &Value> {
        self.0.values()
    }

    /// Whether it has an object that says what this one does.
    pub(super) fn has(&self, wanted: &Value) -> bool {
        self.0.get(&id(wanted)).is_some_and(|live| {
            let mut annotations = fields(&wanted["metadata"]["annotations"]);
            drift::is_stored(wanted, live)
                && annotations.all(|(key, value)| live["metadata"]["annotations"][key] == *value)
        })
    }

    /// Whether none of Preclear's objects was written between the two.
    pub(super) fn has_versions_of(&self, other: &Self) -> bool {
        self.versions().eq(other.versions())
    }

    fn versions(&self) -> impl Iterator<Item = (&String, &Value)> {
        let ours = self
            .0
            .iter()
            .filter(|(_, object)| policy_of(object).is_some());
        ours.map(|(id, object)| (id, &object["metadata"]["resourceVersion"]))
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Method {
    ServerSideApply,
    /// Server-side apply would keep the variables and selectors that another manager owns, and would
    /// copy the version into the annotation of client-side apply, which fails on that ever after.
    Replace,
}

impl Cluster {
    pub(super) fn snapshot(&self, serves_mutation: bool) -> Result<Snapshot> {
        let kinds = if serves_mutation {
            format!("{VALIDATING},{MUTATING}")
        } else {
            VALIDATING.into()
        };
        let arguments = ["get", &kinds, "--output=json", "--show-managed-fields"];
        let printed = self.run(&arguments, &Value::Null)?.stdout;
        let mut list: Value = serde_json::from_slice(&printed).unwrap_or_default();
        match list.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => Ok(Snapshot(
                items.into_iter().map(|it| (id(&it), it)).collect(),
            )),
            // An answer that is cut off must not read as a cluster with no revocation.
            _ => Err(self.failed("kubectl printed no list of objects")),
        }
    }

    /// Writes these in order, each only if it is still as the snapshot has it.
    pub(super) fn write(&self, objects: &[Value], snapshot: &Snapshot) -> Result<()> {
        let writes: Vec<_> = objects
            .iter()
            .map(|object| conditional(object, snapshot.0.get(&id(object))))
            .collect();
        for alike in writes.chunk_by(|(one, _), (next, _)| one == next) {
            let verb: &[_] = match alike[0].0 {
                Method::ServerSideApply => &["apply", "--server-side", "--force-conflicts"],
                Method::Replace => &["replace"],
            };
            let arguments = [verb, &["--filename=-", "--validate=false"]].concat();
            self.run(&arguments, &list(alike.iter().map(|(_, object)| object)))?;
        }
        Ok(())
    }

    /// kubectl sends a condition with a deletion only in its raw form.
    pub(super) fn delete_if_unchanged(&self, object: &Value) -> Result<()> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let metadata = &object["metadata"];
        let resource =
            format!("{}s", text(&object["kind"]).to_lowercase()).replace("policys", "policies");
        let path = format!(
            "--raw=/apis/{}/{resource}/{}",
            text(&object["apiVersion"]),
            text(&metadata["name"])
        );
        let preconditions =
            json!({"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]});
        self.run(
            &["delete", &path, "--filename=-"],
            &json!({"preconditions": preconditions}),
        )?;
        Ok(())
    }

    /// Gives the time at which the API server created them.
    pub(super) fn create(&self, objects: &Value) -> Result<Option<jiff::Timestamp>> {
        let time = "--output=jsonpath={.metadata.creationTimestamp} ";
        let ran = self.run(
            &["create", "--filename=-", "--validate=false", time],
            objects,
        )?;
        let printed = String::from_utf8_lossy(&ran.stdout);
        Ok(printed
            .split_whitespace()
            .next()
            .and_then(|time| time.parse().ok()))
    }

    /// The object that the API server would store, and its warnings.
    pub(super) fn dry_run(&self, object: &Value) -> Result<String> {
        let create = ["create", "--filename=-", "--validate=false"];
        let arguments = [&create[..], &["--dry-run=server", "--output=json"]].concat();
        let ran = self.run(&arguments, object)?;
        Ok(String::from_utf8_lossy(&[ran.stdout, ran.stderr].concat()).into())
    }

    /// For markers, which only one run ever writes.
    pub(super) fn delete<'a>(&self, objects: impl IntoIterator<Item = &'a Value>) -> Result<()> {
        let items: Vec<_> = objects.into_iter().collect();
        if !items.is_empty() {
            let arguments = ["delete", "-f-", "--ignore-not-found", "--wait=false"];
            self.run(&arguments, &list(items))?;
        }
        Ok(())
    }
}

/// An object as it is sent, so that it replaces exactly the one that was read.
fn conditional(wanted: &Value, live: Option<&Value>) -> (Method, Value) {
    let mut object = wanted.clone();
    let Some(live) = live.map(|live| &live["metadata"]) else {
        object["metadata"]["resourceVersion"] = NO_VERSION.into();
        return (Method::ServerSideApply, object);
    };
    let metadata = &mut object["metadata"];
    metadata["resourceVersion"] = live["resourceVersion"].clone();
    metadata["uid"] = live["uid"].clone();

    let managers = live["managedFields"].as_array().into_iter().flatten();
    let mut managers = managers
        .filter(|manager| manager["subresource"].is_null())
        .peekable();
    let is_ours_alone = managers.peek().is_some()
        && managers.all(|it| it["manager"] == "kubectl" && it["operation"] == "Apply");
    if is_ours_alone && live["annotations"][LAST_APPLIED].is_null() {
        return (Method::ServerSideApply, object);
    }
    // A GitOps tool knows its objects by these.
    for map in ["labels", "annotations"] {
        for (key, value) in fields(&live[map]) {
            if key != LAST_APPLIED && key != WARNS_BECAUSE && metadata[map][key].is_null() {
                metadata[map][key] = value.clone();
            }
        }
    }
    (Method::Replace, object)
}

fn fields(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

fn list<'a>(items: impl IntoIterator<Item = &'a Value>) -> Value {
    let items: Vec<_> = items.into_iter().collect();
    json!({"apiVersion": "v1", "kind": "List", "items": items})
}

/// `Kind/name`.
pub(super) fn id(object: &Value) -> String {
    [&object["kind"], &object["metadata"]["name"]]
        .map(|part| part.as_str().unwrap_or_default())
        .join("/")
}

pub(super) fn is_binding(object: &Value) -> bool {
    object["spec"]["policyName"].is_string()
}

pub(super) fn is_mutating(object: &Value) -> bool {
    object["kind"]
        .as_str()
        .is_some_and(|kind| kind.starts_with("Mutating"))
}
