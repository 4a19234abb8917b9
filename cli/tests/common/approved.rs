//! A project with a sign-off key, whose records are written without a registry.

use std::ops::Deref;

use preclear_model::approval::Entry;
use preclear_model::image::Digest;
use preclear_model::policy::Policy;
use preclear_testkit::keys::Key;
use preclear_testkit::records;

use crate::project::{Project, policy_text};

pub(crate) const GATE: &str = "signers: {gate: {key: gate.pub}}\napprovers: [gate]\n";
/// A rule that admits what is approved under `r.test`.
pub(crate) const OURS: &str = "rules: [{name: ours, images: ['r.test/**']}]\n";
pub(crate) const NO_IMAGES: &[&str] = &[];

pub(crate) struct Approved {
    project: Project,
    pub gate: Key,
}

impl Approved {
    /// A policy named `test` with this spec and the approver `gate`, and a record of each image.
    pub(crate) fn new(spec: &str, images: &[impl AsRef<str>]) -> Self {
        let project = Self::empty();
        project.set(spec, images);
        project
    }

    pub(crate) fn empty() -> Self {
        let project = Project::new();
        let gate = project.new_key("gate");
        Self { project, gate }
    }

    /// Replaces the policy and its records.
    pub(crate) fn set(&self, spec: &str, images: &[impl AsRef<str>]) {
        self.spec(spec);
        self.approve(&self.entries_for(images));
    }

    /// What the policy would record of these images.
    pub(crate) fn entries_for(&self, images: &[impl AsRef<str>]) -> Vec<Entry> {
        records::entries(&records::read_policy(&self.path("preclear.yaml")), images)
    }

    /// Replaces the policy's records.
    pub(crate) fn approve(&self, entries: &[Entry]) {
        records::write(&self.path("approvals/test"), entries, "gate", &self.gate);
    }

    /// Replaces the policy, and leaves the records as they are.
    pub(crate) fn spec(&self, spec: &str) {
        self.policy(&format!("{GATE}{spec}"));
    }

    /// Writes NAME.yaml, a policy with records of its own.
    pub(crate) fn add_policy(&self, name: &str, spec: &str, images: &[impl AsRef<str>]) -> Policy {
        let file = format!("{name}.yaml");
        self.write(&file, policy_text(name, &format!("{GATE}{spec}")));
        let policy = records::read_policy(&self.path(&file));
        let entries = records::entries(&policy, images);
        records::write(&self.path(&policy.approvals), &entries, "gate", &self.gate);
        policy
    }
}

impl Deref for Approved {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

/// A digest that is the same for the same number.
pub(crate) fn digest(number: usize) -> Digest {
    Digest::of(number.to_string())
}

pub(crate) fn at(name: &str, number: usize) -> String {
    format!("{name}@{}", digest(number))
}

/// So many approvals under `r.test`, spread over so many repositories.
pub(crate) fn many(count: usize, repositories: usize) -> Vec<String> {
    (0..count)
        .map(|n| at(&format!("r.test/app-{}:v{n}", n % repositories), n))
        .collect()
}
