//! The guides to pinning, verifying and migrating.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::eventually;
use preclear_testkit::tools::{Set, root, tool};
use serde_json::{Value, json};

use super::{PINNED, first_release, manifest};
use crate::manual::{Page, Shell, blocks, read};

#[test]
fn each_way_to_pin_works_as_printed() {
    let Some(shell) = Shell::new().with(Set::Current, "kustomize") else { return };
    let Some(mut shell) = shell.with(Set::Current, "helm") else { return };
    let Some(helm_3) = tool(Set::Oldest, "helm") else { return };
    shell.export("CHECKOUT", root());
    shell.export("HELM_3", helm_3);
    first_release(&shell);
    let project = &shell.project;
    shell.run(r#"cp -R "$CHECKOUT"/{integrations,examples/helm/chart} ."#).exits(0);
    for name in ["manifests/web.json", "overlays/prod/web.json"] {
        project.write(name, manifest("v1"));
    }
    project.write("overlays/prod/kustomization.yaml", "resources: [web.json]\n");
    let guide = read("docs/pinning.md").replace("# Helm 3\nhelm", "\"$HELM_3\"");
    let mut page = Page::new(&shell, ".", &guide);

    page.step("--write").exits(0).says(PINNED);
    assert!(project.read("manifests/web.json").contains(PINNED));

    page.step("--kustomize").exits(0);
    let snippets = blocks(&guide, "yaml");
    project.write("deploy/kustomization.yaml", &snippets[1]);
    shell.run("kustomize build deploy").exits(0).says(PINNED);

    project.write("pin.yaml", read("integrations/kustomize/pin.yaml"));
    project.write("kustomization.yaml", "resources: [overlays/prod]\ntransformers: [pin.yaml]\n");
    page.step("--enable-exec").exits(0).says(PINNED);

    assert_eq!(page.step("helm").exits(0).stdout.matches(PINNED).count(), 2);

    page.step("--mutate").exits(0);
    assert!(project.read("cluster/policy/preclear-production.pin-1-of-1.yaml").contains("'v1':"));
}

#[test]
fn each_way_to_verify_works_as_printed() {
    let mut shell = Shell::new();
    shell.export("COSIGN_PASSWORD", "");
    let release = first_release(&shell);
    shell.run("cp keys/gate.key cosign.key; rm preclear.lock*").exits(0);
    shell.registry.push_signed("acme/web", "v2", &release, Format::Bundle);
    let mut page = Page::new(&shell, ".", &read("docs/verifying.md"));

    page.step("approve").exits(0).says("ghcr.io/acme/web:v2");
    page.step("--layout").exits(0);
}

/// Defines another tool's kind, with no schema, and waits until it is served.
fn define(cluster: &Cluster, group: &str, kind: &str, plural: &str, scope: &str) {
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let version = json!({"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let category = group.split('.').next().filter(|it| *it == "constraints");
    let names = json!({"kind": kind, "plural": plural, "categories": Vec::from_iter(category)});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": names, "versions": [version]},
    });
    cluster.api.create(&definition).admitted();
    let list = format!("get {plural}");
    eventually(plural, || (cluster.kubectl(root(), &list).code == Some(0)).then_some(()));
}

#[test]
fn what_kubectl_dumps_of_each_tool_imports() {
    let Some(cluster) = Cluster::start(Set::Current) else { return };
    let shell = Shell::new().with_cluster(&cluster);
    for (group, kind, plural, scope) in [
        ("policy.sigstore.dev", "ClusterImagePolicy", "clusterimagepolicies", "Cluster"),
        ("policy.sigstore.dev", "TrustRoot", "trustroots", "Cluster"),
        ("kyverno.io", "ClusterPolicy", "clusterpolicies", "Cluster"),
        ("kyverno.io", "Policy", "policies", "Namespaced"),
        ("policies.kyverno.io", "ImageValidatingPolicy", "imagevalidatingpolicies", "Cluster"),
        ("constraints.gatekeeper.sh", "K8sDisallowedTags", "k8sdisallowedtags", "Cluster"),
        ("policies.kubewarden.io", "ClusterAdmissionPolicy", "clusteradmissionpolicies", "Cluster"),
        ("policies.kubewarden.io", "AdmissionPolicy", "admissionpolicies", "Namespaced"),
    ] {
        define(&cluster, group, kind, plural, scope);
    }
    shell.project.write("installed.yaml", include_str!("other-tools.yaml"));
    shell.run("kubectl apply -f installed.yaml").exits(0);
    let mut dumps = blocks(&read("docs/migrating.md"), "sh");
    let import = dumps.pop_front().unwrap();
    dumps.iter().for_each(|dump| drop(shell.run(dump).exits(0)));
    shell.run(&import).exits(0);

    let verdict = |image: &str| -> Value {
        shell.project.write("pod.json", pod("shop", &[image]).to_string());
        let check = "preclear check pod.json --namespace-labels signed=yes --format json";
        shell.run(check).json()["results"][0].clone()
    };
    let digest = format!("sha256:{}", "a".repeat(64));
    assert_eq!(verdict(&format!("ghcr.io/acme/web:v1@{digest}"))["verdict"], "admit");
    let refused = verdict("quay.io/other/web:dev");
    assert_eq!(refused["messages"].as_array().unwrap().len(), 4, "{refused}");
}
