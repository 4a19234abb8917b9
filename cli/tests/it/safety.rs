//! No exit 0 rests on nothing, no approver signs what it has not seen, and text stays text.

use std::os::unix::fs::{MetadataExt, chown};

use preclear_testkit::api::pod;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::records;
use preclear_testkit::registry::Registry;

use serde_json::json;

use crate::approved::{Approved, OURS, at};
use crate::project::Project;

const SIGNED: &str = "rules: [{name: ours, images: ['r.test/**'], signedBy: [gate]}]\n";

fn online(project: &Project, registry: &Registry, arguments: &str) -> Run {
    project.run(&format!("{arguments} --mirror r.test={}", registry.host()))
}

#[test]
fn an_exception_that_has_ended_excuses_no_unsigned_image() {
    let project = Approved::empty();
    let registry = Registry::start();
    registry.push_image("web", "v1");
    project.write("pod.json", pod("shop", &["r.test/web:v1"]).to_string());
    for (until, code) in [("2099-01-01", 0), ("2020-01-01", 1)] {
        project.spec(&format!(
            "{SIGNED}exceptions: [{{images: [r.test/web], until: {until}, reason: r}}]"
        ));
        for command in ["verify pod.json", "approve pod.json"] {
            online(&project, &registry, command)
                .exits(code)
                .says("r.test/web:v1@");
        }
    }
}

#[test]
fn a_digest_that_another_approver_recorded_is_verified_before_this_one_signs_for_it() {
    let project = Approved::empty();
    let other = project.new_key("other");
    let signers =
        "signers: {gate: {key: gate.pub}, other: {key: other.pub}}\napprovers: [gate, other]";
    project.policy(&format!("{signers}\n{SIGNED}"));
    let registry = Registry::start();
    let unsigned = registry.push_image("web", "bad");
    let signed = registry.push_signed("web", "good", &project.gate, Format::Bundle);
    let theirs = [&unsigned, &signed].map(|digest| format!("r.test/web@{digest}"));
    records::write(
        &project.path("approvals/test"),
        &project.entries_for(&theirs),
        "other",
        &other,
    );

    let approve = |tag| {
        online(
            &project,
            &registry,
            &format!("approve --image r.test/web:{tag} --signing-key gate.key"),
        )
    };
    approve("bad").exits(1).says("image-refused");
    assert_eq!(project.records().len(), 2);
    approve("good").exits(0).says("image signed by gate");
}

#[test]
fn a_run_that_had_nothing_to_check_says_so() {
    let project = Approved::new(OURS, crate::approved::NO_IMAGES);
    project.write("empty.txt", "# none\n");
    project.write(
        "config.json",
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}}).to_string(),
    );
    for command in [
        "verify --image-list empty.txt",
        "approve --image-list empty.txt",
        "verify config.json",
        "verify",
    ] {
        project
            .run(command)
            .exits(0)
            .says("warning")
            .says("nothing was checked");
    }
}

#[test]
fn a_name_cannot_drive_the_terminal_or_start_a_line_and_a_path_is_quoted() {
    let project = Approved::new(OURS, crate::approved::NO_IMAGES);
    let mut object = pod("shop", &["redis"]);
    object["metadata"]["name"] = "a\u{1b}[2J\n::error::b".into();
    project.write("pod.json", object.to_string());
    for command in [
        "check pod.json --format github",
        "check pod.json",
        "check pod.json --explain",
        "pin pod.json",
        "audit pod.json",
    ] {
        let output = project.run(command).exits(1).all();
        assert!(!output.contains('\u{1b}'), "{command}: {output}");
        assert!(
            output
                .lines()
                .all(|line| !line.trim_start().starts_with("::error::b")),
            "{command}: {output}"
        );
    }

    Run::of(project.command().args(["compile", "-o", "my team"]))
        .exits(0)
        .says("preclear apply 'my team'");
}

#[test]
fn a_rewritten_file_keeps_its_owner_and_nothing_is_left_beside_it() {
    let project = Approved::new(OURS, &[at("r.test/web:v1", 1)]);
    project.write("app/pod.json", pod("shop", &["r.test/web:v1"]).to_string());

    // Only root can give a file away. For anyone else the owner is their own either way.
    let _ = chown(project.path("app/pod.json"), Some(1234), Some(5678));
    let owner = || {
        project
            .path("app/pod.json")
            .metadata()
            .map(|file| (file.uid(), file.gid()))
            .unwrap()
    };
    let before = owner();

    project
        .run("pin app --write")
        .exits(0)
        .says("Pinned 1 image");
    assert_eq!(owner(), before);
    assert_eq!(project.tree("app").len(), 1);
}

