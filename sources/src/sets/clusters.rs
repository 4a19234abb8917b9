//! The `clusters` generator.

use preclear_model::policy::Selector;
use preclear_model::target::ArgoCluster;
use serde_json::{Value, json};

use super::language::{Language, normalize};
use crate::{Code, Finding};

const IN_CLUSTER: &str = "https://kubernetes.default.svc";

pub(super) fn parameters(
    selector: &Selector,
    clusters: &[ArgoCluster],
    language: Language,
) -> Result<Vec<Value>, Finding> {
    let selects_all = selector.requirements().next().is_none();
    if clusters.is_empty() && !selects_all {
        let message = "it selects clusters by their labels, and the sources have no cluster";
        let help = "describe them in the Target, as in \
                    `argoClusters: [{name: in-cluster, labels: {env: prod}, annotations: {}}]`";
        return Err(Finding::warning(Code::ApplicationSet, message).help(help));
    }
    let mut selected = Vec::new();
    for mut cluster in clusters.iter().cloned() {
        cluster
            .labels
            .insert("argocd.argoproj.io/secret-type".into(), "cluster".into());
        if selector.selects(&cluster.labels) {
            selected.push(cluster);
        }
    }
    if selects_all && !selected.iter().any(|cluster| server(cluster) == IN_CLUSTER) {
        selected.push(ArgoCluster {
            name: "in-cluster".into(),
            ..ArgoCluster::default()
        });
    }
    let parameters = |cluster: &ArgoCluster| {
        language.shape(json!({
            "name": cluster.name,
            "nameNormalized": normalize(&cluster.name),
            "server": server(cluster),
            "project": cluster.project,
            "metadata": {"labels": cluster.labels, "annotations": cluster.annotations},
        }))
    };
    Ok(selected.iter().map(parameters).collect())
}

fn server(cluster: &ArgoCluster) -> &str {
    cluster.server.as_deref().unwrap_or(IN_CLUSTER)
}
