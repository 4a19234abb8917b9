//! Saving evidence, and verifying from OCI layouts with no network.

use std::process::Command;

use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};
use serde_json::Value;

use super::Shop;
use super::attestations::scan;

impl Shop {
    fn edit_index(&self, edit: impl Fn(&mut Value)) {
        let mut index: Value = serde_json::from_str(&self.read("saved/index.json")).unwrap();
        index["manifests"]
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .for_each(edit);
        self.write("saved/index.json", index.to_string());
    }
}

#[test]
fn saved_evidence_repeats_every_decision_with_no_request() {
    for shop in [Shop::new(), Shop::at(Registry::with_referrers(1))] {
        shop.require(
            "signedBy: [release], attestations: [{type: vuln, where: predicate.critical == 0}]",
        );
        let (index, _) = shop
            .registry
            .push_index("web", "v1", &["linux/amd64", "linux/arm64"]);
        let [db, bad] = ["db", "bad"].map(|name| shop.registry.push_image(name, "v1"));
        for (name, digest, format, critical) in [
            ("web", &index, Format::Bundle, 0),
            ("db", &db, Format::Legacy, 0),
            ("bad", &bad, Format::Bundle, 1),
        ] {
            shop.registry.attach(
                name,
                digest,
                &Evidence::signature(&shop.release, digest),
                format,
            );
            shop.registry.attach(
                name,
                digest,
                &scan(&shop.release, digest, 0, critical),
                format,
            );
        }
        shop.manifest(&["r.test/web:v1", "r.test/db:v1"]);
        shop.approve("app.yaml --platform linux/amd64").exits(0);
        shop.approve("app.yaml --platform linux/amd64 --save-evidence saved")
            .exits(0);
        shop.approve("--image r.test/bad:v1 --save-evidence saved")
            .exits(1);
        let online = shop
            .online("verify app.yaml --platform linux/amd64")
            .exits(0)
            .stdout;

        shop.requests();
        assert_eq!(
            shop.run("verify app.yaml --platform linux/amd64 --layout saved")
                .exits(0)
                .stdout,
            online
        );
        shop.run("verify --layout saved")
            .exits(0)
            .says("2 verified");
        shop.run("verify --layout saved --image r.test/bad:v1")
            .exits(1)
            .says("`where` is false");
        shop.run(&format!("verify --layout saved --image r.test/other@{db}"))
            .exits(3)
            .says("not in the layout");
        shop.require("signedBy: [gate]");
        shop.run("verify --layout saved")
            .exits(1)
            .says("not signed with that key");
        assert_eq!(shop.requests(), [""; 0]);
    }
}

#[test]
fn a_damaged_or_partial_layout_gives_no_verdict_and_drops_nothing() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1 --save-evidence saved")
        .exits(0);
    let before = shop.approvals();
    let reverify = "approve --reverify --drop-failed --layout saved --signing-key gate.key";
    let mut needed = 0;
    for blob in std::fs::read_dir(shop.path("saved/blobs/sha256"))
        .unwrap()
        .map(|it| it.unwrap().path())
    {
        let bytes = std::fs::read(&blob).unwrap();
        std::fs::write(&blob, "{}").unwrap();
        let damaged = shop.run(reverify).never_says("unsigned");
        std::fs::remove_file(&blob).unwrap();
        assert_eq!(shop.run(reverify).exits(3).code, damaged.code);
        std::fs::write(&blob, bytes).unwrap();
        needed += 1;
    }
    assert_eq!((needed, shop.approvals()), (4, before));
    shop.run(reverify).exits(0);
}

#[test]
fn a_folder_that_is_no_layout_is_neither_read_nor_written() {
    let shop = Shop::new();
    shop.write("docs/index.md", "");
    shop.run("verify --image r.test/web:v1 --layout docs")
        .exits(2)
        .says("no index.json");
    shop.online("verify --image r.test/web:v1 --save-evidence docs")
        .exits(2)
        .says("neither empty nor");
}

#[test]
fn a_bare_tag_as_oras_writes_it_never_serves_two_repositories() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.online("verify --image r.test/web:v1 --save-evidence saved")
        .exits(0);
    shop.edit_index(|entry| {
        let name = entry["annotations"]["org.opencontainers.image.ref.name"].take();
        entry["annotations"] = match name.as_str().unwrap().strip_prefix("r.test/web:") {
            Some(tag) => serde_json::json!({"org.opencontainers.image.ref.name": tag}),
            None => Value::Null,
        };
    });
    shop.run("verify --image r.test/web:v1 --layout saved")
        .exits(0);
    let both = "verify --image r.test/web:v1 --image r.test/db:v1 --layout";
    shop.run(&format!("{both} saved"))
        .exits(3)
        .says("pass --layout r.test/db=DIR");
    shop.run(&format!("{both} r.test/web=saved"))
        .exits(3)
        .says("1 verified, 1 could not be checked");
}

#[test]
fn layouts_from_crane_and_cosign_save_are_read() {
    let (Some(crane), Some(cosign)) = (tool(Set::Current, "crane"), Cosign::find(Set::Current))
    else {
        return;
    };
    let shop = Shop::new();
    let repository = format!("{}/web", shop.registry.host());
    shop.spec(
        "rules: [{name: all, images: ['**'], signedBy: [release], attestations: [{type: vuln}]}]",
    );
    let digest = shop.publish(Format::Legacy, |it| {
        vec![
            Evidence::signature(&shop.release, it),
            scan(&shop.release, it, 0, 0),
        ]
    });
    let here = |command: &mut Command| shop.here(command).exits(0);
    let verify = |image: &str, layout| {
        shop.run(&format!(
            "verify --image {repository}{image} --layout {layout}"
        ))
    };

    here(
        cosign
            .command("save")
            .args(["--dir", "saved", &format!("{repository}:v1")]),
    );
    verify(&format!("@{digest}"), "saved").exits(0);
    verify(":v1", "saved")
        .exits(3)
        .says("name the image by digest");

    let base = digest.as_str().replace(':', "-");
    for (tag, code) in [
        ("v1".into(), 1),
        (format!("{base}.sig"), 1),
        (format!("{base}.att"), 0),
    ] {
        let pull = [
            "pull",
            "--format=oci",
            "--annotate-ref",
            &format!("{repository}:{tag}"),
            "pulled",
        ];
        here(Command::new(&crane).args(pull));
        verify(":v1", "pulled").exits(code);
    }
}
