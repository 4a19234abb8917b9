//! What `revoke` writes, however broken the project is.

use preclear_model::text::Encoding;

use preclear_testkit::process::Run;
use serde_json::{Value, json};

use super::{POLICY, break_the_records, compiled, conflict};
use crate::approved::{Approved, OURS, at, digest};
use crate::project::{MUTATE, Project, documents};

fn revoke(project: &Project, number: usize) -> Run {
    project.run(&format!(
        "revoke {} --reason CVE-1 -o out --format json",
        digest(number)
    ))
}

fn revoked(project: &Project, file: &str) -> Value {
    documents(&project.read(file))[0]["spec"]["revoked"].clone()
}

fn codes(run: &Run) -> Vec<String> {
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
fn broken_approvals_or_keys_give_the_same_folder_as_sound_ones_and_a_warning() {
    let sound = compiled(OURS, "");
    revoke(&sound, 2).exits(0);
    let breakages: [fn(&Approved); 6] = [
        |project| break_the_records(project),
        |project| project.remove_folder("approvals"),
        |project| std::fs::remove_file(project.path("gate.pub")).unwrap(),
        |project| std::fs::write(project.path("gate.pub"), "<<<<<<< HEAD").unwrap(),
        |project| project.spec(&OURS.replace("}]", ", signedBy: [gate]}]")),
        |project| project.set(OURS, &[at("r.test/web", 2), at("r.test/unreleased", 4)]),
    ];
    for breakage in breakages {
        let project = compiled(OURS, "");
        breakage(&project);
        let run = revoke(&project, 2)
            .exits(0)
            .says("stay exactly those of the last compiled output");
        assert_eq!(codes(&run), ["approvals-frozen"]);
        assert_eq!(project.tree("out"), sound.tree("out"));
    }
}

#[test]
fn a_rule_that_was_never_compiled_stays_out_of_the_folder() {
    let project = compiled(&OURS.replace("}]", ", admit: pinned}]"), "");
    let before = project.tree("out");
    project.spec(OURS);
    revoke(&project, 2).exits(0).says("an object of their own");

    let after = project.tree("out");
    assert_eq!(
        after["preclear-test.1-of-1.yaml"],
        before["preclear-test.1-of-1.yaml"]
    );
    assert!(after["preclear-test.revoked-1-of-1.yaml"].contains(digest(2).as_str()));
    assert_eq!(
        after["kustomization.yaml"]
            .matches("preclear-test.")
            .count(),
        2
    );
}

#[test]
fn a_conflict_in_the_folder_keeps_the_approvals_of_head_and_the_revocations_of_both_sides() {
    const GATE: &str = "out/preclear-test.1-of-1.yaml";
    let other_revocation = format!(
        "{OURS}revoked: [{{digest: '{}', reason: older}}]\n",
        digest(3)
    );
    let incoming = Approved::new(&other_revocation, &[at("r.test/unreleased", 4)]);
    incoming.run("compile -o out").exits(0);
    let expected = compiled(&other_revocation, "");
    revoke(&expected, 2).exits(0);

    let project = compiled(OURS, "");
    project.write(GATE, conflict(&project.read(GATE), &incoming.read(GATE)));
    break_the_records(&project);
    revoke(&project, 2).exits(0).says("had a merge conflict");
    assert_eq!(project.tree("out"), expected.tree("out"));
}

/// Digest 2 is a child of the index 1, under `approved-tag`.
fn with_a_child() -> Approved {
    let project = compiled(&OURS.replace("}]", ", admit: approved-tag}]"), "");
    let mut entries = project.entries_for(&[at("r.test/web:v1", 1), at("r.test/web:amd", 2)]);
    let child = entries.iter_mut().find(|entry| entry.digest == digest(2));
    child.unwrap().via.insert(digest(1));
    project.approve(&entries);
    project.run("compile -o out").exits(0);
    project
}

#[test]
fn an_index_takes_its_children_and_tags_with_it_even_when_the_records_are_broken() {
    let project = with_a_child();
    break_the_records(&project);
    let run = revoke(&project, 1).exits(0);
    assert_eq!(run.json()["affected"].as_array().unwrap().len(), 2);
    let entry = &revoked(&project, POLICY)[0];
    assert_eq!(entry["children"], json!([digest(2)]));
    assert_eq!(entry["tags"], json!(["r.test/web:amd", "r.test/web:v1"]));
    assert_eq!(
        revoke(&project, 1).exits(0).json()["policies"][0]["changed"],
        false
    );
}

#[test]
fn the_command_says_where_a_revocation_may_not_reach() {
    let project = with_a_child();
    revoke(&project, 2)
        .exits(0)
        .says(&format!("{} is an approved index", at("r.test/web", 1)));
    assert_eq!(
        codes(&revoke(&project, 9).exits(0).says("no approval has")),
        ["revocation-incomplete"]
    );

    break_the_records(&project);
    project.remove_folder("out");
    let without_output = project.run(&format!("revoke {} --reason r", at("r.test/web:v1", 1)));
    without_output
        .exits(0)
        .says("which children and tags")
        .says("no compiled folder was updated");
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
        .says("lacks the change")
        .says("second: r.test/api@");
    project
        .run("compile -p second.yaml -o second --check")
        .exits(0);
    project.run("compile -p . -o both --check").exits(0);
    project.write("out/preclear-test.1-of-1.yaml", sound);
    project.run(&command).exits(0).says("preclear apply ./out");
    project.run("compile -o out --check").exits(0);

    // The files of a policy that is not given stay as they are.
    project
        .run(&format!("revoke {} --reason r -o both", digest(3)))
        .exits(0);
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
    project
        .run("revoke r.test/web:v1 --reason r -o out")
        .exits(2)
        .says("preclear explain");
    assert_eq!(project.read(POLICY), before);
}

#[test]
fn a_revocation_beside_the_gate_has_the_gates_mode_and_scope_and_not_those_of_uncompiled_edits() {
    let narrow = "mode: warn\nnamespaces: {exclude: [shop, 'team-*']}\npods: {selector: {matchLabels: {checked: 'yes'}}}\n";
    for (compiled_with, edited_to) in [("", narrow), (narrow, "")] {
        let project = compiled(&format!("{compiled_with}{OURS}"), "");
        project.spec(&format!("{edited_to}{OURS}"));
        revoke(&project, 2).exits(0).says("an object of their own");

        let [gate, revocations] = ["1-of-1", "revoked-1-of-1"].map(|part| {
            let objects = documents(&project.read(&format!("out/preclear-test.{part}.yaml")));
            let named = |list: &str, name: &str| {
                let mut all = objects[0]["spec"][list].as_array().into_iter().flatten();
                all.find(|named| named["name"] == name).cloned()
            };
            json!([
                objects[1]["spec"]["validationActions"],
                objects[0]["spec"]["matchConstraints"],
                named("matchConditions", "namespace-is-covered"),
                named("variables", "changed").unwrap(),
            ])
        });
        assert_eq!(revocations, gate);
        assert_eq!(gate[0][0] == "Deny", compiled_with.is_empty());
    }
}

#[test]
fn a_folder_that_has_lost_its_gate_or_a_part_of_it_is_reported_and_left_alone() {
    const GATE: &str = "out/preclear-test.1-of-1.yaml";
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
