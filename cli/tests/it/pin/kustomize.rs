//! The component and the KRM function, under real kustomize.

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, root};
use serde_json::json;

use super::{APPROVE_ALL, deployment, images_in, locked, locked_under, pinned, real};
use crate::project::Project;

fn build(project: &Project, arguments: &str) -> Option<Run> {
    let mut kustomize = real(Set::Current, "kustomize", project)?;
    Some(Run::of(kustomize.arg("build").args(arguments.split(' '))))
}

fn with_component(project: &Project, manifests: &str) {
    project.write("base/all.yaml", manifests);
    project.write("base/kustomization.yaml", "resources: [all.yaml]\n");
    project.write(
        "kustomization.yaml",
        "resources: [base]\ncomponents: [pins]\n",
    );
    project.run("pin base --kustomize pins").exits(0);
}

#[test]
fn the_component_gives_each_workload_the_digest_of_its_own_tag() {
    let declared = "imagePaths: [{kind: ConfigMap, path: data.*, regex: 'image=(a:.)'}]";
    let project = locked_under(
        &format!("{APPROVE_ALL}\n{declared}"),
        &["a:1", "a:2", "a:3"],
    );
    let rollout = deployment("web", &["a:3"]).replace("apps/v1", "argoproj.io/v1alpha1");
    let manifests = [
        deployment("web", &["a:1", "a:2"]),
        deployment("shop/web", &["a:2"]),
        deployment("web.v2", &["a:3"]),
        deployment("web-v2", &["a:1"]),
        rollout.replace("Deployment", "Rollout"),
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata:\n  a.ini: |\n    image=a:1\n    image=a:2\n".into(),
    ]
    .join("---\n");
    with_component(&project, &manifests);
    assert_eq!(project.read("base/all.yaml"), manifests);
    assert_eq!(
        project
            .read("pins/kustomization.yaml")
            .matches("- target:")
            .count(),
        6
    );

    let Some(patched) = build(&project, ".") else {
        return;
    };
    project.run("pin base --write").exits(0);
    assert_eq!(
        patched.exits(0).stdout,
        build(&project, "base").unwrap().exits(0).stdout
    );
}

#[test]
fn the_component_works_under_an_overlays_namespace_and_prefix() {
    let project = locked(&["a:1"]);
    with_component(&project, &deployment("web", &["a:1"]));
    project.write(
        "base/kustomization.yaml",
        "resources: [all.yaml]\nnamespace: shop\nnamePrefix: x-\n",
    );
    let Some(run) = build(&project, ".") else {
        return;
    };
    assert_eq!(images_in(&run.exits(0).stdout), [pinned("a:1")]);
}

/// Kustomize also matches a patch against the name that an object had at first.
#[test]
fn a_base_beside_its_own_renamed_copy_stops_the_build_and_is_not_mispinned() {
    let project = locked(&["a:1", "a:2"]);
    with_component(&project, &deployment("web", &["a:1"]));
    let canary = "resources: [../base]\nnameSuffix: -canary\nimages: [{name: a, newTag: '2'}]\n";
    project.write("canary/kustomization.yaml", canary);
    project.write(
        "both/kustomization.yaml",
        "resources: [../base, ../canary]\n",
    );
    project.write(
        "kustomization.yaml",
        "resources: [both]\ncomponents: [pins]\n",
    );
    let Some(both) = build(&project, "both") else {
        return;
    };
    project
        .write("both.yaml", both.exits(0).stdout)
        .run("pin both.yaml --kustomize pins")
        .exits(0);
    build(&project, ".").unwrap().exits(1).says("test failed");
}

#[test]
fn an_outdated_component_fails_check_and_stops_the_build() {
    let project = locked(&["a:1", "a:2"]);
    with_component(&project, &deployment("web", &["a:1"]));
    project.run("pin base --kustomize pins --check").exits(0);
    project.write("base/all.yaml", deployment("web", &["a:2"]));
    project
        .run("pin base --kustomize pins --check")
        .exits(1)
        .says("pins is out of date");
    let Some(run) = build(&project, ".") else {
        return;
    };
    run.exits(1)
        .says("testing value /spec/template/spec/containers/0/image failed");
}

#[test]
fn a_component_with_nothing_to_pin_still_builds() {
    let project = locked(&[]);
    with_component(&project, &deployment("web", &[&pinned("a:1")]));
    let Some(run) = build(&project, ".") else {
        return;
    };
    assert_eq!(images_in(&run.exits(0).stdout), [pinned("a:1")]);
}

#[test]
fn a_component_overwrites_no_kustomization_and_patches_no_object_twice() {
    let project = locked(&["a:1"]);
    with_component(&project, &deployment("web", &["a:1"]));
    project
        .run("pin base --kustomize base")
        .exits(2)
        .says("was not written by Preclear");
    assert_eq!(
        project.read("base/kustomization.yaml"),
        "resources: [all.yaml]\n"
    );
    project.write("base/again.yaml", deployment("web", &["a:1"]));
    project
        .run("pin base --kustomize pins")
        .exits(2)
        .says("a patch would hit both");
}

#[test]
fn kustomize_runs_the_binary_as_a_function_with_its_settings() {
    const BUILD: &str = ". --enable-alpha-plugins --enable-exec";
    let project = locked(&["a:1"]);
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
    let project = locked(&["a:1"]);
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
    let project = locked(&[]);
    project.run("").exits(2).says("Usage:");
    let manifest = deployment("web", &["a:1"]);
    Run::with_input(&mut project.command(), manifest.as_bytes())
        .exits(2)
        .says("preclear pin -");
}
