//! SPDX and CycloneDX.

use serde_json::Value;

use super::{Document, Format, Item, each};

pub(super) fn spdx(report: &Value) -> Document<'_> {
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
        Format::Spdx,
        report["creationInfo"]["created"].as_str(),
        items.collect(),
    )
}

/// SPDX's tag-value form.
pub(super) fn spdx_text(text: &str) -> Document<'_> {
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
    Document::sbom(Format::Spdx, made, items)
}

pub(super) fn cyclonedx(report: &Value) -> Document<'_> {
    let main = &report["metadata"]["component"];
    let mut pending: Vec<_> = each(&report["components"])
        .chain(each(&main["components"]))
        .collect();
    let mut items = Vec::new();
    while let Some(component) = pending.pop() {
        pending.extend(each(&component["components"]));
        if component["type"] != "file" {
            items.push(cyclonedx_item(component));
        }
    }
    let mut document = Document::sbom(
        Format::CycloneDx,
        report["metadata"]["timestamp"].as_str(),
        items,
    );
    if main["purl"].is_string() {
        document.items.push(cyclonedx_item(main));
    }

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
