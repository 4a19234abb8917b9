//! A record counts only as an approver signed it.

use preclear_model::image::Digest;
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::keys::Key;
use preclear_testkit::records::sign_off;
use preclear_testkit::registry::Response;
use preclear_verifier::sign_off::PREDICATE_TYPE;

use super::{RULE, Repo, SIGNERS};

const TEAMS: &str =
    "  web: {key: web.pub}\napprovers: [gate, {signer: web, images: [r.test/web]}]\n";

impl Repo {
    /// Writes a record under its right name, and signs it off if there is a key.
    fn forge(&self, repository: &str, text: &str, key: Option<&Key>) -> String {
        let name = format!(
            "approvals/r.test/{repository}/{}.yaml",
            &Digest::of(text).sha256_hex().unwrap()[..32]
        );
        self.write(&name, text);
        if let Some(key) = key {
            sign_off(
                &self.path("approvals"),
                &[self.path(&name)],
                key,
                PREDICATE_TYPE,
            );
        }
        name
    }
}

#[test]
fn a_project_with_no_approval_compiles_and_a_lost_folder_does_not() {
    let repo = Repo::new("");
    repo.run("compile -o out").exits(0).says("has no approval");
    repo.release("web", "web", "v1");
    std::fs::remove_dir_all(repo.path("approvals")).unwrap();
    repo.run("compile -o out")
        .exits(2)
        .says("approvals is missing");
    repo.sync().exits(2).says("approvals is missing");
}

#[test]
fn a_record_shows_its_digest_and_approver_and_one_sign_off_covers_a_run() {
    let repo = Repo::new("");
    let digest = repo.publish("a", "v1");
    for app in ["a", "b", "c"] {
        repo.deploy(app, &format!("r.test/{app}:v1"));
    }
    repo.publish("b", "v1");
    repo.publish("c", "v1");
    repo.sync().exits(0);
    assert_eq!((repo.records().len(), repo.sign_offs().len()), (3, 1));
    let record = repo.read(&repo.records()[0]);
    for text in [
        digest.as_str(),
        "approver: gate",
        "- v1",
        "fingerprint: sha256:",
    ] {
        assert!(record.contains(text), "{text} in {record}");
    }
}

#[test]
fn a_record_that_an_approver_did_not_sign_as_it_is_stops_every_command_until_it_is_deleted() {
    let repo = Repo::new("");
    let web = repo.new_key("web");
    repo.spec(&format!("{SIGNERS}{TEAMS}{RULE}"));
    let image = repo.release("web", "web", "v1");
    let genuine = repo.read(&repo.records()[0]);
    let sound = repo.approvals();
    let evil = Digest::of("evil");
    let forged = genuine.replace(image.split_once('@').unwrap().1, evil.as_str());
    let as_web = forged.replace("approver: gate", "approver: web");
    let next_century = forged.replace("verified: \"20", "verified: \"21");

    for (repository, text, key, reason) in [
        ("web", &forged, None, "it is unsigned"),
        (
            "web",
            &forged,
            Some(&Key::generate()),
            "no approver of policy \"test\" by that name",
        ),
        ("web", &forged, Some(&repo.release), "no approver"),
        ("web", &forged, Some(&web), "it names the approver \"gate\""),
        (
            "api",
            &as_web.replace("r.test/web", "r.test/api"),
            Some(&web),
            "who may not approve r.test/api",
        ),
        ("api", &forged, Some(&repo.gate), "edited or moved"),
        ("web", &next_century, Some(&repo.gate), "in the future"),
        (
            "web",
            &"<<<<<<< HEAD".to_owned(),
            None,
            "it has been edited",
        ),
    ] {
        let name = repo.forge(repository, text, key);
        repo.run("compile -o out")
            .exits(1)
            .says(&name)
            .says(reason)
            .says("delete it");
        repo.restore("approvals", &sound);
    }
    repo.forge("web", &as_web, Some(&web));
    repo.check(&format!("r.test/web@{evil}")).exits(0);

    let name = repo
        .records()
        .into_iter()
        .find(|name| repo.read(name) == genuine)
        .unwrap();
    repo.edit(&name, "- v1", "- v2");
    for command in [
        "sync",
        "check apps",
        "pin apps",
        "verify",
        "prune --keep 1",
        "approve apps",
    ] {
        repo.run(command).exits(1).says(&name).says("edited");
    }
    repo.remove(&name);
    repo.sync().exits(0);
    repo.check(&image).exits(0);
}

