//! The library's policies, as a user has them after `init`.

use preclear_testkit::keys::Key;
use preclear_testkit::pki::Certified;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::{records, tools};
use serde_json::Value;

use crate::project::{Project, documents};

/// The folders in policies/.
pub(crate) fn names() -> Vec<String> {
    let folders = std::fs::read_dir(tools::root().join("policies")).unwrap();
    let mut names: Vec<_> = folders
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// A library policy as a user has it after `init`, with each key that it may name.
pub(crate) struct Started {
    pub project: Project,
    pub gate: Key,
    pub release: Key,
    pub security: Key,
    pub scanner: Key,
    pub authority: Certified,
}

impl Started {
    pub(crate) fn new(arguments: &str) -> Self {
        let project = Project::new();
        project.run(&format!("init {arguments}")).exits(0);
        let [gate, release, security, scanner] =
            ["gate", "release", "security", "scanner"].map(|name| {
                let key = Key::generate();
                project.write(&format!("keys/{name}.pub"), key.public_pem());
                key
            });
        project.write("keys/gate.key", gate.private_pem());
        let authority = Certified::root("CN=Root");
        project.write("keys/ca.crt", authority.pem());
        Self {
            project,
            gate,
            release,
            security,
            scanner,
            authority,
        }
    }

    /// Runs a command with this registry in place of the library's.
    pub(crate) fn online(&self, arguments: &str, registry: &Registry) -> Run {
        self.project.run(&format!(
            "{arguments} --mirror registry.example.com={}",
            registry.host()
        ))
    }

    pub(crate) fn suite(&self) -> Value {
        documents(&self.project.read("preclear.test.yaml")).remove(0)
    }

    /// Records what its cases take as approved, and compiles it into out/.
    pub(crate) fn compile(&self, flags: &str) {
        let policies = records::read_policies(&self.project.path("preclear.yaml"));
        if let Some(approved) = self.suite()["approved"].as_array() {
            for policy in policies {
                let entries =
                    records::entries(&policy, approved.iter().map(|it| it.as_str().unwrap()));
                records::write(
                    &self.project.path(&policy.approvals),
                    &entries,
                    "gate",
                    &self.gate,
                );
            }
        }
        self.project
            .run(&format!("compile -o out {flags}"))
            .exits(0);
    }
}
