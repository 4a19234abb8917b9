//! The policy that `init` writes, and its cases.

use preclear_testkit::keys::Key;
use serde_json::{Value, json};

use super::plain;
use crate::common::library::names;
use crate::common::repo::deployment;
use crate::common::starting::{checkout, steps, write_shop};
use crate::project::{Project, documents};

const SYNC: &str = "preclear sync --signing-key keys/gate.key";

fn edit(project: &Project, from: &str, to: &str) {
    let text = project.read("preclear.yaml");
    assert!(text.contains(from), "{text}");
    project.write("preclear.yaml", text.replace(from, to));
}

#[test]
fn it_warns_and_covers_a_private_registry_whole_and_a_shared_one_by_owner() {
    let project = plain();
    for (name, image) in [
        ("a", "redis:7"),
        ("b", "registry.acme.test:5000/team/api:v1"),
        ("c", "registry.acme.test:5000/other:v1"),
        ("d", "europe-docker.pkg.dev/acme/apps/cart:v1"),
        ("e", "quay.io/lone:v1"),
    ] {
        project.write(&format!("k8s/{name}.yaml"), deployment(name, image));
    }
    project.run("init --key").exits(0);
    let spec = &documents(&project.read("preclear.yaml"))[0]["spec"];
    assert_eq!(spec["mode"], "warn");
    let rules = spec["rules"].as_array().unwrap().iter();
    assert_eq!(
        rules.map(|it| it["images"][0].clone()).collect::<Value>(),
        json!([
            "docker.io/library/**",
            "europe-docker.pkg.dev/acme/**",
            "ghcr.io/acme/**",
            "quay.io/lone",
            "registry.acme.test:5000/**",
        ])
    );
}

#[test]
fn its_cases_pass_in_either_mode_and_fail_when_a_rule_is_loosened() {
    let project = plain();
    project.run("init --key").exits(0);
    project.run("test").exits(0).never_says("no case reaches");
    edit(&project, "mode: warn", "mode: enforce");
    project.run("test").exits(0);
    edit(&project, "# signedBy: [release]", "admit: any");
    let run = project.run("test").exits(1);
    run.says("a bare tag is refused: expected deny, got admit");
}

#[test]
fn one_line_demands_a_signature_and_its_key_is_not_read_until_then() {
    let Some(shell) = checkout() else { return };
    let key = write_shop(&shell);
    shell.run("preclear init --key").exits(0);
    shell.run(SYNC).exits(0).never_says("signed by");
    let commit = "git add --all; git commit -m Start; git switch -c signatures";
    shell.run(commit).exits(0);

    let rule = "images: [\"ghcr.io/acme/**\"]\n      ";
    shell.edit("preclear.yaml", &format!("{rule}# "), rule);
    shell
        .run(SYNC)
        .exits(2)
        .says("cannot read keys/release.pub");
    let project = &shell.project;
    project.write("keys/release.pub", Key::generate().public_pem());
    shell.run(SYNC).exits(1).says("not signed with that key");
    project.write("keys/release.pub", key.public_pem());
    shell.run(&format!("{SYNC} --base main")).exits(0);
    let signed = shell.run("grep -rl release approvals/images/ghcr.io | wc -l");
    assert_eq!(signed.stdout.trim(), "3");
    shell.run("preclear test").exits(0);
}

#[test]
fn a_key_that_is_there_is_used_and_one_that_is_not_is_the_first_step() {
    let project = plain();
    project.run("init --key-only").exits(0);
    let key = project.read("keys/gate.key");
    project
        .run("init --key")
        .exits(0)
        .says("Kept keys/gate.key");
    assert_eq!(project.read("keys/gate.key"), key);

    let project = plain();
    let init = project.run("init --source k8s --provider gke").exits(0);
    assert_eq!(steps(&init)[0].1, "preclear init --key-only\n");
    project.run("init --key-only").exits(0).never_says("Next");
    project.run("test").exits(0);
    assert!(project.read("preclear.yaml").contains("gke-*"));
}

#[test]
fn the_cases_of_each_library_policy_follow_its_registry() {
    for name in names() {
        let project = Project::new();
        project.run(&format!("init {name}")).exits(0);
        if !project
            .read("preclear.yaml")
            .contains("registry.example.com/")
        {
            continue;
        }
        let verdicts = || {
            let report = project.run("test --format json").exits(0).json();
            assert_eq!(report["unreached"], json!([]), "{name}");
            let results = report["results"].as_array().unwrap().iter();
            results.map(|it| it["verdict"].clone()).collect::<Value>()
        };
        let before = verdicts();
        edit(&project, "registry.example.com/", "ghcr.io/acme/");
        assert_eq!(verdicts(), before, "{name}");
    }
}

#[test]
fn cases_that_follow_a_rule_still_judge_it() {
    let project = Project::new();
    project.run("init key-signed").exits(0);
    edit(&project, "registry.example.com/**", "ghcr.io/acme/web");
    let run = project.run("test").exits(0);
    run.says("its own repository only: this case did not run");

    edit(&project, "signedBy: [release]", "admit: pinned");
    let run = project.run("test").exits(1);
    run.says("any other digest is refused: expected deny, got admit");

    edit(&project, "- name: key-signed", "- name: ours");
    project.run("test").exits(2).says("preclear.test.yaml:4");
}
