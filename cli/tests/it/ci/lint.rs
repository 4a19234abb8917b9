//! Linters read every workflow, template and script, and the Action.

use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, release_tool, root, tool};

use crate::common::ci::{COMMIT, TRIGGERS, UPSTREAM, template};
use crate::common::examples::tracked;
use crate::manual::read;
use crate::project::{Project, documents};

const TEMPLATES: &str = "engine/templates/ci/";

/// A repository with the Action, our own workflows, and those that a team gets.
fn all_workflows() -> Project {
    let project = Project::new();
    project
        .write("action.yml", read("action.yml"))
        .write(".git/HEAD", "");
    for path in tracked() {
        if path.starts_with(".github/workflows/") {
            project.write(&path, read(&path));
        } else if let Some(name) = path.strip_prefix(&format!("{TEMPLATES}github/")) {
            project.write(
                &format!(".github/workflows/{name}"),
                template(&format!("github/{name}")),
            );
        }
    }
    assert_eq!(project.tree(".github/workflows").len(), 7);
    project
}

#[test]
fn actionlint_accepts_every_workflow_and_not_an_input_that_the_action_lacks() {
    let (Some(actionlint), Some(shellcheck)) =
        (tool(Set::Current, "actionlint"), release_tool("shellcheck"))
    else {
        return;
    };
    let project = all_workflows();
    // It reads action.yml only where a workflow names it by its path.
    for (name, text) in project.tree(".github/workflows") {
        let local = text.replace(&format!("{UPSTREAM}@{COMMIT}"), "./");
        project.write(&format!(".github/workflows/{name}"), local);
    }
    let lint = || {
        project.here(
            Command::new(&actionlint)
                .arg("-shellcheck")
                .arg(&shellcheck),
        )
    };
    lint().exits(0);
    project.write(
        "action.yml",
        read("action.yml").replace("  push-token:", "  other:"),
    );
    lint().exits(1).says("\"push-token\" is not defined");
}

#[test]
fn zizmor_accepts_every_workflow_and_the_action_and_not_an_input_that_becomes_code() {
    let Some(zizmor) = release_tool("zizmor") else {
        return;
    };
    let project = all_workflows();
    let flags = ["--offline", "--strict-collection", "."];
    let lint = || {
        project.here(
            Command::new(&zizmor)
                .env_clear()
                .env("HOME", project.root())
                .args(flags),
        )
    };
    lint()
        .exits(0)
        .says("action.yml")
        .says("preclear-sync.yaml");
    project.write(
        "action.yml",
        read("action.yml").replace("\" run'", "\" ${{ inputs.command }}'"),
    );
    lint().exits(14).says("template-injection");
}

#[test]
fn the_action_and_the_component_fit_their_services_schemas_and_a_misspelt_keyword_does_not() {
    let Some(checker) = release_tool("check-jsonschema") else {
        return;
    };
    let component = read("templates/preclear.yml");
    let (header, jobs) = component.split_once("---\n").unwrap();
    let jobs = regex::regex!(r"\$\[\[ .*? \]\]").replace_all(jobs, "test");
    let project = Project::new();
    project
        .write("action.yml", read("action.yml"))
        .write("header.yml", header)
        .write("jobs.yml", &*jobs)
        .write("include.yml", template("gitlab/preclear.yml"))
        .write("misspelt.yml", jobs.replace("resource_group", "group"));
    let check = |arguments: &str| {
        let mut command = Command::new(&checker);
        project.here(command.arg("--builtin-schema").args(arguments.split(' ')))
    };
    check("vendor.github-actions action.yml").exits(0);
    check("vendor.gitlab-ci header.yml jobs.yml include.yml").exits(0);
    check("vendor.gitlab-ci misspelt.yml")
        .exits(1)
        .says("'group' was unexpected");
}

#[test]
fn shellcheck_accepts_the_scripts() {
    let Some(shellcheck) = release_tool("shellcheck") else {
        return;
    };
    let is_script = |path: &String| {
        [".ci/", "scripts/", "integrations/ci/"]
            .iter()
            .any(|it| path.starts_with(it))
            && read(path).starts_with("#!/usr/bin/env bash")
    };
    let mut command = Command::new(shellcheck);
    command
        .current_dir(root())
        .args([
            "--external-sources",
            "--check-sourced",
            "--source-path=SCRIPTDIR",
        ])
        .args(tracked().into_iter().filter(is_script));
    Run::of(&mut command).exits(0);
}

#[test]
fn the_required_check_cannot_be_skipped_and_has_no_secret() {
    let text = template("github/preclear-check.yaml");
    let workflow = documents(&text).remove(0);
    let keys = |value: &serde_json::Value| {
        let names: Vec<_> = value.as_object().unwrap().keys().cloned().collect();
        names.join(" ")
    };
    // `[skip ci]` stops `pull_request`, a filter on paths stops a workflow, and `if` or `needs` skips a job.
    assert_eq!(keys(&workflow[TRIGGERS]), "pull_request_target merge_group");
    let requests = &workflow[TRIGGERS]["pull_request_target"];
    assert_eq!(keys(requests), "branches types");
    assert_eq!(requests["branches"], serde_json::json!(["main"]));
    // Whatever starts the check must start the job that can make it pass.
    let signing = documents(&template("github/preclear-sync.yaml")).remove(0);
    assert_eq!(&signing[TRIGGERS]["pull_request_target"], requests);
    assert_eq!(keys(&workflow["jobs"]), "preclear-check");
    let job = &workflow["jobs"]["preclear-check"];
    assert_eq!(keys(job), "runs-on steps");
    assert_eq!(keys(&job["steps"][0]), "uses with");
    assert_eq!(
        workflow["permissions"],
        serde_json::json!({"contents": "read"})
    );
    assert!(!text.contains("secrets"));
}

#[test]
fn the_reference_has_every_input() {
    let page = read("docs/reference/action.md");
    let action = documents(&read("action.yml")).remove(0);
    let component = documents(&read("templates/preclear.yml")).remove(0);
    for inputs in [&action["inputs"], &component["spec"]["inputs"]] {
        for name in inputs.as_object().unwrap().keys() {
            assert!(page.contains(&format!("| `{name}` |")), "{name}");
        }
    }
}
