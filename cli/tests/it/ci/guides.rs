//! The guides to installing and to CI, run as they are printed.

use preclear_testkit::evidence::Format;

use super::bump;
use crate::common::ci::{Event, Forge, Hosted, Service, UPSTREAM, VERSION};
use crate::common::examples::first_sync;
use crate::manual::{Page, Shell, read};

/// Puts a script on PATH in place of a program that would reach GitHub.
fn stand_in(shell: &Shell, name: &str, script: &str) {
    let path = format!(r#""$HOME/bin/{name}""#);
    let write = format!("cat >{path} <<'END'\n#!/bin/bash\n{script}\nEND\nchmod +x {path}");
    shell.run(&write).exits(0);
}

/// `scripts/check-install` runs the real cargo and uv, on a Git URL and a wheel of this commit.
#[test]
fn the_installation_guide_names_the_files_that_a_release_has() {
    let mut shell = Shell::new();
    let forge = Forge::start();
    forge.publish_downloads(&shell);
    shell.export("REPOSITORY", UPSTREAM);
    shell.export("TARGET", "x86_64-unknown-linux-gnu");
    shell.export("WHEEL", "preclear.whl");
    let latest = format!("https://github.com/{UPSTREAM}/releases/latest/download");
    let served = format!("{}/{}", forge.url(), &forge.release()["files/".len()..]);
    let curl = format!(r#"exec /usr/bin/curl "$1" "{served}${{2#{latest}}}""#);
    stand_in(&shell, "curl", &curl);
    stand_in(
        &shell,
        "gh",
        &format!(r#"exec {:?} "$@""#, forge.disk.path("bin/gh")),
    );
    stand_in(&shell, "uvx", r#"exec "${@:3}""#);
    for name in ["pipx", "cargo"] {
        stand_in(&shell, name, r#"echo "$@""#);
    }

    let mut page = Page::new(&shell, ".", &read("docs/guides/install.md"));
    page.step("gh attestation verify").exits(0);
    shell
        .run("~/.local/bin/preclear --version")
        .exits(0)
        .says(VERSION);
    page.step("pipx").exits(0).says("install preclear.whl");
    page.step("uvx").exits(0).says(VERSION);
    page.step("cargo")
        .exits(0)
        .says(&format!("{UPSTREAM} preclear"));
}

#[test]
fn the_guide_to_ci_takes_a_signed_release_and_its_revocation_through_both_services() {
    let mut shell = Shell::new();
    let release = first_sync(&shell);
    let digest = shell
        .registry
        .push_signed("acme/web", "v2", &release, Format::Bundle);
    shell.export("DIGEST", digest.to_string());
    stand_in(&shell, "gh", r#"echo "$@""#);
    let mut page = Page::new(&shell, ".", &read("docs/guides/ci.md"));

    page.step("--ci github")
        .exits(0)
        .says("preclear-check.yaml");
    let secret = page.step("gh secret set").exits(0).stdout;
    let signing = shell.project.read(".github/workflows/preclear-sync.yaml");
    let words: Vec<_> = secret.split_whitespace().collect();
    assert!(signing.contains(&format!("secrets.{} ", words[2])));
    assert!(signing.contains(&format!("environment: {}\n", words[4])));
    page.step("--ci gitlab")
        .exits(0)
        .says(".gitlab/preclear.yml");
    let hosted = Hosted::new(&shell);
    let merge = |branch: &str| {
        let script = format!("git switch main; git pull origin {branch}; git push origin main");
        shell.run(&script).exits(0);
    };

    bump(&shell, "v2");
    page.step("Release web v2").exits(0);
    let run = |job| hosted.run(Service::GitLab, job, Event::PullRequest("preclear/web-v2"));
    run("check").exits(1).says("web:v2");
    run("sync").exits(0);
    run("check").exits(0);
    merge("preclear/web-v2");
    shell.run("preclear check manifests").exits(0);

    page.step("preclear revoke").exits(0);
    let run = |job| hosted.run(Service::GitHub, job, Event::PullRequest("preclear/revoke"));
    run("sync").exits(0);
    run("check").exits(0).says("warning").says("revoked");
    merge("preclear/revoke");
    shell
        .run("preclear check manifests")
        .exits(1)
        .says("is revoked");
    page.step("gh workflow run")
        .exits(0)
        .says("preclear-live.yaml");
}
