//! cosign's signatures under a company's own authority, and trust roots that are about to lapse.

use std::process::Command;

use preclear_model::image::Digest;
use preclear_testkit::cosign::Cosign;
use preclear_testkit::evidence::{Evidence, FORMATS, Format, Signer};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::sigstore::{Identity, Instance};
use preclear_testkit::tools::system_tool;
use serde_json::{Value, json};

use super::Shop;
use super::attestations::scan;
use super::notation::{ACME, Company};

impl Shop {
    /// `inner` goes in the signer's `certificate`, and `outer` beside it.
    fn require_certificate(&self, inner: &str, outer: &str) {
        let certificate =
            format!("certificate: {{roots: root.crt, subject: ci@acme.test, {inner}}}");
        self.require_of(
            &[&format!("company: {{{certificate}, {outer}}}")],
            "signedBy: [company]",
        );
    }

    fn signed_under(&self, holder: &Certified, format: Format) -> Digest {
        self.publish(format, |digest| {
            vec![Evidence::signature(Signer::Certified(holder, None), digest)]
        })
    }
}

#[test]
fn a_signature_under_a_certificate_counts_only_as_it_is() {
    let shop = Shop::new();
    let Company {
        root,
        intermediate,
        leaf,
        expired,
        ..
    } = &Company::of(&shop);
    shop.require_certificate("", "");
    // A bundle holds only the signer's own certificate.
    shop.signed_under(leaf, Format::Legacy);
    shop.online("verify --image r.test/web:v1 --format json")
        .exits(0)
        .says("ci@acme.test");
    shop.signed_under(leaf, Format::Bundle);
    shop.verify_web()
        .exits(1)
        .says("an intermediate is missing");

    shop.write("root.crt", intermediate.chain_pem());
    for format in FORMATS {
        let signed = shop.signed_under(leaf, format);
        shop.verify_web().exits(0);
        let lapsed = root.issue_for("CN=Lapsed", Role::Authority, -100..-1);
        for (holder, why) in [
            (
                &Certified::root("CN=Root").issue(ACME, Role::CodeSigning),
                "any of `roots`",
            ),
            (
                &intermediate.issue("CN=x, E=evil@acme.test", Role::CodeSigning),
                "its subject is",
            ),
            (expired, "expired at"),
            (
                &intermediate.issue(ACME, Role::WebServer),
                "may not sign code",
            ),
            (
                &leaf.issue(ACME, Role::CodeSigning),
                "is not from \"company\"",
            ),
            (&lapsed.issue(ACME, Role::CodeSigning), "an intermediate"),
        ] {
            shop.signed_under(holder, format);
            shop.verify_web().exits(1).says(why);
        }
        let copied = Evidence::signature(Signer::Certified(leaf, None), &signed);
        shop.publish(format, |_| vec![copied.clone()]);
        shop.verify_web().exits(1).says("it is for another image");
    }
    let digest = shop.registry.push_image("web", "v1");
    let other = Digest::of("other");
    let mut layer =
        Evidence::signature(Signer::Certified(leaf, None), &other).layer(Format::Legacy);
    layer.bytes = String::from_utf8(layer.bytes)
        .unwrap()
        .replace(other.as_str(), digest.as_str())
        .into();
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web()
        .exits(1)
        .says("it was not signed with the key of its certificate");
}

#[test]
fn a_pinned_certificate_vouches_for_itself_and_for_no_other() {
    let shop = Shop::new();
    let Company {
        intermediate, leaf, ..
    } = &Company::of(&shop);
    shop.write("root.crt", leaf.pem());
    shop.require_certificate("", "");
    for (holder, code) in [
        (leaf, 0),
        (&intermediate.issue(ACME, Role::CodeSigning), 1),
        (&leaf.issue(ACME, Role::CodeSigning), 1),
    ] {
        shop.signed_under(holder, Format::Legacy);
        shop.verify_web()
            .exits(code)
            .says(if code == 0 { "verified" } else { "is not from" });
    }
}

#[test]
fn a_timestamp_or_a_log_entry_lets_a_signature_outlive_its_certificate_but_not_its_revocation() {
    let shop = Shop::new();
    let Company {
        root,
        intermediate,
        expired,
        tsa,
        tsa_root,
        ..
    } = &Company::of(&shop);
    let log = Instance::with_logs();
    shop.write("root.crt", intermediate.chain_pem())
        .write("log.json", log.trusted_root());
    shop.write(
        "all.crl",
        root.crl(&[], 7) + &intermediate.crl(&[expired], 7),
    );
    for format in FORMATS {
        for (days, code, said) in [(-5, 1, "expired at"), (-20, 0, "verified")] {
            let made =
                |log, digest: &_| Evidence::signature(Signer::Certified(expired, log), digest);
            shop.require_certificate("", "requireLog: true, trustRoot: log.json");
            shop.publish(format, |digest| {
                vec![made(Some(&log), digest).at(in_days(days))]
            });
            shop.verify_web()
                .exits(code)
                .says(if code == 0 { said } else { "certificate" });
            shop.publish(format, |digest| {
                vec![made(None, digest).stamped(tsa, tsa_root).at(in_days(days))]
            });
            shop.verify_web()
                .exits(1)
                .says("it has no transparency log entry");
            shop.require_certificate("timestampRoots: tsa.crt", "");
            shop.verify_web().exits(code).says(said);
        }
        shop.require_certificate("timestampRoots: tsa.crt, crls: [all.crl]", "");
        shop.verify_web().exits(1).says("is revoked");
    }
}

