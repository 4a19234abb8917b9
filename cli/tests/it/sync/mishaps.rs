//! A `sync` that cannot finish its work says so, and changes no file.

use std::sync::Mutex;

use super::{Repo, deployment};

#[test]
fn a_tag_that_is_raised_under_an_exception_does_not_keep_the_old_digest() {
    let repo = Repo::new("exceptions: [{images: ['r.test/web:v2'], reason: Hotfix.}]");
    repo.release("web", "web", "v1");
    repo.registry.push_image("web", "v2");
    repo.edit("apps/web/app.yaml", ":v1@", ":v2@");
    for command in ["sync --signing-key gate.key", "sync --check"] {
        repo.online(command)
            .exits(1)
            .says("the digest beside it is another tag's");
    }
    repo.deploy("web", "r.test/web:v2");
    repo.sync().exits(0);
}

#[test]
fn a_revocation_that_is_made_during_a_sync_is_not_overwritten() {
    let repo = Repo::new("");
    let old = repo.release("web", "web", "v1");
    repo.publish("web", "v2");
    repo.deploy("web", "r.test/web:v2");
    let mut revoke = repo.command();
    revoke.args(["revoke", &old, "--reason", "CVE-1"]);
    let revoke = Mutex::new(Some(revoke));
    repo.registry.intercept(move |_, usual| {
        if let Some(mut command) = revoke.lock().unwrap().take() {
            command.output().unwrap();
        }
        usual
    });

    repo.sync()
        .exits(2)
        .says("preclear.yaml changed during this run");
    assert!(
        repo.read("out/preclear-test.revoked.yaml")
            .contains("CVE-1")
    );
    assert_eq!(repo.records().len(), 1);
    repo.sync().exits(0);
    repo.check(&old).exits(1).says("CVE-1");
}

#[cfg(target_os = "linux")]
#[test]
fn a_source_that_cannot_be_written_stops_the_run_before_its_first_write() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.publish("api", "v1");
    // Permissions do not stop root. A path of this length leaves no room for a temporary name.
    let mut folder = repo.path("apps").canonicalize().unwrap();
    while let room @ 2.. = 4085_usize.saturating_sub(folder.as_os_str().len()) {
        folder.push("d".repeat((room - 1).min(200)));
    }
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join("a.yaml"), deployment("api", "r.test/api:v1")).unwrap();

    let before = repo.files();
    repo.sync().exits(2).says("cannot write");
    assert_eq!(repo.files(), before);
}
