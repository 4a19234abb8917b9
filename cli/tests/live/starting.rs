//! From `init` to an admitted release and a refused image.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::tools::Set;
use serde_json::json;

use crate::common::starting::{checkout, steps, write_shop};
use crate::manual::{Page, Shell, blocks, read, section};

/// The team's own way to deploy, which Preclear does not know.
const DEPLOY: &str = "kubectl apply -k apps/web/overlays/prod -o name
    helm template worker charts/worker | kubectl apply -f - -o name
    kubectl apply -f manifests -o name";

fn start() -> Option<(Cluster, Shell)> {
    let cluster = Cluster::start(Set::Current)?;
    cluster.api.namespace("shop", json!({}));
    let shell = checkout()?.with_cluster(&cluster);
    Some((cluster, shell))
}

/// The images of the Deployments, whose Pods the cluster must admit with no warning.
fn admitted_images(cluster: &Cluster) -> Vec<String> {
    let mut images = Vec::new();
    for deployment in cluster.api.list("Deployment", "shop") {
        let container = &deployment["spec"]["template"]["spec"]["containers"][0];
        let image = container["image"].as_str().unwrap();
        let answer = cluster.api.dry_run(&pod("shop", &[image]));
        assert!(answer.warnings.is_empty(), "{:?}", answer.warnings);
        answer.admitted();
        images.push(image.split_once("@sha256:").unwrap().0.into());
    }
    images
}

#[test]
fn the_printed_commands_and_the_mode_take_overlays_and_a_chart_to_a_release_and_a_refusal() {
    let Some((cluster, shell)) = start() else {
        return;
    };
    write_shop(&shell);
    let init = shell.run("preclear init --key").exits(0);
    let [sync, apply, deploy, enforce, probe] = steps(&init).try_into().unwrap();

    shell.run(&sync.1).exits(0).says("4 admitted");
    shell.run(&apply.1).exits(0).says("is in force");
    let warned = shell.run(&probe.1).exits(0);
    warned.says("Warning").says(":unapproved has no digest");

    assert!(deploy.0.contains("deploy the pinned files"));
    shell.run(DEPLOY).exits(0).never_says("Warning");

    assert!(enforce.0.contains("set `mode: enforce` in preclear.yaml"));
    shell.edit("preclear.yaml", "mode: warn", "mode: enforce");
    shell.run(&enforce.1).exits(0).says("is in force");
    assert_eq!(
        admitted_images(&cluster),
        ["redis:7", "ghcr.io/acme/web:v1", "ghcr.io/acme/worker:v1"]
    );
    let refused = shell.run(&probe.1).exits(1);
    refused.says("denied").says(":unapproved has no digest");
    let unapproved = shell.registry.push_image("acme/web", "v9");
    let image = format!("ghcr.io/acme/web:v9@{unapproved}");
    let answer = cluster.api.dry_run(&pod("shop", &[image]));
    answer.refused("is not approved");
}

#[test]
fn the_first_release_guide_and_the_readme_work_as_printed() {
    let Some((cluster, shell)) = start() else {
        return;
    };
    let key = write_shop(&shell);
    shell.project.write("cosign.pub", key.public_pem());
    let guide = read("docs/guides/first-release.md");
    let mut page = Page::new(&shell, ".", &read("docs/guides/first-release.md"));
    page.step("--version").exits(0);
    let init = page.step("init").exits(0);
    init.says(&blocks(&guide, "text")[0]);

    page.step("keys/release.pub").exits(0);
    let rule = &blocks(&guide, "yaml")[0];
    let before = rule.replace("signedBy", "# signedBy");
    shell.edit("preclear.yaml", &before, rule);
    let sync = page.step("sync").exits(0);
    sync.says("image signed by release").says("4 admitted");
    page.step("commit").exits(0);
    shell.run("git ls-files keys").never_says("gate.key");
    page.step("apply").exits(0).never_says("Warning");
    shell.run(DEPLOY).exits(0);
    page.step("audit").exits(0);

    shell.edit("preclear.yaml", "mode: warn", "mode: enforce");
    page.step("sync").exits(0);
    let refused = page.step("probe").exits(1);
    refused.says(blocks(&guide, "text")[1].trim_end());

    let overlay = "apps/web/overlays/prod/kustomization.yaml";
    shell.edit(overlay, "newTag: v1", "newTag: v3");
    shell.registry.push_image("acme/web", "v3");
    let unsigned = shell.run("preclear sync --signing-key keys/gate.key");
    unsigned
        .exits(1)
        .says("release")
        .says("no file was changed");
    let registry = &shell.registry;
    registry.push_signed("acme/web", "v3", &key, Format::Bundle);
    page.step("sync").exits(0);
    assert_eq!(admitted_images(&cluster)[1], "ghcr.io/acme/web:v3");
    page.step("--ci").exits(0).says("preclear-check");

    let shell = checkout().unwrap().with_cluster(&cluster);
    write_shop(&shell);
    let mut page = Page::new(&shell, ".", &section("README.md", "Your own repository"));
    page.step("init").exits(0).says("is in force");
}
