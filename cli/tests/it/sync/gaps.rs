//! What `sync` says of the things that it cannot see, and which approvals it keeps for them.

use super::unseen::{accept, application, with_web};
use super::{Repo, deployment};

#[test]
fn a_sidecar_that_is_asked_for_in_configuration_is_a_warning() {
    let repo = with_web("");
    let object = |kind: &str, name: &str| {
        format!("apiVersion: {kind}\nmetadata: {{name: {name}, namespace: kube-system}}\n")
    };
    let labelling = |value: &str| {
        let policy = format!(
            "syncPolicy: {{managedNamespaceMetadata: {{labels: {{istio-injection: {value}}}}}}}"
        );
        application("web", "path: apps/web").replace("spec: {", &format!("spec: {{{policy}, "))
    };

    for text in [
        object("v1\nkind: ConfigMap", "istio-sidecar-injector-canary"),
        object("install.istio.io/v1alpha1\nkind: IstioOperator", "mesh"),
        labelling("enabled"),
    ] {
        repo.write("apps/mesh/all.yaml", text);
        repo.sync()
            .exits(0)
            .says("asks Istio to add a container")
            .says("`global.proxy.image`");
    }
    for text in [
        object("v1\nkind: ConfigMap", "istio"),
        labelling("disabled"),
    ] {
        repo.write("apps/mesh/all.yaml", text);
        repo.sync().exits(0).never_says("Istio");
    }
}
