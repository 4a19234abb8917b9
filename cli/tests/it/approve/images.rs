//! Which images are looked up, and what is recorded for them.

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format};

use super::Shop;
use crate::project::policy_text;

#[test]
fn a_digest_beside_a_moved_tag_is_what_is_verified_once_it_is_known_to_be_meant() {
    let shop = Shop::new();
    let old = shop.signed("web", "v1");
    let new = shop.registry.push_image("web", "v1");
    shop.manifest(&[&format!("r.test/web:v1@{old}")]);
    shop.approve("app.yaml")
        .exits(1)
        .says(&format!("its tag points to {new}"));
    assert!(shop.approvals().is_empty());

    shop.requests();
    shop.approve(&format!("--image r.test/web:v1@{old}"))
        .exits(0);
    assert!(
        shop.requests()
            .iter()
            .all(|request| !request.ends_with("/v1"))
    );
    shop.approve("app.yaml").exits(0);
    assert_eq!(shop.tags(&old), [""; 0]);
    assert_eq!(
        shop.run("pin app.yaml").exits(0).stdout,
        shop.read("app.yaml")
    );

    shop.registry.copy(("web", old.as_str()), ("web", "v1"));
    shop.approve(&format!("--image r.test/web:v1@{new}"))
        .exits(1)
        .says("unsigned");
}

#[test]
fn a_moved_tag_is_approved_anew_and_the_old_digest_stays_for_a_rollback() {
    let shop = Shop::new();
    let old = shop.signed("web", "latest");
    shop.approve("--image r.test/web").exits(0);
    let new = shop.signed("web", "latest");
    shop.approve("--image r.test/web").exits(0);
    assert_eq!(
        (shop.tags(&old).len(), shop.tags(&new)),
        (0, vec!["latest".into()])
    );
    shop.registry.push_image("web", "latest");
    shop.approve("--image r.test/web").exits(1);
    assert_eq!(shop.tags(&new), ["latest"]);
}

#[test]
fn a_digest_that_is_absent_is_not_approved_even_with_a_signature_or_with_no_signer() {
    let shop = Shop::new();
    let digest = shop.signed("web", "v1");
    shop.registry.delete("web", digest.as_str());
    for fields in ["signedBy: [release]", "admit: approved"] {
        shop.require(fields);
        shop.approve(&format!("--image r.test/web@{digest}"))
            .exits(1)
            .says("MANIFEST_UNKNOWN");
    }
    assert!(shop.approvals().is_empty());
}

#[test]
fn an_index_is_approved_whole_unless_a_platform_is_chosen_on_its_evidence() {
    let shop = Shop::new();
    let platforms = ["unknown/unknown", "linux/arm64", "linux/amd64"];
    let (index, children) = shop.registry.push_index("web", "v1", &platforms);
    let amd64 = "--image r.test/web:v1 --platform linux/amd64";
    shop.approve(amd64)
        .exits(1)
        .says("neither it nor its index passes");

    shop.registry.attach(
        "web",
        &index,
        &Evidence::signature(&shop.release, &index),
        Format::Legacy,
    );
    shop.approve("--image r.test/web:v1").exits(0);
    shop.pin("r.test/web:v1").exits(0).says(index.as_str());
    shop.approve(amd64).exits(0);
    shop.pin("r.test/web:v1")
        .exits(0)
        .says(children[2].as_str());
    assert_eq!(
        shop.entry(&children[2]).unwrap().via,
        [index.clone()].into()
    );

    shop.requests();
    shop.approve(amd64).exits(0).says("1 unchanged");
    assert_eq!(shop.requests(), ["HEAD /v2/web/manifests/v1"]);
    shop.online("verify").exits(0).says("2 verified");
    shop.online(&format!("verify --image r.test/web@{}", children[2]))
        .exits(0);
    shop.online(&format!("verify --image r.test/web@{}", children[1]))
        .exits(1);
    let other = shop.approve("--image r.test/web:v1 --platform linux/s390x");
    other
        .exits(1)
        .says("no linux/s390x image, only [linux/arm64, linux/amd64]");

    shop.append_to_policy(&format!("revoked: [{{digest: '{index}', reason: leaked}}]"));
    shop.approve("--image r.test/web:v1 --platform linux/arm64")
        .exits(1)
        .says("revoked: leaked");
    shop.approve(&format!("--image r.test/web@{}", children[2]))
        .exits(1)
        .says("revoked: leaked");
}

