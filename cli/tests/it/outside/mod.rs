//! The sources for images that never pass through a manifest in Git.

mod cluster;
mod list;
mod registry;

use preclear_testkit::process::Run;

use crate::common::repo::{Repo, SIGNERS};

/// A repository with these rules, whose Target has these sources beside `apps/*`.
fn repo_with(rules: &str, sources: &str) -> Repo {
    let repo = Repo::new("");
    repo.spec(&format!(
        "{SIGNERS}approvers: [gate]\nretention: {{keep: 1, days: 0}}\nrules: [{rules}]\n"
    ));
    repo.publish("app", "v1");
    repo.deploy("app", "r.test/app:v1");
    repo.edit(
        "preclear.yaml",
        "['apps/*']",
        &format!("['apps/*', {sources}]"),
    );
    repo
}

const SIGNED: &str = "{name: ours, images: ['r.test/**'], signedBy: [release]}";
const SIGNED_TAGS: &str =
    "{name: ours, images: ['r.test/**'], signedBy: [release], admit: approved-tag}";

impl Repo {
    /// One cycle of the loop, with the project's own `bin` first on PATH.
    fn sync_live(&self) -> Run {
        let mut command = self.mirrored("sync --live --signing-key gate.key");
        Run::of(command.env(
            "PATH",
            format!("{}:/usr/bin:/bin", self.path("bin").display()),
        ))
    }
}

#[test]
fn a_mistake_in_such_a_source_is_named_with_its_line() {
    for (source, message) in [
        ("{images: ['Not An Image']}", "this is not an image"),
        ("{registry: 'r.test/web:v1'}", "put tags in `tags`"),
        ("{registry: r.test/web, newest: 0}", "follows no tag"),
        ("{registry: r.test/web, tags: ['v[1]']}", "can match no tag"),
        (
            "{cluster: {approve: ['**']}}",
            "does not spell out its registry",
        ),
        (
            "{cluster: {approve: ['*.test/**']}}",
            "does not spell out its registry",
        ),
        ("{cluster: {namespace: [shop]}}", "`namespaces`"),
    ] {
        repo_with(SIGNED, source)
            .sync()
            .exits(2)
            .says(message)
            .says("preclear.yaml:");
    }
}

#[test]
fn live_is_for_main_and_never_for_a_check() {
    let repo = repo_with(SIGNED, "{cluster: {}}");
    repo.run("sync --live --base main")
        .exits(2)
        .says("cannot be used with");
    repo.run("sync --live --check")
        .exits(2)
        .says("cannot be used with");
}

#[test]
fn diff_counts_a_wider_approve_as_loosening() {
    let repo = repo_with(SIGNED, "{cluster: {approve: [r.test/flux/a]}}");
    repo.write(
        "new.yaml",
        repo.read("preclear.yaml")
            .replace("r.test/flux/a", "'r.test/flux/**'"),
    );
    repo.run("diff preclear.yaml new.yaml --fail-on-loosening")
        .exits(1)
        .says("r.test/flux/**");
    repo.run("diff new.yaml preclear.yaml --fail-on-loosening")
        .exits(0);
}
