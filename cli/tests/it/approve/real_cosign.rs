//! What the real cosign writes, we accept. What we write, it accepts.

use std::process::Command;

use preclear_testkit::cosign::{Cosign, PASSWORD};
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Signer};
use preclear_testkit::process::Run;
use preclear_testkit::records::SIGN_OFF as PREDICATE_TYPE;
use preclear_testkit::registry::Registry;
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tools::{Set, system_tool};
use preclear_verifier::NewKey;

use super::{SIGN_OFF, Shop};

impl Shop {
    /// Pushes a new `r.test/web:v1`, and returns its name in the registry.
    fn push_web(&self) -> String {
        format!(
            "{}/web@{}",
            self.registry.host(),
            self.registry.push_image("web", "v1")
        )
    }

    fn cosign_checks_record(&self, cosign: &Cosign, hash: &str) -> Run {
        let mut check = cosign.verifying(
            "verify-blob-attestation",
            "gate.pub".as_ref(),
            Format::Bundle,
        );
        check.args(["--signature-digest-algorithm", hash]);
        let [sign_off] = self.sign_offs().try_into().unwrap();
        let [record] = self.records().try_into().unwrap();
        self.here(check.args(["--type", PREDICATE_TYPE, "--bundle", &sign_off, &record]))
    }
}

