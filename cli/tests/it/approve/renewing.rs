//! `approve --reverify`: changed rules, rotated keys and damaged records.

use preclear_testkit::evidence::{Evidence, Format};

use super::{SIGNERS, Shop};

#[test]
fn a_stale_entry_is_trusted_again_only_once_it_is_verified_again() {
    let shop = Shop::new();
    let (web, db) = (shop.signed("web", "v1"), shop.signed("db", "v1"));
    shop.approve("--image r.test/web:v1 --image r.test/db:v1")
        .exits(0);
    let (rotated, approved) = (shop.new_key("release"), shop.entry(&web).unwrap().verified);
    shop.pin("r.test/web:v1").exits(1).says("stale");
    shop.approve("--image r.test/web:v1")
        .exits(1)
        .says("not signed with that key");

    shop.registry.attach(
        "web",
        &web,
        &Evidence::signature(&rotated, &web),
        Format::Bundle,
    );
    let before = shop.approvals();
    shop.online("verify --image r.test/web:v1")
        .exits(0)
        .says("2 stale entries");
    shop.approve("--reverify").exits(1).says(db.as_str());
    assert_eq!(shop.approvals(), before);

    shop.approve("--reverify --drop-failed")
        .exits(0)
        .says(&format!("dropped  r.test/db@{db}"));
    shop.pin("r.test/web:v1").exits(0);
    assert_eq!(
        (shop.entry(&db), shop.entry(&web).unwrap().verified),
        (None, approved)
    );
}

#[test]
fn approving_a_stale_image_by_name_renews_it_and_keeps_its_tags() {
    let shop = Shop::new();
    let digest = shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    shop.registry.attach(
        "web",
        &digest,
        &Evidence::signature(&shop.gate, &digest),
        Format::Bundle,
    );
    shop.require("signedBy: [gate]");
    shop.pin("r.test/web:v1").exits(1).says("stale");
    shop.approve(&format!("--image r.test/web@{digest}"))
        .exits(0)
        .says("1 approved");
    shop.pin("r.test/web:v1").exits(0);
}

#[test]
fn the_sign_off_key_is_rotated_by_signing_again_while_both_are_approvers() {
    let shop = Shop::new();
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    shop.new_key("next");
    let approvers = |names| {
        let rules = "rules: [{name: ours, images: ['r.test/**'], signedBy: [release]}]";
        shop.policy(&format!(
            "{SIGNERS}  next: {{key: next.pub}}\napprovers: [{names}]\n{rules}"
        ));
    };
    approvers("next");
    shop.pin("r.test/web:v1").exits(1).says("no approver");
    approvers("gate, next");
    let entries = shop.entries();
    shop.online("approve --reverify --signing-key next.key")
        .exits(0);
    approvers("next");
    shop.pin("r.test/web:v1").exits(0);
    assert_eq!(shop.entries(), entries);
}

#[test]
fn accepting_unsigned_records_trusts_neither_their_digests_nor_their_tags() {
    let shop = Shop::new();
    let [old, new, gone] = ["v1", "v2", "v3"].map(|tag| shop.signed("web", tag));
    shop.approve("--image r.test/web:v1 --image r.test/web:v3")
        .exits(0);
    let forged = shop.registry.push_image("web", "evil");
    // One edit rolls v2 back to an old release, and the other slips in an image with no signature.
    shop.edit_records(|text| {
        text.replace("- v1", "- v2")
            .replace(gone.as_str(), forged.as_str())
    });
    let edited = shop.approvals();
    shop.registry.delete("web", "v3");

    shop.approve("--reverify --accept-unsigned")
        .exits(1)
        .says(forged.as_str());
    assert_eq!(shop.approvals(), edited);
    shop.approve("--reverify --accept-unsigned --drop-failed")
        .exits(0)
        .says("dropped  r.test/web:v3");
    shop.pin("r.test/web:v2").exits(0).says(new.as_str());
    assert_eq!((shop.tags(&old).len(), shop.entries().len()), (0, 2));
}

#[test]
fn a_child_cannot_borrow_the_evidence_of_an_index_that_does_not_list_it() {
    let shop = Shop::new();
    let (index, children) = shop.registry.push_index("web", "v1", &["linux/amd64"]);
    shop.registry.attach(
        "web",
        &index,
        &Evidence::signature(&shop.release, &index),
        Format::Bundle,
    );
    shop.approve("--image r.test/web:v1 --platform linux/amd64")
        .exits(0);
    let entries = shop.entries();
    let forged = shop.registry.push_image("web", "evil");
    shop.edit_records(|text| text.replace(children[0].as_str(), forged.as_str()));
    shop.approve("--reverify --accept-unsigned")
        .exits(1)
        .says(&format!("it does not list {forged}"));
    shop.edit_records(|text| text.replace(forged.as_str(), children[0].as_str()) + "\n");
    shop.approve("--reverify --accept-unsigned").exits(0);
    assert_eq!(shop.entries(), entries);
}

#[test]
fn records_whose_sign_off_is_broken_are_proved_again_and_what_rests_on_no_evidence_is_listed() {
    let shop = Shop::new();
    shop.spec("rules: [{name: a, images: [r.test/web], signedBy: [release]}, {name: b, images: [r.test/redis]}]");
    let (web, redis) = (
        shop.signed("web", "v1"),
        shop.registry.push_image("redis", "v1"),
    );
    shop.approve("--image r.test/web:v1 --image r.test/redis:v1")
        .exits(0);
    shop.write(&shop.sign_offs()[0], "<<<<<<< HEAD");
    shop.pin("r.test/web:v1").exits(1).says("it is unsigned");

    let report = shop
        .approve("--reverify --accept-unsigned --format json")
        .exits(0)
        .json();
    let listed = report["warnings"][0].as_str().unwrap();
    assert!(
        listed.contains("rest on no evidence") && listed.contains(redis.as_str()),
        "{listed}"
    );
    assert!(!listed.contains(web.as_str()));
    shop.pin("r.test/web:v1").exits(0);
    shop.pin("r.test/redis:v1").exits(0);
}

#[test]
fn an_index_that_was_written_into_an_unsigned_record_is_not_signed() {
    let shop = Shop::new();
    let other = shop.signed("web", "v0");
    shop.signed("web", "v1");
    shop.approve("--image r.test/web:v1").exits(0);
    let entries = shop.entries();
    shop.append_to_policy(&format!("revoked: [{{digest: '{other}', reason: leaked}}]"));
    shop.edit_records(|text| {
        text.replace("\nevidence:", &format!("\nvia: ['{other}']\nevidence:"))
    });
    shop.approve("--reverify --accept-unsigned")
        .exits(0)
        .says("it does not list");
    assert_eq!(shop.entries(), entries);
    shop.approve("--reverify --keep-going")
        .exits(2)
        .says("cannot be used with");
}
