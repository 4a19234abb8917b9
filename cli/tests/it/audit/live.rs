//! `audit --live`, through a stand-in for kubectl.

use preclear_testkit::process::Run;
use serde_json::json;

use super::{object, pinned, project};
use crate::project::Project;

/// With an empty script there is no kubectl.
fn audit_through(project: &Project, script: &str) -> Run {
    let mut command = project.command();
    command
        .args(["audit", "--live"])
        .env("PATH", project.path("bin"));
    if !script.is_empty() {
        project.write_program(
            "bin/kubectl",
            format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"),
        );
    }
    project.here(&mut command)
}

#[test]
fn a_cluster_with_no_pod_is_whole_and_a_dump_with_none_is_not() {
    let image = pinned("web");
    let project = project("", &[&image]);
    project.write(
        "idle.json",
        object("Deployment", "web", &[&image]).to_string(),
    );
    audit_through(&project, "cat idle.json")
        .exits(0)
        .never_says("incomplete-dump");
    project
        .run("audit idle.json")
        .exits(0)
        .says("incomplete-dump");
}

#[test]
fn a_kubectl_that_gives_no_whole_answer_is_exit_3() {
    let project = project("", &[]);
    let list = |items| json!({"apiVersion": "v1", "items": items, "kind": "List"});
    let whole = list(vec![object("Pod", "a", &["nginx"])]).to_string();
    project.write("whole.json", &whole);
    project.write("cut.json", &whole[..whole.len() - 5]);
    project.write("none.json", list(Vec::new()).to_string());
    let audit = |script| audit_through(&project, script);
    audit("").exits(3).says("kubectl is not installed");
    audit("cat whole.json")
        .exits(1)
        .says("nginx matches no rule");
    audit("cat whole.json; echo 'jobs is forbidden' >&2; exit 1")
        .exits(3)
        .says("jobs is forbidden");
    audit("cat whole.json; exit 7")
        .exits(3)
        .says("kubectl ended with");
    audit("cat cut.json").exits(3).says("is cut off");
    audit("cat none.json").exits(3).says("printed no object");
    project.run("audit whole.json --context a").exits(2);
}
