//! A registry that fails must never change a verdict, and must never be taken for an answer.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use preclear_model::policy::predicate::{OPENVEX, VULN};
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::in_days;
use preclear_testkit::registry::{Registry, Request, Response};
use preclear_testkit::reports::{in_vuln, openvex, trivy};
use preclear_testkit::sigstore::Instance;
use serde_json::json;

use super::Shop;
use super::attestations::scan;
use super::notation::Company;

type Fault = fn(Response) -> Response;

const FAULTS: [(&str, Fault); 6] = [
    ("500", |_| Response::error(500, "UNKNOWN", "oops")),
    ("429", |_| {
        Response::error(429, "TOOMANYREQUESTS", "slow down").with("retry-after", 0)
    }),
    ("hang", Response::hang),
    ("cut body", Response::cut),
    ("wrong bytes", |usual| with_body(usual, b"<html>".into())),
    ("plausible wrong bytes", |usual| {
        let empty = br#"{"schemaVersion":2,"manifests":[]}"#;
        let is_content = usual.headers.contains_key("docker-content-digest");
        with_body(
            usual,
            if is_content {
                empty.into()
            } else {
                b"{}".into()
            },
        )
    }),
];

fn with_body(mut response: Response, body: Vec<u8>) -> Response {
    response.body = body;
    response
}

fn line(request: &Request) -> String {
    format!(
        "{} {} {}",
        request.method,
        request.target,
        request.authorization()
    )
}

