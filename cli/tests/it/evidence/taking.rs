//! Evidence that can lapse is judged again when a source newly takes an approved image.

use preclear_model::image::Digest;
use preclear_model::policy::predicate::VULN;
use preclear_testkit::evidence::{Evidence, Format, Signer};
use preclear_testkit::pki::in_days;
use preclear_testkit::registry::Response;
use preclear_testkit::reports::{Found, in_vuln, trivy};
use preclear_testkit::sigstore::Instance;

use super::scans::{CRITICAL, LISTED};
use crate::common::repo::{Repo, SIGNERS, deployment};

const SCANS: &str = "vulnerabilities: {deny: high}";

impl Repo {
    fn requiring(fields: &str) -> Self {
        let repo = Self::new("");
        repo.require(fields);
        repo
    }

    fn require(&self, fields: &str) {
        let rule = format!("{{name: ours, images: ['r.test/**'], signedBy: [release], {fields}}}");
        self.spec(&format!("{SIGNERS}approvers: [gate]\nrules: [{rule}]"));
    }

    fn scan(&self, digest: &Digest, days: i64, found: &[Found<'_>]) {
        let report = in_vuln(&trivy("amd64", in_days(days), found));
        let scan = Evidence::attestation(&self.release, digest, VULN, report);
        self.registry.attach("web", digest, &scan, Format::Bundle);
    }

    /// Publishes a tag of `web` with a clean scan, and releases it in an app.
    fn release_scanned(&self, app: &str, tag: &str) -> Digest {
        let digest = self.publish("web", tag);
        self.scan(&digest, -2, &[]);
        self.deploy(app, &format!("r.test/web:{tag}"));
        self.sync().exits(0);
        digest
    }
}

#[test]
fn production_cannot_take_what_staging_approved_once_a_newer_scan_is_critical() {
    let by_hand = "attestations: [{type: vuln, timeFrom: predicate.scanner.result.CreatedAt, \
                   where: '!has(predicate.scanner.result.Results[0].Vulnerabilities)'}]";
    for (rule, reason) in [(SCANS, LISTED), (by_hand, "`where` is false")] {
        let repo = Repo::requiring(rule);
        let digest = repo.release_scanned("staging", "v1");
        repo.scan(&digest, -1, &[CRITICAL]);
        for written in [
            "r.test/web:v1".into(),
            format!("r.test/web:v1@{digest}"),
            format!("r.test/web@{digest}"),
        ] {
            repo.deploy("prod", &written);
            let before = repo.files();
            repo.sync()
                .exits(1)
                .says(reason)
                .says("it is new to apps/prod");
            assert_eq!(repo.files(), before);
            repo.run("sync --check")
                .exits(1)
                .says("its evidence has not been verified again");
        }
        repo.scan(&digest, 0, &[]);
        repo.sync().exits(0);
        repo.run("sync --check").exits(0);
    }
}

#[test]
fn a_source_that_newly_takes_a_mirrors_copy_has_the_original_verified_again() {
    let repo = Repo::requiring(SCANS);
    repo.edit(
        "preclear.yaml",
        "  rules:",
        "  mirrors: {r.test: [m.test]}\n  rules:",
    );
    let digest = repo.release_scanned("staging", "v1");
    repo.scan(&digest, -1, &[CRITICAL]);
    repo.deploy("prod", &format!("m.test/web:v1@{digest}"));
    repo.sync().exits(1).says(LISTED);

    repo.scan(&digest, 0, &[]);
    repo.sync().exits(0);
    repo.run("sync --check").exits(0);
}

#[test]
fn what_a_source_has_and_its_own_rollback_need_no_registry_but_an_older_image_does() {
    let repo = Repo::requiring(SCANS);
    let digests = ["v1", "v2", "v3"].map(|tag| repo.release_scanned("web", tag));
    digests
        .iter()
        .for_each(|digest| repo.scan(digest, -1, &[CRITICAL]));
    repo.deploy("web", &format!("r.test/web:v1@{}", digests[0]));
    repo.run("sync --check")
        .exits(1)
        .says("has not been verified again");
    repo.sync().exits(1).says(LISTED);

    repo.registry.take_requests();
    for (tag, digest) in [("v3", &digests[2]), ("v2", &digests[1])] {
        repo.deploy("web", &format!("r.test/web:{tag}@{digest}"));
        repo.online("sync").exits(0);
    }
    std::fs::rename(repo.path("apps/web"), repo.path("apps/renamed")).unwrap();
    repo.online("sync").exits(0);
    assert!(repo.registry.take_requests().is_empty());
}

#[test]
fn the_result_is_a_signed_record_that_moves_no_tag_and_keeps_the_time_of_the_approval() {
    let repo = Repo::requiring(SCANS);
    let old = repo.release_scanned("old", "v1");
    let new = repo.release_scanned("new", "v1");
    let before = repo.entries();
    assert!(before.len() == 2 && before.iter().all(|entry| entry.verified_for.len() == 1));

    repo.deploy("prod", &format!("r.test/web@{old}"));
    repo.online("sync").exits(2).says("there is no key");
    repo.sync().exits(0);
    let added: Vec<_> = repo
        .entries()
        .into_iter()
        .filter(|entry| !before.contains(entry))
        .collect();
    let [record] = added.as_slice() else {
        panic!("{added:?}")
    };
    let first = before.iter().find(|entry| entry.digest == old).unwrap();
    assert_eq!(
        (&record.digest, record.verified, record.tags.len()),
        (&old, first.verified, 0)
    );
    assert_eq!(record.verified_for.first().unwrap().source, "apps/prod");
    repo.write("pod.yaml", deployment("any", "r.test/web:v1"));
    repo.run("pin pod.yaml").exits(0).says(new.as_str());
}

#[test]
fn only_the_record_shows_a_pull_request_s_check_that_the_image_was_verified_again() {
    let repo = Repo::requiring(SCANS);
    let digest = repo.release_scanned("staging", "v1");
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();
    repo.git("switch --quiet --create change").exits(0);
    repo.deploy("prod", &format!("r.test/web:v1@{digest}"));
    repo.online("sync --base main --signing-key gate.key")
        .exits(0);
    repo.registry.take_requests();
    repo.run("sync --check --base main").exits(0);
    repo.online("sync --base main").exits(0);
    assert!(repo.registry.take_requests().is_empty());

    // The change's own pins.txt still says that production has the image.
    repo.git("clean --force --quiet approvals").exits(0);
    repo.run("sync --check --base main")
        .exits(1)
        .says("its evidence has not been verified again");
    repo.scan(&digest, 0, &[CRITICAL]);
    repo.online("sync --base main --signing-key gate.key")
        .exits(1)
        .says(LISTED);
}

#[test]
fn the_record_of_a_first_release_does_not_stand_for_the_image_s_return() {
    let repo = Repo::requiring(SCANS);
    let [first, ..] = ["v1", "v2", "v3"].map(|tag| repo.release_scanned("web", tag));
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();
    repo.git("switch --quiet --create change").exits(0);
    repo.deploy("web", &format!("r.test/web:v1@{first}"));
    repo.online("sync --base main --signing-key gate.key")
        .exits(0);
    repo.run("sync --check --base main").exits(0);
    repo.git("clean --force --quiet approvals").exits(0);
    repo.run("sync --check --base main")
        .exits(1)
        .says("has not been verified again");
}

#[test]
fn a_registry_that_fails_releases_nothing_and_a_signature_alone_is_not_checked_again() {
    for (rule, code) in [(SCANS, 3), ("", 0)] {
        let repo = Repo::requiring(rule);
        let digest = repo.release_scanned("staging", "v1");
        repo.deploy("prod", &format!("r.test/web:v1@{digest}"));
        repo.registry.intercept(|_, _| Response::new(503, ""));
        let before = repo.approvals();
        repo.online("sync --signing-key gate.key --retries 0")
            .exits(code);
        assert_eq!(repo.approvals(), before);
    }
}

#[test]
fn adding_an_ignore_makes_nothing_stale_and_a_lower_threshold_does() {
    let repo = Repo::requiring(SCANS);
    repo.release_scanned("web", "v1");
    repo.require("vulnerabilities: {deny: high, ignore: [{id: CVE-2026-1, reason: Unused., until: 2020-01-01}]}");
    repo.run("sync --check").exits(0);
    for tighter in [
        "vulnerabilities: {deny: low}".into(),
        format!("{SCANS}, minAge: 1d"),
    ] {
        repo.require(&tighter);
        repo.run("sync --check").exits(1).says("stale");
    }
}

#[test]
fn sync_says_when_an_image_will_pass_min_age_and_releases_one_that_has() {
    let (repo, log) = (Repo::requiring(""), Instance::with_logs());
    repo.write("root.json", log.trusted_root());
    repo.require("minAge: 3d");
    repo.edit(
        "preclear.yaml",
        "{key: release.pub}",
        "{key: release.pub, requireLog: true, trustRoot: root.json}",
    );
    repo.deploy("web", "r.test/web:v1");
    let sync_signed_at = |time| {
        let digest = repo.registry.push_image("web", "v1");
        let signature = Evidence::signature(Signer::Witnessed(&repo.release, &log), &digest);
        repo.registry
            .attach("web", &digest, &signature.at(time), Format::Bundle);
        repo.sync()
    };
    let signed = in_days(-1);
    let passes = signed + jiff::SignedDuration::from_hours(72);
    sync_signed_at(signed)
        .exits(1)
        .says(&format!("it will pass at {passes:.0}"));
    sync_signed_at(in_days(-4)).exits(0);
    repo.run("sync --check").exits(0);
}
