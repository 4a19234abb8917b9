//! `minAge`: a cooldown on a clock that the signer does not set.

use jiff::SignedDuration;
use preclear_model::policy::predicate::VULN;
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::pki::in_days;
use preclear_testkit::reports::{in_vuln, trivy};
use preclear_testkit::sigstore::Instance;

use super::gate::Gate;

const COOLDOWN: &str = "signedBy: [logged], minAge: 3d";

#[test]
fn an_image_passes_once_its_signature_has_been_in_the_log_that_long_and_the_refusal_says_when() {
    let gate = Gate::new(COOLDOWN);
    let (digest, signed) = (gate.image(), in_days(-2));
    gate.attach(
        &digest,
        &Evidence::signature(gate.logged(), &digest).at(signed),
    );
    let passes = signed + SignedDuration::from_hours(72);
    gate.verify()
        .exits(1)
        .says(&format!("it will pass at {passes:.0}"));

    // The older signature is where a search that stops at the first would not look.
    let older = Evidence::signature(gate.logged(), &digest).at(in_days(-4));
    gate.registry.attach("web", &digest, &older, Format::Legacy);
    gate.verify().exits(0);
}

#[test]
fn a_time_that_is_not_trusted_refuses_and_names_promoted_from() {
    let gate = Gate::new("signedBy: [release], minAge: 3d, vulnerabilities: {deny: high}");
    let (digest, own_log) = (gate.image(), Instance::with_logs());
    let in_own_log = Signer::Witnessed(&gate.release, &own_log);
    gate.attach(
        &digest,
        &Evidence::signature(in_own_log, &digest).at(in_days(-9)),
    );
    gate.attest(
        &gate.release,
        &digest,
        VULN,
        in_vuln(&trivy("amd64", in_days(-9), &[])),
    );
    gate.verify()
        .exits(1)
        .says("`minAge` needs a trusted time")
        .says("`promotedFrom`");
    gate.require("minAge: 3d");
    gate.verify().exits(1).says("`promotedFrom`");
}

#[test]
fn only_evidence_that_counts_starts_the_clock() {
    let gate = Gate::new(&format!("{COOLDOWN}, annotations: {{env: prod}}"));
    let (other, digest) = (gate.image(), gate.image());
    let signature = |of| Evidence::signature(gate.logged(), of).at(in_days(-9));
    gate.attach(&digest, &signature(&digest));
    gate.attach(&digest, &signature(&other).annotated("env", "prod"));
    gate.attach(
        &digest,
        &signature(&digest).annotated("env", "prod").at(in_days(-1)),
    );
    gate.verify().exits(1).says("too new for `minAge`");
    gate.attach(&digest, &signature(&digest).annotated("env", "prod"));
    gate.verify().exits(0);
}

#[test]
fn scanning_again_does_not_restart_the_clock_in_any_alternative() {
    let scans = "{vulnerabilities: {signedBy: [logged], deny: high, maxAge: 2d}}";
    let gate = Gate::new(&format!(
        "minAge: 3d, anyOf: [{{signedBy: [logged]}}, {scans}]"
    ));
    let digest = gate.image();
    let scan = |days| {
        let report = in_vuln(&trivy("amd64", in_days(days), &[]));
        gate.attach(
            &digest,
            &Evidence::attestation(gate.logged(), &digest, VULN, report).at(in_days(days)),
        );
        gate.verify()
    };
    gate.attach(&digest, &Evidence::signature(gate.logged(), &digest));
    scan(-1).exits(1).says("too new for `minAge`");
    scan(-4).exits(0);
}

#[test]
fn by_its_children_an_index_is_as_new_as_the_newest() {
    let gate = Gate::new(&format!("{COOLDOWN}, evidenceFrom: platforms"));
    let (_, children) = gate.index();
    for (child, days, code, said) in [
        (0, -9, 1, "unsigned"),
        (1, -1, 1, "too new"),
        (1, -4, 0, "verified"),
    ] {
        let child = &children[child];
        gate.attach(
            child,
            &Evidence::signature(gate.logged(), child).at(in_days(days)),
        );
        gate.verify().exits(code).says(said);
    }
}
