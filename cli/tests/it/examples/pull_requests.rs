//! Each kind of legitimate change has a way through the example workflow, with no key but the job's.

use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use super::ci::github_job;
use super::{first_sync, manifest};
use crate::manual::Shell;
use crate::project::Project;

/// A repository that has released `web:v1`, with the workflow's remote and runner.
struct Hosted {
    shell: Shell,
    release: Key,
    runner: Project,
}

impl Hosted {
    fn new(mut shell: Shell) -> Self {
        let (release, runner) = (first_sync(&shell), Project::new());
        shell.export("PUSH_URL", runner.path("remote"));
        shell.export("RUNNER_TEMP", runner.root());
        shell.export("GITHUB_STEP_SUMMARY", runner.path("summary.md"));
        shell.export("BRANCH", "change");
        shell.export("SIGN_OFF_KEY", shell.project.read("keys/gate.key"));
        shell.run(r#"git init --bare "$PUSH_URL"; git remote add origin "$PUSH_URL"; git push origin main"#).exits(0);
        Self {
            shell,
            release,
            runner,
        }
    }

    /// Opens a pull request, and runs the job that signs.
    fn open(&self, change: impl FnOnce(&Shell)) -> Run {
        self.shell
            .run("git checkout --force -B change main")
            .exits(0);
        change(&self.shell);
        self.shell
            .run("git add --all; git commit -m Change; git push --force origin change")
            .exits(0);
        self.shell.run(&github_job("sync"))
    }

    /// Merges the pull request as it was pushed, if the required check passes on the result.
    fn merge(&self) {
        let merge = "git fetch origin; git checkout --force --detach main; git merge --no-ff --no-edit origin/change";
        self.shell.run(merge).exits(0);
        self.shell
            .run(&github_job("check"))
            .exits(0)
            .never_says("fails in the same way");
        self.runner.remove_folder("base");
        self.shell
            .run("git worktree prune; git checkout -B main; git push origin main")
            .exits(0);
    }

    fn land(&self, change: impl FnOnce(&Shell)) {
        self.open(change).exits(0);
        self.merge();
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
        self.runner.write("pod.json", manifest(version));
        self.shell.run(r#"preclear check "$RUNNER_TEMP/pod.json""#)
    }
}

fn bump(shell: &Shell, tag: &str) {
    shell.project.write("manifests/web.json", manifest(tag));
}

#[test]
fn a_new_source() {
    let hosted = Hosted::new(Shell::new());
    let version = hosted.publish("v2", &hosted.release);
    hosted.verdict_on(&version).exits(1).says("is not approved");
    hosted.land(|shell| {
        shell.project.write("canary/web.json", manifest("v2"));
        shell.edit("preclear.yaml", "[manifests]", "[manifests, canary]");
    });
    hosted.verdict_on(&version).exits(0);
}

#[test]
fn a_chart_s_new_version() {
    let Some(shell) = Shell::new().with(Set::Current, "helm") else {
        return;
    };
    let hosted = Hosted::new(shell);
    let version = hosted.publish("v2", &hosted.release);
    hosted.land(|shell| {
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
    hosted.verdict_on(&version).exits(1).says("is not approved");
    hosted.land(|shell| shell.edit("preclear.yaml", "charts/1", "charts/2"));
    hosted.verdict_on(&version).exits(0);
}

#[test]
fn a_revocation_with_its_fix_and_a_release_that_was_opened_before_it() {
    let hosted = Hosted::new(Shell::new());
    let (revoked, fixed) = (hosted.running(), hosted.publish("v2", &hosted.release));
    hosted.shell.run("git branch before").exits(0);
    hosted.land(|shell| {
        shell
            .run(&format!(
                "preclear revoke ghcr.io/acme/web:{revoked} --reason CVE-1"
            ))
            .exits(0);
        shell.edit("manifests/web.json", ":v1@", ":v2@");
    });
    assert_eq!(hosted.running(), fixed);

    hosted
        .shell
        .registry
        .push_signed("acme/api", "v1", &hosted.release, Format::Bundle);
    hosted.land(|shell| {
        shell.run("git reset --hard before").exits(0);
        shell
            .project
            .write("manifests/api.json", manifest("v1").replace("web", "api"));
    });
    hosted.verdict_on(&revoked).exits(1).says("is revoked");
    hosted.verdict_on(&fixed).exits(0);
}

#[test]
fn a_stricter_rule_and_then_a_looser_one() {
    let hosted = Hosted::new(Shell::new());
    let with =
        |condition: &str| format!("signedBy: [release], imageConfig: {{where: '{condition}'}}");
    hosted
        .open(|shell| shell.edit("preclear.yaml", "signedBy: [release]", &with("1 > 2")))
        .exits(1)
        .says("web:v1");
    hosted.land(|shell| shell.edit("preclear.yaml", "signedBy: [release]", &with("2 > 1")));

    // Another condition may admit more, and makes the approvals stale as well.
    hosted.publish("v2", &hosted.release);
    let loosen = |shell: &Shell| shell.edit("preclear.yaml", &with("2 > 1"), &with("3 > 1"));
    let with_release = hosted.open(|shell| {
        loosen(shell);
        bump(shell, "v2");
    });
    with_release.exits(1).says("loosens the policy");
    hosted.land(loosen);
    hosted.land(|shell| shell.edit("preclear.yaml", &with("3 > 1"), "signedBy: [release]"));
    hosted.verdict_on(&hosted.running()).exits(0);
}

#[test]
fn another_key_for_images_in_two_pull_requests() {
    let (hosted, next) = (Hosted::new(Shell::new()), Key::generate());
    hosted.land(|shell| {
        shell.project.write("keys/next.pub", next.public_pem());
        shell.edit(
            "preclear.yaml",
            "signers:\n",
            "signers:\n    next: {key: keys/next.pub}\n",
        );
        shell.edit(
            "preclear.yaml",
            "signedBy: [release]",
            "signedBy: [release, next]",
        );
    });
    let retire = |shell: &Shell| shell.edit("preclear.yaml", "[release, next]", "[next]");
    hosted.open(retire).exits(1).says("web:v1");

    let digest = hosted.running().split_once('@').unwrap().1.parse().unwrap();
    hosted.shell.registry.attach(
        "acme/web",
        &digest,
        &Evidence::signature(&next, &digest),
        Format::Bundle,
    );
    hosted.land(retire);
    hosted.verdict_on(&hosted.running()).exits(0);
    hosted.publish("v2", &hosted.release);
    hosted
        .open(|shell| bump(shell, "v2"))
        .exits(1)
        .says("web:v2");
}

#[test]
fn another_sign_off_key_in_two_pull_requests() {
    let (mut hosted, next) = (Hosted::new(Shell::new()), Key::generate());
    hosted.land(|shell| {
        shell.project.write("keys/next.pub", next.public_pem());
        shell.edit(
            "preclear.yaml",
            "signers:\n",
            "signers:\n    next: {key: keys/next.pub}\n",
        );
        shell.edit(
            "preclear.yaml",
            "approvers: [gate]",
            "approvers: [gate, next]",
        );
    });
    let retire = |shell: &Shell| shell.edit("preclear.yaml", "[gate, next]", "[next]");
    hosted.open(retire).exits(1).says("no approver");

    let before = hosted.shell.project.entries();
    hosted.shell.export("SIGN_OFF_KEY", next.private_pem());
    hosted.land(retire);
    assert_eq!(hosted.shell.project.entries(), before);
    assert_eq!(hosted.shell.project.sign_offs().len(), 1);
    hosted.verdict_on(&hosted.running()).exits(0);
}
