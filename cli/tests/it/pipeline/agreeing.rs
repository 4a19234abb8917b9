//! Inputs on which a step command must do as `sync` does.

use preclear_testkit::tools::{Set, tool};

use crate::common::repo::{Repo, deployment, target};
use crate::project::policy_text;

const KEY: &str = "--signing-key gate.key";
const KEEP_ONE: &str = "retention: {keep: 1, days: 0}";

#[test]
fn compile_into_a_targets_folder_writes_the_bytes_that_sync_does() {
    let repo = Repo::new("");
    let settings =
        "output: out, policies: [test], mutate: true, serverSide: true, kubernetes: '1.34'";
    repo.edit("preclear.yaml", "output: out", settings);
    let other = policy_text("other", "unmatched: allow");
    repo.write(
        "preclear.yaml",
        repo.read("preclear.yaml") + "---\n" + &other,
    );
    repo.release("web", "web", "v1");
    let synced = repo.tree("out");
    assert!(synced.contains_key("preclear-test.pin-1-of-1.yaml"));

    repo.run("compile -o out --check").exits(0);
    for name in synced.keys().filter(|name| name.ends_with(".yaml")) {
        repo.remove(&format!("out/{name}"));
    }
    repo.run("compile -o ./out/").exits(0);
    assert_eq!(repo.tree("out"), synced);

    // A folder that is no Target's gets every policy, and only the flags that are given.
    repo.run("compile -o elsewhere").exits(0);
    let names: Vec<_> = repo.tree("elsewhere").into_keys().collect();
    assert_eq!(
        names,
        [
            "kustomization.yaml",
            "preclear-other.1-of-1.yaml",
            "preclear-other.revoked.yaml",
            "preclear-test.1-of-1.yaml",
            "preclear-test.revoked.yaml"
        ]
    );
}

/// An app has `web:v2` beside the digest that was approved as v1. Gives v2 with its own digest.
fn raise_the_tag(repo: &Repo) -> String {
    repo.release("web", "web", "v1");
    repo.run("check apps").exits(0);
    repo.run("pin apps --check").exits(0);
    repo.edit("apps/web/app.yaml", ":v1@", ":v2@");
    format!("r.test/web:v2@{}", repo.publish("web", "v2"))
}

#[test]
fn a_raised_tag_fails_the_checks_until_it_is_approved_and_pinned() {
    let repo = Repo::new("");
    let released = raise_the_tag(&repo);
    for command in ["check apps", "pin apps --check", "pin apps"] {
        repo.run(command).exits(1).says("r.test/web:v2");
    }
    repo.online(&format!("approve apps {KEY}"))
        .exits(0)
        .says("1 approved");
    repo.run("check apps").exits(1).says("r.test/web:v2");
    repo.run("pin apps --check").exits(1).says(&released);

    repo.run("pin apps --write").exits(0);
    assert_eq!(repo.deployed("web"), deployment("web", &released));
    repo.run("check apps").exits(0);
}

#[test]
fn build_releases_a_raised_tag_and_never_ships_the_old_digest_under_it() {
    let repo = Repo::new("");
    let released = raise_the_tag(&repo);
    repo.online(&format!("build apps/web -o dist {KEY}"))
        .exits(0);
    assert_eq!(
        repo.read("dist/workloads/app.yaml"),
        deployment("web", &released)
    );

    repo.registry.push_image("web", "v3");
    repo.edit("apps/web/app.yaml", ":v2@", ":v3@");
    repo.online(&format!("build apps/web -o unsigned {KEY}"))
        .exits(1)
        .says("it is unsigned");
    assert!(!repo.path("unsigned").exists());
}

fn database(image: &str) -> String {
    format!(
        "apiVersion: postgresql.cnpg.io/v1\nkind: Cluster\nmetadata: {{name: db, namespace: shop}}\nspec:\n  imageName: {image}\n"
    )
}

