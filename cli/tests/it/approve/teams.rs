//! Several locks, and approvers who are limited to some repositories.

use preclear_testkit::lock::{SIGN_OFF as PREDICATE_TYPE, sign_off};

use super::{LOCK, SIGNERS, Shop};
use crate::project::policy_text;

const RULES: &str = "rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]";

#[test]
fn each_team_writes_its_own_lock_and_all_are_read() {
    let shop = Shop::new();
    let team = shop.new_key("team");
    let approvers = "approvers: [gate, {signer: team, images: [r.test/web]}]";
    shop.policy(&format!(
        "{SIGNERS}  team: {{key: team.pub}}\n{approvers}\nlocks: [locks/]\n{RULES}"
    ));
    let (web, db) = (shop.signed("web", "v1"), shop.signed("db", "v1"));
    let as_team = |arguments| {
        shop.online(&format!(
            "approve --signing-key team.key --lock locks/web.lock {arguments}"
        ))
    };

    as_team("--image r.test/web:v1 --image r.test/db:v1")
        .exits(1)
        .says("may not approve r.test/db");
    as_team("--image r.test/web:v1").exits(0);
    shop.approve("--image r.test/db:v1").exits(2).says("--lock");
    shop.approve("--image r.test/db:v1 --lock db.lock")
        .exits(2)
        .says("no policy would read db.lock");
    shop.approve("--image r.test/db:v1 --lock ./locks/db.lock")
        .exits(0);
    as_team("--image r.test/web:v1 --image r.test/db:v1")
        .exits(0)
        .says("2 unchanged");
    shop.pin("r.test/web:v1").exits(0).says(web.as_str());
    shop.pin("r.test/db:v1").exits(0).says(db.as_str());
    shop.manifest(&[&format!("r.test/web@{web}"), &format!("r.test/db@{db}")]);
    shop.run("check app.yaml").exits(0);
    shop.run("compile -o out").exits(0);

    sign_off(&shop.path("locks/db.lock"), &team, PREDICATE_TYPE);
    shop.pin("r.test/web:v1")
        .exits(1)
        .says("locks/db.lock is not trusted")
        .says("may not approve r.test/db");
}

#[test]
fn locks_that_disagree_on_a_tag_are_named_and_can_be_reconciled() {
    let shop = Shop::new();
    shop.append_to_policy("locks: [a.lock, b.lock]");
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1 --lock a.lock").exits(0);
    let moved = shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1 --lock b.lock")
        .exits(0)
        .says("a.lock and b.lock disagree");
    shop.pin("r.test/web:v1").exits(1);
    shop.approve("--image r.test/web:v1 --lock a.lock")
        .exits(0)
        .never_says("disagree");
    shop.pin("r.test/web:v1").exits(0).says(moved.as_str());
}

#[test]
fn signing_for_one_policy_does_not_vouch_for_anothers_entries() {
    let shop = Shop::new();
    let weak = shop.new_key("weak");
    shop.write(
        "prod.yaml",
        policy_text("prod", &format!("{SIGNERS}approvers: [gate]\n{RULES}")),
    );
    shop.policy(&format!(
        "{SIGNERS}  weak: {{key: weak.pub}}\napprovers: [gate, weak]\n{RULES}"
    ));
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1 -p prod.yaml").exits(0);
    // The entry for prod now stands as if the holder of the weak key had forged it.
    sign_off(&shop.path(LOCK), &weak, PREDICATE_TYPE);

    shop.approve("--image r.test/web:v1")
        .exits(2)
        .says("also holds entries of policy \"prod\"");
    shop.approve("--image r.test/web:v1 -p preclear.yaml -p prod.yaml")
        .exits(1)
        .says("no approver");
    shop.run("prune --drop-policy prod --signing-key gate.key")
        .exits(0)
        .says("Removed 1 entry");
    shop.approve("--image r.test/web:v1").exits(0);
}
