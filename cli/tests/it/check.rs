//! `preclear check`: its input, its assumptions and its output. The live tests hold it to the server.

use preclear_testkit::api::{pod, pod_spec, workload};
use serde_json::json;

use crate::approved::{Approved, OURS, at};

fn deployment(namespace: &str, image: &str) -> String {
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web, namespace: {namespace}}}\nspec:
  template:\n    spec:\n      initContainers:\n      containers:\n        - name: web\n          image: {image}\n"
    )
}

fn project(more: &str) -> Approved {
    Approved::new(&format!("{OURS}{more}"), &[at("r.test/web:v1", 1)])
}

#[test]
fn json_has_one_result_for_each_workload_in_input_order() {
    let project = project("unmatched: warn");
    let service = "apiVersion: v1\nkind: Service\nmetadata: {name: s}\n".into();
    let documents = [
        deployment("a", &at("r.test/web", 1)),
        service,
        deployment("null", "r.test/web:v1"),
        deployment("c", "redis"),
    ];
    project.write("app.yaml", documents.join("---\n"));
    let result = |line, namespace, verdict, messages: &[&str]| json!({"file": "app.yaml", "line": line, "kind": "Deployment", "namespace": namespace, "name": "web", "verdict": verdict, "messages": messages});
    assert_eq!(
        project
            .run("check app.yaml -n b --format json")
            .exits(1)
            .json(),
        json!({"version": 1, "results": [
            result(1, "a", "admit", &[]),
            result(16, "b", "deny", &["container \"web\": r.test/web:v1 has no digest (rule \"ours\"). Run `preclear sync`."]),
            result(27, "c", "warn", &["container \"web\": redis matches no rule. Use another image, or add a rule or an exception."]),
        ]})
    );
}

#[test]
fn every_format_points_at_the_image() {
    let project = project("");
    project.write(
        "my app.yaml",
        deployment("a", "\"r.test/web:v1\\n::error::[x](y)\""),
    );
    project
        .run("check .")
        .exits(1)
        .says("my app.yaml:10:18")
        .says("1 denied");
    let github = project.run("check . --format github").exits(1).stdout;
    assert!(
        github.starts_with("::error file=./my app.yaml,line=10,col=18,")
            && github.lines().count() == 2,
        "{github}"
    );
    let sarif = project.run("check . --format sarif").exits(1).json();
    let result = &sarif["runs"][0]["results"][0];
    let place = json!({"artifactLocation": {"uri": "my%20app.yaml"}, "region": {"startLine": 10, "startColumn": 18}});
    assert_eq!(
        (
            &result["level"],
            &result["locations"][0]["physicalLocation"]
        ),
        (&json!("error"), &place)
    );
}

#[test]
fn every_refused_image_is_listed_though_the_message_names_five() {
    let project = project("");
    project.write(
        "pod.json",
        pod("a", &vec!["r.test/web:v1"; 100]).to_string(),
    );
    project
        .run("check pod.json")
        .exits(1)
        .says("container \"c99\"");
    project
        .run("check pod.json --format json")
        .exits(1)
        .says("And 95 more")
        .never_says("c99");
}

#[test]
fn namespace_labels_come_from_the_input_or_a_flag_and_are_otherwise_assumed() {
    let project = project("namespaces: {selector: {matchLabels: {env: prod}}}");
    project.write("app.yaml", deployment("shop", "redis"));
    project
        .run("check app.yaml")
        .exits(1)
        .says("labels of namespace \"shop\" are unknown");
    project
        .run("check app.yaml --format json")
        .exits(1)
        .says("assumed to cover it");
    project
        .run("check app.yaml --namespace-labels a=b,env=prod")
        .exits(1)
        .never_says("unknown");
    project
        .run("check app.yaml --namespace-labels env=dev")
        .exits(0);
    project.run("check app.yaml --namespace-labels=").exits(0);
    project.write(
        "ns.yaml",
        "apiVersion: v1\nkind: Namespace\nmetadata: {name: shop, labels: {env: prod}}",
    );
    project
        .run("check app.yaml ns.yaml --namespace-labels env=dev")
        .exits(1)
        .never_says("unknown");
}

