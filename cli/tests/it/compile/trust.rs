//! Which approvals reach the output.

use preclear_testkit::api;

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
    let mut entries = project.entries();
    entries[0].via.insert(digest(9));
    project.approve(&entries);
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
fn a_renamed_policy_and_a_missing_folder_are_named_as_causes() {
    let project = project();
    project
        .run("compile -o out")
        .exits(0)
        .never_says("has no approval");
    project.write("tagged.json", api::pod("shop", &["r.test/a"]).to_string());
    project
        .run("check tagged.json")
        .exits(1)
        .never_says("approvals/");

    let policy = project.read("preclear.yaml");
    project.write(
        "preclear.yaml",
        policy.replace("name: test", "name: renamed"),
    );
    project
        .run("compile -o out")
        .exits(0)
        .says("has no approval")
        .says("A renamed policy starts with none");
    project
        .run("check tagged.json")
        .exits(1)
        .says("approvals/renamed");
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
