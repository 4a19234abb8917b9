//! Which of a lock's entries reach the output.

use preclear_testkit::{api, lock};

use super::GATE_FILE;
use crate::approved::{Approved, OURS, at, digest};

fn project() -> Approved {
    let project = Approved::new(OURS, &[at("r.test/a:v1", 1)]);
    project.write(
        "pod.yaml",
        api::pod("default", &[at("r.test/a", 1)]).to_string(),
    );
    project
}

fn is_compiled_in(project: &Approved, number: usize) -> bool {
    project
        .read(GATE_FILE)
        .contains(&format!(" {}\n", digest(number).sha256_hex().unwrap()))
}

#[test]
fn a_stale_entry_stops_compile_and_is_not_trusted() {
    let project = project();
    project.spec("rules: [{name: ours, images: ['r.test/**'], signedBy: [gate]}]");
    project
        .run("compile -o out")
        .exits(1)
        .says(&format!("{} is stale", at("r.test/a", 1)));
    assert!(!project.path("out").exists());
    project
        .run("check pod.yaml")
        .exits(1)
        .says("is not approved")
        .says("1 stale entry");
    project
        .run("compile -o out --drop-stale")
        .exits(0)
        .says("left out");
    assert!(!is_compiled_in(&project, 1));
}

#[test]
fn an_emergency_change_always_compiles() {
    let project = project();
    project.spec(&format!(
        "{OURS}mode: warn\nexceptions: [{{images: [redis], reason: outage}}]"
    ));
    project.run("compile -o out").exits(0);
    assert!(is_compiled_in(&project, 1));
    for change in [
        format!("{OURS}revoked: [{{digest: '{}'}}]", digest(1)),
        "rules: [{name: ours, images: ['r.test/**']}, {name: stop, images: [r.test/a], admit: never}]".into(),
    ] {
        project.spec(&change);
        project.run("compile -o out").exits(0);
        assert!(!is_compiled_in(&project, 1));
    }
}

#[test]
fn revoking_an_index_revokes_its_child_even_where_an_exception_covers_it() {
    let project = project();
    let entries = lock::entries(
        &lock::read_policy(&project.path("preclear.yaml")),
        [at("r.test/a", 1)],
    );
    let children = entries.entries().map(|it| preclear_model::approval::Entry {
        via: [digest(9)].into(),
        ..it.clone()
    });
    lock::write(
        &project.path("preclear.lock"),
        &children.collect(),
        &project.gate,
    );
    let excepted = format!("{OURS}exceptions: [{{images: ['**'], reason: r}}]\n");
    project.spec(&excepted);
    project.run("check pod.yaml").exits(0);
    project.spec(&format!(
        "{excepted}revoked: [{{digest: '{}', reason: CVE-9}}]",
        digest(9)
    ));
    project
        .run("check pod.yaml")
        .exits(1)
        .says("is revoked (CVE-9)");
}

#[test]
fn locks_compile_together_unless_one_is_missing_or_two_disagree() {
    let project = Approved::empty();
    project.spec(&format!("{OURS}locks: [a.lock, b.lock]"));
    let policy = lock::read_policy(&project.path("preclear.yaml"));
    project.lock("a.lock", &policy, &[at("r.test/a:v1", 1)]);
    project
        .run("compile -o out")
        .exits(2)
        .says("there is none at b.lock");
    project.lock("b.lock", &policy, &[at("r.test/a:v1", 2)]);
    project
        .run("compile -o out")
        .exits(2)
        .says("two locks disagree on r.test/a:v1");
    project.lock("b.lock", &policy, &[at("r.test/a:v2", 2)]);
    project.run("compile -o out").exits(0);
    assert!(is_compiled_in(&project, 1) && is_compiled_in(&project, 2));
}

#[test]
fn a_renamed_policy_and_a_missing_lock_are_named_as_causes() {
    let project = project();
    project
        .run("compile -o out")
        .exits(0)
        .never_says("has no approval");
    let policy = project.read("preclear.yaml");
    project.write(
        "preclear.yaml",
        policy.replace("name: test", "name: renamed"),
    );
    project
        .run("compile -o out")
        .exits(0)
        .says("has no approval")
        .says("\"test\" was not given");

    project.write("pod.json", api::pod("shop", &["r.test/a"]).to_string());
    project
        .run("check pod.json")
        .exits(1)
        .never_says("needs a lock");
    std::fs::remove_file(project.path("preclear.lock")).unwrap();
    project
        .run("check pod.json")
        .exits(1)
        .says("needs a lock, and there is none");
}

#[test]
fn policies_that_would_pin_one_tag_two_ways_in_one_namespace_do_not_compile_with_mutation() {
    let project = Approved::empty();
    let covering = |selector: &str| format!("{OURS}namespaces: {{selector: {selector}}}");
    project.add_policy(
        "a",
        &covering("{matchLabels: {env: prod}}"),
        &[at("r.test/web:v1", 1)],
    );
    project.write(
        "pod.json",
        api::pod("shop", &[at("r.test/web", 1)]).to_string(),
    );
    for (selector, number, code) in [
        ("{}", 1, 0),
        ("{}", 2, 2),
        ("{matchLabels: {team: web}}", 2, 2),
        ("{matchLabels: {env: test}}", 2, 0),
        (
            "{matchExpressions: [{key: env, operator: DoesNotExist}]}",
            2,
            0,
        ),
        (
            "{matchExpressions: [{key: env, operator: NotIn, values: [test]}]}",
            2,
            2,
        ),
    ] {
        project.add_policy("b", &covering(selector), &[at("r.test/web:v1", number)]);
        project.run("compile -p . -o out").exits(0);
        let run = project
            .run("compile -p . -o out --mutate --kubernetes 1.34")
            .exits(code);
        assert_eq!(
            run.stderr.contains("to different digests"),
            code == 2,
            "{selector}"
        );
    }
    project
        .run("check -p . pod.json --mutate")
        .exits(2)
        .says("to different digests");
}
