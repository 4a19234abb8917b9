//! The starting points of the examples and guides.

use std::process::Command;

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::tools::root;

use crate::manual::Shell;
use crate::project::policy_text;

/// The files that a clone would have.
pub(crate) fn tracked() -> Vec<String> {
    let listing = Run::of(
        Command::new("git")
            .current_dir(root())
            .args(["ls-files", "-z"]),
    );
    listing
        .exits(0)
        .stdout
        .split_terminator('\0')
        .map(Into::into)
        .collect()
}

/// A shell at the top of a fresh clone's examples and integrations.
pub(crate) fn clone() -> Shell {
    let shell = Shell::new();
    let is_wanted = |it: &String| it.starts_with("examples/") || it.starts_with("integrations/");
    for name in tracked().into_iter().filter(is_wanted) {
        std::fs::create_dir_all(shell.project.path(&name).parent().unwrap()).unwrap();
        std::fs::copy(root().join(&name), shell.project.path(&name)).unwrap();
    }
    shell
}

pub(crate) const PINNED: &str = "ghcr.io/acme/web:v1@sha256:";
pub(crate) const POLICY: &str = "\
signers:
  release: {key: keys/release.pub}
  gate: {key: keys/gate.pub}
approvers: [gate]
rules: [{name: ours, images: ['ghcr.io/acme/**'], signedBy: [release]}]
";
pub(crate) const TARGET: &str = "\
apiVersion: preclear.dev/v1
kind: Target
metadata: {name: prod}
spec: {sources: [manifests], output: cluster/policy}
---
";

pub(crate) fn manifest(tag: &str) -> String {
    let spec = pod_spec(&[format!("ghcr.io/acme/web:{tag}")]);
    workload("Deployment", "shop", "web", spec).to_string()
}

/// Makes a Git repository in which the step commands have released `web:v1`, and gives the key that signs images.
pub(crate) fn first_release(shell: &Shell) -> Key {
    let commands = "preclear approve manifests/ --signing-key keys/gate.key
        preclear pin manifests/ --write
        preclear compile -o cluster/policy";
    start(shell, &policy_text("production", POLICY), commands)
}

/// The same with a Target and `sync`.
pub(crate) fn first_sync(shell: &Shell) -> Key {
    let spec = format!("approvals: approvals/\nretention: {{keep: 3, days: 0}}\n{POLICY}");
    let file = TARGET.to_owned() + &policy_text("production", &spec);
    start(shell, &file, "preclear sync --signing-key keys/gate.key")
}

pub(crate) fn start(shell: &Shell, policy: &str, commands: &str) -> Key {
    let release = Key::generate();
    shell
        .registry
        .push_signed("acme/web", "v1", &release, Format::Bundle);
    shell.project.write("preclear.yaml", policy);
    shell
        .project
        .write("keys/release.pub", release.public_pem());
    shell.project.write("manifests/web.json", manifest("v1"));
    let commit = "git init -b main; git add .; git commit -m First";
    shell
        .run(&format!("preclear init --key-only\n{commands}\n{commit}"))
        .exits(0);
    release
}
