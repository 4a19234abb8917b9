//! Each kind of legitimate change has a way through the Action, with no key but the job's.

use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use super::propose;
use crate::common::ci::{Event, Hosted, Service};
use crate::common::examples::{first_sync, manifest};
use crate::manual::Shell;

const BRANCH: &str = "change";

/// A repository on GitHub that has released `web:v1`.
struct Team<'a> {
    shell: &'a Shell,
    release: Key,
    hosted: Hosted<'a>,
}

impl<'a> Team<'a> {
    fn new(shell: &'a Shell) -> Self {
        Self {
            shell,
            release: first_sync(shell),
            hosted: Hosted::new(shell),
        }
    }

    fn run(&self, job: &str) -> Run {
        self.hosted
            .run(Service::GitHub, job, Event::PullRequest(BRANCH))
    }

    /// Opens a pull request, and runs the job that signs.
    fn open(&self, change: impl FnOnce(&Shell)) -> Run {
        propose(self.shell, BRANCH, || change(self.shell));
        self.run("sync")
    }

    /// Merges the pull request as it was pushed, if the required check passes.
    fn merge(&self) {
        self.run("check")
            .exits(0)
            .never_says("fails in the same way");
        let merge = "git fetch origin; git checkout --force main
            git merge --no-ff --no-edit origin/change; git push origin main";
        self.shell.run(merge).exits(0);
    }

    fn land(&self, change: impl FnOnce(&Shell)) {
        self.open(change).exits(0);
        self.merge();
    }

    /// Lands the signer `next` with this key, and one more edit that names it.
    fn add_signer(&self, key: &Key, from: &str, to: &str) {
        self.land(|shell| {
            shell.project.write("keys/next.pub", key.public_pem());
            shell.edit(
                "preclear.yaml",
                "signers:\n",
                "signers:\n    next: {key: keys/next.pub}\n",
            );
            shell.edit("preclear.yaml", from, to);
        });
    }

    fn publish(&self, tag: &str, key: &Key) -> String {
        let digest = self
            .shell
            .registry
            .push_signed("acme/web", tag, key, Format::Bundle);
        format!("{tag}@{digest}")
    }

    /// The version that main's manifest has.
    fn running(&self) -> String {
        let text = self.shell.project.read("manifests/web.json");
        text.split("ghcr.io/acme/web:")
            .nth(1)
            .unwrap()
            .split('"')
            .next()
            .unwrap()
            .into()
    }

    fn verdict_on(&self, version: &str) -> Run {
        self.hosted.runner.write("pod.json", manifest(version));
        let pod = self.hosted.runner.path("pod.json");
        self.shell.run(&format!("preclear check {pod:?}"))
    }
}

fn bump(shell: &Shell, tag: &str) {
    shell.project.write("manifests/web.json", manifest(tag));
}

#[test]
fn a_new_source() {
    let shell = Shell::new();
    let team = Team::new(&shell);
    let version = team.publish("v2", &team.release);
    team.verdict_on(&version).exits(1).says("is not approved");
    team.land(|shell| {
        shell.project.write("canary/web.json", manifest("v2"));
        shell.edit("preclear.yaml", "[manifests]", "[manifests, canary]");
    });
    team.verdict_on(&version).exits(0);
}

#[test]
fn a_chart_s_new_version() {
    let Some(shell) = Shell::new().with(Set::Current, "helm") else {
        return;
    };
    let team = Team::new(&shell);
    let version = team.publish("v2", &team.release);
    team.land(|shell| {
        for (number, tag) in [("1", "v1"), ("2", "v2")] {
            let template = manifest("{{ .Values.tag }}").replace("\"web\"", "\"chart\"");
            shell.project.write(
                &format!("charts/{number}/Chart.yaml"),
                format!("apiVersion: v2\nname: web\nversion: {number}.0.0\n"),
            );
            shell.project.write(
                &format!("charts/{number}/values.yaml"),
                format!("tag: {tag}\n"),
            );
            shell
                .project
                .write(&format!("charts/{number}/templates/web.yaml"), template);
        }
        shell.project.write("prod.yaml", "replicas: 2\n");
        shell.edit(
            "preclear.yaml",
            "[manifests]",
            "[manifests, {chart: charts/1, release: web, values: [prod.yaml]}]",
        );
    });
    team.verdict_on(&version).exits(1).says("is not approved");
    team.land(|shell| shell.edit("preclear.yaml", "charts/1", "charts/2"));
    team.verdict_on(&version).exits(0);
}

