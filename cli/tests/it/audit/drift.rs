//! Admission policy that is not what `compile` would write.

use serde_json::{Value, json};

use super::{audit, object, pinned, project, with};
use crate::project::{MUTATE, Project, documents};

/// The objects that `compile` writes, in the order in which they are applied.
fn compiled(project: &Project, flags: &str) -> Vec<Value> {
    project.run(&format!("compile -o out {flags}")).exits(0);
    let read = |file: &str| documents(&project.read(&format!("out/{file}")));
    let files = read("kustomization.yaml")[0]["resources"].clone();
    files
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|file| read(file.as_str().unwrap()))
        .collect()
}

#[test]
fn missing_changed_and_leftover_objects_are_each_reported() {
    let project = project("", &[&pinned("web")]);
    let live = compiled(&project, "");
    let (revocations, gate) = live.split_at(2);
    let [policy, binding] = [&gate[0], &gate[1]].map(Clone::clone);
    let beside_revocations =
        |items: &[Value], flags| audit(&project, &[revocations, items].concat(), flags);
    let run = |items: &[Value]| beside_revocations(items, "");
    let foreign = json!({"apiVersion": policy["apiVersion"], "kind": policy["kind"], "metadata": {"name": "theirs"}});
    let mut stored = policy.clone();

    stored["metadata"]["labels"]["app.kubernetes.io/instance"] = "argo".into();
    run(&[stored, binding.clone(), foreign])
        .exits(0)
        .says("is what `compile` would write");

    run(std::slice::from_ref(&policy))
        .exits(1)
        .says("missing:  ValidatingAdmissionPolicyBinding preclear-test");
    let off = with(
        binding.clone(),
        "spec",
        "matchResources",
        json!({"objectSelector": {"matchLabels": {"a": "b"}}}),
    );
    run(&[policy.clone(), off])
        .exits(1)
        .says("differs in spec.matchResources");
    let behind = compiled(&super::project("", &[&pinned("cart")]), "");
    run(&behind[2..]).exits(1).says("differs in spec.variables");
    let old = with(policy.clone(), "metadata", "name", json!("preclear-old"));
    let extra = with(
        with(binding.clone(), "metadata", "name", json!("mine")),
        "metadata",
        "labels",
        json!({}),
    );
    let drift = beside_revocations(&[policy, binding, old, extra], "--format json")
        .exits(1)
        .json()["drift"]
        .clone();
    let found: Vec<_> = drift
        .as_array()
        .unwrap()
        .iter()
        .map(|it| [&it["name"], &it["state"]])
        .collect();
    assert_eq!(found, [["preclear-old", "leftover"], ["mine", "leftover"]]);
}

#[test]
fn the_exclusions_that_gke_autopilot_adds_are_reported_and_are_no_failure() {
    let project = project("", &[&pinned("web")]);
    let excluding = |namespace: &str| {
        let mut live = compiled(&project, "");
        let excluded = "/spec/matchConstraints/namespaceSelector/matchExpressions/0/values";
        live[0]
            .pointer_mut(excluded)
            .unwrap()
            .as_array_mut()
            .unwrap()
            .push(namespace.into());
        audit(&project, &live, "")
    };
    excluding("gke-managed-system")
        .exits(0)
        .says("provider: GKE Autopilot has left gke-managed-system out");
    excluding("shop")
        .exits(1)
        .says("differs in spec.matchConstraints");
}

#[test]
fn drift_goes_by_the_target_flags_and_is_checked_when_asked() {
    let (image, flags) = (pinned("web").replace('@', ":1@"), MUTATE);
    let project = project("", &[&image]);
    let live = compiled(&project, flags);
    audit(&project, &live, flags).exits(0);
    audit(&project, &live, "")
        .exits(1)
        .says("leftover: MutatingAdmissionPolicy ");
    let pod = [object("Pod", "a", &[&image])];
    audit(&project, &pod, "")
        .exits(0)
        .says("Drift was not checked");
    audit(&project, &pod, "--drift")
        .exits(1)
        .says("missing:  ValidatingAdmissionPolicy ");
}

#[test]
fn a_target_chooses_the_policies_and_the_settings() {
    let image = pinned("web").replace('@', ":1@");
    let project = project("", &[&image]);
    let mut live = compiled(&project, MUTATE);
    live.push(object("Pod", "a", &[&image]));
    project.add_policy("other", "", &[] as &[&str]);
    let spec = json!({"policies": ["test"], "sources": ["k8s"], "output": "out", "mutate": true, "kubernetes": "1.34"});
    let target = json!({"apiVersion": "preclear.dev/v1", "kind": "Target", "metadata": {"name": "prod"}, "spec": spec});
    project.write(
        "other.yaml",
        format!("{}---\n{target}\n", project.read("other.yaml")),
    );

    let run = |flags| {
        audit(
            &project,
            &live,
            &format!("-p preclear.yaml -p other.yaml {flags}"),
        )
    };
    run("--target prod")
        .exits(0)
        .says("is what `compile` would write");
    run("")
        .exits(1)
        .says("leftover: Mutating")
        .says("(policy \"other\")");
    run("--target prd").exits(2).says("did you mean `prod`?");
}
