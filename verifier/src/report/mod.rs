//! Reads SPDX and CycloneDX SBOMs, Trivy and Grype scans and OpenVEX, however they are wrapped.

mod sbom;
mod scan;
pub(crate) mod vex;

use std::borrow::Cow;

use jiff::Timestamp;
use preclear_model::policy::{Rating, predicate};
use serde::Serialize;
use serde_json::Value;

use crate::Platform;

/// Where cosign's predicates keep a report.
const WRAPPERS: [&str; 2] = ["/Data", "/scanner/result"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Format {
    #[serde(rename = "SPDX")]
    Spdx,
    #[serde(rename = "CycloneDX")]
    CycloneDx,
    Trivy,
    Grype,
}

/// Which image a scan says that it looked at. An index has several.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scanned {
    pub(crate) platform: Option<Platform>,
    /// The digest of the image's config file.
    pub(crate) image_id: Option<String>,
}

/// An SBOM or a scan.
pub struct Document<'a> {
    pub format: Format,
    /// When it says that it was made.
    pub made: Option<&'a str>,
    pub items: Vec<Item<'a>>,
    /// Whether a package that it does not name is absent.
    pub lists_packages: bool,
    /// Whether a vulnerability that it does not name was looked for.
    pub lists_vulnerabilities: bool,
    pub(crate) scanned: Scanned,
}

/// A package, and perhaps one vulnerability of it.
#[derive(Default)]
pub struct Item<'a> {
    pub name: String,
    pub version: Option<&'a str>,
    /// Its package URL.
    pub url: Option<&'a str>,
    /// The distribution's source package, as `openssl` is of `libssl3`.
    pub source: Option<&'a str>,
    /// Whether it is a scan's finding, even one that has no ID.
    pub is_vulnerability: bool,
    /// The vulnerability's ID, and after it its aliases.
    pub ids: Vec<&'a str>,
    /// Whether the scan was told to ignore that vulnerability.
    pub is_suppressed: bool,
    /// Absent if the scan gives no severity, or one that we do not know.
    pub rating: Option<Rating>,
    /// The versions that fix it, perhaps none by name. Absent if there is no fix.
    pub fixed_in: Option<String>,
}

/// The report inside a predicate. cosign's `vuln` type keeps it in `scanner.result`, and its
/// `custom` type keeps it as text in `Data`.
pub fn unwrapped(mut predicate: Value) -> Value {
    loop {
        let inner = match &mut predicate {
            Value::String(text) => serde_json::from_str(text.trim_start_matches('\u{feff}')).ok(),
            outer => {
                let place = WRAPPERS
                    .into_iter()
                    .find(|place| outer.pointer(place).is_some());
                place
                    .and_then(|place| outer.pointer_mut(place))
                    .map(Value::take)
            }
        };
        match inner {
            Some(inner) => predicate = inner,
            None => return predicate,
        }
    }
}

/// The same for a caller that still needs the predicate. Only a report that is kept as text is copied.
pub(crate) fn inside(predicate: &Value) -> Cow<'_, Value> {
    match WRAPPERS
        .into_iter()
        .find_map(|place| predicate.pointer(place))
    {
        Some(inner) => inside(inner),
        None if predicate.is_string() => Cow::Owned(unwrapped(predicate.clone())),
        None => Cow::Borrowed(predicate),
    }
}

impl<'a> Document<'a> {
    /// It goes by the content, since people attest all of these under several types.
    pub fn read(report: &'a Value) -> Option<Self> {
        let is_trivys = !report["Results"].is_null() || report["ArtifactName"].is_string();
        match report.as_str() {
            Some(text) if text.contains("SPDXVersion:") => Some(sbom::spdx_text(text)),
            None if report["spdxVersion"].is_string() => Some(sbom::spdx(report)),
            None if report["bomFormat"] == "CycloneDX" => Some(sbom::cyclonedx(report)),
            None if is_trivys || report["SchemaVersion"] == 2 => Some(scan::trivy(report)),
            None if report["matches"].is_array() => Some(scan::grype(report)),
            _ => None,
        }
    }

    pub(crate) fn is_scan(&self) -> bool {
        matches!(self.format, Format::Trivy | Format::Grype)
    }

    /// An SBOM with no package is more likely a failed run than an empty image.
    fn sbom(format: Format, made: Option<&'a str>, items: Vec<Item<'a>>) -> Self {
        Self {
            format,
            made,
            lists_packages: !items.is_empty(),
            lists_vulnerabilities: false,
            items,
            scanned: Scanned::default(),
        }
    }
}

impl<'a> Item<'a> {
    fn new(name: &Value, version: &'a Value, url: Option<&'a str>) -> Self {
        let version = version
            .as_str()
            .filter(|version| !["", "UNKNOWN", "NOASSERTION"].contains(version));
        Self {
            name: name.as_str().unwrap_or_default().into(),
            version,
            url,
            ..Self::default()
        }
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The predicate type under which `cosign attest` would file this, if it is a report at all.
pub(crate) fn predicate_type(report: &Value) -> Option<&'static str> {
    if vex::is_vex(report) {
        return Some(predicate::OPENVEX);
    }
    Some(match Document::read(report)?.format {
        Format::Spdx => predicate::SPDX,
        Format::CycloneDx => predicate::CYCLONEDX,
        Format::Trivy | Format::Grype => predicate::VULN,
    })
}

/// Go writes a time that was never set as the year 1.
pub(crate) fn time(text: &str) -> Option<Timestamp> {
    text.parse()
        .ok()
        .filter(|time| *time > Timestamp::UNIX_EPOCH)
}
