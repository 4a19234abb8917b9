//! Which sources `init` finds.

use preclear_model::text::Encoding;
use serde_json::json;

use super::{application, plain, sources, targets};
use crate::common::repo::deployment;
use crate::common::starting::{checkout, steps, write_chart, write_shop};
use crate::project::Project;

const INIT: &str = "preclear init --key";
const SYNC: &str = "preclear sync --signing-key keys/gate.key";

fn flux(name: &str, path: &str) -> String {
    format!(
        "apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: flux-system}}
spec: {{path: ./{path}, sourceRef: {{kind: GitRepository, name: flux-system}}}}
"
    )
}

#[test]
fn overlays_charts_and_manifests_are_found_and_a_base_is_not_deployed_by_itself() {
    let Some(shell) = checkout() else { return };
    write_shop(&shell);
    let init = shell.run(INIT).exits(0).never_says("warning:");
    init.says("Found 1 chart, 1 manifest folder, 2 overlays.");
    assert_eq!(
        sources(&shell.project),
        json!(["apps/web/overlays", {"chart": "charts/worker"}, "manifests"])
    );
    assert!(shell.registry.take_requests().is_empty());

    let later = "resources: [../../base]\nimages: [{name: ghcr.io/acme/web, newTag: v2}]\n";
    let project = &shell.project;
    project.write("apps/web/overlays/later/kustomization.yaml", later);
    shell.run(SYNC).exits(0).says("5 admitted");
}

#[test]
fn each_environment_of_a_chart_is_a_source_and_gets_its_own_pin() {
    let Some(shell) = checkout() else { return };
    let project = &shell.project;
    write_chart(project, "worker", "ghcr.io/acme/worker");
    project
        .write(
            "worker/charts/inner/Chart.yaml",
            "name: inner\nversion: 1.0.0\n",
        )
        .write("worker/values/dev.yaml", "replicas: 1\n")
        .write("worker/values-Prod_EU.yaml", "image: {tag: v2}\n")
        .write("worker/values-secrets.yaml", "password: ENC[x]\n")
        .write("common/Chart.yaml", "name: common\ntype: library\n");
    shell.run(INIT).exits(0).says("  {chart: worker}\n");
    let environments = [
        ("worker/values-Prod_EU.yaml", "worker-prod-eu", "v2"),
        ("worker/values/dev.yaml", "worker-dev", "v1"),
    ];
    let expected = environments
        .map(|(file, release, _)| json!({"chart": "worker", "values": [file], "release": release}));
    assert_eq!(sources(project), json!(expected));

    let digests = environments.map(|(.., tag)| shell.registry.push_image("acme/worker", tag));
    let defaults = project.read("worker/values.yaml");
    shell.run(SYNC).exits(0).says("2 admitted, 0 admitted with");
    for ((file, _, tag), digest) in environments.into_iter().zip(digests) {
        let rendered = shell.run(&format!("helm template worker -f {file}"));
        rendered.says(&format!("worker:{tag}@{digest}"));
    }
    assert_eq!(project.read("worker/values.yaml"), defaults);
}

#[test]
fn an_environment_is_not_pinned_where_another_one_would_take_its_digest() {
    let Some(shell) = checkout() else { return };
    let project = &shell.project;
    write_chart(project, "worker", "ghcr.io/acme/worker");
    let peek = r#"'ghcr.io/acme/cart:{{ (.Files.Get "values-prod.yaml" | fromYaml).image.tag }}'"#;
    let cart = format!(
        "{{{{ if .Values.cart }}}}\n{}{{{{ end }}}}",
        deployment("cart", peek)
    );
    project
        .write("worker/templates/cart.yaml", cart)
        .write("worker/values-dev.yaml", "cart: true\n")
        .write("worker/values-prod.yaml", "image: {tag: v2}\n");
    for (name, tag) in [
        ("acme/worker", "v1"),
        ("acme/worker", "v2"),
        ("acme/cart", "v2"),
    ] {
        shell.registry.push_image(name, tag);
    }
    shell.run(INIT).exits(0);
    shell
        .run(SYNC)
        .says("shares a file with a source that is being pinned");
    assert_eq!(
        project.read("worker/values-prod.yaml"),
        "image: {tag: v2}\n"
    );
}

