//! A release is one changed tag and one command.

use preclear_testkit::registry::Response;
use preclear_testkit::tools::{Set, tool};

use super::{Repo, deployment, target};
use crate::project::policy_text;

#[test]
fn a_changed_tag_is_approved_pinned_and_compiled_and_a_second_run_does_nothing() {
    let repo = Repo::new("");
    let first = repo.release("web", "web", "v1");
    repo.release("api", "api", "v1");
    assert_eq!(repo.deployed("web"), deployment("web", &first));

    let digest = repo.publish("web", "v2");
    repo.deploy("web", "r.test/web:v2");
    repo.registry.take_requests();
    repo.sync()
        .exits(0)
        .says("image signed by release")
        .says("in apps/web for prod, after v1@sha256:");
    assert!(
        repo.registry
            .take_requests()
            .iter()
            .all(|request| !request.target.contains("/api/"))
    );
    assert_eq!(
        repo.deployed("web"),
        deployment("web", &format!("r.test/web:v2@{digest}"))
    );
    repo.run("compile -o out --check").exits(0);
    repo.check(&first).exits(0);
    repo.check(&format!("r.test/api@{digest}"))
        .exits(1)
        .says("is not approved")
        .says("`images` source");

    let files = repo.files();
    repo.online("sync")
        .exits(0)
        .says("Everything is up to date");
    assert!(repo.registry.take_requests().is_empty());
    assert_eq!(repo.files(), files);
}

#[test]
fn a_tag_that_is_raised_beside_its_old_digest_is_a_release() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    let digest = repo.publish("web", "v2");
    repo.edit("apps/web/app.yaml", ":v1@", ":v2@");
    repo.run("sync --check")
        .exits(1)
        .says("r.test/web:v2 is not approved");

    repo.sync().exits(0);
    assert_eq!(
        repo.deployed("web"),
        deployment("web", &format!("r.test/web:v2@{digest}"))
    );
    repo.run("check apps")
        .exits(0)
        .never_says("was approved as");
}

#[test]
fn a_digest_that_a_bot_wrote_stays_if_its_source_had_the_tag_even_though_that_has_moved() {
    let repo = Repo::new("");
    let first = repo.release("web", "web", "stable");
    let old = repo.publish("web", "stable");
    let new = repo.publish("web", "stable");
    let api = repo.publish("api", "v1");
    let written = format!("r.test/web:stable@{old}");

    // In a source that is new to the tag, nothing says that the two belong together.
    repo.deploy("other", &written);
    repo.sync()
        .exits(1)
        .says("tag-mismatch")
        .says(&format!("its tag points to {new}"));
    repo.remove_folder("apps/other");

    repo.deploy("web", &written);
    repo.deploy("api", &format!("r.test/api:v1@{api}"));
    repo.sync()
        .exits(0)
        .says(&format!("its tag points to {new}"));
    assert!(repo.deployed("web").contains(old.as_str()));
    repo.run("sync --check").exits(0);

    // Only the tag that the registry confirmed was recorded.
    repo.deploy("other", "r.test/api:v1");
    repo.run("pin apps/other").exits(0).says(api.as_str());
    repo.deploy("other", "r.test/web:stable");
    repo.run("pin apps/other").exits(0).says(&first);

    repo.deploy("web", "r.test/web:stable");
    repo.sync().exits(0);
    assert!(repo.deployed("web").contains(new.as_str()));
}

#[test]
fn a_rollback_needs_no_key_and_no_registry() {
    let repo = Repo::new("retention: {keep: 1, days: 0}");
    let first = repo.release("web", "web", "v1");
    repo.release("web", "web", "v2");
    repo.deploy("web", &first);
    repo.registry.take_requests();
    repo.online("sync").exits(0).says("release  r.test/web:v1@");
    assert!(repo.registry.take_requests().is_empty());
}

