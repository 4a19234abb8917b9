//! Reads SPDX and CycloneDX SBOMs and Trivy and Grype scans, however they are wrapped.

use serde_json::Value;

/// An SBOM or a scan.
#[derive(Default)]
pub(super) struct Document<'a> {
    pub format: &'static str,
    /// When it says that it was made.
    pub made: Option<&'a str>,
    pub items: Vec<Item<'a>>,
    /// Whether a package that it does not name is absent.
    pub lists_packages: bool,
    /// Whether a vulnerability that it does not name was looked for.
    pub lists_vulnerabilities: bool,
}

/// A package, and perhaps one vulnerability of it.
#[derive(Default)]
pub(super) struct Item<'a> {
    pub name: String,
    pub version: Option<&'a str>,
    /// Its package URL.
    pub url: Option<&'a str>,
    /// The distribution's source package, as `openssl` is of `libssl3`.
    pub source: Option<&'a str>,
    /// The vulnerability's ID, and its aliases.
    pub ids: Vec<&'a str>,
    /// Whether the scan was told to ignore that vulnerability.
    pub is_suppressed: bool,
}

/// The report inside a predicate. cosign's `vuln` type keeps it in `scanner.result`, and its
/// `custom` type keeps it as text in `Data`.
pub(super) fn unwrapped(mut predicate: Value) -> Value {
    loop {
        let inner = match &mut predicate {
            Value::String(text) => serde_json::from_str(text.trim_start_matches('\u{feff}')).ok(),
            outer => {
                let place = ["/Data", "/scanner/result"]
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

impl<'a> Document<'a> {
    /// It goes by the content, since people attest all of these under several types.
    pub(super) fn read(report: &'a Value) -> Option<Self> {
        match report.as_str() {
            Some(text) => text.contains("SPDXVersion:").then(|| spdx_text(text)),
            None if report["spdxVersion"].is_string() => Some(spdx(report)),
            None if report["bomFormat"] == "CycloneDX" => Some(cyclonedx(report)),
            None if report["Results"].is_array() || report["SchemaVersion"] == 2 => {
                Some(trivy(report))
            }
            None => report["matches"].is_array().then(|| grype(report)),
        }
    }

    /// An SBOM with no package is more likely a failed run than an empty image.
    fn sbom(format: &'static str, made: Option<&'a str>, items: Vec<Item<'a>>) -> Self {
        Self {
            format,
            made,
            lists_packages: !items.is_empty(),
            items,
            ..Self::default()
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

fn spdx(report: &Value) -> Document<'_> {
    let items = each(&report["packages"]).map(|package| {
        let mut locators =
            each(&package["externalRefs"]).filter_map(|link| link["referenceLocator"].as_str());
        let source = package["sourceInfo"]
            .as_str()
            .and_then(|text| text.strip_prefix("built package from: "));
        Item {
            source: source.and_then(|source| source.split(' ').next()),
            ..Item::new(
                &package["name"],
                &package["versionInfo"],
                locators.find(|locator| locator.starts_with("pkg:")),
            )
        }
    });
    Document::sbom(
        "SPDX",
        report["creationInfo"]["created"].as_str(),
        items.collect(),
    )
}

/// SPDX's tag-value form.
fn spdx_text(text: &str) -> Document<'_> {
    let mut items = Vec::<Item<'_>>::new();
    let mut made = None;
    for (tag, value) in text.lines().filter_map(|line| line.split_once(':')) {
        let value = value.trim();
        match (tag, items.last_mut()) {
            ("Created", _) => made = Some(value),
            ("PackageName", _) => items.push(Item {
                name: value.into(),
                ..Item::default()
            }),
            ("PackageVersion", Some(item)) => item.version = Some(value),
            ("ExternalRef", Some(item)) => {
                item.url = item
                    .url
                    .or(value.split(' ').find(|word| word.starts_with("pkg:")))
            }
            _ => {}
        }
    }
    Document::sbom("SPDX", made, items)
}

fn cyclonedx(report: &Value) -> Document<'_> {
    let main = &report["metadata"]["component"];
    let mut pending: Vec<_> = each(&report["components"])
        .chain(each(&main["components"]))
        .collect();
    let mut items = Vec::new();
    while let Some(component) = pending.pop() {
        pending.extend(each(&component["components"]));
        items.extend((component["type"] != "file").then(|| cyclonedx_item(component)));
    }
    let mut document = Document::sbom("CycloneDX", report["metadata"]["timestamp"].as_str(), items);
    document
        .items
        .extend(main["purl"].is_string().then(|| cyclonedx_item(main)));

    // An SBOM has this list whether or not anything was scanned, so it shows no absence.
    document
        .items
        .extend(each(&report["vulnerabilities"]).map(|vulnerability| {
            let aliases = each(&vulnerability["references"]).chain([vulnerability]);
            let state = vulnerability["analysis"]["state"].as_str();
            Item {
                ids: aliases.filter_map(|alias| alias["id"].as_str()).collect(),
                is_suppressed: matches!(
                    state,
                    Some("not_affected" | "false_positive" | "resolved")
                ),
                ..Item::default()
            }
        }));
    document
}

fn cyclonedx_item(component: &Value) -> Item<'_> {
    let mut item = Item::new(
        &component["name"],
        &component["version"],
        component["purl"].as_str(),
    );
    if let Some(group) = component["group"]
        .as_str()
        .filter(|group| !group.is_empty())
    {
        item.name = format!("{group}/{}", item.name);
    }
    let source = each(&component["properties"])
        .find(|property| property["name"] == "aquasecurity:trivy:SrcName");
    Item {
        source: source.and_then(|property| property["value"].as_str()),
        ..item
    }
}

fn trivy(report: &Value) -> Document<'_> {
    let mut document = Document {
        format: "Trivy",
        made: report["CreatedAt"].as_str(),
        ..Document::default()
    };
    for result in each(&report["Results"]) {
        for package in each(&result["Packages"]) {
            let item = Item::new(
                &package["Name"],
                &package["Version"],
                package["Identifier"]["PURL"].as_str(),
            );
            document.items.push(Item {
                source: package["SrcName"].as_str(),
                ..item
            });
            document.lists_packages = true;
        }
        let reported = each(&result["Vulnerabilities"]).map(|finding| (finding, false));
        let suppressed =
            each(&result["ExperimentalModifiedFindings"]).map(|entry| (&entry["Finding"], true));
        document
            .items
            .extend(reported.chain(suppressed).map(|(finding, is_suppressed)| {
                Item {
                    ids: each(&finding["VendorIDs"])
                        .chain([&finding["VulnerabilityID"]])
                        .filter_map(Value::as_str)
                        .collect(),
                    is_suppressed,
                    ..Item::new(
                        &finding["PkgName"],
                        &finding["InstalledVersion"],
                        finding["PkgIdentifier"]["PURL"].as_str(),
                    )
                }
            }));
    }
    // Trivy writes the same report when it has looked only for secrets, licences or settings.
    let is_other = |result: &Value| {
        matches!(
            result["Class"].as_str(),
            Some("secret" | "config" | "license" | "license-file")
        )
    };
    document.lists_vulnerabilities =
        each(&report["Results"]).next().is_none() || !each(&report["Results"]).all(is_other);
    document
}

fn grype(report: &Value) -> Document<'_> {
    let reported = each(&report["matches"]).map(|finding| (finding, false));
    let suppressed = each(&report["ignoredMatches"]).map(|finding| (finding, true));
    let items = reported.chain(suppressed).map(|(finding, is_suppressed)| {
        let artifact = &finding["artifact"];
        let aliases = each(&finding["relatedVulnerabilities"]).chain([&finding["vulnerability"]]);
        Item {
            ids: aliases.filter_map(|alias| alias["id"].as_str()).collect(),
            is_suppressed,
            ..Item::new(
                &artifact["name"],
                &artifact["version"],
                artifact["purl"].as_str(),
            )
        }
    });
    Document {
        format: "Grype",
        made: report["descriptor"]["timestamp"].as_str(),
        items: items.collect(),
        lists_packages: false,
        lists_vulnerabilities: true,
    }
}
