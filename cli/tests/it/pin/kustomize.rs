//! The KRM function, under real kustomize.

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, root};
use serde_json::json;

use super::{approving, deployment, images_in, pinned, real};
use crate::project::Project;

fn build(project: &Project, arguments: &str) -> Option<Run> {
    let mut kustomize = real(Set::Current, "kustomize", project)?;
    Some(Run::of(kustomize.arg("build").args(arguments.split(' '))))
}

#[test]
fn kustomize_runs_the_binary_as_a_function_with_its_settings() {
    const BUILD: &str = ". --enable-alpha-plugins --enable-exec";
    let project = approving(&["a:1"]);
    let config = std::fs::read_to_string(root().join("integrations/kustomize/pin.yaml")).unwrap();
    project.write(
        "kustomization.yaml",
        "resources: [app.yaml]\ntransformers: [pin.yaml]\n",
    );
    project
        .write("app.yaml", deployment("web", &["a:1", "b:1"]))
        .write("pin.yaml", &config);
    let Some(refused) = build(&project, BUILD) else {
        return;
    };
    refused.exits(1).says("Deployment web: cannot pin b:1");

    project.write("pin.yaml", config + "  skip: [b]\n");
    let run = build(&project, BUILD).unwrap().exits(0);
    assert_eq!(images_in(&run.stdout), [&pinned("a:1"), "b:1"]);
    project.run("pin app.yaml --skip b --policy .").exits(0);
}

#[test]
fn the_function_takes_settings_from_a_config_map_and_refuses_unknown_ones() {
    let project = approving(&["a:1"]);
    let list = |image: &str, data: serde_json::Value| {
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"image": image}]}});
        json!({"apiVersion": "config.kubernetes.io/v1", "kind": "ResourceList", "items": [pod],
            "functionConfig": {"apiVersion": "v1", "kind": "ConfigMap", "data": data}})
    };
    let old = format!("a:1@sha256:{}", "0".repeat(64));
    let run = |data| {
        Run::with_input(
            project.command().arg("krm"),
            list(&old, data).to_string().as_bytes(),
        )
    };
    for (data, expected) in [
        (json!({"update": "true"}), &pinned("a:1")),
        (json!({"update": "true", "skip": "b, a"}), &old),
        (json!({"update": "true", "namespace": "kube-system"}), &old),
    ] {
        assert_eq!(run(data.clone()).exits(0).json(), list(expected, data));
    }
    run(json!({"skips": "a"}))
        .exits(2)
        .says("did you mean `skip`?");
    run(json!({"update": "maybe"}))
        .exits(2)
        .says("true or false");
    run(json!({"policy": "gone.yaml"}))
        .exits(2)
        .says("no policy at gone.yaml");
}

#[test]
fn with_no_arguments_anything_but_a_resource_list_gets_advice() {
    let project = approving(&[]);
    project.run("").exits(2).says("is not a ResourceList");
    let manifest = deployment("web", &["a:1"]);
    Run::with_input(&mut project.command(), manifest.as_bytes())
        .exits(2)
        .says("preclear pin -");
}