#[test]
fn records_that_git_or_an_editor_saved_in_another_way_still_count() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    for name in repo
        .files_under("approvals/")
        .into_iter()
        .chain(repo.files_under("out/"))
    {
        repo.write(
            &name,
            format!("\u{feff}{}", repo.read(&name).replace('\n', "\r\n")),
        );
    }
    repo.run("sync --check").exits(0);
}

#[test]
fn a_team_signs_its_own_repositories_only() {
    let repo = Repo::new("");
    repo.new_key("web");
    repo.spec(&format!("{SIGNERS}{TEAMS}{RULE}"));
    repo.publish("web", "v1");
    repo.publish("api", "v1");
    repo.online("approve --image r.test/web:v1 --signing-key web.key")
        .exits(0);
    assert!(repo.read(&repo.records()[0]).contains("approver: web"));
    repo.online("approve --image r.test/api:v1 --signing-key web.key")
        .exits(1)
        .says("may not approve r.test/api");
    repo.online("approve --image r.test/api:v1 --signing-key gate.key")
        .exits(0);

    repo.online("approve --reverify --signing-key web.key")
        .exits(0);
    assert!(repo.read(&repo.records()[0]).contains("approver: gate"));
    repo.run("compile -o out").exits(0).says("2 approvals");
}

#[test]
fn records_stand_when_a_signer_is_added_and_go_stale_when_their_key_is_replaced() {
    let repo = Repo::new("");
    let image = repo.release("web", "web", "v1");
    repo.new_key("next");
    let spec = |rule: &str| {
        repo.spec(&format!(
            "{SIGNERS}  next: {{key: next.pub}}\napprovers: [gate]\n{}",
            RULE.replace("[release]", rule)
        ))
    };
    spec("[release, next]");
    repo.run("sync --check").exits(0);
    for tighter in [
        "[release, next], threshold: 2",
        "[next]",
        "[release], annotations: {a: b}",
    ] {
        spec(tighter);
        repo.run("compile -o out").exits(1).says("is stale");
    }

    spec("[release]");
    let replacement = repo.new_key("release");
    repo.run("compile -o out").exits(1).says("is stale");
    repo.sync().exits(1);
    let digest = image.split_once('@').unwrap().1.parse().unwrap();
    repo.registry.attach(
        "web",
        &digest,
        &Evidence::signature(Signer::Key(&replacement), &digest),
        Format::Bundle,
    );
    repo.sync().exits(0);
}

#[test]
fn the_sign_off_key_rotates_and_records_keep_their_time() {
    let repo = Repo::new("");
    let revoked = repo.release("web", "web", "v1");
    let image = repo.release("web", "web", "v2");
    let times = || {
        let lines = repo.records().into_iter().map(|name| {
            repo.read(&name)
                .lines()
                .find(|line| line.starts_with("verified"))
                .unwrap()
                .to_owned()
        });
        lines.collect::<std::collections::BTreeSet<_>>()
    };
    let before = times();
    repo.new_key("next");
    let revocation = format!(
        "revoked: [{{digest: '{}'}}]",
        revoked.split_once('@').unwrap().1
    );
    let spec = |approvers| {
        repo.spec(&format!(
            "{SIGNERS}  next: {{key: next.pub}}\napprovers: {approvers}\n{RULE}{revocation}"
        ))
    };
    spec("[next]");
    repo.check(&image).exits(1).says("is not trusted");
    spec("[gate, next]");
    repo.online("approve --reverify --signing-key next.key")
        .exits(0);
    spec("[next]");
    repo.check(&image).exits(0);
    assert_eq!((times(), repo.sign_offs().len()), (before, 1));
}

