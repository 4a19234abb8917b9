//! Evidence in older or rarer forms, and from files.

use std::process::Command;

use base64::prelude::*;
use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::pki::in_days;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tools::{Set, shared_data, system_tool};
use serde_json::{Value, json};

use super::Shop;
use super::attestations::scan;

#[test]
fn slsa_verifiers_container_provenance_verifies_with_either_kind_of_log_entry() {
    let shop = Shop::new();
    let generator = "https://github.com/slsa-framework/slsa-github-generator/.github/workflows\
        /generator_container_slsa3.yml@refs/tags";
    for version in ["v1.9.0", "v2.1.0"] {
        let Some(layout) = shared_data(&format!("sigstore/slsa-container-{version}")) else {
            return;
        };
        let index: Value =
            serde_json::from_slice(&std::fs::read(layout.join("index.json")).unwrap()).unwrap();
        let image = format!(
            "r.test/web@{}",
            index["manifests"][0]["digest"].as_str().unwrap()
        );
        for (tag, code, said) in [(version, 0, "signed by slsa"), ("v0", 1, "its subject is")] {
            let issuer = "issuer: 'https://token.actions.githubusercontent.com'";
            let signer = format!("slsa: {{keyless: {{{issuer}, subject: '{generator}/{tag}'}}}}");
            shop.require_of(
                &[&signer],
                "attestations: [{type: slsaprovenance, signedBy: [slsa]}]",
            );
            let run = Run::of(
                shop.command()
                    .args(["verify", "--image", &image, "--layout"])
                    .arg(&layout),
            );
            run.exits(code).says(said).never_says("lapse");
        }
    }
}

#[test]
fn an_intoto_log_entry_counts_only_from_the_log_for_this_envelope_and_with_its_own_time() {
    let shop = Shop::new();
    let instance = Instance::with_logs();
    let identity = Identity::new("https://i.test", "s@i.test");
    shop.write("root.json", instance.trusted_root());
    for (declared, scanner) in [
        (
            "key: release.pub, requireLog: true",
            Signer::Witnessed(&shop.release, &instance),
        ),
        (
            "keyless: {issuer: 'https://i.test', subject: s@i.test}",
            Signer::Keyless(&instance, &identity),
        ),
    ] {
        shop.require_clean_scan(
            &[&format!("scanner: {{{declared}, trustRoot: root.json}}")],
            "maxAge: 5d",
        );
        for format in FORMATS {
            for (days_old, code, said) in [(1, 0, "verified"), (9, 1, "older than `maxAge`")] {
                shop.publish(format, |digest| {
                    vec![scan(scanner, digest, days_old, 0).logged_as_intoto()]
                });
                shop.verify_web().exits(code).says(said);
            }
        }
        let with_entry = |edit: &dyn Fn(&mut Value, Value)| {
            let digest = shop.registry.push_image("web", "v1");
            let made = |days_old| scan(scanner, &digest, days_old, 0).logged_as_intoto();
            let mut bundle = made(9).bundle();
            let entry = |bundle: &Value| bundle["verificationMaterial"]["tlogEntries"][0].clone();
            edit(
                &mut bundle["verificationMaterial"]["tlogEntries"][0],
                entry(&made(1).bundle()),
            );
            let mut layer = made(9).layer(Format::Bundle);
            layer.bytes = bundle.to_string().into();
            shop.registry.attach_layer("web", &digest, layer);
            shop.verify_web().exits(1).says("it has no attestation")
        };
        with_entry(&|entry, newer| entry["integratedTime"] = newer["integratedTime"].clone())
            .says("its log entry was not signed by the log");
        with_entry(&|entry, newer| *entry = newer);
        with_entry(&|entry, _| entry["logId"]["keyId"] = BASE64_STANDARD.encode([0; 32]).into())
            .says("unknown transparency log");
    }
}

