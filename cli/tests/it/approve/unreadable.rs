//! Evidence that cannot be read in full is never passed over if it could be a newer verdict.

use std::cell::RefCell;

use base64::prelude::*;
use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Layer, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_verifier::ProblemKind;
use serde_json::{Value, json};

use super::Shop;
use super::attestations::{VULN, scan};

const TIME_FROM: &str = "timeFrom: predicate.finished";
type Edit = fn(&mut Value);

fn envelope_in(json: &mut Value) -> &mut Value {
    if json.get("dsseEnvelope").is_some() {
        &mut json["dsseEnvelope"]
    } else {
        json
    }
}

fn edited(mut layer: Layer, edit: Edit) -> Layer {
    let mut json = serde_json::from_slice(&layer.bytes).unwrap();
    edit(&mut json);
    layer.bytes = json.to_string().into();
    layer
}

fn cosigned_at(json: &mut Value, position: usize) {
    let signatures = envelope_in(json)["signatures"].as_array_mut().unwrap();
    signatures.insert(
        position,
        json!({"sig": BASE64_STANDARD.encode("somebody else's")}),
    );
}

impl Shop {
    /// Verifies a new image that has a clean scan from two days ago, and this beside it.
    fn beside_clean_scan(&self, scanner: Signer<'_>, make: impl Fn(&Digest) -> Layer) -> Run {
        let digest = self.publish(Format::Bundle, |digest| vec![scan(scanner, digest, 2, 0)]);
        self.registry.attach_layer("web", &digest, make(&digest));
        self.verify_web()
    }
}

#[test]
fn a_newer_failing_scan_refuses_in_an_envelope_that_sigstores_libraries_do_not_read() {
    let shop = Shop::new();
    let instance = Instance::with_logs();
    let identity = Identity::new("https://i.test", "s@i.test");
    shop.write("root.json", instance.trusted_root());
    let edits: [(&[Format], Edit); 5] = [
        (&FORMATS, |json| cosigned_at(json, 0)),
        (&FORMATS, |json| cosigned_at(json, 1)),
        (&[Format::Bundle], |json| {
            json["mediaType"] = "application/vnd.dev.sigstore.bundle.v9".into()
        }),
        (&[Format::Bundle], |json| {
            json["verificationMaterial"] = json!({"future": {}})
        }),
        (&[Format::Bundle], |json| {
            *json = json["dsseEnvelope"].take()
        }),
    ];
    for (declared, scanner) in [
        ("key: release.pub", Signer::Key(&shop.release)),
        (
            "key: release.pub, requireLog: true, trustRoot: root.json",
            Signer::Witnessed(&shop.release, &instance),
        ),
        (
            "keyless: {issuer: 'https://i.test', subject: s@i.test}, trustRoot: root.json",
            Signer::Keyless(&instance, &identity),
        ),
    ] {
        shop.require_clean_scan(&[&format!("scanner: {{{declared}}}")], TIME_FROM);
        for (formats, edit) in edits {
            for format in formats {
                let with = |days_old| {
                    shop.beside_clean_scan(scanner, |digest| {
                        edited(scan(scanner, digest, days_old, 9).layer(*format), edit)
                    })
                };
                with(1).exits(1).says("`where` is false");
                with(3).exits(0);
            }
        }
    }
}

#[test]
fn what_cannot_be_read_at_all_refuses_unless_it_is_plainly_no_such_verdict() {
    let shop = Shop::at(Registry::with_referrers(9));
    let scanner = Signer::Key(&shop.release);
    let stranger = Key::generate();
    shop.require_clean_scan(&[], TIME_FROM);
    for format in FORMATS {
        let holding = |bytes: String| {
            let usual = |digest: &_| scan(scanner, digest, 1, 9).layer(format);
            shop.beside_clean_scan(scanner, |digest| Layer {
                bytes: bytes.clone().into(),
                ..usual(digest)
            })
        };
        holding("{\"dsseEnvelope\": {\"payl".into())
            .exits(1)
            .says("may be genuine and newer");
        for (key, predicate_type, code) in [
            (&shop.release, VULN, 1),
            (&shop.release, "https://other.test", 0),
            (&stranger, VULN, 0),
        ] {
            let statement = json!({"_type": "https://in-toto.io/Statement/v9", "predicateType": predicate_type});
            holding(key.envelope(&statement.to_string()).0.to_string()).exits(code);
        }
    }
    let unknown_type = |digest: &_| Layer {
        media_type: "application/vnd.dsse.envelope.v9+json",
        ..scan(scanner, digest, 1, 9).layer(Format::Legacy)
    };
    shop.beside_clean_scan(scanner, unknown_type)
        .exits(1)
        .says("`where` is false");

    let junk = |digest: &_, kind| Layer {
        bytes: "junk".into(),
        ..Evidence::attestation(scanner, digest, kind, json!({})).layer(Format::Bundle)
    };
    shop.beside_clean_scan(scanner, |digest| junk(digest, "https://other.test"))
        .exits(0);
    shop.require("attestations: [{type: vuln, signedBy: [release]}]");
    shop.beside_clean_scan(scanner, |digest| junk(digest, VULN))
        .exits(0);
}