#[test]
fn a_revocation_with_its_fix_and_a_release_that_was_opened_before_it() {
    let shell = Shell::new();
    let team = Team::new(&shell);
    let (revoked, fixed) = (team.running(), team.publish("v2", &team.release));
    team.shell.run("git branch before").exits(0);
    team.land(|shell| {
        shell
            .run(&format!(
                "preclear revoke ghcr.io/acme/web:{revoked} --reason CVE-1"
            ))
            .exits(0);
        shell.edit("manifests/web.json", ":v1@", ":v2@");
    });
    assert_eq!(team.running(), fixed);

    team.shell
        .registry
        .push_signed("acme/api", "v1", &team.release, Format::Bundle);
    team.land(|shell| {
        shell.run("git reset --hard before").exits(0);
        shell
            .project
            .write("manifests/api.json", manifest("v1").replace("web", "api"));
    });
    team.verdict_on(&revoked).exits(1).says("is revoked");
    team.verdict_on(&fixed).exits(0);
}

#[test]
fn a_stricter_rule_and_then_a_looser_one() {
    let shell = Shell::new();
    let team = Team::new(&shell);
    let with =
        |condition: &str| format!("signedBy: [release], imageConfig: {{where: '{condition}'}}");
    team.open(|shell| shell.edit("preclear.yaml", "signedBy: [release]", &with("1 > 2")))
        .exits(1)
        .says("web:v1");
    team.land(|shell| shell.edit("preclear.yaml", "signedBy: [release]", &with("2 > 1")));

    // Another condition may admit more, and makes the approvals stale as well.
    team.publish("v2", &team.release);
    let loosen = |shell: &Shell| shell.edit("preclear.yaml", &with("2 > 1"), &with("3 > 1"));
    let with_release = team.open(|shell| {
        loosen(shell);
        bump(shell, "v2");
    });
    with_release.exits(1).says("loosens the policy");
    team.land(loosen);
    team.land(|shell| shell.edit("preclear.yaml", &with("3 > 1"), "signedBy: [release]"));
    team.verdict_on(&team.running()).exits(0);
}

#[test]
fn another_key_for_images_in_two_pull_requests() {
    let (shell, next) = (Shell::new(), Key::generate());
    let team = Team::new(&shell);
    team.add_signer(&next, "[release]", "[release, next]");
    let retire = |shell: &Shell| shell.edit("preclear.yaml", "[release, next]", "[next]");
    team.open(retire).exits(1).says("web:v1");

    let digest = team.running().split_once('@').unwrap().1.parse().unwrap();
    team.shell.registry.attach(
        "acme/web",
        &digest,
        &Evidence::signature(&next, &digest),
        Format::Bundle,
    );
    team.land(retire);
    team.verdict_on(&team.running()).exits(0);
    team.publish("v2", &team.release);
    team.open(|shell| bump(shell, "v2")).exits(1).says("web:v2");
}

#[test]
fn another_sign_off_key_in_two_pull_requests() {
    let (shell, next) = (Shell::new(), Key::generate());
    let mut team = Team::new(&shell);
    team.add_signer(&next, "[gate]", "[gate, next]");
    let retire = |shell: &Shell| shell.edit("preclear.yaml", "[gate, next]", "[next]");
    team.open(retire).exits(1).says("no approver");

    let before = team.shell.project.entries();
    team.hosted
        .secrets
        .insert("PRECLEAR_SIGNING_KEY".into(), next.private_pem());
    team.land(retire);
    assert_eq!(team.shell.project.entries(), before);
    assert_eq!(team.shell.project.sign_offs().len(), 1);
    team.verdict_on(&team.running()).exits(0);
}
