//! Which SBOMs count, and files that are attached with oras and signed themselves.

use preclear_model::image::Digest;
use preclear_model::policy::predicate::{SPDX, VULN};
use preclear_testkit::evidence::{Evidence, FORMATS, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::registry::{Registry, Response};
use preclear_testkit::reports::{in_vuln, openvex, trivy};
use serde_json::{Value, json};

use super::gate::Gate;
use super::scans::{CRITICAL, LISTED, denying};

fn without_xz(signer: &str, more: &str) -> String {
    let condition = "where: \"predicate.packages.all(p, p.name != 'xz')\"";
    format!("attestations: [{{type: spdxjson, signedBy: [{signer}], {condition}, {more}}}]")
}

fn sbom(package: &str, days: i64) -> Value {
    json!({"spdxVersion": "SPDX-2.3", "creationInfo": {"created": in_days(days)}, "packages": [{"name": package}]})
}

impl Gate {
    fn attach_signed(
        &self,
        by: &Key,
        digest: &Digest,
        artifact_type: &str,
        file: &Value,
    ) -> Digest {
        let manifest = self
            .registry
            .attach_file("web", digest, artifact_type, &file.to_string());
        self.attach(&manifest, &Evidence::signature(by, &manifest));
        manifest
    }
}

#[test]
fn every_sbom_counts_and_only_the_newest_must_be_fresh() {
    let gate = Gate::new(&without_xz(
        "release",
        "timeFrom: predicate.creationInfo.created, maxAge: 7d",
    ));
    let (index, _) = gate.index();
    let attest = |package, days| {
        gate.attest(&gate.release, &index, SPDX, sbom(package, days));
        gate.verify()
    };
    attest("musl", -9).exits(1).says("older than `maxAge`");
    attest("musl", -1).exits(0);
    attest("xz", -2)
        .exits(1)
        .says("`where` is false")
        .says("no SBOM replaces another");
}

#[test]
fn the_type_that_github_writes_is_spdxjson() {
    let gate = Gate::new(&without_xz("release", ""));
    for (predicate_type, package, code, said) in [
        ("https://spdx.dev/Document/v2.3", "musl", 0, "verified"),
        (
            "https://spdx.dev/Document/v2.3",
            "xz",
            1,
            "`where` is false",
        ),
        (
            "https://spdx.dev/Documents",
            "musl",
            1,
            "it has no attestation",
        ),
    ] {
        gate.attest(
            &gate.release,
            &gate.image(),
            predicate_type,
            sbom(package, 0),
        );
        gate.verify().exits(code).says(said);
    }
}

#[test]
fn an_attached_sbom_counts_once_the_signer_has_signed_it() {
    for (registry, format) in [Registry::start(), Registry::with_referrers(1)]
        .into_iter()
        .zip(FORMATS)
    {
        let gate = Gate::at(registry, &without_xz("release", ""));
        let digest = gate.image();
        let file = gate.attach_signed(&gate.scanner, &digest, "example/anything", &sbom("musl", 0));
        gate.attach(&digest, &Evidence::signature(&gate.release, &digest));
        gate.verify()
            .exits(1)
            .says("it has no attestation")
            .says("is not signed by a signer of the rules");
        gate.registry.attach(
            "web",
            &file,
            &Evidence::signature(&gate.release, &file),
            format,
        );
        gate.verify_with("--save-evidence saved")
            .exits(0)
            .says(&format!("{SPDX} signed by release"));
        gate.project
            .run("verify --image r.test/web:v1 --layout saved")
            .exits(0);
    }
}

#[test]
fn an_attached_sbom_refuses_beside_a_passing_attestation_and_other_files_cost_no_request() {
    let gate = Gate::new(&without_xz("release", ""));
    let digest = gate.image();
    gate.attest(&gate.release, &digest, SPDX, sbom("musl", 0));
    let requests = || {
        gate.verify().exits(0);
        gate.registry.take_requests().len()
    };
    let before = requests();
    gate.attach_signed(&gate.release, &digest, "text/markdown", &json!("Notes."));
    assert_eq!(requests(), before);
    gate.attach_signed(&gate.release, &digest, "example/sbom", &sbom("xz", 0));
    gate.verify().exits(1).says("`where` is false");
}

#[test]
fn another_images_signed_attachment_does_not_count_where_it_is_listed() {
    let gate = Gate::at(Registry::start(), &without_xz("release", ""));
    let other = gate.image();
    gate.attach_signed(
        &gate.release,
        &other,
        "application/spdx+json",
        &sbom("musl", 0),
    );
    gate.verify().exits(0);
    let [from, to] = [other, gate.image()].map(|digest| digest.as_str().replace(':', "-"));
    gate.registry.copy(("web", &from), ("web", &to));
    gate.verify().exits(1).says("it is for another image");
}

#[test]
fn attached_scans_and_vex_are_weighed_with_attested_ones() {
    let gate = Gate::new(&denying("vexSignedBy: [security]"));
    let digest = gate.image();
    gate.scan(&digest, &trivy("amd64", in_days(-2), &[]));
    let failing = trivy("amd64", in_days(-1), &[CRITICAL]);
    gate.attach_signed(&gate.security, &digest, "example/report", &failing);
    gate.verify().exits(0);
    gate.attach_signed(&gate.scanner, &digest, "application/json", &failing);
    gate.verify().exits(1).says(LISTED);
    let vex = openvex(
        CRITICAL.0,
        "not_affected",
        &json!({"@id": "pkg:oci/web"}),
        in_days(0),
    );
    gate.attach_signed(&gate.security, &digest, "application/json", &vex);
    gate.verify().exits(0);
}

#[test]
fn notation_can_sign_an_attached_sbom() {
    let gate = Gate::new("");
    let root = Certified::root("CN=Root");
    gate.project.write("root.crt", root.pem());
    gate.require_of(
        "vendor: {notation: {roots: root.crt}}",
        &without_xz("vendor", ""),
    );
    for (authority, code, said) in [
        (&root, 0, "signed by vendor"),
        (&Certified::root("CN=Root"), 1, "is not signed by"),
    ] {
        let file = gate.registry.attach_file(
            "web",
            &gate.image(),
            "application/spdx+json",
            &sbom("musl", 0).to_string(),
        );
        let signer = authority.issue("CN=Vendor", Role::CodeSigning);
        gate.registry.attach_layer(
            "web",
            &file,
            Notation::new(&signer, &file).layer(Envelope::Jws),
        );
        gate.verify().exits(code).says(said);
    }
}

#[test]
fn a_referrers_api_that_declines_never_hides_a_newer_verdict() {
    let gate = Gate::new("");
    let digest = gate
        .registry
        .push_signed("web", "v1", &gate.release, Format::Legacy);
    let clean = in_vuln(&trivy("amd64", in_days(-2), &[]));
    for (predicate_type, predicate) in [(SPDX, sbom("musl", -2)), (VULN, clean)] {
        let older = Evidence::attestation(&gate.scanner, &digest, predicate_type, predicate);
        gate.registry.attach("web", &digest, &older, Format::Legacy);
    }
    gate.scan(&digest, &trivy("amd64", in_days(-1), &[CRITICAL]));
    for status in [400, 405, 406, 501] {
        gate.registry.intercept(move |request, usual| {
            if request.target.contains("/referrers/") {
                Response::new(status, "")
            } else {
                usual
            }
        });
        let remedy = format!("--means-absent {}={status}", gate.registry.host());
        for rule in [denying(""), without_xz("scanner", "")] {
            gate.require(&rule);
            gate.verify().exits(3).says(&remedy);
            gate.verify_with(&remedy).exits(0);
        }
        gate.require("signedBy: [release], attestations: [{type: spdxjson, signedBy: [scanner]}]");
        gate.verify().exits(0);
        gate.require("signedBy: [security]");
        gate.verify()
            .exits(1)
            .says("evidence may be hidden")
            .never_says("unsigned");
    }
}
