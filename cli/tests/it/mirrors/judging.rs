//! Which name an image is judged under.

use preclear_testkit::api::{pod, pod_spec, workload};

use super::{MIRRORS, check};
use crate::approved::{Approved, NO_IMAGES, OURS, at, digest};
use crate::common::incident::{break_the_records, compiled};
use crate::project::MUTATE;

const USE_AN_APPROVED_DIGEST: &str =
    "matches no rule. Under a mirror's name, use a digest that is approved for the original.";

#[test]
fn only_a_digest_that_is_approved_for_the_original_is_judged_as_it() {
    let rules = "rules: [{name: ours, images: ['r.test/**', nginx], admit: approved-tag}]\n";
    let approved = [
        at("r.test/web:v1", 1),
        at("r.test/api", 2),
        at("nginx:1", 3),
    ];
    let project = Approved::new(&format!("shards: 3\n{rules}{MIRRORS}"), &approved);
    for image in [
        at("m.test/r/web:v1", 1),
        at("M.test:443/r/web", 1),
        at("m.test/hub/library/nginx", 3),
        at("m.test/hub/nginx", 3),
    ] {
        check(&project, "shop", &image).exits(0);
    }
    for image in [
        at("m.test/r/web", 2),
        at("m.test/hub/web", 1),
        "m.test/r/web:v1".into(),
    ] {
        check(&project, "shop", &image)
            .exits(1)
            .says(USE_AN_APPROVED_DIGEST);
    }
    for image in [
        at("m.test/rx/web", 1),
        at("m.test/web", 1),
        at("m.test.evil.test/r/web", 1),
    ] {
        check(&project, "shop", &image)
            .exits(1)
            .says("matches no rule. Use another image");
    }
}

#[test]
fn a_mirror_may_stand_for_one_repository() {
    let spec = format!("{OURS}mirrors: {{r.test/web: [m.test/site]}}");
    let project = Approved::new(&spec, &[at("r.test/web:v1", 1)]);
    check(&project, "shop", &at("m.test/site", 1)).exits(0);
    check(&project, "shop", &at("m.test/site/web", 1))
        .exits(1)
        .says(USE_AN_APPROVED_DIGEST);
}

/// The digest is approved under the mirror's own name too, so both quick paths would know it.
#[test]
fn the_originals_limits_hold_even_where_a_rule_admits_the_mirrors_name() {
    let rules = "rules:\n\
        - {name: ours, images: ['r.test/**'], onlyIn: [shop], tags: {deny: [latest]}}\n\
        - {name: cache, images: ['m.test/**']}\n";
    let approved = [
        at("r.test/web:v1", 1),
        at("m.test/r/web:v1", 1),
        at("m.test/r/web:v2", 2),
    ];
    let project = Approved::new(&format!("{rules}{MIRRORS}"), &approved);

    check(&project, "shop", &approved[1]).exits(0);
    check(&project, "other", &approved[1])
        .exits(1)
        .says("is not allowed in the namespace \"other\" (rule \"ours\")");
    check(&project, "shop", &at("m.test/r/web:latest", 1))
        .exits(1)
        .says("uses the tag \"latest\"");
    check(&project, "other", &approved[2]).exits(0);
    check(&project, "other", &at("m.test/r/web", 3))
        .exits(1)
        .says("is not approved (rule \"cache\")");
}

#[test]
fn an_exception_holds_for_an_approved_copy_under_either_name() {
    let rules = "rules: [{name: ours, images: ['r.test/**'], onlyIn: [shop]}]\n";
    let exceptions = "exceptions:\n\
        - {images: [r.test/web], namespaces: [a], reason: r}\n\
        - {images: [m.test/r/web], namespaces: [b], reason: r}\n";
    let project = Approved::new(
        &format!("{rules}{MIRRORS}{exceptions}"),
        &[at("r.test/web", 1)],
    );
    let copy = at("m.test/r/web", 1);
    check(&project, "a", &copy).exits(0);
    check(&project, "b", &copy).exits(0);
    check(&project, "c", &copy)
        .exits(1)
        .says("is not allowed in the namespace");
    check(&project, "a", &at("m.test/r/web", 2))
        .exits(1)
        .says(USE_AN_APPROVED_DIGEST);
}

#[test]
fn only_a_copy_that_is_not_approved_gets_the_warning_for_unmatched_images() {
    let project = Approved::new(
        &format!("unmatched: warn\nshards: 2\n{OURS}{MIRRORS}"),
        &[at("r.test/web", 1)],
    );
    check(&project, "shop", &at("m.test/r/web", 1))
        .exits(0)
        .never_says("matches no rule");
    check(&project, "shop", &at("m.test/r/web", 2))
        .exits(0)
        .says(USE_AN_APPROVED_DIGEST);
}