/// Makes the registry ask for a token, so that those requests are among the ones that fail.
fn guarded(host: &str, request: &Request, usual: Response) -> Response {
    match (request.url().path(), request.authorization()) {
        ("/token", _) => Response::new(200, r#"{"token": "granted"}"#),
        (_, "Bearer granted") => usual,
        _ => Response::new(401, "").with(
            "www-authenticate",
            format!("Bearer realm=\"http://{host}/token\""),
        ),
    }
}

/// Runs `arguments` once for each of its requests and each fault. Every run must end as the
/// undisturbed one does, or else say that it could not find out and change nothing.
fn survives_every_fault(shop: &Shop, arguments: &str, code: i32) {
    let start = shop.approvals();
    let host = shop.registry.host();
    let run = |broken: String, fault: Fault, timeout: &str| {
        shop.restore("approvals", &start);
        let host = host.clone();
        shop.registry
            .intercept(move |request, usual| match guarded(&host, request, usual) {
                response if line(request) == broken => fault(response),
                response => response,
            });
        let run = shop.approve(&format!("{arguments} --retries 0 --timeout {timeout}"));
        let entries = shop
            .entries()
            .into_iter()
            .map(|entry| (entry.digest, entry.tags));
        (run, entries.collect::<Vec<_>>())
    };
    shop.requests();
    let (undisturbed, expected) = run(String::new(), |usual| usual, "30s");
    undisturbed.exits(code);
    let requests = BTreeSet::from_iter(shop.registry.take_requests().iter().map(line));
    let mut unknowns = 0;
    for (request, (name, fault)) in requests
        .iter()
        .flat_map(|it| std::iter::repeat(it).zip(FAULTS))
    {
        let (run, entries) = run(
            request.clone(),
            fault,
            if name == "hang" { "200ms" } else { "30s" },
        );
        let context = format!("{name} at {request}:\n{}", run.all());
        assert!(!run.all().to_lowercase().contains("unsigned"), "{context}");
        if run.code == Some(3) {
            assert!(run.stderr.contains("could not find out"), "{context}");
            assert_eq!(shop.approvals(), start, "{context}");
            unknowns += 1;
        } else {
            assert_eq!((run.code, &entries), (Some(code), &expected), "{context}");
        }
    }
    assert!(unknowns > requests.len(), "the faults did not bite");
}

/// A shop that already approves `web:v0`.
fn with_an_approval(registry: Registry) -> Shop {
    let shop = Shop::at(registry);
    shop.registry
        .push_signed("web", "v0", &shop.release, Format::Legacy);
    shop.approve("--image r.test/web:v0").exits(0);
    shop
}

#[test]
fn no_fault_turns_a_signed_image_into_a_refusal_or_another_digest() {
    let shop = with_an_approval(Registry::start());
    shop.signed("web", "v1");
    survives_every_fault(&shop, "--image r.test/web:v0 --image r.test/web:v1", 0);
}

#[test]
fn no_fault_drops_an_entry() {
    survives_every_fault(
        &with_an_approval(Registry::with_referrers(1)),
        "--reverify --drop-failed",
        0,
    );
}

#[test]
fn no_fault_hides_the_newer_failing_scan() {
    let shop = with_an_approval(Registry::with_referrers(1));
    shop.require_clean_scan(&[], "timeFrom: predicate.finished");
    let scans = |it: &_| vec![scan(&shop.release, it, 9, 0), scan(&shop.release, it, 1, 3)];
    shop.publish(Format::Bundle, scans);
    survives_every_fault(&shop, "--image r.test/web:v1", 1);
}

#[test]
fn no_fault_gets_the_wrong_digest_approved_where_no_signature_would_catch_it() {
    let shop = with_an_approval(Registry::start());
    shop.require("admit: approved");
    shop.registry.push_index("web", "v1", &["linux/amd64"]);
    survives_every_fault(&shop, "--image r.test/web:v1 --platform linux/amd64", 0);

    shop.registry.push_image("web", "v2");
    shop.registry.intercept(|request, mut usual| {
        usual.headers.remove("docker-content-digest");
        usual
            .body
            .extend(request.target.ends_with("/v2").then_some(b' '));
        usual
    });
    shop.approve("--image r.test/web:v2")
        .exits(3)
        .says("cannot be confirmed");
    shop.approve("--image r.test/web:v0").exits(0);
}

#[test]
fn no_fault_loses_an_approval_by_notation_a_certificate_or_an_indexs_children() {
    let shop = with_an_approval(Registry::with_referrers(9));
    let leaf = Company::of(&shop).leaf;
    let (_, children) = shop
        .registry
        .push_index("web", "v1", &["linux/amd64", "linux/arm64"]);
    let notarised = Notation::new(&leaf, &children[0]).layer(Envelope::Cose);
    shop.registry.attach_layer("web", &children[0], notarised);
    let certified = Evidence::signature(Signer::Certified(&leaf, None), &children[1]);
    shop.registry
        .attach("web", &children[1], &certified, Format::Legacy);
    let signers = [
        "vendor: {notation: {roots: root.crt}}",
        "company: {certificate: {roots: root.crt, subject: ci@acme.test}}",
    ];
    let fields = "signedBy: [vendor, company], evidenceFrom: platforms";
    shop.require_of(
        &signers,
        &format!("{fields}, imageConfig: {{where: config.os == 'linux'}}"),
    );
    survives_every_fault(&shop, "--image r.test/web:v1", 0);
}

#[test]
fn no_fault_hides_the_child_whose_config_fails() {
    let shop = with_an_approval(Registry::start());
    shop.registry
        .push_index("web", "v1", &["linux/amd64", "linux/arm64"]);
    shop.require("imageConfig: {where: config.architecture == 'amd64'}");
    survives_every_fault(&shop, "--image r.test/web:v1", 1);
}

#[test]
fn no_fault_hides_an_attached_scan_of_one_platform_or_the_vex_that_was_withdrawn() {
    let shop = with_an_approval(Registry::with_referrers(2));
    shop.require("vulnerabilities: {signedBy: [release], deny: high, vexSignedBy: [release]}");
    let (index, children) = shop.registry.push_index("web", "v1", &["linux/amd64"]);
    let attest = |predicate_type, predicate, format| {
        let evidence = Evidence::attestation(&shop.release, &index, predicate_type, predicate);
        shop.registry.attach("web", &index, &evidence, format);
    };
    let vex = |status, days| {
        openvex(
            "CVE-1",
            status,
            &json!({"@id": "pkg:oci/web"}),
            in_days(days),
        )
    };
    attest(
        VULN,
        in_vuln(&trivy("amd64", in_days(-9), &[])),
        Format::Legacy,
    );
    attest(OPENVEX, vex("not_affected", -9), Format::Legacy);
    attest(OPENVEX, vex("affected", -1), Format::Bundle);
    let failing = trivy("amd64", in_days(-1), &[("CVE-1", "high", "")]).to_string();
    let file = shop
        .registry
        .attach_file("web", &children[0], "example/scan", &failing);
    shop.registry.attach(
        "web",
        &file,
        &Evidence::signature(&shop.release, &file),
        Format::Legacy,
    );
    survives_every_fault(&shop, "--image r.test/web:v1", 1);
}

#[test]
fn no_fault_makes_an_image_too_new_for_min_age() {
    let (shop, log) = (
        with_an_approval(Registry::with_referrers(9)),
        Instance::with_logs(),
    );
    shop.write("root.json", log.trusted_root());
    let signer = "logged: {key: release.pub, requireLog: true, trustRoot: root.json}";
    shop.require_of(&[signer], "signedBy: [logged], minAge: 3d");
    let digest = shop.registry.push_image("web", "v1");
    for (days, format) in [(0, Format::Bundle), (-4, Format::Legacy)] {
        let signature = Evidence::signature(Signer::Witnessed(&shop.release, &log), &digest);
        shop.registry
            .attach("web", &digest, &signature.at(in_days(days)), format);
    }
    survives_every_fault(&shop, "--image r.test/web:v1", 0);
}

#[test]
fn a_fault_that_passes_is_retried() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    for (name, fault) in FAULTS {
        let spent = AtomicBool::new(false);
        shop.registry.intercept(move |request, usual| {
            let now = request.target.contains("/blobs/") && !spent.swap(true, Ordering::SeqCst);
            if now { fault(usual) } else { usual }
        });
        let timeout = if name == "hang" { "1s" } else { "30s" };
        shop.online(&format!("verify --image r.test/web:v1 --timeout {timeout}"))
            .exits(0);
    }
}

