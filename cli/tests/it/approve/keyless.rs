//! Keyless signatures, from a Sigstore instance in the test.

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Layer, Signer};
use preclear_testkit::records::SIGN_OFF as PREDICATE_TYPE;
use preclear_testkit::sigstore::{Identity, Instance};
use serde_json::{Value, json};

use super::{SIGN_OFF, Shop};

const ISSUER: &str = "https://issuer.test";
const WORKFLOW: &str = "https://git.test/acme/web/release.yml@refs/tags/v1";
const CI: &str = r"ci: {trustRoot: root.json, keyless: {issuer: 'https://issuer.test', subjectRegex: 'https://git\.test/acme/[^/]+/release\.yml@refs/tags/v\d'}}";

fn trusting(instance: &Instance) -> Shop {
    let shop = Shop::new();
    shop.write("root.json", instance.trusted_root());
    shop.require_of(&[CI], "signedBy: [ci]");
    shop
}

impl Shop {
    fn signed_by(&self, instance: &Instance, identity: &Identity, format: Format) -> Digest {
        self.publish(format, |it| {
            vec![Evidence::signature(Signer::Keyless(instance, identity), it)]
        })
    }
}

#[test]
fn issuer_and_whole_subject_must_match_with_a_log_or_with_timestamps() {
    for instance in [Instance::with_logs(), Instance::without_logs()] {
        let shop = trusting(&instance);
        for format in FORMATS {
            let digest = shop.signed_by(&instance, &Identity::new(ISSUER, WORKFLOW), format);
            shop.approve("--image r.test/web:v1").exits(0);
            let recorded = shop.entry(&digest).unwrap().evidence.pop_first().unwrap();
            assert_eq!(recorded.subject.as_deref(), Some(WORKFLOW));
            for (issuer, subject, why) in [
                ("https://issuer.test.evil", WORKFLOW, "its issuer is"),
                (ISSUER, &format!("{WORKFLOW}-evil"), "its subject is"),
                (
                    ISSUER,
                    &format!("https://evil.test/{WORKFLOW}"),
                    "its subject is",
                ),
            ] {
                shop.signed_by(&instance, &Identity::new(issuer, subject), format);
                shop.verify_web().exits(1).says(why);
            }
        }
    }
}

