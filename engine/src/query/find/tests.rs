//! The spellings of packages, and the reports that no tool at hand can write.

use preclear_verifier::report::{Document, unwrapped};
use serde_json::{Value, json};

use super::Question;

fn holds(report: &Value, question: &Question) -> bool {
    let report = unwrapped(report.clone());
    Document::read(&report)
        .unwrap()
        .items
        .iter()
        .any(|item| question.is_answered_by(item))
}

#[test]
fn a_package_is_found_under_each_tools_spelling_and_not_under_a_neighbours() {
    for (name, version, url, found, not_found) in [
        (
            "log4j-core",
            "2.14.1",
            "pkg:maven/org.apache/log4j-core@2.14.1",
            "org.apache:log4j-core@2.14.1",
            "log4j",
        ),
        ("org.apache:log4j-core", "2.14.1", "", "log4j-core", "core"),
        (
            "xz-utils",
            "1:5.6.1-1",
            "",
            "xz-utils@5.6.1",
            "xz-utils@5.6",
        ),
        ("xz", "5.6.10", "", "XZ@5.6.10", "xz@5.6.1"),
        (
            "libssl3",
            "3.0.2-r0",
            "pkg:apk/alpine/libssl3@3.0.2-r0?arch=x&upstream=openssl",
            "openssl@3.0.2",
            "ssl3",
        ),
        (
            "xz-libs",
            "5.6.0-2",
            "pkg:rpm/fedora/xz-libs@5.6.0-2?upstream=xz-5.6.0-2.src.rpm",
            "xz",
            "xz-5",
        ),
        (
            "typing_extensions",
            "4.0",
            "",
            "Typing-Extensions",
            "typing",
        ),
        (
            "@types/react",
            "1.0",
            "pkg:npm/%40types/react@1.0",
            "pkg:npm/%40types/react@1.0",
            "react",
        ),
        (
            "golang.org/x/net",
            "v0.1.0",
            "",
            "golang.org/x/net@0.1.0",
            "golang.org/x",
        ),
        ("unversioned", "", "", "unversioned@1", "other@1"),
    ] {
        let inner = json!({"name": name, "version": version, "purl": url});
        let sbom = json!({"bomFormat": "CycloneDX", "components": [{"name": "outer", "components": [inner]}]});
        assert!(holds(&sbom, &Question::package(found).unwrap()), "{found}");
        assert!(
            !holds(&sbom, &Question::package(not_found).unwrap()),
            "{not_found}"
        );
    }
}

#[test]
fn a_range_or_a_list_is_refused_since_it_would_match_nothing() {
    for text in [
        "", "xz@", "xz@<5.6", "xz@5.x", "xz@^5", "xz*", "xz==5", "a,b",
    ] {
        assert!(Question::package(text).is_err(), "{text}");
    }
    for text in ["", "CVE-1,CVE-2", "CVE-2024-*", "2024-3094"] {
        assert!(Question::vulnerability(text).is_err(), "{text}");
    }
}

#[test]
fn a_vulnerability_is_found_by_any_alias_in_any_wrapping_even_if_it_was_suppressed() {
    let in_trivy = json!({"VulnerabilityID": "GHSA-a", "VendorIDs": ["CVE-1"], "PkgName": "p"});
    let in_grype =
        json!({"vulnerability": {"id": "GHSA-a"}, "relatedVulnerabilities": [{"id": "CVE-1"}]});
    for scan in [
        json!({"Results": [{"Vulnerabilities": [in_trivy]}]}),
        json!({"Results": [{"ExperimentalModifiedFindings": [{"Finding": in_trivy}]}]}),
        json!({"matches": [in_grype]}),
        json!({"matches": [], "ignoredMatches": [in_grype]}),
        json!({"bomFormat": "CycloneDX", "vulnerabilities": [{"id": "GHSA-a", "references": [{"id": "CVE-1"}]}]}),
    ] {
        let in_vuln = json!({"scanner": {"result": scan}});
        for report in [
            json!({"Data": in_vuln.to_string()}),
            json!({"Data": scan}),
            in_vuln,
            scan,
        ] {
            for (id, is_there) in [("cve-1", true), ("GHSA-a", true), ("CVE-11", false)] {
                assert_eq!(
                    holds(&report, &Question::vulnerability(id).unwrap()),
                    is_there,
                    "{report}"
                );
            }
        }
    }
}

#[test]
fn only_a_report_that_lists_everything_can_show_an_absence() {
    for (report, packages, vulnerabilities) in [
        (
            json!({"spdxVersion": "SPDX-2.3", "packages": [{"name": "a"}]}),
            true,
            false,
        ),
        (json!({"spdxVersion": "SPDX-2.3"}), false, false),
        (
            json!({"bomFormat": "CycloneDX", "components": [], "vulnerabilities": []}),
            false,
            false,
        ),
        (
            json!({"SchemaVersion": 2, "Results": [{"Class": "os-pkgs"}]}),
            false,
            true,
        ),
        (
            json!({"SchemaVersion": 2, "Results": [{"Class": "secret"}]}),
            false,
            false,
        ),
        (
            json!({"matches": [], "descriptor": {"name": "grype"}}),
            false,
            true,
        ),
        (json!({"matches": []}), false, false),
    ] {
        let document = Document::read(&report).unwrap();
        assert_eq!(
            (document.lists_packages, document.lists_vulnerabilities),
            (packages, vulnerabilities),
            "{report}"
        );
    }
    for other in [
        json!({"scanner": {"result": null}}),
        json!({"Data": "{cut off"}),
        json!([]),
    ] {
        assert!(Document::read(&unwrapped(other)).is_none());
    }
}