#[test]
fn bundles_in_a_file_count_beside_those_in_the_registry() {
    let shop = Shop::new();
    shop.require_clean_scan(&[], "timeFrom: predicate.finished");
    let other = shop.registry.push_image("web", "v0");
    let digest = shop.registry.push_image("web", "v1");
    let bundle = |of| scan(&shop.release, of, 2, 0).bundle();
    let verify = |file| shop.online(&format!("verify --image r.test/web:v1 --bundle {file}"));
    shop.write("other.json", format!("{:#}", bundle(&other)));
    verify("other.json").exits(1).says("it has no attestation");
    let lines = format!("\u{feff}{}\r\n{}\r\n", bundle(&other), bundle(&digest));
    shop.write(
        "utf16.jsonl",
        lines
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    verify("utf16.jsonl").exits(0);
    shop.write("all.jsonl", &lines);
    verify("all.jsonl --save-evidence saved").exits(0);
    shop.run("verify --image r.test/web:v1 --layout saved")
        .exits(0);

    shop.write("bad.jsonl", format!("{lines}{{}}\n"))
        .write("empty.jsonl", "");
    verify("bad.jsonl")
        .exits(2)
        .says("bad.jsonl:3: it cannot be read as a Sigstore bundle");
    verify("empty.jsonl").exits(2).says("it holds no bundle");
    shop.registry.attach(
        "web",
        &digest,
        &scan(&shop.release, &digest, 1, 9),
        Format::Legacy,
    );
    verify("all.jsonl").exits(1).says("`where` is false");
}

#[test]
fn cosign_3s_custom_attestation_is_read_from_inside_and_from_what_it_saves() {
    let Some(cosign) = Cosign::find(Set::Current) else {
        return;
    };
    let shop = Shop::at(Registry::with_referrers(9));
    cosign.generate_key(&shop.path("ci"));
    let digest = shop.signed("web", "v1");
    let image = format!("{}/web@{digest}", shop.registry.host());
    shop.write(
        "report.json",
        json!({"failed": 0, "at": in_days(-1)}).to_string(),
    );
    let mut attest = cosign.signing("attest", "ci.key".as_ref(), Format::Bundle);
    shop.here(attest.args(["--type", "custom", "--predicate", "report.json", &image]))
        .exits(0);
    shop.here(cosign.command("save").args(["--dir", "saved", &image]))
        .exits(0);
    for (condition, code, said) in [("== 0", 0, "signed by ci"), ("> 0", 1, "`where` is false")] {
        let custom = "type: custom, signedBy: [ci], maxAge: 2d, timeFrom: predicate.Data.at";
        let wanted = format!("{{{custom}, where: predicate.Data.failed {condition}}}");
        shop.require_of(
            &["ci: {key: ci.pub}"],
            &format!("signedBy: [release], attestations: [{wanted}]"),
        );
        shop.run(&format!(
            "verify --image r.test/web@{digest} --layout saved"
        ))
        .exits(code)
        .says(said);
    }
}

#[test]
fn an_rsa_key_may_sign_with_sha_384() {
    let Some(openssl) = system_tool("openssl", "openssl") else {
        return;
    };
    let shop = Shop::new();
    let digest = shop.registry.push_image("web", "v1");
    let mut layer = Evidence::signature(&shop.release, &digest).layer(Format::Legacy);
    shop.write("payload", &layer.bytes);
    for arguments in [
        "genpkey -algorithm RSA -out rsa.key",
        "pkey -in rsa.key -pubout -out rsa.pub",
        "dgst -sha384 -sign rsa.key -out signature payload",
    ] {
        shop.here(Command::new(&openssl).args(arguments.split(' ')))
            .exits(0);
    }
    let signature = BASE64_STANDARD.encode(std::fs::read(shop.path("signature")).unwrap());
    layer
        .annotations
        .insert("dev.cosignproject.cosign/signature", signature);
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web().exits(1).says("not signed with that key");
    shop.require_of(&["rsa: {key: rsa.pub}"], "signedBy: [rsa]");
    shop.verify_web().exits(0);
}

#[test]
fn each_key_in_a_file_is_a_key_of_that_one_signer() {
    let shop = Shop::new();
    let second = Key::generate();
    let damaged = "-----BEGIN PUBLIC KEY-----\nAAAA\n-----END PUBLIC KEY-----\n";
    shop.write(
        "release.pub",
        shop.release.public_pem() + damaged + &second.public_pem(),
    );
    for (key, code) in [(&shop.release, 0), (&second, 0), (&shop.gate, 1)] {
        shop.registry.push_signed("web", "v1", key, Format::Bundle);
        shop.verify_web()
            .exits(code)
            .says("a later block of the key of \"release\" is not used");
    }
    shop.require("signedBy: [release, gate], threshold: 2");
    shop.publish(Format::Bundle, |digest| {
        vec![
            Evidence::signature(&shop.release, digest),
            Evidence::signature(&second, digest),
        ]
    });
    shop.verify_web().exits(1).says("it has 1 of the 2");
}
