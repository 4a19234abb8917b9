//! The examples of findings that need a cluster.

use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::json;

use crate::common::findings::{Stage, examples};
use crate::manual::Shell;

const RESET: &str = "kubectl delete deployments,pods --all -n shop
    kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy --all";

#[test]
fn each_before_gives_its_finding_on_a_cluster_and_each_after_does_not() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.api.namespace("shop", json!({}));
    let stage = Stage::new(Shell::new().with_cluster(&cluster));
    let mut failures = String::new();
    for (code, example) in examples().iter().filter(|(_, example)| example.cluster) {
        if let Err(why) = stage.check(*code, example) {
            failures += &format!("\n== {code}: {why}");
        }
        stage.0.run(RESET).exits(0);
        cluster.api.settle();
    }
    assert!(failures.is_empty(), "{failures}");
}
