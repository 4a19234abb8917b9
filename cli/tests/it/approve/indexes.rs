//! `evidenceFrom` and `imageConfig`, and choosing among an index's children.

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::pki::in_days;
use serde_json::{Value, json};

use super::Shop;
use crate::project::policy_text;

pub(super) const NOT_ROOT: &str = r#"where: "config.config.?User.orValue('') != ''""#;

fn child(digest: &Digest, platform: Value) -> Value {
    json!({"digest": digest, "size": 1, "platform": platform})
}

fn linux(digest: &Digest, architecture: &str) -> Value {
    child(digest, json!({"os": "linux", "architecture": architecture}))
}

impl Shop {
    fn index_of(&self, children: &[Value]) -> Digest {
        self.registry.push_manifest(
            "web",
            "v1",
            &json!({"schemaVersion": 2, "manifests": children}),
        )
    }

    fn running_as(&self, user: &str) -> Digest {
        let config = json!({"config": {"User": user}, "created": in_days(-30)});
        self.registry.push_configured("web", "v1", config)
    }
}

#[test]
fn under_evidence_from_platforms_every_child_that_can_run_needs_the_evidence() {
    let shop = Shop::new();
    let by_gate = shop
        .registry
        .push_signed("web", "v1", &shop.gate, Format::Legacy);
    let signed = shop.signed("web", "v1");
    let bare = shop.registry.push_image("web", "v1");
    let mut buildkit = child(&bare, json!({"os": "unknown", "architecture": "unknown"}));
    buildkit["annotations"] = json!({"vnd.docker.reference.type": "attestation-manifest"});
    let index = shop.index_of(&[
        linux(&signed, "amd64"),
        linux(&by_gate, "arm64"),
        buildkit.clone(),
    ]);
    shop.require("signedBy: [release, gate]");
    shop.verify_web()
        .exits(1)
        .says("`evidenceFrom: platforms`")
        .says("BuildKit's provenance");

    shop.require("signedBy: [release, gate], evidenceFrom: platforms");
    shop.verify_web().exits(0);
    let grounds = shop.grounds(&index);
    for fields in [
        "signedBy: [release, gate]",
        "signedBy: [release], evidenceFrom: platforms",
    ] {
        shop.require(fields);
        assert!(!shop.is_met_by(&grounds), "{fields}");
    }
    shop.verify_web()
        .exits(1)
        .says(&format!("its linux/arm64 child {by_gate}"));
    shop.index_of(&[linux(&signed, "amd64"), child(&bare, Value::Null)]);
    shop.verify_web()
        .exits(1)
        .says(&format!("its child {bare}: it is unsigned"));
    let index = shop.index_of(&[buildkit]);
    shop.verify_web()
        .exits(1)
        .says("it has no child that can run");
    shop.registry.attach(
        "web",
        &index,
        &Evidence::signature(&shop.release, &index),
        Format::Bundle,
    );
    shop.verify_web().exits(0);

    let both = json!({"schemaVersion": 2, "manifests": [linux(&signed, "amd64")], "layers": [{}]});
    shop.registry.push_manifest("web", "v1", &both);
    shop.verify_web()
        .exits(1)
        .says("it is both an index and an image");
}

