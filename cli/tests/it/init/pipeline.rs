//! `init --ci`.

use std::process::Command;

use preclear_testkit::tools::{Set, tool};
use serde_json::json;

use super::{application, plain};
use crate::project::{Project, documents};

const FROM: &str = "Acme/preclear@0123456789abcdef0123456789abcdef01234567";

fn workflows(project: &Project) -> Vec<String> {
    project.tree(".github/workflows").into_keys().collect()
}

fn git(project: &Project, arguments: &[&str]) {
    project.here(Command::new("git").args(arguments)).exits(0);
}

#[test]
fn github_gets_valid_workflows_for_its_own_branch_and_folder() {
    let project = plain();
    git(&project, &["init", "-b", "c++\"x"]);
    let init = project.run(&format!("init --key --ci github --ci-from {FROM} -o ops"));
    init.exits(0)
        .says("PRECLEAR_KUBECONFIG")
        .never_says("Fill in");
    assert_eq!(
        workflows(&project),
        ["apply", "check", "sync", "upkeep"].map(|job| format!("preclear-{job}.yaml"))
    );
    for (name, text) in project.tree(".github/workflows") {
        assert!(!text.contains("__"), "{text}");
        let job = &documents(&text)[0]["jobs"][name.trim_end_matches(".yaml")];
        assert_eq!(job["steps"][0]["uses"], FROM);
        assert_eq!(job["steps"][0]["with"]["policy"], "ops/preclear.yaml");
    }
    let sync = project.read(".github/workflows/preclear-sync.yaml");
    assert!(sync.contains(r#"branches: ["c\\+\\+\"x"]"#), "{sync}");
    if let Some(actionlint) = tool(Set::Current, "actionlint") {
        project.here(&mut Command::new(actionlint)).exits(0);
    }
}

#[test]
fn a_started_project_gets_only_the_jobs_that_its_sources_need() {
    let project = plain();
    project.write("argocd/web.yaml", application("web", "k8s"));
    project
        .run("init key-signed --source argocd --cluster")
        .exits(0);
    let policy = project.read("preclear.yaml");
    let init = project.run("init --ci github").exits(0);
    init.says("Fill in __REPOSITORY__, __COMMIT__ in the pipeline");
    assert_eq!(
        workflows(&project),
        ["check", "live", "sync", "upkeep"].map(|job| format!("preclear-{job}.yaml"))
    );
    let live = documents(&project.read(".github/workflows/preclear-live.yaml")).remove(0);
    assert_eq!(
        live["jobs"]["preclear-live"]["steps"][0]["with"]["gitops"],
        true
    );
    assert_eq!(project.read("preclear.yaml"), policy);

    project
        .run(&format!("init --ci github --ci-from {FROM}"))
        .exits(0)
        .never_says("Fill in");
    assert!(
        project
            .read(".github/workflows/preclear-live.yaml")
            .contains(FROM)
    );
}

#[test]
fn gitlab_includes_the_jobs_from_a_new_pipeline_or_from_the_one_that_is_there() {
    let ours = json!({"local": ".gitlab/preclear.yml"});
    let job = "build:\n  script: [make] # ours\n";
    let listed = format!("include:\n  - local: a.yml\n{job}");
    for (before, included) in [
        (None, json!([ours])),
        (Some(job), json!([ours])),
        (Some(&listed), json!([{"local": "a.yml"}, ours])),
    ] {
        let project = plain();
        if let Some(before) = before {
            project.write(".gitlab-ci.yml", before);
        }
        let init = project.run(&format!("init --key --ci gitlab --ci-from {FROM}"));
        init.exits(0).never_says("`include`");
        let after = project.read(".gitlab-ci.yml");
        assert_eq!(documents(&after)[0]["include"], included);
        assert_eq!(after.contains(job), before.is_some());
        let inputs = &documents(&project.read(".gitlab/preclear.yml"))[0]["include"][0]["inputs"];
        assert_eq!(inputs["jobs"], "check sync cache verify apply");
        let image = concat!("ghcr.io/acme/preclear:", env!("CARGO_PKG_VERSION"));
        assert_eq!(inputs["image"], image);
    }

    let project = plain();
    project.write(".gitlab-ci.yml", "include: a.yml\n");
    let init = project.run("init --key --ci gitlab").exits(0);
    init.says("Add `- local: .gitlab/preclear.yml` to the `include` list");
    assert_eq!(project.read(".gitlab-ci.yml"), "include: a.yml\n");
}

#[test]
fn gitlabs_jobs_go_into_stages_that_the_pipeline_has() {
    for (stages, chosen) in [
        ("[build, test, deploy]", json!([null, null])),
        ("[lint, test, ship]", json!([null, "lint"])),
        ("[.pre, 'a: b', ship]", json!(["a: b", "a: b"])),
    ] {
        let project = plain();
        project.write(".gitlab-ci.yml", format!("stages: {stages}\n"));
        project.run("init --key --ci gitlab").exits(0);
        let inputs = &documents(&project.read(".gitlab/preclear.yml"))[0]["include"][0]["inputs"];
        assert_eq!(json!([inputs["stage"], inputs["deploy-stage"]]), chosen);
    }
}

#[test]
fn a_pipeline_needs_a_target_and_a_whole_commit() {
    let project = Project::new();
    let run = project.run("init key-signed --ci github").exits(2);
    run.says("no Target to sync");
    let run = project
        .run("init --ci github --ci-from acme/preclear@v1")
        .exits(2);
    run.says("all 40 digits");
    assert!(project.tree("").is_empty());
}