#[test]
fn each_flux_cluster_gets_a_target_and_what_no_root_deploys_is_a_comment() {
    let Some(shell) = checkout() else { return };
    write_shop(&shell);
    for (cluster, overlay) in [("eu", "prod"), ("lab", "dev")] {
        let folder = format!("fleet/{cluster}");
        let apps = flux("apps", &format!("apps/web/overlays/{overlay}"));
        let own = format!("{folder}/flux-system");
        shell
            .project
            .write(&format!("{folder}/apps.yaml"), apps)
            .write(&format!("{own}/sync.yaml"), flux("flux-system", &folder))
            .write(
                &format!("{own}/kustomization.yaml"),
                "resources: [sync.yaml]",
            );
    }
    let init = shell.run(INIT).exits(0).says("Found 2 Flux roots.");
    let init = init.says("seem not to be deployed").says("Have Flux apply");
    assert_eq!(
        steps(&init)[1].1,
        "preclear apply cluster/policy/eu --context eu\npreclear apply cluster/policy/lab --context lab\n"
    );
    let specs = targets(&shell.project)
        .into_iter()
        .map(|it| it["spec"].clone());
    assert_eq!(
        specs.collect::<Vec<_>>(),
        [
            json!({"sources": ["fleet/eu"], "output": "cluster/policy/eu"}),
            json!({"sources": ["fleet/lab"], "output": "cluster/policy/lab"}),
        ]
    );
    let policy = shell.project.read("preclear.yaml");
    assert!(policy.contains("    # - {chart: charts/worker}\n    # - manifests\n"));
    assert!(!policy.contains("docker.io"), "{policy}");
    shell.run(SYNC).exits(0).says("2 admitted");
}

#[test]
fn an_app_of_apps_is_the_only_source_and_the_output_stays_out_of_its_folders() {
    let project = plain();
    project
        .write("root.yaml", application("root", "cluster"))
        .write("cluster/web.yaml", application("web", "k8s"));
    let init = project.run("init --key").exits(0);
    init.says("Found 1 Argo CD root.").never_says("seem not");
    assert_eq!(
        targets(&project)[0]["spec"],
        json!({"sources": ["root.yaml"], "output": "admission/policy"})
    );
    assert!(project.read("preclear.yaml").contains("ghcr.io/acme/**"));
}

#[test]
fn an_image_that_only_an_operator_runs_gets_a_rule_too() {
    let project = plain();
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: operator}, \
                    data: {sidecar: 'quay.io/vendor/sidecar:v1', site: 'https://docs.example/a'}}";
    project.write("k8s/operator.yaml", settings);
    project.run("init --key").exits(0);
    let policy = project.read("preclear.yaml");
    assert!(policy.contains("quay.io/vendor/**"), "{policy}");
    assert!(!policy.contains("docs.example"), "{policy}");
}

#[test]
fn an_application_that_leads_nowhere_hides_no_other_source() {
    let project = plain();
    project.write("argocd/other.yaml", application("other", "elsewhere"));
    let init = project.run("init --key").exits(0);
    init.says("1 source could not be read whole");
    assert_eq!(sources(&project), json!(["argocd", "k8s"]));
}