#[test]
fn an_images_config_must_meet_where_and_max_age() {
    let shop = Shop::new();
    let digest = shop.running_as("app");
    for (fields, code, said) in [
        ("maxAge: 29d", 1, "older than `maxAge` allows"),
        ("where: size(manifest.layers) > 0", 1, "`where` is false"),
        ("where: config.missing", 1, "`where` failed"),
        (
            "where: predicate.a",
            2,
            "the variables are `config`, `manifest` and `image`",
        ),
        ("", 2, "needs `where` or `maxAge`"),
        (&format!("{NOT_ROOT}, maxAge: 31d"), 0, "verified"),
    ] {
        shop.require(&format!("imageConfig: {{{fields}}}"));
        shop.verify_web().exits(code).says(said);
    }
    let grounds = shop.grounds(&digest);
    shop.approve("--image r.test/web:v1 --save-evidence saved")
        .exits(0);
    shop.run("verify --layout saved").exits(0);
    for (config, why) in [
        (
            json!({"config": {"User": "app"}}),
            "it has no config.created",
        ),
        (
            json!({"config": {"User": "app"}, "created": in_days(2)}),
            "in the future",
        ),
        (
            json!({"config": {}, "created": in_days(0)}),
            "`where` is false",
        ),
        (
            json!({"config": {"User": "app", "uſer": ""}, "created": in_days(0)}),
            "oddly",
        ),
    ] {
        shop.registry.push_configured("web", "v1", config);
        shop.verify_web().exits(1).says(why);
    }
    shop.require(&format!("imageConfig: {{{NOT_ROOT}, maxAge: 30d}}"));
    assert!(!shop.is_met_by(&grounds));
    shop.pin("r.test/web:v1").exits(1).says("stale");
    shop.require(&format!("admit: pinned, imageConfig: {{{NOT_ROOT}}}"));
    shop.verify_web()
        .exits(2)
        .says("`imageConfig` has no effect");
}

#[test]
fn every_image_in_an_index_must_meet_image_config_unless_one_is_chosen() {
    let shop = Shop::new();
    shop.require(&format!("imageConfig: {{{NOT_ROOT}}}"));
    let good = linux(&shop.running_as("app"), "amd64");
    let root = linux(&shop.running_as(""), "arm64");
    shop.index_of(&[good.clone(), linux(&shop.running_as("other"), "arm64")]);
    shop.verify_web().exits(0);
    let inner = shop.index_of(&[good.clone(), root]);
    shop.verify_web().exits(1).says("its linux/arm64 child");
    shop.online("verify --image r.test/web:v1 --platform linux/amd64")
        .exits(0);
    shop.online("verify --image r.test/web:v1 --platform linux/arm64")
        .exits(1);
    shop.index_of(&[good, child(&inner, Value::Null)]);
    shop.verify_web().exits(1).says("`where` is false");
}

#[test]
fn diff_says_when_a_change_to_these_fields_loosens_a_rule() {
    let shop = Shop::new();
    let write = |name, fields: &str| {
        let rule = format!("{{name: r, images: ['**'], signedBy: [gate], {fields}}}");
        let spec =
            format!("signers: {{gate: {{key: gate.pub}}}}\napprovers: [gate]\nrules: [{rule}]");
        shop.write(name, policy_text("test", &spec));
    };
    for (strict, loose) in [
        ("", "evidenceFrom: platforms"),
        ("imageConfig: {maxAge: 1d}", "imageConfig: {maxAge: 2d}"),
        ("imageConfig: {where: 'true'}", ""),
    ] {
        write("strict.yaml", strict);
        write("loose.yaml", loose);
        shop.run("diff strict.yaml loose.yaml")
            .says("Loosens the policy");
        shop.run("diff loose.yaml strict.yaml")
            .says("Tightens")
            .never_says("Loosens");
    }
}

#[test]
fn a_platform_can_name_the_version_of_its_operating_system() {
    let shop = Shop::new();
    let [old, new] = ["v1"; 2].map(|tag| shop.signed("web", tag));
    let windows = |digest, version| {
        child(
            digest,
            json!({"os": "windows", "architecture": "amd64", "os.version": version}),
        )
    };
    shop.index_of(&[
        windows(&old, "10.0.17763.7009"),
        windows(&new, "10.0.20348.3328"),
    ]);
    let verify = |platform| {
        shop.online(&format!(
            "verify --image r.test/web:v1 --platform {platform}"
        ))
    };
    verify("windows/amd64")
        .exits(0)
        .says(old.as_str())
        .says("--platform windows/amd64:10.0.20348");
    verify("windows/amd64:10.0.2034")
        .exits(1)
        .says("only [windows/amd64:10.0.17763.7009, ");
    shop.approve("--image r.test/web:v1 --platform windows/amd64:10.0.20348")
        .exits(0)
        .never_says("several");
    assert_eq!(
        shop.entry(&new).unwrap().platform.unwrap(),
        "windows/amd64:10.0.20348"
    );
}

