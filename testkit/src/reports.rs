//! Scans and VEX documents in the forms that Trivy, Grype and OpenVEX give them.

use jiff::Timestamp;
use preclear_model::image::Digest;
use serde_json::{Value, json};

/// The package of every finding.
pub const PACKAGE: &str = "pkg:apk/alpine/libssl3@3.0.1-r0?arch=x86_64";

/// An ID, a severity in lower case, and the version that fixes it or else an empty text.
pub type Found<'a> = (&'a str, &'a str, &'a str);

/// `trivy image --format json`, for linux on this architecture.
pub fn trivy(architecture: &str, made: Timestamp, findings: &[Found<'_>]) -> Value {
    let finding = |(id, severity, fixed): &Found<'_>| {
        let mut finding = json!({
            "VulnerabilityID": id,
            "PkgName": "libssl3",
            "PkgIdentifier": {"PURL": PACKAGE},
            "InstalledVersion": "3.0.1-r0",
            "Status": "affected",
            "Severity": severity.to_uppercase(),
        });
        if !fixed.is_empty() {
            finding["FixedVersion"] = (*fixed).into();
            finding["Status"] = "fixed".into();
        }
        finding
    };
    let mut result = json!({"Target": "web (alpine 3.20)", "Class": "os-pkgs", "Type": "alpine"});
    if !findings.is_empty() {
        result["Vulnerabilities"] = findings.iter().map(finding).collect();
    }
    json!({
        "SchemaVersion": 2,
        "CreatedAt": made,
        "ArtifactName": "web",
        "ArtifactType": "container_image",
        "Metadata": {"ImageID": Digest::of(architecture), "ImageConfig": {"os": "linux", "architecture": architecture}},
        "Results": [result],
    })
}

/// `grype -o json`. See `grype/presenter/models` in anchore/grype.
pub fn grype(architecture: &str, made: Timestamp, findings: &[Found<'_>]) -> Value {
    let finding = |(id, severity, fixed): &Found<'_>| {
        let fix = match *fixed {
            "" => json!({"versions": [], "state": "not-fixed"}),
            version => json!({"versions": [version], "state": "fixed"}),
        };
        let severity = severity[..1].to_uppercase() + &severity[1..];
        json!({
            "vulnerability": {"id": id, "dataSource": "", "severity": severity, "urls": [], "cvss": [], "fix": fix, "advisories": []},
            "relatedVulnerabilities": [],
            "matchDetails": [],
            "artifact": {"name": "libssl3", "version": "3.0.1-r0", "type": "apk", "purl": PACKAGE},
        })
    };
    let target = json!({"userInput": "web", "imageID": Digest::of(architecture), "os": "linux", "architecture": architecture});
    json!({
        "matches": findings.iter().map(finding).collect::<Vec<_>>(),
        "source": {"type": "image", "target": target},
        "distro": {"name": "alpine", "version": "3.20", "idLike": []},
        "descriptor": {"name": "grype", "version": "0.100.0", "timestamp": made},
    })
}

/// The predicate of `cosign attest --type vuln`.
pub fn in_vuln(report: &Value) -> Value {
    json!({"scanner": {"result": report}, "metadata": {"scanFinishedOn": "0001-01-01T00:00:00Z"}})
}

/// The predicate of `cosign attest --type custom`.
pub fn in_custom(report: &Value) -> Value {
    json!({"Data": report.to_string(), "Timestamp": Timestamp::now()})
}

/// OpenVEX 0.2 with one statement. See `openvex_json_schema.json` in openvex/spec.
pub fn openvex(id: &str, status: &str, product: &Value, made: Timestamp) -> Value {
    let mut statement =
        json!({"vulnerability": {"name": id}, "products": [product], "status": status});
    match status {
        "not_affected" => statement["justification"] = "vulnerable_code_not_in_execute_path".into(),
        "affected" => statement["action_statement"] = "Upgrade it.".into(),
        _ => {}
    }
    json!({
        "@context": "https://openvex.dev/ns/v0.2.0",
        "@id": "https://vex.test/1",
        "author": "security",
        "timestamp": made,
        "version": 1,
        "statements": [statement],
    })
}
