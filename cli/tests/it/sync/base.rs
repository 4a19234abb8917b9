//! `sync --base`: a pull request, judged beside the branch that it is for.

use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;

use super::{Repo, deployment, target};

impl Repo {
    /// Commits what is there as main, and starts a branch.
    pub(super) fn start_branch(&self) {
        self.git("init --quiet --initial-branch main").exits(0);
        self.write(".gitignore", "pod.json\n");
        self.commit();
        self.git("switch --quiet --create change").exits(0);
    }

    pub(super) fn sync_branch(&self) -> Run {
        self.online("sync --base main --signing-key gate.key")
    }

    pub(super) fn check_branch(&self) -> Run {
        self.run("sync --check --base main")
    }

    fn bump(&self, app: &str, tag: &str) -> String {
        let digest = self.publish(app, tag);
        self.deploy(app, &format!("r.test/{app}:{tag}"));
        format!("r.test/{app}:{tag}@{digest}")
    }
}

#[test]
fn what_main_runs_outlasts_any_number_of_pushes_to_one_pull_request() {
    for (flag, code) in [("--base main", 0), ("", 1)] {
        let repo = Repo::new("retention: {keep: 3, days: 0}");
        let running = repo.release("web", "web", "v1");
        repo.start_branch();
        for tag in ["v2", "v3", "v4"] {
            repo.bump("web", tag);
            repo.online(&format!("sync --signing-key gate.key {flag}"))
                .exits(0);
            repo.commit();
        }
        repo.check(&running).exits(code);
        repo.check_branch().exits(code);
    }
}

#[test]
fn with_the_default_days_it_does_so_with_no_flag() {
    let repo = Repo::new("retention: {keep: 3}");
    let running = repo.release("web", "web", "v1");
    repo.start_branch();
    for tag in ["v2", "v3", "v4"] {
        repo.release("web", "web", tag);
    }
    repo.check(&running).exits(0);
    repo.check_branch().exits(0);
}

#[test]
fn a_reverted_release_gets_its_approval_back_with_no_key() {
    let repo = Repo::new("retention: {keep: 1}");
    repo.release("web", "web", "v1");
    repo.start_branch();
    let running = repo.release("web", "web", "v2");
    repo.commit();
    repo.git("branch --force main").exits(0);
    repo.git("revert --no-edit HEAD").exits(0);

    repo.check(&running).exits(1).says("is not approved");
    repo.check_branch().exits(1).says("is out of date");
    repo.run("sync --base main").exits(0);
    repo.check(&running).exits(0);
    repo.check_branch().exits(0);
    repo.run("sync --check").exits(0);
}

#[test]
fn nothing_new_is_signed_under_a_loosening_and_one_with_nothing_to_sign_passes() {
    for (word, from, to) in [
        ("rule", ", signedBy: [release]", ""),
        (
            "approver",
            "approvers: [gate]",
            "approvers: [gate, release]",
        ),
        (
            "exception",
            "  rules:",
            "  exceptions: [{images: [other.test/x], reason: A test.}]\n  rules:",
        ),
        (
            "lifted",
            "reason: CVE-1",
            "reason: CVE-1, lifted: A false alarm.",
        ),
    ] {
        let repo = Repo::new(&format!(
            "revoked: [{{digest: 'sha256:{}', reason: CVE-1}}]",
            "0".repeat(64)
        ));
        repo.release("web", "web", "v1");
        repo.start_branch();
        repo.edit("preclear.yaml", from, to);
        repo.sync_branch().exits(0);
        repo.check_branch().exits(0);

        repo.bump("web", "v2");
        let before = repo.files();
        repo.sync_branch()
            .exits(1)
            .says("loosens the policy of main")
            .says(word);
        assert_eq!(repo.files(), before);
    }
}

#[test]
fn a_swapped_key_file_is_a_loosening_that_no_list_of_paths_has_to_name() {
    let repo = Repo::new("");
    repo.deploy("web", "r.test/web:v1");
    repo.start_branch();
    repo.registry
        .push_signed("web", "v1", &repo.new_key("release"), Format::Bundle);
    repo.write("apps/api/app.yaml", deployment("api", "r.test/web:v1"));
    repo.sync_branch()
        .exits(1)
        .says("signer release is someone else");
    assert_eq!(repo.records(), [""; 0]);
}

#[test]
fn a_record_that_the_change_signed_for_itself_is_not_signed_again_by_the_gate() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.start_branch();
    repo.new_key("mine");
    repo.edit(
        "preclear.yaml",
        "approvers: [gate]",
        "approvers: [gate, mine]",
    );
    repo.edit(
        "preclear.yaml",
        "signers:\n",
        "signers:\n    mine: {key: mine.pub}\n",
    );
    repo.bump("web", "v2");
    repo.online("sync --signing-key mine.key").exits(0);
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], imageConfig: {where: 'true'}",
    );
    repo.sync_branch()
        .exits(1)
        .says("loosens the policy of main");
}

