//! Charts of operators, which hand their own image on to the Pods that they make.

use super::charts::{AS_A_HOOK, TAG};
use super::gitops::helm_release;
use super::*;

#[test]
fn an_image_in_a_container_and_a_variable_takes_one_value_and_no_post_renderer() {
    let Some(checkout) = Checkout::new("sources: [release.yaml]") else {
        return;
    };
    let deployment = format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: operator}}
spec:
  template:
    spec:
      containers:
      - name: main
        image: '{TAG}'
        env: [{{name: OPERATOR_IMAGE_NAME, value: '{TAG}'}}]
"
    );
    checkout
        .chart("web", TAG)
        .write("web/templates/pod.yaml", &deployment)
        .write("release.yaml", &helm_release("web", "web", ""));

    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"; 2]);
    let written = checkout.read("release.yaml");
    assert!(written.contains("tag: v1@<web:v1>"), "{written}");
    assert!(!written.contains("postRenderers"), "{written}");
}

/// As Envoy Gateway's, which also names the image in its configuration.
#[test]
fn a_followed_value_is_raised_although_a_post_renderer_has_the_same_pin() {
    let Some(checkout) = Checkout::new("sources: [release.yaml]") else {
        return;
    };
    let hook = pod("hook", &format!("'{TAG}'")).replace("metadata:", AS_A_HOOK);
    checkout
        .chart("web", TAG)
        .write("web/templates/hook.yaml", &hook)
        .write("release.yaml", &helm_release("web", "web", ""));
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"; 2]);
    assert!(
        checkout
            .read("release.yaml")
            .contains("newTag: v1@<web:v1>")
    );

    checkout.assert_follows_the_chart_to_v3();
    let written = checkout.read("release.yaml");
    assert!(written.contains(" tag: v3@<web:v3>"), "{written}");
    assert!(!written.contains("<web:v2>"), "{written}");
}
