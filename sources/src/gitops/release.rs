//! What a Flux HelmRelease installs.

use preclear_model::image::Digest;
use serde_json::{Value, json};

use super::flux;
use super::planner::{Planner, is_encrypted, not_rendered};
use crate::helm::{Chart, Parameter, Release, Values, parse_values};
use crate::json::{items, scalars, strings, text};
use crate::recipe::Recipe;
use crate::{Code, Finding};

pub(super) fn helm_release(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Recipe, Finding> {
    let spec = &object["spec"];
    let target = spec["targetNamespace"].as_str();
    planner.unit.namespace = target.unwrap_or(namespace).into();
    let name = text(&object["metadata"]["name"]);
    let name = match (spec["releaseName"].as_str(), target) {
        (Some(release), _) => release.into(),
        (None, Some(target)) => format!("{target}-{name}"),
        (None, None) => name.into(),
    };

    let reference = &spec["chartRef"];
    let chart_namespace = reference["namespace"].as_str().unwrap_or(namespace);
    let (chart, files) = match text(&reference["kind"]) {
        "" => chart(&spec["chart"]["spec"], namespace, planner)?,
        "HelmChart" => {
            let spec = &planner.require(reference, namespace)?["spec"];
            chart(spec, chart_namespace, planner)?
        }
        "OCIRepository" => (artifact(planner.require(reference, namespace)?), Vec::new()),
        kind => return Err(not_rendered(format!("its chart is a {kind}"))),
    };
    let kustomizations = items(&spec["postRenderers"])
        .iter()
        .filter_map(|each| each.get("kustomize"));
    let mut release = Release {
        replaces_defaults: !files.is_empty(),
        values: files,
        kubernetes: planner.selection.kubernetes.clone(),
        runs_tests: spec["test"]["enable"] == true,
        post_renderers: kustomizations.cloned().collect(),
        ..Release::new(chart, &shortened(name), &planner.unit.namespace)
    };
    values(spec, namespace, &mut release, planner);
    Ok(Recipe::Chart(Box::new(release)))
}

/// The chart of a HelmChart's `spec`, and its `valuesFiles`.
fn chart(
    spec: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<(Chart, Vec<Values>), Finding> {
    let name = text(&spec["chart"]);
    let files = items(&spec["valuesFiles"]).iter().map(text);
    let optional = spec["ignoreMissingValuesFiles"] == true;
    if spec["sourceRef"]["kind"] == "HelmRepository" {
        let address = text(&planner.require(&spec["sourceRef"], namespace)?["spec"]["url"]);
        let files = files.map(|path| Values::InChart {
            path: path.into(),
            optional,
        });
        return Ok((
            Chart::remote(address, name, text(&spec["version"])),
            files.collect(),
        ));
    }
    flux::require_checkout(&spec["sourceRef"], namespace, planner)?;
    let files = files.map(|path| planner.path(path).map(Values::File));
    let files = files
        .filter(|file| file.is_ok() || !optional)
        .collect::<Result<_, _>>()?;
    Ok((Chart::Local(planner.path(name)?), files))
}

/// The chart of an OCIRepository.
fn artifact(repository: &Value) -> Chart {
    let url = text(&repository["spec"]["url"]).trim_end_matches('/');
    let (address, name) = url.rsplit_once('/').unwrap_or_default();
    let reference = &repository["spec"]["ref"];
    let version = text(reference.get("semver").unwrap_or(&reference["tag"]));
    match reference["digest"].as_str() {
        Some(digest) => Chart::remote(address, &format!("{name}@{digest}"), ""),
        None => Chart::remote(address, name, version),
    }
}

/// `valuesFrom` in order, then `values`, then each value that has a `targetPath`.
fn values(spec: &Value, namespace: &str, release: &mut Release, planner: &mut Planner<'_>) {
    let mut targeted = Vec::new();
    for reference in items(&spec["valuesFrom"]) {
        let key = reference["valuesKey"].as_str().unwrap_or("values.yaml");
        let Some(value) = planner.data(reference, namespace).remove(key) else {
            continue;
        };
        let is_secret = reference["kind"] == "Secret";
        if is_secret {
            release.secrets.push(value.clone());
            release
                .secrets
                .extend(parse_values(&value).iter().flat_map(scalars));
        }
        match reference["targetPath"].as_str() {
            // Other users of the machine can read a program's arguments.
            Some(path) if is_secret && !path.contains(['[', '\\']) => {
                targeted.push(Values::Inline(
                    path.rsplit('.')
                        .fold(json!(value), |inner, key| json!({key: inner})),
                ));
            }
            Some(path) if !is_secret => {
                release.parameters.push(Parameter {
                    name: path.into(),
                    value,
                    is_string: false,
                });
            }
            None if let Some(json) = parse_values(&value) => {
                release.values.push(Values::Inline(json))
            }
            _ => {
                let message = format!(
                    "the key {key:?} of {:?} was not used",
                    text(&reference["name"])
                );
                let help =
                    "it is not YAML, or it is a Secret's and its `targetPath` is not plain keys";
                planner.warn(Finding::warning(Code::EncryptedValue, message).help(help));
            }
        }
    }
    if strings(&spec["values"])
        .iter()
        .any(|value| is_encrypted(value))
    {
        let warning = Finding::warning(Code::EncryptedValue, "some of its values are encrypted");
        planner.warn(warning.help("keep what chooses an image in plain text"));
    }
    release
        .values
        .extend(spec.get("values").cloned().map(Values::Inline));
    release.values.extend(targeted);
}

/// Flux fits a name into Helm's 53 characters by ending it with a hash.
fn shortened(name: String) -> String {
    let digest = Digest::of(&name);
    match (name.get(..40), digest.sha256_hex()) {
        (Some(start), Some(hex)) if name.len() > 53 => format!("{start}-{}", &hex[..12]),
        _ => name,
    }
}