#[test]
fn a_new_target_a_new_revocation_and_a_tightening_may_come_with_a_release() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.start_branch();
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], imageConfig: {where: 'true'}",
    );
    repo.write(
        "preclear.yaml",
        repo.read("preclear.yaml") + &target("dev", "sources: [apps/web], output: dev-out"),
    );
    let image = repo.bump("web", "v2");
    repo.check_branch()
        .exits(1)
        .says("has only a stale approval");
    repo.sync_branch().exits(0);
    repo.check_branch().exits(0);
    repo.check(&image).exits(0);
}

#[test]
fn a_loosening_that_main_made_or_has_merged_is_not_the_branch_s() {
    let repo = Repo::new("exceptions: [{images: [other.test/x], reason: A test.}]");
    repo.release("web", "web", "v1");
    repo.start_branch();
    repo.on_branch("tighter", || {
        repo.edit(
            "preclear.yaml",
            "exceptions: [{images: [other.test/x], reason: A test.}]",
            "",
        )
    });
    repo.git("merge --quiet tighter").exits(0);
    repo.git("switch --quiet change").exits(0);
    repo.bump("web", "v2");
    repo.sync_branch().exits(0);
}

#[test]
fn a_source_that_fails_in_the_same_way_on_main_stops_nobody_else() {
    for (broken, otherwise) in [
        ("kind: [".to_owned(), "kind: {".to_owned()),
        (
            deployment("api", "r.test/api:missing"),
            deployment("api", "r.test/api:other"),
        ),
        (
            deployment("api", "elsewhere.test/api:v1"),
            deployment("api", "elsewhere.test/api:v2"),
        ),
    ] {
        let repo = Repo::new("retention: {keep: 1, days: 0}");
        let running = repo.release("api", "api", "v1");
        repo.release("web", "web", "v1");
        repo.write("apps/api/app.yaml", broken);
        repo.start_branch();

        let released = repo.bump("web", "v2");
        assert_ne!(repo.sync().code, Some(0));
        repo.sync_branch()
            .exits(0)
            .says("apps/api")
            .says("fails in the same way on main");
        repo.check_branch()
            .exits(0)
            .says("fails in the same way on main");
        repo.check(&released).exits(0);
        repo.check(&running).exits(0);
        assert!(
            repo.read("out/pins.txt")
                .contains("r.test/api in apps/api\n  now :v1@")
        );

        repo.write("apps/api/app.yaml", otherwise);
        let other_failure = repo.check_branch().never_says("fails in the same way");
        assert_ne!(other_failure.code, Some(0));
    }
}

#[test]
fn a_source_that_the_change_s_own_tightening_breaks_is_not_excused() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.start_branch();
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], imageConfig: {where: 'false'}",
    );
    repo.sync_branch()
        .exits(1)
        .says("web:v1")
        .never_says("fails in the same way");
}

#[test]
fn a_pull_request_cannot_have_files_written_outside_the_checkout() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.start_branch();
    repo.check_branch().exits(0);
    let policy = repo.read("preclear.yaml");
    for (old, new) in [
        ("output: out", "output: ../elsewhere"),
        ("output: out", "output: none/../../elsewhere"),
        ("output: out", "output: .git/elsewhere"),
        ("approvals: approvals/", "approvals: ../elsewhere/"),
    ] {
        repo.write("preclear.yaml", policy.replace(old, new));
        repo.check_branch()
            .exits(2)
            .says("is not among the checkout's files");
    }
}

#[test]
fn missing_history_is_bad_input() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.check_branch().exits(2).says("no Git checkout");
    repo.start_branch();
    repo.run("sync --base origin/main")
        .exits(2)
        .says("fetch-depth: 0");
    repo.run("sync --base=--output=x")
        .exits(2)
        .says("fetch-depth: 0");
    repo.git("checkout --quiet --orphan alone").exits(0);
    repo.git("commit --message Alone").exits(0);
    repo.check_branch().exits(2).says("share no commit");
}

#[test]
fn diff_counts_a_target_or_a_target_s_policy_that_has_gone_as_loosening() {
    let repo = Repo::new("");
    let dev = target("dev", "sources: [apps], output: dev-out");
    let other =
        crate::project::policy_text("other", "rules: [{name: all, images: ['**'], admit: any}]");
    let text = format!("{}{dev}---\n{other}", repo.read("preclear.yaml"));
    repo.write("preclear.yaml", &text);
    for (new, says) in [
        (text.replace(&dev, ""), "Target dev is removed"),
        (
            text.replace("output: dev-out", "output: dev-out, policies: [other]"),
            "Target dev no longer gets a policy: test",
        ),
    ] {
        repo.write("new.yaml", new);
        repo.run("diff preclear.yaml new.yaml --fail-on-loosening")
            .exits(1)
            .says(says);
        repo.run("diff new.yaml preclear.yaml --fail-on-loosening")
            .exits(0);
    }
}