#[test]
fn only_images_that_need_an_approval_are_looked_up() {
    let shop = Shop::new();
    shop.spec(
        "rules:
  - {name: ours, images: ['r.test/ours/**'], signedBy: [release]}
  - {name: pinned, images: [r.test/pinned], admit: pinned}
  - {name: any, images: [r.test/any], admit: any}
exceptions: [{images: [r.test/ours/mesh], reason: managed}]",
    );
    let digest = shop.registry.push_image("pinned", "v1");
    let elsewhere = format!("r.test/pinned@{}", Digest::of("not in the registry"));
    shop.manifest(&[
        "r.test/pinned:v1",
        &elsewhere,
        "r.test/any:v1",
        "r.test/ours/mesh:v1",
        "r.test/ours/skipped",
        "${IMAGE}",
    ]);
    shop.approve("app.yaml --skip r.test/ours/skipped --skip ${IMAGE}")
        .exits(0);
    assert_eq!(shop.requests(), ["GET /v2/pinned/manifests/v1"]);
    assert_eq!(shop.tags(&digest), ["v1"]);

    shop.approve("app.yaml --namespace kube-system")
        .exits(0)
        .says("No image had to be checked");
    shop.approve("app.yaml")
        .exits(1)
        .says("placeholder")
        .says("r.test/ours/skipped: it does not exist");
    shop.registry.push_image("ours/mesh", "v1");
    shop.approve("--image r.test/ours/mesh:v1")
        .exits(1)
        .says("unsigned");
}

#[test]
fn an_exception_that_will_end_makes_a_failure_a_warning() {
    let shop = Shop::new();
    shop.append_to_policy(
        "exceptions: [{images: ['r.test/**'], until: 2999-01-01, reason: moving}]",
    );
    let (good, bad) = (
        shop.signed("web", "v1"),
        shop.registry.push_image("db", "v1"),
    );
    shop.manifest(&["r.test/web:v1", "r.test/db:v1"]);
    shop.approve("app.yaml")
        .exits(0)
        .says("warning: r.test/db:v1");
    assert!(shop.entry(&good).is_some() && shop.entry(&bad).is_none());
}

#[test]
fn an_image_that_no_approval_could_admit_is_refused_without_a_request() {
    let shop = Shop::new();
    shop.spec(
        "rules:
  - {name: ours, images: [r.test/web], tags: {deny: [latest]}}
  - {name: old, images: [r.test/old], admit: never}",
    );
    for (image, why) in [
        ("r.test/web", "does not allow its tag"),
        ("r.test/old:v1", "never admits it"),
        ("r.test/other:v1", "no rule of policy \"test\" matches it"),
    ] {
        shop.manifest(&[image]);
        shop.approve("app.yaml").exits(1).says(why);
        shop.approve(&format!("--image {image}")).exits(1).says(why);
    }
    assert_eq!(shop.requests(), [""; 0]);
}

