//! How a cluster's admission policies differ from those that `compile` would write.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::policy::KUBE_SYSTEM;
use serde::Serialize;
use serde_json::Value;

use crate::names::POLICY_LABEL;
use crate::objects::GROUP;

/// What the API server fills in when a field is left out.
const DEFAULTS: [(&str, &str); 2] = [("matchPolicy", "Equivalent"), ("scope", "*")];

#[derive(Serialize)]
pub struct Drift {
    pub kind: String,
    pub name: String,
    pub state: State,
    /// Where a changed object differs.
    pub fields: Vec<String>,
    /// The namespaces of its own that GKE Autopilot has left out of the stored policy.
    #[serde(
        rename = "providerExclusions",
        skip_serializing_if = "BTreeSet::is_empty"
    )]
    pub provider_exclusions: BTreeSet<String>,
}

impl Drift {
    /// False when the only change is one that the provider makes, and that nobody can undo.
    pub fn is_failure(&self) -> bool {
        self.state != State::Changed || !self.fields.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Missing,
    Changed,
    Leftover,
}

/// Whether objects of this kind are admission policies or their bindings, whoever wrote them.
pub fn is_compared(group: &str, kind: &str) -> bool {
    group == GROUP && kind.contains("AdmissionPolicy")
}

pub fn between(wanted: &[Value], live: &[Value]) -> Vec<Drift> {
    let wanted: BTreeMap<_, _> = wanted.iter().map(|it| (key(it), it)).collect();
    let mut live: BTreeMap<_, _> = live.iter().map(|it| (key(it), it)).collect();
    let new_drift = |(kind, name): (&str, &str), state| Drift {
        kind: kind.into(),
        name: name.into(),
        state,
        fields: Vec::new(),
        provider_exclusions: BTreeSet::new(),
    };

    let mut all = Vec::new();
    for (&key, &wanted) in &wanted {
        let Some(live) = live.remove(&key) else {
            all.push(new_drift(key, State::Missing));
            continue;
        };
        let (mut wanted, mut live) = (wanted.clone(), live.clone());
        let mut drift = new_drift(key, State::Changed);
        drift.provider_exclusions = take_provider_exclusions(&mut wanted, &mut live);
        drift.fields = differences(&wanted, &live);
        if drift.is_failure() || !drift.provider_exclusions.is_empty() {
            all.push(drift);
        }
    }
    for ((kind, name), object) in live {
        // Somebody's own binding of one of our policies enforces it too.
        let bound = object["spec"]["policyName"].as_str().unwrap_or_default();
        let binds_ours = wanted.contains_key(&(kind.trim_end_matches("Binding"), bound));
        if binds_ours || object["metadata"]["labels"][POLICY_LABEL].is_string() {
            all.push(new_drift((kind, name), State::Leftover));
        }
    }
    all
}

/// Whether a cluster's object says what the wanted one does.
pub fn is_stored(wanted: &Value, live: &Value) -> bool {
    let (mut wanted, mut live) = (wanted.clone(), live.clone());
    take_provider_exclusions(&mut wanted, &mut live);
    differences(&wanted, &live).is_empty()
}

fn key(object: &Value) -> (&str, &str) {
    [&object["kind"], &object["metadata"]["name"]]
        .map(|it| it.as_str().unwrap_or_default())
        .into()
}

/// If the two differ in the namespaces that they leave out only by those that GKE Autopilot adds,
/// this takes the exclusions out of both, and gives the added ones.
fn take_provider_exclusions(wanted: &mut Value, live: &mut Value) -> BTreeSet<String> {
    const REQUIREMENTS: &str = "/spec/matchConstraints/namespaceSelector/matchExpressions";
    let is_exclusion = |requirement: &Value| {
        requirement["key"] == "kubernetes.io/metadata.name" && requirement["operator"] == "NotIn"
    };
    let excluded = |object: &Value| {
        let mut names = BTreeSet::new();
        for requirement in items(object.pointer(REQUIREMENTS)).filter(|it| is_exclusion(it)) {
            let values = items(requirement.get("values")).filter_map(Value::as_str);
            names.extend(values.map(String::from));
        }
        names
    };
    let (ours, theirs) = (excluded(wanted), excluded(live));
    let added = &theirs - &ours;

    // kube-system alone is somebody's edit: Autopilot always adds namespaces of its own too.
    let is_gke = |name: &String| name.starts_with("gke-");
    let is_autopilot =
        theirs.iter().any(is_gke) && added.iter().all(|name| is_gke(name) || name == KUBE_SYSTEM);
    if !is_autopilot || !ours.is_subset(&theirs) {
        return BTreeSet::new();
    }
    for object in [wanted, live] {
        if let Some(requirements) = object
            .pointer_mut(REQUIREMENTS)
            .and_then(Value::as_array_mut)
        {
            requirements.retain(|requirement| !is_exclusion(requirement));
        }
    }
    added
}

fn items(list: Option<&Value>) -> impl Iterator<Item = &Value> {
    list.and_then(Value::as_array).into_iter().flatten()
}

/// The whole spec counts, since one added selector can switch a policy off. Of the metadata only
/// our labels do: GitOps tools add their own.
fn differences(wanted: &Value, live: &Value) -> Vec<String> {
    let keys = |map: &Value| -> BTreeSet<String> {
        let fields = map.as_object().into_iter().flatten();
        fields.map(|(key, _)| key.clone()).collect()
    };
    let mut found = Vec::new();
    let [ours, theirs] = [wanted, live].map(|it| &it["metadata"]["labels"]);
    for key in keys(ours).iter().filter(|key| ours[key] != theirs[key]) {
        found.push(format!("label {key}"));
    }
    let [ours, theirs] = [wanted, live].map(|it| without_defaults(&it["spec"]));
    for key in keys(&ours).union(&keys(&theirs)) {
        if ours[key] != theirs[key] {
            found.push(format!("spec.{key}"));
        }
    }
    found
}

fn without_defaults(value: &Value) -> Value {
    let says_something = |(key, value): &(&String, Value)| match value {
        Value::Null => false,
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::String(text) => !DEFAULTS.contains(&(key, text)),
        _ => true,
    };
    match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| (key, without_defaults(it)))
            .filter(says_something)
            .collect(),
        Value::Array(items) => items.iter().map(without_defaults).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// A policy with a requirement for each list of namespaces to leave out.
    fn leaving_out(lists: &[&[&str]]) -> Value {
        let requirement = |names| json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": names});
        let selector =
            json!({"matchExpressions": lists.iter().map(requirement).collect::<Vec<_>>()});
        json!({"kind": "K", "metadata": {"name": "n"}, "spec": {"matchConstraints": {"namespaceSelector": selector}}})
    }

    #[test]
    fn only_the_exclusions_that_autopilot_adds_are_no_failure() {
        let autopilot: &[&str] = &["kube-system", "gke-gmp-system", "gke-managed-cim"];
        for (ours, stored, is_failure) in [
            (
                &[&["kube-system"][..]][..],
                &[&["kube-system"], autopilot][..],
                false,
            ),
            (&[], &[autopilot], false),
            (&[&["kube-system"]], &[autopilot, &["shop"]], true),
            (&[&["kube-system", "sandbox"]], &[autopilot], true),
            (&[], &[&["kube-system"]], true),
        ] {
            let drift = between(&[leaving_out(ours)], &[leaving_out(stored)]);
            assert_eq!(drift[0].is_failure(), is_failure, "{ours:?} {stored:?}");
            assert_eq!(
                drift[0].provider_exclusions.contains("gke-managed-cim"),
                !is_failure
            );
        }
    }
}
