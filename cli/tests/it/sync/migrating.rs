//! From a lock to records.

use preclear_model::Source;
use preclear_model::approval::Lock;
use preclear_testkit::lock;

use super::{RULE, Repo, SIGNERS};
use crate::approved::at;
use crate::project::documents;

impl Repo {
    fn write_lock(&self, name: &str, images: &[String], key: &preclear_testkit::keys::Key) {
        self.write(name, "");
        lock::write(
            &self.path(name),
            &lock::entries(&lock::read_policy(&self.path("preclear.yaml")), images),
            key,
        );
    }
}

#[test]
fn a_lock_becomes_records_with_the_same_fields_and_the_same_output() {
    let repo = Repo::new("");
    repo.write_lock(
        "preclear.lock",
        &[
            at("r.test/web:v1", 1),
            at("r.test/web:v2", 2),
            at("r.test/api", 3),
        ],
        &repo.gate,
    );
    let lock = Lock::parse(&Source::new("lock", repo.read("preclear.lock"))).unwrap();
    repo.run("compile -o out --mutate --kubernetes 1.34")
        .exits(0)
        .says("3 approvals");
    let files = repo.files();
    repo.run("migrate").exits(2).says("there is no key");
    assert_eq!(repo.files(), files);

    repo.run("migrate --signing-key gate.key")
        .exits(0)
        .says("Moved 3 entries");
    assert!(repo.files_under("preclear.lock").is_empty());
    let moved = repo.records().into_iter().map(|name| {
        let mut record = documents(&repo.read(&name)).remove(0);
        record
            .as_object_mut()
            .unwrap()
            .retain(|field, _| field != "version" && field != "approver");
        serde_json::from_value(record).unwrap()
    });
    assert_eq!(moved.collect::<Lock>(), lock);
    repo.run("compile -o out --mutate --kubernetes 1.34 --check")
        .exits(0);
}

#[test]
fn each_lock_is_moved_only_by_the_approver_who_signed_it_off() {
    let repo = Repo::new("");
    let team = repo.new_key("team");
    repo.spec(&format!(
        "{SIGNERS}  team: {{key: team.pub}}\napprovers: [gate, team]\nlocks: [locks/]\n{RULE}"
    ));
    repo.write_lock("locks/team.lock", &[at("r.test/web:v1", 1)], &team);
    repo.run("migrate --signing-key gate.key")
        .exits(1)
        .says("\"team\" approved r.test/web in its lock");
    assert!(repo.records().is_empty());
    repo.run("migrate --signing-key team.key").exits(0);
    repo.run("compile -o out").exits(0).says("1 approval");
    assert!(repo.read("locks/team.lock").contains("entries: []"));
}

#[test]
fn a_lock_beside_records_still_counts_and_a_record_decides_its_tag() {
    let repo = Repo::new("");
    repo.write_lock("preclear.lock", &[at("r.test/web:stable", 1)], &repo.gate);
    let lock = repo.read("preclear.lock");
    let image = repo.release("web", "web", "stable");
    assert!(repo.deployed("web").contains(&image));
    repo.check(&at("r.test/web", 1)).exits(0);
    assert_eq!(repo.read("preclear.lock"), lock);
}

#[test]
fn sync_works_on_a_lock_and_migrating_needs_a_folder() {
    let repo = Repo::new("retention: {keep: 1}");
    repo.edit("preclear.yaml", "  approvals: approvals/\n", "");
    let images = ["v1", "v2", "v3"].map(|tag| repo.release("web", "web", tag));
    repo.check(&images[1]).exits(0);
    repo.check(&images[0]).exits(1).says("is not approved");
    repo.run("migrate --signing-key gate.key")
        .exits(2)
        .says("add `approvals: approvals/test/`");
}
