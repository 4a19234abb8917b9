//! What `revoke` writes, however broken the project is.

use preclear_model::text::Encoding;

use preclear_testkit::process::Run;
use serde_json::{Value, json};

use super::{POLICY, break_the_records, compiled, conflict};
use crate::approved::{Approved, OURS, at, digest};
use crate::project::{MUTATE, Project, documents};

const GATE: &str = "out/preclear-test.1-of-1.yaml";
const REVOCATIONS: &str = "out/preclear-test.revoked.yaml";

pub(super) fn revoke(project: &Project, number: usize) -> Run {
    project.run(&format!(
        "revoke {} --reason CVE-1 -o out --format json",
        digest(number)
    ))
}

pub(super) fn revoked(project: &Project, file: &str) -> Value {
    documents(&project.read(file))[0]["spec"]["revoked"].clone()
}

pub(super) fn codes(run: &Run) -> Vec<String> {
    let findings = run.json()["findings"].as_array().unwrap().clone();
    findings
        .iter()
        .map(|finding| finding["code"].as_str().unwrap().into())
        .collect()
}

#[test]
fn the_folder_is_what_compile_would_write_with_its_flags_and_a_second_run_changes_nothing() {
    for (spec, flags) in [
        ("", ""),
        ("shards: 3\n", &format!("{MUTATE} --server-side")),
    ] {
        let project = compiled(&format!("{spec}{OURS}"), flags);
        let run = revoke(&project, 2).exits(0);
        let affected = json!({"policy": "test", "repository": "r.test/web", "digest": digest(2), "tags": ["v2"], "via": []});
        assert_eq!(run.json()["affected"], json!([affected]));
        assert_eq!((&run.json()["version"], codes(&run).len()), (&json!(1), 0));
        assert_eq!(
            revoked(&project, POLICY),
            json!([{"digest": digest(2), "reason": "CVE-1"}])
        );
        project
            .run(&format!("compile -o out --check {flags}"))
            .exits(0);

        let again = revoke(&project, 2).exits(0).json();
        assert_eq!(again["policies"][0]["changed"], false);
        assert_eq!(
            (&again["outputs"][0]["changed"], &again["findings"]),
            (&json!([]), &json!([]))
        );
    }
}

#[test]
fn with_broken_approvals_or_uncompiled_edits_only_the_revocations_change() {
    type Breakage = fn(&Approved);
    let breakages: [(Breakage, &str); 7] = [
        (|project| break_the_records(project), "approvals-frozen"),
        (
            |project| std::fs::remove_file(project.path("gate.pub")).unwrap(),
            "approvals-frozen",
        ),
        (
            |project| std::fs::write(project.path("gate.pub"), "<<<<<<< HEAD").unwrap(),
            "approvals-frozen",
        ),
        (|project| project.remove_folder("approvals"), "out-of-date"),
        (
            |project| project.spec(&OURS.replace("}]", ", signedBy: [gate]}]")),
            "out-of-date",
        ),
        (
            |project| project.spec(&format!("unmatched: allow\n{OURS}")),
            "out-of-date",
        ),
        (
            |project| project.set(OURS, &[at("r.test/web:v2", 2), at("r.test/unreleased", 4)]),
            "out-of-date",
        ),
    ];
    for (breakage, code) in breakages {
        let project = compiled(OURS, "");
        let gate = project.read(GATE);
        breakage(&project);
        let run = revoke(&project, 2)
            .exits(0)
            .says("Only the revocations of out");
        assert_eq!(codes(&run).last().unwrap(), code);
        assert_eq!(project.read(GATE), gate);
        for name in [digest(2).as_str(), "r.test/web:v2"] {
            assert!(
                project
                    .read(REVOCATIONS)
                    .contains(&format!("'{name}':'CVE-1'"))
            );
        }
    }
}

#[test]
fn a_conflict_in_the_folder_keeps_the_approvals_of_head_and_the_revocations_of_both_sides() {
    let other_revocation = format!(
        "{OURS}revoked: [{{digest: '{}', reason: older}}]\n",
        digest(3)
    );
    let incoming = Approved::new(&other_revocation, &[at("r.test/unreleased", 4)]);
    incoming.run("compile -o out").exits(0);

    let project = compiled(OURS, "");
    let gate = project.read(GATE);
    for file in [GATE, REVOCATIONS] {
        project.write(file, conflict(&project.read(file), &incoming.read(file)));
    }
    break_the_records(&project);
    revoke(&project, 2).exits(0).says("had a merge conflict");
    assert_eq!(project.read(GATE), gate);
    let revocations = project.read(REVOCATIONS);
    assert!(revocations.contains(&format!("'{}':'older'", digest(3))));
    assert!(revocations.contains(&format!("'{}':'CVE-1'", digest(2))));
}

