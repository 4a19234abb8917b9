//! The CI examples: their shell lines run here, and the services that would start them do not.

use std::process::Command;

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, root, tool};
use serde_json::Value;

use super::{first_release, manifest};
use crate::manual::{Shell, read};
use crate::project::{Project, documents};

const WORKFLOW: &str = "examples/ci/github-actions.yaml";

fn load(path: &str) -> Value {
    documents(&read(path)).remove(0)
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

#[test]
fn actionlint_accepts_the_workflow_and_not_a_broken_copy() {
    let Some(actionlint) = tool(Set::Current, "actionlint") else { return };
    let lint = |text: String| {
        Run::with_input(Command::new(&actionlint).current_dir(root()).arg("-"), text.as_bytes())
    };
    lint(read(WORKFLOW)).exits(0);
    lint(read(WORKFLOW).replace("inputs.image", "inputs.other")).exits(1).says("\"other\"");
}

/// Takes a release through the three jobs. `script` gives a job's shell lines.
fn release_through(mut shell: Shell, script: impl Fn(&str) -> String, key: fn(&Shell) -> String) {
    let (release, remote) = (first_release(&shell), Project::new());
    shell.export("PUSH_URL", remote.root());
    shell.export("SIGN_OFF_KEY", key(&shell));
    let publish =
        r#"git init --bare "$PUSH_URL"; git remote add origin "$PUSH_URL"; git push origin main"#;
    shell.run(publish).exits(0);
    let digest = shell.registry.push_signed("acme/web", "v2", &release, Format::Legacy);
    shell.registry.push_image("acme/web", "unsigned");

    shell.project.write("manifests/web.json", manifest(&format!("v2@{digest}")));
    shell.run(&script("check")).exits(1).says("is not approved");
    let approve =
        |tag: &str| shell.run(&format!("IMAGE=ghcr.io/acme/web:{tag}\n{}", script("approve")));
    approve("unsigned").exits(1).says("it is unsigned");
    approve("v1").exits(0).never_says("new branch");
    approve("v2").exits(0);
    shell
        .run("git fetch; git show origin/approve-7:preclear.lock")
        .exits(0)
        .says(&digest.to_string());
    shell.run(&script("check")).exits(0);

    shell.run(&script("verify")).exits(0);
    shell.registry.delete("acme/web", &format!("{}.sig", digest.to_string().replace(':', "-")));
    shell.run(&script("verify")).exits(1).says("it is unsigned");
}

#[test]
fn the_github_jobs_take_a_release_from_refused_to_admitted() {
    let (workflow, mut shell, runner) = (load(WORKFLOW), Shell::new(), Project::new());
    shell.export("RUNNER_TEMP", runner.root());
    shell.export("GITHUB_STEP_SUMMARY", runner.path("summary.md"));
    shell.export("GITHUB_BASE_REF", "main");
    shell.export("GITHUB_RUN_ID", "7");
    let script = |job: &str| {
        let steps = workflow["jobs"][job]["steps"].as_array().unwrap().iter();
        let runs = steps.filter(|it| it["name"] != "Install").filter_map(|it| it["run"].as_str());
        Vec::from_iter(runs).join("\n")
    };
    release_through(shell, script, |shell| shell.project.read("keys/gate.key"));
    assert!(runner.read("summary.md").contains("Newly admitted"));
}

#[test]
fn the_gitlab_jobs_take_a_release_from_refused_to_admitted() {
    let (pipeline, mut shell) = (load("examples/ci/gitlab-ci.yml"), Shell::new());
    shell.export("CI_PIPELINE_ID", "7");
    let script = |job: &str| texts(&pipeline[job]["script"]).join("\n");
    release_through(shell, script, |_| "keys/gate.key".into());
}

#[test]
fn the_pre_commit_hooks_pin_what_is_approved_and_stop_the_rest() {
    let (defined, config) =
        (load(".pre-commit-hooks.yaml"), load("examples/ci/pre-commit-config.yaml"));
    let shell = Shell::new();
    let find = |hooks: &Value, id: &str| {
        hooks.as_array().unwrap().iter().find(|it| it["id"] == id).unwrap().clone()
    };
    let hook = |id: &str| {
        let (hook, used) = (find(&defined, id), find(&config["repos"][0]["hooks"], id));
        shell.run(&format!(
            "{} {}",
            hook["entry"].as_str().unwrap(),
            texts(&used["args"]).join(" ")
        ))
    };
    first_release(&shell);
    shell.project.write("manifests/web.json", manifest("v1"));
    hook("preclear-check").exits(1).says("has no digest");
    for id in ["preclear-pin", "preclear-check", "preclear-compile"] {
        hook(id).exits(0);
    }
    shell.project.write("manifests/web.json", manifest("v2"));
    hook("preclear-pin").exits(1).says("cannot pin");
    shell.edit("preclear.yaml", "spec:\n", "spec:\n  mode: warn\n");
    hook("preclear-compile").exits(1).says("out of date");
}
