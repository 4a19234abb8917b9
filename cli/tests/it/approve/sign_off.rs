//! When a record is trusted, and what a run that is interrupted leaves behind.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use preclear_testkit::keys::{Key, base64};
use preclear_testkit::process::Run;
use preclear_testkit::records::{self, SIGN_OFF as PREDICATE_TYPE};

use super::{RECORDS, Shop};

/// Puts another sign-off in the place of those that the records have.
fn sign_off(shop: &Shop, key: &Key, predicate_type: &str) {
    shop.remove_folder("approvals/test/_sign-offs");
    let files: Vec<_> = shop.records().iter().map(|name| shop.path(name)).collect();
    records::sign_off(&shop.path(RECORDS), &files, key, predicate_type);
}

fn with_a_record() -> Shop {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    shop
}

#[test]
fn a_record_that_is_unsigned_edited_or_a_strangers_stops_every_command() {
    type Damage = fn(&Shop);
    let damages: [(Damage, &str); 6] = [
        (
            |shop| shop.remove_folder("approvals/test/_sign-offs"),
            "it is unsigned",
        ),
        (
            |shop| shop.edit_records(|text| text.replace("v1", "v2")),
            "it has been edited",
        ),
        (
            |shop| _ = shop.write(&shop.sign_offs()[0], "{}"),
            "it is unsigned",
        ),
        (
            |shop| sign_off(shop, &Key::generate(), PREDICATE_TYPE),
            "no approver",
        ),
        (
            |shop| sign_off(shop, &shop.release, PREDICATE_TYPE),
            "no approver",
        ),
        (
            |shop| sign_off(shop, &shop.gate, "https://other.test"),
            "it is unsigned",
        ),
    ];
    for (damage, why) in damages {
        let shop = with_a_record();
        shop.signed("web", "v3");
        shop.pin("r.test/web:v1").exits(0);
        for command in [
            "pin app.yaml --write",
            "check app.yaml",
            "approve app.yaml",
            "compile -o out",
        ] {
            shop.run(command).exits(0);
        }
        damage(&shop);
        let before = shop.approvals();
        shop.run("approve app.yaml").exits(1).says(why);
        shop.pin("r.test/web:v1").exits(1).says(why);
        shop.run("check app.yaml").exits(1).says(why);
        shop.run("compile -o out").exits(1).says(why);
        shop.approve("--image r.test/web:v3").exits(1).says(why);
        shop.approve("--reverify").exits(1).says(why);
        shop.online("verify").exits(1).says(why);
        shop.run("prune --keep 0 --signing-key gate.key")
            .exits(1)
            .says(why);
        assert_eq!(shop.approvals(), before);
    }
}

#[test]
fn only_an_approvers_key_signs_and_no_message_shows_it() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    let with = |key: &str| {
        let mut approve = shop.mirrored("approve --image r.test/web:v1");
        Run::of(
            approve
                .args(["--signing-key", key])
                .env("GATE", shop.gate.private_pem())
                // With no cosign to run, no KMS is asked.
                .env("PATH", shop.root()),
        )
    };
    with("release.key")
        .exits(1)
        .says("no approver of policy \"test\"");
    with("gate.pub").exits(2).says("it is a public key");
    with("awskms:///alias/gate").exits(2).says("install cosign");
    let pem = shop.gate.private_pem();
    with(&pem).exits(2).never_says(pem.lines().nth(1).unwrap());
    assert!(shop.approvals().is_empty());
    with("env://GATE").exits(0);
}

/// A run writes its sign-off and then each record, so these are the states that a kill can leave.
#[test]
fn a_kill_at_any_step_of_writing_leaves_trusted_records_and_the_next_run_finishes() {
    let shop = with_a_record();
    let old = shop.records();
    let digests = ["v2", "v3"].map(|tag| shop.signed("web", tag));
    let both = "--image r.test/web:v2 --image r.test/web:v3";
    shop.approve(both).exits(0);
    let finished = shop.approvals();
    let mut new = shop.records();
    new.retain(|name| !old.contains(name));

    for written in 0..new.len() {
        shop.restore("approvals", &finished);
        for name in &new[written..] {
            std::fs::remove_file(shop.path(name)).unwrap();
        }
        shop.pin("r.test/web:v1").exits(0);
        shop.manifest(&["r.test/web:v2", "r.test/web:v3"]);
        shop.run("pin app.yaml").exits(1).never_says("not trusted");
        shop.approve(both).exits(0);
        shop.run("pin app.yaml")
            .exits(0)
            .says(digests[0].as_str())
            .says(digests[1].as_str());
        assert_eq!(shop.records().len(), 3);
    }
}

#[test]
fn concurrent_runs_on_one_folder_lose_nothing() {
    let shop = Shop::new();
    let digests: Vec<_> = (0..8)
        .map(|at| shop.signed("web", &format!("v{at}")))
        .collect();
    shop.registry
        .set_delay(std::time::Duration::from_millis(40));
    std::thread::scope(|scope| {
        for at in 0..digests.len() {
            let shop = &shop;
            scope.spawn(move || shop.approve(&format!("--image r.test/web:v{at}")).exits(0));
        }
    });
    for (at, digest) in digests.iter().enumerate() {
        assert_eq!(shop.tags(digest), [format!("v{at}")]);
    }
    shop.pin("r.test/web:v0").exits(0);
}

#[test]
fn the_body_of_a_key_in_place_of_its_path_is_not_repeated() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    let pem = shop.gate.private_pem();
    let body: String = pem
        .lines()
        .filter(|line| !line.starts_with("-----"))
        .collect();
    // The second is the whole PEM in base64, as a CI variable with escaped line ends holds it.
    for key in [body, format!("{}\\n", base64(&pem))] {
        shop.online(&format!(
            "approve --image r.test/web:v1 --signing-key {key}"
        ))
        .exits(2)
        .says("not the place of one")
        .never_says(&key[..20]);
    }
}

#[test]
fn a_run_that_must_wait_for_another_says_so() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1")
        .exits(0)
        .never_says("Waiting");
    shop.signed("web", "v2");
    let turn = preclear_system::FileLock::to_write(shop.root(), || ()).unwrap();
    let mut run = shop
        .mirrored("approve --image r.test/web:v2 --signing-key gate.key")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stderr.take().unwrap()).lines();
    assert!(
        lines
            .next()
            .unwrap()
            .unwrap()
            .starts_with("Waiting for another run")
    );
    drop(turn);
    assert!(run.wait().unwrap().success());
}
