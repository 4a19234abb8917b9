//! Certificates that say where their revocation is published.

use preclear_testkit::evidence::{Evidence, Signer};
use preclear_testkit::notation::{Envelope, Notation};
use preclear_testkit::pki::{Certified, Role};

use super::gate::Gate;

#[test]
fn a_certificate_that_names_its_list_counts_only_with_crls_or_when_they_are_skipped() {
    let gate = Gate::new("");
    let root = Certified::root("CN=Root");
    let leaf = root.issue("CN=Vendor", Role::RevocableCodeSigning);
    gate.project
        .write("root.crt", root.pem())
        .write("empty.crl", root.crl(&[], 9))
        .write("revoked.crl", root.crl(&[&leaf], 9));
    let digest = gate.image();
    gate.registry.attach_layer(
        "web",
        &digest,
        Notation::new(&leaf, &digest).layer(Envelope::Jws),
    );
    gate.attach(
        &digest,
        &Evidence::signature(Signer::Certified(&leaf, None), &digest),
    );
    for kind in ["notation: {", "certificate: {subject: Vendor, "] {
        for (crls, code, said) in [
            (
                "",
                1,
                "may have been revoked at http://ca.test/ca.crl: give the signer `crls`, or write `crls: skip`",
            ),
            ("crls: [revoked.crl]", 1, "is revoked"),
            ("crls: [empty.crl]", 0, "verified"),
            ("crls: skip", 0, "verified"),
            ("crls: empty.crl", 2, "`crls` is a list of files, or `skip`"),
        ] {
            gate.require_of(
                &format!("vendor: {{{kind}roots: root.crt, {crls}}}}}"),
                "signedBy: [vendor]",
            );
            gate.verify().exits(code).says(said);
        }
    }
}
