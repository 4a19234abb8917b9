//! A pull request gets no secret, runs nothing, and chooses neither its judge nor its base.

use preclear_testkit::evidence::Format;
use serde_json::{Value, json};

use super::{BRANCH, SERVICES, advance_main, bump, propose};
use crate::common::ci::{Event, Hosted, PUSH_TOKEN, READ_TOKEN, Service};
use crate::common::examples::first_sync;
use crate::manual::Shell;

const REQUEST: Event<'_> = Event::PullRequest(BRANCH);

/// A repository that has released `web:v1`, and a registry that has a signed `web:v2`.
fn ready_to_release(shell: &Shell) -> Hosted<'_> {
    let release = first_sync(shell);
    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    Hosted::new(shell)
}

#[test]
fn only_the_command_that_signs_has_the_key_and_no_secret_is_printed_or_left_in_a_file() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    let key = hosted.secrets["PRECLEAR_SIGNING_KEY"]
        .lines()
        .nth(1)
        .unwrap();
    // Its name is text, wherever it goes.
    let branch = "renovate/$(false);'\"`false`";
    for service in SERVICES {
        propose(&shell, branch, || bump(&shell, "v2"));
        let run = |job| {
            hosted
                .run(service, job, Event::PullRequest(branch))
                .exits(0)
        };
        let signed = run("sync").says("sync has: PRECLEAR_SIGNING_KEY.");
        for secret in [key, PUSH_TOKEN, READ_TOKEN] {
            assert!(!signed.all().contains(secret));
            let search = format!("grep -rF -e '{secret}' {:?}", hosted.runner.root());
            shell.run(&search).exits(1);
        }
        run("check").says("sync has: .").says("diff has: .");
    }
    hosted
        .github("sync", Event::PullRequest(branch), |it| {
            it["with"]["command"] = "check".into()
        })
        .exits(0)
        .says("sync has: .");
    assert!(hosted.runner.tree("job/workspace").is_empty());
}

#[test]
fn no_job_prints_what_a_link_out_of_the_checkout_leads_to() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    hosted.runner.write("private", "not for: [the log\n");
    let link = format!("ln -sf {:?} preclear.yaml", hosted.runner.path("private"));
    propose(&shell, BRANCH, || drop(shell.run(&link).exits(0)));
    for service in SERVICES {
        for job in ["sync", "check"] {
            let run = hosted.run(service, job, REQUEST);
            assert_ne!(run.code, Some(0));
            run.says("preclear.yaml leads out of the checkout")
                .never_says("the log");
        }
        assert!(!hosted.summary(service).contains("the log"));
    }
}

#[test]
fn the_action_refuses_a_command_on_an_event_that_makes_it_unsafe_or_empty() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    propose(&shell, BRANCH, || bump(&shell, "v2"));
    let proposed = hosted.tip(BRANCH);
    for (command, field, value, reason) in [
        (
            "sync",
            "/event_name",
            "pull_request",
            "only on pull_request_target",
        ),
        (
            "sync",
            "/event/pull_request/head/repo/full_name",
            "other/deploy",
            "not sign for a fork",
        ),
        (
            "sync",
            "/event/pull_request/base/ref",
            "unreviewed",
            "into the default branch",
        ),
        ("check", "/event_name", "push", "has no change to judge"),
        ("check", "/action_repository", "", "not by a path"),
        (
            "live",
            "/event_name",
            "pull_request_target",
            "does not run on pull_request_target",
        ),
        (
            "cache",
            "/event_name",
            "pull_request_target",
            "does not run on pull_request_target",
        ),
        (
            "apply",
            "/event_name",
            "pull_request_target",
            "before a change has merged",
        ),
        (
            "chek",
            "/event_name",
            "pull_request_target",
            "there is no command `chek`",
        ),
    ] {
        let adjust = |context: &mut Value| {
            context["with"]["command"] = command.into();
            *context["github"].pointer_mut(field).unwrap() = json!(value);
        };
        hosted.github("sync", REQUEST, adjust).exits(2).says(reason);
    }
    for job in ["sync", "live"] {
        hosted
            .gitlab_despite_rules(job, Event::Push(BRANCH))
            .exits(2)
            .says("runs only on main");
    }
    assert_eq!(hosted.tip(BRANCH), proposed);
}

#[test]
fn on_gitlab_a_change_cannot_pass_against_a_target_that_undoes_it() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    propose(&shell, BRANCH, || bump(&shell, "v2"));
    shell
        .run("git revert --no-edit HEAD; git push origin HEAD:refs/heads/undone")
        .exits(0);
    let check = || {
        hosted.run(
            Service::GitLab,
            "check",
            Event::PullRequestInto(BRANCH, "undone"),
        )
    };
    check().exits(1).says("web:v2");
    hosted.run(Service::GitLab, "sync", REQUEST).exits(0);
    check().exits(0);
}

#[test]
fn sync_pushes_only_with_its_token_and_only_onto_the_commit_that_it_read() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    propose(&shell, BRANCH, || bump(&shell, "v2"));
    hosted
        .github("sync", REQUEST, |it| it["with"]["push-token"] = "".into())
        .exits(2)
        .says("Set the secret PRECLEAR_PUSH_TOKEN");

    let withdraw = |_: &mut Value| drop(hosted.git(&format!("branch --force {BRANCH} main")));
    hosted
        .github("sync", REQUEST, withdraw)
        .exits(1)
        .says("stale info");
    assert_eq!(hosted.tip(BRANCH), hosted.tip("main"));
}

#[test]
fn a_policy_elsewhere_and_more_flags_reach_preclear() {
    let shell = Shell::new();
    let hosted = ready_to_release(&shell);
    advance_main(&shell, || {
        let script =
            "mkdir 'my deploy'; git mv approvals cluster keys manifests preclear.yaml 'my deploy'";
        shell.run(script).exits(0);
    });
    propose(&shell, BRANCH, || {
        shell.edit("my deploy/manifests/web.json", ":v1@", ":v2@")
    });
    let run = |job, arguments: &str| {
        hosted.github(job, REQUEST, |it| {
            it["with"]["policy"] = "my deploy/preclear.yaml".into();
            it["with"]["arguments"] = arguments.into();
        })
    };
    run("sync", "--retries 1\n--target other")
        .exits(2)
        .says("unknown Target \"other\"");
    run("sync", "--retries 1\n--target prod").exits(0);
    run("check", "").exits(0);
    assert!(hosted.summary(Service::GitHub).contains("Newly admitted"));
    hosted
        .run(Service::GitHub, "check", REQUEST)
        .exits(2)
        .says("no policy at preclear.yaml");
}
