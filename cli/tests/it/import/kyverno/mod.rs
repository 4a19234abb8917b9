//! Imported policies against the real Kyverno CLI, on the same Pods.

mod contents;
mod evidence;
mod names;
mod variants;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use preclear_testkit::registry::Registry;
use serde_json::{Value, json};

use crate::project::Project;

/// The pairs of policy and Pod, by name, that a tool refuses.
type Refusals = BTreeSet<(String, String)>;

fn pod(name: &str, namespace: &str, spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}, "spec": spec})
}

fn containers(prefix: &str, images: &[&str]) -> Value {
    let each = images.iter().enumerate();
    each.map(|(index, image)| json!({"name": format!("{prefix}{index}"), "image": image}))
        .collect()
}

fn stream<'a>(documents: impl IntoIterator<Item = &'a Value>) -> String {
    documents
        .into_iter()
        .map(|document| format!("---\n{document}\n"))
        .collect()
}

/// A ClusterPolicy with one rule for Pods, which has these fields.
fn cluster_policy(name: &str, mut rule: Value) -> Value {
    rule["name"] = name.into();
    if rule["match"].is_null() {
        rule["match"] = json!({"any": [{"resources": {"kinds": ["Pod"]}}]});
    }
    // Without the copies of each rule for workloads, Kyverno starts in half the time.
    let metadata = json!({"name": name, "annotations": {"pod-policies.kyverno.io/autogen-controllers": "none"}});
    let spec = json!({"validationFailureAction": "Enforce", "background": false, "rules": [rule]});
    json!({"apiVersion": "kyverno.io/v1", "kind": "ClusterPolicy", "metadata": metadata, "spec": spec})
}

/// A sample, enforced, and with it and its rules named after its file.
fn sample(file: &Path) -> Value {
    let text = std::fs::read_to_string(file)
        .unwrap()
        .replace("Audit", "Enforce")
        .replace("[Enforce]", "[Deny]");
    let mut policy = crate::project::documents(&text).remove(0);
    let name = file.file_stem().unwrap().to_str().unwrap();
    policy["metadata"] = json!({"name": name});
    let rules = policy["spec"]
        .get_mut("rules")
        .and_then(Value::as_array_mut);
    for (index, rule) in rules.into_iter().flatten().enumerate() {
        rule["name"] = format!("{name}-{index}").into();
    }
    policy
}

fn is_refusal(result: &Value) -> bool {
    // Policies share one annotation of verified images, so this repeats another policy's refusal.
    let is_echo = result["message"]
        .as_str()
        .is_some_and(|text| text.starts_with("unverified image"));
    // `--audit-warn` takes every policy in CEL for an audit, and those here all deny.
    let is_cel = result["source"] != "kyverno";
    !is_echo
        && (result["result"] == "fail"
            || result["result"] == "error"
            || (is_cel && result["result"] == "warn"))
}

/// What Kyverno refuses of `pods.yaml` under the policies in `old/`.
fn refused_by_kyverno(kyverno: &Path, project: &Project, more: &[&str]) -> Refusals {
    // Nothing here needs more than loopback, which Go reaches without a proxy.
    let proxy = Registry::start();
    let mut command = Command::new(kyverno);
    command.env_clear().env("HOME", project.root());
    command
        .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, format!("http://{}", proxy.host()))));
    command.args([
        "apply",
        "old",
        "--resource",
        "pods.yaml",
        "--audit-warn",
        "--continue-on-fail",
    ]);
    let run = project.here(
        command
            .args(["--policy-report", "--output-format", "json"])
            .args(more),
    );
    assert!(
        proxy.take_requests().is_empty(),
        "Kyverno looked for another host"
    );

    let report = run.stdout.lines().find(|line| line.starts_with('{'));
    let report: Value =
        serde_json::from_str(report.unwrap_or_else(|| panic!("{}", run.all()))).unwrap();
    let results = report["results"].as_array().unwrap().iter();
    let refused = results.filter(|result| is_refusal(result));
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    refused
        .map(|result| {
            (
                text(&result["policy"]),
                text(&result["resources"][0]["name"]),
            )
        })
        .collect()
}
