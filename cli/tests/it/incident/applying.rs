//! What `apply` does when the folder or kubectl is at fault.

use std::os::unix::fs::PermissionsExt;

use preclear_testkit::process::Run;
use serde_json::json;

use super::compiled;
use crate::approved::{OURS, digest};
use crate::project::{Project, documents};

const RESOURCES: &str = "[ $1 = api-resources ] && echo validatingadmissionpolicies admissionregistration.k8s.io/v1 && exit";

/// Runs `apply` with a kubectl that is this script, and gives the arguments of each call too.
fn apply_with(project: &Project, script: &str) -> (Run, String) {
    project
        .write(
            "bin/kubectl",
            format!("#!/bin/sh\necho \"$*\" >> calls\n{RESOURCES}\n{script}\n"),
        )
        .write("calls", "");
    std::fs::set_permissions(
        project.path("bin/kubectl"),
        PermissionsExt::from_mode(0o755),
    )
    .unwrap();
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
    let project = compiled(OURS, "");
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
fn a_revocation_that_reaches_the_cluster_during_the_first_wait_is_not_overwritten() {
    let revoke = |project: &Project, number| {
        project
            .run(&format!("revoke {} --reason r -o out", digest(number)))
            .exits(0);
    };
    let gate = |project: &Project| {
        json!({"items": documents(&project.read("out/preclear-test.1-of-1.yaml"))}).to_string()
    };
    let incident = compiled(OURS, "");
    revoke(&incident, 3);
    // An uncompiled edit puts this revocation in a new object, which is applied and waited for first.
    let project = compiled(OURS, "");
    project
        .write("cluster", gate(&project))
        .write("later", gate(&incident));
    project.spec(&format!("mode: warn\n{OURS}"));
    revoke(&project, 2);

    let script = r#"case "$*" in
      *--dry-run*) /bin/cat marker ;;
      create*) /bin/cat > marker ;;
      delete*) echo > marker ;;
      apply*) /bin/cat; /bin/cat later > cluster ;;
      get*) /bin/cat cluster ;;
    esac"#;
    let (run, calls) = apply_with(&project, script);
    run.exits(1)
        .says("revocation-lifted")
        .says(digest(3).as_str());
    assert_eq!(
        calls
            .lines()
            .filter(|call| call.starts_with("apply"))
            .count(),
        1
    );
}
