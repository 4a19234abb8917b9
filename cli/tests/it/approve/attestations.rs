//! Which attestations decide, and what they must say.

use jiff::{SignedDuration, Timestamp};
use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::registry::{Registry, Response};
use preclear_testkit::sigstore::{Identity, Instance};
use serde_json::json;

use super::Shop;

pub(super) const VULN: &str = "https://cosign.sigstore.dev/attestation/vuln/v1";
const TIME_FROM: &str = "timeFrom: predicate.finished";

fn days_ago(days: i64) -> Timestamp {
    Timestamp::now() - SignedDuration::from_hours(24 * days)
}

pub(super) fn scan<'a>(
    by: impl Into<Signer<'a>>,
    of: &Digest,
    days_old: i64,
    critical: u8,
) -> Evidence<'a> {
    let time = days_ago(days_old);
    Evidence::attestation(
        by,
        of,
        VULN,
        json!({"critical": critical, "finished": time}),
    )
    .at(time)
}

impl Shop {
    pub(super) fn require_clean_scan(&self, signers: &[&str], fields: &str) {
        let by = if signers.is_empty() {
            "release"
        } else {
            "scanner"
        };
        let scan =
            format!("type: vuln, signedBy: [{by}], where: predicate.critical == 0, {fields}");
        self.require_of(signers, &format!("attestations: [{{{scan}}}]"));
    }
}

#[test]
fn type_signer_subject_and_where_must_all_hold() {
    let (shop, stranger) = (Shop::new(), Key::generate());
    shop.require_clean_scan(&[], "");
    for format in FORMATS {
        let clean = shop.publish(format, |it| {
            vec![scan(&shop.release, it, 0, 0), scan(&stranger, it, 0, 9)]
        });
        shop.verify_web()
            .exits(0)
            .says(&format!("{VULN} signed by release"));
        shop.publish(format, |it| {
            let other = Evidence::attestation(
                &shop.release,
                it,
                "https://other.test",
                json!({"critical": 0}),
            );
            vec![
                scan(&stranger, it, 0, 0),
                scan(&shop.release, &clean, 0, 0),
                other,
            ]
        });
        shop.verify_web()
            .exits(1)
            .says("it has no attestation of type")
            .says("not signed with that key")
            .says("it is for another image")
            .says("of type https://other.test");
        shop.publish(format, |it| vec![scan(&shop.release, it, 0, 1)]);
        shop.verify_web()
            .exits(1)
            .says("`where` is false: predicate.critical == 0");
        shop.publish(format, |it| {
            vec![Evidence::attestation(&shop.release, it, VULN, json!({}))]
        });
        shop.verify_web()
            .exits(1)
            .says("`where` failed")
            .says("critical");
    }
}

#[test]
fn a_signature_in_one_layout_and_an_attestation_in_the_other_are_both_found() {
    let shop = Shop::new();
    shop.require("signedBy: [release], attestations: [{type: vuln}]");
    for [one, other] in [FORMATS, [Format::Bundle, Format::Legacy]] {
        let digest = shop.registry.push_signed("web", "v1", &shop.release, one);
        shop.verify_web().exits(1).says("it has no attestation");
        shop.registry
            .attach("web", &digest, &scan(&shop.release, &digest, 0, 0), other);
        shop.verify_web().exits(0);
    }
}

