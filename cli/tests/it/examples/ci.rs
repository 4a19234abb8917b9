//! The CI examples: their shell lines run here, and the services that would start them do not.

use std::process::Command;

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, root, tool};
use serde_json::Value;

use super::{first_release, first_sync, manifest};
use crate::common::examples::{LOOP_WORKFLOW, Loop};
use crate::manual::{Shell, read};
use crate::project::{Project, documents};

const WORKFLOW: &str = "examples/ci/github-actions.yaml";
const BRANCH: &str = "renovate/web";

fn load(path: &str) -> Value {
    documents(&read(path)).remove(0)
}

/// The shell lines of a job of the GitHub workflow.
pub(super) fn github_job(job: &str) -> String {
    let workflow = load(WORKFLOW);
    let steps = workflow["jobs"][job]["steps"].as_array().unwrap().iter();
    let runs = steps
        .filter(|it| it["name"] != "Install")
        .filter_map(|it| it["run"].as_str());
    runs.collect::<Vec<_>>().join("\n")
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|it| it.as_str().unwrap())
        .collect()
}

#[test]
fn actionlint_accepts_the_workflow_and_not_a_broken_copy() {
    let Some(actionlint) = tool(Set::Current, "actionlint") else {
        return;
    };
    let lint = |text: String| {
        Run::with_input(
            Command::new(&actionlint).current_dir(root()).arg("-"),
            text.as_bytes(),
        )
    };
    lint(read(WORKFLOW)).exits(0);
    lint(read(LOOP_WORKFLOW)).exits(0);
    lint(read(WORKFLOW).replace("github.head_ref", "github.other"))
        .exits(1)
        .says("\"other\"");
}

/// Takes a bot's bump through the three jobs. `script` gives a job's shell lines.
fn release_through(mut shell: Shell, script: impl Fn(&str) -> String, key: fn(&Shell) -> String) {
    let (release, remote) = (first_sync(&shell), Project::new());
    shell.export("PUSH_URL", remote.root());
    shell.export("CI_DEFAULT_BRANCH", "main");
    shell.export("SIGN_OFF_KEY", key(&shell));
    let publish =
        r#"git init --bare "$PUSH_URL"; git remote add origin "$PUSH_URL"; git push origin main"#;
    shell.run(publish).exits(0);
    let digest = shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Legacy);
    shell.registry.push_image("acme/web", "unsigned");

    let bump = |tag: &str, more: &str| {
        shell.run("git checkout --force --detach main").exits(0);
        shell.edit("manifests/web.json", ":v1@", &format!(":{tag}@"));
        let push = format!("git push --force origin HEAD:refs/heads/{BRANCH}");
        shell
            .run(&format!("{more}\ngit commit -am Bump; {push}"))
            .exits(0);
    };
    let sync = || {
        shell.run(&format!(
            "CI_COMMIT_SHA=$(git rev-parse main)\n{}",
            script("sync")
        ))
    };
    let pushed = || {
        shell
            .run(&format!("git -C \"$PUSH_URL\" show {BRANCH}"))
            .exits(0)
    };

    bump("unsigned", "");
    sync().exits(1).says("it is unsigned");
    bump(
        "unsigned",
        r"sed -i 's/, signedBy: \[release\]//' preclear.yaml",
    );
    sync().exits(1).says("loosens the policy");
    pushed().says("Bump").never_says("Approve and pin");

    bump("v2", "");
    shell.run(&script("check")).exits(1).says("web:v2");
    sync().exits(0);
    let approved = pushed()
        .says("Approve and pin")
        .says(&format!("web:v2@{digest}"))
        .stdout;
    shell.run(&script("check")).exits(0);
    sync().exits(0);
    assert_eq!(
        pushed().stdout,
        approved,
        "its own push must not start it again for ever"
    );

    shell.run(&script("verify")).exits(0);
    shell.registry.delete(
        "acme/web",
        &format!("{}.sig", digest.to_string().replace(':', "-")),
    );
    shell.run(&script("verify")).exits(1).says("it is unsigned");
}

