//! Tests in which a real API server is the judge.

#![expect(
    clippy::unwrap_used,
    clippy::panic,
    reason = "a helper that fails should fail its test"
)]

mod admission;
mod adopting;
mod applying;
#[path = "../common/mod.rs"]
mod common;
mod cost;
mod crash;
mod differential;
mod examples;
mod import;
mod incident;
mod library;
mod main_job;
mod mutation;
mod outside;
mod rendering;
mod revoking;
mod sources;
mod starting;
mod sync;
mod updates;

use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::eventually;
use serde_json::Value;

use crate::common::{approved, manual, project};
use crate::project::Project;

const POLICIES: &str = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
const DELETE_ALL: &str =
    "delete validatingadmissionpolicybinding,validatingadmissionpolicy -l preclear.dev/policy";

/// Compiles with these flags, applies the result as users do, and waits until it is in force.
fn install(cluster: &Cluster, project: &Project, flags: &str) {
    project.run(&format!("compile -o out {flags}")).exits(0);
    let how = if flags.contains("--server-side") {
        "--server-side"
    } else {
        ""
    };
    cluster
        .kubectl(project.root(), &format!("apply {how} -k out"))
        .exits(0);
    cluster.api.settle();
}

/// It needs the controllers, one of which does the checking.
fn assert_no_type_warnings(cluster: &Cluster) {
    let policies = eventually("type checking", || {
        let policies = cluster.api.get(POLICIES)["items"].as_array()?.clone();
        let is_checked =
            |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        policies.iter().all(is_checked).then_some(policies)
    });
    assert!(!policies.is_empty());
    for policy in policies {
        assert_eq!(
            policy["status"]["typeChecking"],
            serde_json::json!({}),
            "{}",
            policy["metadata"]["name"]
        );
    }
}
