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

/// The Application `root` declares `db`, and `vendor` cannot be rendered. Gives the image of `db`.
fn with_an_app_of_apps() -> (Repo, String) {
    let repo = with_web("retention: {keep: 1, days: 0}\n");
    let digest = repo.publish("db", "v1");
    repo.write("apps/root/app.yaml", application("root", "path: children"));
    repo.write(
        "apps/vendor/app.yaml",
        application("vendor", "path: ., plugin: {}"),
    );
    repo.write("children/db.yaml", application("db", "path: db"));
    repo.write("db/app.yaml", deployment("db", "r.test/db:v1"));
    accept(
        &repo,
        "{code: not-rendered, in: 'Application *', reason: Known.}",
    );
    repo.sync().exits(0);
    (repo, format!("r.test/db:v1@{digest}"))
}

fn let_retention_run(repo: &Repo) {
    for tag in ["v2", "v3", "v4"] {
        repo.release("own", "db", tag);
    }
    repo.online("sync --check").exits(0);
}

#[test]
fn a_removed_application_loses_its_approvals_although_another_is_not_rendered() {
    let (repo, image) = with_an_app_of_apps();
    repo.write("children/db.yaml", "");
    let_retention_run(&repo);
    repo.check(&image).exits(1).says("not approved");
}

#[test]
fn an_application_keeps_its_approvals_while_what_declared_it_is_not_rendered_under_any_name() {
    let (repo, image) = with_an_app_of_apps();
    for (name, more) in [
        ("root", "future: 1"),
        ("root", "plugin: {}"),
        ("renamed", "plugin: {}"),
    ] {
        repo.write(
            "apps/root/app.yaml",
            application(name, &format!("path: children, {more}")),
        );
        repo.sync().exits(0);
    }
    let_retention_run(&repo);
    repo.check(&image).exits(0);

    repo.write("apps/root/app.yaml", "");
    for tag in ["v5", "v6"] {
        repo.release("own", "db", tag);
    }
    repo.check(&image).exits(1).says("not approved");
}

#[test]
fn guesses_about_one_object_are_one_warning_and_once_pasted_a_release_prints_three_lines() {
    let repo = with_web("");
    for app in 0..20 {
        repo.deploy(&format!("app-{app}"), "r.test/web:v1");
    }
    repo.publish("driver", "v1");
    repo.write(
        "apps/driver/images.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n\
         data: {plugin: 'r.test/driver:v1', resizer: 'r.test/resizer:v1'}",
    );

    let printed = repo
        .sync()
        .exits(0)
        .says("'data.resizer'}  # r.test/resizer:v1")
        .all();
    assert_eq!(printed.matches("warning: ").count(), 1, "{printed}");
    let entries = printed
        .lines()
        .map(str::trim)
        .filter(|line| line.starts_with("- {kind"));
    let entries: String = entries.map(|line| format!("\n  {line}")).collect();
    let entries = entries.replace("resizer'}", "resizer', ignore: true}");
    repo.edit(
        "preclear.yaml",
        "approvers:",
        &format!("imagePaths:{entries}\n  approvers:"),
    );
    repo.sync().exits(0).never_says("warning:");

    repo.publish("web", "v2");
    repo.deploy("web", "r.test/web:v2");
    let printed = repo.sync().exits(0).says("release  r.test/web:v2").all();
    assert_eq!(printed.trim().lines().count(), 3, "{printed}");

    let digest = repo.publish("web", "v3");
    repo.deploy("web", "r.test/web:v3");
    repo.deploy("app-0", &format!("r.test/web:v3@{digest}"));
    let printed = repo.sync().exits(0).all();
    assert_eq!(
        printed.matches("approved r.test/web:v3").count(),
        1,
        "{printed}"
    );
}

#[test]
fn a_label_on_a_namespace_or_an_annotation_on_a_pod_names_the_injector_that_it_asks() {
    let repo = with_web("");
    repo.write(
        "apps/mesh/namespace.yaml",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {istio.io/rev: stable}}",
    );
    repo.edit(
        "apps/web/app.yaml",
        "{labels: {app: web}}",
        "{labels: {app: web}, annotations: {admission.datadoghq.com/java-lib.version: v1}}",
    );

    repo.sync()
        .exits(0)
        .says("warning: Namespace shop asks Istio")
        .says("warning: Deployment shop/web asks Datadog")
        .says("`images` source");
}
