//! What an ApplicationSet needs of the other sources: the clusters that Argo CD knows.

use preclear_model::policy::Labels;
use preclear_model::target::ArgoCluster;
use serde_json::Value;

use super::fields::APPLICATION_SET;
use crate::gitops::planner::{Planner, data};
use crate::json::{entries, items, text};
use crate::recipe::Recipe;
use crate::sets::ApplicationSet;
use crate::{Code, Finding};

pub(crate) fn application_set(
    object: &Value,
    namespace: &str,
    planner: &mut Planner<'_>,
) -> Recipe {
    let spec = &object["spec"];
    planner.check(&APPLICATION_SET, spec, "spec.");
    let mut clusters = Vec::new();
    if lists_clusters(spec) {
        // Any source that is yet to be followed may hold one more.
        planner.misses_an_object = true;
        clusters = self::clusters(planner);
    }
    Recipe::ApplicationSet(Box::new(ApplicationSet {
        name: text(&object["metadata"]["name"]).into(),
        namespace: namespace.into(),
        spec: spec.clone(),
        clusters,
    }))
}

fn lists_clusters(holder: &Value) -> bool {
    items(&holder["generators"]).iter().any(|generator| {
        entries(generator).any(|(kind, settings)| kind == "clusters" || lists_clusters(settings))
    })
}

/// Those of the Target come first, and stand for a Secret with the same name.
fn clusters(planner: &mut Planner<'_>) -> Vec<ArgoCluster> {
    let mut clusters = planner.selection.argo_clusters.clone();
    let secrets = planner.all(|resource, _| {
        let secret = match resource.kind.as_str() {
            "Secret" => &resource.json,
            "SealedSecret" => &resource.json["spec"]["template"],
            "ExternalSecret" => &resource.json["spec"]["target"]["template"],
            _ => &Value::Null,
        };
        secret["metadata"]["labels"]["argocd.argoproj.io/secret-type"] == "cluster"
    });
    for (secret, _) in secrets {
        let mut data = data(secret);
        let mut field = |name: &str| data.remove(name).flatten();
        let (Some(name), Some(server)) = (field("name"), field("server")) else {
            if planner.selection.argo_clusters.is_empty() {
                let message = format!(
                    "the cluster in the {} {} cannot be read here",
                    text(&secret["kind"]),
                    secret["metadata"]["name"]
                );
                let help = "describe it in the Target's `argoClusters`";
                planner.warn(Finding::warning(Code::ApplicationSet, message).help(help));
            }
            continue;
        };
        if !clusters.iter().any(|known| known.name == name) {
            clusters.push(ArgoCluster {
                name,
                server: Some(server),
                project: field("project").unwrap_or_default(),
                labels: texts(&secret["metadata"]["labels"]),
                annotations: texts(&secret["metadata"]["annotations"]),
            });
        }
    }
    clusters
}

fn texts(mapping: &Value) -> Labels {
    entries(mapping)
        .map(|(key, value)| (key.clone(), text(value).into()))
        .collect()
}