#[test]
fn a_required_claim_must_be_in_the_certificate() {
    let (instance, identity) = (Instance::with_logs(), Identity::new(ISSUER, "me@acme.test"));
    let shop = trusting(&instance);
    let claims = "claims: {sourceRef: refs/heads/main, githubWorkflowTrigger: push}";
    let keyless = format!("keyless: {{issuer: '{ISSUER}', subject: me@acme.test, {claims}}}");
    shop.require_of(
        &[&format!("ci: {{trustRoot: root.json, {keyless}}}")],
        "signedBy: [ci]",
    );
    let on = |branch| {
        identity
            .clone()
            .claim("sourceRef", branch)
            .claim("githubWorkflowTrigger", "push")
    };
    shop.signed_by(&instance, &on("refs/heads/main"), Format::Bundle);
    shop.verify_web().exits(0);
    shop.signed_by(&instance, &on("refs/heads/fork"), Format::Bundle);
    shop.verify_web()
        .exits(1)
        .says(r#"its sourceRef is "refs/heads/fork""#);
    shop.signed_by(&instance, &identity, Format::Bundle);
    shop.verify_web()
        .exits(1)
        .says("its certificate has no sourceRef");
}

#[test]
fn a_certificate_that_the_root_does_not_know_says_how_to_refresh_it_and_is_never_dropped() {
    for (instance, newer) in [
        (Instance::with_logs(), Instance::with_logs()),
        (Instance::without_logs(), Instance::without_logs()),
    ] {
        let shop = trusting(&newer);
        let digest = shop.signed_by(&newer, &Identity::new(ISSUER, WORKFLOW), Format::Bundle);
        shop.approve("--image r.test/web:v1").exits(0);
        let roots = [&instance, &newer]
            .map(|it| serde_json::from_str::<Value>(&it.trusted_root()).unwrap());
        for part in [
            "certificateAuthorities",
            "tlogs",
            "ctlogs",
            "timestampAuthorities",
        ] {
            let mut root = roots[1].clone();
            root[part] = roots[0][part].clone();
            if root == roots[1] || (part == "timestampAuthorities" && root["tlogs"] != json!([])) {
                continue;
            }
            shop.write("root.json", root.to_string());
            shop.approve("--reverify --drop-failed")
                .exits(1)
                .says("to refresh it, replace");
            assert!(shop.entry(&digest).is_some(), "{part}");
        }
    }
}

#[test]
fn a_bundle_cannot_waive_its_own_log_entry() {
    let (instance, identity) = (Instance::with_logs(), Identity::new(ISSUER, WORKFLOW));
    let shop = trusting(&instance);
    let digest = shop.registry.push_image("web", "v1");
    let evidence = Evidence::signature(Signer::Keyless(&instance, &identity), &digest);
    let mut bundle = evidence.bundle();
    bundle["verificationMaterial"]["tlogEntries"] = json!([]);
    let layer = Layer {
        bytes: bundle.to_string().into(),
        ..evidence.layer(Format::Bundle)
    };
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web()
        .exits(1)
        .says("it has no transparency log entry");
}

#[test]
fn a_log_entry_from_before_cosign_2_2_is_called_unsupported() {
    use base64::prelude::*;
    let (instance, identity) = (Instance::with_logs(), Identity::new(ISSUER, WORKFLOW));
    let shop = trusting(&instance);
    shop.require_of(
        &[CI],
        "attestations: [{type: 'https://scan.test', signedBy: [ci]}]",
    );
    let digest = shop.registry.push_image("web", "v1");
    let scan = Evidence::attestation(
        Signer::Keyless(&instance, &identity),
        &digest,
        "https://scan.test",
        json!({}),
    );
    let mut layer = scan.layer(Format::Legacy);
    let promise = layer
        .annotations
        .get_mut("dev.sigstore.cosign/bundle")
        .unwrap();
    let mut old: Value = serde_json::from_str(promise).unwrap();
    old["Payload"]["body"] = BASE64_STANDARD
        .encode(r#"{"apiVersion":"0.0.1","kind":"intoto"}"#)
        .into();
    *promise = old.to_string();
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web()
        .exits(1)
        .says("unsupported Rekor entry format: intoto/0.0.1");
    shop.registry.attach("web", &digest, &scan, Format::Legacy);
    shop.verify_web().exits(0);
}

#[test]
fn one_identity_counts_once_towards_a_threshold() {
    let instance = Instance::with_logs();
    let shop = trusting(&instance);
    let anyone = format!(
        "anyone: {{trustRoot: root.json, keyless: {{issuer: '{ISSUER}', subjectRegex: '.*'}}}}"
    );
    shop.require_of(&[CI, &anyone], "signedBy: [ci, anyone], threshold: 2");
    let (workflow, person) = (
        Identity::new(ISSUER, WORKFLOW),
        Identity::new(ISSUER, "me@acme.test"),
    );
    let by =
        |identity, digest: &_| Evidence::signature(Signer::Keyless(&instance, identity), digest);
    let digest = shop.publish(Format::Bundle, |it| {
        vec![by(&workflow, it), by(&workflow, it)]
    });
    shop.verify_web().exits(1).says("it has 1 of the 2");
    shop.registry
        .attach("web", &digest, &by(&person, &digest), Format::Bundle);
    shop.verify_web().exits(0);
}

#[test]
fn a_keyless_sign_off_outlives_its_certificate_and_only_the_approvers_counts() {
    let instance = Instance::with_logs();
    let shop = trusting(&instance);
    shop.policy(&format!(
        "signers:\n  {CI}\napprovers: [ci]\nrules: [{{name: all, images: ['**']}}]"
    ));
    let digest = shop.registry.push_image("web", "v1");
    let record = shop.unsigned_record(&format!("r.test/web:v1@{digest}"), "ci");
    let content = Digest::of(std::fs::read(record).unwrap());
    let sign_off_as = |subject| {
        let identity = Identity::new(ISSUER, subject);
        let signer = Signer::Keyless(&instance, &identity);
        let statement = Evidence::attestation(signer, &content, PREDICATE_TYPE, json!({}));
        let last_year = Timestamp::now() - SignedDuration::from_hours(9000);
        shop.write(SIGN_OFF, statement.at(last_year).bundle().to_string());
    };
    sign_off_as(WORKFLOW);
    shop.pin("r.test/web:v1").exits(0).says(digest.as_str());
    sign_off_as("me@acme.test");
    shop.pin("r.test/web:v1").exits(1).says("no approver");
}
