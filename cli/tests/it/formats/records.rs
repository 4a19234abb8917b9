//! Stored projects that have records and a Target. None has a private key, or a registry to reach.

use preclear_testkit::api::pod;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};
use serde_json::json;

use super::stored;
use crate::project::Project;

const REVOCATIONS: &str = "out/preclear-production.revoked.yaml";
/// What the plain file ran before its last release.
const PREVIOUS: &str =
    "r.test/web:v1@sha256:fe01567ef726b441a93546cc10297310a6ef4c2c102dc475a2f1088aa23eec26";
const WORKER: &str =
    "r.test/worker:v1@sha256:c7ef877fb782038408fc3017bd838de55da861fd68bb73264674cb6ec24fd604";
const REVOKED: &str =
    "r.test/bad@sha256:bea738bf7f97ece32e2032e12059932841355d7206e2ac20767cf2247f4ae997";

#[test]
fn version_1_of_records_opens_whole_and_only_its_state_is_rewritten() {
    let project = stored("records-v1");
    project.run("compile -o out").exits(0).says("3 approvals");
    project.run("check apps").exits(0).says("2 admitted");
    let synced = project.run("sync --format json").exits(0).json();
    assert_eq!(synced["changed"], json!(["out/pins.txt"]), "{synced}");
    assert_eq!(synced["releases"], json!([]), "pins.txt is read");
}

#[test]
fn version_1_of_records_is_still_bound_to_its_keys() {
    for (key, reason) in [("release.pub", "is stale"), ("web.pub", "sign-off")] {
        let project = stored("records-v1");
        project.write(key, Key::generate().public_pem());
        project.run("compile -o out").exits(1).says(reason);
    }
}

fn check(project: &Project, image: &str) -> Run {
    project.write("pod.json", pod("shop", &[image]).to_string());
    project.run("check pod.json")
}

/// Runs `sync` with helm and kustomize, and fails the test if it asks any registry.
fn sync(project: &Project, flags: &str) -> Option<Run> {
    let helm = tool(Set::Current, "helm")?;
    let registry = Registry::start();
    let mut command = project.command();
    command
        .env("PATH", helm.parent().unwrap())
        .arg("sync")
        .args(flags.split_whitespace());
    let run = Run::of(command.arg(format!("--mirror=r.test={}", registry.host())));
    assert!(registry.take_requests().is_empty(), "{}", run.all());
    Some(run)
}

#[test]
fn a_stored_folder_takes_a_revocation_and_an_exception_at_once_with_or_without_its_records() {
    for has_records in [true, false] {
        let project = stored("targets-v1");
        let approvals = project.approvals();
        if !has_records {
            project.remove_folder("approvals");
        }
        project
            .run(&format!("revoke {WORKER} --reason Backdoor"))
            .exits(0)
            .says("ends 1 approval");
        project
            .run("except r.test/fix:v2 -n shop --until 1h --reason Urgent.")
            .exits(0);

        let folder: String = project.tree("out").into_values().collect();
        let (_, previous) = PREVIOUS.rsplit_once(':').unwrap();
        for text in [
            "CVE-2026-1",
            "Backdoor",
            "r.test/hotfix",
            "r.test/fix",
            previous,
            "MutatingAdmissionPolicy",
        ] {
            assert!(folder.contains(text), "{text}");
        }

        project.restore("approvals", &approvals);
        project.run("compile -o out").exits(0);
        check(&project, WORKER)
            .exits(1)
            .says("is revoked (Backdoor)");
        check(&project, REVOKED)
            .exits(1)
            .says("is revoked (CVE-2026-1)");
        for image in [PREVIOUS, "r.test/fix:v2", "r.test/hotfix:v1"] {
            check(&project, image).exits(0);
        }
    }
}

#[test]
fn sync_takes_over_a_stored_project_with_no_key_or_registry_and_forgets_nothing() {
    let project = stored("targets-v1");
    let kept = ["approvals", "apps", "base", "charts"];
    let before = kept.map(|folder| project.tree(folder));
    let Some(run) = sync(&project, "--format json") else {
        return;
    };
    assert_eq!(run.exits(0).json()["releases"], json!([]));
    assert_eq!(kept.map(|folder| project.tree(folder)), before);
    sync(&project, "--check")
        .unwrap()
        .exits(0)
        .says("3 admitted");

    let (_, previous) = PREVIOUS.split_once('@').unwrap();
    let state = project.read("out/pins.txt");
    assert!(
        state.contains("version 2") && state.contains(previous),
        "{state}"
    );
    assert!(project.read(REVOCATIONS).contains("CVE-2026-1"));
}

#[test]
fn a_stored_pin_still_follows_its_charts_tag_once_its_comment_is_gone() {
    let project = stored("targets-v1");
    let Some(run) = sync(&project, "") else {
        return;
    };
    run.exits(0);
    let values = project.read("worker.yaml");
    let uncommented = values.split(" # preclear").next().unwrap().trim_end();
    project.write("worker.yaml", format!("{uncommented}\n"));
    sync(&project, "--check").unwrap().exits(0);

    let chart = project.read("charts/worker/Chart.yaml");
    project.write(
        "charts/worker/Chart.yaml",
        chart.replace("appVersion: v1", "appVersion: v2"),
    );
    sync(&project, "--check")
        .unwrap()
        .exits(1)
        .says("r.test/worker:v2");
}
