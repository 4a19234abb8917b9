//! The chart that a HelmRelease refers to.

use std::path::PathBuf;

use serde_json::Value;

use super::fields::{HELM_CHART, HELM_REPOSITORY, OCI_REPOSITORY};
use super::generator::{self, Operation};
use super::source;
use crate::Finding;
use crate::artifact::Artifact;
use crate::gitops::planner::{Planner, namespace_of};
use crate::helm::{Chart, Release, Subcharts, Values};
use crate::json::{items, text};
use crate::repository::not_rendered;
use crate::tree::from_top;

/// A release that has only its chart so far, and the values that are packed with that.
pub(super) fn of_release(
    spec: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Release, Finding> {
    match spec.get("chartRef") {
        Some(reference) if reference["kind"] == "ExternalArtifact" => {
            generated(reference, namespace, planner)
        }
        Some(reference) => referred_to(reference, namespace, planner),
        None => {
            // Flux makes the HelmChart beside its source.
            let spec = &spec["chart"]["spec"];
            helm_chart(spec, namespace_of(&spec["sourceRef"], namespace), planner)
        }
    }
}

fn referred_to(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Release, Finding> {
    match text(&reference["kind"]) {
        "HelmChart" => {
            let spec = &planner.require(reference, namespace)?["spec"];
            helm_chart(spec, namespace_of(reference, namespace), planner)
        }
        "OCIRepository" => {
            let spec = &planner.require(reference, namespace)?["spec"];
            planner.check(&OCI_REPOSITORY, spec, "OCIRepository spec.");
            Ok(Release {
                has_revision: true,
                ..release(Chart::Remote(source::in_registry(spec)), spec)
            })
        }
        kind => Err(not_rendered(format!("its chart is a {kind}"))),
    }
}

fn helm_chart(
    spec: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Release, Finding> {
    planner.check(&HELM_CHART, spec, "HelmChart spec.");
    let name = text(&spec["chart"]);
    let reference = &spec["sourceRef"];
    let files = items(&spec["valuesFiles"]).iter().map(text);
    let optional = spec["ignoreMissingValuesFiles"] == true;
    let mut release;
    if reference["kind"] == "HelmRepository" {
        let repository = &planner.require(reference, namespace)?["spec"];
        planner.check(&HELM_REPOSITORY, repository, "HelmRepository spec.");
        let chart = Chart::remote(text(&repository["url"]), name, text(&spec["version"]));
        release = self::release(chart, repository);
        release.values.extend(files.map(|path| Values::InChart {
            path: path.into(),
            optional,
        }));
    } else {
        let artifact = source::repository(reference, namespace, planner)?;
        release = self::release(Chart::Local(file(&artifact, name, planner)?), &Value::Null);
        for path in files {
            if !optional || artifact.find(&from_top(path))?.is_some() {
                release
                    .values
                    .push(Values::File(file(&artifact, path, planner)?));
            }
        }
        // Otherwise Flux packs the chart and those files again only when its version changes.
        release.takes_edits = spec["reconcileStrategy"] == "Revision";
        release.has_revision = release.takes_edits;
        release.subcharts = Subcharts::KeptOrLocked;
    }
    release.replaces_defaults = !release.values.is_empty();
    release.has_revision |= !items(&spec["valuesFiles"]).is_empty();
    Ok(release)
}

/// An artifact that is one chart, with files merged into its values or put in their place.
fn generated(
    reference: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Result<Release, Finding> {
    let operations = generator::operations(reference, namespace, planner)?;
    let namespace = namespace_of(reference, namespace);
    let sets_values = |it: &Operation<'_>| {
        from_top(&it.to).iter().count() <= 2 && from_top(&it.to).ends_with("values.yaml")
    };
    let (first, others) = match operations.split_first() {
        Some((first, others)) if others.iter().all(sets_values) => (first, others),
        _ => {
            return Err(not_rendered(
                "its ArtifactGenerator copies more than a chart and its values",
            ));
        }
    };
    let mut release = if first.source["kind"] == "GitRepository" {
        let artifact = source::repository(first.source, namespace, planner)?;
        let folder = file(&artifact, first.from.trim_end_matches("**"), planner)?;
        Release {
            subcharts: Subcharts::BuiltIfOneIsMissing,
            ..self::release(Chart::Local(folder), &Value::Null)
        }
    } else {
        referred_to(first.source, namespace, planner)?
    };
    for operation in others {
        if operation.strategy != "Merge" {
            release.values.clear();
            release.replaces_defaults = true;
        }
        let artifact = source::repository(operation.source, namespace, planner)?;
        release
            .values
            .push(Values::File(file(&artifact, &operation.from, planner)?));
    }
    Ok(release)
}

fn file(artifact: &Artifact, path: &str, planner: &Planner<'_>) -> Result<PathBuf, Finding> {
    let found = artifact.find(&from_top(path))?;
    let found = found.map_or_else(|| from_top(path), |it| planner.repository.inside(&it));
    planner.path(found)
}

/// `repository` is the `spec` of where the chart comes from.
fn release(mut chart: Chart, repository: &Value) -> Release {
    if let Chart::Remote(remote) = &mut chart {
        remote.is_insecure = repository["insecure"] == true;
    }
    Release::new(chart, "", "")
}
