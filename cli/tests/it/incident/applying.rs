//! What `apply` does when the folder or kubectl is at fault.

use preclear_testkit::process::Run;
use serde_json::json;

use super::compiled;
use crate::approved::OURS;
use crate::project::{Project, documents};

const RESOURCES: &str = "[ $1 = api-resources ] && echo validatingadmissionpolicies admissionregistration.k8s.io/v1 && exit";

/// Runs `apply` with a kubectl that is this script, and gives the arguments of each call too.
fn apply_with(project: &Project, script: &str) -> (Run, String) {
    project
        .write_program(
            "bin/kubectl",
            format!("#!/bin/sh\necho \"$*\" >> calls\n{RESOURCES}\n{script}\n"),
        )
        .write("calls", "");
    let mut command = project.command();
    command.env("PATH", project.path("bin")).args([
        "apply",
        "out",
        "--context",
        "prod",
        "--format",
        "json",
    ]);
    (Run::of(&mut command), project.read("calls"))
}

#[test]
fn a_kubectl_that_fails_or_prints_no_list_is_exit_3_and_nothing_is_deleted() {
    let project = compiled(&format!("mode: warn\n{OURS}"), "");
    let metadata =
        json!({"name": "preclear-test.1-of-2", "labels": {"preclear.dev/policy": "test"}});
    let leftover =
        json!({"items": [{"kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata}]});
    for (script, cause) in [
        ("echo refused >&2; exit 1".into(), "refused"),
        ("echo '{\"items\": ['".into(), "no list of objects"),
        (
            format!("echo '{leftover}'; [ $1 = get ] || {{ echo forbidden >&2; exit 1; }}"),
            "forbidden",
        ),
    ] {
        let (run, calls) = apply_with(&project, &script);
        assert_eq!(
            run.exits(3).says(cause).json()["errors"][0]["code"],
            "tool-failed"
        );
        assert!(
            calls
                .lines()
                .all(|call| call.ends_with("--context=prod") && !call.starts_with("delete")),
            "{calls}"
        );
    }
    let without_kubectl = Run::of(
        project
            .command()
            .env("PATH", project.path("out"))
            .args(["apply", "out"]),
    );
    without_kubectl.exits(3).says("kubectl is not installed");
}

#[test]
fn a_folder_that_is_not_whole_never_reaches_the_cluster() {
    const SHARD: &str = "out/preclear-test.2-of-2.yaml";
    let project = compiled(&format!("shards: 2\n{OURS}"), "");
    let refuses = |cause: &str| {
        let (run, calls) = apply_with(&project, "");
        run.exits(2).says(cause);
        assert_eq!(calls, "");
    };
    let whole = project.read(SHARD);
    project.write(SHARD, whole.split("---\n").next().unwrap());
    refuses("only a part of preclear-test.2-of-2.yaml");
    project.write(
        SHARD,
        super::conflict(&whole, &whole.replace("test", "other")),
    );
    refuses("merge conflict");
    std::fs::remove_file(project.path(SHARD)).unwrap();
    refuses("has no preclear-test.2-of-2.yaml");
    std::fs::remove_dir_all(project.path("out")).unwrap();
    refuses("has no kustomization.yaml");
}

#[test]
fn a_clock_that_is_an_hour_slow_is_named() {
    let project = compiled(&format!("mode: warn\n{OURS}"), "");
    let objects = project
        .tree("out")
        .into_values()
        .flat_map(|text| documents(&text));
    project.write(
        "cluster",
        json!({"items": objects.collect::<Vec<_>>()}).to_string(),
    );
    for (hours, is_named) in [(1, true), (0, false)] {
        let now = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours);
        let script = format!(
            "case \"$*\" in
              *--dry-run*) /bin/cat marker ;;
              create*) /bin/cat > marker; echo {now} ;;
              delete*) echo > marker ;;
              get*) /bin/cat cluster ;;
            esac"
        );
        let run = apply_with(&project, &script).0.exits(0);
        assert_eq!(
            run.stderr.contains("60 minutes behind the cluster's"),
            is_named,
            "{run:?}"
        );
    }
}

#[test]
fn two_targets_never_go_to_one_cluster_by_default() {
    let project = compiled(OURS, "");
    let targets = ["staging", "production"].map(|name| {
        let spec = json!({"sources": ["apps"], "output": name});
        json!({"apiVersion": "preclear.dev/v1", "kind": "Target", "metadata": {"name": name}, "spec": spec}).to_string()
    });
    project.write("targets.json", targets.concat());
    let apply = |arguments: &[&str]| {
        Run::of(
            project
                .command()
                .env("PATH", "")
                .arg("apply")
                .args(arguments),
        )
    };
    apply(&[]).exits(2).says("there is no Target");
    apply(&["-p", "."])
        .exits(2)
        .says("would be applied to the same cluster");
    apply(&["-p", ".", "--target", "stagin"])
        .exits(2)
        .says("did you mean");
}
