//! `preclear sync`, and the records that it keeps approvals in.

mod killing;
mod layout;
mod merging;
mod migrating;
mod mishaps;
mod promotion;
mod records;
mod releases;
mod retention;
mod signing;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use preclear_model::image::Digest;
use preclear_testkit::api::pod;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::root;

use crate::project::{Project, policy_text};

const SIGNERS: &str = "signers:\n  gate: {key: gate.pub}\n  release: {key: release.pub}\n";
const RULE: &str = "rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]\n";

/// A GitOps repository whose images, named `r.test/…`, are in a registry of its own.
struct Repo {
    project: Project,
    registry: Registry,
    release: Key,
    gate: Key,
}

impl Repo {
    /// Its policy `test` keeps records, and its Target `prod` has a source for each folder of `apps`.
    fn new(more_spec: &str) -> Self {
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
    fn spec(&self, spec: &str) {
        let policy = policy_text("test", &format!("approvals: approvals/\n{spec}"));
        self.write(
            "preclear.yaml",
            policy + &target("prod", "sources: ['apps/*'], output: out"),
        );
    }

    fn publish(&self, repository: &str, tag: &str) -> Digest {
        self.registry
            .push_signed(repository, tag, &self.release, Format::Bundle)
    }

    /// Writes `apps/APP/app.yaml`, a Deployment of this image.
    fn deploy(&self, app: &str, image: &str) {
        self.write(&format!("apps/{app}/app.yaml"), deployment(app, image));
    }

    fn deployed(&self, app: &str) -> String {
        self.read(&format!("apps/{app}/app.yaml"))
    }

    /// Publishes a tag, names it in an app, and syncs.
    fn release(&self, app: &str, repository: &str, tag: &str) -> String {
        let digest = self.publish(repository, tag);
        self.deploy(app, &format!("r.test/{repository}:{tag}"));
        self.sync().exits(0);
        format!("r.test/{repository}:{tag}@{digest}")
    }

    /// The binary, with the real tools on PATH and this registry for `r.test`.
    fn mirrored(&self, arguments: &str) -> Command {
        let mut command = self.command();
        command.env("PATH", root().join(".tools/current/bin"));
        command.args(arguments.split_whitespace());
        command.arg(format!("--mirror=r.test={}", self.registry.host()));
        command
    }

    fn online(&self, arguments: &str) -> Run {
        Run::of(&mut self.mirrored(arguments))
    }

    fn sync(&self) -> Run {
        self.online("sync --signing-key gate.key")
    }

    /// What the compiled policy would do with a Pod of this image.
    fn check(&self, image: &str) -> Run {
        self.write("pod.json", pod("shop", &[image]).to_string());
        self.run("check pod.json")
    }

    /// Every file, but for Git's own.
    fn files(&self) -> BTreeMap<String, String> {
        fn walk(top: &Path, folder: &Path, files: &mut BTreeMap<String, String>) {
            for path in std::fs::read_dir(folder)
                .unwrap()
                .map(|entry| entry.unwrap().path())
            {
                if path.is_file() {
                    let name = path.strip_prefix(top).unwrap().to_str().unwrap();
                    files.insert(name.into(), std::fs::read_to_string(&path).unwrap());
                } else if !path.ends_with(".git") {
                    walk(top, &path, files);
                }
            }
        }
        let mut files = BTreeMap::new();
        walk(self.root(), self.root(), &mut files);
        files
    }

    fn files_under(&self, prefix: &str) -> Vec<String> {
        self.files()
            .into_keys()
            .filter(|name| name.starts_with(prefix))
            .collect()
    }

    fn records(&self) -> Vec<String> {
        self.files_under("approvals/r.test/")
    }

    fn sign_offs(&self) -> Vec<String> {
        self.files_under("approvals/_sign-offs/")
    }

    fn edit(&self, name: &str, from: &str, to: &str) {
        assert!(self.read(name).contains(from), "{from:?} is not in {name}");
        self.write(name, self.read(name).replace(from, to));
    }

    fn remove(&self, name: &str) {
        std::fs::remove_file(self.path(name)).unwrap();
    }
}

impl Deref for Repo {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

fn target(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: preclear.dev/v1\nkind: Target\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n"
    )
}

fn deployment(name: &str, image: &str) -> String {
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