#[test]
fn a_lost_key_is_replaced_by_proving_every_record_again() {
    let repo = Repo::new("");
    let image = repo.release("web", "web", "v1");
    let unsigned = repo.registry.push_image("web", "evil");
    let forged = repo
        .read(&repo.records()[0])
        .replace(image.split_once('@').unwrap().1, unsigned.as_str());
    repo.forge("web", &forged, None);
    repo.new_key("gate");
    repo.online("approve --reverify --signing-key gate.key")
        .exits(1)
        .says("is not trusted");
    repo.online("approve --reverify --accept-unsigned --signing-key gate.key")
        .exits(1);
    repo.online("approve --reverify --accept-unsigned --drop-failed --signing-key gate.key")
        .exits(0)
        .says("dropped");
    repo.check(&image).exits(0);
    repo.check(&format!("r.test/web@{unsigned}"))
        .exits(1)
        .says("is not approved");
}

#[test]
fn a_record_is_dropped_when_its_own_evidence_goes_but_not_when_all_is_hidden() {
    let repo = Repo::new("");
    let kept = repo.release("web", "web", "v1");
    let withdrawn = repo.release("web", "web", "v2");
    let drop_failed = || repo.online("approve --reverify --drop-failed --signing-key gate.key");
    repo.registry.intercept(|request, response| {
        if request.target.contains("/sha256-") {
            Response::error(404, "MANIFEST_UNKNOWN", "")
        } else {
            response
        }
    });
    drop_failed().exits(3).says("proxy cache");
    assert_eq!(repo.records().len(), 2);

    repo.registry.intercept(|_, response| response);
    repo.registry.delete(
        "web",
        &withdrawn.split_once('@').unwrap().1.replace(':', "-"),
    );
    drop_failed().exits(0);
    repo.check(&kept).exits(0);
    repo.check(&withdrawn).exits(1).says("is not approved");
}

#[test]
fn the_later_record_decides_a_tag() {
    let repo = Repo::new("");
    let first = repo.publish("web", "stable");
    repo.deploy("web", "r.test/web:stable");
    let approve_and_pin = || {
        repo.online("approve apps --signing-key gate.key").exits(0);
        repo.run("pin apps").exits(0)
    };
    approve_and_pin().says(first.as_str());
    let second = repo.publish("web", "stable");
    approve_and_pin().says(second.as_str());
    repo.registry
        .copy(("web", first.as_str()), ("web", "stable"));
    approve_and_pin().says(first.as_str());
    repo.online("approve --reverify --signing-key gate.key")
        .exits(0);
    repo.run("pin apps").exits(0).says(first.as_str());
}

#[test]
fn a_platforms_record_names_its_index_so_that_revoking_that_reaches_it() {
    let repo = Repo::new("");
    let (index, children) = repo
        .registry
        .push_index("web", "v1", &["linux/amd64", "linux/arm64"]);
    repo.registry.attach(
        "web",
        &index,
        &Evidence::signature(Signer::Key(&repo.release), &index),
        Format::Bundle,
    );
    repo.deploy("web", "r.test/web:v1");
    repo.online("sync --signing-key gate.key --platform linux/arm64")
        .exits(0);
    assert!(repo.deployed("web").contains(children[1].as_str()));
    repo.online("verify").exits(0);
    repo.edit(
        "preclear.yaml",
        "  rules:",
        &format!("  revoked: [{{digest: '{index}'}}]\n  rules:"),
    );
    repo.run("check apps").exits(1).says("is revoked");
}

#[test]
fn a_tag_whose_newest_digest_is_dropped_does_not_fall_back_to_an_older_one() {
    let repo = Repo::new("");
    let second = repo.new_key("second");
    repo.edit(
        "preclear.yaml",
        "signers:\n",
        "signers:\n    second: {key: second.pub}\n",
    );
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "admit: approved-tag, signedBy: [release, second]",
    );
    let approve = |flags: &str| repo.online(&format!("approve --signing-key gate.key {flags}"));
    let old = repo.publish("web", "v1");
    approve("--image r.test/web:v1").exits(0);
    repo.registry.push_signed(
        "web",
        "v1",
        &second,
        preclear_testkit::evidence::Format::Bundle,
    );
    approve("--image r.test/web:v1").exits(0);
    repo.check("r.test/web:v1").exits(0);

    repo.edit("preclear.yaml", "[release, second]", "[release]");
    approve("--reverify --drop-failed").exits(0);
    repo.check(&format!("r.test/web@{old}")).exits(0);
    repo.check("r.test/web:v1").exits(1).says("r.test/web:v1");
}
