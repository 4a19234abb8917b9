//! Signatures, on images in a registry on loopback.

use std::fs;

use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::keys::Key;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, shared_data, tool};
use serde_json::{Value, json};

use super::{Refusals, cluster_policy, containers, pod, refused_by_kyverno, sample, stream};
use crate::project::Project;

/// Saves a Pod with each image, named `p0`, `p1` and so on.
pub(super) fn save_pods(project: &Project, images: &[String]) {
    let each = images.iter().enumerate().map(|(index, image)| {
        pod(
            &format!("p{index}"),
            "shop",
            json!({"containers": containers("c", &[image])}),
        )
    });
    project.write("pods.yaml", stream(&each.into_iter().collect::<Vec<_>>()));
}

/// Imports each policy alone, approves what it can of the Pods, and checks them.
pub(super) fn refused_by_preclear(project: &Project, policies: &[Value]) -> Refusals {
    let mut refusals = Refusals::new();
    project.new_key("keys/gate");
    for policy in policies {
        let name = policy["metadata"]["name"].as_str().unwrap();
        project.write(&format!("old/{name}.yaml"), stream([policy]));
        let imported = project
            .run(&format!(
                "import old/{name}.yaml --approver ../keys/gate.pub"
            ))
            .exits(0);
        project.write(&format!("{name}/preclear.yaml"), imported.stdout);
        let with_policy = format!("pods.yaml --policy {name}/preclear.yaml --format json");
        let verified = project.run(&format!("verify {with_policy}"));
        assert!(verified.code < Some(2), "{}", verified.all());

        // `verify` judges evidence, and `check` the rest: a missing approval is all that it may add.
        let failed = |image: &str| {
            let report = verified.json();
            let mut results = report["results"].as_array().unwrap().iter();
            results.any(|result| result["image"] == image && result["status"] == "refused")
        };
        let pods = crate::project::documents(&project.read("pods.yaml"));
        let checked = project.run(&format!("check {with_policy}")).json();
        for (pod, result) in pods.iter().zip(checked["results"].as_array().unwrap()) {
            let is_unapproved = result["messages"].to_string().contains("not approved");
            let image = pod["spec"]["containers"][0]["image"].as_str().unwrap();
            if result["verdict"] == "deny" && (!is_unapproved || failed(image)) {
                refusals.insert((
                    name.into(),
                    pod["metadata"]["name"].as_str().unwrap().into(),
                ));
            }
        }
    }
    refusals
}

/// Compares the two tools on these images, and returns what both refuse.
pub(super) fn compare(policies: &[Value], images: &[String]) -> Option<Refusals> {
    let kyverno = tool(Set::Current, "kyverno")?;
    let project = Project::new();
    save_pods(&project, images);
    let ours = refused_by_preclear(&project, policies);
    assert_eq!(
        ours,
        refused_by_kyverno(&kyverno, &project, &["--registry"])
    );
    Some(ours)
}

/// The numbers of the Pods that a policy refuses.
pub(super) fn numbers(refusals: &Refusals, policy: &str) -> String {
    let own = refusals.iter().filter(|(name, _)| name == policy);
    own.map(|(_, pod)| pod.trim_start_matches('p')).collect()
}

#[test]
fn signatures_get_kyverno_s_verdicts() {
    let registry = Registry::start();
    let host = registry.host();
    let keys = [Key::generate(), Key::generate()];
    let signed_by = |repository: &str, signers: &[&Key]| {
        let digest = registry.push_image(repository, "v1");
        for key in signers {
            registry.attach(
                repository,
                &digest,
                &Evidence::signature(*key, &digest),
                Format::Legacy,
            );
        }
        format!("{host}/{repository}@{digest}")
    };
    let images = [
        signed_by("web", &[]),
        signed_by("web", &[&keys[0]]),
        signed_by("web", &[&keys[1]]),
        signed_by("web", &[&keys[0], &keys[1]]),
        signed_by("db", &[]),
    ];

    let entry = |repository: &str, count: usize| {
        let entries = keys.iter().map(|key| {
            json!({"keys": {"publicKeys": key.public_pem(), "rekor": {"ignoreTlog": true}, "ctlog": {"ignoreSCT": true}}})
        });
        let attestors = json!([{"count": count, "entries": entries.collect::<Value>()}]);
        json!({"imageReferences": [format!("{host}/{repository}*")], "attestors": attestors})
    };
    let mut skipping = entry("", 2);
    skipping["skipImageReferences"] = json!([format!("{host}/db*")]);
    let mut enforcing = entry("web", 1);
    enforcing["failureAction"] = "Enforce".into();
    let mut first_decides = cluster_policy(
        "first",
        json!({"verifyImages": [enforcing, entry("db", 1)]}),
    );
    first_decides["spec"]["validationFailureAction"] = "Audit".into();

    let policies = [
        cluster_policy("both", json!({"verifyImages": [skipping]})),
        first_decides,
    ];
    let Some(refusals) = compare(&policies, &images) else {
        return;
    };
    assert_eq!(numbers(&refusals, "both"), "012");
    assert_eq!(numbers(&refusals, "first"), "04");
}

/// Their own images are in public registries, so only what they do with others can be compared.
#[test]
fn the_samples_that_verify_treat_other_images_as_kyverno_does() {
    let Some(folder) = shared_data("peer-policies/kyverno") else {
        return;
    };
    let samples = fs::read_dir(folder)
        .unwrap()
        .map(|file| sample(&file.unwrap().path()));
    let policies: Vec<_> = samples
        .filter(|policy| !policy.to_string().contains("configMap"))
        .collect();
    assert_eq!(policies.len(), 5);

    let registry = Registry::start();
    let image = format!(
        "{}/web@{}",
        registry.host(),
        registry.push_image("web", "v1")
    );
    let Some(refusals) = compare(&policies, &[image]) else {
        return;
    };
    assert_eq!(
        refusals,
        [("verify-image-ivpol".into(), "p0".into())].into()
    );
}
