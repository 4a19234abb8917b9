//! `registry`: a repository's tags, approved before anyone asks.

use preclear_testkit::registry::Response;

use super::{SIGNED, SIGNED_TAGS, repo_with};

#[test]
fn the_newest_matching_tags_are_approved_and_one_that_fails_is_only_listed() {
    let repo = repo_with(
        SIGNED_TAGS,
        "{registry: r.test/etl, tags: ['v*'], newest: 3}",
    );
    for tag in ["v1.8", "v1.9", "v1.10", "nightly"] {
        repo.publish("etl", tag);
    }
    repo.registry.push_image("etl", "v1.11");
    repo.sync().exits(0);
    repo.check("r.test/etl:v1.10")
        .exits(1)
        .says("is not approved");

    repo.sync_live()
        .exits(0)
        .says("1 followed tag could not be approved")
        .says("r.test/etl:v1.11: rule \"ours\": it is unsigned");
    for (tag, code) in [
        ("v1.8", 1),
        ("v1.9", 0),
        ("v1.10", 0),
        ("v1.11", 1),
        ("nightly", 1),
    ] {
        repo.check(&format!("r.test/etl:{tag}")).exits(code);
    }
    repo.registry.take_requests();
    repo.run("sync --check").exits(0);
    repo.sync().exits(0).says("Everything is up to date");
    assert_eq!(repo.registry.take_requests().len(), 0);
}

#[test]
fn a_cycle_with_nothing_new_asks_once_for_each_tag_and_page_and_needs_no_key() {
    let repo = repo_with(SIGNED, "{registry: r.test/etl, tags: ['v*']}");
    for number in 0..220 {
        repo.registry.push_image("etl", &format!("ci-{number}"));
    }
    let digests = ["v1", "v2"].map(|tag| repo.publish("etl", tag));
    repo.sync_live().exits(0);
    repo.check(&format!("r.test/etl@{}", digests[1])).exits(0);

    let before = repo.files();
    repo.registry.take_requests();
    repo.online("sync --live").exits(0);
    assert_eq!(repo.files(), before);
    let requests = repo.registry.take_requests();
    let asked = |part: &str| {
        requests
            .iter()
            .filter(|it| it.url().path().contains(part))
            .count()
    };
    assert_eq!(
        (asked("/tags/list"), asked("/manifests/v"), requests.len()),
        (3, 2, 5)
    );
}

#[test]
fn a_tag_that_moves_is_a_release_and_one_that_has_gone_is_no_longer_in_use() {
    let repo = repo_with(SIGNED, "{registry: r.test/etl}");
    let gone = repo.publish("etl", "old");
    let first = repo.publish("etl", "stable");
    repo.sync_live().exits(0);
    repo.registry.delete("etl", "old");
    let second = repo.publish("etl", "stable");
    repo.sync_live()
        .exits(0)
        .says("release")
        .says("in registry r.test/etl");
    let third = repo.publish("etl", "stable");
    repo.sync_live().exits(0);
    for (digest, code) in [(gone, 1), (first, 1), (second, 0), (third, 0)] {
        repo.check(&format!("r.test/etl@{digest}")).exits(code);
    }
}

#[test]
fn a_bare_tag_that_moves_to_an_unsigned_image_comes_with_the_command_to_revoke_it() {
    let repo = repo_with(SIGNED_TAGS, "{registry: r.test/etl}");
    repo.publish("etl", "stable");
    repo.sync_live().exits(0).never_says("preclear revoke");
    repo.registry.push_image("etl", "stable");
    repo.sync_live()
        .exits(0)
        .says("preclear revoke r.test/etl:stable");
    repo.run("revoke r.test/etl:stable --reason Unsigned")
        .exits(0);
    repo.check("r.test/etl:stable").exits(1).says("is revoked");
}

#[test]
fn a_list_that_cannot_be_had_is_never_taken_for_an_empty_one() {
    let repo = repo_with(SIGNED, "{registry: r.test/etl}");
    repo.publish("etl", "v1");
    repo.sync_live().exits(0);
    let before = repo.files();
    for (status, body) in [(404, "{}"), (403, "{}"), (200, "<html>"), (200, "{}")] {
        repo.registry.intercept(move |request, response| {
            if request.url().path().ends_with("/tags/list") {
                Response::new(status, body)
            } else {
                response
            }
        });
        repo.online("sync --live --retries 0")
            .exits(3)
            .says("cannot list the tags of r.test/etl");
        assert_eq!(repo.files(), before);
    }
}
