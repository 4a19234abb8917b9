//! `explain` and `find`, and `revoke` where it needs a registry's images.

mod explaining;
mod finding;

use preclear_model::image::Digest;
use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use serde_json::Value;

use crate::manual::Shell;
use crate::project::policy_text;

const WEB: &str = "ghcr.io/acme/web";
const SPEC: &str = "\
signers: {release: {key: release.pub}, gate: {key: gate.pub}}
approvers: [gate]
rules:
  - {name: ours, images: ['ghcr.io/acme/**'], signedBy: [release]}
  - {name: vendor, images: ['ghcr.io/vendor/**']}
";
const TARGET: &str = "\
---
apiVersion: preclear.dev/v1
kind: Target
metadata: {name: prod}
spec: {sources: [manifests], output: out}
";

/// A project with a Target, whose images are in the shell's registry.
struct Shop {
    shell: Shell,
    release: Key,
}

impl Shop {
    /// `more` is added to the policy's spec.
    fn new(more: &str) -> Self {
        let shell = Shell::new();
        let release = shell.project.new_key("release");
        shell.project.new_key("gate");
        shell.project.write(
            "preclear.yaml",
            policy_text("production", &format!("{SPEC}{more}")) + TARGET,
        );
        let shop = Self { shell, release };
        shop.deploy("other", "ghcr.io/acme/other:v1");
        shop
    }

    /// Pushes and signs `ghcr.io/acme/NAME:v1`.
    fn push(&self, name: &str) -> Digest {
        self.shell.registry.push_signed(
            &format!("acme/{name}"),
            "v1",
            &self.release,
            Format::Bundle,
        )
    }

    fn attest(&self, name: &str, digest: &Digest, kind: &str, predicate: Value) {
        let kind = preclear_model::policy::predicate::uri(kind).unwrap();
        let evidence = Evidence::attestation(&self.release, digest, &kind, predicate);
        self.shell
            .registry
            .attach(&format!("acme/{name}"), digest, &evidence, Format::Bundle);
    }

    fn approve(&self, images: impl IntoIterator<Item = impl AsRef<str>>) {
        let flags = String::from_iter(
            images
                .into_iter()
                .map(|image| format!(" --image ghcr.io/{}:v1", image.as_ref())),
        );
        self.run(&format!("approve --signing-key gate.key{flags}"))
            .exits(0);
    }

    fn deploy(&self, name: &str, image: &str) {
        let deployment = workload("Deployment", "shop", name, pod_spec(&[image]));
        self.shell
            .project
            .write(&format!("manifests/{name}.json"), format!("{deployment:#}"));
    }

    fn run(&self, arguments: &str) -> Run {
        self.shell.run(&format!("preclear {arguments}"))
    }
}

#[test]
fn revoke_takes_the_index_of_a_signed_child_and_leaves_nothing_for_sync_to_do() {
    let shop = Shop::new("approvals: approvals");
    let registry = &shop.shell.registry;
    shop.shell.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], evidenceFrom: platforms",
    );
    let (index, children) = registry.push_index("acme/other", "v1", &["linux/amd64"]);
    registry.attach(
        "acme/other",
        &children[0],
        &Evidence::signature(&shop.release, &children[0]),
        Format::Bundle,
    );
    let sync = format!(
        "sync --signing-key gate.key --mirror ghcr.io={}",
        registry.host()
    );
    shop.shell.project.run(&sync).exits(0);

    let run = shop
        .run(&format!("revoke {} --reason r", children[0]))
        .exits(0);
    run.says(&format!("ghcr.io/acme/other@{index} v1"))
        .says("preclear apply --target ")
        .never_says("warning");
    shop.run("except busybox --until 1h --reason r")
        .exits(0)
        .never_says("warning");
    shop.run("sync --check").exits(0);
}
