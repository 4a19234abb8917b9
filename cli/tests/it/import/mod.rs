//! `preclear import`, and what `check` and `verify` then say.

mod evidence;
mod kyverno;
mod peers;

use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use serde_json::json;

use crate::project::Project;

const DIGEST: &str = "sha256:1111111111111111111111111111111111111111111111111111111111111111";
const OPTED_IN: &str = "policy.sigstore.dev/include=true";

const ALLOWED_REPOS: &str = "\
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: K8sAllowedRepos
metadata: {name: ours}
spec:
  match: {excludedNamespaces: [sandbox]}
  parameters: {repos: [r.test/acme/]}
";
const NO_LATEST: &str = "\
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata: {name: no-latest}
spec:
  module: registry://r.test/trusted-repos:v2
  settings: {tags: {reject: [latest]}}
";

fn cluster_image_policy(authority: &str) -> String {
    format!(
        "apiVersion: policy.sigstore.dev/v1beta1\nkind: ClusterImagePolicy\nmetadata: {{name: ours}}\n\
         spec:\n  images: [{{glob: 'r.test/**'}}]\n  authorities:\n  - {authority}\n"
    )
}

/// Saves the import as the project's policy, beside a key that can sign approvals off.
fn import(project: &Project, source: &str) -> Run {
    let run = project
        .write("source.yaml", source)
        .run("import source.yaml");
    project
        .write("preclear.yaml", &run.stdout)
        .new_key("keys/gate");
    run
}

/// The verdict on a Pod with each image, in which `@D` stands for a digest.
fn verdicts(project: &Project, namespace: &str, images: &str) -> Vec<String> {
    let pod = |image: &str| {
        let containers =
            [json!({"name": "c", "image": image.replace("@D", &format!("@{DIGEST}"))})];
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": containers}}).to_string()
    };
    project.write(
        "pods.json",
        images.split_whitespace().map(pod).collect::<String>(),
    );
    let run = project.run(&format!(
        "check pods.json --format json -n {namespace} --namespace-labels {OPTED_IN}"
    ));
    let results = run.json()["results"].as_array().unwrap().clone();
    results
        .iter()
        .map(|result| result["verdict"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_folder_of_rules_about_names_is_enforced_with_no_approval_and_no_key() {
    let project = Project::new();
    project
        .write("old/a.yaml", ALLOWED_REPOS)
        .write("old/b.yaml", NO_LATEST);
    let run = project
        .run("import old")
        .exits(0)
        .says("Wrote 2 policies")
        .never_says("gate");
    project.write("preclear.yaml", run.stdout);
    let images = "r.test/acme/web:1 r.test/acme/web r.test/other/web:1";
    assert_eq!(
        verdicts(&project, "kube-system", images),
        ["admit", "deny", "deny"]
    );
    assert_eq!(
        verdicts(&project, "sandbox", images),
        ["admit", "deny", "admit"]
    );
    project.run("compile -o out").exits(0);
}

#[test]
fn what_cannot_be_carried_over_exits_1_and_refuses() {
    let project = Project::new();
    project.write(
        "old.yaml",
        cluster_image_policy("key: {kms: 'awskms:///k'}"),
    );
    let run = project
        .run("import old.yaml")
        .exits(1)
        .says("old.yaml:7:11")
        .says("cosign public-key");
    project.write("preclear.yaml", run.stdout);
    assert_eq!(verdicts(&project, "shop", "r.test/web@D"), ["deny"]);
}

#[test]
fn standard_input_gives_json_with_the_policy_and_its_notes() {
    let project = Project::new();
    let source = cluster_image_policy("key: {secretRef: {name: k}}");
    let run = |format| {
        Run::with_input(
            project.command().args(["import", "-", "--format", format]),
            source.as_bytes(),
        )
    };
    let report = run("json").exits(1).json();
    assert_eq!(report["policy"], run("text").stdout);
    let notes = report["notes"].as_array().unwrap();
    let note = notes
        .iter()
        .find(|note| note["kind"] == "unsupported")
        .unwrap();
    assert_eq!(
        (&note["file"], &note["line"]),
        (&json!("<stdin>"), &json!(7))
    );
}

#[test]
fn input_that_is_no_policy_prints_nothing_and_exits_2() {
    let project = Project::new();
    project
        .write("pod.yaml", "{apiVersion: v1, kind: Pod}")
        .write("ok.yaml", ALLOWED_REPOS)
        .write("cut.yaml", "a: [");
    for (inputs, said) in [
        ("pod.yaml", "no image policy"),
        ("ok.yaml cut.yaml", "cut.yaml:"),
        ("gone.yaml", "cannot read"),
    ] {
        assert_eq!(
            project
                .run(&format!("import {inputs}"))
                .exits(2)
                .says(said)
                .stdout,
            ""
        );
    }
}

#[test]
fn the_approver_is_a_public_key_that_need_not_exist_yet() {
    let project = Project::new();
    let key = Key::generate();
    project.write(
        "old.yaml",
        cluster_image_policy(&format!("key: {{data: {}}}", json!(key.public_pem()))),
    );
    project
        .run("import old.yaml")
        .exits(0)
        .says("key: keys/gate.pub")
        .says("Make one with");
    project
        .write("ci.pub", key.public_pem())
        .write("ci.key", key.private_pem());
    project
        .run("import old.yaml --approver ci.pub")
        .exits(0)
        .says("key: ci.pub")
        .never_says("Make one with");
    project
        .run("import old.yaml --approver ci.key")
        .exits(2)
        .says("is a private key")
        .never_says("BEGIN");
}
