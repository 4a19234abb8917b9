//! `images`: a list of what no manifest shows.

use super::{SIGNED, SIGNED_TAGS, repo_with};

#[test]
fn a_listed_image_is_approved_pinned_in_the_list_and_released_by_its_tag() {
    let repo = repo_with(SIGNED_TAGS, "{images: ['r.test/proxy:v1', r.test/init:v1]}");
    let [first, second] = ["v1", "v2"].map(|tag| repo.publish("proxy", tag));
    let init = repo.publish("init", "v1");
    let before = repo.read("preclear.yaml");
    repo.run("sync --check")
        .exits(1)
        .says("r.test/proxy:v1 is not approved")
        .says("preclear.yaml:");
    repo.sync().exits(0).says("in images for prod");
    let pinned = before
        .replace("proxy:v1", &format!("proxy:v1@{first}"))
        .replace("init:v1", &format!("init:v1@{init}"));
    assert_eq!(repo.read("preclear.yaml").replace('"', ""), pinned);
    repo.run("sync --check").exits(0);
    repo.check("r.test/proxy:v1").exits(0);
    repo.check("r.test/proxy:v2")
        .exits(1)
        .says("is not approved");

    repo.edit("preclear.yaml", "proxy:v1@", "proxy:v2@");
    repo.sync().exits(0);
    assert!(
        repo.read("preclear.yaml")
            .contains(&format!("proxy:v2@{second}"))
    );
    repo.check("r.test/proxy:v2").exits(0);
}

#[test]
fn a_listed_image_outlasts_any_number_of_releases_of_its_repository() {
    let repo = repo_with(SIGNED, "{images: [r.test/web:old]}");
    let listed = repo.publish("web", "old");
    let released = ["v1", "v2", "v3", "v4"].map(|tag| repo.release("web", "web", tag));
    repo.check(&format!("r.test/web@{listed}")).exits(0);
    repo.check(&released[0]).exits(1).says("is not approved");
}

#[test]
fn a_listed_image_must_meet_its_rules_in_whichever_namespace_they_allow() {
    let confined = format!("{SIGNED}, {{name: mesh, images: [r.test/proxy], onlyIn: ['sh*']}}");
    let repo = repo_with(&confined, "{images: [r.test/proxy:v1]}");
    repo.edit(
        "preclear.yaml",
        "  rules:",
        "  namespaces: {exclude: [default]}\n  rules:",
    );
    repo.registry.push_image("proxy", "v1");
    repo.sync().exits(1).says("it is unsigned");
    let digest = repo.publish("proxy", "v1");
    repo.sync().exits(0);
    repo.check(&format!("r.test/proxy@{digest}")).exits(0);

    repo_with(SIGNED, "{images: [elsewhere.test/proxy:v1]}")
        .sync()
        .exits(1)
        .says("the listed image elsewhere.test/proxy:v1 matches no rule");
}

#[test]
fn a_listed_image_that_is_revoked_stops_nobody() {
    let repo = repo_with(SIGNED, "{images: [r.test/proxy:v1]}");
    let digest = repo.publish("proxy", "v1");
    repo.sync().exits(0);
    repo.run(&format!("revoke {digest} --reason CVE-1"))
        .exits(0);
    repo.run("sync --check")
        .exits(0)
        .says("images had it before it was revoked");
}
