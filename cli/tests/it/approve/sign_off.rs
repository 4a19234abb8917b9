//! When a lock is trusted, and what a run that is interrupted leaves behind.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use preclear_model::text::Encoding;
use preclear_testkit::keys::{Key, base64};
use preclear_testkit::lock::{SIGN_OFF as PREDICATE_TYPE, sign_off};
use preclear_testkit::process::Run;

use super::{LOCK, SIGN_OFF, Shop};

const NEXT: &str = "preclear.lock.sigstore.json.next";

fn with_a_lock() -> Shop {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    shop
}

#[test]
fn a_lock_that_is_unsigned_edited_or_a_strangers_stops_every_command() {
    type Damage = fn(&Shop);
    let damages: [(Damage, &str); 7] = [
        (
            |shop| std::fs::remove_file(shop.path(SIGN_OFF)).unwrap(),
            "it is unsigned",
        ),
        (
            |shop| _ = shop.write(LOCK, shop.read(LOCK).replace("v1", "v2")),
            "it has been edited since it was signed off",
        ),
        (
            |shop| _ = shop.write(SIGN_OFF, "{}"),
            "its sign-off is malformed",
        ),
        (
            |shop| sign_off(&shop.path(LOCK), &Key::generate(), PREDICATE_TYPE),
            "no approver",
        ),
        (
            |shop| sign_off(&shop.path(LOCK), &Key::generate(), PREDICATE_TYPE),
            "it was signed off by",
        ),
        (
            |shop| sign_off(&shop.path(LOCK), &shop.release, PREDICATE_TYPE),
            "no approver",
        ),
        (
            |shop| sign_off(&shop.path(LOCK), &shop.gate, "https://other.test"),
            "predicate type",
        ),
    ];
    for (damage, why) in damages {
        let shop = with_a_lock();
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
        let before = shop.files();
        shop.run("approve app.yaml").exits(1).says(why);
        shop.pin("r.test/web:v1").exits(1).says(why);
        shop.run("check app.yaml").exits(1).says(why);
        shop.run("compile -o out").exits(1).says(why);
        shop.approve("--image r.test/web:v3").exits(1).says(why);
        shop.approve("--reverify")
            .exits(1)
            .says("--accept-unsigned");
        shop.online("verify").exits(1).says(why);
        shop.run("prune --keep 0 --signing-key gate.key")
            .exits(1)
            .says(why);
        assert_eq!(shop.files(), before);
    }
}

#[test]
fn a_lock_that_was_only_saved_in_another_way_gets_a_message_that_says_so() {
    let shop = with_a_lock();
    let (text, crlf) = (shop.read(LOCK), shop.read(LOCK).replace('\n', "\r\n"));
    shop.write(
        SIGN_OFF,
        Encoding::Utf16Le.encode(&shop.read(SIGN_OFF).replace('\n', "\r\n")),
    );
    shop.pin("r.test/web:v1").exits(0);
    for (bytes, why) in [
        (crlf.clone().into(), "`*.lock -text`"),
        (crlf.clone().into(), "line ends were turned into CRLF"),
        (
            Encoding::Utf8Bom.encode(&text),
            "byte-order mark (BOM) was added",
        ),
        (
            Encoding::Utf16Le.encode(&crlf),
            "CRLF and it was saved as UTF-16",
        ),
        (crlf.replace("v1", "v2").into(), "it has been edited"),
    ] {
        shop.write(LOCK, bytes).run("verify").exits(1).says(why);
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
                .env("GATE", shop.gate.private_pem()),
        )
    };
    with("release.key")
        .exits(1)
        .says("no approver of policy \"test\"");
    with("gate.pub").exits(2).says("it is a public key");
    with("awskms:///alias/gate").exits(2).says("--no-sign");
    let pem = shop.gate.private_pem();
    with(&pem).exits(2).never_says(pem.lines().nth(1).unwrap());
    assert_eq!(shop.files(), [None, None]);
    with("env://GATE").exits(0);
}

#[test]
fn a_kill_at_any_step_of_writing_leaves_a_trusted_lock_that_the_next_run_tidies() {
    let shop = with_a_lock();
    let [old_lock, old_sign_off] = shop.files().map(Option::unwrap);
    shop.signed("web", "v2");
    shop.approve("--image r.test/web:v2").exits(0);
    let [new_lock, new_sign_off] = shop.files().map(Option::unwrap);

    shop.write(LOCK, &old_lock)
        .write(SIGN_OFF, &old_sign_off)
        .write(NEXT, &new_sign_off);
    shop.pin("r.test/web:v1").exits(0);
    shop.pin("r.test/web:v2").exits(1).never_says("not trusted");
    shop.approve("--image r.test/web:v2").exits(0);
    assert!(!shop.path(NEXT).exists());

    shop.write(LOCK, &new_lock)
        .write(SIGN_OFF, &old_sign_off)
        .write(NEXT, &new_sign_off);
    shop.pin("r.test/web:v2").exits(0);
    shop.online("approve --image r.test/web:v2").exits(0);
    assert_eq!(
        shop.files(),
        [Some(new_lock.clone()), Some(new_sign_off.clone())]
    );
    assert!(!shop.path(NEXT).exists());

    shop.new_key("gate");
    shop.write(SIGN_OFF, &old_sign_off)
        .write(NEXT, &new_sign_off);
    shop.pin("r.test/web:v2").exits(1).says("not trusted");
}

#[test]
fn concurrent_runs_on_one_lock_lose_nothing() {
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
    let turn = preclear_system::FileLock::to_write(shop.root(), || ()).unwrap();
    let mut run = shop
        .mirrored("verify")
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