#[test]
fn a_run_that_fails_changes_no_file() {
    let repo = Repo::new("");
    repo.release("web", "web", "v1");
    repo.publish("web", "v2");
    repo.deploy("web", "r.test/web:v2");
    repo.registry.push_image("api", "unsigned");
    repo.new_key("stranger");
    let fails = |image: &str, command: &str, code, reason: &str| {
        repo.deploy("api", image);
        let files = repo.files();
        repo.online(command).exits(code).says(reason);
        assert_eq!(repo.files(), files, "{reason}");
    };
    fails(
        "r.test/api:unsigned",
        "sync --signing-key gate.key",
        1,
        "apps/api/app.yaml:11:18",
    );
    fails(
        "other.test/api:v1",
        "sync --signing-key gate.key",
        1,
        "matches no rule",
    );
    fails(
        "{broken",
        "sync --signing-key gate.key",
        2,
        "apps/api/app.yaml",
    );
    fails("r.test/web:v2", "sync", 2, "there is no key");
    fails(
        "r.test/web:v2",
        "sync --signing-key stranger.key",
        1,
        "no approver",
    );
    repo.registry.intercept(|_, _| Response::new(503, ""));
    fails(
        "r.test/web:v2",
        "sync --signing-key gate.key --retries 0",
        3,
        "503",
    );
}

#[test]
fn check_fails_on_whatever_sync_would_do_and_asks_no_registry() {
    let repo = Repo::new("");
    let image = repo.release("web", "web", "v1");
    repo.publish("web", "v2");
    repo.registry.take_requests();
    let fails = |file: &str, from: &str, to: &str, reason: &str| {
        let original = repo.read(file);
        repo.edit(file, from, to);
        let files = repo.files();
        repo.online("sync --check").exits(1).says(reason);
        assert_eq!(repo.files(), files);
        repo.write(file, original);
        repo.online("sync --check").exits(0);
    };
    let digest = image.split_once('@').unwrap().1;
    fails(
        "apps/web/app.yaml",
        &image,
        "r.test/web:v2",
        "is not approved",
    );
    fails(
        "apps/web/app.yaml",
        &image,
        "r.test/web:v1",
        "app.yaml is out of date",
    );
    fails(
        "out/preclear-test.1-of-1.yaml",
        "Deny",
        "Warn",
        "1-of-1.yaml is out of date",
    );
    fails(
        "preclear.yaml",
        "  rules:",
        &format!("  revoked: [{{digest: '{digest}'}}]\n  rules:"),
        "is revoked",
    );
    assert!(repo.registry.take_requests().is_empty());
}

#[test]
fn an_overlay_is_pinned_in_its_own_images_and_errors_point_there() {
    let Some(_) = tool(Set::Current, "kustomize") else {
        return;
    };
    let repo = Repo::new("");
    repo.write("base/app.yaml", deployment("web", "r.test/web"));
    repo.write("base/kustomization.yaml", "resources: [app.yaml]\n");
    let overlay = "resources: [../../base]\nimages:\n  - name: r.test/web\n    newTag: v1\n";
    repo.write("apps/web/kustomization.yaml", overlay);
    repo.registry.push_image("web", "v1");
    repo.sync().exits(1).says("apps/web/kustomization.yaml");
    for command in ["pin apps/web --write", "approve apps/web"] {
        repo.run(command)
            .says("must be built")
            .says("preclear sync");
    }

    let digest = repo.publish("web", "v1");
    repo.sync().exits(0);
    assert_eq!(
        repo.read("apps/web/kustomization.yaml"),
        overlay.replace("v1", &format!("v1@{digest}"))
    );
    assert_eq!(repo.read("base/app.yaml"), deployment("web", "r.test/web"));
}

#[test]
fn a_policy_that_asks_only_for_digests_needs_no_key() {
    let repo = Repo::new("");
    repo.spec("rules: [{name: any, images: ['**'], admit: pinned}]");
    for tag in ["v1", "v2"] {
        repo.registry.push_image("web", tag);
    }
    repo.deploy("web", "r.test/web:v1");
    repo.online("sync").exits(0);
    let first = repo.deployed("web");
    repo.edit("apps/web/app.yaml", ":v1@", ":v2@");
    repo.run("sync --check").exits(1);
    repo.online("sync").exits(0);
    assert_ne!(repo.deployed("web"), first.replace(":v1@", ":v2@"));
    repo.run("sync --check").exits(0);
    assert!(repo.records().is_empty());
}