#[test]
fn retry_after_is_honoured_and_then_the_answer_is_unknown() {
    let shop = Shop::new();
    shop.publish(Format::Legacy, |it| {
        vec![Evidence::signature(&shop.release, it)]
    });
    let asked = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&asked);
    shop.registry.intercept(move |request, usual| {
        if !request.target.ends_with(".sig") {
            return usual;
        }
        log.lock().unwrap().push(Instant::now());
        Response::error(429, "TOOMANYREQUESTS", "slow down").with("retry-after", 1)
    });
    let run = shop.approve("--image r.test/web:v1 --retries 1");
    run.exits(3)
        .says("slow down), after 2 tries")
        .never_says("unsigned");
    let asked = asked.lock().unwrap();
    assert!(asked[1] - asked[0] >= Duration::from_secs(1));

    shop.registry
        .intercept(|_, _| Response::new(429, "").with("retry-after", 21600));
    shop.verify_web().exits(3).says("a wait of 21600s");
}

#[test]
fn a_deadline_ends_a_run_and_a_dead_registry_is_not_asked_for_every_image() {
    let shop = Shop::new();
    shop.write(
        "list",
        String::from_iter((0..100).map(|at| format!("r.test/web:v{at}\n"))),
    );
    shop.registry.intercept(|_, usual| usual.hang());
    shop.online("verify --image-list list --deadline 200ms")
        .exits(3)
        .says("the deadline passed");
    shop.registry.intercept(|_, _| Response::new(503, ""));
    let run = shop.online("verify --image-list list --retries 0 --concurrency 2");
    run.exits(3)
        .says("it keeps failing")
        .says("100 could not be checked");
}

#[test]
fn endless_bodies_pages_and_redirects_are_cut_off() {
    let shop = Shop::at(Registry::with_referrers(1));
    shop.signed("web", "v1");
    let breaks = |part: &'static str, fault: fn(&Request, Response) -> Response| {
        shop.registry.intercept(move |request, usual| {
            if request.target.contains(part) {
                fault(request, usual)
            } else {
                usual
            }
        });
        shop.online("verify --image r.test/web:v1 --retries 0")
            .exits(3)
    };
    breaks("/manifests/", |_, _| {
        Response::new(200, vec![b' '; 17 << 20])
    })
    .says("is over its");
    breaks("/blobs/", |_, _| Response::new(200, vec![b' '; 1 << 20])).says("is over its");
    breaks("/blobs/", |it, _| {
        Response::new(307, "").with("location", &it.target)
    })
    .says("redirects more");
    breaks("/referrers/", |it, usual| {
        usual.with("link", format!("<{}>; rel=next", it.target))
    })
    .says("pages");
}
