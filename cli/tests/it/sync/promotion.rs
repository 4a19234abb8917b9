//! Production takes only what has stood approved for staging.

use jiff::{SignedDuration, Timestamp};
use preclear_engine::release::sync::{Options, Report, sync};
use preclear_engine::{Context, Project, Signing};

use super::{RULE, Repo, SIGNERS, deployment, target};
use crate::project::policy_text;

const STARTS_EMPTY: &str = "accept: [{code: nothing-checked, in: Target prod, reason: New.}]";

/// Policies and Targets named `staging` and `prod`, each with a source of that name.
fn promoting(after: &str, staging_spec: &str) -> Repo {
    let repo = Repo::new("");
    let policy = |name: &str, rest: &str| {
        policy_text(
            name,
            &format!("approvals: approvals/{name}\n{SIGNERS}approvers: [gate]\n{rest}"),
        ) + &target(
            name,
            &format!(
                "policies: [{name}], sources: [apps/{name}], output: out/{name}, {STARTS_EMPTY}"
            ),
        )
    };
    let promoted = RULE.replace(
        "signedBy",
        &format!("promotedFrom: {{policy: staging{after}}}, signedBy"),
    );
    repo.write(
        "preclear.yaml",
        policy("staging", &format!("{RULE}{staging_spec}")) + "---\n" + &policy("prod", &promoted),
    );
    repo.write("apps/prod/app.yaml", "");
    repo
}

impl Repo {
    /// Syncs through the library, whose clock is an argument.
    fn sync_hours_ago(&self, hours: i64) -> Report {
        let project = Project::load(&[self.path("preclear.yaml")]).unwrap();
        let mut options = Options {
            signing: Signing::Key(self.path("gate.key").to_str().unwrap().into()),
            ..Default::default()
        };
        options
            .lookup
            .access
            .mirrors
            .push(format!("r.test={}", self.registry.host()).parse().unwrap());
        let context = Context::at(Timestamp::now() - SignedDuration::from_hours(hours));
        sync(&project, &options, &context).unwrap()
    }

    fn stage(&self, tag: &str, hours_ago: i64) -> String {
        let digest = self.publish("web", tag);
        self.deploy("staging", &format!("r.test/web:{tag}"));
        assert_eq!(self.sync_hours_ago(hours_ago).failure, None);
        format!("r.test/web:{tag}@{digest}")
    }
}

#[test]
fn a_tag_takes_stagings_digest_once_it_has_waited_whatever_the_registry_says() {
    let repo = promoting(", after: 24h", "");
    let staged = repo.stage("v1", 25);
    let moved = repo.publish("web", "v1");
    repo.stage("v2", 1);
    repo.publish("web", "v3");

    for (image, reason) in [
        ("r.test/web:v2".to_owned(), "cannot be promoted before"),
        ("r.test/web:v3".to_owned(), "has not approved this tag"),
        (
            format!("r.test/web@{moved}"),
            "policy \"staging\" has not approved it",
        ),
    ] {
        repo.deploy("prod", &image);
        repo.sync().exits(1).says(reason).says("not-promoted");
    }
    repo.deploy("prod", "r.test/web:v1");
    repo.sync().exits(0).says("promoted from staging");
    assert_eq!(repo.deployed("prod"), deployment("prod", &staged));
}

#[test]
fn with_no_wait_one_run_approves_for_staging_and_promotes() {
    let repo = promoting("", "");
    let digest = repo.publish("web", "v1");
    repo.deploy("staging", "r.test/web:v1");
    repo.deploy("prod", "r.test/web:v1");
    repo.sync().exits(0);
    assert!(repo.deployed("prod").contains(digest.as_str()));
}

#[test]
fn what_staging_has_revoked_is_not_promoted() {
    let repo = promoting("", "retention: {keep: 9, days: 0}");
    let image = repo.stage("v1", 2);
    repo.stage("v2", 1);
    repo.edit(
        "preclear.yaml",
        "retention: {keep: 9, days: 0}",
        &format!(
            "revoked: [{{digest: '{}', reason: CVE-1}}]",
            image.split_once('@').unwrap().1
        ),
    );
    repo.deploy("prod", &image);
    repo.sync().exits(1).says("has revoked it: CVE-1");
}