#[test]
fn an_approved_tag_that_cannot_be_pinned_is_looked_up_once_and_verify_sees_it_move() {
    let repo = Repo::new("imagePaths: [{kind: Widget, path: spec.image, pin: false}]");
    repo.edit("preclear.yaml", "signedBy", "admit: approved-tag, signedBy");
    let widget = "apiVersion: x.test/v1\nkind: Widget\nmetadata: {name: w}\nspec: {image: 'r.test/web:v1'}\n";
    repo.write("apps/web/app.yaml", widget);
    repo.publish("web", "v1");
    repo.sync().exits(0);
    assert_eq!(repo.deployed("web"), widget);
    repo.online("verify").exits(0);

    repo.publish("web", "v1");
    repo.registry.take_requests();
    repo.online("sync").exits(0).says("up to date");
    assert!(repo.registry.take_requests().is_empty());
    for command in ["verify", "verify apps"] {
        repo.online(command).exits(1).says("its tag has moved");
    }
    repo.online("approve apps --signing-key gate.key").exits(0);
    repo.online("verify").exits(0);
}

#[test]
fn one_target_can_be_chosen_and_a_wrong_one_is_named() {
    let repo = Repo::new("");
    let policy = repo.read("preclear.yaml");
    repo.write(
        "preclear.yaml",
        policy.clone() + &target("dev", "sources: [dev], output: dev-out"),
    );
    repo.publish("web", "v1");
    repo.deploy("web", "r.test/web:v1");
    repo.write("dev/app.yaml", deployment("web", "r.test/web:missing"));
    repo.online("sync --signing-key gate.key --target prod")
        .exits(0);
    assert!(repo.files_under("dev-out").is_empty());
    repo.sync().exits(1).says("r.test/web:missing");
    repo.run("sync --target prd")
        .exits(2)
        .says("did you mean `prod`");

    for (spec, reason) in [
        ("sources: [dev], output: ./out", "has the same output"),
        (
            "sources: [dev], output: x, policies: [tset]",
            "did you mean `test`",
        ),
        (
            "sources: [dev], output: x, mutate: true",
            "needs Kubernetes 1.34",
        ),
    ] {
        repo.write("preclear.yaml", policy.clone() + &target("dev", spec));
        repo.run("sync")
            .exits(2)
            .says(reason)
            .says("preclear.yaml:");
    }
    repo.write("preclear.yaml", policy_text("test", "rules: []"));
    repo.run("sync").exits(2).says("there is no Target");
}

#[test]
fn the_summary_is_markdown_or_json_and_a_sources_name_stays_text() {
    let repo = Repo::new("");
    let digest = repo.publish("web", "v1");
    repo.write("apps/`@all`/app.yaml", deployment("web", "r.test/web:v1"));
    let markdown = repo
        .online("sync --signing-key gate.key --format markdown")
        .exits(0)
        .stdout;
    assert!(
        markdown.contains("### Releases (1)\n\n- `r.test/web:v1@sha256:"),
        "{markdown}"
    );
    assert!(
        markdown.contains("` in `` apps/`@all` `` for `prod`\n"),
        "{markdown}"
    );

    repo.deploy("api", "r.test/web:v1");
    let json = repo.online("sync --format json").exits(0).json();
    assert_eq!(
        json["releases"][0]["image"],
        format!("r.test/web:v1@{digest}")
    );
    assert_eq!(json["changed"][0], "apps/api/app.yaml");
    repo.deploy("api", "r.test/web:v9");
    assert_eq!(
        repo.run("sync --check --format json").exits(1).json()["errors"][0]["code"],
        "out-of-date"
    );
}
