//! Each job does its work, on both services.

use preclear_testkit::evidence::Format;
use preclear_testkit::tools::Set;

use super::{BRANCH, SERVICES, advance_main, bump, propose};
use crate::common::ci::{DEPLOY, Event, Hosted, Service};
use crate::common::examples::{first_sync, manifest};
use crate::manual::Shell;

const REQUEST: Event<'_> = Event::PullRequest(BRANCH);

fn takes_a_release_from_refused_to_admitted(service: Service) {
    let shell = Shell::new();
    let release = first_sync(&shell);
    let hosted = Hosted::new(&shell);
    let run = |job| hosted.run(service, job, REQUEST);
    let digest = shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Legacy);
    shell.registry.push_image("acme/web", "unsigned");

    propose(&shell, BRANCH, || bump(&shell, "unsigned"));
    run("sync").exits(1).says("it is unsigned");
    propose(&shell, BRANCH, || {
        bump(&shell, "unsigned");
        shell.edit("preclear.yaml", ", signedBy: [release]", "");
    });
    let proposed = hosted.tip(BRANCH);
    run("sync").exits(1).says("loosens the policy");
    assert_eq!(hosted.tip(BRANCH), proposed);

    propose(&shell, BRANCH, || bump(&shell, "v2"));
    run("check").exits(1).says("web:v2");
    assert!(hosted.summary(service).contains("The check failed."));
    run("sync").exits(0).says("### Releases (1)");
    hosted
        .git(&format!("show {BRANCH}"))
        .says("Approve and pin")
        .says(&format!("web:v2@{digest}"));
    let approved = hosted.tip(BRANCH);
    run("check").exits(0);
    assert!(hosted.summary(service).contains("Newly admitted"));
    run("sync").exits(0);
    assert_eq!(
        hosted.tip(BRANCH),
        approved,
        "its own push must not start it again for ever"
    );

    shell
        .run(&format!(
            "git fetch origin; git push origin origin/{BRANCH}:main"
        ))
        .exits(0);
    let verify = || hosted.run(service, "verify", Event::Schedule("preclear verify"));
    verify().exits(0);
    let signature = format!("{}.sig", digest.to_string().replace(':', "-"));
    shell.registry.delete("acme/web", &signature);
    verify().exits(1).says("it is unsigned");
}

#[test]
fn github_takes_a_release_from_refused_to_admitted() {
    takes_a_release_from_refused_to_admitted(Service::GitHub);
}

#[test]
fn gitlab_takes_a_release_from_refused_to_admitted() {
    takes_a_release_from_refused_to_admitted(Service::GitLab);
}

#[test]
fn the_pull_request_that_first_adds_preclear_passes_if_it_is_in_sync() {
    let shell = Shell::new();
    first_sync(&shell);
    let before = "git branch adopted; git checkout --orphan first; git rm -r --cached .
        git add keys/.gitignore; git commit -m Before; git checkout -B main; git clean -fd";
    shell.run(before).exits(0);
    let hosted = Hosted::new(&shell);
    let adopt = || drop(shell.run("git checkout adopted -- .").exits(0));

    propose(&shell, BRANCH, adopt);
    for service in SERVICES {
        hosted.run(service, "check", REQUEST).exits(0);
        assert!(
            hosted
                .summary(service)
                .contains("policy `production` is added")
        );
        hosted.run(service, "sync", REQUEST).exits(0);
    }
    propose(&shell, BRANCH, || {
        adopt();
        bump(&shell, "v2");
    });
    for service in SERVICES {
        hosted
            .run(service, "check", REQUEST)
            .exits(1)
            .says("web:v2");
    }
}

#[test]
fn the_check_judges_the_result_of_the_merge() {
    let shell = Shell::new();
    first_sync(&shell);
    let hosted = Hosted::new(&shell);
    let running = shell.project.read("manifests/web.json");
    propose(&shell, BRANCH, || {
        shell.project.write("README.md", "Theirs\n");
        shell.project.write("canary/web.json", manifest("v2"));
    });
    let in_queue = |context: &mut serde_json::Value| {
        let group =
            serde_json::json!({"base_ref": "refs/heads/main", "head_sha": hosted.tip(BRANCH)});
        context["github"]["event_name"] = "merge_group".into();
        context["github"]["event"] = serde_json::json!({"merge_group": group});
    };
    hosted.github("check", REQUEST, in_queue).exits(0);

    // Each side passes alone, but main now deploys the folder that the branch adds to.
    advance_main(&shell, || {
        shell
            .project
            .write("canary/old.json", running.replace("shop", "canary"));
        shell.edit("preclear.yaml", "[manifests]", "[manifests, canary]");
        shell.run("preclear sync").exits(0);
    });
    hosted
        .github("check", REQUEST, in_queue)
        .exits(1)
        .says("web:v2");
    for service in SERVICES {
        hosted
            .run(service, "check", REQUEST)
            .exits(1)
            .says("web:v2");
    }
    advance_main(&shell, || {
        shell.project.write("README.md", "Ours\n");
    });
    for service in SERVICES {
        hosted
            .run(service, "check", REQUEST)
            .exits(1)
            .says("conflicts with its base");
    }
}