#[test]
fn staging_keeps_what_could_still_be_promoted_and_pruning_there_undoes_nothing() {
    let repo = promoting(", after: 24h", "retention: {keep: 1, days: 0}");
    let first = repo.stage("v1", 100);
    repo.deploy("prod", "r.test/web:v1");
    assert_eq!(repo.sync_hours_ago(70).failure, None);
    let second = repo.stage("v2", 60);
    repo.deploy("prod", "r.test/web:v2");
    assert_eq!(repo.sync_hours_ago(35).failure, None);
    repo.stage("v3", 33);
    repo.deploy("prod", "r.test/web:v3");
    assert_eq!(repo.sync_hours_ago(8).failure, None);
    for (tag, hours_ago) in [("v4", 7), ("v5", 6), ("v6", 5), ("v7", 0)] {
        repo.stage(tag, hours_ago);
    }
    let staged: String = repo
        .files_under("approvals/staging/r.test")
        .iter()
        .map(|name| repo.read(name))
        .collect();
    assert!(
        staged.contains("- v4") && !staged.contains("- v1"),
        "{staged}"
    );

    repo.online("approve --reverify --signing-key gate.key")
        .exits(0);
    let compiled = repo.read("out/prod/preclear-prod.1-of-1.yaml");
    for image in [first, second] {
        assert!(compiled.contains(image.rsplit_once(':').unwrap().1));
    }
    repo.run("sync --check").exits(0);
    repo.edit("preclear.yaml", "after: 24h", "after: 1h");
    repo.run("sync --check").exits(0);
    repo.edit("preclear.yaml", "after: 1h", "after: 48h");
    repo.run("compile -o out/all").exits(1).says("is stale");
}

#[test]
fn a_promotion_that_can_never_be_met_is_an_error_in_the_policy() {
    for (from, to, reason) in [
        (
            "policy: staging}",
            "policy: stagign}",
            "did you mean `staging`",
        ),
        ("policy: staging}", "policy: prod}", "in a circle"),
        (
            "promotedFrom",
            "admit: pinned, promotedFrom",
            "`promotedFrom` has no effect",
        ),
    ] {
        let repo = promoting("", "");
        repo.edit("preclear.yaml", from, to);
        repo.deploy("staging", "r.test/web:v1");
        repo.deploy("prod", "r.test/web:v1");
        repo.sync().exits(2).says(reason).says("preclear.yaml:");
    }
}

#[test]
fn diff_counts_a_shorter_wait_and_another_folder_as_loosening() {
    let repo = promoting(", after: 24h", "");
    let text = repo.read("preclear.yaml");
    for (from, to, code) in [
        ("24h", "48h", 0),
        ("24h", "1h", 1),
        ("promotedFrom: {policy: staging, after: 24h}, ", "", 1),
        ("approvals/prod", "elsewhere", 1),
    ] {
        repo.write("new.yaml", text.replace(from, to));
        repo.run("diff preclear.yaml new.yaml --fail-on-loosening")
            .exits(code)
            .never_says("Nothing changes");
    }
}

#[test]
fn verify_sees_a_promoted_tag_move_where_it_is_admitted_bare() {
    let repo = promoting("", "");
    repo.edit(
        "preclear.yaml",
        "promotedFrom",
        "admit: approved-tag, promotedFrom",
    );
    repo.stage("v1", 1);
    repo.deploy("prod", "r.test/web:v1");
    repo.sync().exits(0);
    repo.online("verify").exits(0);
    repo.publish("web", "v1");
    repo.online("verify").exits(1).says("its tag has moved");
}

#[test]
fn after_a_lost_key_one_run_proves_staging_and_then_what_had_waited_there() {
    let repo = promoting(", after: 24h", "");
    let image = repo.stage("v1", 25);
    repo.deploy("prod", "r.test/web:v1");
    repo.sync().exits(0);
    repo.new_key("gate");
    let recover = || repo.online("approve --reverify --accept-unsigned --signing-key gate.key");

    repo.edit("preclear.yaml", "24h", "48h");
    recover().exits(1).says("cannot be promoted before");
    repo.edit("preclear.yaml", "48h", "24h");
    recover().exits(0);
    repo.check(&image).exits(0);
}
