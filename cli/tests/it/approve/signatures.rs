//! Which signatures count.

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Layer, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::registry::{Registry, Request, Response};
use preclear_testkit::sigstore::Instance;
use serde_json::json;

use super::Shop;

#[test]
fn either_layout_is_found_with_no_flag_with_or_without_the_referrers_api() {
    for shop in [Shop::new(), Shop::at(Registry::with_referrers(100))] {
        for format in FORMATS {
            let digest = shop
                .registry
                .push_signed("web", "v1", &shop.release, format);
            shop.approve("--image r.test/web:v1")
                .exits(0)
                .says("image signed by release");
            assert_eq!(shop.tags(&digest), ["v1"]);
            shop.pin("r.test/web:v1")
                .exits(0)
                .says(&format!("r.test/web:v1@{digest}"));
        }
    }
}

#[test]
fn unsigned_strangers_and_copied_signatures_are_all_reported_and_nothing_is_recorded() {
    for format in FORMATS {
        let shop = Shop::new();
        let good = shop
            .registry
            .push_signed("web", "good", &shop.release, format);
        shop.approve("--image r.test/web:good").exits(0);
        let before = shop.approvals();

        shop.signed("web", "new");
        shop.registry.push_image("web", "bare");
        shop.registry
            .push_signed("web", "stranger", &Key::generate(), format);
        let copied = shop.registry.push_image("web", "copied");
        shop.registry.attach(
            "web",
            &copied,
            &Evidence::signature(&shop.release, &good),
            format,
        );
        shop.manifest(&[
            "r.test/web:bare",
            "r.test/web:copied",
            "r.test/web:new",
            "r.test/web:stranger",
        ]);

        let report = shop.approve("app.yaml --format json").exits(1).json();
        let said = |at: usize| report["results"][at]["messages"].to_string();
        assert!(said(0).contains("it is unsigned"), "{report}");
        assert!(
            said(1).contains(&format!("it is for another image, {good}")),
            "{report}"
        );
        assert_eq!(report["results"][2]["status"], "verified");
        assert!(
            said(3).contains("it was not signed with that key"),
            "{report}"
        );
        assert_eq!(report["results"][3]["line"], 9);
        shop.approve("app.yaml")
            .exits(1)
            .says("app.yaml:6")
            .says("3 refused. No record was written");
        assert_eq!(shop.approvals(), before);
    }
}

#[test]
fn an_attestation_is_no_signature_even_when_it_is_labelled_as_one() {
    let shop = Shop::new();
    let digest = shop.registry.push_image("web", "v1");
    let scan = Evidence::attestation(&shop.release, &digest, "https://scan.test/v1", json!({}));
    let annotations = Evidence::signature(&shop.release, &digest)
        .layer(Format::Bundle)
        .annotations;
    shop.registry.attach_layer(
        "web",
        &digest,
        Layer {
            annotations,
            ..scan.layer(Format::Bundle)
        },
    );
    shop.verify_web()
        .exits(1)
        .says("it is an attestation of type https://scan.test/v1");
}

#[test]
fn a_payload_changed_after_signing_does_not_count() {
    let shop = Shop::new();
    let (signed, other) = (
        shop.registry.push_image("web", "v0"),
        shop.registry.push_image("web", "v1"),
    );
    let mut layer = Evidence::signature(&shop.release, &signed).layer(Format::Legacy);
    layer.bytes = String::from_utf8(layer.bytes)
        .unwrap()
        .replace(signed.as_str(), other.as_str())
        .into();
    shop.registry.attach_layer("web", &other, layer);
    shop.verify_web()
        .exits(1)
        .says("it was not signed with that key");
}

#[test]
fn malformed_and_foreign_signatures_never_hide_a_good_one_on_a_later_page() {
    let (shop, stranger) = (Shop::at(Registry::with_referrers(2)), Key::generate());
    for format in FORMATS {
        let digest = shop.publish(format, |it| vec![Evidence::signature(&stranger, it); 2]);
        let good = Evidence::signature(&shop.release, &digest);
        for bytes in ["", "{", "[]", "\u{1b}[2J", &"[".repeat(100_000)] {
            let layer = Layer {
                bytes: bytes.into(),
                ..good.layer(format)
            };
            shop.registry.attach_layer("web", &digest, layer);
        }
        shop.verify_web()
            .exits(1)
            .says("not signed with that key")
            .says("EOF while parsing");
        shop.registry.attach("web", &digest, &good, format);
        shop.verify_web().exits(0);
    }
}

#[test]
fn a_threshold_counts_distinct_keys_across_layouts() {
    let shop = Shop::new();
    let second = shop.new_key("second");
    let signers = ["alias: {key: release.pub}", "second: {key: second.pub}"];
    shop.require_of(&signers, "signedBy: [release, alias, second], threshold: 2");
    let digest = shop.publish(Format::Bundle, |it| {
        vec![Evidence::signature(&shop.release, it); 2]
    });
    shop.registry.attach(
        "web",
        &digest,
        &Evidence::signature(&shop.release, &digest),
        Format::Legacy,
    );
    shop.verify_web()
        .exits(1)
        .says("it has 1 of the 2 distinct signatures");
    shop.registry.attach(
        "web",
        &digest,
        &Evidence::signature(&second, &digest),
        Format::Legacy,
    );
    shop.verify_web().exits(0).says("image signed by second");
}