#[test]
fn only_the_default_branch_writes_the_cache_that_the_check_reads() {
    let shell = Shell::new();
    first_sync(&shell);
    let hosted = Hosted::new(&shell);
    propose(&shell, BRANCH, || {
        shell.project.write("README.md", "Hello\n");
    });
    for service in SERVICES {
        let run = |job| hosted.run(service, job, REQUEST).exits(0);
        run("check").says("sync finds: .");
        run("check").says("sync finds: .");
        hosted.run(service, "cache", Event::Push("main")).exits(0);
        for job in ["sync", "check", "check"] {
            run(job).says("sync finds: Start.").never_says("Saved.");
        }
    }

    hosted
        .github("check", REQUEST, |it| {
            it["github"]["event_name"] = "pull_request".into()
        })
        .exits(0)
        .says("sync finds: .");
    let elsewhere = Event::Push(BRANCH);
    for refused in [
        hosted.run(Service::GitHub, "cache", elsewhere),
        hosted.gitlab_despite_rules("cache", elsewhere),
    ] {
        refused
            .exits(2)
            .says("runs only on main")
            .never_says("Saved.");
    }
}

#[test]
fn the_check_does_not_render_again_what_the_default_branch_has_rendered() {
    let Some(shell) = Shell::new().with(Set::Current, "kustomize") else {
        return;
    };
    first_sync(&shell);
    shell
        .project
        .write("manifests/kustomization.yaml", "resources: [web.json]\n");
    shell.run("preclear sync").exits(0);
    let hosted = Hosted::new(&shell);
    propose(&shell, BRANCH, || {
        shell.project.write("README.md", "Hello\n");
    });
    let check = || {
        hosted.github("check", REQUEST, |it| {
            it["with"]["arguments"] = "--verbose".into()
        })
    };
    let rendering = r#"running kustomize "build""#;

    check().exits(0).says(rendering);
    hosted
        .run(Service::GitHub, "cache", Event::Push("main"))
        .exits(0);
    check().exits(0).never_says(rendering);
}

#[test]
fn on_gitlab_each_event_starts_only_its_jobs_and_one_branch_stops_no_other() {
    let shell = Shell::new();
    let release = first_sync(&shell);
    let hosted = Hosted::new(&shell);
    shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    for (branch, tag) in [("preclear/a", "missing"), (BRANCH, "v2"), ("other", "v2")] {
        propose(&shell, branch, || bump(&shell, tag));
    }
    for (event, jobs) in [
        (REQUEST, "check"),
        (Event::Push(BRANCH), ""),
        (Event::Push("main"), "cache apply"),
        (Event::ByHand, "apply"),
        (Event::Schedule("preclear sync"), "sync"),
        (Event::Schedule("preclear live"), "live"),
        (Event::Schedule("preclear verify"), "cache verify"),
        (Event::Schedule("something else"), ""),
    ] {
        assert_eq!(hosted.gitlab_jobs(event).join(" "), jobs);
    }

    hosted
        .run(Service::GitLab, "sync", REQUEST)
        .exits(1)
        .says("nothing was pushed to preclear/a.");
    hosted.git(&format!("log {BRANCH}")).says("Approve and pin");
    hosted
        .git("log other preclear/a")
        .never_says("Approve and pin");
}

#[test]
fn the_loop_pushes_what_is_newly_signed_and_applies_nothing_that_it_could_not_push() {
    let shell = Shell::new();
    let release = first_sync(&shell);
    shell.edit(
        "preclear.yaml",
        "[manifests]",
        "[manifests, {registry: ghcr.io/acme/etl}]",
    );
    let mut hosted = Hosted::new(&shell);
    let schedule = Event::Schedule("preclear live");
    let sign = |tag| {
        shell
            .registry
            .push_signed("acme/etl", tag, &release, Format::Bundle)
    };
    let hook = hosted.forge.repository(DEPLOY).join("hooks/pre-receive");
    let on_push = |lines: &str| {
        std::fs::write(&hook, format!("#!/bin/sh\n{lines}\n")).unwrap();
        shell.run(&format!("chmod +x {hook:?}")).exits(0);
    };
    shell.registry.push_image("acme/etl", "unsigned");

    hosted.gitops = true;
    for (service, tag) in SERVICES.into_iter().zip(["v1", "v2"]) {
        let digest = sign(tag);
        // Somebody else pushes first, once.
        on_push(
            r#"rm "$0"; unset GIT_QUARANTINE_PATH GIT_OBJECT_DIRECTORY
            git update-ref refs/heads/main "$(git -c user.name=A -c user.email=a@example.com commit-tree -p main -m Meanwhile main^{tree})""#,
        );
        hosted
            .run(service, "live", schedule)
            .exits(0)
            .says("rejected")
            .says("it is unsigned")
            .never_says("apply has");
        hosted
            .git("log -2 --patch main")
            .says("Meanwhile")
            .says(digest.as_str())
            .never_says("unsigned");
        let pushed = hosted.tip("main");
        hosted.run(service, "live", schedule).exits(0);
        assert_eq!(hosted.tip("main"), pushed);
    }

    hosted.gitops = false;
    sign("v3");
    on_push("exit 1");
    for service in SERVICES {
        hosted
            .run(service, "live", schedule)
            .exits(1)
            .says("declined")
            .says("nothing was applied")
            .never_says("apply has");
    }
}
