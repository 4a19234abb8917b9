//! The commands of the guide to migrating, against a real API server.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::eventually;
use preclear_testkit::tools::{Set, root};
use serde_json::{Value, json};

use crate::manual::{Page, Shell, read};

/// Defines another tool's kind, with no schema, and waits until it is served.
pub(super) fn define(cluster: &Cluster, group: &str, kind: &str, plural: &str, scope: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let category = group
        .split('.')
        .next()
        .filter(|word| *word == "constraints");
    let names = json!({"kind": kind, "plural": plural, "categories": category.into_iter().collect::<Vec<_>>()});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
    });
    cluster.api.create(&definition).admitted();
    let list = format!("get {plural}");
    eventually(plural, || {
        (cluster.kubectl(root(), &list).code == Some(0)).then_some(())
    });
}

#[test]
fn what_kubectl_dumps_of_each_tool_imports() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    let shell = Shell::new().with_cluster(&cluster);
    for (group, kind, plural, scope) in [
        (
            "policy.sigstore.dev",
            "ClusterImagePolicy",
            "clusterimagepolicies",
            "Cluster",
        ),
        ("policy.sigstore.dev", "TrustRoot", "trustroots", "Cluster"),
        ("kyverno.io", "ClusterPolicy", "clusterpolicies", "Cluster"),
        ("kyverno.io", "Policy", "policies", "Namespaced"),
        (
            "policies.kyverno.io",
            "ImageValidatingPolicy",
            "imagevalidatingpolicies",
            "Cluster",
        ),
        (
            "policies.kyverno.io",
            "ValidatingPolicy",
            "validatingpolicies",
            "Cluster",
        ),
        (
            "kyverno.io",
            "PolicyException",
            "policyexceptions",
            "Namespaced",
        ),
        (
            "templates.gatekeeper.sh",
            "ConstraintTemplate",
            "constrainttemplates",
            "Cluster",
        ),
        (
            "policies.kubewarden.io",
            "AdmissionPolicyGroup",
            "admissionpolicygroups",
            "Namespaced",
        ),
        (
            "policies.kubewarden.io",
            "ClusterAdmissionPolicyGroup",
            "clusteradmissionpolicygroups",
            "Cluster",
        ),
        (
            "constraints.gatekeeper.sh",
            "K8sDisallowedTags",
            "k8sdisallowedtags",
            "Cluster",
        ),
        (
            "policies.kubewarden.io",
            "ClusterAdmissionPolicy",
            "clusteradmissionpolicies",
            "Cluster",
        ),
        (
            "policies.kubewarden.io",
            "AdmissionPolicy",
            "admissionpolicies",
            "Namespaced",
        ),
    ] {
        define(&cluster, group, kind, plural, scope);
    }
    shell
        .project
        .write("installed.yaml", include_str!("other-tools.yaml"));
    shell.run("kubectl apply -f installed.yaml").exits(0);
    let mut page = Page::new(&shell, ".", &read("docs/guides/migrating.md"));
    for text in [
        "mkdir",
        "sigstore",
        "kyverno",
        "gatekeeper",
        "kubewarden",
        "admission.yaml",
        "preclear import",
    ] {
        page.step(text).exits(0);
    }

    let verdict = |image: &str| -> Value {
        shell
            .project
            .write("pod.json", pod("shop", &[image]).to_string());
        let check = "preclear check pod.json --namespace-labels signed=yes --format json";
        shell.run(check).json()["results"][0].clone()
    };
    let digest = format!("sha256:{}", "a".repeat(64));
    assert_eq!(
        verdict(&format!("ghcr.io/acme/web:v1@{digest}"))["verdict"],
        "admit"
    );
    assert!(
        shell
            .project
            .read("preclear.yaml")
            .contains("exclude: [sandbox]")
    );
    let refused = verdict("quay.io/other/web:dev");
    assert_eq!(
        refused["messages"].as_array().unwrap().len(),
        6,
        "{refused}"
    );
}
