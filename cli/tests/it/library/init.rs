//! Starting from the library.

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools;

use super::{Started, names};
use crate::project::Project;

#[test]
fn the_list_and_the_manual_have_every_policy_in_the_library() {
    let project = Project::new();
    let listing = project.run("init").exits(0).stdout;
    let rows: Vec<_> = listing
        .lines()
        .map(|line| line.split_once(' ').unwrap())
        .collect();
    let mut listed: Vec<_> = rows.iter().map(|(name, _)| *name).collect();
    listed.sort();
    assert_eq!(listed, names());
    let manual = std::fs::read_to_string(tools::root().join("docs/reference/library.md")).unwrap();
    for (name, description) in rows {
        assert!(
            description.ends_with('.') && manual.contains(&format!("| `{name}` |")),
            "{name}"
        );
    }
    assert_eq!(std::fs::read_dir(project.root()).unwrap().count(), 0);
    project
        .run("init key-singed")
        .exits(2)
        .says("did you mean `key-signed`?");
}

#[test]
fn each_policy_passes_its_cases_straight_away_and_they_both_admit_and_refuse() {
    for name in names() {
        let project = Project::new();
        project
            .run(&format!("init {name}"))
            .exits(0)
            .says("preclear test");
        let report = project.run("test --format json").exits(0).json();
        let has = |verdict| {
            report["results"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["verdict"] == verdict)
        };
        assert!(
            has("admit") && has("deny") && report["unreached"][0].is_null(),
            "{name}: {report}"
        );
        assert!(
            project
                .read("preclear.yaml")
                .starts_with("# yaml-language-server: $schema=preclear.schema.json\n")
        );
        assert!(
            !project.read("preclear.yaml").contains("BEGIN"),
            "{name} holds a key"
        );
    }
}

#[test]
fn the_schema_beside_the_policy_is_the_one_that_schema_prints() {
    let project = Project::new();
    project.run("init digests-required -o policy").exits(0);
    assert_eq!(
        project.read("policy/preclear.schema.json"),
        project.run("schema").stdout
    );
}

#[test]
fn only_test_runs_before_the_keys_exist() {
    let project = Project::new();
    project
        .run("init key-signed")
        .exits(0)
        .says("init --key-only")
        .says("as keys/release.pub");
    project
        .run("test")
        .exits(0)
        .says("keys/release.pub is missing");
    for command in [
        "compile -o out",
        "approve --image registry.example.com/web:v1 --layout .",
    ] {
        project
            .run(command)
            .exits(2)
            .says("cannot read keys/release.pub")
            .says("keys/gate.pub");
    }
}

#[test]
fn nothing_is_written_when_a_file_is_in_the_way() {
    for file in [
        "preclear.yaml",
        "preclear.test.yaml",
        "keys/gate.key",
        "keys/gate.pub",
    ] {
        let project = Project::new();
        project
            .write(file, "mine")
            .run("init key-signed --key")
            .exits(2)
            .says(&format!("{file} already exists"));
        assert_eq!(project.read(file), "mine");
        assert!(
            !project.path("preclear.schema.json").exists()
                && !project.path("keys/.gitignore").exists()
        );
    }
    let project = Project::new();
    project
        .write("keys/.gitignore", "*.key\n!gate.*")
        .run("init --key-only")
        .exits(0);
    assert_eq!(project.read("keys/.gitignore"), "*.key\n!gate.*\n*.key\n");
}

#[test]
fn the_new_key_is_private_and_signs_an_approval_off() {
    let registry = Registry::start();
    for password in [None, Some("hunter2")] {
        let Started {
            project, release, ..
        } = Started::new("key-signed");
        for file in ["keys/gate.key", "keys/gate.pub"] {
            std::fs::remove_file(project.path(file)).unwrap();
        }
        let run = |arguments: &str| {
            let password = password.map(|it| ("COSIGN_PASSWORD", it));
            Run::of(project.command().envs(password).args(arguments.split(' ')))
        };
        run("init --key-only")
            .exits(0)
            .never_says("PRIVATE KEY")
            .never_says("hunter2");
        assert_eq!(
            project.read("keys/gate.key").contains("ENCRYPTED"),
            password.is_some()
        );
        assert_eq!(project.read("keys/.gitignore"), "*.key\n");
        #[cfg(unix)]
        {
            use std::os::unix::fs::PermissionsExt;
            let mode = std::fs::metadata(project.path("keys/gate.key"))
                .unwrap()
                .permissions()
                .mode();
            assert_eq!(mode & 0o777, 0o600);
        }
        registry.push_signed("web", "v1", &release, Format::Bundle);
        let mirror = format!("--mirror registry.example.com={}", registry.host());
        run(&format!(
            "approve --image registry.example.com/web:v1 --signing-key keys/gate.key {mirror}"
        ))
        .exits(0);
        run("compile -o out").exits(0).says("1 approval");
    }
}

#[test]
fn an_optional_sign_off_key_is_put_to_use_when_it_is_made() {
    for (flag, is_used) in [("", false), ("--key", true)] {
        let project = Project::new();
        project
            .run(&format!("init digests-required {flag}"))
            .exits(0);
        assert_eq!(
            project
                .read("preclear.yaml")
                .contains("\n  approvers: [gate]"),
            is_used
        );
        project.run("compile -o out").exits(0);
    }
}

#[test]
fn the_cluster_is_a_source_alone_or_beside_others() {
    let cluster = serde_json::json!({"cluster": {}});
    for (flags, sources) in [
        ("", vec![cluster.clone()]),
        ("--source apps", vec!["apps".into(), cluster]),
    ] {
        let project = Project::new();
        project
            .run(&format!("init key-signed --key --cluster {flags}"))
            .exits(0)
            .says("preclear sync --live --signing-key keys/gate.key")
            .says("preclear apply");
        let target = crate::project::documents(&project.read("preclear.yaml")).remove(1);
        assert_eq!(target["spec"]["sources"].as_array(), Some(&sources));
    }
}
