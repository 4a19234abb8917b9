//! Sources that name an image under a mirror's prefix.

use super::MIRRORS;
use crate::common::repo::Repo;

fn copy_of(image: &str) -> String {
    image.replace("r.test/", "m.test/r/")
}

#[test]
fn an_approved_copy_needs_no_lookup_and_is_left_as_it_is() {
    let repo = Repo::new(MIRRORS);
    // This rule would ask for an approval under the mirror's own name.
    repo.edit("preclear.yaml", "'r.test/**'", "'r.test/**', 'm.test/**'");
    let copy = copy_of(&repo.release("web", "web", "v1"));
    repo.deploy("cached", &copy);

    let both = format!("--mirror=m.test={}", repo.registry.host());
    repo.online(&format!("sync {both}")).exits(0);
    repo.run("sync --check").exits(0);
    assert!(repo.deployed("cached").contains(&copy));
    assert_eq!(repo.records().len(), 1);

    let unapproved = format!("m.test/r/web@{}", repo.publish("web", "v2"));
    repo.deploy("cached", &unapproved);
    repo.run("sync --check").exits(1).says("is not approved");
}

#[test]
fn a_raised_tag_does_not_ship_the_old_copy() {
    let repo = Repo::new(MIRRORS);
    let copy = copy_of(&repo.release("web", "web", "v1"));
    repo.deploy("cached", &copy.replace(":v1@", ":v2@"));
    repo.sync()
        .exits(1)
        .says("has the digest of the tag v1")
        .says("approve r.test/web:v2");
}

#[test]
fn retention_keeps_what_a_copy_uses_and_what_its_rollback_needs() {
    let repo = Repo::new(&format!("retention: {{keep: 1, days: 0}}\n{MIRRORS}"));
    let cache = |image: &str| {
        repo.deploy("cached", &copy_of(image));
        repo.sync().exits(0);
    };
    let release = |number: u32| repo.release("web", "web", &format!("v{number}"));
    let first = release(1);
    cache(&first);
    let [.., fourth] = [2, 3, 4].map(release);
    repo.check(&copy_of(&first)).exits(0);

    cache(&fourth);
    let [.., sixth] = [5, 6].map(release);
    repo.check(&copy_of(&first)).exits(0);

    cache(&sixth);
    release(7);
    repo.check(&first).exits(1).says("is not approved");
}

#[test]
fn a_stale_approval_that_only_a_copy_uses_is_verified_again_as_the_original() {
    let repo = Repo::new(MIRRORS);
    let copy = copy_of(&repo.release("web", "web", "v1"));
    repo.deploy("web", &copy);
    repo.sync().exits(0);

    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "imageConfig: {where: 'true'}",
    );
    repo.check(&copy).exits(1).says("matches no rule");
    repo.sync().exits(0);
    repo.check(&copy).exits(0);
}
