//! A pull request writes the repository, while the job that renders it may hold a key.

use super::charts::TAG;
use super::gitops::helm_release;
use super::*;

#[test]
fn an_overlay_may_read_above_its_folder_but_not_outside_the_repository() {
    let Some(checkout) = Checkout::new("sources: [app]") else {
        return;
    };
    checkout
        .write("pod.yaml", &pod("web", "r.example/web:v1"))
        .write("../pod.yaml", &pod("out", "r.example/out:v1"));
    checkout.write("app/kustomization.yaml", "resources: [../pod.yaml]");
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);

    checkout.write("app/kustomization.yaml", "resources: [../../pod.yaml]");
    assert_reports(
        &findings(checkout.render().units()),
        &[(Code::InvalidInput, "outside the repository")],
    );
}

#[cfg(unix)]
#[test]
fn a_link_out_of_the_repository_is_refused() {
    let Some(mut checkout) = Checkout::new("sources: [{chart: web}]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write("../out.yaml", &pod("out", "r.example/out:v1"));
    std::os::unix::fs::symlink("../../../out.yaml", checkout.path("web/templates/out.yaml"))
        .unwrap();
    assert_reports(
        &findings(checkout.render().units()),
        &[(Code::InvalidInput, "outside the repository")],
    );

    checkout.targets[0] = "sources: [web/templates]".into();
    let error = checkout.try_render().err().unwrap();
    assert_reports(
        &error.findings,
        &[(Code::InvalidTarget, "outside the repository")],
    );
}

#[test]
fn a_plugin_of_the_repositorys_is_left_out_with_a_warning_and_a_built_in_one_is_not() {
    let Some(checkout) = Checkout::new("sources: [app]") else {
        return;
    };
    let plugin = "apiVersion: a.example/v1\nkind: Run\nmetadata:\n  name: run\n  annotations:\n    config.kubernetes.io/function: 'exec: {path: ./run}'";
    checkout
        .write("app/pod.yaml", &pod("web", "r.example/web:v1"))
        .write("app/patch.yaml", &pod("web", "r.example/web:v2"))
        .write("app/plugin.yaml", plugin)
        .write(
            "app/builtin.yaml",
            "{apiVersion: builtin, kind: PatchTransformer, metadata: {name: p}, path: patch.yaml}",
        )
        .write(
            "app/kustomization.yaml",
            "resources: [pod.yaml]\ntransformers: [plugin.yaml, builtin.yaml]",
        );
    let sources = checkout.render();
    assert_reports(
        &findings(sources.units()),
        &[(Code::NotRendered, "without this plugin")],
    );
    assert_eq!(images(sources.units()), ["web:v2"]);
}

#[test]
fn a_name_that_looks_like_a_flag_stays_a_name() {
    let Some(checkout) = Checkout::new("sources: [apps]") else {
        return;
    };
    checkout.chart("web", TAG).write(
        "apps/web.yaml",
        &helm_release("web", "web", "  releaseName: --help"),
    );
    assert_reports(
        &findings(checkout.render().units()),
        &[(Code::RenderFailed, "release name")],
    );
}

#[test]
fn a_complaint_of_helm_or_kustomize_shows_no_value_of_a_secret() {
    let Some(checkout) = Checkout::new("sources: [apps, overlay]") else {
        return;
    };
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: shop}, stringData: {values.yaml: 'password: hunter22'}}";
    checkout.chart("web", "{{ fail .Values.password }}");
    checkout.write(
        "apps/web.yaml",
        &(helm_release("web", "web", "  valuesFrom: [{kind: Secret, name: s}]") + secret),
    );
    checkout.write(
        "overlay/kustomization.yaml",
        "secretGenerator: [{name: s, literals: [password=hunter22, hunter22]}]",
    );

    let found = findings(checkout.render().units());
    assert_reports(
        &found,
        &[
            (Code::RenderFailed, "helm failed"),
            (Code::RenderFailed, "kustomize failed"),
        ],
    );
    assert!(
        found
            .iter()
            .all(|found| found.message.contains("(hidden)") && !found.message.contains("hunter22")),
        "{found:#?}"
    );
}
