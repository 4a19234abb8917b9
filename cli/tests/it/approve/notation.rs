//! Notation's signatures: its own, and ones that are made here to be wrong in one way each.

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::notation::{ENVELOPES, Envelope, Notation};
use preclear_testkit::pki::{Certified, Role, in_days};
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::shared_data;

use super::Shop;

pub(super) const ACME: &str = "C=US, ST=WA, O=Acme, CN=builder, E=ci@acme.test";

/// A company's authorities. The root is in root.crt, and the timestamp authority's in tsa.crt.
pub(super) struct Company {
    pub root: Certified,
    pub intermediate: Certified,
    pub leaf: Certified,
    /// It expired ten days ago.
    pub expired: Certified,
    pub tsa_root: Certified,
    pub tsa: Certified,
}

impl Company {
    pub(super) fn of(shop: &Shop) -> Self {
        let root = Certified::root("CN=Root");
        let intermediate = root.issue("CN=Intermediate", Role::Authority);
        let tsa_root = Certified::root("CN=Time");
        shop.write("root.crt", root.pem())
            .write("tsa.crt", tsa_root.pem());
        Self {
            leaf: intermediate.issue(ACME, Role::CodeSigning),
            expired: intermediate.issue_for(ACME, Role::CodeSigning, -100..-10),
            tsa: tsa_root.issue("CN=Stamper", Role::Timestamping),
            root,
            intermediate,
            tsa_root,
        }
    }
}

impl Shop {
    pub(super) fn require_notation(&self, fields: &str) {
        let subject = "subject: 'C=US, ST=WA, O=Acme'";
        let vendor = format!("vendor: {{notation: {{roots: root.crt, {subject}, {fields}}}}}");
        self.require_of(&[&vendor], "signedBy: [vendor]");
    }

    /// Verifies a new image with the signature that is made for its digest.
    fn notarised<'a>(&self, envelope: Envelope, make: impl Fn(&Digest) -> Notation<'a>) -> Run {
        let digest = self.registry.push_image("web", "v1");
        self.registry
            .attach_layer("web", &digest, make(&digest).layer(envelope));
        self.verify_web()
    }
}

#[test]
fn each_of_notations_own_layouts_gets_the_verdict_that_its_name_gives() {
    let Some(data) = shared_data("notation") else {
        return;
    };
    let shop = Shop::new();
    for (layout, root, code, said) in [
        ("valid-signature", "e2e.crt", 0, "image signed by vendor"),
        (
            "valid-signature",
            "new_e2e.crt",
            1,
            "does not lead to any of `roots`",
        ),
        ("invalid-signature", "e2e.crt", 1, "no JWS or COSE envelope"),
        (
            "expired-signature",
            "e2e.crt",
            1,
            "the signature expired at 2023-06-27",
        ),
        (
            "with-expired-cert",
            "expired_e2e.crt",
            1,
            "expired at 2023-06-27T06:10:00Z",
        ),
    ] {
        let vendor = format!(
            "vendor: {{notation: {{roots: '{}'}}}}",
            data.join(root).display()
        );
        shop.require_of(&[&vendor], "signedBy: [vendor]");
        let layout = data.join(format!("e2e-{layout}"));
        let verify = ["verify", "--image", "r.test/web:v1", "--layout"];
        Run::of(shop.command().args(verify).arg(layout))
            .exits(code)
            .says(said);
    }
}

