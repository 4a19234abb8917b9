//! A full object still takes an emergency change.

use preclear_compiler::{Compiled, File, Options, compile};
use preclear_model::Finding;
use preclear_model::approval::Approvals;
use preclear_testkit::api::pod;
use preclear_testkit::lock;
use serde_json::json;

use crate::approved::{Approved, NO_IMAGES, OURS, at, digest, many};

fn compiled(spec: &str, images: &[String], options: Options) -> Result<Vec<File>, Finding> {
    let policy = Approved::empty().add_policy("test", spec, NO_IMAGES);
    let approvals = Approvals::new(&policy, [("lock", &lock::entries(&policy, images))]);
    Compiled::all_files(&[compile(&policy, &approvals, &options)?.0])
}

/// As many approvals over ten repositories as one client-side object takes.
pub(crate) fn fullest(spec: &str) -> Vec<String> {
    let mut images = many(4_000, 10);
    while let Err(error) = compiled(spec, &images, Options::default()) {
        let numbers: Vec<usize> = error
            .message
            .split_whitespace()
            .filter_map(|word| word.parse().ok())
            .collect();
        // Each takes 65 bytes, and more where it makes a table split. So this nears the limit from above.
        images.truncate(images.len() - (numbers[0] - numbers[1]).div_ceil(80));
    }
    images
}

/// Twenty revocations, and five exceptions after so many older ones.
pub(crate) fn emergency(older: usize) -> String {
    let reason = "A long account of the incident. ".repeat(10);
    let revoked: Vec<_> = (0..20)
        .map(|n| json!({"digest": digest(n), "reason": reason}))
        .collect();
    let urgent = (0..5).map(|n| {
        let image = at("registry.example.com/platform-team/hotfix", 9_000 + n);
        json!({"images": [image], "namespaces": ["default"], "until": "2099-01-01", "reason": reason})
    });
    format!(
        "revoked: {}\nexceptions: {}\n",
        json!(revoked),
        json!(lasting(older).chain(urgent).collect::<Vec<_>>())
    )
}

fn lasting(count: usize) -> impl Iterator<Item = serde_json::Value> {
    (0..count).map(|n| json!({"images": [at("old.test/app", n)], "reason": "r"}))
}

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
