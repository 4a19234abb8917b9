//! The reference of the policy.

use preclear_testkit::api::pod;

use super::first_release;
use crate::manual::{Shell, blocks, read};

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
