//! `preclear compile` and `preclear build`, as far as they need no cluster.

mod building;
mod emergency;
mod limits;
mod merging;
mod near_misses;
mod remedies;
mod trust;

use crate::approved::{Approved, NO_IMAGES, OURS, at, many};
use crate::project::{MUTATE, Project};

const GATE_FILE: &str = "out/preclear-test.1-of-1.yaml";

#[test]
fn a_policy_that_needs_no_approvals_needs_no_record_or_signer() {
    let project = Project::new();
    project.policy("rules: [{name: a, images: ['**'], admit: pinned}]");
    project
        .run("compile -o out")
        .exits(0)
        .says("preclear apply out");
    let names: Vec<_> = project.tree("out").into_keys().collect();
    assert_eq!(
        names,
        [
            "kustomization.yaml",
            "preclear-test.1-of-1.yaml",
            "preclear-test.revoked.yaml"
        ]
    );
    assert!(
        project
            .read(GATE_FILE)
            .contains("argocd.argoproj.io/sync-wave: \"-100\"")
    );
}

#[test]
fn the_same_inputs_give_the_same_bytes_in_any_order() {
    let (mut images, flags) = (many(3_000, 40), MUTATE);
    let project = Approved::new(&format!("shards: 2\n{OURS}"), &images);
    project.run(&format!("compile -o first {flags}")).exits(0);
    images.reverse();
    project.set(&format!("{OURS}shards: 2"), &images);
    project.run(&format!("compile -o second {flags}")).exits(0);
    assert!(project.tree("first") == project.tree("second"));
}

#[test]
fn check_reports_outdated_output_and_writes_nothing() {
    let project = Approved::new(OURS, &[at("r.test/a", 1)]);
    project
        .run("compile -o out --check")
        .exits(1)
        .says("out of date");
    assert!(!project.path("out").exists());
    project.run("compile -o out").exits(0);
    project.write(GATE_FILE, project.read(GATE_FILE).replace('\n', "\r\n"));
    project
        .run("compile -o out --check")
        .exits(0)
        .says("up to date");
    project.set(OURS, &[at("r.test/a", 2)]);
    let report = project
        .run("compile -o out --check --format json")
        .exits(1)
        .json();
    assert_eq!(
        report["changed"],
        serde_json::json!(["preclear-test.1-of-1.yaml"])
    );
}

#[test]
fn an_output_folder_that_cannot_be_listed_is_an_error_not_an_empty_one() {
    let project = Approved::new(OURS, NO_IMAGES);
    project.run("compile -o absent/out --check").exits(1);
    project
        .write("file", "")
        .run("compile -o file/out --check")
        .exits(2)
        .says("cannot list");
}

#[test]
fn stale_files_leave_and_other_peoples_files_stay() {
    let project = Approved::new(OURS, NO_IMAGES);
    project.write("out/preclear-notes.yaml", "mine: true");
    project
        .run("compile -o out --mutate --kubernetes 1.34")
        .exits(0);
    let gone = "No longer generated: preclear-test.pin-1-of-1.yaml";
    project.run("compile -o out").exits(0).says(gone);
    assert!(!project.path("out/preclear-test.pin-1-of-1.yaml").exists());

    project.spec(&format!("shards: 2\n{OURS}"));
    project
        .run("compile -o out --keep-old-files")
        .exits(0)
        .never_says("No longer generated");
    assert!(
        project
            .read("out/kustomization.yaml")
            .ends_with("2-of-2.yaml\n- preclear-test.1-of-1.yaml\n")
    );
    project
        .run("compile -o out --check")
        .exits(1)
        .says("preclear-test.1-of-1.yaml");
    project
        .run("compile -o out")
        .exits(0)
        .says("No longer generated: preclear-test.1-of-1.yaml")
        .says("preclear apply out");
    let names: Vec<_> = project.tree("out").into_keys().collect();
    assert_eq!(
        names,
        [
            "kustomization.yaml",
            "preclear-notes.yaml",
            "preclear-test.1-of-2.yaml",
            "preclear-test.2-of-2.yaml",
            "preclear-test.revoked.yaml"
        ]
    );

    project.write("theirs/kustomization.yaml", "resources: []");
    project
        .run("compile -o theirs")
        .exits(2)
        .says("Preclear did not write it");
    assert_eq!(
        project.tree("theirs"),
        [("kustomization.yaml".into(), "resources: []".into())].into()
    );
}

#[test]
fn mutation_takes_the_api_version_of_the_target() {
    let project = Approved::new(OURS, NO_IMAGES);
    for (version, api) in [
        ("1.34", "v1beta1"),
        ("v1.35.2-gke.1", "v1beta1"),
        ("1.36", "v1"),
    ] {
        project
            .run(&format!("compile -o out --mutate --kubernetes {version}"))
            .exits(0);
        let text = project.read("out/preclear-test.pin-1-of-1.yaml");
        assert_eq!(
            text.matches(&format!("apiVersion: admissionregistration.k8s.io/{api}\n"))
                .count(),
            2
        );
    }
    project
        .run("compile -o out --mutate")
        .exits(2)
        .says("needs Kubernetes 1.34 or later");
    project
        .run("compile -o out --mutate --kubernetes 1.33")
        .exits(2)
        .says("the target is 1.33");
    project
        .run("compile -o out --kubernetes 1.29")
        .exits(2)
        .says("1.30 or later");
}

#[test]
fn every_error_in_a_policy_is_shown_at_its_place() {
    let project = Approved::empty();
    project.spec("rules:\n  - name: a\n    images: ['r.example/a/b:**']\n    signdBy: [gat]");
    let run = project
        .run("compile -o out")
        .exits(2)
        .says("preclear.yaml:10:16")
        .says("write `r.example/a/b`");
    run.says("preclear.yaml:11:7")
        .says("did you mean `signedBy`?")
        .says("did you mean `gate`?");
}

#[test]
fn the_schema_describes_every_field_and_allows_no_other() {
    let schema = Project::new().run("schema").exits(0).json();
    let rule = &schema["properties"]["spec"]["properties"]["rules"]["items"];
    assert_eq!(rule["additionalProperties"], false);
    assert_eq!(rule["required"], serde_json::json!(["name", "images"]));
    assert!(rule["properties"]["signedBy"]["description"].is_string());
}

#[test]
fn an_unusable_key_and_condition_are_shown_beside_the_other_errors() {
    let project = Approved::empty();
    project.write(
        "gate.pub",
        "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
    );
    let scan = "{type: vuln, signedBy: [gate], maxAge: 1y, where: 'predicate.a =='}";
    project.spec(&format!(
        "rules: [{{name: a, images: ['**'], attestations: [{scan}]}}]"
    ));
    let run = project
        .run("compile -o out")
        .exits(2)
        .says("is not a length of time");
    let run = run
        .says("the key of \"gate\" cannot be used")
        .says("`where`");
    assert_eq!(
        run.stderr
            .lines()
            .filter(|line| line.starts_with("error"))
            .count(),
        3,
        "{run:?}"
    );
}
