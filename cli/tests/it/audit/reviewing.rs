//! What an audit says beside refusals: coverage, exceptions, static Pods, and the auditor's report.

use serde_json::{Value, json};

use super::{audit, child, object, owners, pinned, project, with};
use crate::approved::Approved;

const EXCEPTIONS: &str = "exceptions:
  - {images: [lasting], reason: 'a | b @someone'}
  - {images: [ending], until: 2030-01-10, reason: r}
  - {images: [later], until: 2030-03-01, reason: r}
  - {images: [idle], reason: r}
  - {images: [lasting], namespaces: [other], reason: r}
";

fn in_namespace(namespace: &str, pod: Value) -> Value {
    with(pod, "metadata", "namespace", json!(namespace))
}

#[test]
fn the_namespaces_that_no_policy_covers_are_named() {
    let project = project("namespaces: {exclude: [sandbox, empty]}", &[&pinned("web")]);
    let items = [
        object("Pod", "a", &[&pinned("web")]),
        in_namespace("sandbox", object("Pod", "b", &["nginx"])),
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "empty"}}),
    ];
    audit(&project, &items, "")
        .exits(0)
        .says("No policy covers these namespaces: empty (no Pods now), sandbox (1 Pod).");
    let uncovered = &audit(&project, &items, "--format json").json()["uncovered"];
    assert_eq!(uncovered[1], json!({"namespace": "sandbox", "pods": 1}));
    audit(&project, &items[..1], "")
        .exits(0)
        .never_says("No policy covers");

    project.add_policy("second", "unmatched: allow", &[] as &[&str]);
    audit(&project, &items, "-p preclear.yaml -p second.yaml")
        .exits(0)
        .never_says("No policy covers");
}

#[test]
fn exceptions_that_end_soon_or_that_nothing_uses_are_named() {
    let project = project(EXCEPTIONS, &[]);
    let items = [object("Pod", "a", &["lasting", "ending", "later"])];
    let states = |at: &str, code| {
        let report = audit(&project, &items, &format!("--at {at} --format json"))
            .exits(code)
            .json();
        let exceptions = report["exceptions"].as_array().unwrap().iter();
        exceptions
            .map(|one| one["state"].as_str().unwrap())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        states("2029-12-01", 0),
        "active active active unused unused"
    );
    assert_eq!(
        states("2030-01-01", 0),
        "active ending active unused unused"
    );
    assert_eq!(states("2030-01-10", 1), "active ended active unused unused");
    audit(&project, &items, "--at 2030-01-01")
        .exits(0)
        .says("ending ends at 2030-01-10T00:00:00Z, and is used in shop.")
        .says("idle is used by no covered workload.")
        .never_says("later");
}

#[test]
fn a_refusal_has_the_words_of_its_own_namespace() {
    let ended = "exceptions: [{images: [nginx], namespaces: [b], until: 2020-01-01, reason: r}]";
    let pods = ["a", "b", "c"].map(|name| in_namespace(name, object("Pod", "p", &["nginx"])));
    let report = audit(&project(ended, &[]), &pods, "--format json")
        .exits(1)
        .json();
    let has_expired = |result: &Value| result["refusals"].to_string().contains("has expired");
    let results = report["results"].as_array().unwrap();
    assert_eq!(
        results.iter().map(has_expired).collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[test]
fn an_image_is_judged_anew_in_each_namespace_under_only_in() {
    let project = Approved::empty();
    project.spec("rules: [{name: ours, images: ['r.test/**'], onlyIn: [b], admit: pinned}]");
    let pods =
        ["a", "b", "c"].map(|name| in_namespace(name, object("Pod", "p", &[&pinned("web")])));
    let run = audit(&project, &pods, "--format json").exits(1);
    assert_eq!(
        owners(&run),
        ["Pod p 1 deny", "Pod p 1 admit", "Pod p 1 deny"]
    );
}

#[test]
fn an_exception_for_debug_containers_is_not_called_unused() {
    let debugging = "exceptions: [{images: [busybox], ephemeralOnly: true, reason: r}]";
    let project = project(debugging, &[&pinned("web")]);
    audit(&project, &[object("Pod", "a", &[&pinned("web")])], "")
        .exits(0)
        .never_says("unused");
    audit(&project, &[object("Pod", "a", &["busybox"])], "")
        .exits(1)
        .says("matches no rule");
}

#[test]
fn a_pod_selector_decides_which_pods_are_judged() {
    let project = project("pods: {selector: {matchLabels: {app: web}}}", &[]);
    let pod = |app| {
        with(
            object("Pod", "p", &["nginx"]),
            "metadata",
            "labels",
            json!({"app": app}),
        )
    };
    audit(&project, &[pod("web")], "")
        .exits(1)
        .says("nginx matches no rule");
    audit(&project, &[pod("db")], "")
        .exits(0)
        .says("0 covered workloads");
}

#[test]
fn a_static_pods_mirror_is_named_with_the_remedy() {
    let project = project("", &[&pinned("web")]);
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}});
    let mirror = |image: &str| {
        let annotations = json!({"kubernetes.io/config.mirror": "0f"});
        [with(
            child(&node, "Pod", "proxy-n1", &[image]),
            "metadata",
            "annotations",
            annotations,
        )]
    };
    audit(&project, &mirror("r.test/web:1"), "")
        .exits(1)
        .says("static:   Pod proxy-n1 mirrors a static Pod")
        .says("exclude the namespace");
    audit(&project, &mirror(&pinned("web")), "")
        .exits(0)
        .never_says("static");
    audit(&project, &[object("Pod", "a", &["r.test/web:1"])], "")
        .exits(1)
        .never_says("static");
}

#[test]
fn the_markdown_report_has_every_section_and_keeps_others_text_as_text() {
    let web = pinned("web");
    let project = project(EXCEPTIONS, &[&web]);
    let items = [
        object("Pod", "a", &[&web, "lasting"]),
        object("Pod", "b|\n# c", &["nginx"]),
        in_namespace("kube-system", object("Pod", "dns", &["dns"])),
    ];
    let run = audit(&project, &items, "--format markdown --at 2030-01-01")
        .exits(1)
        .says("Judged as of 2030-01-01 00:00 UTC")
        .says("**Some workloads would be refused")
        .says("| `shop` | `Pod b\\| # c` | refused | `container \"c0\": nginx matches no rule")
        .says("| `kube-system` | 1 |")
        .says("| `test` | warn | deny | `gate` | 1 |")
        .says("| all | `a \\| b @someone` | no end | active | `shop` |")
        .says(&format!("| `{web}` | `test: meets rule ours` | `gate` on "))
        .says("| `lasting` | `test: the exception at preclear.yaml:");
    let headings = run.stdout.lines().filter(|line| line.starts_with('#'));
    assert_eq!(headings.count(), 10, "{}", run.stdout);
    audit(&project, &items[..1], "--format markdown")
        .exits(0)
        .says("No covered workload would be");
}