#[test]
fn signatures_and_attestations_from_both_versions_count_in_both_layouts() {
    for (cosign, shop) in Cosign::both().zip([Shop::new(), Shop::at(Registry::with_referrers(9))]) {
        cosign.generate_key(&shop.path("ci"));
        shop.write("scan.json", r#"{"critical": 0}"#);
        let scan = "attestations: [{type: 'https://scan.test/v1', where: predicate.critical == 0}]";
        for format in FORMATS {
            shop.require_of(&["ci: {key: ci.pub}"], &format!("signedBy: [ci], {scan}"));
            let image = shop.push_web();
            let with_key = |subcommand| cosign.signing(subcommand, "ci.key".as_ref(), format);
            let attest = [
                "--type",
                "https://scan.test/v1",
                "--predicate",
                "scan.json",
                &image,
            ];
            shop.here(with_key("attest").args(attest)).exits(0);
            shop.verify_web()
                .exits(1)
                .says("rule \"ours\"")
                .says("signature");
            shop.here(with_key("sign").args(["-a", "env=prod", &image]))
                .exits(0);
            shop.verify_web()
                .exits(0)
                .says("https://scan.test/v1 signed by ci");

            // cosign 2.6 leaves annotations out of a bundle.
            let kept = format == Format::Legacy || cosign.usual_format() == Format::Bundle;
            shop.require_of(
                &["ci: {key: ci.pub}"],
                "signedBy: [ci], annotations: {env: prod}",
            );
            shop.verify_web().exits(if kept { 0 } else { 1 });
        }
    }
}

#[test]
fn a_legacy_signature_that_is_attached_as_a_referrer_counts() {
    let Some(cosign) = Cosign::find(Set::Oldest) else {
        return;
    };
    let shop = Shop::new();
    cosign.generate_key(&shop.path("ci"));
    let mut sign = cosign.signing("sign", "ci.key".as_ref(), Format::Legacy);
    sign.env("COSIGN_EXPERIMENTAL", "1")
        .args(["--registry-referrers-mode", "oci-1-1"]);
    shop.here(sign.arg(shop.push_web())).exits(0);
    shop.verify_web().exits(1).says("not signed with that key");
    shop.require_of(&["ci: {key: ci.pub}"], "signedBy: [ci]");
    shop.verify_web().exits(0);
}

#[test]
fn every_kind_of_key_signs_images_and_records() {
    let Some(openssl) = system_tool("openssl", "openssl") else {
        return;
    };
    let cosigns: Vec<_> = Cosign::both().collect();
    let curve = |name| format!("EC -pkeyopt ec_paramgen_curve:{name}");
    for (algorithm, hash) in [
        (curve("P-384"), "sha384"),
        (curve("P-521"), "sha512"),
        ("RSA".into(), "sha256"),
        ("ED25519".into(), "sha256"),
    ] {
        let shop = Shop::new();
        let generate = format!("genpkey -out gate.key -algorithm {algorithm}");
        for arguments in [generate.as_str(), "pkey -in gate.key -pubout -out gate.pub"] {
            shop.here(Command::new(&openssl).args(arguments.split(' ')))
                .exits(0);
        }
        let Some(newest) = cosigns.last() else { return };
        let import = ["--key", "gate.key", "--output-key-prefix", "imported"];
        shop.here(newest.command("import-key-pair").args(import))
            .exits(0);
        for cosign in &cosigns {
            cosign.sign(&shop.path("imported.key"), &shop.push_web());
            shop.require("signedBy: [release]");
            shop.verify_web().exits(1).says("not signed with that key");
            shop.require("signedBy: [gate]");
            shop.remove_folder("approvals");
            shop.approve("--image r.test/web:v1").exits(0);
        }
        shop.cosign_checks_record(newest, hash).exits(0);
    }
}

#[test]
fn cosign_accepts_a_sign_off_made_with_its_key_until_the_record_is_edited() {
    for cosign in Cosign::both() {
        let shop = Shop::new();
        cosign.generate_key(&shop.path("made"));
        shop.write("gate.pub", shop.read("made.pub"))
            .write("gate.key", shop.read("made.key"));
        shop.signed("web", "v1");
        let mut approve = shop.mirrored("approve --image r.test/web:v1 --signing-key gate.key");
        Run::of(&mut approve).exits(2).says("set COSIGN_PASSWORD");
        Run::of(approve.env("COSIGN_PASSWORD", "hunter2"))
            .exits(2)
            .never_says("hunter2");
        Run::of(approve.env("COSIGN_PASSWORD", PASSWORD)).exits(0);
        shop.cosign_checks_record(&cosign, "sha256").exits(0);
        shop.edit_records(|text| text.replace("v1", "v2"));
        shop.cosign_checks_record(&cosign, "sha256").exits(1);
    }
}

#[test]
fn cosign_opens_a_key_that_we_made() {
    let Some(cosign) = Cosign::find(Set::Current) else {
        return;
    };
    let (shop, key) = (Shop::new(), NewKey::generate(Some(PASSWORD)).unwrap());
    shop.write("new.key", &*key.private_pem);
    let public = shop
        .here(cosign.command("public-key").args(["--key", "new.key"]))
        .exits(0);
    assert_eq!(public.stdout, key.public_pem);
}

#[test]
fn a_sign_off_made_by_attest_blob_is_accepted() {
    for cosign in Cosign::both() {
        let shop = Shop::new();
        cosign.generate_key(&shop.path("kms"));
        shop.write("gate.pub", shop.read("kms.pub"))
            .write("empty.json", "{}");
        for format in FORMATS {
            let digest = shop.signed("web", "v1");
            shop.remove_folder("approvals");
            let record = shop.unsigned_record(&format!("r.test/web:v1@{digest}"), "gate");
            shop.pin("r.test/web:v1").exits(1).says("it is unsigned");
            let mut attest = cosign.signing("attest-blob", "kms.key".as_ref(), format);
            attest.args(["--type", PREDICATE_TYPE, "--predicate", "empty.json"]);
            shop.here(attest.args(["--bundle", SIGN_OFF]).arg(record))
                .exits(0);
            shop.pin("r.test/web:v1").exits(0).says(digest.as_str());
        }
    }
}

/// The other tests, and the benchmark, rest on the testkit's evidence being the real thing.
#[test]
fn cosign_verifies_what_the_testkit_mints() {
    let Some(cosign) = Cosign::find(Set::Current) else {
        return;
    };
    let (shop, instance) = (Shop::new(), Instance::with_logs());
    let identity = Identity::new("https://issuer.test", "https://ci.test/release");
    shop.write("root.json", instance.trusted_root());
    let name = |digest| format!("{}/web@{digest}", shop.registry.host());
    for format in FORMATS {
        let image = name(
            shop.registry
                .push_signed("web", "v1", &shop.release, format),
        );
        shop.here(
            cosign
                .verifying("verify", "release.pub".as_ref(), format)
                .arg(image),
        )
        .exits(0);
    }
    let signer = Signer::Keyless(&instance, &identity);
    let image = name(shop.publish(Format::Bundle, |it| vec![Evidence::signature(signer, it)]));
    let mut verify = cosign.command("verify");
    verify.args([
        "--trusted-root",
        "root.json",
        "--certificate-oidc-issuer",
        "https://issuer.test",
    ]);
    shop.here(verify.args(["--certificate-identity", "https://ci.test/release", &image]))
        .exits(0);
}
