//! The README, and the reference of the policy.

use preclear_testkit::api::pod;

use super::{clone, first_release};
use crate::manual::{Page, Shell, blocks, read, section};

#[test]
fn the_first_command_syncs_the_quickstart_with_no_network() {
    let shell = clone();
    let cargo =
        r#"printf '#!/bin/sh\nshift 2\nexec preclear "$@"\n' > ~/bin/cargo; chmod +x ~/bin/cargo"#;
    shell.run(cargo).exits(0);
    let mut page = Page::new(&shell, ".", &section("README.md", ""));
    page.step("cargo run --").exits(0);
    assert!(
        shell
            .project
            .path("examples/quickstart/cluster/policy/kustomization.yaml")
            .exists()
    );
    assert!(
        shell
            .project
            .read("examples/quickstart/manifests/shop.yaml")
            .contains("web:v1@sha256:")
    );
    assert!(shell.registry.take_requests().is_empty());
}

#[test]
fn the_policy_in_the_reference_loads_and_judges() {
    let shell = Shell::new();
    first_release(&shell);
    shell.project.write(
        "preclear.yaml",
        &blocks(&read("docs/reference/policy.md"), "yaml")[0],
    );
    let check = |at: &str| shell.run(&format!("preclear check pod.json --at {at}"));
    let proxy = pod("shop", &["gcr.io/gke-release/asm/proxyv2:1"]);
    shell.project.write("pod.json", proxy.to_string());
    check("2027-02-28").exits(0);
    check("2027-03-01")
        .exits(1)
        .says("Its exception has expired");
}
