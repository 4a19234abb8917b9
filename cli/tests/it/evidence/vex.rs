//! Which OpenVEX statements clear a finding.

use preclear_model::image::Digest;
use preclear_model::policy::predicate::OPENVEX;
use preclear_testkit::evidence::Evidence;
use preclear_testkit::pki::in_days;
use preclear_testkit::reports::{openvex, trivy};
use serde_json::{Value, json};

use super::gate::Gate;
use super::scans::{CRITICAL, LISTED, denying};

fn gate() -> Gate {
    Gate::new(&denying("vexSignedBy: [security]"))
}

/// A new image with a critical finding.
fn vulnerable(gate: &Gate) -> Digest {
    let digest = gate.image();
    gate.scan(&digest, &trivy("amd64", in_days(0), &[CRITICAL]));
    digest
}

fn product(digest: &Digest) -> Value {
    json!({"@id": format!("pkg:oci/web@sha256%3A{}", digest.sha256_hex().unwrap())})
}

fn says(status: &str, digest: &Digest, days: i64) -> Value {
    openvex(CRITICAL.0, status, &product(digest), in_days(days))
}

#[test]
fn only_a_statement_from_vex_signed_by_that_says_not_affected_or_fixed_clears() {
    let gate = gate();
    for (by, status, code, said) in [
        (&gate.security, "not_affected", 0, "verified"),
        (&gate.security, "fixed", 0, "verified"),
        (&gate.security, "affected", 1, "VEX says affected"),
        (
            &gate.security,
            "under_investigation",
            1,
            "VEX says under_investigation",
        ),
        (&gate.scanner, "not_affected", 1, "is not from \"security\""),
    ] {
        let digest = vulnerable(&gate);
        gate.attest(
            by,
            &digest,
            "https://openvex.dev/ns/v0.2.0",
            says(status, &digest, 0),
        );
        gate.verify().exits(code).says(said);
    }
    gate.require(&denying(""));
    gate.verify().exits(1).says(LISTED);
}

#[test]
fn a_statement_clears_only_the_image_package_and_vulnerability_that_it_names() {
    let gate = gate();
    let other = gate.image();
    let within = |part: &str| json!({"@id": "pkg:oci/web", "subcomponents": [{"@id": part}]});
    for (product, code) in [
        (json!({"@id": "pkg:oci/web?repository_url=r.test/web"}), 0),
        (
            json!({"identifiers": {"purl": "pkg:oci/web?repository_url=r.test"}}),
            0,
        ),
        (json!({"@id": "r.test/web:v1"}), 0),
        (json!({"@id": "pkg:apk/alpine/libssl3"}), 0),
        (within("pkg:apk/alpine/libssl3@3.0.1-r0"), 0),
        (product(&other), 1),
        (
            json!({"@id": "pkg:oci/web", "hashes": {"sha-256": other.sha256_hex()}}),
            1,
        ),
        (json!({"@id": "pkg:oci/cart"}), 1),
        (
            json!({"@id": "pkg:oci/web?repository_url=other.test/web"}),
            1,
        ),
        (within("pkg:apk/alpine/libssl3@3.0.0-r0"), 1),
        (within("pkg:apk/alpine/libcrypto3"), 1),
    ] {
        let vex = openvex(CRITICAL.0, "not_affected", &product, in_days(0));
        gate.attest(&gate.security, &vulnerable(&gate), OPENVEX, vex);
        gate.verify().exits(code).says(if code == 0 {
            "verified"
        } else {
            "its VEX is for another image or package"
        });
    }

    let digest = vulnerable(&gate);
    let copied = Evidence::attestation(
        &gate.security,
        &other,
        OPENVEX,
        says("not_affected", &digest, 0),
    );
    gate.attach(&digest, &copied);
    let mut of_another = openvex("GHSA-abcd", "not_affected", &product(&digest), in_days(0));
    gate.attest(&gate.security, &digest, OPENVEX, of_another.clone());
    gate.verify()
        .exits(1)
        .says(LISTED)
        .says("it is for another image");
    of_another["statements"][0]["vulnerability"]["aliases"] = json!([CRITICAL.0]);
    gate.attest(&gate.security, &digest, OPENVEX, of_another);
    gate.verify().exits(0);
}

#[test]
fn the_newest_statement_decides_and_a_doubt_clears_nothing() {
    let gate = gate();
    let digest = vulnerable(&gate);
    let attest = |document: Value| {
        gate.attest(&gate.security, &digest, OPENVEX, document);
        gate.verify()
    };
    attest(says("not_affected", &digest, 2))
        .exits(1)
        .says("dated in the future");
    attest(says("not_affected", &digest, -5)).exits(0);
    attest(says("under_investigation", &digest, -6)).exits(0);
    attest(says("affected", &digest, -4))
        .exits(1)
        .says("VEX says affected");

    let mut reissued = says("not_affected", &digest, 0);
    reissued["statements"][0]["timestamp"] = json!(in_days(-5));
    attest(reissued).exits(1).says("VEX says affected");
    let mut fixed = says("fixed", &digest, -3);
    attest(fixed.clone()).exits(0);
    fixed["statements"] = json!({"future": "form"});
    attest(fixed).exits(1).says("no VEX counts");
}

#[test]
fn the_first_version_of_openvex_is_read_too() {
    let gate = gate();
    for (part, code) in [("pkg:apk/alpine/libssl3", 0), ("pkg:apk/alpine/musl", 1)] {
        let statement = json!({"vulnerability": CRITICAL.0, "products": ["pkg:oci/web"], "subcomponents": [part], "status": "fixed"});
        let vex = json!({"@context": "https://openvex.dev/ns", "timestamp": in_days(0), "statements": [statement]});
        gate.attest(&gate.security, &vulnerable(&gate), OPENVEX, vex);
        gate.verify()
            .exits(code)
            .says(if code == 0 { "verified" } else { LISTED });
    }
}

#[test]
fn a_statement_on_one_platform_leaves_the_others() {
    let gate = gate();
    let (index, children) = gate.index();
    for architecture in ["amd64", "arm64"] {
        gate.scan(&index, &trivy(architecture, in_days(0), &[CRITICAL]));
    }
    gate.attest(
        &gate.security,
        &children[0],
        OPENVEX,
        says("not_affected", &children[0], 0),
    );
    gate.verify()
        .exits(1)
        .says("for linux/arm64: 1 finding")
        .never_says("for linux/amd64");
    gate.attest(
        &gate.security,
        &index,
        OPENVEX,
        says("not_affected", &index, 0),
    );
    gate.verify().exits(0);
}
