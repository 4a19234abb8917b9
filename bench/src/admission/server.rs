//! An API server with a namespace for each variant: a policy of ours, or a baseline.

use std::path::Path;

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use super::requests;
use crate::site::{Site, image};

pub(super) const SERVER_SIDE: &str = "--server-side";

/// A compiled policy for the namespace of the same name.
pub(super) struct Ours {
    pub namespace: &'static str,
    pub shards: usize,
    flag: &'static str,
    site: Site,
}

impl Ours {
    /// It has 50 rules, and as few shards as fit.
    pub(super) fn compile(
        binary: &Path,
        namespace: &'static str,
        approvals: usize,
        flag: &'static str,
    ) -> Self {
        let site = Site::new(binary, namespace, 50, approvals);
        Self {
            namespace,
            shards: site.compile(flag),
            flag,
            site,
        }
    }

    pub(super) fn apply(&self, cluster: &Cluster) {
        cluster
            .kubectl(self.site.root(), &format!("apply {} -k out", self.flag))
            .exits(0);
    }

    /// Until a shard is in force, an unapproved digest in its range is admitted.
    pub(super) fn wait_in_force(&self, cluster: &Cluster) {
        for n in 0..200 {
            let unapproved = pod(self.namespace, &[image(1_000_000 + n)]);
            cluster.api.until_refused(&unapproved, "is not approved");
        }
    }
}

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