#[test]
fn a_failing_scan_still_refuses_once_its_certificate_has_expired() {
    let shop = Shop::new();
    let Company { leaf, expired, .. } = &Company::of(&shop);
    let scanner = "scanner: {certificate: {roots: root.crt, subjectRegex: '.*@acme.test'}}";
    shop.require_clean_scan(&[scanner], "timeFrom: predicate.finished");
    for (days_old, code, said) in [(30, 0, "verified"), (15, 1, "may be genuine and newer")] {
        shop.publish(Format::Legacy, |digest| {
            let failing = scan(Signer::Certified(expired, None), digest, days_old, 9);
            vec![scan(Signer::Certified(leaf, None), digest, 20, 0), failing]
        });
        shop.verify_web().exits(code).says(said);
    }
}

#[test]
fn one_key_counts_once_whether_it_is_bare_or_certified() {
    let shop = Shop::new();
    let company = Company::of(&shop);
    shop.write("leaf.pub", company.leaf.key.public_pem());
    let certified = "company: {certificate: {roots: root.crt, subject: ci@acme.test}}";
    shop.require_of(
        &[certified, "bare: {key: leaf.pub}"],
        "signedBy: [company, bare], threshold: 2",
    );
    shop.signed_under(&company.leaf, Format::Legacy);
    shop.verify_web().exits(1).says("it has 1 of the 2");
}

#[test]
fn what_cosign_signs_under_openssls_certificates_counts_in_both_layouts() {
    let Some(openssl) = system_tool("openssl", "openssl") else {
        return;
    };
    let shop = Shop::new();
    let request = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256";
    for arguments in [
        "-subj /CN=root -keyout root.key -out root.pem",
        "-subj /CN=middle -keyout middle.key -out middle.pem -CA root.pem -CAkey root.key",
        "-subj /CN=ci -keyout ci.key -out ci.pem -CA middle.pem -CAkey middle.key \
         -addext subjectAltName=email:ci@acme.test -addext basicConstraints=CA:FALSE \
         -addext keyUsage=digitalSignature -addext extendedKeyUsage=codeSigning",
    ] {
        shop.here(
            Command::new(&openssl)
                .args(request.split(' '))
                .args(arguments.split_whitespace()),
        )
        .exits(0);
    }
    let chain = shop.read("middle.pem") + &shop.read("root.pem");
    shop.write("chain.pem", &chain);
    shop.require_certificate("", "");
    let Some(importer) = Cosign::both().next() else {
        return;
    };
    shop.here(
        importer
            .command("import-key-pair")
            .args(["--key", "ci.key", "-o", "made"]),
    )
    .exits(0);
    for cosign in Cosign::both() {
        let format = cosign.usual_format();
        let image = format!(
            "{}/web@{}",
            shop.registry.host(),
            shop.registry.push_image("web", "v1")
        );
        let mut sign = cosign.signing("sign", "made.key".as_ref(), format);
        shop.here(sign.args([
            "--certificate",
            "ci.pem",
            "--certificate-chain",
            "chain.pem",
            &image,
        ]))
        .exits(0);
        shop.write(
            "root.crt",
            if format == Format::Legacy {
                shop.read("root.pem")
            } else {
                chain.clone()
            },
        );
        shop.verify_web().exits(0).says("signed by company");
        shop.write("root.crt", Certified::root("CN=root").pem());
        shop.verify_web().exits(1).says("any of `roots`");
    }
}

#[test]
fn a_trust_root_that_is_about_to_lapse_draws_a_warning() {
    let shop = Shop::new();
    let instance = Instance::with_logs();
    let identity = Identity::new("https://i.test", "s@i.test");
    let keyless =
        "ci: {trustRoot: root.json, keyless: {issuer: 'https://i.test', subject: s@i.test}}";
    shop.require_of(&[keyless], "signedBy: [ci]");
    shop.publish(Format::Bundle, |digest| {
        vec![Evidence::signature(
            Signer::Keyless(&instance, &identity),
            digest,
        )]
    });
    let ending_in = |days| {
        let mut root: Value = serde_json::from_str(&instance.trusted_root()).unwrap();
        root["certificateAuthorities"][0]["validFor"]["end"] = json!(in_days(days));
        shop.write("root.json", root.to_string());
        shop.verify_web().exits(0)
    };
    ending_in(40).never_says("lapses");
    ending_in(20)
        .says("the trust root of \"ci\" lapses at")
        .says("replace the `trustRoot` file");

    let brief = Certified::root("CN=Root").issue_for("CN=Brief", Role::Authority, -9..9);
    shop.write("root.crt", brief.pem());
    shop.require_certificate("", "");
    shop.signed_under(&brief.issue(ACME, Role::CodeSigning), Format::Legacy);
    shop.verify_web()
        .exits(0)
        .says("the trust root of \"company\" lapses at");
}