#[test]
fn files_that_are_no_manifests_can_be_left_out() {
    let project = Approved::new(OURS, &[at("r.test/web:v1", 1)]);
    project.write(
        "app/pod.json",
        pod("shop", &[at("r.test/web:v1", 1)]).to_string(),
    );
    project.write("app/x/testdata/broken.yaml", "kind: [");
    for command in [
        "check app",
        "pin app",
        "approve app",
        "prune app --keep 1",
        "audit app",
    ] {
        project.run(command).exits(2).says("broken.yaml");
        project
            .run(&format!("{command} --exclude **/testdata/**"))
            .exits(0);
    }
}

#[test]
fn a_failed_run_still_prints_json_or_a_sarif_log_with_the_code() {
    let project = Project::new();
    project.policy("mode: enfroce");
    let json = project.run("check . --format json").exits(2).json();
    let error = json!({"code": "invalid-policy", "severity": "error", "message": "unknown value \"enfroce\"",
        "file": "preclear.yaml", "line": 6, "help": "did you mean `enforce`?"});
    assert_eq!(json, json!({"version": 1, "errors": [error]}));
    assert_eq!(
        project
            .run("compile --format=json")
            .exits(2)
            .says("Usage:")
            .stdout,
        ""
    );
    assert_eq!(
        project
            .run("compile -o out --mutate --format=json")
            .exits(2)
            .json()["errors"][0]["code"],
        "invalid-usage"
    );

    let sarif = project.run("check . --format sarif").exits(2).json();
    let run = &sarif["runs"][0];
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
    assert_eq!(run["results"][0]["ruleId"], "invalid-policy");
    assert!(run["results"][0]["partialFingerprints"]["primaryLocationLineHash"].is_string());
    let rule = &run["tool"]["driver"]["rules"][0];
    assert_eq!(rule["id"], "invalid-policy");
    assert!(
        ["shortDescription", "fullDescription", "help"]
            .iter()
            .all(|field| rule[field]["text"].is_string())
    );
}

#[test]
fn verbose_shows_requests_and_files_and_no_secret() {
    let project = Approved::new(OURS, crate::approved::NO_IMAGES);
    let registry = Registry::start();
    registry.push_image("web", "v1");
    let mut command = project.command();
    command
        .env("KEY", project.gate.private_pem())
        .env("COSIGN_PASSWORD", "hunter2");
    command.args([
        "approve",
        "-v",
        "--image",
        "r.test/web:v1",
        "--signing-key",
        "env://KEY",
    ]);
    let run = Run::of(command.arg(format!("--mirror=r.test={}", registry.host()))).exits(0);
    let run = run
        .says("/v2/web/manifests/v1")
        .says("200")
        .says("read \"preclear.yaml\"")
        .says("writing \"approvals/");
    run.never_says("hunter2")
        .never_says(project.gate.private_pem().lines().nth(1).unwrap());
    online(&project, &registry, "verify")
        .exits(0)
        .never_says("/v2/");
}

#[test]
fn diff_takes_a_base_with_no_policy_yet_but_not_a_mistyped_folder() {
    let project = Approved::new(OURS, &[at("r.test/web:v1", 1)]);
    project.write("base/README.md", "");
    for base in ["base", "base/preclear.yaml"] {
        project
            .run(&format!("diff {base}"))
            .exits(0)
            .says("has no policy yet")
            .says("policy test is added");
    }
    project
        .run("diff bsae/preclear.yaml")
        .exits(2)
        .says("there is no policy at");
}

#[test]
fn build_shows_the_warnings_of_its_pin_step() {
    let project = Approved::new(OURS, crate::approved::NO_IMAGES);
    project.write("m/task.yaml", "apiVersion: tekton.dev/v1\nkind: Task\nmetadata: {name: t}\nspec: {steps: [{name: s, image: $(params.image)}]}\n");
    project
        .run("build m -o dist")
        .exits(1)
        .says("template placeholder, left as it is")
        .says("image-unchecked");
}
