//! `init --source` and `--provider`: from the library to a repository that `sync` keeps.

use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::evidence::Format;
use preclear_testkit::registry::Registry;

use super::{Started, names};
use crate::project::{Project, documents};

const SYNC: &str = "sync --signing-key keys/gate.key";
const WEB: &str = "registry.example.com/web:v1";

fn deploy(project: &Project, namespace: &str, image: &str) {
    let deployment = workload("Deployment", namespace, "web", pod_spec(&[image]));
    project.write(&format!("apps/{namespace}.json"), deployment.to_string());
}

#[test]
fn init_then_sync_approves_pins_and_compiles_a_signed_image_and_no_other() {
    let it = Started::new("key-signed --source apps");
    let registry = Registry::start();
    registry.push_image("web", "v1");
    deploy(&it.project, "shop", WEB);
    it.online(SYNC, &registry).exits(1).says("release");

    let digest = registry.push_signed("web", "v1", &it.release, Format::Bundle);
    it.online(SYNC, &registry).exits(0);
    assert!(
        it.project
            .read("apps/shop.json")
            .contains(&format!("{WEB}@{digest}"))
    );
    assert!(
        it.project
            .path("approvals/key-signed/registry.example.com/web")
            .is_dir()
    );
    assert!(
        it.project
            .path("cluster/policy/kustomization.yaml")
            .is_file()
    );

    it.project.run("sync --check").exits(0);
}

#[test]
fn every_policy_syncs_and_passes_its_cases_with_a_target_and_a_provider() {
    for name in names() {
        let it = Started::new(&format!("{name} --source apps --provider gke"));
        deploy(&it.project, "gke-managed-system", "nginx");
        it.project.run("test").exits(0);
        it.project.run("sync").exits(0);
        for policy in documents(&it.project.read("preclear.yaml")) {
            let is_target = policy["kind"] == "Target";
            assert_eq!(
                policy["spec"]["retention"]["keep"] == 3,
                !is_target,
                "{name}"
            );
        }
    }
}

#[test]
fn the_next_steps_name_sync_and_apply_only_with_a_source() {
    let with = Project::new().run("init key-signed --key --source apps");
    with.exits(0)
        .says(SYNC)
        .says("preclear apply\n")
        .never_says("preclear approve");
    let project = Project::new();
    project
        .run("init key-signed")
        .exits(0)
        .says("preclear compile")
        .never_says("sync");
    assert!(!project.read("preclear.yaml").contains("approvals"));
}

#[test]
fn a_source_is_written_as_text_and_as_seen_from_the_policy() {
    let project = Project::new();
    project.write("charts/web/Chart.yaml", "name: web");
    project
        .run("init digests-required -o policy --source charts/web/ ./*/#prod: policy")
        .exits(0);
    let target = documents(&project.read("policy/preclear.yaml")).remove(1);
    let sources = serde_json::json!([{"chart": "../charts/web"}, "../*/#prod:", "."]);
    assert_eq!(target["spec"]["sources"], sources);
    let schema = project.read("policy/preclear-target.schema.json");
    assert_eq!(schema, project.run("schema --target").stdout);
    assert_ne!(schema, project.run("schema").stdout);
}

#[test]
fn a_provider_leaves_out_its_own_namespaces_and_no_other() {
    for (provider, namespace) in [
        ("gke", "gke-managed-cim"),
        ("eks", "amazon-guardduty"),
        ("aks", "aks-istio-system"),
        ("openshift", "openshift-dns"),
    ] {
        let project = Project::new();
        project
            .run(&format!("init digests-required --provider {provider}"))
            .exits(0);
        project.write("pod.json", pod(namespace, &["nginx"]).to_string());
        project.run("check pod.json").exits(0);
        project.write(
            "pod.json",
            pod(&format!("my-{namespace}"), &["nginx"]).to_string(),
        );
        project.run("check pod.json").exits(1).says("has no digest");
    }
    Project::new()
        .run("init key-signed --provider gek")
        .exits(2)
        .says("did you mean `gke`?");
}

#[test]
fn a_policy_that_only_asks_for_digests_gets_its_pins() {
    let project = Project::new();
    project
        .run("init digests-required --key --source apps")
        .exits(0)
        .says(SYNC);
    let registry = Registry::start();
    let digest = registry.push_image("web", "v1");
    deploy(&project, "shop", WEB);
    project.run("sync --check").exits(1).says(WEB);
    project
        .run(&format!(
            "{SYNC} --mirror registry.example.com={}",
            registry.host()
        ))
        .exits(0);
    assert!(
        project
            .read("apps/shop.json")
            .contains(&format!("{WEB}@{digest}"))
    );
}

#[test]
fn promotion_from_staging_waits_out_the_day() {
    let it = Started::new("promotion-from-staging --source apps");
    let registry = Registry::start();
    registry.push_signed("web", "v1", &it.release, Format::Bundle);
    deploy(&it.project, "staging", WEB);
    it.online(SYNC, &registry).exits(0);
    deploy(&it.project, "shop", WEB);
    it.online(SYNC, &registry).exits(1).says("staging");

    it.project.write(
        "preclear.yaml",
        it.project.read("preclear.yaml").replace(", after: 24h", ""),
    );
    it.online(SYNC, &registry).exits(0);
    it.project.run("sync --check").exits(0);
}
