//! What an entry of a kustomization's `helmCharts` installs.

use std::path::Path;

use serde_json::Value;

use crate::Finding;
use crate::helm::{Chart, Release, Values};
use crate::json::{items, strings, text};
use crate::repository::Repository;

/// `folder` holds the kustomization, and `home` its local charts.
pub(super) fn release(
    entry: &Value,
    folder: &Path,
    home: &Path,
    namespace: &str,
    repository: &Repository,
) -> Result<Release, Finding> {
    let name = text(&entry["name"]);
    let chart = match entry["repo"].as_str() {
        Some(address) => Chart::remote(address, name, text(&entry["version"])),
        None => Chart::Local(repository.resolve(&home.join(name))?),
    };

    let file = |name: &Value| {
        repository
            .resolve(&folder.join(text(name)))
            .map(Values::File)
    };
    let mut values: Vec<_> = entry
        .get("valuesFile")
        .map(file)
        .transpose()?
        .into_iter()
        .collect();
    let inline = entry.get("valuesInline").cloned().map(Values::Inline);
    match text(&entry["valuesMerge"]) {
        "merge" => values = inline.into_iter().chain(values).collect(),
        "replace" if inline.is_some() => values = inline.into_iter().collect::<Vec<_>>(),
        _ => values.extend(inline),
    }
    for name in items(&entry["additionalValuesFiles"]) {
        values.push(file(name)?);
    }

    let release_name = entry["releaseName"].as_str().unwrap_or("release-name");
    let namespace = entry["namespace"].as_str().unwrap_or(namespace);
    Ok(Release {
        values,
        kubernetes: entry["kubeVersion"].as_str().map(Into::into),
        api_versions: strings(&entry["apiVersions"]),
        runs_tests: entry["skipTests"] != true,
        is_upgraded: false,
        ..Release::new(chart, release_name, namespace)
    })
}