#[test]
fn mutation_does_not_take_a_mirrors_tag_for_the_originals() {
    let project = Approved::new(&format!("{OURS}{MIRRORS}"), &[at("r.test/web:v1", 1)]);
    let mutate = |image| {
        project.write(
            "app.json",
            workload("Deployment", "shop", "web", pod_spec(&[image])).to_string(),
        );
        project.run(&format!("check app.json {MUTATE}"))
    };
    mutate("r.test/web:v1").exits(0);
    mutate("m.test/r/web:v1")
        .exits(1)
        .says(USE_AN_APPROVED_DIGEST);
}

#[test]
fn a_revocation_holds_under_both_names_whichever_was_given() {
    let spec = format!("unmatched: allow\n{OURS}{MIRRORS}");
    let project = compiled(&spec, "");
    project
        .run("revoke m.test/r/web:v1 --reason CVE-1")
        .exits(0);
    project
        .run(&format!(
            "revoke {} --reason CVE-1",
            at("m.test/hub/nginx:1", 9)
        ))
        .exits(0);
    project.run("compile -o out --check").exits(0);

    for image in [
        "r.test/web:v1",
        "m.test/r/web:v1",
        &at("m.test/r/web", 1),
        "nginx:1",
        "m.test/hub/library/nginx:1",
    ] {
        check(&project, "shop", image)
            .exits(1)
            .says("is revoked (CVE-1)");
    }
    check(&project, "shop", "m.test/r/web:v2").exits(0);
}

#[test]
fn a_compiled_folder_refuses_the_mirrors_tag_when_no_record_can_be_read() {
    let project = compiled(&format!("{OURS}{MIRRORS}"), "");
    break_the_records(&project);
    project
        .run(&format!("revoke {} --reason r", digest(1)))
        .exits(0);
    let revoked = project.read("out/preclear-test.revoked.yaml");
    assert!(revoked.contains("'m.test/r/web:v1'") && !revoked.contains("web:v2"));
}

#[test]
fn explain_and_audit_go_by_the_original() {
    let project = Approved::new(&format!("{OURS}{MIRRORS}"), &[at("r.test/web:v1", 1)]);
    let [good, bad] = [1, 2].map(|number| at("m.test/r/web", number));
    let report = project
        .run(&format!("explain {good} --format json"))
        .exits(0);
    let report = report
        .says("is judged as r.test/web, and meets rule")
        .json();
    assert_eq!(report["policies"][0]["rules"][0], "ours");
    assert_eq!(report["policies"][0]["approvals"][0]["state"], "standing");
    project
        .run(&format!("explain {bad}"))
        .exits(1)
        .says("has no digest that is approved for r.test/web, and as written matches no rule");

    project.write("good.json", pod("shop", &[&good]).to_string());
    project.write("bad.json", pod("shop", &[&bad]).to_string());
    project
        .run("check good.json --explain")
        .exits(0)
        .says("is approved in approvals/");
    project.run("audit good.json").exits(0);
    project
        .run("audit bad.json")
        .exits(1)
        .says(USE_AN_APPROVED_DIGEST);
}

#[test]
fn a_new_mirror_is_a_loosening_that_makes_nothing_stale() {
    let project = compiled(OURS, "");
    project.write("before.yaml", project.read("preclear.yaml"));
    project.spec(&format!("{OURS}{MIRRORS}"));
    project
        .run("diff before.yaml preclear.yaml")
        .says("Loosens")
        .says("m.test/r of r.test");
    project.run("compile -o out").exits(0).never_says("stale");
    let listed = format!("'{}'", at("m.test/r/web:v3", 3));
    assert!(
        project
            .read("out/preclear-test.1-of-1.yaml")
            .contains(&listed)
    );
}

#[test]
fn a_mirror_that_could_be_misread_is_an_error_at_its_line() {
    let too_many: Vec<_> = (0..101).map(|number| format!("m.test/{number}")).collect();
    for (mirrors, error) in [
        (
            "{r.test: ['m.test/**']}",
            "is not a registry, or a path in one",
        ),
        (
            "{r.test: ['https://m.test']}",
            "is not a registry, or a path in one",
        ),
        ("{r.test: [m.test/]}", "is not a registry, or a path in one"),
        ("{nginx: [m.test]}", "is not a registry, or a path in one"),
        ("{r.test: []}", "this list is empty"),
        ("{r.test: ['R.test:443']}", "is a mirror of itself"),
        ("{r.test: [m.test], docker.io: [m.test/hub]}", "overlap"),
        (&format!("{{r.test: {too_many:?}}}"), "may have 100 mirrors"),
    ] {
        let project = Approved::new(OURS, NO_IMAGES);
        project.spec(&format!("mirrors: {mirrors}\n{OURS}"));
        project
            .run("compile -o out")
            .exits(2)
            .says(error)
            .says("preclear.yaml:8:");
    }
}
