//! From a lock to records.

use preclear_testkit::{lock, records};

use super::LOCK;
use crate::approved::at;
use crate::common::repo::{RULE, Repo, SIGNERS};
use crate::project::policy_text;

#[test]
fn a_lock_becomes_records_with_the_same_fields_and_the_same_output() {
    let repo = Repo::new("");
    let images = [
        at("r.test/web:v1", 1),
        at("r.test/web:v2", 2),
        at("r.test/api", 3),
    ];
    let entries = repo.write_lock(LOCK, &images, &repo.gate);
    repo.run("compile -o all --mutate --kubernetes 1.34")
        .exits(0)
        .says("3 approvals");

    let files = repo.files();
    repo.run("migrate").exits(2).says("there is no key");
    assert_eq!(repo.files(), files);

    repo.run("migrate --signing-key gate.key")
        .exits(0)
        .says("Moved 3 entries");
    assert!(repo.files_under(LOCK).is_empty());
    assert_eq!(repo.entries(), entries);
    repo.run("compile -o all --mutate --kubernetes 1.34 --check")
        .exits(0);
}

#[test]
fn a_lock_is_moved_by_any_key_that_may_approve_all_of_it() {
    let repo = Repo::new("");
    let team = repo.new_key("team");
    repo.new_key("data");
    let signers = "  team: {key: team.pub}\n  data: {key: data.pub}\n";
    let approvers = "approvers: [gate, team, {signer: data, images: [r.test/db]}]\n";
    repo.spec(&format!(
        "{SIGNERS}{signers}{approvers}locks: [locks/]\n{RULE}"
    ));
    repo.write_lock(
        "locks/team.lock",
        &[at("r.test/web:v1", 1), at("r.test/db:v1", 2)],
        &team,
    );

    repo.run("migrate --signing-key data.key")
        .exits(1)
        .says("may not approve r.test/web");
    repo.run("migrate --signing-key release.key")
        .exits(1)
        .says("no approver");
    assert!(repo.records().is_empty());

    repo.run("migrate --signing-key gate.key").exits(0);
    repo.run("compile -o out").exits(0).says("2 approvals");
    assert!(repo.read("locks/team.lock").contains("entries: []"));
}

#[test]
fn a_lock_that_policies_share_is_moved_only_with_all_of_them() {
    let repo = Repo::new("");
    repo.write(
        "other.yaml",
        policy_text("other", &format!("{SIGNERS}approvers: [gate]\n{RULE}")),
    );
    let entries = ["preclear.yaml", "other.yaml"].map(|file| {
        records::entries(
            &records::read_policy(&repo.path(file)),
            [at("r.test/web:v1", 1)],
        )
    });
    lock::write(&repo.path(LOCK), &entries.concat(), &repo.gate);

    repo.run("migrate --signing-key gate.key")
        .exits(2)
        .says("also holds entries of policy \"other\"");
    repo.run("migrate --signing-key gate.key -p preclear.yaml -p other.yaml")
        .exits(0)
        .says("Moved 2 entries");
    assert_eq!(repo.files_under("approvals/other/r.test/web/").len(), 1);
}

#[test]
fn a_lock_beside_records_still_counts_and_a_record_decides_its_tag() {
    let repo = Repo::new("");
    repo.write_lock(LOCK, &[at("r.test/web:stable", 1)], &repo.gate);
    let lock = repo.read(LOCK);
    let image = repo.release("web", "web", "stable");
    assert!(repo.deployed("web").contains(&image));
    repo.check(&at("r.test/web", 1)).exits(0);
    assert_eq!(repo.read(LOCK), lock);
}

#[test]
fn a_job_that_would_change_a_lock_asks_for_migrate_and_works_after_it() {
    for command in [
        "prune --keep 0",
        "approve --reverify --signing-key gate.key",
    ] {
        let repo = Repo::new("");
        repo.write("apps/none/app.yaml", "");
        let image = format!("r.test/web:v1@{}", repo.publish("web", "v1"));
        repo.write_lock(LOCK, &[image], &repo.gate);
        let run = || {
            if command.starts_with("prune") {
                repo.run(command)
            } else {
                repo.online(command)
            }
        };

        let files = repo.files();
        run()
            .exits(2)
            .says("needs-migrating")
            .says("preclear migrate");
        assert_eq!(repo.files(), files);
        repo.online("verify").exits(0).says("1 verified");

        repo.run("migrate --signing-key gate.key").exits(0);
        run().exits(0);
    }
}

#[test]
fn a_policy_that_names_no_folder_gets_records_under_its_name_and_never_a_lock() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    repo.edit("preclear.yaml", "  approvals: approvals/\n", "");
    let images = ["v1", "v2", "v3"].map(|tag| repo.release("web", "web", tag));
    repo.check(&images[1]).exits(0);
    repo.check(&images[0]).exits(1).says("is not approved");
    assert_eq!(repo.files_under("approvals/test/r.test/web/").len(), 2);
    assert!(repo.files_under(LOCK).is_empty());
}
