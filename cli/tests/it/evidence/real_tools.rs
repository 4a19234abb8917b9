//! Reports as the real trivy and syft write them, and as the real cosign attests them.

use preclear_model::policy::predicate::VULN;
use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::Evidence;
use preclear_testkit::pki::in_days;
use preclear_testkit::reports::{grype, openvex, trivy};
use preclear_testkit::tools::scanner;
use serde_json::{Value, json};

use super::gate::Gate;
use super::scans::{CRITICAL, LISTED, denying};

impl Gate {
    /// Runs a tool so that it contacts nothing but the registry, and gives what it prints.
    fn tool(&self, name: &str, arguments: &str) -> Option<Value> {
        let mut command = scanner(name, self.project.root())?;
        Some(
            self.project
                .here(command.args(arguments.split(' ')))
                .exits(0)
                .json(),
        )
    }
}

/// No vulnerability database is at hand, so trivy looks only for secrets, and finds none. That
/// report is the same as for a clean image.
#[test]
fn trivys_report_on_an_image_with_no_packages_passes() {
    let gate = Gate::new(&denying("maxAge: 1d"));
    let digest = gate.image();
    let image = format!("{}/web@{digest}", gate.registry.host());
    let arguments = format!(
        "image --image-src remote --insecure --scanners secret --format cosign-vuln {image}"
    );
    let Some(predicate) = gate.tool("trivy", &arguments) else {
        return;
    };
    assert_eq!(predicate["scanner"]["result"].get("Results"), None);
    gate.attest(&gate.scanner, &digest, VULN, predicate);
    gate.verify().exits(0);

    gate.scan(&digest, &trivy("amd64", in_days(-1), &[CRITICAL]));
    gate.verify().exits(0);
    gate.scan(&digest, &trivy("arm64", in_days(-1), &[CRITICAL]));
    gate.verify().exits(1).says(LISTED);
}

#[test]
fn scans_and_vex_are_read_as_trivy_converts_and_either_cosign_attests_them() {
    let gate = Gate::new("");
    gate.project.write(
        "scan.json",
        trivy("amd64", in_days(-3), &[CRITICAL]).to_string(),
    );
    let Some(converted) = gate.tool("trivy", "convert --format cosign-vuln scan.json") else {
        return;
    };
    for cosign in Cosign::both() {
        let keys = format!("ci-{:?}", cosign.usual_format());
        cosign.generate_key(&gate.project.path(&keys));
        let require = |more: &str| {
            let rule = format!(
                "vulnerabilities: {{signedBy: [ci], deny: critical, vexSignedBy: [ci], {more}}}"
            );
            gate.require_of(&format!("ci: {{key: {keys}.pub}}"), &rule);
        };
        let image = format!("{}/web@{}", gate.registry.host(), gate.image());
        let attest = |kind: &str, predicate: &Value| {
            gate.project.write("predicate.json", predicate.to_string());
            let mut command = cosign.signing(
                "attest",
                format!("{keys}.key").as_ref(),
                cosign.usual_format(),
            );
            gate.project
                .here(command.args(["--type", kind, "--predicate", "predicate.json", &image]))
                .exits(0);
            gate.verify()
        };
        require("maxAge: 2d");
        attest("vuln", &converted)
            .exits(1)
            .says(LISTED)
            .says("older than `maxAge`");
        attest("custom", &grype("amd64", in_days(-1), &[CRITICAL]))
            .exits(1)
            .says(LISTED)
            .never_says("`maxAge`");
        attest(
            "openvex",
            &openvex(
                CRITICAL.0,
                "not_affected",
                &json!({"@id": image}),
                in_days(0),
            ),
        )
        .exits(0);
    }
}

#[test]
fn syfts_sboms_count_when_they_are_attached_and_signed() {
    let gate = Gate::new("");
    gate.project
        .write("app/requirements.txt", "Jinja2==3.1.2\n");
    for (format, kind, list) in [
        ("spdx-json", "spdxjson", "packages"),
        ("cyclonedx-json", "cyclonedx", "components"),
    ] {
        let Some(sbom) = gate.tool("syft", &format!("scan dir:app -o {format}")) else {
            return;
        };
        let file =
            gate.registry
                .attach_file("web", &gate.image(), "example/sbom", &sbom.to_string());
        gate.attach(&file, &Evidence::signature(&gate.release, &file));
        for (banned, code, said) in [("xz", 0, "verified"), ("jinja2", 1, "`where` is false")] {
            let condition = format!("predicate.{list}.all(it, it.name != '{banned}')");
            gate.require(&format!(
                "attestations: [{{type: {kind}, signedBy: [release], where: \"{condition}\"}}]"
            ));
            gate.verify().exits(code).says(said);
        }
    }
}
