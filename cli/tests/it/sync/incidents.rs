//! `sync` after a revocation, a revert or a slip: nothing else is lost or blocked.

use std::sync::atomic::{AtomicBool, Ordering};

use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::records;

use super::{Repo, deployment};

impl Repo {
    fn revoke(&self, image: &str) {
        self.run(&format!("revoke {image} --reason CVE-1")).exits(0);
    }
}

#[test]
fn a_revoked_image_stops_only_a_source_that_newly_takes_it() {
    let repo = Repo::new("");
    let revoked = repo.release("shop", "web", "v1");
    repo.release("api", "api", "v1");
    repo.revoke(&revoked);
    repo.run("sync --check")
        .exits(0)
        .says("apps/shop")
        .says("is revoked");

    repo.publish("api", "v2");
    repo.deploy("api", "r.test/api:v2");
    repo.sync()
        .exits(0)
        .says("apps/shop had it before it was revoked");
    std::fs::rename(repo.path("apps/shop"), repo.path("apps/store")).unwrap();
    repo.sync().exits(0).says("apps/store");
    repo.check(&revoked).exits(1).says("is revoked");

    repo.deploy("copy", &revoked);
    repo.sync().exits(1).says("apps/copy").says("is revoked");
}

#[test]
fn a_pull_request_cannot_claim_to_have_had_a_revoked_image() {
    let repo = Repo::new("");
    let revoked = repo.release("shop", "web", "v1");
    repo.revoke(&revoked);
    repo.start_branch();
    repo.deploy("copy", &revoked);
    let claim = format!(
        "r.test/web in apps/copy\n  now {}\n\nr.test/web in apps/shop",
        &revoked["r.test/web".len()..]
    );
    repo.edit("out/pins.txt", "r.test/web in apps/shop", &claim);
    repo.check_branch()
        .exits(1)
        .says("apps/copy")
        .says("is revoked");
}

#[test]
fn reverting_a_revocation_fails_until_it_is_put_back_or_lifted() {
    let repo = Repo::new("");
    let revoked = repo.release("web", "web", "v1");
    repo.start_branch();
    repo.revoke(&revoked);
    let with_revocation = repo.read("preclear.yaml");
    repo.release("web", "web", "v2");
    repo.commit();
    repo.git("branch --force main").exits(0);

    repo.git("revert --no-commit HEAD").exits(0);
    repo.run("sync --check")
        .exits(1)
        .says("HEAD revokes")
        .says("revocation-lifted");
    repo.commit();
    repo.run("sync --check").exits(1).says("HEAD^ revokes");
    repo.sync().exits(1).says("HEAD^ revokes");
    repo.git("commit --allow-empty --message later").exits(0);
    repo.check_branch().exits(1).says("main revokes");

    let indent = with_revocation
        .lines()
        .find(|line| line.contains("reason:"))
        .unwrap()
        .split("reason:")
        .next()
        .unwrap();
    repo.write(
        "preclear.yaml",
        with_revocation.replace(
            "reason:",
            &format!("lifted: A false alarm.\n{indent}reason:"),
        ),
    );
    repo.run("sync --base main").exits(0);
    repo.check_branch().exits(0);
    repo.check(&revoked).exits(0);
}

#[test]
fn a_revert_that_needs_a_sign_off_which_another_release_deleted_is_mended_with_no_key() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    for app in ["web", "api"] {
        repo.publish(app, "v1");
        repo.deploy(app, &format!("r.test/{app}:v1"));
    }
    repo.sync().exits(0);
    repo.release("web", "web", "v2");
    repo.release("api", "api", "v2");
    repo.start_branch();
    for app in ["web", "api"] {
        repo.release(app, app, "v3");
        repo.commit();
    }
    repo.git("revert --no-edit HEAD^").exits(0);

    repo.run("verify").exits(1).says("it is unsigned");
    repo.run("sync --check")
        .exits(1)
        .says("_sign-offs")
        .says("is out of date");
    repo.run("sync").exits(0);
    repo.run("sync --check").exits(0);
    repo.release("api", "api", "v4");
}

#[test]
fn a_record_that_never_had_a_sign_off_still_stops_sync() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.remove(&repo.sign_offs()[0]);
    repo.start_branch();
    repo.sync().exits(1).says("it is unsigned");
    repo.sync_branch().exits(1).says("it is unsigned");
}

#[test]
fn a_sparse_checkout_needs_every_record_and_leaves_the_sources_that_it_lacks_alone() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    let first = repo.release("web", "web", "v1");
    repo.release("web", "web", "v2");
    let other = repo.release("api", "api", "v1");
    repo.start_branch();

    repo.git("sparse-checkout set apps/web out approvals/r.test/web approvals/_sign-offs")
        .exits(0);
    for command in ["sync", "sync --check", "compile -o out", "prune"] {
        repo.run(command)
            .exits(2)
            .says("git sparse-checkout add approvals");
    }

    repo.git("sparse-checkout add approvals").exits(0);
    repo.run("sync --check").exits(0);
    repo.publish("web", "v3");
    repo.deploy("web", "r.test/web:v3");
    repo.sync()
        .exits(0)
        .says("this checkout is sparse, so no old approval was removed");
    repo.check(&first).exits(0);
    repo.check(&other).exits(0);
    assert!(
        repo.read("out/pins.txt")
            .contains("r.test/api in apps/api\n  now :v1@")
    );
}

