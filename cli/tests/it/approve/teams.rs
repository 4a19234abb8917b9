//! Approvers who are limited to some repositories, and policies that share a folder.

use preclear_testkit::records::{self, SIGN_OFF as PREDICATE_TYPE};

use super::{RECORDS, SIGNERS, Shop};
use crate::project::policy_text;

const RULES: &str = "rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]";

#[test]
fn each_team_signs_its_own_records_and_all_are_read() {
    let shop = Shop::new();
    let team = shop.new_key("team");
    let approvers = "approvers: [gate, {signer: team, images: [r.test/web]}]";
    shop.policy(&format!(
        "{SIGNERS}  team: {{key: team.pub}}\n{approvers}\n{RULES}"
    ));
    let (web, db) = (shop.signed("web", "v1"), shop.signed("db", "v1"));
    let as_team = |arguments| shop.online(&format!("approve --signing-key team.key {arguments}"));

    as_team("--image r.test/web:v1 --image r.test/db:v1")
        .exits(1)
        .says("may not approve r.test/db");
    assert!(shop.approvals().is_empty());
    as_team("--image r.test/web:v1").exits(0);
    shop.approve("--image r.test/db:v1").exits(0);
    as_team("--image r.test/web:v1 --image r.test/db:v1")
        .exits(0)
        .says("2 unchanged");

    shop.pin("r.test/web:v1").exits(0).says(web.as_str());
    shop.pin("r.test/db:v1").exits(0).says(db.as_str());
    shop.manifest(&[&format!("r.test/web@{web}"), &format!("r.test/db@{db}")]);
    shop.run("check app.yaml").exits(0);
    shop.run("compile -o out").exits(0);

    let record = shop.unsigned_record(&format!("r.test/db@{db}"), "team");
    records::sign_off(&shop.path(RECORDS), &[record], &team, PREDICATE_TYPE);
    shop.pin("r.test/web:v1")
        .exits(1)
        .says("is not trusted")
        .says("may not approve r.test/db");
}

#[test]
fn signing_for_one_policy_does_not_vouch_for_anothers_records() {
    let shop = Shop::new();
    let weak = shop.new_key("weak");
    let shared = format!("approvals: {RECORDS}\n{RULES}\n{SIGNERS}");
    shop.write(
        "prod.yaml",
        policy_text("prod", &format!("{shared}approvers: [gate]")),
    );
    shop.policy(&format!(
        "{shared}  weak: {{key: weak.pub}}\napprovers: [gate, weak]"
    ));
    let image = format!("r.test/web:v1@{}", shop.signed("web", "v1"));

    let forged = records::entries(&records::read_policy(&shop.path("prod.yaml")), [image]);
    records::write(&shop.path(RECORDS), &forged, "gate", &weak);
    shop.pin("r.test/web:v1").exits(1).says("cannot pin");
    shop.approve("--image r.test/web:v1")
        .exits(0)
        .says("1 approved");
    let both = "--image r.test/web:v1 -p preclear.yaml -p prod.yaml";
    shop.approve(both)
        .exits(1)
        .says("no approver of policy \"prod\"");

    shop.run("prune --drop-policy prod")
        .exits(0)
        .says("Removed 1 approval");
    shop.approve(both).exits(0);
}