#[test]
fn mutation_runs_first_but_only_on_top_level_workloads() {
    let project = project("");
    for (kind, code) in [("Deployment", 0), ("ReplicaSet", 1), ("Pod", 1)] {
        project.write(
            "app.json",
            workload(kind, "a", "w", pod_spec(&["r.test/web:v1"])).to_string(),
        );
        project.run("check app.json").exits(1).says("has no digest");
        project.run("check app.json --mutate").exits(code);
    }
}

#[test]
fn explain_names_the_rule_the_exception_and_the_record() {
    let project = project("exceptions: [{images: [redis], until: 2099-01-01, reason: Legacy.}]");
    project.write(
        "app.json",
        workload(
            "Deployment",
            "a",
            "w",
            pod_spec(&["r.test/web:v1", "redis"]),
        )
        .to_string(),
    );
    let run = project.run("check app.json --mutate --explain").exits(0);
    let run = run
        .says(&format!("{} meets rule \"ours\"", at("r.test/web:v1", 1)))
        .says("approved in approvals/test/r.test/web/");
    run.says("redis is excepted until 2099-01-01T00:00:00Z at preclear.yaml:9:17 (\"Legacy.\")");
    project
        .run("check app.json --mutate --at 2099-01-01")
        .exits(1)
        .says("Its exception has expired.");
}

#[test]
fn a_custom_resource_is_judged_by_its_pods() {
    let project = project("");
    for (image, code) in [(at("r.test/web", 1), 0), ("r.test/web:v1".into(), 1)] {
        let rollout = deployment("a", &image).replace(
            "apps/v1\nkind: Deployment",
            "argoproj.io/v1alpha1\nkind: Rollout",
        );
        project.write("app.yaml", rollout);
        let results = project
            .run("check app.yaml --mutate --format json")
            .exits(code)
            .json();
        assert_eq!(
            results["results"][0]["messages"]
                .to_string()
                .contains("has no digest"),
            code == 1
        );
    }
}

#[test]
fn an_image_in_an_argument_fails_the_check_and_is_not_part_of_the_verdict() {
    let project = project(
        "imagePaths: [{kind: Pod, path: 'spec.containers[*].args[*]', argument: --helper}]",
    );
    let mut operator = pod("a", &[at("r.test/web", 1)]);
    operator["spec"]["containers"][0]["args"] = json!(["--helper=r.test/web:v1"]);
    project.write("pod.json", operator.to_string());
    project
        .run("check pod.json")
        .exits(1)
        .says("r.test/web:v1 has no digest")
        .says("later-pod-refused")
        .says("1 admitted,");
}

#[test]
fn a_namespace_that_cannot_exist_is_an_error_not_a_verdict() {
    let project = project("");
    project.write("app.yaml", deployment("null", &at("r.test/web", 1)));
    for command in ["check", "pin", "approve", "verify"] {
        let run = project.run(&format!("{command} app.yaml -n Shop"));
        run.exits(2).says("cannot be a namespace's name");
    }
    project.run("check app.yaml -n shop").exits(0);
}

#[test]
fn input_with_no_workload_is_an_error() {
    let project = project("");
    for text in ["", "apiVersion: v1\nkind: Service\nmetadata: {name: s}"] {
        project.write("app.yaml", text);
        project
            .run("check app.yaml")
            .exits(2)
            .says("holds no workload");
    }
}

#[test]
fn a_workload_whose_images_or_type_cannot_be_found_does_not_pass_in_silence() {
    let project = crate::project::Project::new();
    project.policy("rules: [{name: all, images: ['**'], admit: pinned}]");
    let body = "metadata: {name: a}\nspec: {containers: [{name: a, image: a}]}";
    project.write(
        "app.yaml",
        format!("apiVersion: apps/v1\nkind: Deployment\n{body}"),
    );
    project
        .run("check app.yaml")
        .says("Deployment a names no image");
    project.write("app.yaml", format!("ApiVersion: v1\nKind: Pod\n{body}"));
    project
        .run("check app.yaml")
        .exits(2)
        .says("this object has no `kind`");
    project.policy("rules: [{name: all, images: ['**'], admit: pined}]");
    project
        .run("check app.yaml")
        .exits(2)
        .says("`pinned`")
        .never_says("nobody may sign approvals off");
}