#[test]
fn every_policy_and_every_targets_folder_get_it_and_a_damaged_folder_holds_up_no_other() {
    let project = compiled(OURS, "");
    project.add_policy("second", OURS, &[at("r.test/api", 2)]);
    project.run("compile -p second.yaml -o second").exits(0);
    project.run("compile -p . -o both").exits(0);
    let target = |name: &str| {
        let spec = json!({"sources": ["missing"], "output": name});
        json!({"apiVersion": "preclear.dev/v1", "kind": "Target", "metadata": {"name": name}, "spec": spec})
    };
    project.write(
        "targets.json",
        ["out", "second", "both"]
            .map(|name| target(name).to_string())
            .concat(),
    );
    let sound = project.read("out/preclear-test.1-of-1.yaml");
    project.write("out/preclear-test.1-of-1.yaml", format!("{sound}\n[\n"));

    let command = format!("revoke -p . {} --reason r", digest(2));
    project
        .run(&command)
        .exits(2)
        .says("Not every compiled folder has the change")
        .says("second: r.test/api@");
    project
        .run("compile -p second.yaml -o second --check")
        .exits(0);
    project.run("compile -p . -o both --check").exits(0);
    project.write("out/preclear-test.1-of-1.yaml", sound);
    project
        .run(&command)
        .exits(0)
        .says("preclear apply --target out --policy .");
    assert!(project.read(REVOCATIONS).contains(digest(2).as_str()));

    // The files of a policy that is not given stay as they are.
    project
        .run(&format!("revoke {} --reason r -o both", digest(3)))
        .exits(0)
        .says("also has policy \"second\"");
    assert!(
        project
            .read("both/kustomization.yaml")
            .contains("preclear-second.")
    );
    assert_eq!(
        project.tree("both")["preclear-second.1-of-1.yaml"],
        project.read("second/preclear-second.1-of-1.yaml")
    );
}

#[test]
fn the_file_keeps_its_comments_line_ends_and_encoding_and_the_reason_stays_text() {
    let project = compiled(&format!("# Ours.\n{OURS}"), "");
    let before = project.read(POLICY).replace('\n', "\r\n");
    project.write(POLICY, Encoding::Utf16Le.encode(&before));
    let arguments = [
        "revoke",
        digest(2).as_str(),
        "-o",
        "out",
        "--reason",
        "a: 'b' #c\n- é",
    ]
    .map(String::from);
    Run::of(project.command().args(arguments)).exits(0);

    let (after, encoding) =
        preclear_model::text::decode("", std::fs::read(project.path(POLICY)).unwrap()).unwrap();
    let added = after.text().strip_prefix(&before).unwrap();
    assert_eq!(
        (
            encoding,
            added.matches("\r\n").count(),
            added.lines().count()
        ),
        (Encoding::Utf16Le, 3, 3)
    );
    assert_eq!(
        documents(after.text())[0]["spec"]["revoked"][0]["reason"],
        "a: 'b' #c - é"
    );
}

#[test]
fn a_slip_in_the_arguments_changes_nothing() {
    let project = compiled(OURS, "");
    let before = project.read(POLICY);
    project
        .run(&format!("revoke {} --reason r -o typo", digest(1)))
        .exits(2)
        .says("holds no output");
    for (image, help) in [
        ("r.test/web:v9", "r.test/web:v9@sha256:"),
        ("r.test/web", "name:tag"),
        ("sha256:4f2a", "all 64 digits"),
    ] {
        project
            .run(&format!("revoke {image} --reason r"))
            .exits(2)
            .says(help);
    }
    assert_eq!(project.read(POLICY), before);
}

#[test]
fn a_revocation_always_denies_and_has_the_scope_of_the_gate_and_not_of_uncompiled_edits() {
    let narrow = "mode: warn\nnamespaces: {exclude: [shop, 'team-*']}\npods: {selector: {matchLabels: {checked: 'yes'}}}\n";
    for (compiled_with, edited_to) in [("", narrow), (narrow, "")] {
        let project = compiled(&format!("{compiled_with}{OURS}"), "");
        project.spec(&format!("{edited_to}{OURS}"));
        revoke(&project, 2).exits(0).says("Only the revocations");

        let [gate, revocations] = ["1-of-1", "revoked"].map(|part| {
            let objects = documents(&project.read(&format!("out/preclear-test.{part}.yaml")));
            let named = |list: &str, name: &str| {
                let mut all = objects[0]["spec"][list].as_array().into_iter().flatten();
                all.find(|named| named["name"] == name).cloned()
            };
            json!([
                objects[0]["spec"]["matchConstraints"],
                named("matchConditions", "namespace-is-covered"),
                named("variables", "changed").unwrap(),
            ])
        });
        assert_eq!(revocations, gate);
        assert_eq!(
            documents(&project.read(REVOCATIONS))[1]["spec"]["validationActions"],
            json!(["Deny"])
        );
    }
}

#[test]
fn a_folder_that_has_lost_its_gate_or_a_part_of_it_is_reported_and_left_alone() {
    let damages: [fn(&str) -> Option<String>; 3] = [
        |_| None,
        |whole| whole.split("---\n").next().map(Into::into),
        |whole| whole.lines().next().map(Into::into),
    ];
    for damage in damages {
        let project = compiled(&format!("unmatched: warn\n{OURS}"), "");
        match damage(&project.read(GATE)) {
            Some(text) => drop(project.write(GATE, text)),
            None => std::fs::remove_file(project.path(GATE)).unwrap(),
        }
        let before = project.tree("out");
        let except = project.run("except redis --reason r --until 1h -o out");
        for run in [except, revoke(&project, 2)] {
            run.exits(2)
                .says("preclear-test.1-of-1.yaml")
                .says("restore it from Git");
        }
        assert_eq!(project.tree("out"), before);
    }
}
