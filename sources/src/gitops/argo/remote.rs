//! An Application's source that is in a chart repository or a registry.

use serde_json::Value;

use super::is_directory;
use crate::Code;
use crate::fetch::Remote;
use crate::gitops::planner::Planner;
use crate::helm::Chart;
use crate::json::{given, is_zero, text};
use crate::oci::Layer;
use crate::render::Renderer;

/// What it names, taken for a chart. A source in Git has none.
pub(super) fn chart(source: &Value) -> Option<Chart> {
    let address = text(&source["repoURL"]);
    let version = text(&source["targetRevision"]);

    if address.starts_with("oci://") {
        let (registry, name) = address
            .trim_end_matches('/')
            .rsplit_once('/')
            .unwrap_or_default();
        let is_range = version.contains(['*', '^', '~', '<', '>']) || version.ends_with(".x");
        return Some(match version {
            _ if is_range => Chart::remote(registry, name, version),
            "" | "HEAD" => Chart::tagged(address, "latest"),
            _ => Chart::tagged(address, version),
        });
    }

    let chart = given(&source["chart"])?;
    Some(if address.contains("://") {
        Chart::remote(address, chart, version)
    } else if version.starts_with("sha256:") {
        Chart::tagged(&format!("oci://{address}/{chart}"), version)
    } else {
        Chart::remote(&format!("oci://{address}"), chart, version)
    })
}

/// The same as an artifact of manifests, if that is what it is.
pub(super) fn artifact(chart: &Chart, source: &Value, planner: &Planner<'_>) -> Option<Remote> {
    let Chart::Remote(chart) = chart else {
        return None;
    };
    if !text(&source["repoURL"]).starts_with("oci://") {
        return None;
    }
    let artifact = Remote {
        layer: Some(Layer::OnlyArchive),
        ..chart.clone()
    };

    let is_all_of_it = matches!(text(&source["path"]), "" | "." | "./");
    if !is_all_of_it || is_directory(source) || !is_zero(&source["kustomize"]) {
        return Some(artifact);
    }
    if !is_zero(&source["helm"]) {
        return None;
    }

    // Only the registry can tell. helm is asked first, since a private chart needs its login.
    let Renderer {
        charts, options, ..
    } = planner.renderer;
    if charts.has_kept(&artifact)
        || charts
            .get(chart, options)
            .is_err_and(|why| why.code == Code::NotRendered)
    {
        return Some(artifact);
    }
    None
}
