//! A full object still takes an emergency change.

use preclear_compiler::Options;
use preclear_testkit::api::pod;
use serde_json::json;

use crate::approved::{Approved, OURS, at, digest, many};
use crate::common::full::{compiled, emergency, fullest, lasting};

#[test]
fn a_full_object_with_many_exceptions_takes_five_more_in_an_emergency() {
    let images = fullest(&format!(
        "{OURS}exceptions: {}",
        json!(lasting(100).collect::<Vec<_>>())
    ));
    let edited = format!("{OURS}{}", emergency(100));

    let error = compiled(&edited, &images, Options::default()).unwrap_err();
    assert!(error.message.contains("would have"), "{error}");
    let files = compiled(&edited, &images, Options::default().in_an_emergency()).unwrap();
    let names: Vec<_> = files.iter().map(|file| &file.name).collect();
    assert_eq!(
        names,
        [
            "preclear-test.revoked-1-of-1.yaml",
            "preclear-test.1-of-1.yaml"
        ]
    );
}

/// The API server quotes only one of the two objects that refuse it.
#[test]
fn check_and_explain_name_a_revocation_that_has_an_object_of_its_own() {
    let revoked: Vec<_> = (0..1_001)
        .map(|n| json!({"digest": digest(n), "reason": "CVE-1"}))
        .collect();
    let [bad, good] = [0, 2_000].map(|n| at("r.test/web", n));
    let project = Approved::new(
        &format!("{OURS}revoked: {}", json!(revoked)),
        &[&bad, &good],
    );
    project.write("bad.json", pod("default", &[&bad]).to_string());
    project.write("good.json", pod("default", &[&good]).to_string());

    project.run("check good.json").exits(0);
    project
        .run("check bad.json")
        .exits(1)
        .says("is revoked (CVE-1)")
        .says("is not approved");
    project
        .run(&format!("explain {bad}"))
        .says("is revoked")
        .says("CVE-1");
}

/// Each is a little more than the first release could put in one object.
#[test]
fn what_filled_an_object_in_the_first_release_still_compiles() {
    for (count, repositories) in [(3_570, 1), (3_500, 100), (3_010, 1_505), (2_610, 2_610)] {
        compiled(OURS, &many(count, repositories), Options::default()).unwrap();
    }
    let rules =
        (0..4_250).map(|n| json!({"name": format!("r{n}"), "images": [format!("r.test/app-{n}")]}));
    compiled(
        &format!("rules: {}", json!(rules.into_iter().collect::<Vec<_>>())),
        &[],
        Options::default(),
    )
    .unwrap();
}
