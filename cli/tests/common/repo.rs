//! A GitOps repository for `sync`, with a registry of its own.

use std::collections::BTreeMap;
use std::ops::Deref;

use std::process::Command;

use preclear_model::image::Digest;
use preclear_testkit::api::pod;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::root;

use crate::project::{Project, policy_text};

pub(crate) const SIGNERS: &str =
    "signers:\n  gate: {key: gate.pub}\n  release: {key: release.pub}\n";
pub(crate) const RULE: &str = "rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]\n";

/// A GitOps repository whose images, named `r.test/…`, are in a registry of its own.
pub(crate) struct Repo {
    pub project: Project,
    pub registry: Registry,
    pub release: Key,
    pub gate: Key,
}

impl Repo {
    /// Its policy `test` keeps records, and its Target `prod` has a source for each folder of `apps`.
    pub(crate) fn new(more_spec: &str) -> Self {
        let project = Project::new();
        let release = project.new_key("release");
        let gate = project.new_key("gate");
        let repo = Self {
            project,
            registry: Registry::start(),
            release,
            gate,
        };
        repo.spec(&format!("{SIGNERS}approvers: [gate]\n{RULE}{more_spec}"));
        repo
    }

    /// Replaces all of the policy but its `approvals`.
    pub(crate) fn spec(&self, spec: &str) {
        let policy = policy_text("test", &format!("approvals: approvals/\n{spec}"));
        self.write(
            "preclear.yaml",
            policy + &target("prod", "sources: ['apps/*'], output: out"),
        );
    }

    pub(crate) fn publish(&self, repository: &str, tag: &str) -> Digest {
        self.registry
            .push_signed(repository, tag, &self.release, Format::Bundle)
    }

    /// Writes `apps/APP/app.yaml`, a Deployment of this image.
    pub(crate) fn deploy(&self, app: &str, image: &str) {
        self.write(&format!("apps/{app}/app.yaml"), deployment(app, image));
    }

    pub(crate) fn deployed(&self, app: &str) -> String {
        self.read(&format!("apps/{app}/app.yaml"))
    }

    /// Publishes a tag, names it in an app, and syncs.
    pub(crate) fn release(&self, app: &str, repository: &str, tag: &str) -> String {
        let digest = self.publish(repository, tag);
        self.deploy(app, &format!("r.test/{repository}:{tag}"));
        self.sync().exits(0);
        format!("r.test/{repository}:{tag}@{digest}")
    }

    /// The binary, with the real tools on PATH and this registry for `r.test`.
    pub(crate) fn mirrored(&self, arguments: &str) -> Command {
        let mut command = self.command();
        let tools = root().join(".tools/current/bin");
        command.env(
            "PATH",
            format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()),
        );
        command.args(arguments.split_whitespace());
        command.arg(format!("--mirror=r.test={}", self.registry.host()));
        command
    }

    pub(crate) fn online(&self, arguments: &str) -> Run {
        Run::of(&mut self.mirrored(arguments))
    }

    pub(crate) fn sync(&self) -> Run {
        self.online("sync --signing-key gate.key")
    }

    /// What the compiled policy would do with a Pod of this image.
    pub(crate) fn check(&self, image: &str) -> Run {
        self.write("pod.json", pod("shop", &[image]).to_string());
        self.run("check pod.json")
    }

    /// Every file, but for Git's own.
    pub(crate) fn files(&self) -> BTreeMap<String, String> {
        self.tree("")
    }

    pub(crate) fn files_under(&self, prefix: &str) -> Vec<String> {
        self.files()
            .into_keys()
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    pub(crate) fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{from:?} is not in {name}");
        self.write(name, self.read(name).replace(from, to));
    }

    pub(crate) fn git(&self, arguments: &str) -> Run {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "user.name=Test",
            "-c",
            "user.email=test@example.com",
        ]);
        self.here(git.args(arguments.split_whitespace()))
    }

    pub(crate) fn commit(&self) {
        self.git("add --all").exits(0);
        self.git("commit --quiet --message release").exits(0);
    }

    /// Commits what `change` does on a new branch from main, and comes back.
    pub(crate) fn on_branch<T>(&self, name: &str, change: impl FnOnce() -> T) -> T {
        self.git(&format!("switch --quiet --create {name} main"))
            .exits(0);
        let result = change();
        self.commit();
        self.git("switch --quiet main").exits(0);
        result
    }

    pub(crate) fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }
}

impl Deref for Repo {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

pub(crate) fn target(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: preclear.dev/v1\nkind: Target\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

pub(crate) fn deployment(name: &str, image: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata: {{name: {name}, namespace: shop}}
spec:
  selector: {{matchLabels: {{app: {name}}}}}
  template:
    metadata: {{labels: {{app: {name}}}}}
    spec:
      containers:
        - name: app
          image: {image}  # bumped by a bot
"
    )
}
