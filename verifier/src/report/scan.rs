//! Trivy's and Grype's JSON reports. See `pkg/types/report.go` in aquasecurity/trivy, and
//! `grype/presenter/models` in anchore/grype.

use preclear_model::policy::Rating;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Document, Format, Item, Scanned, each};
use crate::Platform;

pub(super) fn trivy(report: &Value) -> Document<'_> {
    let mut items = Vec::new();
    let mut lists_packages = false;
    for result in each(&report["Results"]) {
        for package in each(&result["Packages"]) {
            let url = package["Identifier"]["PURL"].as_str();
            items.push(Item {
                source: package["SrcName"].as_str(),
                ..Item::new(&package["Name"], &package["Version"], url)
            });
            lists_packages = true;
        }
        items.extend(each(&result["Vulnerabilities"]).map(trivy_finding));
        for entry in each(&result["ExperimentalModifiedFindings"]) {
            // Secrets, licences and settings can be suppressed too.
            if entry["Finding"]["VulnerabilityID"].is_string() {
                items.push(Item {
                    is_suppressed: true,
                    ..trivy_finding(&entry["Finding"])
                });
            }
        }
    }
    let image = &report["Metadata"];
    Document {
        format: Format::Trivy,
        made: report["CreatedAt"].as_str(),
        items,
        lists_packages,
        lists_vulnerabilities: is_trivys_form(report) && !looked_only_for_other_things(report),
        scanned: scanned(&image["ImageConfig"], &image["ImageID"]),
    }
}

fn trivy_finding(finding: &Value) -> Item<'_> {
    let ids = std::iter::once(&finding["VulnerabilityID"]).chain(each(&finding["VendorIDs"]));
    let fixed_in = finding["FixedVersion"].as_str().unwrap_or_default();
    let has_fix = !fixed_in.is_empty() || finding["Status"] == "fixed";
    let url = finding["PkgIdentifier"]["PURL"].as_str();
    Item {
        is_vulnerability: true,
        ids: ids.filter_map(Value::as_str).collect(),
        rating: finding["Severity"].as_str().and_then(Rating::named),
        fixed_in: if has_fix { Some(fixed_in.into()) } else { None },
        ..Item::new(&finding["PkgName"], &finding["InstalledVersion"], url)
    }
}

/// Trivy leaves an empty list out, so a clean image with no packages has no `Results`. Only in the
/// schema that we know does a missing list mean that nothing was found.
fn is_trivys_form(report: &Value) -> bool {
    let is_result =
        |result: &Value| result.is_object() && is_list_or_absent(&result["Vulnerabilities"]);
    let has_results = match &report["Results"] {
        Value::Array(results) => results.iter().all(is_result),
        Value::Null => report["ArtifactName"].is_string() || report["ArtifactType"].is_string(),
        _ => false,
    };
    report["SchemaVersion"] == 2 && has_results
}

/// Trivy writes the same report when it has looked only for secrets, licences or settings.
fn looked_only_for_other_things(report: &Value) -> bool {
    let is_other = |result: &Value| {
        matches!(
            result["Class"].as_str(),
            Some("secret" | "config" | "license" | "license-file")
        )
    };
    each(&report["Results"]).next().is_some() && each(&report["Results"]).all(is_other)
}

pub(super) fn grype(report: &Value) -> Document<'_> {
    let mut items: Vec<_> = each(&report["matches"]).map(grype_finding).collect();
    for finding in each(&report["ignoredMatches"]) {
        items.push(Item {
            is_suppressed: true,
            ..grype_finding(finding)
        });
    }
    let image = &report["source"]["target"];
    let platform = json!({
        "os": image["os"],
        "architecture": image["architecture"],
        "variant": image["architectureVariant"],
    });
    Document {
        format: Format::Grype,
        made: report["descriptor"]["timestamp"].as_str(),
        items,
        lists_packages: false,
        lists_vulnerabilities: is_grypes_form(report),
        scanned: scanned(&platform, &image["imageID"]),
    }
}

fn grype_finding(finding: &Value) -> Item<'_> {
    let (vulnerability, artifact) = (&finding["vulnerability"], &finding["artifact"]);
    let aliases = std::iter::once(vulnerability).chain(each(&finding["relatedVulnerabilities"]));
    let versions: Vec<_> = each(&vulnerability["fix"]["versions"])
        .filter_map(Value::as_str)
        .collect();
    let has_fix = !versions.is_empty() || vulnerability["fix"]["state"] == "fixed";
    Item {
        is_vulnerability: true,
        ids: aliases.filter_map(|alias| alias["id"].as_str()).collect(),
        rating: vulnerability["severity"].as_str().and_then(Rating::named),
        fixed_in: if has_fix {
            Some(versions.join(", "))
        } else {
            None
        },
        ..Item::new(
            &artifact["name"],
            &artifact["version"],
            artifact["purl"].as_str(),
        )
    }
}

/// Any program can write an empty list of `matches`, so that alone shows nothing.
fn is_grypes_form(report: &Value) -> bool {
    let descriptor = &report["descriptor"];
    descriptor.is_object()
        && descriptor.get("name").is_none_or(|name| name == "grype")
        && is_list_or_absent(&report["ignoredMatches"])
}

fn is_list_or_absent(value: &Value) -> bool {
    value.is_array() || value.is_null()
}

fn scanned(platform: &Value, image_id: &Value) -> Scanned {
    Scanned {
        platform: Platform::deserialize(platform)
            .ok()
            .filter(Platform::is_stated),
        image_id: image_id
            .as_str()
            .filter(|id| !id.is_empty())
            .map(String::from),
    }
}
