//! The repository with two teams, and its Argo CD and Flux set-ups.

use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use super::clone;
use crate::manual::{Page, blocks, read};
use crate::project::documents;

const FOLDER: &str = "examples/gitops";

fn file(name: &str) -> String {
    read(&format!("{FOLDER}/{name}"))
}

#[test]
fn each_team_signs_only_for_its_own_images() {
    let Some(shell) = clone().with(Set::Current, "kustomize") else {
        return;
    };
    let mut page = Page::new(&shell, FOLDER, &file("README.md"));
    let checked = page.step("--check");
    assert_eq!(
        checked.code,
        Some(0),
        "run `scripts/make-examples output`:\n{}",
        checked.all()
    );
    page.step("init")
        .exits(0)
        .says("Keep teams/web/keys/gate.key");
    page.step("sync")
        .exits(0)
        .says("approved ghcr.io/acme/web:v1")
        .never_says("approved redis");
    page.step("docker.io")
        .exits(1)
        .says("may not approve docker.io/library/redis");
}

#[test]
fn the_check_catches_an_edit_to_the_output_and_a_tag_that_nobody_approved() {
    let check = format!("cd {FOLDER}\n{}", blocks(&file("README.md"), "sh")[0]);
    for (name, from, to, said) in [
        (
            "apps/prod/kustomization.yaml",
            "newTag: v1",
            "newTag: v2",
            "ghcr.io/acme/web:v2",
        ),
        (
            "cluster/policy/preclear-production.1-of-1.yaml",
            "Deny",
            "Warn",
            "1-of-1.yaml",
        ),
    ] {
        let Some(shell) = clone().with(Set::Current, "kustomize") else {
            return;
        };
        shell.edit(&format!("{FOLDER}/{name}"), from, to);
        shell.run(&check).exits(1).says(said);
    }
}

#[test]
fn flux_takes_a_policy_as_ready_only_when_its_newest_generation_has_been_seen() {
    let check = &documents(&file("flux/kustomizations.yaml"))[0]["spec"]["healthCheckExprs"][0];
    let program = cel::Program::compile(check["current"].as_str().unwrap()).unwrap();
    for (status, is_ready) in [
        (json!({}), false),
        (json!({"observedGeneration": 1}), false),
        (json!({"observedGeneration": 2}), true),
    ] {
        let mut context = cel::Context::default();
        context
            .add_variable("metadata", json!({"generation": 2}))
            .unwrap();
        context.add_variable("status", status).unwrap();
        assert_eq!(program.execute(&context).unwrap(), is_ready.into());
    }
}

#[test]
fn argo_cd_gets_the_policy_in_an_earlier_wave_than_the_workloads() {
    let Some(shell) = clone().with(Set::Current, "kustomize") else {
        return;
    };
    let application = &documents(&file("argocd/application.yaml"))[0];
    let path = application["spec"]["source"]["path"].as_str().unwrap();
    let built = documents(
        &shell
            .run(&format!("kustomize build {FOLDER}/{path}"))
            .exits(0)
            .stdout,
    );
    let in_wave = |wave: Value| {
        let wave_of =
            |it: &Value| it["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].clone();
        built
            .iter()
            .filter(|it| wave_of(it) == wave)
            .map(|it| it["kind"].clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        in_wave("-100".into()),
        [
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding"
        ]
    );
    assert_eq!(
        in_wave(Value::Null),
        ["Namespace", "Deployment", "Deployment"]
    );
}
