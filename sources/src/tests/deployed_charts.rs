//! Which of a chart's hooks and dependencies reach the cluster.

use super::charts::TAG;
use super::gitops::{application, helm_release};
use super::*;

#[test]
fn a_test_hook_counts_if_it_also_runs_at_another_time() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.chart("web", TAG);
    for (name, annotations) in [
        ("test", "helm.sh/hook: test"),
        ("old", "helm.sh/hook: test-success"),
        ("smoke", "helm.sh/hook: 'post-install, test'"),
    ] {
        let metadata = format!("metadata:\n  annotations: {{{annotations}}}");
        let hook = pod(name, &format!("r.example/{name}:v1")).replace("metadata:", &metadata);
        checkout.write(&format!("web/templates/{name}.yaml"), &hook);
    }
    checkout.write("apps.yaml", &helm_release("web", "web", ""));
    assert_eq!(checkout.images(), ["smoke:v1", "web:v1"]);

    let for_argo = "test, argocd.argoproj.io/hook: PostSync}";
    checkout.replace("web/templates/test.yaml", "test}", for_argo);
    checkout.write("apps.yaml", &application("web", "    path: web"));
    assert_eq!(checkout.images(), ["smoke:v1", "test:v1", "web:v1"]);

    let skipping = "    path: web\n    helm: {skipTests: true}";
    checkout.write("apps.yaml", &application("web", skipping));
    assert_eq!(checkout.images(), ["web:v1"]);
}

#[test]
fn a_committed_archive_is_deployed_although_the_chart_asks_for_a_newer_one() {
    let Some(mut checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.git("init -q");
    checkout.chart("web", TAG).chart("db", TAG);
    let _server = checkout.publish("db");
    fs::create_dir(checkout.path("web/charts")).unwrap();
    let archive = checkout.folder.path().join("db-1.0.0.tgz");
    fs::copy(archive, checkout.path("web/charts/db-1.0.0.tgz")).unwrap();
    checkout.chart("db", "r.example/db:v2").chart("cache", TAG);
    checkout.replace("db/Chart.yaml", "1.0.0", "2.0.0");

    let about = checkout.read("web/Chart.yaml")
        + "dependencies:\n- {name: db, version: 2.0.0, repository: 'file://../db'}\n";
    let both = [
        application("a", "    path: web"),
        helm_release("b", "web", ""),
    ];
    checkout
        .write("web/Chart.yaml", &about)
        .write("apps.yaml", &both.concat());
    assert_eq!(checkout.images(), ["db:v1", "db:v1", "web:v1", "web:v1"]);

    // For one that is missing, Argo CD builds them all, and Flux only that one.
    let more = "- {name: cache, version: 1.0.0, repository: 'file://../cache'}\n";
    checkout.write("web/Chart.yaml", &(about + more));
    assert_eq!(checkout.images()[2..4], ["db:v1", "db:v2"]);

    checkout.write(".gitignore", "*.tgz");
    assert_eq!(checkout.images()[2..4], ["db:v2", "db:v2"]);
}

#[test]
fn a_version_has_a_revision_where_flux_adds_one() {
    let Some(mut checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.chart("web", "r.example/web:{{ .Chart.Version }}");
    let plain = helm_release("web", "web", "");
    assert_eq!(checkout.write("apps.yaml", &plain).images(), ["web:1.0.0"]);

    for setting in [
        "reconcileStrategy: Revision",
        "valuesFiles: [web/values.yaml]",
    ] {
        let release = plain.replace("chart: web,", &format!("chart: web, {setting},"));
        checkout.write("apps.yaml", &release);
        assert_eq!(checkout.images(), ["web:1.0.0+revision"], "{setting}");
    }

    let server = checkout.publish("web");
    let objects = format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: web}}
spec: {{chartRef: {{kind: OCIRepository, name: web}}}}
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata: {{name: web}}
spec: {{url: 'oci://{}/charts/web', ref: {{tag: 1.0.0}}}}",
        server.host()
    );
    checkout.write("apps.yaml", &objects);
    assert_eq!(checkout.images(), ["web:1.0.0+revision"]);
}

#[test]
fn each_alias_of_one_chart_gets_its_own_locked_version() {
    let Some(mut checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout.chart("web", TAG).chart("db", TAG);
    let server = checkout.publish("db");
    let list = |versions: [&str; 2]| {
        let from = format!("name: db, repository: 'http://{}'", server.host());
        let [old, new] = versions;
        format!(
            "dependencies: [{{{from}, version: {old}, alias: old}}, {{{from}, version: {new}, alias: new}}]"
        )
    };
    let about = checkout.read("web/Chart.yaml") + &list(["1.x", "2.x"]);
    checkout
        .write("web/Chart.yaml", &about)
        .write("web/Chart.lock", &list(["1.0.0", "2.0.0"]))
        .write("apps.yaml", &helm_release("web", "web", ""));

    // The server has only the first.
    assert_reports(&checkout.findings(), &[(Code::ToolFailed, "\"2.0.0\"")]);
}
