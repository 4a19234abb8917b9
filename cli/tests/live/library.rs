//! The library on real API servers.

use std::collections::HashMap;

use preclear_testkit::api::{pod_spec, template_pointer, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::json;

use crate::common::library::{Started, names};

#[test]
fn the_cases_give_the_same_verdicts_on_the_oldest_kubernetes() {
    run_cases(Set::Oldest);
}

#[test]
fn the_cases_give_the_same_verdicts_on_the_current_kubernetes() {
    run_cases(Set::Current);
}

fn run_cases(set: Set) {
    let Some(cluster) = Cluster::start(set) else {
        return;
    };
    let mut namespaces =
        HashMap::from(["default", "kube-system"].map(|it| (it.to_owned(), json!(null))));
    for name in names() {
        let started = Started::new(&name);
        let project = &started.project;
        started.compile("");
        cluster.kubectl(project.root(), "apply -k out").exits(0);
        cluster.api.settle();
        let offline = project.run("test --format json").exits(0).json();
        let suite = started.suite();
        for (at, case) in suite["cases"].as_array().unwrap().iter().enumerate() {
            let (namespace, labels) = (
                case["namespace"].as_str().unwrap_or("default"),
                &case["namespaceLabels"],
            );
            let made = namespaces.entry(namespace.into()).or_insert_with(|| {
                cluster.api.namespace(namespace, labels.clone());
                labels.clone()
            });
            assert_eq!(
                made, labels,
                "give each set of labels a namespace of its own"
            );
            let spec = pod_spec(&[case["image"].as_str().unwrap()]);
            let mut object = workload(
                case["kind"].as_str().unwrap_or("Pod"),
                namespace,
                "probe",
                spec,
            );
            let pointer = format!("{}/spec/containers/0/name", template_pointer(&object));
            *object.pointer_mut(&pointer).unwrap() = "app".into();

            let answer = cluster.api.dry_run(&object);
            let warnings = answer.warnings.iter().filter(|it| it.contains("preclear-"));
            let said = String::from_iter(warnings.map(String::as_str).chain([answer.message()]));
            let verdict = if !answer.is_admitted() {
                "deny"
            } else if said.is_empty() {
                "admit"
            } else {
                "warn"
            };
            assert_eq!(verdict, case["expect"], "{name}: {case}: {said}");
            let message = offline["results"][at]["messages"][0]
                .as_str()
                .unwrap_or_default();
            assert!(said.contains(message), "{name}: {said} is not {message}");
        }
        let live = cluster.kubectl(
            project.root(),
            "get validatingadmissionpolicies,validatingadmissionpolicybindings -o json",
        );
        project.write("live.json", live.exits(0).stdout);
        project
            .run("audit live.json")
            .exits(0)
            .says("is what `compile` would write");
        cluster
            .kubectl(project.root(), "delete -k out --wait=false")
            .exits(0);
    }
}
