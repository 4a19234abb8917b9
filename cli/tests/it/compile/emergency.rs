//! What the objects hold when there are many revocations or approvals.

use preclear_compiler::Options;
use preclear_testkit::api::pod;
use serde_json::json;

use crate::approved::{Approved, OURS, at, digest, many};
use crate::common::full::compiled;

/// The API server quotes only one of the two objects that refuse it.
#[test]
fn check_and_explain_name_only_the_revocation_of_an_image_that_two_objects_refuse() {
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
        .never_says("is not approved");
    project
        .run(&format!("explain {bad}"))
        .says("is revoked")
        .says("CVE-1");
}

/// Each is a little more than the first release could put in one object.
#[test]
fn what_filled_an_object_in_the_first_release_still_takes_client_side_apply() {
    let fits = |spec: &str, images: &[String]| {
        let files = compiled(spec, images, Options::default()).unwrap();
        assert!(
            files
                .iter()
                .all(|file| !file.text.contains("ServerSideApply"))
        );
    };
    for (count, repositories) in [(3_570, 1), (3_500, 100), (3_010, 1_505), (2_610, 2_610)] {
        fits(OURS, &many(count, repositories));
    }
    let rules =
        (0..4_250).map(|n| json!({"name": format!("r{n}"), "images": [format!("r.test/app-{n}")]}));
    fits(&format!("rules: {}", json!(rules.collect::<Vec<_>>())), &[]);
}