#[test]
fn the_newest_decides_in_either_order_and_layout_by_any_trusted_time() {
    let (shop, identity) = (
        Shop::at(Registry::with_referrers(1)),
        Identity::new("https://i.test", "s@i.test"),
    );
    let (logged, stamped) = (Instance::with_logs(), Instance::without_logs());
    shop.write("logged.json", logged.trusted_root())
        .write("stamped.json", stamped.trusted_root());
    let keyless = |root| {
        format!(
            "scanner: {{trustRoot: {root}, keyless: {{issuer: 'https://i.test', subject: s@i.test}}}}"
        )
    };
    let key = "scanner: {key: release.pub, requireLog: true, trustRoot: logged.json}".to_owned();
    for (declared, signer, fields, formats) in [
        (
            "scanner: {key: release.pub}".into(),
            Signer::Key(&shop.release),
            TIME_FROM,
            FORMATS,
        ),
        (key, Signer::Witnessed(&shop.release, &logged), "", FORMATS),
        (
            keyless("logged.json"),
            Signer::Keyless(&logged, &identity),
            "",
            FORMATS,
        ),
        (
            keyless("stamped.json"),
            Signer::Keyless(&stamped, &identity),
            "",
            [Format::Bundle; 2],
        ),
    ] {
        shop.require_clean_scan(&[&declared], fields);
        for (scans, code) in [
            ([(9, 0), (1, 3)], 1),
            ([(1, 3), (9, 0)], 1),
            ([(9, 3), (1, 0)], 0),
            ([(1, 0), (9, 3)], 0),
        ] {
            let digest = shop.registry.push_image("web", "v1");
            for ((days, critical), format) in scans.into_iter().zip(formats) {
                shop.registry.attach(
                    "web",
                    &digest,
                    &scan(signer, &digest, days, critical),
                    format,
                );
            }
            shop.verify_web().exits(code).says(if code == 0 {
                "verified"
            } else {
                "is superseded"
            });
        }
    }
}

#[test]
fn without_a_trusted_time_all_must_pass() {
    let shop = Shop::new();
    shop.require_clean_scan(&[], "");
    for format in FORMATS {
        shop.publish(format, |it| {
            vec![scan(&shop.release, it, 9, 3), scan(&shop.release, it, 1, 0)]
        });
        shop.verify_web().exits(1).says("so all must pass");
        shop.publish(format, |it| {
            vec![scan(&shop.release, it, 9, 0), scan(&shop.release, it, 1, 0)]
        });
        shop.verify_web().exits(0);
    }
}

#[test]
fn logging_an_old_scan_again_does_not_make_it_the_newest() {
    let (shop, log) = (Shop::new(), Instance::with_logs());
    shop.write("root.json", log.trusted_root());
    shop.require_clean_scan(
        &["scanner: {key: release.pub, requireLog: true, trustRoot: root.json}"],
        "",
    );
    let signer = Signer::Witnessed(&shop.release, &log);
    shop.publish(Format::Bundle, |it| {
        let old = scan(signer, it, 9, 0);
        vec![old.clone(), scan(signer, it, 5, 3), old.at(days_ago(1))]
    });
    shop.verify_web().exits(1).says("`where` is false");
}

#[test]
fn an_unsigned_label_cannot_hide_a_failing_scan() {
    let shop = Shop::at(Registry::with_referrers(100));
    shop.require_clean_scan(&[], TIME_FROM);
    let digest = shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, 9, 0)]);
    let mut layer = scan(&shop.release, &digest, 1, 3).layer(Format::Bundle);
    layer.annotations.insert(
        "dev.sigstore.bundle.predicateType",
        "https://other.test".into(),
    );
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web().exits(1).says("`where` is false");
}

#[test]
fn max_age_needs_a_trusted_time_that_is_recent_and_not_in_the_future() {
    let shop = Shop::new();
    shop.require_clean_scan(&[], &format!("maxAge: 30d, {TIME_FROM}"));
    for (days, code, why) in [
        (29, 0, "verified"),
        (31, 1, "older than `maxAge`"),
        (-2, 1, "in the future"),
    ] {
        shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, days, 0)]);
        shop.verify_web().exits(code).says(why);
    }
    shop.require_clean_scan(&[], "maxAge: 30d");
    let digest = shop.registry.push_image("web", "v1");
    let mut layer = scan(&shop.release, &digest, 0, 0).layer(Format::Bundle);
    layer
        .annotations
        .insert("org.opencontainers.image.created", days_ago(0).to_string());
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web()
        .exits(1)
        .says("`maxAge` needs a trusted time");
}

#[test]
fn verify_alone_finds_an_approval_whose_evidence_has_gone_bad() {
    let shop = Shop::new();
    shop.require_clean_scan(&[], TIME_FROM);
    let digest = shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, 9, 0)]);
    shop.approve("--image r.test/web:v1").exits(0);
    let before = shop.approvals();
    shop.online("verify").exits(0).says("1 verified");
    shop.registry.attach(
        "web",
        &digest,
        &scan(&shop.release, &digest, 0, 1),
        Format::Bundle,
    );
    shop.online("verify")
        .exits(1)
        .says(digest.as_str())
        .says("`where` is false");
    assert_eq!(shop.approvals(), before);
}

