//! The policies that `init` starts from, built into the program.

use std::collections::BTreeSet;

use preclear_model::shape::not_one_of;

use crate::{Code, Coded, Finding};

/// A policy of the library, with its cases.
#[derive(Debug)]
pub struct Template {
    /// The name that `init` takes.
    pub name: &'static str,
    pub(super) policy: &'static str,
    pub(super) cases: &'static str,
}

/// `policies` is a link to the folder at the top of the repository, so that a package has it too.
macro_rules! library {
    ($($name:literal),* $(,)?) => {
        &[$(Template {
            name: $name,
            policy: include_str!(concat!("../../../policies/", $name, "/preclear.yaml")),
            cases: include_str!(concat!("../../../policies/", $name, "/preclear.test.yaml")),
        }),*]
    };
}

/// Every policy of the library, from the simplest on.
pub const LIBRARY: &[Template] = library![
    "allowed-registries",
    "no-mutable-tags",
    "digests-required",
    "retired-registry",
    "registry-per-team",
    "key-signed",
    "two-party-signed",
    "company-ca",
    "notation-signed",
    "github-actions-keyless",
    "gitlab-ci-keyless",
    "slsa-provenance",
    "sbom-required",
    "fresh-vulnerability-scan",
    "non-root-images",
    "promotion-from-staging",
    "mesh-sidecar-exception",
    "gradual-rollout",
];

impl Template {
    pub fn named(name: &str) -> Result<&'static Self, Finding> {
        let names: Vec<_> = LIBRARY.iter().map(|template| template.name).collect();
        let found = LIBRARY.iter().find(|template| template.name == name);
        found
            .ok_or_else(|| not_one_of("library policy", name, &names))
            .coded(Code::InvalidUsage)
    }

    /// The first line of the policy's opening comment.
    pub fn description(&self) -> &'static str {
        let first = self.policy.lines().next().unwrap_or_default();
        first.trim_start_matches("# ")
    }

    /// The public keys and certificates that it names. The library holds none of them.
    pub fn key_files(&self) -> BTreeSet<&'static str> {
        let lines = self.policy.lines();
        let lines = lines.filter(|line| !line.trim_start().starts_with('#'));
        let words = lines.flat_map(|line| line.split([' ', '}']));
        words.filter(|word| word.starts_with("keys/")).collect()
    }
}
