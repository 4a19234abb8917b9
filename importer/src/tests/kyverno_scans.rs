//! Kyverno's conditions on a Trivy report, which become `vulnerabilities`.

use preclear_model::policy::{Evidence, Rating, predicate};

use super::{Import, NoteKind, imported, kyverno};

const CRITICAL: &str =
    "scanner.result.Results[].Vulnerabilities[?Severity=='CRITICAL'][] | length(@)";

fn of_type(predicate_type: &str, conditions: &[String]) -> Import {
    let attestors = r#"[{entries: [{keys: {publicKeys: "KEY_A"}}]}]"#;
    let conditions = conditions.join(", ");
    imported(&kyverno::entry(&format!(
        "{{imageReferences: ['*'], attestations: [{{type: '{predicate_type}', attestors: {attestors}, conditions: [{{all: [{conditions}]}}]}}]}}"
    )))
}

fn condition(key: &str, test: &str) -> String {
    let (operator, value) = test.split_once(' ').unwrap();
    format!("{{key: \"{{{{ {key} }}}}\", operator: {operator}, value: {value}}}")
}

fn evidence(import: &Import) -> &Evidence {
    &import.is_complete().policies[0].rules[0].evidence[0]
}

#[test]
fn each_way_to_refuse_findings_by_severity_becomes_vulnerabilities() {
    for (key, test, deny, only_fixable) in [
        (CRITICAL, "Equals 0", Rating::Critical, false),
        (CRITICAL, "LessThanOrEquals '0'", Rating::Critical, false),
        (
            "length(Results[*].Vulnerabilities[] | [?Severity=='HIGH' || Severity=='CRITICAL'])",
            "LessThan 1",
            Rating::High,
            false,
        ),
        (
            "Results[].Vulnerabilities[?Severity=='CRITICAL' && FixedVersion][] || `[]` | length(@)",
            "Equals 0",
            Rating::Critical,
            true,
        ),
        (
            "Results[].Vulnerabilities[] | length(@)",
            "Equals 0",
            Rating::Unknown,
            false,
        ),
        (
            "Results[].Vulnerabilities[].Severity",
            "AllNotIn [CRITICAL, HIGH]",
            Rating::High,
            false,
        ),
    ] {
        let import = of_type(predicate::VULN, &[condition(key, test)]);
        let wanted = evidence(&import).vulnerabilities.as_ref().unwrap();
        assert_eq!(
            (wanted.deny, wanted.only_fixable),
            (deny, only_fixable),
            "{key}"
        );
        assert_eq!(wanted.signed_by.len(), 1);
        assert!(evidence(&import).attestations.is_empty(), "{key}");
    }
}

#[test]
fn a_scans_age_and_severities_are_joined_and_any_other_condition_stays() {
    let mut conditions = vec![
        condition(CRITICAL, "Equals 0"),
        condition(&CRITICAL.replace("CRITICAL", "HIGH"), "Equals 0"),
        condition(
            "time_since('','{{metadata.scanFinishedOn}}','')",
            "LessThanOrEquals 168h",
        ),
    ];
    let import = of_type(predicate::VULN, &conditions);
    let wanted = evidence(&import).vulnerabilities.as_ref().unwrap();
    assert_eq!(
        (wanted.deny, wanted.max_age.unwrap().as_hours()),
        (Rating::High, 168)
    );
    assert!(evidence(&import).attestations.is_empty());

    conditions.push(condition("scanner.uri", "Equals trivy"));
    let import = of_type(predicate::VULN, &conditions);
    assert!(evidence(&import).vulnerabilities.is_some());
    let rest = &evidence(&import).attestations[0];
    assert!(rest.max_age.is_some() && rest.condition.as_ref().unwrap().cel.contains("scanner.uri"));
}

#[test]
fn a_count_that_vulnerabilities_cannot_say_is_reported() {
    for (predicate_type, key, test) in [
        (predicate::VULN, CRITICAL, "LessThanOrEquals 3"),
        (predicate::VULN, CRITICAL, "GreaterThan 0"),
        (
            predicate::VULN,
            "Results[].Vulnerabilities[?PkgName=='xz'][] | length(@)",
            "Equals 0",
        ),
        (
            predicate::VULN,
            "Results[].Secrets[?Severity=='HIGH'][] | length(@)",
            "Equals 0",
        ),
        ("https://other.test/scan", CRITICAL, "Equals 0"),
    ] {
        let import = of_type(predicate_type, &[condition(key, test)]);
        assert!(
            import
                .notes
                .iter()
                .any(|note| note.kind == NoteKind::Unsupported),
            "{key} {test}"
        );
    }
}
