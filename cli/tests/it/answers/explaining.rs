//! What `explain` says of an image.

use serde_json::json;

use super::{Shop, WEB};
use crate::approved::{at, digest};

#[test]
fn an_approved_image_has_its_rule_evidence_approver_time_and_sources_with_no_request() {
    for (store, file) in [
        ("", "approvals/production/ghcr.io/acme/web/"),
        ("approvals: approvals", "approvals/ghcr.io/acme/web/"),
    ] {
        let shop = Shop::new(store);
        let approved = shop.push("web");
        let started = jiff::Timestamp::now().as_second();
        shop.approve(["acme/web"]);
        shop.deploy("web", &format!("{WEB}:v1@{approved}"));
        shop.deploy("older", &at(WEB, 1));
        shop.shell.registry.take_requests();

        let report = shop
            .run(&format!("explain {WEB}@{approved} --format json"))
            .exits(0)
            .json();
        let judgement = &report["policies"][0];
        assert_eq!(
            (&report["version"], &report["verdict"]),
            (&json!(1), &json!("admit"))
        );
        assert_eq!(
            (&judgement["rules"], &judgement["digest"]),
            (&json!(["ours"]), &json!(approved))
        );
        let approval = &judgement["approvals"][0];
        assert_eq!(
            (&approval["approver"], &approval["state"]),
            (&json!("gate"), &json!("standing"))
        );
        assert_eq!(
            approval["evidence"],
            json!([{"signer": "release", "signed": "image"}])
        );
        assert!(
            approval["file"].as_str().unwrap().starts_with(file),
            "{approval}"
        );
        let time: jiff::Timestamp = approval["time"].as_str().unwrap().parse().unwrap();
        assert!(time.as_second() >= started);

        let [used] = &report["sources"].as_array().unwrap()[..] else {
            panic!("{report}")
        };
        assert_eq!(
            [&used["target"], &used["name"], &used["file"]],
            ["prod", "web", "manifests/web.json"]
        );
        let manifest = shop.shell.project.read("manifests/web.json");
        let line = manifest
            .lines()
            .nth(used["line"].as_u64().unwrap() as usize - 1);
        assert!(line.unwrap().contains(approved.as_str()));
        assert!(shop.shell.registry.take_requests().is_empty());
    }
}

#[test]
fn each_refusal_has_its_cause_and_an_approval_that_has_lapsed_is_still_shown() {
    let shop = Shop::new("exceptions: [{images: [busybox], namespaces: [lab], reason: Trials.}]");
    let approved = shop.push("web");
    shop.approve(["acme/web"]);
    shop.run("compile -o out").exits(0);
    let explain = |arguments: &str| shop.run(&format!("explain {arguments}"));

    explain(&at(WEB, 1))
        .exits(1)
        .says("breaks rule \"ours\"")
        .never_says("Approved by")
        .says("No source");
    explain("busybox").exits(1).says("matches no rule");
    explain("busybox -n lab").exits(0).says("Trials.");
    explain("busybox -n kube-system")
        .exits(0)
        .says("not covered");
    explain(digest(1).as_str())
        .exits(2)
        .says("write the repository too");

    shop.shell
        .edit("preclear.yaml", "signedBy: [release]", "signedBy: [gate]");
    explain(&format!("{WEB}:v1"))
        .exits(1)
        .says("With that digest: deny")
        .says("and now stale");
    shop.run(&format!("revoke {approved} --reason CVE-1"))
        .exits(0);
    explain(&format!("{WEB}@{approved}"))
        .exits(1)
        .says("CVE-1")
        .says("and now revoked");
    explain(&format!("{WEB}:v1"))
        .exits(1)
        .says(approved.as_str())
        .says("and now revoked");
}

#[test]
fn a_chart_that_would_have_to_be_fetched_is_named_as_not_searched() {
    let shop = Shop::new("");
    let chart = format!(
        "{{chart: 'oci://{}/web', version: 1.0.0}}",
        shop.shell.registry.host()
    );
    shop.shell.edit(
        "preclear.yaml",
        "[manifests]",
        &format!("[manifests, {chart}]"),
    );
    let Some(shell) = shop
        .shell
        .with(preclear_testkit::tools::Set::Current, "helm")
    else {
        return;
    };
    shell
        .run("preclear explain ghcr.io/acme/other:v1")
        .exits(1)
        .says("not searched: ")
        .says("Deployment shop/other");
    assert!(shell.registry.take_requests().is_empty());
}
