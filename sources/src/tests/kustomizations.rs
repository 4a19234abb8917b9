//! Kustomizations that are unusual, and sources that give nothing.

use super::charts::TAG;
use super::gitops::{application, kustomization};
use super::*;

#[test]
fn a_kustomization_is_read_and_pinned_in_every_spelling_that_kustomize_takes() {
    let Some(checkout) = Checkout::new("sources: [prod, dev]") else {
        return;
    };
    checkout.overlay("base", "r.example/web:v1", "");
    for text in [
        "resources: [../base]\nimageTags: [{name: r.example/web, newTag: v2}]\n",
        "resources: [../base]\nimages: [{name: r.example/web, newtag: v2}]\n",
        "Resources: [../base]\nImages: [{Name: r.example/web, NewTag: v2}]\n",
        "resources:\r- ../base\rimages:\r- name: r.example/web\r  newTag: v2\r",
    ] {
        checkout.write("prod/kustomization.yaml", text).write(
            "dev/kustomization.yaml",
            "Resources: [../base]\nImages: []\n",
        );
        assert_eq!(
            checkout.sync(),
            ["web:v1@<web:v1>", "web:v2@<web:v2>"],
            "{text}"
        );
        assert!(
            checkout
                .read("prod/kustomization.yaml")
                .contains(": v2@<web:v2>"),
            "{text}"
        );
    }
}

#[test]
fn a_field_of_a_chart_that_we_do_not_know_is_a_finding() {
    let Some(checkout) = Checkout::new("sources: [prod]") else {
        return;
    };
    checkout.chart("prod/charts/web", TAG).write(
        "prod/kustomization.yaml",
        "helmCharts: [{name: web, nameTemplate: a}]",
    );
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "without `helmCharts.nameTemplate`")],
    );
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);
}

#[test]
fn a_submodule_that_is_not_checked_out_is_a_finding_for_whatever_reads_it() {
    let Some(checkout) = Checkout::new("sources: [apps, prod, cluster]") else {
        return;
    };
    let objects = kustomization("all", "  path: apps\n  namePrefix: a-")
        + &application(
            "web",
            "    path: web\n    helm: {ignoreMissingValueFiles: true, valueFiles: [/apps/vendor/values.yaml]}",
        );
    checkout
        .chart("web", TAG)
        .write(
            ".gitmodules",
            "[submodule \"vendor\"]\n\tpath = apps/vendor\n",
        )
        .write("apps/pod.yaml", &pod("web", "r.example/web:v1"))
        .write(
            "prod/kustomization.yaml",
            "resources: [../apps/vendor/base]",
        )
        .write("cluster/all.yaml", &objects);
    fs::create_dir(checkout.path("apps/vendor")).unwrap();
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "apps/vendor is not checked out"); 4],
    );

    checkout
        .overlay("apps/vendor/base", "r.example/vendor:v1", "")
        .replace("apps/pod.yaml", "name: web", "name: own");
    assert_reports(&checkout.findings(), &[]);
}

#[test]
fn a_chart_that_gives_no_object_is_a_finding_unless_it_is_one_of_definitions() {
    let Some(checkout) = Checkout::new("sources: [{chart: web}]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write("web/templates/pod.yaml", "# Nothing.");
    assert_reports(
        &checkout.findings(),
        &[(Code::NotRendered, "helm printed no object")],
    );
    let definition = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.example.com}";
    checkout.write("web/crds/a.yaml", definition);
    assert_reports(&checkout.findings(), &[]);
}

#[test]
fn two_images_of_one_pod_may_have_the_same_digest() {
    let Some(checkout) = Checkout::new("sources: [prod]") else {
        return;
    };
    let second = "  - name: copy\n    image: r.example/copy/web:v1\n";
    checkout
        .overlay("prod", "", "")
        .write("prod/pod.yaml", &(pod("web", "r.example/web:v1") + second));
    assert_eq!(checkout.sync(), ["copy/web:v1@<web:v1>", "web:v1@<web:v1>"]);
}