#[test]
fn a_notation_signature_counts_only_as_it_is() {
    for (envelope, registry) in ENVELOPES
        .into_iter()
        .zip([Registry::start(), Registry::with_referrers(9)])
    {
        let shop = Shop::at(registry);
        let Company {
            root,
            intermediate,
            leaf,
            expired,
            ..
        } = &Company::of(&shop);
        shop.require_notation("");
        shop.notarised(envelope, |digest| Notation::new(leaf, digest))
            .exits(0)
            .says("signed by vendor");

        let impostor = Certified::root("CN=Root").issue(ACME, Role::CodeSigning);
        let issue = |subject, role| intermediate.issue(subject, role);
        for (signer, why) in [
            (&impostor, "does not lead to any of `roots`"),
            (
                &issue("C=US, ST=WA, O=Evil", Role::CodeSigning),
                "its subject is",
            ),
            (
                &issue("C=US, ST=WA, O=Evil, O=Acme", Role::CodeSigning),
                "its subject is",
            ),
            (expired, "expired at"),
            (&issue(ACME, Role::WebServer), "may not sign code"),
            (
                &issue(ACME, Role::CodeSigningAndWebServer),
                "may not sign code",
            ),
            (&issue(ACME, Role::Authority), "may not sign code"),
            (
                &leaf.issue(ACME, Role::CodeSigning),
                "was issued by one that is no authority",
            ),
        ] {
            shop.notarised(envelope, |digest| Notation::new(signer, digest))
                .exits(1)
                .says(why);
        }
        for (name, value, code, said) in [
            (
                "io.cncf.notary.expiry",
                in_days(1).to_string(),
                0,
                "verified",
            ),
            (
                "io.cncf.notary.expiry",
                in_days(-1).to_string(),
                1,
                "the signature expired",
            ),
            (
                "com.acme.limit",
                "dev".into(),
                1,
                "unknown critical attribute \"com.acme.limit\"",
            ),
            (
                "io.cncf.notary.verificationPlugin",
                "com.acme".into(),
                1,
                "needs the Notation plugin",
            ),
        ] {
            let run = shop.notarised(envelope, |digest| {
                Notation::new(leaf, digest).critical(name, &value)
            });
            run.exits(code).says(said);
        }
        let other = || Notation::new(leaf, &Digest::of("other"));
        shop.notarised(envelope, |_| other())
            .exits(1)
            .says("it is for another image");
        let changed = shop.notarised(envelope, |digest| other().changed_to(digest));
        changed
            .exits(1)
            .says("it was not signed with the key of its certificate");
        // The trusted root is public, so anyone can put it in a chain of their own.
        for position in [1, 2] {
            let run = shop.notarised(envelope, |digest| {
                let mut signature = Notation::new(&impostor, digest);
                signature.chain.insert(position, root.chain[0].clone());
                signature
            });
            run.exits(1).says("is not from \"vendor\"");
        }
    }
}

#[test]
fn only_a_trusted_time_lets_a_signature_outlive_its_certificate() {
    let shop = Shop::new();
    let Company {
        leaf,
        expired,
        tsa,
        tsa_root,
        ..
    } = &Company::of(&shop);
    let other_root = &Certified::root("CN=Time");
    let other_tsa = &other_root.issue("CN=Stamper", Role::Timestamping);
    let no_tsa = &tsa_root.issue("CN=Coder", Role::CodeSigning);
    for envelope in ENVELOPES {
        let stamped = |authority, issuer, days| {
            shop.notarised(envelope, |digest| {
                Notation::new(expired, digest).stamped(authority, issuer, in_days(days))
            })
        };
        let claimed = |signer, days| {
            shop.notarised(envelope, |digest| {
                Notation::new(signer, digest).by_authority(in_days(days))
            })
        };
        shop.require_notation("");
        stamped(tsa, tsa_root, -20).exits(1).says("expired at");
        claimed(expired, -20).exits(1).says("expired at");
        claimed(leaf, -20).exits(0);

        shop.require_notation("timestampRoots: tsa.crt");
        stamped(tsa, tsa_root, -20).exits(0);
        stamped(tsa, tsa_root, -5).exits(1).says("expired at");
        stamped(other_tsa, other_root, -20)
            .exits(1)
            .says("any of `timestampRoots`");
        stamped(no_tsa, tsa_root, -20)
            .exits(1)
            .says("may not sign timestamps");
        claimed(expired, -20).exits(1).says("it has no timestamp");

        shop.require_notation("signingAuthority: true");
        claimed(expired, -20).exits(0);
        claimed(expired, -5).exits(1).says("expired at");
        stamped(tsa, tsa_root, -20)
            .exits(1)
            .says("not made under the signing-authority scheme");
    }
}

