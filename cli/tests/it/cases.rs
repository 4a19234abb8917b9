//! `preclear test`.

use preclear_model::image::Digest;
use preclear_testkit::process::Run;
use serde_json::json;

use crate::project::{Project, policy_text};

const HEAD: &str = "apiVersion: preclear.dev/v1\nkind: ImagePolicyTest\n";
const SPEC: &str = "
namespaces: {selector: {matchExpressions: [{key: free, operator: DoesNotExist}]}}
signers: {gate: {key: gate.pub}}
approvers: [gate]
rules:
  - {name: ours, images: ['r.test/**']}
  - {name: cache, images: [redis], admit: any}
exceptions: [{images: ['old:1'], until: 2030-01-01, reason: Being replaced.}]";

fn run(suite: &str, flags: &str) -> Run {
    Project::new()
        .policy(SPEC)
        .write("cases.yaml", format!("{HEAD}{suite}"))
        .run(&format!("test {flags}"))
}

fn pod(image: &str, label: &str) -> String {
    let spec = json!({"containers": [{"name": "app", "image": image}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"labels": {"v": label}}, "spec": spec})
        .to_string()
}

#[test]
fn each_field_of_a_case_decides_its_verdict() {
    let (good, other) = (Digest::of("good"), Digest::of("other"));
    let cases = [
        (format!("image: 'r.test/web@{good}'"), "admit"),
        (format!("image: 'r.test/web@{other}'"), "deny"),
        ("image: 'old:1', time: 2029-12-31".into(), "admit"),
        (
            "image: 'old:1', time: 2030-01-01, kind: CronJob".into(),
            "deny",
        ),
        ("image: nginx, namespace: kube-system".into(), "admit"),
        (
            "image: nginx, namespaceLabels: {free: 'yes'}".into(),
            "admit",
        ),
        (
            format!(
                "object: {}, oldObject: {}",
                pod("nginx", "2"),
                pod("nginx", "1")
            ),
            "admit",
        ),
        (
            format!(
                "object: {}, oldObject: {}",
                pod("nginx", "1"),
                pod("redis", "1")
            ),
            "deny",
        ),
    ];
    let suite = |expect: &dyn Fn(&'static str) -> &'static str| {
        let cases = cases
            .iter()
            .map(|(case, verdict)| format!("  - {{{case}, expect: {}}}\n", expect(verdict)));
        format!(
            "approved: ['r.test/web@{good}']\ncases:\n{}",
            String::from_iter(cases)
        )
    };
    run(&suite(&|verdict| verdict), "")
        .exits(0)
        .says("8 cases: 8 passed, 0 failed");
    let inverted = suite(&|verdict| if verdict == "admit" { "deny" } else { "admit" });
    run(&inverted, "")
        .exits(1)
        .says("0 passed, 8 failed")
        .says("cases.yaml:6:")
        .says("expected admit, got deny")
        .says("is not approved");
}

#[test]
fn a_refusal_for_another_reason_fails_its_case() {
    run(
        "cases: [{image: nginx, expect: deny, message: matches no rule}]",
        "",
    )
    .exits(0);
    let wrong = "cases: [{name: tags, image: nginx, expect: deny, message: has no digest}]";
    run(wrong, "")
        .exits(1)
        .says("tags: no message holds \"has no digest\"");
    let result = &run(wrong, "--format json").exits(1).json()["results"][0];
    assert_eq!(
        [&result["passed"], &result["verdict"], &result["line"]],
        [&json!(false), &json!("deny"), &json!(3)]
    );
}

#[test]
fn a_rule_is_reached_only_by_a_case_that_it_judges() {
    let cases = "cases:\n- {image: r.test/web, expect: deny}\n- {image: redis, namespace: kube-system, expect: admit}\n";
    run(cases, "")
        .exits(0)
        .says("no case reaches rule \"cache\"")
        .never_says("reaches rule \"ours\"");
    assert_eq!(
        run(cases, "--format json").json()["unreached"][0]["rule"],
        "cache"
    );
    run(&format!("{cases}- {{image: redis, expect: admit}}"), "")
        .exits(0)
        .says("Every rule was reached");
}

#[test]
fn a_case_that_could_not_mean_what_it_says_is_an_error() {
    for (suite, error) in [
        ("cases: []", "there are no cases"),
        ("cases: [{image: a}]", "`expect` is missing"),
        ("cases: [{image: a, expect: denied}]", "unknown value"),
        (
            "cases: [{image: a, expect: deny, namespce: b}]",
            "did you mean `namespace`?",
        ),
        ("cases: [{expect: admit}]", "either `image` or `object`"),
        (
            "cases: [{image: a, kind: Deploymnt, expect: deny}]",
            "did you mean `Deployment`?",
        ),
        (
            "cases: [{image: a, time: soon, expect: deny}]",
            "is not a time",
        ),
        (
            "cases: [{object: {apiVersion: v1, kind: Service}, expect: admit}]",
            "does not judge",
        ),
        ("cases: [{object: [], expect: admit}]", "does not judge"),
        (
            "cases: [{object: {apiVersion: v1, kind: Pod}, expect: admit}]",
            "has no container",
        ),
        (
            "approved: ['a:1']\ncases: [{image: a, expect: deny}]",
            "only a digest",
        ),
    ] {
        run(suite, "").exits(2).says(error).says("cases.yaml:3:");
    }
}

#[test]
fn cases_are_found_beside_their_policy_or_by_name_and_none_is_an_error() {
    let project = Project::new();
    let case = |expect| format!("cases: [{{image: nginx, expect: {expect}}}]");
    project
        .write("a/p.yaml", policy_text("strict", "unmatched: deny"))
        .write("a/chart.yaml", "{{ not: yaml");
    project
        .run("test -p a/p.yaml")
        .exits(2)
        .says("there are no cases");
    project
        .run("test -p a/p.yaml a/p.yaml")
        .exits(2)
        .says("holds no ImagePolicyTest");
    project.write("a/t.yaml", format!("{HEAD}{}", case("deny")));
    project.write(
        "b/p.yaml",
        format!(
            "{}---\n{HEAD}{}",
            policy_text("open", "unmatched: allow"),
            case("admit")
        ),
    );
    project
        .run("test -p a/p.yaml -p b")
        .exits(0)
        .says("2 passed");
    project.write(
        "named.yaml",
        format!("{HEAD}policies: [open]\n{}", case("admit")),
    );
    project
        .run("test -p a/p.yaml -p b named.yaml")
        .exits(0)
        .says("1 passed");
    project
        .run("test -p a/p.yaml named.yaml")
        .exits(2)
        .says("unknown policy \"open\"");

    project.write("a/other.yaml", policy_text("other", "unmatched: allow"));
    project.write(
        "a/u.yaml",
        format!("{HEAD}policies: [other]\n{}", case("admit")),
    );
    project
        .run("test -p a/p.yaml")
        .exits(0)
        .says("these cases did not run");
    project.write(
        "a/u.yaml",
        format!("{HEAD}policies: [strcit]\n{}", case("admit")),
    );
    project
        .run("test -p a/p.yaml")
        .exits(2)
        .says("unknown policy \"strcit\"");
}
