//! An API server with a namespace for each variant: a policy of ours, or a baseline.

use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use super::requests;

/// Each namespace gets the Pod and the Deployment that requests update.
pub(super) fn start(set: Set, namespaces: &[&str]) -> Cluster {
    let cluster = Cluster::start(set).expect("the tools of scripts/install-tools");
    for namespace in namespaces {
        cluster.api.namespace(namespace, json!({}));
        requests::store(&cluster.api, namespace);
    }
    cluster
}

pub(super) fn add_policy_that_says_true(cluster: &Cluster, namespace: &str) {
    let constraints = json!({"resourceRules": rules(), "namespaceSelector": selector(namespace)});
    let policy = json!({"matchConstraints": constraints, "validations": [{"expression": "true"}]});
    let binding = json!({"policyName": namespace, "validationActions": ["Deny"]});
    create(
        cluster,
        "ValidatingAdmissionPolicy",
        namespace,
        "spec",
        policy,
    );
    create(
        cluster,
        "ValidatingAdmissionPolicyBinding",
        namespace,
        "spec",
        binding,
    );
}

/// `kind` is `Validating` or `Mutating`.
pub(super) fn add_webhook(cluster: &Cluster, namespace: &str, kind: &str, client_config: &Value) {
    let webhooks = json!([{
        "name": "nothing.example.com",
        "clientConfig": client_config,
        "rules": rules(),
        "namespaceSelector": selector(namespace),
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }]);
    create(
        cluster,
        &format!("{kind}WebhookConfiguration"),
        namespace,
        "webhooks",
        webhooks,
    );
}

fn create(cluster: &Cluster, kind: &str, name: &str, field: &str, value: Value) {
    let version = "admissionregistration.k8s.io/v1";
    let object =
        json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, field: value});
    cluster.api.create(&object).admitted();
}

fn rules() -> Value {
    let rule = |group, resource| json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"], "resources": [resource]});
    json!([rule("", "pods"), rule("apps", "deployments")])
}

fn selector(namespace: &str) -> Value {
    json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}})
}
