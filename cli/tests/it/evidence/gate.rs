//! A project with one rule, whose images are in a registry of its own.

use preclear_model::image::Digest;
use preclear_model::policy::predicate::VULN;
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::reports::in_vuln;
use preclear_testkit::sigstore::Instance;
use serde_json::Value;

use crate::project::Project;

const SIGNERS: &str = "signers:
  gate: {key: release.pub}
  release: {key: release.pub}
  scanner: {key: scanner.pub}
  security: {key: security.pub}
  logged: {key: release.pub, requireLog: true, trustRoot: root.json}
";

pub(super) struct Gate {
    pub(super) project: Project,
    pub(super) registry: Registry,
    pub(super) release: Key,
    pub(super) scanner: Key,
    pub(super) security: Key,
    log: Instance,
}

impl Gate {
    pub(super) fn new(fields: &str) -> Self {
        Self::at(Registry::with_referrers(50), fields)
    }

    pub(super) fn at(registry: Registry, fields: &str) -> Self {
        let (project, log) = (Project::new(), Instance::with_logs());
        let [release, scanner, security] =
            ["release", "scanner", "security"].map(|name| project.new_key(name));
        project.write("root.json", log.trusted_root());
        let gate = Self {
            project,
            registry,
            release,
            scanner,
            security,
            log,
        };
        gate.require(fields);
        gate
    }

    /// Replaces the policy with one rule that has these fields.
    pub(super) fn require(&self, fields: &str) {
        self.require_of("", fields);
    }

    /// The same with one more signer, written `name: {…}`.
    pub(super) fn require_of(&self, signer: &str, fields: &str) {
        let rules = format!("rules: [{{name: ours, images: ['r.test/**'], {fields}}}]");
        self.project
            .policy(&format!("{SIGNERS}  {signer}\napprovers: [gate]\n{rules}"));
    }

    /// The signer that the policy calls `logged`.
    pub(super) fn logged(&self) -> Signer<'_> {
        Signer::Witnessed(&self.release, &self.log)
    }

    /// A new `r.test/web:v1`.
    pub(super) fn image(&self) -> Digest {
        self.registry.push_image("web", "v1")
    }

    /// A new `r.test/web:v1` for amd64 and arm64.
    pub(super) fn index(&self) -> (Digest, Vec<Digest>) {
        self.registry
            .push_index("web", "v1", &["linux/amd64", "linux/arm64"])
    }

    pub(super) fn attach(&self, digest: &Digest, evidence: &Evidence<'_>) {
        self.registry
            .attach("web", digest, evidence, Format::Bundle);
    }

    pub(super) fn attest<'a>(
        &self,
        by: impl Into<Signer<'a>>,
        digest: &Digest,
        predicate_type: &str,
        predicate: Value,
    ) {
        self.attach(
            digest,
            &Evidence::attestation(by, digest, predicate_type, predicate),
        );
    }

    /// Has `scanner` attest a report.
    pub(super) fn scan(&self, digest: &Digest, report: &Value) {
        self.attest(&self.scanner, digest, VULN, in_vuln(report));
    }

    /// Verifies a new image that has this report.
    pub(super) fn verify_scanned(&self, report: &Value) -> Run {
        self.scan(&self.image(), report);
        self.verify()
    }

    pub(super) fn verify(&self) -> Run {
        self.verify_with("")
    }

    pub(super) fn verify_with(&self, flags: &str) -> Run {
        let host = self.registry.host();
        self.project.run(&format!(
            "verify --image r.test/web:v1 --mirror r.test={host} {flags}"
        ))
    }
}