#[test]
fn a_digest_that_is_edited_under_its_tag_is_never_put_back() {
    let repo = Repo::new("");
    let first = repo.release("web", "web", "v1");
    repo.release("web", "web", "v2");
    repo.deploy("web", &first.replace(":v1@", ":v2@"));
    let before = repo.files();
    repo.sync()
        .exits(1)
        .says("has the digest of the tag v1")
        .says("tag-mismatch");
    assert_eq!(repo.files(), before);

    repo.deploy("web", &first);
    repo.run("sync").exits(0);
    assert_eq!(repo.deployed("web"), deployment("web", &first));
}

#[test]
fn a_tag_that_is_raised_beside_a_digest_which_nothing_remembers_does_not_ship_that_digest() {
    for rule in ["signedBy: [release]", "admit: pinned"] {
        let repo = Repo::new("");
        repo.edit("preclear.yaml", "signedBy: [release]", rule);
        let [old, new] = ["v1", "v2"].map(|tag| repo.publish("web", tag));
        repo.deploy("web", &format!("r.test/web:v2@{old}"));
        repo.sync()
            .exits(1)
            .says(&format!("its tag points to {new}"));
        repo.deploy("web", &format!("r.test/web:v2@{new}"));
        repo.sync().exits(0);
    }
}

#[test]
fn a_file_that_is_saved_while_sync_waits_for_the_registry_is_not_overwritten() {
    for name in [
        "apps/web/app.yaml",
        "apps/api/app.yaml",
        "out/pins.txt",
        "preclear.yaml",
    ] {
        let repo = Repo::new("");
        repo.release("web", "web", "v1");
        repo.release("api", "api", "v1");
        repo.publish("web", "v2");
        repo.deploy("web", "r.test/web:v2");
        let mut expected = repo.files();
        let saved = expected.get_mut(name).unwrap();
        *saved += "# Saved meanwhile.\n";

        let (path, text, is_saved) = (repo.path(name), saved.clone(), AtomicBool::new(false));
        repo.registry.intercept(move |_, response| {
            if !is_saved.swap(true, Ordering::Relaxed) {
                std::fs::write(&path, &text).unwrap();
            }
            response
        });
        if name == "apps/api/app.yaml" {
            repo.sync().exits(0);
            assert_eq!(repo.read(name), expected[name]);
        } else {
            repo.sync().exits(2).says("concurrent-run").says(name);
            assert_eq!(repo.files(), expected);
            repo.sync().exits(0);
        }
    }
}

#[test]
fn stale_approvals_are_verified_again_and_only_an_unused_one_that_fails_is_dropped() {
    let mut repo = Repo::new("");
    let old = repo.release("web", "web", "v1");
    let running = repo.release("web", "web", "v2");
    repo.release = repo.new_key("release");
    repo.run("sync --check")
        .exits(1)
        .says("has only a stale approval");
    let before = repo.files();
    repo.sync().exits(1).says("web:v2");
    assert_eq!(repo.files(), before);

    let digest = running.split_once('@').unwrap().1.parse().unwrap();
    repo.registry.attach(
        "web",
        &digest,
        &Evidence::signature(&repo.release, &digest),
        Format::Bundle,
    );
    repo.sync().exits(0);
    repo.run("sync --check").exits(0);
    repo.check(&running).exits(0);
    repo.check(&old).exits(1).says("is not approved");
}

#[test]
fn sync_with_a_key_lists_the_children_that_an_older_record_lacks() {
    let repo = Repo::new("");
    let (index, children) = repo
        .registry
        .push_index("web", "v1", &["linux/amd64", "linux/arm64"]);
    repo.registry.attach(
        "web",
        &index,
        &Evidence::signature(&repo.release, &index),
        Format::Bundle,
    );
    repo.deploy("web", "r.test/web:v1");
    repo.sync().exits(0);
    let listed = repo.entries();
    assert_eq!(listed[0].children, Some(children.iter().cloned().collect()));

    let mut older = listed.clone();
    older[0].children = None;
    repo.remove_folder("approvals");
    records::write(&repo.path("approvals"), &older, "gate", &repo.gate);
    repo.registry.take_requests();
    repo.online("sync").exits(0);
    assert_eq!(
        (repo.entries(), repo.registry.take_requests().len()),
        (older, 0)
    );

    repo.sync().exits(0);
    assert_eq!(repo.entries(), listed);
    repo.revoke(children[0].as_str());
    repo.check(&format!("r.test/web@{index}"))
        .exits(1)
        .says("is revoked");
}

#[test]
fn a_revoked_image_s_tag_can_be_released_again_once_it_points_to_another() {
    let repo = Repo::new("");
    let revoked = repo.release("web", "web", "v1");
    repo.revoke(&revoked);
    repo.deploy("web", "r.test/web:v1");
    repo.sync().exits(1).says("is revoked");

    let rebuilt = repo.release("web", "web", "v1");
    assert_eq!(repo.deployed("web"), deployment("web", &rebuilt));
    repo.check(&revoked).exits(1).says("is revoked");
}
