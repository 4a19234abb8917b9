//! Registries as they really are: throttled, partly broken, or with answers of their own.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use preclear_model::image::Digest;
use preclear_testkit::evidence::Format;
use preclear_testkit::registry::{Registry, Response};
use serde_json::json;

use super::Shop;
use super::attestations::scan;
use super::credentials::login;

impl Shop {
    /// Writes the file `list`, of so many signed images in repositories of their own.
    fn list_signed(&self, count: usize, format: Format) -> Vec<Digest> {
        let names: Vec<_> = (0..count).map(|number| format!("app{number}")).collect();
        self.write(
            "list",
            String::from_iter(names.iter().map(|name| format!("r.test/{name}:v1\n"))),
        );
        names
            .iter()
            .map(|name| self.registry.push_signed(name, "v1", &self.release, format))
            .collect()
    }
}

fn challenge(header: &str) -> Response {
    Response::new(401, "").with("www-authenticate", header)
}

#[test]
fn a_run_slows_down_for_a_registry_that_throttles_with_no_retry_after() {
    let shop = Shop::new();
    shop.list_signed(25, Format::Legacy);
    let served: Mutex<Vec<Instant>> = Mutex::default();
    shop.registry.intercept(move |_, usual| {
        let mut served = served.lock().unwrap();
        served.retain(|time| time.elapsed() < Duration::from_millis(250));
        if served.len() >= 5 {
            return Response::error(429, "TOOMANYREQUESTS", "Rate exceeded");
        }
        served.push(Instant::now());
        usual
    });
    shop.online("verify --image-list list")
        .exits(0)
        .says("25 verified");
}

#[test]
fn a_failing_referrers_endpoint_does_not_count_against_the_tags() {
    let shop = Shop::new();
    shop.list_signed(50, Format::Legacy);
    for status in [500, 429] {
        shop.registry.intercept(move |request, usual| {
            if request.target.contains("/referrers/") {
                Response::new(status, "")
            } else {
                usual
            }
        });
        shop.online("verify --image-list list --retries 1")
            .exits(0)
            .says("50 verified");
    }
    shop.require("attestations: [{type: vuln, signedBy: [release]}]");
    shop.online("verify --image-list list --retries 0")
        .exits(3)
        .says("50 could not be checked");
}

#[test]
fn a_setting_for_one_host_says_which_of_its_answers_means_that_there_is_no_evidence() {
    let shop = Shop::new();
    shop.require_clean_scan(&[], "");
    let host = shop.registry.host();
    let verify = |setting: &str| {
        shop.online(&format!(
            "verify --image r.test/web:v1 --retries 0 {setting}"
        ))
    };
    for answer in ["403", "html"] {
        shop.registry
            .intercept(move |request, usual| match (answer, usual.status) {
                ("403", 404) => Response::error(403, "DENIED", "no"),
                ("html", _) if request.target.contains("/referrers/") => {
                    Response::new(200, "<html>")
                }
                _ => usual,
            });
        let setting = format!("--means-absent {host}={answer}");
        shop.publish(Format::Legacy, |digest| {
            vec![scan(&shop.release, digest, 0, 0)]
        });
        verify("").exits(3).says("--means-absent");
        verify(&format!("--means-absent other.test={answer}")).exits(3);
        verify(&setting).exits(0);
        shop.registry.push_image("web", "v1");
        verify(&setting).exits(1).says("it has no attestation");
    }
    shop.registry.intercept(|_, _| Response::new(403, ""));
    verify(&format!("--means-absent {host}=403")).exits(3);
    verify(&format!("--means-absent {host}=503"))
        .exits(2)
        .says("never means absent");
}

#[test]
fn losing_all_the_evidence_of_a_registry_at_once_drops_nothing() {
    let shop = Shop::at(Registry::with_referrers(9));
    let digests = shop.list_signed(3, Format::Bundle);
    shop.approve("--image-list list").exits(0);
    let before = shop.approvals();
    let reverify_hiding = |hidden: &'static str| {
        shop.registry.intercept(move |request, usual| {
            let is_hidden = request.target.contains(hidden);
            if is_hidden {
                Response::new(200, r#"{"schemaVersion":2,"manifests":[]}"#)
            } else {
                usual
            }
        });
        shop.approve("--reverify --drop-failed")
    };
    reverify_hiding("/referrers/")
        .exits(3)
        .says("a proxy cache may be hiding");
    assert_eq!(shop.approvals(), before);
    reverify_hiding("/app0/referrers/")
        .exits(0)
        .says("1 dropped");
    assert!(shop.entry(&digests[0]).is_none() && shop.entries().len() == 2);
}

