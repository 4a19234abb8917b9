//! How many requests a run makes.

use std::time::Duration;

use preclear_testkit::evidence::{Evidence, FORMATS, Format};
use preclear_testkit::process::Run;
use preclear_testkit::registry::{Registry, Response};
use preclear_testkit::tools::system_tool;
use serde_json::json;

use super::Shop;

#[test]
fn a_signed_image_takes_at_most_five_requests() {
    for shop in [Shop::new(), Shop::at(Registry::with_referrers(100))] {
        for format in FORMATS {
            shop.registry
                .push_signed("web", "v1", &shop.release, format);
            shop.verify_web().exits(0);
            let requests = shop.requests();
            assert!(requests.len() <= 5, "{format:?}: {requests:#?}");
        }
    }
}

#[test]
fn a_search_for_a_signature_downloads_no_attestation() {
    let shop = Shop::at(Registry::with_referrers(100));
    shop.publish(Format::Bundle, |it| {
        let sbom = Evidence::attestation(&shop.release, it, "https://spdx.dev/Document", json!({}));
        vec![sbom, Evidence::signature(&shop.release, it)]
    });
    shop.verify_web().exits(0);
    assert_eq!(shop.requests().len(), 4);
}

#[test]
fn one_tag_used_fifty_times_is_one_lookup_and_one_verification() {
    let shop = Shop::new();
    let digest = shop.signed("web", "latest");
    let pinned = format!("r.test/web:latest@{digest}");
    let spellings = ["r.test/web", "R.test:443/web:latest", &pinned];
    shop.manifest(&spellings.repeat(17));
    shop.approve("app.yaml").exits(0);
    assert_eq!(shop.requests().len(), 5);
}

#[test]
fn a_run_with_nothing_new_asks_once_for_each_tag_and_needs_no_key() {
    let shop = Shop::new();
    let pinned = format!("r.test/db@{}", shop.signed("db", "v1"));
    shop.signed("web", "v1");
    shop.manifest(&["r.test/web:v1", &pinned]);
    shop.approve("app.yaml").exits(0).says("2 approved");
    let first = shop.approvals();
    shop.requests();
    for key in ["", "--signing-key gate.key", "--signing-key missing.key"] {
        shop.online(&format!("approve app.yaml {key}"))
            .exits(0)
            .says("2 unchanged");
        assert_eq!(shop.requests(), ["HEAD /v2/web/manifests/v1"]);
        assert_eq!(shop.approvals(), first);
    }
    shop.signed("web", "v1");
    shop.online("approve app.yaml")
        .exits(2)
        .says("pass --signing-key");
    assert_eq!(shop.approvals(), first);
}

#[test]
fn a_failed_head_is_followed_by_a_get_whose_message_is_shown() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    for status in [400, 403, 404, 405, 500] {
        shop.requests();
        shop.registry
            .intercept(move |request, usual| match request.method.as_str() {
                "HEAD" => Response::new(status, ""),
                _ => usual,
            });
        shop.approve("--image r.test/web:v1")
            .exits(0)
            .says("1 unchanged");
        let ping = (status == 404).then_some("GET /v2/");
        let expected = [
            Some("HEAD /v2/web/manifests/v1"),
            ping,
            Some("GET /v2/web/manifests/v1"),
        ];
        assert_eq!(
            shop.requests(),
            expected.into_iter().flatten().collect::<Vec<_>>()
        );
    }
    shop.registry
        .intercept(|_, _| Response::error(403, "DENIED", "billing is disabled"));
    shop.approve("--image r.test/web:v1")
        .exits(3)
        .says("DENIED: billing is disabled");

    shop.requests();
    shop.registry.intercept(|_, _| Response::new(429, ""));
    shop.approve("--image r.test/web:v1 --retries 0")
        .exits(3)
        .says("429");
    assert_eq!(shop.requests(), ["HEAD /v2/web/manifests/v1"]);
}

#[test]
fn requests_to_one_host_overlap_up_to_the_limit() {
    let shop = Shop::new();
    let images =
        (0..12).map(|at| format!("r.test/web@{}\n", shop.signed("web", &format!("v{at}"))));
    shop.write("list", images.collect::<String>());
    shop.registry.set_delay(Duration::from_millis(30));
    shop.online("verify --image-list list --concurrency 4")
        .exits(0)
        .says("12 verified");
    assert!((2..=4).contains(&shop.registry.most_in_flight()));
}

#[test]
fn a_key_only_policy_talks_to_nothing_but_the_registry() {
    let (shop, proxy) = (Shop::new(), Registry::start());
    shop.signed("web", "v1");
    let mut command = shop.mirrored("approve --image r.test/web:v1 --signing-key gate.key");
    command.env("ALL_PROXY", format!("http://{}", proxy.host()));
    Run::of(&mut command).exits(0);
    assert_eq!(proxy.take_requests().len(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn progress_is_shown_on_a_terminal_only() {
    let Some(script) = system_tool("script", "bsdutils") else {
        return;
    };
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.verify_web().exits(0).never_says("Verifying");
    let verify = format!(
        "\"$PRECLEAR\" verify --image r.test/web:v1 --mirror r.test={}",
        shop.registry.host()
    );
    let mut terminal = std::process::Command::new(script);
    terminal
        .args(["-qec", &verify, "/dev/null"])
        .current_dir(shop.root())
        .env_clear();
    terminal
        .env("PRECLEAR", crate::project::BINARY)
        .env("TERM", "xterm");
    Run::of(&mut terminal).exits(0).says("Verifying 0/1");
}
