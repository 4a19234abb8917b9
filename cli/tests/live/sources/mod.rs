//! What `sync` renders and where it pins, judged by the real helm, kustomize and API server.

mod estate;
mod kinds;
mod shapes;

use preclear_testkit::api::template_pointer;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use crate::common::site::Site;
use crate::project::documents;

/// The Pod of each workload in some YAML.
fn pods(text: &str) -> Vec<Value> {
    let is_workload = |object: &Value| {
        ["Deployment", "Job"]
            .iter()
            .any(|kind| object["kind"] == *kind)
    };
    let pod = |workload: Value| {
        let spec = &workload.pointer(template_pointer(&workload)).unwrap()["spec"];
        let metadata = json!({"name": workload["metadata"]["name"], "namespace": "default"});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    };
    documents(text)
        .into_iter()
        .filter(is_workload)
        .map(pod)
        .collect()
}

fn deployment(name: &str, image: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: main
          image: \"{image}\"
"
    )
}

/// One API server for both, since starting it takes longer than either.
#[test]
fn what_sync_wrote_makes_pods_that_the_api_server_admits() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    shapes::plain_helm_gives_admitted_pods_for_each_shape_of_chart(&cluster);
    estate::every_pod_is_admitted_or_was_named_in_a_warning(&cluster);
}
