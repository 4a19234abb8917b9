//! The quickstart, the chart and the air gap, which need no registry.

use preclear_testkit::keys::Key;
use preclear_testkit::tools::Set;

use super::{PINNED, clone};
use crate::manual::{Page, read};

const APPROVALS: &str = "examples/quickstart/approvals";

#[test]
fn the_quickstart_runs_from_a_clone_with_no_network_or_key() {
    let shell = clone();
    let approvals = shell.project.tree(APPROVALS);
    let mut page = Page::new(
        &shell,
        "examples/quickstart",
        &read("examples/quickstart/README.md"),
    );
    page.step("check")
        .exits(1)
        .says("ghcr.io/acme/web:v1 has no digest");
    page.step("sync").exits(0).says("2 admitted");
    page.step("verify").exits(0);
    assert!(
        shell
            .project
            .read("examples/quickstart/manifests/shop.yaml")
            .contains(PINNED)
    );
    assert_eq!(shell.project.tree(APPROVALS), approvals);
    assert!(shell.registry.take_requests().is_empty());
}

#[test]
fn the_quickstart_refuses_another_signer_and_an_edited_record() {
    let shell = clone();
    let sync = "cd examples/quickstart; preclear sync --layout images";
    shell.project.write(
        "examples/quickstart/keys/release.pub",
        Key::generate().public_pem(),
    );
    shell.run(sync).exits(1).says("not signed with that key");

    let shell = clone();
    shell
        .run(&format!(
            "sed -i 's/- v1/- v2/' {APPROVALS}/*/ghcr.io/acme/web/*"
        ))
        .exits(0);
    shell.run(sync).exits(1).says("it has been edited");
    assert!(!shell.project.path("examples/quickstart/cluster").exists());
}

#[test]
fn the_chart_is_pinned_under_helm_4_and_an_unapproved_tag_stops_it() {
    let Some(mut shell) = clone().with(Set::Current, "helm") else {
        return;
    };
    shell.export("PRECLEAR_HELM_LOG", shell.project.path("pin.log"));
    let readme = read("examples/helm/README.md");
    let mut page = Page::new(
        &shell,
        "examples/helm",
        readme.split("## Helm 3").next().unwrap(),
    );
    page.step("approve").exits(0);
    page.step("plugin install").exits(0).says(PINNED);
    page.step("tag=v2").exits(1);
    assert!(
        shell
            .project
            .read("pin.log")
            .contains("cannot pin ghcr.io/acme/web:v2")
    );
}

#[test]
fn the_chart_is_pinned_under_helm_3() {
    let Some(shell) = clone().with(Set::Oldest, "helm") else {
        return;
    };
    let readme = read("examples/helm/README.md");
    let mut page = Page::new(
        &shell,
        "examples/helm",
        readme.split("## Helm 3").nth(1).unwrap(),
    );
    page.step("post-renderer").exits(0).says(PINNED);
}

#[test]
fn the_air_gap_verifies_from_what_was_carried_across_and_from_nothing_less() {
    let shell = clone();
    let mut page = Page::new(
        &shell,
        "examples/air-gap",
        &read("examples/air-gap/README.md"),
    );
    page.step("init").exits(0);
    page.step("--save-evidence").exits(0);
    shell
        .run("rm -r examples/quickstart examples/air-gap/keys")
        .exits(0);
    page.step("verify").exits(0).says("0 denied");
    let pinned = shell
        .project
        .read("examples/air-gap/inside/dist/workloads/migrate.yaml");
    assert!(pinned.contains("ghcr.io/acme/migrate:v1@sha256:"));
    assert!(shell.registry.take_requests().is_empty());

    let without_signature = "cd examples/air-gap/inside
        rm $(grep -rl dsseEnvelope evidence/blobs)
        preclear verify --layout evidence";
    shell
        .run(without_signature)
        .exits(3)
        .says("ghcr.io/acme/migrate");
}
