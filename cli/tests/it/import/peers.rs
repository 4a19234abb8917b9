//! The other tools' own example policies.

use std::fs;

use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::records;
use preclear_testkit::tools::shared_data;

use super::{DIGEST, verdicts};
use crate::project::Project;

/// A file, the lines that cannot be carried over, images that are admitted once every image with
/// `@D` that can be is approved, and images that are refused.
type Case = (&'static str, &'static [u64], &'static str, &'static str);

#[rustfmt::skip]
const CASES: [Case; 23] = [
    ("gatekeeper/allowedrepos", &[], "openpolicyagent/opa:0.9.2", "nginx openpolicyagent-evil/opa"),
    ("gatekeeper/allowedreposv2", &[], "ubuntu:20.14 myregistry.azurecr.io/a/b", "ubuntu:20.140 myregistry.azurecr.io.evil.test/a"),
    ("gatekeeper/disallowedrepos", &[], "registry.k8s.io/pause", "k8s.gcr.io/pause K8S.gcr.io:443/pause"),
    ("gatekeeper/disallowedtags", &[], "nginx:1 openpolicyagent/opa-exp:latest", "nginx nginx:latest openpolicyagent/opa:latest"),
    ("gatekeeper/imagedigests", &[], "nginx@D", "nginx:1"),
    ("kyverno/require-vulnerability-scan", &[], "nginx ghcr.io/myorg/myrepo@D", "ghcr.io/myorg/myrepo:1"),
    ("kyverno/verify-flux-images", &[], "ghcr.io/fluxcd/flux-cli fluxcd/helm-controller@D", "fluxcd/helm-controller:v1"),
    ("kyverno/verify-image-ivpol", &[], "ghcr.io/kyverno/test-verify-image@D", "ghcr.io/kyverno/test-verify-image:1 nginx"),
    ("kyverno/verify-image-slsa", &[], "myreg.org/path/repo2 myreg.org/path/repo@D", "myreg.org/path/repo"),
    ("kyverno/verify-image-with-multi-keys", &[43, 45], "nginx", "ghcr.io/myorg/myimage-2/x@D"),
    ("kyverno/verify-image", &[], "nginx ghcr.io/kyverno/test-verify-image@D", "ghcr.io/kyverno/test-verify-image/x:1"),
    ("policy-controller/allow-only-pods", &[25], "", "ghcr.io/sigstore/timestamp-server@D nginx@D"),
    ("policy-controller/custom-key-attestation-sbom-spdxjson", &[], "nginx@D", "nginx"),
    ("policy-controller/keyless-attestation-sbom-spdxjson", &[], "nginx@D", "nginx"),
    ("policy-controller/release-signed-by-github-actions", &[30], "", "gcr.io/projectsigstore/policy-webhook@D"),
    ("policy-controller/signed-by-aws-kms-key", &[36], "", "nginx@D"),
    ("policy-controller/signed-by-gcp-kms-key", &[34], "", "nginx@D"),
    ("policy-controller/signed-by-github-actions", &[], "nginx@D", "nginx"),
    ("policy-controller/v1beta1-valid-policy", &[28, 44, 55, 91, 93], "", "image@D nginx@D"),
    ("policy-controller/valid-keyless-with-source", &[27], "", "images.a@D"),
    // It only warns, but an image with no digest or no match is still refused.
    ("policy-controller/valid-policy-glob", &[29, 47, 49], "", "image:1 nginx@D"),
    ("policy-controller/valid-policy-match-resource-label", &[21, 36, 52, 63, 99, 101], "", "image@D"),
    ("policy-controller/valid-policy", &[29, 46, 57, 93, 95], "", "image@D"),
];

/// Enforces the saved policy, with an approval for each of these images that has `@D`.
fn enforce(project: &Project, admitted: &str) {
    project.write(
        "preclear.yaml",
        project.read("preclear.yaml").replace("  mode: audit\n", ""),
    );
    let gate = Key::generate();
    project.write("keys/gate.pub", gate.public_pem());
    let policy = records::read_policy(&project.path("preclear.yaml"));
    let approved = admitted
        .split_whitespace()
        .filter_map(|it| it.strip_suffix("@D"));
    if policy.needs_approvals() {
        let entries = records::entries(&policy, approved.map(|name| format!("{name}@{DIGEST}")));
        records::write(&project.path(&policy.approvals), &entries, "gate", &gate);
    }
}

#[test]
fn each_imports_or_names_exactly_what_it_cannot() {
    let Some(folder) = shared_data("peer-policies") else {
        return;
    };
    let tools = fs::read_dir(&folder)
        .unwrap()
        .map(|tool| tool.unwrap().path());
    assert_eq!(
        tools.flat_map(|tool| fs::read_dir(tool).unwrap()).count(),
        CASES.len()
    );

    for (name, lines, admitted, refused) in CASES {
        let (project, file) = (Project::new(), folder.join(format!("{name}.yaml")));
        let run = Run::of(
            project
                .command()
                .args(["import", "--format", "json"])
                .arg(file),
        );
        let report = run.exits(i32::from(!lines.is_empty())).json();
        let notes = report["notes"].as_array().unwrap().iter();
        let unsupported =
            notes.filter(|note| note["kind"] == "unsupported" && note["help"].is_string());
        assert_eq!(
            unsupported
                .map(|note| note["line"].as_u64().unwrap())
                .collect::<Vec<_>>(),
            lines,
            "{name}"
        );

        enforce(
            project.write("preclear.yaml", report["policy"].as_str().unwrap()),
            admitted,
        );
        let wanted = admitted
            .split_whitespace()
            .map(|_| "admit")
            .chain(refused.split_whitespace().map(|_| "deny"));
        let found = verdicts(&project, "default", &format!("{admitted} {refused}"));
        assert_eq!(found, wanted.collect::<Vec<_>>(), "{name}");
    }
}
