//! A policy, lock, record and sign-off that a release stored open in every later one.

use preclear_model::Source;
use preclear_model::approval::Lock;
use preclear_testkit::api::pod;
use preclear_testkit::keys::Key;
use walkdir::WalkDir;

use crate::approved::at;
use crate::project::Project;

fn stored(version: &str) -> Project {
    let project = Project::new();
    let folder = format!("{}/tests/formats/{version}", env!("CARGO_MANIFEST_DIR"));
    for entry in WalkDir::new(&folder).into_iter().map(Result::unwrap) {
        if entry.file_type().is_file() {
            let name = entry
                .path()
                .strip_prefix(&folder)
                .unwrap()
                .to_str()
                .unwrap();
            project.write(name, std::fs::read(entry.path()).unwrap());
        }
    }
    project
}

#[test]
fn version_1_opens_whole_and_keeps_its_names() {
    let project = stored("v1");
    let compiled = project
        .run("compile -o out --mutate --kubernetes 1.34 --format json")
        .exits(0);
    let parts = ["1-of-2", "2-of-2", "pin-1-of-2", "pin-2-of-2"];
    let names = parts.map(|part| format!("preclear-stored.{part}.yaml"));
    assert_eq!(compiled.json()["changed"].as_array().unwrap()[..4], names);

    let tags = [
        "ghcr.io/acme/web:v1",
        "quay.io/partner/api:2",
        "redis:7",
        "postgres:17",
    ];
    project.write("pod.json", pod("shop", &tags).to_string());
    project.run("pin pod.json --write").exits(0);
    for (number, tag) in tags.into_iter().enumerate() {
        assert!(project.read("pod.json").contains(&at(tag, number)), "{tag}");
    }
    project.run("check pod.json").exits(0);
    project.write("child.json", pod("shop", &[at("redis", 4)]).to_string());
    project.run("check child.json").exits(1).says("is revoked");

    let text = project.read("preclear.lock");
    assert_eq!(
        Lock::parse(&Source::new("lock", &text))
            .unwrap()
            .to_text()
            .unwrap(),
        text
    );
}

#[test]
fn version_1_is_still_bound_to_its_keys() {
    for (key, reason) in [("release.pub", "is stale"), ("gate.pub", "sign-off")] {
        let project = stored("v1");
        project.write(key, Key::generate().public_pem());
        project.run("compile -o out").exits(1).says(reason);
    }
}

#[test]
fn version_1_of_records_opens_whole_and_needs_no_rewriting() {
    let project = stored("records-v1");
    project.run("compile -o out").exits(0).says("3 approvals");
    project.run("check apps").exits(0).says("2 admitted");
    let synced = project.run("sync --format json").exits(0).json();
    assert_eq!(synced["changed"], serde_json::json!([]), "{synced}");
    assert_eq!(
        synced["releases"],
        serde_json::json!([]),
        "pins.txt is read"
    );
}

#[test]
fn version_1_of_records_is_still_bound_to_its_keys() {
    for (key, reason) in [("release.pub", "is stale"), ("web.pub", "sign-off")] {
        let project = stored("records-v1");
        project.write(key, Key::generate().public_pem());
        project.run("compile -o out").exits(1).says(reason);
    }
}
