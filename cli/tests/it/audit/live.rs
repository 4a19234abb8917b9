//! `audit --live`, through a real kubectl and through one that fails.

use std::os::unix::fs::PermissionsExt;

use preclear_testkit::cluster::Cluster;
use serde_json::json;

use super::{object, project};
use crate::manual::Shell;

/// Part of the test of the manual, whose cluster has just passed an audit.
pub(super) fn each_context_is_read_with_its_own_rights(shell: &Shell, cluster: &Cluster) {
    let original = std::fs::read(cluster.kubeconfig()).unwrap();
    let mut config: serde_json::Value = serde_json::from_slice(&original).unwrap();
    let mut nobody = config["users"][0].clone();
    nobody["name"] = "nobody".into();
    nobody["user"]["as"] = "nobody".into();
    config["users"].as_array_mut().unwrap().push(nobody);
    for (name, user) in [("second", "admin"), ("forbidden", "nobody")] {
        let context = json!({"name": name, "context": {"cluster": "test", "user": user}});
        config["contexts"].as_array_mut().unwrap().push(context);
    }
    shell.project.write("contexts.json", config.to_string());
    let audit = |flags| {
        shell.run(&format!(
            "KUBECONFIG=contexts.json preclear audit --live {flags}"
        ))
    };

    let both = audit("--context test --context second --format json")
        .exits(0)
        .json();
    let results = both["results"].as_array().unwrap();
    let web = results.iter().filter(|result| result["name"] == "web");
    assert_eq!(
        web.map(|result| &result["context"]).collect::<Vec<_>>(),
        ["test", "second"]
    );
    assert_eq!(both["drift"], json!([]));
    assert!(both["uncovered"].to_string().contains("kube-system"));

    audit("--context test --context forbidden --image-list partial.txt")
        .exits(3)
        .says("context \"forbidden\"")
        .says("Forbidden")
        .never_says("covered workload");
    assert!(!shell.project.path("partial.txt").exists());
    audit("--context unknown").exits(3).says("unknown");
}

#[test]
fn a_kubectl_that_gives_no_whole_answer_is_exit_3() {
    let project = project("", &[]);
    let list = |items| json!({"apiVersion": "v1", "items": items, "kind": "List"});
    let whole = list(vec![object("Pod", "a", &["nginx"])]).to_string();
    project.write("whole.json", &whole);
    project.write("cut.json", &whole[..whole.len() - 5]);
    project.write("none.json", list(Vec::new()).to_string());
    let audit = |script: &str| {
        let mut command = project.command();
        command
            .args(["audit", "--live"])
            .env("PATH", project.path("bin"));
        if !script.is_empty() {
            project.write(
                "bin/kubectl",
                format!("#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n"),
            );
            std::fs::set_permissions(
                project.path("bin/kubectl"),
                PermissionsExt::from_mode(0o755),
            )
            .unwrap();
        }
        project.here(&mut command)
    };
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