#[test]
fn the_github_jobs_take_a_bots_release_from_refused_to_admitted() {
    let (mut shell, runner) = (Shell::new(), Project::new());
    shell.export("RUNNER_TEMP", runner.root());
    shell.export("GITHUB_STEP_SUMMARY", runner.path("summary.md"));
    shell.export("BRANCH", BRANCH);

    release_through(shell, github_job, |shell| {
        shell.project.read("keys/gate.key")
    });
    let summary = runner.read("summary.md");
    assert!(summary.contains("Newly admitted") && summary.contains("### Releases (1)"));
}

#[test]
fn the_gitlab_jobs_take_a_bots_release_from_refused_to_admitted() {
    let [header, pipeline] = documents(&read("examples/ci/gitlab-ci.yml"))
        .try_into()
        .unwrap();
    let branches = header["spec"]["inputs"]["branches"]["default"]
        .as_str()
        .unwrap();
    let script = |job: &str| {
        texts(&pipeline[job]["script"])
            .join("\n")
            .replace("$[[ inputs.branches ]]", branches)
    };
    release_through(Shell::new(), script, |_| "keys/gate.key".into());
}

#[test]
fn under_gitops_each_loop_pushes_what_is_newly_signed_and_nothing_else() {
    let mut shell = Shell::new();
    let release = first_sync(&shell);
    shell.edit(
        "preclear.yaml",
        "[manifests]",
        "[manifests, {registry: ghcr.io/acme/etl}]",
    );
    shell.export("GITOPS", "true");
    let jobs = Loop::publish(&mut shell, "prod");
    let pushed = || shell.run(r#"git -C "$PUSH_URL" log --patch main"#).exits(0);
    shell.registry.push_image("acme/etl", "unsigned");

    for (job, tag) in [(&jobs.github, "v1"), (&jobs.gitlab, "v2")] {
        let digest = shell
            .registry
            .push_signed("acme/etl", tag, &release, Format::Bundle);
        // Somebody else pushes first, once.
        let race = r#"git config core.hooksPath .git/hooks; mkdir -p .git/hooks
            echo '#!/bin/sh
            rm "$0"
            git push "$2" "$(git commit-tree -p HEAD^ -m Meanwhile "HEAD^^{tree}"):main"' > .git/hooks/pre-push
            chmod +x .git/hooks/pre-push"#;
        shell.run(race).exits(0);
        shell
            .run(job)
            .exits(0)
            .says("rejected")
            .says("it is unsigned");
        let history = pushed()
            .says("Meanwhile")
            .says(digest.as_str())
            .never_says("unsigned");
        shell.run(job).exits(0);
        assert_eq!(pushed().stdout, history.stdout);
    }

    // What cannot be pushed is not applied. The function stands in for `apply` alone, since `env` runs `sync`.
    shell
        .registry
        .push_signed("acme/etl", "v3", &release, Format::Bundle);
    jobs.remote
        .write("hooks/pre-receive", "#!/bin/sh\nexit 1\n");
    shell
        .run(r#"chmod +x "$PUSH_URL/hooks/pre-receive""#)
        .exits(0);
    for job in [&jobs.github, &jobs.gitlab] {
        shell
            .run(&format!(
                "preclear() {{ echo applied; }}\nGITOPS=false\n{job}"
            ))
            .exits(1)
            .says("declined")
            .never_says("applied");
    }
}

#[test]
fn the_pre_commit_hooks_pin_what_is_approved_and_stop_the_rest() {
    let (defined, config) = (
        load(".pre-commit-hooks.yaml"),
        load("examples/ci/pre-commit-config.yaml"),
    );
    let find = |hooks: &Value, id: &str| {
        hooks
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["id"] == id)
            .unwrap()
            .clone()
    };
    let run_hook = |shell: &Shell, id: &str| {
        let (hook, used) = (find(&defined, id), find(&config["repos"][0]["hooks"], id));
        let arguments = used.get("args").map(texts).unwrap_or_default().join(" ");
        shell.run(&format!("{} {arguments}", hook["entry"].as_str().unwrap()))
    };
    let shell = Shell::new();
    first_sync(&shell);
    run_hook(&shell, "preclear-sync").exits(0);
    shell.edit("manifests/web.json", ":v1@", ":v2@");
    run_hook(&shell, "preclear-sync").exits(1).says("web:v2");

    let shell = Shell::new();
    let hook = |id: &str| run_hook(&shell, id);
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