#[test]
fn each_policy_gets_its_own_records() {
    let shop = Shop::new();
    for (name, fields) in [
        ("apps", "signedBy: [release]"),
        ("infra", "admit: approved"),
    ] {
        let spec = format!(
            "{}approvers: [gate]
namespaces: {{selector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}
rules: [{{name: ours, images: [r.test/web], {fields}}}]",
            super::SIGNERS
        );
        shop.write(&format!("{name}.yaml"), policy_text(name, &spec));
    }
    shop.registry.push_image("web", "v1");
    shop.manifest(&["r.test/web:v1"]);
    shop.approve("app.yaml -p apps.yaml -p infra.yaml -n infra")
        .exits(0);
    shop.approve("app.yaml -p apps.yaml -p infra.yaml -n apps")
        .exits(1)
        .says("(policy \"apps\")");
    shop.signed("web", "v1");
    shop.approve("app.yaml -p apps.yaml -n apps").exits(0);
    let policies: Vec<_> = shop
        .entries()
        .into_iter()
        .map(|entry| entry.policy)
        .collect();
    assert_eq!(policies, ["apps", "infra"]);
}

#[test]
fn an_image_list_is_read_a_line_at_a_time_and_keep_going_records_what_passes() {
    let shop = Shop::new();
    let (web, db) = (
        shop.signed("web", "v1"),
        shop.registry.push_image("db", "v1"),
    );
    shop.write(
        "list",
        format!("# running\r\nr.test/web:v1@{web}\r\n\r\nr.test/db@{db}\r\n"),
    );
    shop.approve("--image-list list").exits(1).says("list:4:1");
    assert!(shop.approvals().is_empty());
    shop.approve("--image-list list --keep-going")
        .exits(1)
        .says("1 approved, 1 refused");
    assert!(shop.entry(&web).is_some() && shop.entry(&db).is_none());

    shop.write("list", "r.test/web:v1\nnot an image\n");
    shop.approve("--image-list list").exits(2).says("list:2:1");
}

#[test]
fn input_with_nothing_in_it_is_an_error_not_a_pass() {
    let shop = Shop::new();
    shop.write("empty.yaml", "");
    shop.online("verify empty.yaml")
        .exits(2)
        .says("no Kubernetes object");
    shop.approve("").exits(2).says("nothing to approve");
    shop.online("verify").exits(2).says("approvals/test");
}

#[test]
fn a_policy_that_needs_no_approvals_needs_no_record_signer_or_request() {
    let shop = Shop::new();
    shop.policy("rules: [{name: all, images: ['**'], admit: pinned}]");
    shop.manifest(&[&format!("r.test/web@{}", Digest::of(""))]);
    shop.online("approve app.yaml").exits(0);
    assert!(shop.approvals().is_empty() && shop.requests().is_empty());
    shop.registry.push_image("web", "v1");
    shop.online("approve --image r.test/web:v1")
        .exits(2)
        .says("has no approver");
}

#[test]
fn update_follows_the_tag_of_a_pinned_image_even_past_a_revoked_digest() {
    let shop = Shop::new();
    let old = shop.signed("web", "v1");
    shop.manifest(&[&format!("r.test/web:v1@{old}")]);
    shop.approve("app.yaml").exits(0);
    let new = shop.signed("web", "v1");
    shop.approve("app.yaml").exits(0);
    assert!(shop.entry(&new).is_none());

    shop.append_to_policy(&format!("revoked: [{{digest: '{old}', reason: leaked}}]"));
    let build = "build app.yaml -o dist --signing-key gate.key";
    shop.online(build).exits(1).says("it is revoked: leaked");
    shop.online(&format!("{build} --update")).exits(0);
    assert!(
        shop.read("dist/workloads/app.yaml")
            .contains(&format!("r.test/web:v1@{new}"))
    );

    shop.registry.push_image("web", "v1");
    shop.approve("app.yaml --update")
        .exits(1)
        .says("no signature");
    assert_eq!(shop.tags(&new), ["v1"]);
}

#[test]
fn a_named_image_is_refused_when_revoked_or_under_a_denied_tag_whatever_else_admits_it() {
    let shop = Shop::new();
    let digest = shop.signed("web", "latest");
    let verify = |tag: &str| shop.online(&format!("verify --image r.test/web{tag}@{digest}"));
    shop.require("signedBy: [release], tags: {deny: [latest]}");
    verify("").exits(0);
    verify(":latest").exits(1).says("does not allow its tag");
    shop.require("admit: any");
    verify("").exits(0);
    shop.append_to_policy(&format!(
        "revoked: [{{digest: '{digest}', reason: leaked}}]"
    ));
    verify("").exits(1).says("it is revoked: leaked");
}