#[test]
fn a_25_mb_sbom_is_verified() {
    let shop = Shop::new();
    shop.require("attestations: [{type: spdxjson, signedBy: [release], where: 'size(predicate.packages) == 25000'}]");
    let sbom = json!({"packages": vec![json!({"name": "x".repeat(1000)}); 25_000]});
    shop.publish(Format::Bundle, |it| {
        vec![Evidence::attestation(
            &shop.release,
            it,
            "https://spdx.dev/Document",
            sbom.clone(),
        )]
    });
    shop.verify_web().exits(0);
}

#[test]
fn a_failing_scan_that_cannot_be_judged_is_not_outvoted_by_an_older_one() {
    let (shop, known, rotated) = (Shop::new(), Instance::with_logs(), Instance::with_logs());
    let identity = Identity::new("https://issuer.test", "scan@acme.test");
    let keyless = "keyless: {issuer: 'https://issuer.test', subject: scan@acme.test}";
    shop.write("root.json", known.trusted_root());
    shop.require_clean_scan(
        &[&format!("scanner: {{trustRoot: root.json, {keyless}}}")],
        TIME_FROM,
    );
    let publish = |identity_of_other, days_old, critical| {
        shop.publish(Format::Bundle, |it| {
            let other = scan(
                Signer::Keyless(&rotated, identity_of_other),
                it,
                days_old,
                critical,
            );
            vec![scan(Signer::Keyless(&known, &identity), it, 2, 0), other]
        });
        shop.verify_web()
    };
    publish(&identity, 1, 9)
        .exits(1)
        .says("may be genuine and newer")
        .says("to refresh it");
    publish(&identity, 1, 0).exits(0);
    publish(&identity, 3, 9).exits(0);
    publish(
        &Identity::new("https://issuer.test", "stranger@acme.test"),
        1,
        9,
    )
    .exits(0);
}

#[test]
fn a_keys_attestation_counts_without_its_unsupported_log_entry() {
    let (shop, instance) = (Shop::new(), Instance::with_logs());
    shop.require_clean_scan(&[], TIME_FROM);
    for (critical, code, said) in [(0, 0, "signed by release"), (9, 1, "`where` is false")] {
        let digest = shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, 2, 0)]);
        let newer = scan(
            Signer::Witnessed(&shop.release, &instance),
            &digest,
            1,
            critical,
        );
        let (mut layer, mut bundle) = (newer.layer(Format::Bundle), newer.bundle());
        bundle["verificationMaterial"]["tlogEntries"][0]["kindVersion"] =
            json!({"kind": "intoto", "version": "0.0.1"});
        layer.bytes = bundle.to_string().into();
        shop.registry.attach_layer("web", &digest, layer);
        shop.verify_web().exits(code).says(said);
    }
}

#[test]
fn a_scan_that_was_not_read_is_never_taken_as_absent_now_or_from_saved_evidence() {
    for (status, part) in [(404, "blobs"), (500, "blobs"), (500, "manifests")] {
        let shop = Shop::at(Registry::with_referrers(10));
        shop.require_clean_scan(&[], TIME_FROM);
        shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, 2, 0)]);
        shop.approve("--image r.test/web:v1 --save-evidence saved")
            .exits(0);
        let digest = shop.publish(Format::Bundle, |it| vec![scan(&shop.release, it, 2, 0)]);
        let failing = scan(&shop.release, &digest, 1, 9).layer(Format::Bundle);
        let blob = Digest::of(&failing.bytes).to_string();
        shop.registry.attach_layer("web", &digest, failing);
        shop.registry.intercept(move |request, usual| {
            let names_it = request.target.contains(&blob)
                || String::from_utf8_lossy(&usual.body).contains(&blob);
            let fails = names_it && request.target.contains(part);
            if fails {
                Response::error(status, "FAULT", "on purpose")
            } else {
                usual
            }
        });
        let image = format!("--image r.test/web@{digest}");
        shop.approve(&format!("{image} --save-evidence saved --retries 0"))
            .exits(3)
            .says("no evidence was saved");
        shop.run(&format!("verify {image} --layout saved"))
            .exits(3)
            .says("is not in the layout");
        shop.run("verify --layout saved")
            .exits(0)
            .says("1 verified");
    }
}
