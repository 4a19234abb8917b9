//! The memory that large attestations take, and the requests that each kind of evidence takes.

use std::path::Path;

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::registry::Registry;
use preclear_testkit::reports::{in_vuln, trivy};
use serde_json::json;

use crate::measure::{Usage, row};
use crate::site::{HOST, Site};

const SCAN: &str = "https://cosign.sigstore.dev/attestation/vuln/v1";

pub fn run(binary: &Path) {
    let site = Site::new(binary, "default", 1, 0);
    let root = Certified::root("CN=Root");
    site.write("root.crt", &root.pem());
    memory(&site, 10);
    for scans in [10, 90] {
        memory_of_vulnerabilities(&site, scans);
    }
    requests(&site, &root.issue("CN=Vendor", Role::CodeSigning));
}

/// Verifies so many images under a rule with these fields. `attach` gives each its evidence.
fn verify(
    site: &Site,
    fields: &str,
    images: usize,
    attach: impl Fn(&Registry, &str, &Digest),
) -> (Usage, f64) {
    let policy = format!(
        "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata: {{name: default}}\nspec:
  approvals: none/
  signers: {{key: {{key: key.pub}}, vendor: {{notation: {{roots: root.crt}}}}}}
  approvers: [key]
  rules: [{{name: all, images: ['**'], {fields}}}]\n"
    );
    site.write("preclear.yaml", &policy);
    let registry = Registry::with_referrers(1000);
    let mut list = String::new();
    for repository in (0..images).map(|number| format!("service-{number}")) {
        attach(
            &registry,
            &repository,
            &registry.push_image(&repository, "v1"),
        );
        list.push_str(&format!("{HOST}/{repository}:v1\n"));
    }
    site.write("list", &list);
    let command = format!(
        "verify --image-list list --mirror {HOST}={}",
        registry.host()
    );
    let usage = Usage::of(&site.preclear(&command), 0);
    (usage, registry.take_requests().len() as f64 / images as f64)
}

fn memory(site: &Site, scans: i64) {
    let finding = json!({"id": "CVE-2026-0001", "severity": "LOW", "title": "x".repeat(200)});
    let findings = json!(vec![finding; 4000]);
    let wanted = "type: vuln, signedBy: [key], timeFrom: predicate.finished, \
                  where: \"predicate.found.all(f, f.severity != 'CRITICAL')\"";
    let fields = format!("attestations: [{{{wanted}}}]");
    let (usage, _) = verify(site, &fields, 8, |registry, repository, digest| {
        for age in 0..scans {
            let predicate = json!({"finished": in_days(-age), "found": findings});
            let scan = Evidence::attestation(&site.key, digest, SCAN, predicate);
            registry.attach(repository, digest, &scan, Format::Bundle);
        }
    });
    let work = format!("`verify` 8 images with {scans} scans of 1 MB each");
    row(&work, usage.to_string(), String::new());
}

/// Every finding is denied, so each scan's findings are kept until the VEX has been read.
fn memory_of_vulnerabilities(site: &Site, scans: i64) {
    let ids: Vec<_> = (0..4000)
        .map(|number| format!("CVE-2026-{number}"))
        .collect();
    let found: Vec<_> = ids
        .iter()
        .map(|id| (id.as_str(), "high", "3.0.2-r0"))
        .collect();
    let fields = "vulnerabilities: {signedBy: [key], deny: high, vexSignedBy: [key]}";
    let (usage, _) = verify(site, fields, 8, |registry, repository, digest| {
        for age in 0..scans {
            let report = trivy("amd64", in_days(-age), if age == 0 { &[] } else { &found });
            let scan = Evidence::attestation(&site.key, digest, SCAN, in_vuln(&report));
            registry.attach(repository, digest, &scan, Format::Bundle);
        }
    });
    let work = format!(
        "`verify` 8 images with {scans} scans of 4,000 findings each, under `vulnerabilities`"
    );
    row(&work, usage.to_string(), String::new());
}

fn requests(site: &Site, vendor: &Certified) {
    let with_both = |registry: &Registry, repository: &str, digest: &Digest| {
        registry.attach(
            repository,
            digest,
            &Evidence::signature(&site.key, digest),
            Format::Bundle,
        );
        registry.attach_layer(
            repository,
            digest,
            Notation::new(vendor, digest).layer(Envelope::Jws),
        );
    };
    for (what, fields) in [
        ("cosign", "signedBy: [key]"),
        ("Notation", "signedBy: [vendor]"),
        (
            "cosign and `imageConfig`",
            "signedBy: [key], imageConfig: {where: has(config.os)}",
        ),
    ] {
        let (usage, requests) = verify(site, fields, 200, with_both);
        let work = format!("`verify` 200 images that both tools signed, under a rule for {what}");
        row(
            &work,
            format!("{usage}, {requests:.2} requests each"),
            String::new(),
        );
    }
}