#[test]
fn an_operators_known_place_is_approved_pinned_checked_and_kept_by_each_step() {
    let repo = Repo::new("");
    repo.deploy("web", "r.test/web:v1");
    repo.write("db/db.yaml", database("r.test/postgres:17"));
    repo.registry.push_image("postgres", "17");
    repo.run("check db")
        .exits(1)
        .says("r.test/postgres:17 has no digest");
    for command in ["approve db", "build db -o dist"] {
        repo.online(&format!("{command} {KEY}"))
            .exits(1)
            .says("it is unsigned");
    }

    let pinned = format!("r.test/postgres:17@{}", repo.publish("postgres", "17"));
    repo.online(&format!("approve db {KEY}"))
        .exits(0)
        .says("1 approved");
    repo.online("build db -o dist")
        .exits(0)
        .never_says("hidden-image");
    assert_eq!(repo.read("dist/workloads/db.yaml"), database(&pinned));
    repo.run("check dist/workloads").exits(0).says("1 admitted");

    repo.run("prune db --keep 0 --keep-days 0")
        .exits(0)
        .says("Removed 0");
    repo.run("prune --keep 0 --keep-days 0")
        .exits(0)
        .says("Removed 1");
}

#[test]
fn a_kustomization_that_must_be_built_is_an_error_for_each_step_and_sync_builds_it() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    let overlay = "resources: [app.yaml]\nimages: [{name: r.test/web, newName: r.test/other}]\n";
    repo.write("apps/web/kustomization.yaml", overlay);

    let files = repo.files();
    for command in ["approve apps", "verify apps", "build apps -o dist"] {
        repo.online(command).exits(2).says("kustomization.yaml:2");
    }
    for command in ["check apps", "pin apps --write", "prune apps --keep 0"] {
        repo.run(command).exits(2).says("kustomization.yaml:2");
    }
    assert_eq!(repo.files(), files);

    if tool(Set::Current, "kustomize").is_some() {
        repo.sync().exits(1).says("r.test/other");
    }
}

/// A second Target, in a file that `-p` must name, has the release that this gives.
fn with_a_second_target() -> (Repo, String) {
    let repo = Repo::new(KEEP_ONE);
    let first = repo.release("web", "web", "v1");
    repo.write(
        "eu.yaml",
        target("eu", "sources: [eu], output: clusters/eu"),
    );
    repo.write("eu/app.yaml", deployment("web", &first));
    repo.run("sync -p preclear.yaml -p eu.yaml").exits(0);
    (repo, first)
}

#[test]
fn retention_takes_nothing_from_a_target_that_the_run_was_not_given() {
    let (repo, first) = with_a_second_target();
    let later = ["v2", "v3", "v4", "v5"].map(|tag| repo.release("web", "web", tag));
    repo.check(&first).exits(0);
    repo.run("prune");
    repo.check(&first).exits(0);

    repo.run("prune -p preclear.yaml -p eu.yaml").exits(0);
    repo.check(&first).exits(0);
    repo.check(&later[0]).exits(1).says("is not approved");
}

#[test]
fn revoke_reaches_the_folder_of_a_target_that_the_run_was_not_given() {
    let (repo, first) = with_a_second_target();
    let refuses = |folder| {
        repo.tree(folder)
            .values()
            .any(|text| text.contains("CVE-1"))
    };
    assert!(!refuses("clusters/eu"));
    repo.run(&format!("revoke {first} --reason CVE-1"))
        .exits(0)
        .says("clusters/eu");
    assert!(refuses("out") && refuses("clusters/eu"));
}

#[test]
fn an_image_that_was_approved_by_name_outlasts_the_releases_of_its_repository() {
    let repo = Repo::new(KEEP_ONE);
    let named = format!("r.test/web@{}", repo.publish("web", "v1"));
    repo.online(&format!("approve --image r.test/web:v1 {KEY}"))
        .exits(0);
    let releases = ["v2", "v3", "v4", "v5"].map(|tag| repo.release("web", "web", tag));
    repo.check(&named).exits(0);
    repo.check(&releases[0]).exits(1).says("is not approved");
}

#[test]
fn compile_and_build_say_to_install_with_apply() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    for (flags, folder) in [("", "plain"), ("--server-side", "large")] {
        let compiled = repo.run(&format!("compile -o {folder} {flags}")).exits(0);
        compiled
            .says(&format!("preclear apply {folder}"))
            .never_says("kubectl");
    }
    let built = repo
        .online("build apps -o dist")
        .exits(0)
        .says("preclear apply dist/policy");
    built.never_says("apply -k");
}
