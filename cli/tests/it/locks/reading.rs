//! When a lock is trusted.

use preclear_model::text::Encoding;
use preclear_testkit::keys::Key;
use preclear_testkit::lock;
use preclear_testkit::records::SIGN_OFF as PREDICATE_TYPE;

use super::LOCK;
use crate::approved::{at, digest};
use crate::common::incident::conflict;
use crate::common::repo::{RULE, Repo, SIGNERS};

const SIGN_OFF: &str = "preclear.lock.sigstore.json";

/// A lock approves `web:v1`, which an app runs.
fn locked() -> Repo {
    let repo = Repo::new("");
    repo.write_lock(LOCK, &[at("r.test/web:v1", 1)], &repo.gate);
    repo.deploy("web", &at("r.test/web:v1", 1));
    repo
}

#[test]
fn a_lock_that_is_unsigned_edited_or_a_strangers_stops_every_command() {
    type Damage = fn(&Repo);
    let damages: [(Damage, &str); 7] = [
        (|repo| repo.remove(SIGN_OFF), "it is unsigned"),
        (
            |repo| repo.edit(LOCK, "v1", "v2"),
            "it has been edited since it was signed off",
        ),
        (
            |repo| _ = repo.write(LOCK, conflict(&repo.read(LOCK), "")),
            "it has been edited",
        ),
        (
            |repo| _ = repo.write(SIGN_OFF, "{}"),
            "its sign-off is malformed",
        ),
        (
            |repo| lock::sign_off(&repo.path(LOCK), &Key::generate(), PREDICATE_TYPE),
            "it was signed off by",
        ),
        (
            |repo| lock::sign_off(&repo.path(LOCK), &repo.release, PREDICATE_TYPE),
            "no approver",
        ),
        (
            |repo| lock::sign_off(&repo.path(LOCK), &repo.gate, "https://other.test"),
            "predicate type",
        ),
    ];
    for (damage, why) in damages {
        let repo = locked();
        let offline = ["pin apps", "check apps", "compile -o out", "prune --keep 1"];
        let online = ["sync", "approve apps"];
        for command in offline.into_iter().chain(online) {
            repo.run(command).exits(0);
        }

        damage(&repo);
        let files = repo.files();
        for command in offline
            .into_iter()
            .chain(["migrate --signing-key gate.key"])
        {
            repo.run(command).exits(1).says(why);
        }
        let repair = "approve --reverify --accept-unsigned --signing-key gate.key";
        for command in online.into_iter().chain(["verify", repair]) {
            repo.online(command).exits(1).says(why).says("restore it");
        }
        assert_eq!(repo.files(), files);
    }
}

#[test]
fn a_lock_that_was_only_saved_in_another_way_still_counts() {
    let repo = locked();
    let crlf = |name| repo.read(name).replace('\n', "\r\n");
    let text = crlf(LOCK);
    repo.write(SIGN_OFF, Encoding::Utf16Le.encode(&crlf(SIGN_OFF)));
    for encoding in [Encoding::Utf8, Encoding::Utf8Bom, Encoding::Utf16Le] {
        repo.write(LOCK, encoding.encode(&text));
        repo.run("check apps").exits(0);
        repo.write(LOCK, encoding.encode(&text.replace("v1", "v2")));
        repo.run("check apps").exits(1).says("it has been edited");
    }
}

#[test]
fn the_second_sign_off_that_a_killed_run_left_keeps_a_lock_trusted() {
    const NEXT: &str = "preclear.lock.sigstore.json.next";
    let repo = locked();
    let (old_lock, old_sign_off) = (repo.read(LOCK), repo.read(SIGN_OFF));
    let new = at("r.test/web:v2", 2);
    repo.write_lock(LOCK, std::slice::from_ref(&new), &repo.gate);
    let new_lock = repo.read(LOCK);
    repo.write(NEXT, repo.read(SIGN_OFF))
        .write(SIGN_OFF, old_sign_off);

    repo.write(LOCK, old_lock);
    repo.run("check apps").exits(0);
    repo.check(&new).exits(1).says("is not approved");
    repo.write(LOCK, new_lock);
    repo.check(&new).exits(0);

    let gate = repo.read("gate.pub");
    repo.write("gate.pub", Key::generate().public_pem());
    repo.check(&new).exits(1).says("not trusted");
    repo.write("gate.pub", gate);
    repo.run("migrate --signing-key gate.key").exits(0);
    assert!(repo.files_under(LOCK).is_empty());
}

#[test]
fn every_lock_that_a_policy_names_is_read_and_the_later_entry_decides_a_tag() {
    let repo = Repo::new("locks: [a.lock, b.lock]");
    repo.deploy("web", "r.test/web:v1");
    let mut entries = repo.write_lock("a.lock", &[at("r.test/web:v1", 1)], &repo.gate);
    repo.run("compile -o out")
        .exits(2)
        .says("there is none at b.lock");

    let later = repo.write_lock("b.lock", &[at("r.test/web:v1", 2)], &repo.gate)[0].verified;
    for (seconds, decided) in [(-1, 2), (1, 1)] {
        entries[0].verified = later + jiff::SignedDuration::from_secs(seconds);
        lock::write(&repo.path("a.lock"), &entries, &repo.gate);
        repo.run("compile -o out").exits(0).says("2 approvals");
        repo.run("pin apps").exits(0).says(digest(decided).as_str());
    }
}

#[test]
fn a_teams_lock_is_trusted_for_its_own_repositories_only() {
    let repo = Repo::new("");
    let team = repo.new_key("team");
    let approvers = "approvers: [gate, {signer: team, images: [r.test/web]}]";
    repo.spec(&format!(
        "{SIGNERS}  team: {{key: team.pub}}\n{approvers}\nlocks: [locks/]\n{RULE}"
    ));
    let web = at("r.test/web:v1", 1);
    repo.write_lock("locks/web.lock", std::slice::from_ref(&web), &team);
    repo.check(&web).exits(0);

    repo.write_lock("locks/db.lock", &[at("r.test/db:v1", 2)], &team);
    repo.check(&web)
        .exits(1)
        .says("locks/db.lock is not trusted")
        .says("may not approve r.test/db");
}
