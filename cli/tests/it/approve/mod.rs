//! `preclear approve`, `verify` and `prune`.

mod attestations;
mod certificates;
mod credentials;
mod docker_registry;
mod faults;
mod formats;
mod grounds;
mod images;
mod indexes;
mod keyless;
mod layouts;
mod notation;
mod pruning;
mod real_cosign;
mod real_registries;
mod renewing;
mod requests;
mod sign_off;
mod signatures;
mod teams;
mod unreadable;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use preclear_model::approval::{Approvals, Entry};
use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::records;
use preclear_testkit::registry::Registry;

use crate::project::Project;

const RECORDS: &str = "approvals/test";
/// A place for a sign-off that Preclear did not make.
const SIGN_OFF: &str = "approvals/test/_sign-offs/other.sigstore.json";
const SIGNERS: &str = "signers:\n  gate: {key: gate.pub}\n  release: {key: release.pub}\n";

/// A project whose images, named `r.test/…`, are in a registry of its own.
struct Shop {
    project: Project,
    registry: Registry,
    /// Signs images.
    release: Key,
    /// Signs approvals off.
    gate: Key,
}

impl Shop {
    /// Its policy asks for a signature from `release` on everything.
    fn new() -> Self {
        Self::at(Registry::start())
    }

    fn at(registry: Registry) -> Self {
        let project = Project::new();
        let (release, gate) = (project.new_key("release"), project.new_key("gate"));
        let shop = Self {
            project,
            registry,
            release,
            gate,
        };
        shop.require("signedBy: [release]");
        shop
    }

    /// Replaces the policy with one rule, `ours`, that has these fields.
    fn require(&self, fields: &str) {
        self.require_of(&[], fields);
    }

    /// The same, with more signers, each `name: {…}`.
    fn require_of(&self, signers: &[&str], fields: &str) {
        let signers: String = signers
            .iter()
            .map(|signer| format!("  {signer}\n"))
            .collect();
        let rules = format!("rules: [{{name: ours, images: ['r.test/**'], {fields}}}]");
        self.policy(&format!("{SIGNERS}{signers}approvers: [gate]\n{rules}"));
    }

    /// Replaces the policy with the usual signers and this.
    fn spec(&self, rest: &str) {
        self.policy(&format!("{SIGNERS}approvers: [gate]\n{rest}"));
    }

    fn append_to_policy(&self, field: &str) {
        self.write(
            "preclear.yaml",
            format!("{}  {field}\n", self.read("preclear.yaml")),
        );
    }

    fn signed(&self, repository: &str, tag: &str) -> Digest {
        self.registry
            .push_signed(repository, tag, &self.release, Format::Bundle)
    }

    /// Pushes a new `r.test/web:v1` with the evidence that is made for its digest.
    fn publish<'a>(&self, format: Format, make: impl Fn(&Digest) -> Vec<Evidence<'a>>) -> Digest {
        let digest = self.registry.push_image("web", "v1");
        make(&digest)
            .iter()
            .for_each(|it| self.registry.attach("web", &digest, it, format));
        digest
    }

    fn mirrored(&self, arguments: &str) -> Command {
        let mut command = self.command();
        command.args(arguments.split_whitespace());
        command.arg(format!("--mirror=r.test={}", self.registry.host()));
        command
    }

    fn online(&self, arguments: &str) -> Run {
        Run::of(&mut self.mirrored(arguments))
    }

    fn approve(&self, arguments: &str) -> Run {
        self.online(&format!("approve --signing-key gate.key {arguments}"))
    }

    fn verify_web(&self) -> Run {
        self.online("verify --image r.test/web:v1")
    }

    /// Writes app.yaml, a Pod with these images.
    fn manifest(&self, images: &[&str]) {
        let container = |(at, image)| format!("    - {{name: c{at}, image: '{image}'}}\n");
        let containers: String = images.iter().enumerate().map(container).collect();
        let head = "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\nspec:\n  containers:\n";
        self.write("app.yaml", format!("{head}{containers}"));
    }

    /// Runs a command that must trust the records, and needs no registry.
    fn pin(&self, image: &str) -> Run {
        self.manifest(&[image]);
        self.run("pin app.yaml")
    }

    /// All that the records say of a digest.
    fn entry(&self, digest: &Digest) -> Option<Entry> {
        let policy = records::read_policy(&self.path("preclear.yaml"));
        let approvals = Approvals::new(&policy, &self.entries());
        let mut repositories = approvals.all_recorded().values();
        let recorded = repositories.find_map(|digests| digests.get(digest))?;
        Some(recorded.entry.clone())
    }

    /// Writes a record of this image that names an approver and has no sign-off, and gives its path.
    fn unsigned_record(&self, image: &str, approver: &str) -> PathBuf {
        let entries = records::entries(&records::read_policy(&self.path("preclear.yaml")), [image]);
        std::fs::create_dir_all(self.path(RECORDS).join("_sign-offs")).unwrap();
        records::add_unsigned(&self.path(RECORDS), &entries[0], approver)
    }

    fn tags(&self, digest: &Digest) -> Vec<String> {
        self.entry(digest)
            .unwrap()
            .tags
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// The method and target of each request since this was last called.
    fn requests(&self) -> Vec<String> {
        let requests = self.registry.take_requests();
        requests
            .iter()
            .map(|it| format!("{} {}", it.method, it.target))
            .collect()
    }
}

impl Deref for Shop {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}