#[test]
fn a_referrer_that_the_api_lists_and_does_not_serve_gives_no_verdict() {
    let shop = Shop::at(Registry::with_referrers(9));
    shop.require_clean_scan(&[], TIME_FROM);
    let scans = |digest: &_| {
        vec![
            scan(&shop.release, digest, 2, 0),
            scan(&shop.release, digest, 1, 0),
        ]
    };
    shop.publish(Format::Bundle, scans);
    shop.verify_web().exits(0);
    let requests = shop.requests();
    let referrer = requests
        .iter()
        .find_map(|line| line.strip_prefix("GET /v2/web/manifests/sha256:"));
    shop.registry
        .delete("web", &format!("sha256:{}", referrer.unwrap()));
    shop.verify_web().exits(3).says("could not find out");
}

#[test]
fn a_where_past_its_budget_gives_no_verdict() {
    let shop = Shop::new();
    let nested = "predicate.list.all(a, predicate.list.all(b, true))";
    shop.require(&format!(
        "attestations: [{{type: vuln, signedBy: [release], where: '{nested}'}}]"
    ));
    for (length, code, said) in [
        (100, 0, "verified"),
        (50_000, 3, "budget of 2000000 loop steps"),
    ] {
        let predicate = json!({"list": vec![0; length]});
        shop.publish(Format::Bundle, |digest| {
            vec![Evidence::attestation(
                &shop.release,
                digest,
                VULN,
                predicate.clone(),
            )]
        });
        shop.verify_web().exits(code).says(said);
    }
}

#[test]
fn a_caller_gets_each_trusted_attestation_once_and_learns_when_there_may_be_more() {
    let shop = Shop::new();
    let stream = |digest: &Digest| {
        shop.with_verifier(digest, |verifier, candidate| {
            let found = RefCell::new(Vec::new());
            let keep = |_, attestation: preclear_verifier::TrustedAttestation| {
                assert_eq!(
                    (&*attestation.signer, &*attestation.predicate_type),
                    ("release", VULN)
                );
                found
                    .borrow_mut()
                    .push(attestation.predicate["critical"].as_u64().unwrap());
            };
            let outcome = verifier
                .attestations(&[candidate], &[VULN], &keep, &|| ())
                .remove(0);
            found.borrow_mut().sort_unstable();
            (
                found.into_inner(),
                outcome.err().map(|problem| problem.kind),
            )
        })
    };
    let digest = shop.signed("web", "v1");
    assert_eq!(stream(&digest), (vec![], None));
    let copied = scan(&shop.release, &digest, 1, 4);
    for format in FORMATS {
        shop.registry.attach("web", &digest, &copied, format);
        shop.registry.attach(
            "web",
            &digest,
            &scan(&Key::generate(), &digest, 1, 9),
            format,
        );
    }
    assert_eq!(stream(&digest), (vec![4], None));

    let (index, children) = shop
        .registry
        .push_index("web", "v2", &["linux/amd64", "linux/arm64"]);
    let attest = |at: usize| {
        let child = &children[at];
        shop.registry.attach(
            "web",
            child,
            &scan(&shop.release, child, 1, at as u8),
            Format::Legacy,
        );
    };
    attest(0);
    assert_eq!(stream(&index), (vec![0], Some(ProblemKind::Doubtful)));
    attest(1);
    assert_eq!(stream(&index), (vec![0, 1], None));
    shop.registry.intercept(|request, usual| {
        if request.target.ends_with(".att") {
            usual.cut()
        } else {
            usual
        }
    });
    assert_eq!(stream(&digest), (vec![4], Some(ProblemKind::Unknown)));
}

#[test]
fn a_failing_scan_that_only_may_be_genuine_drops_no_approval_and_a_genuine_one_does() {
    let shop = Shop::new();
    let instance = Instance::with_logs();
    shop.write("root.json", instance.trusted_root());
    let declared = "scanner: {key: release.pub, requireLog: true, trustRoot: root.json}";
    shop.require_clean_scan(&[declared], TIME_FROM);
    let logged = Signer::Witnessed(&shop.release, &instance);
    let digest = shop.publish(Format::Bundle, |digest| vec![scan(logged, digest, 2, 0)]);
    shop.approve("--image r.test/web:v1").exits(0);
    let after_failing_scan = |days_old, edit: Edit| {
        let layer = scan(logged, &digest, days_old, 9).layer(Format::Bundle);
        shop.registry
            .attach_layer("web", &digest, edited(layer, edit));
        shop.approve("--reverify --drop-failed")
    };

    let spoil_log_entry: Edit = |json| {
        json["verificationMaterial"]["tlogEntries"][0]["canonicalizedBody"] = "e30=".into();
    };
    after_failing_scan(1, spoil_log_entry)
        .exits(1)
        .says("may be genuine and newer");
    assert!(shop.entry(&digest).is_some());
    after_failing_scan(0, |_| ()).exits(0);
    assert!(shop.entry(&digest).is_none());
}
