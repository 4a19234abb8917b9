//! `vulnerabilities`: which findings refuse, which scan decides, and what is never clean.

use preclear_model::policy::predicate::{CUSTOM, VULN};
use preclear_testkit::evidence::{Evidence, Signer};
use preclear_testkit::pki::in_days;
use preclear_testkit::reports::{Found, grype, in_custom, in_vuln, trivy};
use preclear_testkit::sigstore::Instance;
use serde_json::{Value, json};

use super::gate::Gate;

pub(super) const CRITICAL: Found<'_> = ("CVE-2026-1", "critical", "3.0.2-r0");
pub(super) const LISTED: &str = "CVE-2026-1 (critical) in libssl3 3.0.1-r0, fixed in 3.0.2-r0";

pub(super) fn denying(fields: &str) -> String {
    format!("vulnerabilities: {{signedBy: [scanner], deny: high, {fields}}}")
}

#[test]
fn a_finding_refuses_from_the_denied_severity_up_and_is_listed_with_its_fix() {
    let gate = Gate::new("");
    for scanner in [trivy, grype] {
        let verify =
            |found: &[Found<'_>]| gate.verify_scanned(&scanner("amd64", in_days(0), found));
        let mild = [
            ("CVE-2026-2", "medium", "1"),
            ("CVE-2026-3", "unknown", "1"),
        ];
        let unfixed = ("CVE-2026-4", "high", "");
        gate.require(&denying(""));
        verify(&mild)
            .exits(0)
            .says("vulnerabilities signed by scanner");
        verify(&[mild[0], unfixed, CRITICAL])
            .exits(1)
            .says("2 findings rated high or worse")
            .says(LISTED)
            .says("CVE-2026-4 (high) in libssl3 3.0.1-r0, with no fix")
            .never_says("CVE-2026-2");
        verify(&[("CVE-2026-5", "dreadful", "1")])
            .exits(1)
            .says("(no known severity)");

        gate.require(&denying("onlyFixable: true"));
        verify(&[unfixed]).exits(0);
        verify(&[unfixed, CRITICAL])
            .exits(1)
            .says(LISTED)
            .never_says("CVE-2026-4");
    }
}

#[test]
fn only_the_scanners_scan_of_this_image_counts_and_by_default_that_is_the_rules_signer() {
    let gate = Gate::new(&denying(""));
    let clean = trivy("amd64", in_days(0), &[]);
    let (other, digest) = (gate.image(), gate.image());
    gate.attest(&gate.release, &digest, VULN, in_vuln(&clean));
    gate.attach(
        &digest,
        &Evidence::attestation(&gate.scanner, &other, VULN, in_vuln(&clean)),
    );
    gate.attest(
        &gate.scanner,
        &digest,
        CUSTOM,
        json!({"Data": "tests passed"}),
    );
    gate.verify()
        .exits(1)
        .says("no Trivy or Grype scan from \"scanner\"")
        .says("it is for another image");

    gate.require("signedBy: [release], vulnerabilities: {deny: high}");
    gate.verify().exits(1).says("it has no valid signature");
    gate.attach(&digest, &Evidence::signature(&gate.release, &digest));
    gate.verify().exits(0);
    gate.attest(
        &gate.release,
        &digest,
        CUSTOM,
        in_custom(&grype("amd64", in_days(0), &[CRITICAL])),
    );
    gate.verify().exits(1).says(LISTED);
}

#[test]
fn a_report_in_a_form_that_is_not_known_is_never_clean() {
    let gate = Gate::new(&denying(""));
    let edited = |pointer: &str, value: Value| {
        let mut report = trivy("amd64", in_days(0), &[CRITICAL]);
        *report.pointer_mut(pointer).unwrap() = value;
        report
    };
    for report in [
        Value::Null,
        json!({}),
        json!({"SchemaVersion": 2}),
        json!({"SchemaVersion": 3, "ArtifactName": "web"}),
        json!({"matches": []}),
        json!({"version": "2.1.0", "runs": []}),
        json!({"bomFormat": "CycloneDX", "vulnerabilities": []}),
        edited("/Results", json!({"os": []})),
        edited("/Results/0/Vulnerabilities", json!("none")),
        edited("/Results/0", json!({"Class": "secret"})),
    ] {
        let digest = gate.image();
        gate.scan(&digest, &trivy("amd64", in_days(-1), &[]));
        gate.verify().exits(0);
        gate.scan(&digest, &report);
        gate.verify().exits(1).says("in a form that Preclear knows");
    }
    gate.verify_scanned(&edited("/Results/0/Vulnerabilities", json!([{}])))
        .exits(1)
        .says("a finding with no ID");
}

#[test]
fn what_the_scanner_was_told_to_ignore_still_counts() {
    let gate = Gate::new(&denying(""));
    let mut report = grype("amd64", in_days(0), &[CRITICAL]);
    report["ignoredMatches"] = std::mem::replace(&mut report["matches"], json!([]));
    gate.verify_scanned(&report)
        .exits(1)
        .says(LISTED)
        .says("told to ignore it");
}

#[test]
fn an_ignore_clears_its_id_or_alias_until_it_ends() {
    let gate = Gate::new("");
    let ignore = |id: &str, days| {
        let until = in_days(days);
        gate.require(&denying(&format!(
            "ignore: [{{id: {id}, reason: Not reachable., until: '{until:.0}'}}]"
        )));
    };
    let related = |ids: &[&str]| {
        let mut report = grype("amd64", in_days(0), &[("ELSA-2026-9", "high", "2")]);
        report["matches"][0]["relatedVulnerabilities"] =
            ids.iter().map(|id| json!({"id": id})).collect();
        report
    };
    let report = trivy("amd64", in_days(0), &[CRITICAL]);
    ignore("cve-2026-1", 1);
    gate.verify_scanned(&report).exits(0);
    gate.verify_scanned(&trivy("amd64", in_days(0), &[("CVE-2026-11", "high", "")]))
        .exits(1)
        .says("CVE-2026-11");
    ignore("CVE-2026-1", -1);
    gate.verify_scanned(&report)
        .exits(1)
        .says(LISTED)
        .says("its `ignore` ended at");

    ignore("CVE-2026-1", 1);
    gate.verify_scanned(&related(&["CVE-2026-1"])).exits(0);
    let of_two = related(&["CVE-2026-1", "CVE-2026-2"]);
    gate.verify_scanned(&of_two).exits(1).says("ELSA-2026-9");
    ignore("ELSA-2026-9", 1);
    gate.verify_scanned(&of_two).exits(0);
}

#[test]
fn the_newest_scan_decides_whichever_tool_made_it() {
    let gate = Gate::new(&denying(""));
    let digest = gate.image();
    gate.scan(&digest, &trivy("amd64", in_days(-2), &[]));
    gate.scan(&digest, &trivy("amd64", in_days(-3), &[CRITICAL]));
    gate.verify().exits(0);
    gate.scan(&digest, &grype("amd64", in_days(-1), &[CRITICAL]));
    gate.verify().exits(1).says(LISTED);
    gate.scan(&digest, &trivy("amd64", in_days(0), &[]));
    gate.verify().exits(0);
}

#[test]
fn a_failing_scan_of_one_platform_stands_beside_a_newer_clean_one_of_another() {
    let by_hand = "attestations: [{type: vuln, signedBy: [scanner], timeFrom: predicate.scanner.result.CreatedAt, \
                   where: '!has(predicate.scanner.result.Results[0].Vulnerabilities)'}]";
    for (rule, reason) in [
        (denying(""), "for linux/amd64: 1 finding"),
        (by_hand.into(), "`where` is false"),
    ] {
        let gate = Gate::new(&rule);
        let (index, _) = gate.index();
        gate.scan(&index, &trivy("amd64", in_days(-2), &[CRITICAL]));
        gate.scan(&index, &trivy("arm64", in_days(-1), &[]));
        gate.verify().exits(1).says(reason);
        gate.scan(&index, &trivy("amd64", in_days(0), &[]));
        gate.verify().exits(0);
    }
}

#[test]
fn scans_on_an_index_and_on_its_children_are_weighed_together() {
    let gate = Gate::new(&denying(""));
    let (index, children) = gate.index();
    gate.scan(&children[0], &trivy("amd64", in_days(-5), &[]));
    gate.verify()
        .exits(1)
        .says("its linux/arm64 child")
        .says("has none");
    gate.scan(&children[1], &trivy("arm64", in_days(-5), &[]));
    gate.verify().exits(0);

    gate.scan(&index, &trivy("arm64", in_days(-4), &[CRITICAL]));
    gate.verify().exits(1).says(LISTED);
    gate.verify_with("--platform linux/arm64")
        .exits(1)
        .says(LISTED);
    gate.verify_with("--platform linux/amd64").exits(0);
    gate.require(&format!("evidenceFrom: platforms, {}", denying("")));
    gate.verify().exits(1).says(LISTED);

    gate.scan(&children[1], &grype("arm64", in_days(-3), &[]));
    gate.verify().exits(0);
    gate.scan(&children[0], &trivy("amd64", in_days(-2), &[CRITICAL]));
    gate.scan(&index, &trivy("arm64", in_days(-1), &[]));
    gate.verify().exits(1).says("for linux/amd64: 1 finding");
}

#[test]
fn max_age_goes_by_the_earliest_trusted_time_and_refuses_without_one() {
    let gate = Gate::new(&denying("maxAge: 7d"));
    let clean = |days| trivy("amd64", in_days(days), &[]);
    gate.verify_scanned(&clean(-6)).exits(0);
    gate.verify_scanned(&clean(-8))
        .exits(1)
        .says("older than `maxAge` allows");
    gate.verify_scanned(&clean(2))
        .exits(1)
        .says("dated in the future");
    let mut undated = grype("amd64", in_days(0), &[]);
    undated["descriptor"]["timestamp"] = "".into();
    gate.verify_scanned(&undated)
        .exits(1)
        .says("`maxAge` needs a trusted time");

    gate.require("vulnerabilities: {signedBy: [logged], deny: high, maxAge: 7d}");
    for (report, logged_days_ago, code) in [
        (&undated, 6, 0),
        (&undated, 8, 1),
        (&clean(-8), 0, 1),
        (&clean(0), 8, 1),
    ] {
        let digest = gate.image();
        let scan = Evidence::attestation(gate.logged(), &digest, VULN, in_vuln(report));
        gate.attach(&digest, &scan.at(in_days(-logged_days_ago)));
        gate.verify().exits(code).says(if code == 0 {
            "verified"
        } else {
            "older than `maxAge`"
        });
    }
}

#[test]
fn a_clean_scan_dated_in_the_future_replaces_nothing() {
    let gate = Gate::new(&denying(""));
    let digest = gate.image();
    gate.scan(&digest, &trivy("amd64", in_days(-1), &[CRITICAL]));
    gate.scan(&digest, &trivy("amd64", in_days(2), &[]));
    gate.verify().exits(1).says(LISTED);
}

#[test]
fn a_scan_that_cannot_be_verified_refuses_only_if_it_fails_and_may_be_newer() {
    let gate = Gate::new("vulnerabilities: {signedBy: [logged], deny: high}");
    let unknown_log = Instance::with_logs();
    let doubtful = Signer::Witnessed(&gate.release, &unknown_log);
    for (days, found, code) in [(-1, &[CRITICAL][..], 1), (-1, &[], 0), (-3, &[CRITICAL], 0)] {
        let digest = gate.image();
        gate.attest(
            gate.logged(),
            &digest,
            VULN,
            in_vuln(&trivy("amd64", in_days(-2), &[])),
        );
        gate.attest(
            doubtful,
            &digest,
            VULN,
            in_vuln(&trivy("amd64", in_days(days), found)),
        );
        gate.verify().exits(code).says(if code == 0 {
            "verified"
        } else {
            "may be genuine and newer"
        });
    }
}

#[test]
fn a_long_list_of_findings_is_cut_short_with_the_gravest_first() {
    let gate = Gate::new(&denying(""));
    let ids: Vec<_> = (100..300)
        .map(|number| format!("CVE-2025-{number}"))
        .collect();
    let mut found: Vec<Found<'_>> = ids.iter().map(|id| (id.as_str(), "high", "")).collect();
    found.push(CRITICAL);
    gate.verify_scanned(&trivy("amd64", in_days(0), &found))
        .exits(1)
        .says("201 findings")
        .says(LISTED)
        .says("and 151 more");
}

#[test]
fn each_slip_in_the_new_fields_is_an_error_at_its_place() {
    let gate = Gate::new("");
    for (fields, message) in [
        (
            "vulnerabilities: {deny: high}".into(),
            "`vulnerabilities` needs `signedBy`",
        ),
        ("vulnerabilities: {signedBy: [scanner]}".into(), "deny"),
        (
            "vulnerabilities: {signedBy: [scanner], deny: severe}".into(),
            "critical",
        ),
        (denying("vexSignedBy: [nobody]"), "nobody"),
        (denying("vexSignedBy: []"), "this list is empty"),
        (denying("maxAge: soon"), "is not a length of time"),
        (
            denying("ignore: [{id: 'CVE-*', reason: All.}]"),
            "no wildcard",
        ),
        (
            denying("ignore: [{id: CVE-1, reason: ' '}]"),
            "needs a reason",
        ),
        (
            denying("ignore: [{id: CVE-1, reason: No., until: March}]"),
            "is not a time",
        ),
        (
            format!("admit: pinned, {}", denying("")),
            "`vulnerabilities` has no effect",
        ),
        ("admit: any, minAge: 3d".into(), "`minAge` has no effect"),
        ("minAge: 0d".into(), "is not a length of time"),
    ] {
        gate.require(&fields);
        gate.verify().exits(2).says(message).says("preclear.yaml:");
    }
}
