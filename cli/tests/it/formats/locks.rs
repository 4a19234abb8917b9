//! Stored projects that keep their approvals in locks.

use preclear_testkit::api::{first_image, pod};
use preclear_testkit::keys::Key;
use preclear_testkit::{lock, records};
use serde_json::Value;

use super::stored;
use crate::approved::at;
use crate::project::documents;

#[test]
fn version_1_opens_whole_and_keeps_its_names() {
    let project = stored("v1");
    let compiled = project
        .run("compile -o out --mutate --kubernetes 1.34 --format json")
        .exits(0);
    let parts = ["revoked", "1-of-2", "2-of-2", "pin-1-of-2", "pin-2-of-2"];
    let names = parts.map(|part| format!("preclear-stored.{part}.yaml"));
    assert_eq!(compiled.json()["changed"].as_array().unwrap()[..5], names);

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
fn every_field_of_version_1_reaches_its_record() {
    let project = stored("v1");
    // The key that signed it is gone, so another takes its place.
    let gate = project.new_key("gate");
    lock::sign_off(&project.path("preclear.lock"), &gate, records::SIGN_OFF);
    let entries = documents(&project.read("preclear.lock"))[0]["entries"].clone();
    project.run("compile -o out").exits(0);

    project
        .run("migrate --signing-key gate.key")
        .exits(0)
        .says("Moved 5 entries");
    let moved: Value = serde_json::to_value(project.entries()).unwrap();
    assert_eq!(moved, entries);
    project.run("compile -o out --check").exits(0);
}

#[test]
fn the_locks_of_two_teams_compile_over_their_old_folder_which_then_takes_a_revocation() {
    const GATE: &str = "cluster/policy/preclear-production.1-of-1.yaml";
    let project = stored("locks-v1");
    let locks = project.tree("locks");
    let old = project.read(GATE);
    project
        .run("compile -o cluster/policy --check")
        .exits(1)
        .says("out of date");
    project
        .run("compile -o cluster/policy")
        .exits(0)
        .says("3 approvals");
    assert!(project.read(GATE).contains("dyn(variables)"));

    project
        .run("pin apps/base --write")
        .exits(0)
        .says("Pinned 3 images");
    project.run("check apps/base").exits(0).says("2 admitted");
    let web = &documents(&project.read("apps/base/web.yaml"))[0];
    let (_, hex) = first_image(web).rsplit_once(':').unwrap();
    assert!(old.contains(hex) && project.read(GATE).contains(hex));

    project
        .run(&format!(
            "revoke sha256:{hex} --reason CVE-1 -o cluster/policy"
        ))
        .exits(0);
    project.run("compile -o cluster/policy --check").exits(0);
    project
        .run("check apps/base")
        .exits(1)
        .says("is revoked (CVE-1)");
    assert_eq!(project.tree("locks"), locks);
}
