//! `preclear prune`.

use jiff::{SignedDuration, Timestamp};
use preclear_model::approval::Entry;
use preclear_model::image::Digest;
use preclear_testkit::records;
use serde_json::json;

use super::{RECORDS, Shop};

const AGES: [i64; 5] = [1, 10, 20, 30, 40];

/// Records of `web:vN` approved N days ago for each of [`AGES`], and one old `db`.
fn aged() -> Shop {
    let shop = Shop::new();
    let images = AGES.map(|days| format!("r.test/web:v{days}@{}", digest(days)));
    let images = images
        .into_iter()
        .chain([format!("r.test/db:v99@{}", digest(99))]);
    let date = |entry: &Entry| {
        let verified = Timestamp::now() - SignedDuration::from_hours(24 * age(entry));
        Entry {
            verified,
            ..entry.clone()
        }
    };
    let entries = records::entries(&records::read_policy(&shop.path("preclear.yaml")), images);
    let dated: Vec<_> = entries.iter().map(date).collect();
    records::write(&shop.path(RECORDS), &dated, "gate", &shop.gate);
    shop
}

fn digest(days: i64) -> Digest {
    Digest::of(days.to_string())
}

fn age(entry: &Entry) -> i64 {
    entry.tags.first().unwrap().as_str()[1..].parse().unwrap()
}

fn left_after(shop: &Shop, arguments: &str) -> Vec<i64> {
    shop.run(&format!("prune --signing-key gate.key {arguments}"))
        .exits(0);
    let mut ages: Vec<_> = shop.entries().iter().map(age).collect();
    ages.sort();
    ages
}

#[test]
fn the_last_digests_or_days_of_each_repository_are_kept() {
    assert_eq!(left_after(&aged(), "--keep 2"), [1, 10, 99]);
    assert_eq!(left_after(&aged(), "--keep-days 25"), [1, 10, 20]);
    let shop = aged();
    assert_eq!(left_after(&shop, "--keep 1 --keep-days 15"), [1, 10, 99]);
    shop.pin("r.test/web:v10").exits(0);
}

#[test]
fn what_manifests_and_running_pods_use_is_kept() {
    let shop = aged();
    shop.manifest(&["r.test/web:v20", &format!("r.test/web:v1@{}", digest(30))]);
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"},
        "spec": {"containers": [{"name": "c", "image": "r.test/web:moved"}]},
        "status": {"containerStatuses": [{"imageID": format!("docker-pullable://m.test/web@{}", digest(40))}]},
    });
    shop.write(
        "live.json",
        json!({"apiVersion": "v1", "kind": "List", "items": [pod]}).to_string(),
    );
    assert_eq!(
        left_after(&shop, "app.yaml live.json --keep 0"),
        [20, 30, 40]
    );
}

#[test]
fn a_revoked_release_does_not_push_out_the_one_to_roll_back_to() {
    let shop = aged();
    shop.append_to_policy(&format!(
        "revoked: [{{digest: '{}', reason: bad}}]",
        digest(1)
    ));
    assert_eq!(left_after(&shop, "--keep 1"), [1, 10, 99]);
}

#[test]
fn nothing_is_pruned_on_a_dry_run_without_a_limit_or_on_an_empty_dump() {
    let shop = aged();
    let before = shop.approvals();
    shop.run("prune --keep 4 --dry-run")
        .exits(0)
        .says(digest(40).as_str())
        .says("Would remove 1 approval");
    shop.run("prune --keep 9")
        .exits(0)
        .says("Removed 0 approvals");
    shop.run("prune --signing-key gate.key")
        .exits(2)
        .says("--keep");
    shop.write("live.json", "");
    shop.run("prune live.json --keep 0 --signing-key gate.key")
        .exits(2)
        .says("nothing was pruned");
    shop.write(
        "dumps/ns.json",
        r#"{"apiVersion": "v1", "kind": "Namespace"}"#,
    );
    for failed in [
        "",
        r#"{"apiVersion": "v1", "kind": "Status", "status": "Failure"}"#,
    ] {
        shop.write("dumps/live.json", failed);
        shop.run("prune dumps --keep 0 --signing-key gate.key")
            .exits(2)
            .says("live.json holds no");
    }
    assert_eq!(shop.approvals(), before);
}
