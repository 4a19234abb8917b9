//! The shortcut for approved images, against the policy's meaning, on everything one edit away.

use jiff::Timestamp;
use preclear_compiler::Options;
use preclear_compiler::offline::{Cluster, Objection, Request};
use preclear_model::approval::Approvals;
use preclear_model::policy::{Setting, UsedIn, Verdict};
use preclear_testkit::api::pod;
use preclear_testkit::records;

use crate::approved::{Approved, at};

const INSERTED: [&str; 8] = [":", "@", "/", "_", ":_", "\n", "latest", "@sha256:"];

/// Each insertion and each deletion, up to the start of the hex and at its end.
fn one_edit_from(image: &str) -> Vec<String> {
    let places = (0..image.len() - 61).chain([image.len() - 1, image.len()]);
    let edits = places.flat_map(|at| {
        let (start, end) = image.split_at(at);
        let deleted = format!("{start}{}", end.get(1..).unwrap_or_default());
        INSERTED
            .map(|text| format!("{start}{text}{end}"))
            .into_iter()
            .chain([deleted])
    });
    edits.collect()
}

#[test]
fn no_shard_passes_an_image_that_the_policy_refuses() {
    let cases = [("r.io/a", "deny: [latest]"), ("r.io:5/a", "allow: ['v?']")];
    // Two shards have no match condition, and three do.
    for ((repository, tags), shards) in cases.into_iter().flat_map(|it| [(it, 2), (it, 3)]) {
        let rules = format!("rules: [{{name: r, images: ['**'], tags: {{{tags}}}}}]");
        let approved: Vec<_> = (0..8).map(|number| at(repository, number)).collect();
        let policy =
            Approved::empty().add_policy("p", &format!("shards: {shards}\n{rules}"), &approved);
        let approvals = Approvals::new(&policy, &records::entries(&policy, &approved));
        let cluster = Cluster::new([(&policy, &approvals)], &Options::default()).unwrap();

        let whole = ["", ":v1", ":latest"].map(|tag| at(&format!("{repository}{tag}"), 0));
        let swapped = ["a:5@x", "a:f@x", "a:f@sha256"].map(|it| format!("r.io/{it}"));
        let images = whole.iter().flat_map(|it| one_edit_from(it)).chain(swapped);
        let mut verdicts = Vec::new();
        for image in images {
            let (namespace, now) = ("default", Timestamp::UNIX_EPOCH);
            let setting = Setting {
                namespace,
                used_in: UsedIn::Pod,
                now,
            };
            let meant = policy.verdict(&policy.decide(&image, setting, &approvals));
            let object = pod(namespace, &[&image]);
            let request = Request {
                namespace,
                namespace_labels: None,
                object,
                old_object: None,
                now,
            };
            let response = cluster.admit(request);
            assert_eq!(response.verdict(), meant, "{image:?}");
            let is_clean = |it: &Objection| it.refusals.len() == 1;
            assert!(response.objections.len() <= 1 && response.objections.iter().all(is_clean));
            verdicts.push(meant);
        }
        assert!(verdicts.contains(&Verdict::Admit) && verdicts.contains(&Verdict::Deny));
    }
}