#[test]
fn ignored_foreign_and_sample_files_and_templates_are_no_sources() {
    let Some(shell) = checkout() else { return };
    let stray = deployment("stray", "stray.test/app:v1");
    let project = &shell.project;
    for folder in [
        "dist",
        "node_modules/x",
        "src/testdata",
        ".cache",
        "examples",
    ] {
        project.write(&format!("{folder}/app.yaml"), &stray);
    }
    project
        .write(".gitignore", "dist/\n")
        .write("package.json", "{}")
        .write(
            "skaffold.yaml",
            "{apiVersion: skaffold/v4, kind: Config, metadata: {name: a}}",
        )
        .write("k8s/job.yaml", "apiVersion: v1\nkind: Pod\n{{- if .a }}\n")
        .write("k8s/web.yaml", deployment("web", "ghcr.io/acme/web:v1"))
        .write(
            "k8s/test/web.yaml",
            deployment("web", "ghcr.io/acme/web:v2"),
        );
    shell
        .run(INIT)
        .exits(0)
        .says("  examples\n  k8s/job.yaml\n");
    assert_eq!(sources(project), json!(["k8s/web.yaml", "k8s/test"]));
    assert!(!project.read("preclear.yaml").contains("stray.test"));
}

#[test]
fn a_manifest_is_found_however_it_was_saved_and_whatever_its_folder_is_called() {
    let text = deployment("web", "ghcr.io/acme/web:v1").replace('\n', "\r\n");
    for (folder, encoding) in [
        ("no", Encoding::Utf8Bom),
        ("ab: #c, [d]*", Encoding::Utf16Le),
        ("1.10", Encoding::Utf16Be),
    ] {
        let project = Project::new();
        project.write(&format!("{folder}/Web.YML"), encoding.encode(&text));
        project.run("init --key").exits(0).never_says("warning:");
        assert_eq!(sources(&project), json!([folder]));
        project.run("sync --check").exits(1).says("acme/web:v1");
    }
}

#[test]
fn a_broken_manifest_stays_a_source_and_is_named() {
    let project = plain();
    project.write("jobs/a.yaml", "apiVersion: v1\nkind: Pod\nspec: [\n");
    project.run("init --key").exits(0).says("jobs/a.yaml:");
    assert_eq!(sources(&project), json!(["jobs", "k8s"]));
}

#[test]
fn a_helmfile_is_a_source_for_each_environment_and_its_parts_are_not() {
    let Some(shell) = checkout() else { return };
    let helmfile = "environments: {dev: {}, prod: {}}\n---\nhelmfiles: [parts/helmfile.yaml]\n";
    shell
        .project
        .write("deploy/helmfile.yaml", helmfile)
        .write("deploy/parts/helmfile.yaml", "releases: []\n");
    shell.run("preclear init key-signed").exits(0);
    assert_eq!(
        sources(&shell.project),
        json!([
            {"helmfile": "deploy/helmfile.yaml", "environment": "dev"},
            {"helmfile": "deploy/helmfile.yaml", "environment": "prod"},
        ])
    );
}

#[test]
fn a_policy_of_the_library_gets_the_sources_in_a_checkout_and_not_outside_one() {
    let Some(shell) = checkout() else { return };
    shell
        .project
        .write("k8s/web.yaml", plain().read("k8s/web.yaml"));
    shell.run("preclear init key-signed -o policy").exits(0);
    let text = shell.project.read("policy/preclear.yaml");
    assert!(text.contains("  sources:\n    - \"../k8s\"\n"), "{text}");

    let project = plain();
    project.run("init key-signed").exits(0);
    assert!(targets(&project).is_empty());
}

#[test]
fn with_nothing_to_deploy_or_no_helm_nothing_is_written() {
    let project = Project::new();
    project.write(
        "ns.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: a}}",
    );
    let run = project.run("init --key").exits(2);
    run.says("found no manifest").says("--key-only");
    assert_eq!(project.tree("").len(), 1);

    write_chart(&project, "chart", "ghcr.io/acme/worker");
    let before = project.tree("");
    let run = project.here(project.command().env("PATH", "").args(["init", "--key"]));
    assert!(run.says("helm").says("tool-missing").stdout.is_empty());
    assert_eq!(project.tree(""), before);
}
