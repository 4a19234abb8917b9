//! `--drop-failed` behind a mirror or a cache that shows less than the origin has.

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::{Registry, Response};

use crate::common::repo::Repo;

/// A project that approves `NAME:v1` for each name, signed in the format beside it.
fn approving(images: &[(&str, Format)]) -> Repo {
    let repo = Repo {
        registry: Registry::with_referrers(9),
        ..Repo::new("")
    };
    for (name, format) in images {
        repo.registry
            .push_signed(name, "v1", &repo.release, *format);
        repo.online(&format!(
            "approve --image r.test/{name}:v1 --signing-key gate.key"
        ))
        .exits(0);
    }
    repo
}

/// Runs it against a registry that answers 404 to each request whose target matches.
fn drop_failed(repo: &Repo, is_hidden: fn(&str) -> bool) -> Run {
    repo.registry.intercept(move |request, usual| {
        if is_hidden(&request.target) {
            Response::new(404, "")
        } else {
            usual
        }
    });
    repo.online("approve --reverify --drop-failed --signing-key gate.key")
}

#[test]
fn a_mirror_that_has_nothing_drops_nothing_and_one_deleted_image_is_dropped() {
    let repo = approving(&[("web", Format::Bundle), ("db", Format::Legacy)]);
    let before = repo.approvals();
    drop_failed(&repo, |_| true)
        .exits(3)
        .says("it may be the wrong mirror");
    assert_eq!(repo.approvals(), before);
    drop_failed(&repo, |target| target.contains("/web/"))
        .exits(0)
        .says("1 dropped");
}

#[test]
fn one_image_with_a_sig_tag_does_not_vouch_for_a_cache_that_hides_referrers() {
    let repo = approving(&[
        ("web", Format::Bundle),
        ("db", Format::Legacy),
        ("old", Format::Legacy),
    ]);
    let before = repo.approvals();
    drop_failed(&repo, |target| target.contains("/referrers/"))
        .exits(3)
        .says("a proxy cache may be hiding");
    drop_failed(&repo, |target| target.ends_with(".sig"))
        .exits(3)
        .says("a proxy cache may be hiding");
    assert_eq!(repo.approvals(), before);
    drop_failed(&repo, |target| {
        target.contains("/old/") && target.ends_with(".sig")
    })
    .exits(0)
    .says("1 dropped");
}
