//! What `init` adds to the settings of Git and Renovate.

use std::process::Command;

use preclear_model::text::{Encoding, decode};
use serde_json::{Value, json};

use super::plain;
use crate::project::Project;

const OURS: [&str; 4] = [
    "approvals/images/**",
    "cluster/policy/**",
    "preclear*.schema.json",
    "preclear.test.yaml",
];

/// Whether `after` is `before` with text put in, and none taken out or moved.
fn only_adds(before: &str, after: &str) -> bool {
    let mut after = after.chars();
    before.chars().all(|wanted| after.any(|it| it == wanted))
}

fn json_in(project: &Project, name: &str) -> Value {
    serde_json::from_str(&project.read(name)).unwrap()
}

#[test]
fn git_takes_the_generated_files_for_that_and_no_other() {
    let project = plain();
    let before = "* text=auto\r\n*.png binary";
    project.write(".gitattributes", before);
    let init = project.run("init --key").exits(0);
    init.says("Added to .gitattributes");
    let after = project.read(".gitattributes");
    assert!(after.starts_with(&format!("{before}\r\n")));
    assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());

    project.here(Command::new("git").arg("init")).exits(0);
    for (path, state) in [
        ("cluster/policy/kustomization.yaml", "set"),
        ("approvals/images/_sign-offs/a.sigstore.json", "set"),
        ("preclear-target.schema.json", "set"),
        ("preclear.yaml", "unspecified"),
        ("keys/gate.pub", "unspecified"),
        ("k8s/web.yaml", "unspecified"),
    ] {
        for attribute in ["linguist-generated", "gitlab-generated"] {
            let run = project.here(Command::new("git").args(["check-attr", attribute, path]));
            assert_eq!(run.stdout, format!("{path}: {attribute}: {state}\n"));
        }
    }
}

#[test]
fn renovate_gets_one_last_rule_and_a_repository_without_it_gets_no_file() {
    let project = plain();
    let before = "{\n\t\"ignorePaths\": [\"old/**\"],\n\t\"packageRules\": [\n\t\t{\"enabled\": true}\n\t]\n}";
    project.write("renovate.json", before);
    project.run("init --key").exits(0);
    assert!(only_adds(before, &project.read("renovate.json")));
    assert_eq!(
        json_in(&project, "renovate.json"),
        json!({
            "ignorePaths": ["old/**"],
            "packageRules": [
                {"enabled": true},
                {"description": "Preclear writes these files", "matchFileNames": OURS, "enabled": false},
            ],
        })
    );

    let project = plain();
    project.write("package.json", "{\"name\": \"shop\"}");
    project.run("init --key").exits(0).never_says("enovate");
    assert_eq!(project.read("package.json"), "{\"name\": \"shop\"}");
}

#[test]
fn a_renovate_configuration_keeps_its_comments_quotes_line_ends_and_encoding() {
    let json5 = "// Ours\r\n{\r\n  extends: ['config:recommended',], /* why */\r\n  prHourlyLimit: +2, // few\r\n}\r\n";
    let one_line = r#"{"extends":["config:recommended"],"packageRules":[]}"#;
    for (name, before, encoding) in [
        (".github/renovate.json5", json5, Encoding::Utf8),
        (".renovaterc", one_line, Encoding::Utf8Bom),
        ("package.json", r#"{"renovate": {}}"#, Encoding::Utf8),
    ] {
        let project = plain();
        project.write(name, encoding.encode(before));
        project.run("init --key").exits(0);
        let bytes = std::fs::read(project.path(name)).unwrap();
        let (after, kept) = decode(name, bytes).unwrap();
        let after = after.text();
        assert!(
            only_adds(before, after) && after.contains(OURS[0]),
            "{after}"
        );
        assert_eq!(kept, encoding);
        if before.contains('\r') {
            assert_eq!(after.matches('\n').count(), after.matches("\r\n").count());
        }
    }
}

#[test]
fn a_renovate_configuration_that_cannot_be_added_to_is_left_with_the_rule_to_add() {
    for before in ["{\"extends\": [", "{\"packageRules\": {}}", "[]"] {
        let project = plain();
        project.write("renovate.json", before);
        let init = project.run("init --key").exits(0);
        init.says("cannot add to renovate.json").says(OURS[0]);
        assert_eq!(project.read("renovate.json"), before);
    }
}

#[test]
fn the_rule_is_for_paths_from_the_top_and_the_pipeline_may_push_to_a_bump() {
    let project = plain();
    project.here(Command::new("git").arg("init")).exits(0);
    project.write("renovate.json", "{}");
    project.run("init --key --ci github -o ops[1]").exits(0);
    let settings = json_in(&project, "renovate.json");
    let first = &settings["packageRules"][0]["matchFileNames"][0];
    assert_eq!(first, r"ops\[1\]/approvals/images/**");
    let author = settings["gitIgnoredAuthors"][0].as_str().unwrap();
    assert_eq!(author, "preclear@noreply.invalid");
}

#[test]
fn a_file_in_the_way_leaves_the_others_as_they_were() {
    let project = plain();
    project
        .write("renovate.json", "{}")
        .write(".gitattributes", "")
        .write(".github/workflows/preclear-sync.yaml", "mine");
    let before = project.tree("");
    let run = project.run("init --key --ci github").exits(2);
    run.says("preclear-sync.yaml already exists");
    assert_eq!(project.tree(""), before);
}
