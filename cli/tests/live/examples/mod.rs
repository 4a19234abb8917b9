//! The README and the guides that need a cluster, run as they are printed.

mod findings;
mod operations;

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;

use crate::common::examples::clone;
use crate::manual::read;
use crate::project::documents;

/// Applies what the Flux set-up names, in its order and as Flux does.
fn applies_in_the_order_that_flux_is_given(cluster: &Cluster) {
    let shell = clone().with_cluster(cluster);
    let [policy, workloads] = documents(&read("examples/gitops/flux/kustomizations.yaml"))
        .try_into()
        .unwrap();
    assert_eq!(
        workloads["spec"]["dependsOn"][0]["name"],
        policy["metadata"]["name"]
    );
    assert_eq!(workloads["spec"]["sourceRef"], policy["spec"]["sourceRef"]);
    for kustomization in [policy, workloads] {
        let path = kustomization["spec"]["path"].as_str().unwrap();
        shell
            .run(&format!(
                "kubectl apply --server-side -k examples/gitops/{path}"
            ))
            .exits(0);
        cluster.api.settle();
    }
    assert_eq!(cluster.api.list("Deployment", "shop").len(), 2);
    cluster
        .api
        .dry_run(&pod("shop", &["redis:7"]))
        .refused("has no digest");
}