#[test]
fn a_field_that_only_a_runtime_would_read_hides_no_child_and_no_config() {
    let shop = Shop::new();
    let good = linux(&shop.running_as("app"), "amd64");
    let signed = linux(&shop.signed("web", "v1"), "amd64");
    let root = shop.running_as("");
    for (fields, passing) in [
        (format!("imageConfig: {{{NOT_ROOT}}}"), good),
        (
            "signedBy: [release], evidenceFrom: platforms".into(),
            signed,
        ),
    ] {
        shop.require(&fields);
        shop.index_of(std::slice::from_ref(&passing));
        shop.verify_web().exits(0);

        let mut two_digests = passing.clone();
        two_digests["Digest"] = json!(root);
        let not_unknown = child(&root, json!({"os": "unknown", "OS": "linux"}));
        for (mut index, field) in [
            (
                json!({"manifests": [passing], "Manifests": [linux(&root, "amd64")]}),
                "Manifests",
            ),
            (json!({"manifests": [two_digests]}), "Digest"),
            (json!({"manifests": [not_unknown, passing]}), "OS"),
        ] {
            index["schemaVersion"] = json!(2);
            shop.registry.push_manifest("web", "v1", &index);
            shop.verify_web()
                .exits(1)
                .says(&format!("spells {field:?} oddly"));
        }
    }
    shop.require(&format!("imageConfig: {{{NOT_ROOT}}}"));
    let image = json!({"schemaVersion": 2, "config": {}, "Config": {}});
    shop.registry.push_manifest("web", "v1", &image);
    shop.verify_web().exits(1).says("spells \"Config\" oddly");
}

#[test]
fn a_revoked_child_does_not_come_back_in_a_new_index() {
    let shop = Shop::new();
    shop.require("signedBy: [release], evidenceFrom: platforms");
    shop.append_to_policy("approvals: approvals");
    let [amd, arm] = ["v1"; 2].map(|tag| shop.signed("web", tag));
    let index = shop.index_of(&[linux(&amd, "amd64"), linux(&arm, "arm64")]);
    shop.approve("--image r.test/web:v1").exits(0);
    shop.run("compile -o out").exits(0);
    shop.run(&format!("revoke {index} --reason CVE-1"))
        .exits(0)
        .says("approved on its children's evidence")
        .says(amd.as_str())
        .says(arm.as_str());

    shop.run(&format!("revoke {amd} --reason CVE-1")).exits(0);
    shop.index_of(&[linux(&arm, "arm64"), linux(&amd, "amd64")]);
    shop.approve("--image r.test/web:v1")
        .exits(1)
        .says(&format!("its child {amd} is revoked: CVE-1"));
    shop.index_of(&[linux(&arm, "arm64")]);
    shop.approve("--image r.test/web:v1").exits(0);
}

#[test]
fn a_tag_that_is_admitted_bare_is_judged_whole_whatever_platform_is_asked_for() {
    let shop = Shop::new();
    let signed = shop.signed("web", "v1");
    let unsigned = shop.registry.push_image("web", "v1");
    shop.index_of(&[linux(&signed, "amd64"), linux(&unsigned, "arm64")]);
    let approve = || shop.approve("--image r.test/web:v1 --platform linux/amd64");
    approve().exits(0);
    shop.online("verify").exits(0);

    shop.require("signedBy: [release], admit: approved-tag");
    approve().exits(1).says("it is unsigned");
    shop.online("verify").exits(1).says("its tag has moved");
}
