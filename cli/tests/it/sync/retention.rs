//! Old approvals go, and nothing that is or was just in use.

use preclear_testkit::api::pod;

use super::{Repo, target};

#[test]
fn a_digest_that_ran_for_long_survives_its_own_release_and_those_of_others() {
    let repo = Repo::new("retention: {keep: 3, days: 0}");
    let slow = repo.release("slow", "web", "v0");
    let fast: Vec<_> = (1..=10)
        .map(|number| repo.release("fast", "web", &format!("v{number}")))
        .collect();
    assert_eq!((repo.records().len(), repo.sign_offs().len()), (4, 4));
    repo.check(&fast[7]).exits(0);
    repo.check(&fast[6]).exits(1).says("is not approved");

    repo.release("slow", "web", "v11");
    for number in 12..=15 {
        repo.check(&slow).exits(0);
        repo.release("fast", "web", &format!("v{number}"));
    }
    repo.check(&slow).exits(0);
    repo.release("slow", "web", "v16");
    repo.check(&slow).exits(1).says("is not approved");
}

#[test]
fn only_the_repositories_that_a_run_approves_lose_anything() {
    let repo = Repo::new("");
    let old = ["v1", "v2", "v3"].map(|tag| repo.release("api", "api", tag));
    repo.edit(
        "preclear.yaml",
        "  rules:",
        "  retention: {keep: 1, days: 0}\n  rules:",
    );
    repo.run("sync --check").exits(0);
    repo.release("web", "web", "v1");
    repo.check(&old[0]).exits(0);

    repo.run("prune --keep-days 1").exits(0).says("Removed 0");
    repo.run("prune").exits(0).says("Removed 1 approval");
    repo.check(&old[0]).exits(1).says("is not approved");
    repo.check(&old[1]).exits(0);
    assert_eq!(repo.sign_offs().len(), 3);
}

#[test]
fn nothing_goes_while_any_targets_source_cannot_be_rendered_or_uses_it() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    let first = repo.release("web", "web", "v1");
    repo.release("web", "web", "v2");
    repo.write(
        "preclear.yaml",
        repo.read("preclear.yaml") + &target("dev", "sources: [dev], output: dev-out"),
    );
    let release = |tag: &str| {
        repo.publish("web", tag);
        repo.deploy("web", &format!("r.test/web:{tag}"));
        repo.online("sync --signing-key gate.key --target prod")
            .exits(0)
    };
    repo.write("dev/app.yaml", "kind: [");
    release("v3").says("dev could not be rendered wholly, so no old approval was removed");
    repo.run("prune").exits(2).says("nothing was pruned");
    assert_eq!(repo.records().len(), 3);

    repo.write("dev/app.yaml", pod("dev", &[&first]).to_string());
    release("v4").says("removed");
    assert_eq!(repo.records().len(), 3);
    repo.check(&first).exits(0);
}

#[test]
fn a_retention_that_keeps_nothing_is_an_error() {
    Repo::new("retention: {days: 0}")
        .run("sync")
        .exits(2)
        .says("this keeps nothing");
}

#[test]
fn a_rollback_stays_admitted_when_a_source_is_renamed_or_moves_to_another_repository() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    let first = repo.release("shop", "web", "v1");
    let second = repo.release("shop", "web", "v2");
    std::fs::rename(repo.path("apps/shop"), repo.path("apps/store")).unwrap();
    repo.release("other", "web", "v3");
    repo.check(&first).exits(0);

    repo.release("store", "web-next", "v1");
    repo.release("other", "web", "v4");
    repo.check(&second).exits(0);
    repo.check(&first).exits(1).says("is not approved");

    repo.release("store", "web-next", "v2");
    repo.release("other", "web", "v5");
    repo.check(&second).exits(1).says("is not approved");
}
