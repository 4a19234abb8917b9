//! A dump that is not whole never counts as whole, for any command that reads one.

use serde_json::json;

use super::{object, pinned, project};

#[test]
fn a_cut_off_dump_beside_a_good_file_is_exit_2_and_a_file_of_values_is_passed_over() {
    let (old, new) = (pinned("web"), pinned("cart"));
    let project = project("", &[&old, &new]);
    let approvals = project.approvals();
    project.write("dumps/good.json", object("Pod", "a", &[&new]).to_string());
    project.write(
        "dumps/values.yaml",
        "image: {repository: web}\nitems: [a, b]\n",
    );
    let commands = [
        "check dumps",
        "audit dumps",
        "prune dumps --keep 0 --signing-key gate.key",
    ];

    let pod = object("Pod", "b", &[&new]);
    for (name, text) in [
        (
            "dumps/cut.yaml",
            format!("apiVersion: v1\nitems:\n- {pod}\n"),
        ),
        (
            "dumps/cut.json",
            format!("{{\"apiVersion\": \"v1\", \"items\": [{pod},"),
        ),
    ] {
        project.write(name, text);
        for command in commands {
            project.run(command).exits(2).says(name);
        }
        assert_eq!(project.approvals(), approvals);
        std::fs::remove_file(project.path(name)).unwrap();
    }
    for command in commands {
        project.run(command).exits(0);
    }
    assert_ne!(project.approvals(), approvals);
}

#[test]
fn what_a_failed_command_leaves_is_not_taken_for_a_dump() {
    let project = project("", &[&pinned("web")]);
    project.write(
        "good.json",
        object("Pod", "a", &[&pinned("web")]).to_string(),
    );
    project.write("empty.json", "\n");
    project.write(
        "status.json",
        json!({"apiVersion": "v1", "kind": "Status", "code": 403}).to_string(),
    );
    project
        .run("audit good.json empty.json")
        .exits(0)
        .says("empty.json is empty");
    project
        .run("audit good.json status.json")
        .exits(2)
        .says("an error from the API server");
}