#[test]
fn a_revoked_certificate_is_refused_and_so_is_one_that_no_current_list_covers() {
    let shop = Shop::new();
    let Company {
        root,
        intermediate,
        leaf,
        ..
    } = &Company::of(&shop);
    shop.require_notation("crls: [root.crl, leaves.crl]");
    shop.write("root.crl", root.crl(&[], 7))
        .write("leaves.crl", intermediate.crl(&[], 7));
    let digest = shop.registry.push_image("web", "v1");
    shop.registry.attach_layer(
        "web",
        &digest,
        Notation::new(leaf, &digest).layer(Envelope::Jws),
    );
    shop.approve("--image r.test/web:v1").exits(0);
    let forger = Certified::root("CN=Intermediate");
    for (of_root, of_leaves, why) in [
        (root.crl(&[], 7), intermediate.crl(&[leaf], 7), "is revoked"),
        (
            root.crl(&[intermediate], 7),
            intermediate.crl(&[], 7),
            "is revoked",
        ),
        (
            root.crl(&[], 7),
            intermediate.crl(&[], -1),
            "put its current one in `crls`",
        ),
        (root.crl(&[], 7), root.crl(&[], 7), "lacks a genuine list"),
        (root.crl(&[], 7), forger.crl(&[], 7), "lacks a genuine list"),
    ] {
        shop.write("root.crl", of_root)
            .write("leaves.crl", of_leaves);
        shop.online("verify").exits(1).says(why).never_says("stale");
    }
}

#[test]
fn notation_counts_in_a_threshold_and_is_fetched_only_for_a_policy_that_takes_it() {
    let shop = Shop::at(Registry::with_referrers(9));
    let company = Company::of(&shop);
    shop.notarised(Envelope::Cose, |digest| {
        Notation::new(&company.leaf, digest)
    })
    .exits(1)
    .says("it is a Notation signature, and no `notation` signer is asked for");
    assert_eq!(shop.requests().len(), 4);

    let signers =
        ["vendor", "alias"].map(|name| format!("{name}: {{notation: {{roots: root.crt}}}}"));
    let signers = [&*signers[0], &*signers[1]];
    for (env, code) in [("prod", 0), ("dev", 1)] {
        let vendor = format!("{{signedBy: [vendor], annotations: {{env: {env}}}}}");
        shop.require_of(
            &signers,
            &format!("anyOf: [{{signedBy: [gate]}}, {vendor}]"),
        );
        shop.verify_web().exits(code);
    }
    shop.require_of(&signers, "signedBy: [vendor, alias, release], threshold: 2");
    let digest = shop.registry.push_image("web", "v1");
    let layer = Notation::new(&company.leaf, &digest).layer(Envelope::Jws);
    shop.registry.attach_layer("web", &digest, layer);
    shop.verify_web().exits(1).says("it has 1 of the 2");
    shop.registry.attach(
        "web",
        &digest,
        &Evidence::signature(&shop.release, &digest),
        Format::Legacy,
    );
    shop.verify_web().exits(0);
}

#[test]
fn roots_may_be_der_and_a_signer_that_cannot_work_is_an_error_at_its_line() {
    let shop = Shop::new();
    let company = Company::of(&shop);
    shop.write("root.crt", &company.root.chain[0]);
    shop.require_notation("");
    shop.notarised(Envelope::Jws, |digest| Notation::new(&company.leaf, digest))
        .exits(0);
    for (signer, fields, why) in [
        (
            "notation: {roots: gate.pub}",
            "signedBy: [s]",
            "it holds no CERTIFICATE",
        ),
        (
            "notation: {roots: gate.key}",
            "signedBy: [s]",
            "this holds a private key",
        ),
        (
            "notation: {roots: root.crt, subject: 'CN=a'}",
            "signedBy: [s]",
            "needs C, ST and O",
        ),
        (
            "notation: {roots: root.crt, crls: [tsa.crt]}",
            "signedBy: [s]",
            "no X509 CRL",
        ),
        (
            "notation: {roots: root.crt}",
            "signedBy: [s], attestations: [{type: slsaprovenance1}]",
            "never an",
        ),
        (
            "certificate: {roots: root.crt}",
            "signedBy: [s]",
            "either `subject` or `subjectRegex`",
        ),
    ] {
        shop.require_of(&[&format!("s: {{{signer}}}")], fields);
        shop.verify_web()
            .exits(2)
            .says(why)
            .says("preclear.yaml:")
            .never_says("PRIVATE KEY");
    }
    shop.policy("signers: {s: {notation: {roots: root.crt}}}\napprovers: [s]\nrules: []");
    shop.verify_web().exits(2).says("cannot be an approver");
}
