//! Images in places that are not a Pod's containers.

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::Format;
use preclear_testkit::registry::Registry;
use serde_json::json;

use crate::approved::{Approved, NO_IMAGES, OURS, at, digest};

const SOLVER: &str = "r.test/solver:v1";
const HELM_RELEASE: &str = "apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\n\
    metadata: {name: web}\nspec: {values: {image: {repository: r.test/web, tag: v1}}}\n";

/// An approved operator with an image in an argument, and a custom resource with a split one.
fn project(image_paths: &str) -> Approved {
    let operator = at("r.test/operator:v1", 0);
    let approved = [operator.clone(), at(SOLVER, 1), at("r.test/driver:v1", 2)];
    let project = Approved::new(&format!("{OURS}imagePaths: [{image_paths}]"), &approved);
    let mut spec = pod_spec(&[&operator]);
    spec["containers"][0]["args"] = json!([format!("--acme-http01-solver-image={SOLVER}")]);
    project.write(
        "k8s/operator.json",
        workload("Deployment", "shop", "operator", spec).to_string(),
    );
    project.write(
        "k8s/gpu.yaml",
        "apiVersion: nvidia.com/v1\nkind: ClusterPolicy\nmetadata: {name: gpu}\n\
         spec: {driver: {repository: r.test, image: driver, version: v1}}\n",
    );
    project
}

/// The entries that a run's warnings tell the user to paste.
fn entries(output: &str) -> Vec<String> {
    output
        .lines()
        .filter_map(|line| Some(line[line.find("{kind: ")?..].to_owned()))
        .collect()
}

#[test]
fn a_hidden_image_is_a_warning_until_its_entry_is_pasted_and_then_it_is_pinned_and_checked() {
    let undeclared = project("");
    undeclared.run("pin k8s/operator.json --write").exits(0);
    let run = undeclared
        .run("check k8s")
        .exits(0)
        .says("\"r.test/driver:v1\"");
    undeclared
        .run("check k8s --format sarif")
        .exits(0)
        .says("\"hidden-image\"");
    undeclared.run("pin k8s/gpu.yaml --check").exits(0);

    // The solver's place is a known one, which needs no entry.
    let [driver] = entries(&run.all()).try_into().unwrap();
    let declared = project(&driver);
    declared
        .run("check k8s")
        .exits(1)
        .says("r.test/driver:v1 has no digest")
        .never_says("imagePaths");
    declared
        .run("pin k8s --write")
        .exits(0)
        .says("Pinned 1 image");
    assert!(declared.read("k8s/operator.json").contains(&at(SOLVER, 1)));
    assert!(
        !declared.read("k8s/gpu.yaml").contains("sha256"),
        "a joined image is not pinned"
    );

    let pinnable = project(&driver.replacen('{', "{pin: true, ", 1));
    pinnable
        .run("pin k8s --write")
        .exits(0)
        .says("Pinned 2 images");
    pinnable.run("check k8s").exits(0).never_says("warning:");
}

#[test]
fn an_entry_with_ignore_silences_its_warning() {
    let loud = project("");
    loud.write("k8s/release.yaml", HELM_RELEASE);
    let run = loud
        .run("check k8s")
        .exits(1)
        .says("HelmRelease web was not rendered");
    let ignoring = entries(&run.all())
        .into_iter()
        .map(|entry| match entry.contains("ignore") {
            true => entry,
            false => entry.replacen('{', "{ignore: true, ", 1),
        });
    let quiet = project(&ignoring.into_iter().collect::<Vec<_>>().join(", "));
    quiet.write("k8s/release.yaml", HELM_RELEASE);
    quiet.run("pin k8s --write").exits(0);
    quiet.run("check k8s").exits(0).never_says("warning:");
}

#[test]
fn prune_keeps_what_an_operators_known_place_uses() {
    let run = project("")
        .run("prune k8s/operator.json --keep 0 --dry-run")
        .exits(0);
    run.says("r.test/driver").never_says("r.test/solver");
}

#[test]
fn the_blank_image_of_an_openshift_trigger_passes_with_an_exception_for_templates() {
    let project = Approved::new(OURS, &[at(SOLVER, 1)]);
    project.write(
        "web.json",
        workload("Deployment", "shop", "web", pod_spec(&[" "])).to_string(),
    );
    project.run("check web.json").exits(1).says("1 denied");

    project.spec(&format!(
        "{OURS}exceptions: [{{images: [' '], templatesOnly: true, reason: r}}]"
    ));
    project
        .run("check web.json")
        .exits(1)
        .says("1 admitted,")
        .says("is filled in at run time");
    let accept = "accept: [{code: image-unchecked, in: Deployment shop/web, reason: r}]";
    let target = crate::common::repo::target(
        "prod",
        &format!("sources: [web.json], output: out, {accept}"),
    );
    project.write(
        "preclear.yaml",
        project.read("preclear.yaml") + "\n" + &target,
    );
    for command in ["check web.json", "pin web.json --check", "approve web.json"] {
        project.run(command).exits(0);
    }
}

#[test]
fn approve_and_verify_warn_of_what_is_hidden_and_do_not_fail_on_it() {
    let project = project("");
    project.write("k8s/release.yaml", HELM_RELEASE);
    project.set(
        "rules: [{name: ours, images: ['r.test/**'], admit: pinned}]",
        NO_IMAGES,
    );
    let registry = Registry::start();
    registry.push_image("solver", "v1");
    for command in ["approve --signing-key gate.key", "verify"] {
        let run = project.run(&format!(
            "{command} k8s --mirror=r.test={}",
            registry.host()
        ));
        let run = run
            .exits(0)
            .says(SOLVER)
            .says("r.test/driver:v1")
            .says("was not rendered");
        assert_eq!(entries(&run.all()).len(), 2);
    }
}

#[test]
fn sync_approves_and_pins_a_known_place_with_no_entry_and_warns_of_the_rest() {
    let project = project("");
    let registry = Registry::start();
    let publish = |name| registry.push_signed(name, "v1", &project.gate, Format::Bundle);
    let solver = format!("{SOLVER}@{}", publish("solver"));
    let operator = project.read("k8s/operator.json");
    project.write(
        "k8s/operator.json",
        operator.replace(digest(0).as_str(), publish("operator").as_str()),
    );
    project.remove_folder("approvals");
    let target = "---\napiVersion: preclear.dev/v1\nkind: Target\nmetadata: {name: prod}\n\
        spec: {sources: [k8s], output: out}\n";
    project.write("preclear.yaml", project.read("preclear.yaml") + target);

    let run = project.run(&format!(
        "sync --signing-key gate.key --mirror=r.test={}",
        registry.host()
    ));
    let run = run.exits(0).says("r.test/driver:v1");
    assert_eq!(entries(&run.all()).len(), 1, "{}", run.all());
    assert!(project.read("k8s/operator.json").contains(&solver));
    for (image, code) in [(solver.as_str(), 0), (SOLVER, 1)] {
        project.write(
            "pod.json",
            workload("Pod", "shop", "solver", pod_spec(&[image])).to_string(),
        );
        project.run("check pod.json").exits(code);
    }
}