#[test]
fn required_annotations_must_be_on_one_trusted_signature() {
    let (shop, stranger) = (Shop::new(), Key::generate());
    shop.require("signedBy: [release], annotations: {env: prod, team: web}");
    for format in FORMATS {
        let by = |key, digest: &_, env| Evidence::signature(key, digest).annotated("env", env);
        let digest = shop.publish(format, |it| {
            let staged = by(&shop.release, it, "stage").annotated("team", "web");
            vec![
                staged,
                by(&shop.release, it, "prod"),
                by(&stranger, it, "prod").annotated("team", "web"),
            ]
        });
        let refusal = shop.verify_web().exits(1);
        refusal
            .says(r#""env" is "stage", not "prod""#)
            .says(r#"lacks the annotation "team""#);
        let whole = by(&shop.release, &digest, "prod").annotated("team", "web");
        shop.registry.attach("web", &digest, &whole, format);
        shop.verify_web().exits(0);
    }
}

#[test]
fn signatures_are_read_from_the_signature_repository_only() {
    let shop = Shop::new();
    shop.require("signedBy: [release], signatureRepository: r.test/signatures");
    for format in FORMATS {
        let digest = shop
            .registry
            .push_signed("web", "v1", &shop.release, format);
        shop.verify_web().exits(1).says("no signature was found");
        shop.registry.attach(
            "signatures",
            &digest,
            &Evidence::signature(&shop.release, &digest),
            format,
        );
        shop.verify_web().exits(0);
    }
}

#[test]
fn a_key_that_demands_a_log_entry_takes_only_one_from_its_own_log() {
    let (shop, log, other_log) = (Shop::new(), Instance::with_logs(), Instance::with_logs());
    shop.write("root.json", log.trusted_root());
    let signer = "logged: {key: release.pub, requireLog: true, trustRoot: root.json}";
    for format in FORMATS {
        let publish =
            |signer: Signer<'_>| shop.publish(format, |it| vec![Evidence::signature(signer, it)]);
        shop.require_of(&[signer], "signedBy: [logged]");
        publish(Signer::Witnessed(&shop.release, &log));
        shop.verify_web().exits(0);
        publish(Signer::Key(&shop.release));
        shop.verify_web()
            .exits(1)
            .says("it has no transparency log entry");
        publish(Signer::Witnessed(&shop.release, &other_log));
        shop.verify_web().exits(1).says("unknown transparency log");
        shop.require("signedBy: [release]");
        shop.verify_web().exits(0);
    }
}

#[test]
fn every_matching_rule_must_be_met_by_one_of_its_alternatives() {
    let shop = Shop::new();
    shop.spec(
        "rules:
  - {name: all, images: ['r.test/**'], anyOf: [{signedBy: [gate]}, {signedBy: [release]}]}
  - {name: web, images: [r.test/web], signedBy: [gate]}",
    );
    shop.signed("db", "v1");
    shop.online("verify --image r.test/db:v1").exits(0);
    shop.signed("web", "v1");
    shop.verify_web()
        .exits(1)
        .says(r#"rule "web": it has no valid signature from "gate""#);
    shop.registry.push_image("db", "v1");
    shop.online("verify --image r.test/db:v1")
        .exits(1)
        .says("none of its alternatives is met");
}

#[test]
fn a_bad_key_root_or_expression_is_reported_at_its_line_before_any_request() {
    let shop = Shop::new();
    shop.write(
        "bad.pub",
        "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n",
    );
    shop.write("root.json", "{}");
    shop.require_of(
        &[
            "bad: {key: bad.pub}",
            "ci: {keyless: {issuer: a, subject: b}, trustRoot: root.json}",
        ],
        "signedBy: [release], attestations: [{type: vuln, where: 'predicate.a =='}]",
    );
    shop.verify_web()
        .exits(2)
        .says("the key of \"bad\" cannot be used")
        .says("preclear.yaml:9:")
        .says("the trust root of \"ci\" cannot be used")
        .says("preclear.yaml:10:")
        .says("`where` is not valid CEL")
        .says("preclear.yaml:12:");
    assert_eq!(shop.requests(), [""; 0]);
}

#[test]
fn a_foreign_layer_that_claims_to_be_huge_hides_no_signature() {
    for size in [300_u64 << 20, 2 << 30] {
        let shop = Shop::new();
        shop.publish(Format::Legacy, |it| {
            vec![Evidence::signature(&shop.release, it)]
        });
        let with_huge_twin = move |alone: bool| {
            move |request: &Request, usual: Response| {
                if !request.target.ends_with(".sig") {
                    return usual;
                }
                let mut manifest: serde_json::Value = serde_json::from_slice(&usual.body).unwrap();
                let good = manifest["layers"][0].clone();
                manifest["layers"][0]["size"] = size.into();
                manifest["layers"]
                    .as_array_mut()
                    .unwrap()
                    .extend((!alone).then_some(good));
                let body = manifest.to_string();
                let digest = Digest::of(&body).to_string();
                Response::new(200, body).with("docker-content-digest", &digest)
            }
        };
        shop.registry.intercept(with_huge_twin(false));
        shop.verify_web().exits(0);
        shop.registry.intercept(with_huge_twin(true));
        shop.verify_web().exits(3).says(" MiB");
    }
}
