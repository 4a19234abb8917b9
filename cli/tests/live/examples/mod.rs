//! The README and the guides that need a cluster, run as they are printed.

mod findings;
mod operations;

use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::tools::Set;

use crate::common::examples::clone;
use crate::manual::{Page, Shell, blocks, read, section};
use crate::project::documents;

#[test]
fn a_new_user_gets_from_an_empty_folder_to_the_printed_refusal() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    let (shell, release) = (Shell::new().with_cluster(&cluster), Key::generate());
    let mut page = Page::new(&shell, ".", &section("README.md", "Your own images"));
    let section = &section("README.md", "Your own images");
    page.step("init").exits(0);
    assert!(
        shell
            .project
            .read("preclear.yaml")
            .contains(&blocks(section, "yaml")[0])
    );

    shell
        .project
        .write("keys/release.pub", release.public_pem());
    shell
        .registry
        .push_signed("web", "v1", &release, Format::Bundle);
    let web = |tag: &str| {
        let mut spec = pod_spec(&[format!("registry.example.com/web:{tag}")]);
        spec["containers"][0]["name"] = "web".into();
        workload("Deployment", "default", "web", spec)
    };
    shell
        .project
        .write("manifests/web.json", web("v1").to_string());
    page.step("sync").exits(0).says("1 admitted");
    page.step("apply")
        .exits(0)
        .says("is in force")
        .says("deployment.apps/web created");
    let refusal = section
        .lines()
        .find(|line| line.starts_with("container "))
        .unwrap();
    cluster.api.dry_run(&web("v2")).refused(refusal);
}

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