#[test]
fn a_wrong_password_is_sent_once_to_a_host() {
    let shop = Shop::new();
    shop.list_signed(20, Format::Legacy);
    let host = shop.registry.host();
    shop.docker_config(json!({"auths": {&host: login("ann", "wrong-password")}}));
    for header in [
        "Basic realm=\"test\"".into(),
        format!("Bearer realm=\"http://{host}/token\""),
    ] {
        shop.registry.intercept(move |_, _| challenge(&header));
        shop.online("verify --image-list list")
            .exits(3)
            .says("20 could not be checked")
            .says("Check that the credentials");
        let requests = shop.registry.take_requests();
        assert_eq!(
            requests
                .iter()
                .filter(|sent| !sent.authorization().is_empty())
                .count(),
            1
        );
    }
}

#[test]
fn a_redirect_to_another_registry_gets_that_registrys_token_and_no_login() {
    let shop = Shop::new();
    let backend = Registry::start();
    backend.push_signed("web", "v1", &shop.release, Format::Bundle);
    let host = backend.host();
    let mut nulls = login("ann", "hunter2-secret");
    nulls["identitytoken"] = json!(null);
    shop.docker_config(json!({"auths": {shop.registry.host(): nulls, "other.test": null}}));
    let moved = host.clone();
    shop.registry
        .intercept(move |request, _| match request.authorization() {
            "" => challenge("Basic realm=\"front\""),
            _ => {
                Response::new(307, "").with("location", format!("http://{moved}{}", request.target))
            }
        });
    let scopes = Arc::new(Mutex::new(Vec::new()));
    let asked = Arc::clone(&scopes);
    backend.intercept(move |request, usual| {
        match (request.url().path(), request.authorization()) {
            ("/token", "") => {
                asked
                    .lock()
                    .unwrap()
                    .push(request.parameter("scope").unwrap());
                Response::new(200, r#"{"token": "guest"}"#)
            }
            (_, "Bearer guest") => usual,
            _ => challenge(&format!("Bearer realm=\"http://{host}/token\"")),
        }
    });
    shop.verify_web().exits(0).never_says("malformed");
    assert_eq!(*scopes.lock().unwrap(), ["repository:web:pull"]);
    assert!(
        backend
            .take_requests()
            .iter()
            .all(|sent| !sent.authorization().starts_with("Basic"))
    );
}

#[test]
fn an_image_in_a_format_that_can_never_be_approved_is_refused_with_the_reason() {
    let shop = Shop::new();
    let signed_in_place = "application/vnd.docker.distribution.manifest.v1+prettyjws";
    for manifest in [
        json!({"schemaVersion": 1}),
        json!({"mediaType": signed_in_place}),
    ] {
        shop.registry.push_manifest("web", "v1", &manifest);
        shop.verify_web()
            .exits(1)
            .says("not a manifest of schema version 2");
    }
    shop.signed("web", "v1");
    shop.registry
        .intercept(|request, usual| match request.target.ends_with("/v1") {
            true => usual.with(
                "docker-content-digest",
                format!("sha512:{}", "a".repeat(128)),
            ),
            false => Response::new(404, ""),
        });
    shop.verify_web()
        .exits(1)
        .says("only a SHA-256 digest can be signed");
}

#[test]
fn a_refusal_lists_what_is_attached_and_is_not_evidence() {
    let shop = Shop::at(Registry::with_referrers(9));
    shop.require_clean_scan(&[], "");
    let digest = shop.registry.push_image("web", "v1");
    for (artifact, layer) in [
        ("application/spdx+json", ""),
        ("", "application/vnd.in-toto+json"),
    ] {
        let referrer = json!({
            "schemaVersion": 2,
            "artifactType": artifact,
            "layers": [{"mediaType": layer, "digest": digest}],
            "subject": {"digest": digest},
        });
        shop.registry.push_manifest("web", "attached", &referrer);
    }
    shop.verify_web()
        .exits(1)
        .says("is not evidence: it is application/spdx+json")
        .says("is not signed evidence: it is application/vnd.in-toto+json");
}
