//! The README, and the pages on commands and on the policy.

use preclear_testkit::api::pod;
use preclear_testkit::evidence::Format;
use preclear_testkit::tools::root;

use super::{clone, first_release, manifest, tracked};
use crate::manual::{Page, Shell, blocks, read};

#[test]
fn the_first_command_syncs_the_quickstart_with_no_network() {
    let (shell, command) = (
        clone(),
        blocks(&read("README.md"), "sh").pop_front().unwrap(),
    );
    shell
        .run(&command.replace("cargo run --", "preclear"))
        .exits(0);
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
fn each_command_works_as_printed() {
    let shell = Shell::new();
    let release = first_release(&shell);
    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    shell.project.write("manifests/web.json", manifest("v2"));
    let mut page = Page::new(&shell, ".", &read("docs/commands.md"));
    page.step("build").exits(0).says("1 approved");
    page.step("compile").exits(0).says("is up to date");
    page.step("check").exits(0).says("1 admitted");
    assert!(shell.project.read("preclear.sarif").contains("\"2.1.0\""));
}

#[test]
fn the_policy_in_the_reference_loads_and_judges() {
    let shell = Shell::new();
    first_release(&shell);
    shell
        .project
        .write("preclear.yaml", &blocks(&read("docs/policy.md"), "yaml")[0]);
    let check = |at: &str| shell.run(&format!("preclear check pod.json --at {at}"));
    let proxy = pod("shop", &["gcr.io/gke-release/asm/proxyv2:1"]);
    shell.project.write("pod.json", proxy.to_string());
    check("2027-02-28").exits(0);
    check("2027-03-01")
        .exits(1)
        .says("Its exception has expired");
}

#[test]
fn every_link_in_the_manual_leads_to_a_file_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([^)#:]*)(?:#([^)]+))?\)").unwrap();
    let slug = |line: &str| {
        let words = line
            .trim_start_matches(['#', ' '])
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    for page in tracked().into_iter().filter(|name| name.ends_with(".md")) {
        for found in link.captures_iter(&read(&page)) {
            let here = root().join(&page);
            let target = if found[1].is_empty() {
                here
            } else {
                here.with_file_name(&found[1])
            };
            assert!(target.exists(), "{page}: {}", &found[0]);
            let Some(anchor) = found.get(2) else { continue };
            let text = std::fs::read_to_string(target).unwrap();
            let mut headings = text.lines().filter(|line| line.starts_with('#'));
            assert!(
                headings.any(|it| slug(it) == anchor.as_str()),
                "{page}: {}",
                &found[0]
            );
        }
    }
}
