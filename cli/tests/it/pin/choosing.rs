//! Which images are pinned, and to what.

use preclear_model::image::Digest;
use preclear_testkit::process::Run;
use serde_json::json;

use super::{APPROVE_ALL, approving, approving_under, deployment, images_in, pinned, with_digests};
use crate::project::{Project, policy_text};

fn pin(project: &Project, manifest: &str, flags: &str) -> Run {
    project
        .write("app.yaml", manifest)
        .run(&format!("pin app.yaml {flags}"))
}

#[track_caller]
fn pins_to(project: &Project, manifest: &str, flags: &str, expected: &[&str]) -> Run {
    let run = pin(project, manifest, flags).exits(0);
    assert_eq!(images_in(&run.stdout), expected);
    run
}

#[test]
fn each_tag_gets_its_own_digest_and_keeps_its_spelling() {
    let project = approving(&["redis:7", "redis:8", "redis"]);
    let manifest = deployment("web", &["redis:7", "docker.io/library/redis:8", "redis"]);
    let expected = ["redis:7", "docker.io/library/redis:8", "redis:latest"].map(pinned);
    pins_to(
        &project,
        &manifest,
        "",
        &expected.each_ref().map(String::as_str),
    );
}

#[test]
fn a_digest_is_kept_after_its_tag_has_moved_until_update() {
    let old = Digest::of("old");
    let (moved, untagged, unknown) = (
        format!("c:v1@{old}"),
        format!("c@{old}"),
        format!("c:v0@{old}"),
    );
    let project = approving(&[&moved, "c:v1", "c"]);
    let manifest = deployment("web", &[&moved, &untagged, &unknown]);
    pins_to(&project, &manifest, "", &[&moved, &untagged, &unknown]).never_says("warning");
    pins_to(
        &project,
        &manifest,
        "--update",
        &[&pinned("c:v1"), &untagged, &unknown],
    )
    .says("warning: Deployment web: cannot update c:v0@");
    pins_to(
        &project,
        &manifest,
        "--update --skip c:v1",
        &[&moved, &untagged, &unknown],
    );
}

#[test]
fn every_image_that_cannot_be_pinned_is_named_with_its_line_and_reason() {
    let spec = "rules:
- {name: ours, images: ['r.example/**'], tags: {deny: [latest]}}
- {name: retired, images: ['old.example/**'], admit: never}";
    let project = approving_under(spec, &["r.example/a:1"]);
    let images = [
        "r.example/a:2",
        "r.example/a",
        "old.example/a:1",
        "redis",
        "a@b@c",
        "${IMAGE}",
    ];
    let run = pin(&project, &deployment("web", &images), "").exits(1);
    assert_eq!(run.stdout, "");
    let errors: Vec<_> = run
        .stderr
        .split("error: Deployment web: ")
        .skip(1)
        .collect();
    let reasons = [
        "cannot pin r.example/a:2: no approval of policy \"preclear\" has",
        "rule \"ours\" does not allow its tag",
        "rule \"retired\" never admits it",
        "no rule of policy \"preclear\" matches it",
        "is not an image reference",
        "is a template placeholder",
    ];
    assert_eq!(errors.len(), reasons.len());
    for (index, (error, reason)) in errors.iter().zip(reasons).enumerate() {
        let place = format!("app.yaml:{}:16", 11 + 2 * index);
        assert!(error.contains(reason) && error.contains(&place), "{error}");
    }
}

#[test]
fn skipped_images_are_left_as_they_are() {
    let project = approving(&["a:1", "r.example/b/c:1"]);
    let manifest = deployment("web", &["a:1", "r.example/b/c:1", "d:1", "e:${TAG}"]);
    let skips = "--skip r.example/** --skip d --skip ${TAG}";
    pins_to(
        &project,
        &manifest,
        skips,
        &[&pinned("a:1"), "r.example/b/c:1", "d:1", "e:${TAG}"],
    );
    pin(&project, &manifest, "--skip r.example")
        .exits(2)
        .says("r.example/**");
}

#[test]
fn what_the_policy_admits_by_tag_is_left_alone() {
    let spec = "unmatched: allow
rules: [{name: free, images: [free], admit: any}, {name: ours, images: [proxy], admit: pinned}]
exceptions: [{images: [proxy], namespaces: [mesh], reason: Its controller compares tags.}]";
    let project = approving_under(spec, &["proxy:1"]);
    let images = ["free:1", "other:1", "proxy:1"];
    pins_to(&project, &deployment("mesh/web", &images), "", &images);
    pins_to(
        &project,
        &deployment("web", &images),
        "--namespace mesh",
        &images,
    );
    pins_to(
        &project,
        &deployment("kube-system/web", &images),
        "",
        &images,
    );
    let elsewhere = ["free:1", "other:1", &pinned("proxy:1")];
    pins_to(
        &project,
        &deployment("shop/web", &images),
        "--namespace mesh",
        &elsewhere,
    );
}

#[test]
fn an_exception_that_will_end_is_pinned_where_that_keeps_it_admitted() {
    let spec = "rules: [{name: all, images: ['**'], tags: {deny: [dev]}}]
exceptions: [{images: [a, 'b:dev'], until: '2001-01-01T00:00:00Z', reason: Migrating.}]";
    let project = approving_under(spec, &["a:1", "b:dev"]);
    let manifest = deployment("web", &["a:1", "a:2", "b:dev"]);
    pins_to(&project, &manifest, "", &[&pinned("a:1"), "a:2", "b:dev"])
        .says("warning: Deployment web: cannot pin a:2")
        .says("warning: Deployment web: cannot pin b:dev");
}

#[test]
fn selectors_decide_by_the_labels_in_the_input() {
    let selectors = "namespaces: {selector: {matchLabels: {env: prod}}}\npods: {selector: {matchLabels: {app: web}}}";
    let project = approving_under(&format!("{selectors}\n{APPROVE_ALL}"), &["a:1"]);
    let web = deployment("shop/web", &["a:1"]);
    let within = |env: &str| {
        let metadata = json!({"name": "shop", "labels": {"env": env}});
        format!(
            "{web}---\n{}",
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        )
    };
    pins_to(&project, &web, "", &[&pinned("a:1")]);
    pins_to(&project, &within("prod"), "", &[&pinned("a:1")]);
    pins_to(&project, &within("dev"), "", &["a:1"]);
    pins_to(&project, &web.replace("app: web", "app: db"), "", &["a:1"]);
}

#[test]
fn an_object_with_a_controller_is_never_pinned() {
    let project = approving(&["a:1"]);
    let written = deployment("web", &["a:1"]).replace("Deployment", "ReplicaSet");
    pins_to(&project, &written, "", &[&pinned("a:1")]);
    let owned = written.replace(
        "name: web",
        "name: web, ownerReferences: [{controller: true}]",
    );
    pins_to(&project, &owned, "", &["a:1"]);
}

#[test]
fn a_run_time_parameter_is_named_and_does_not_stop_the_rest() {
    let task = "apiVersion: tekton.dev/v1\nkind: Task\nmetadata: {name: t}\nspec:\n  steps:\n  \
        - image: $(params.builder)\n  - image: a:1\n";
    let project = approving(&["a:1"]);
    pins_to(&project, task, "", &["$(params.builder)", &pinned("a:1")])
        .says("template placeholder");
    pin(
        &project,
        &task.replace("$(params.builder)", "${BUILDER}"),
        "",
    )
    .exits(1);
}

#[test]
fn policies_must_agree_on_the_digest() {
    let project = approving(&["a:1", "b:1"]);
    project.add_policy(
        "other",
        APPROVE_ALL,
        &with_digests(&["a:1", &format!("b:1@{}", Digest::of("other"))]),
    );
    let both = "-p preclear.yaml -p other.yaml";
    pins_to(
        &project,
        &deployment("web", &["a:1"]),
        both,
        &[&pinned("a:1")],
    );
    pin(&project, &deployment("web", &["b:1"]), both)
        .exits(1)
        .says("cannot pin b:1: policy \"other\" has");
}

#[test]
fn a_revoked_stale_or_edited_approval_pins_nothing() {
    let manifest = deployment("web", &["a:1"]);
    let changed = |file: &str, from: &str, to: &str| {
        let project = approving(&["a:1"]);
        project.write(file, project.read(file).replace(from, to));
        let run = pin(&project, &manifest, "").exits(1);
        assert_eq!(run.stdout, "");
        run
    };
    let revoked = format!(
        "revoked: [{{digest: '{}', reason: CVE}}]\n  rules:",
        &pinned("a:1")[4..]
    );
    changed("preclear.yaml", "rules:", &revoked).says("cannot pin a:1");
    changed("preclear.yaml", "name: all", "name: all, signedBy: [gate]").says("stale");
    let project = approving(&["a:1"]);
    project.edit_records(|text| text.replace("policy: preclear", "policy: other"));
    assert_eq!(
        pin(&project, &manifest, "")
            .exits(1)
            .says("it has been edited")
            .stdout,
        ""
    );
}

#[test]
fn a_policy_that_keeps_no_approvals_says_so() {
    let project = Project::new();
    project.policy("rules: [{name: all, images: ['**'], admit: pinned}]");
    pins_to(
        &project,
        &deployment("web", &[&pinned("a:1")]),
        "",
        &[&pinned("a:1")],
    );
    pin(&project, &deployment("web", &["a:1"]), "")
        .exits(1)
        .says("has no approvers");
}

#[test]
fn json_lists_the_changes_and_the_problems() {
    let run = pin(
        &approving(&["a:1"]),
        &deployment("web", &["a:1", "b:1"]),
        "--format json",
    )
    .exits(1);
    let report = run.json();
    let change = json!({"file": "app.yaml", "line": 11, "kind": "Deployment",
        "namespace": "default", "name": "web", "from": "a:1", "to": pinned("a:1")});
    assert_eq!(
        (&report["version"], &report["changes"]),
        (&json!(1), &json!([change]))
    );
    let problem = &report["problems"][0];
    assert_eq!(
        (&problem["line"], &problem["severity"]),
        (&json!(13), &json!("error"))
    );
}

#[test]
fn a_policy_on_trial_does_not_pin_a_tag_out_of_another_policys_exception() {
    let (manifest, both) = (
        deployment("web", &["redis:7"]),
        "-p preclear.yaml -p live.yaml",
    );
    let project = approving_under(&format!("mode: warn\n{APPROVE_ALL}"), &["redis:7"]);
    let compile = format!("compile {both} -o out --mutate --kubernetes 1.34");
    project.write(
        "live.yaml",
        policy_text("live", "exceptions: [{images: ['redis:7'], reason: x}]"),
    );
    pins_to(&project, &manifest, both, &["redis:7"]).says("policy \"live\" refuses");
    project.run(&compile).exits(0).says("ends this exception");
    project.write(
        "live.yaml",
        policy_text("live", "exceptions: [{images: [redis], reason: x}]"),
    );
    pins_to(&project, &manifest, both, &[&pinned("redis:7")]);
    project
        .run(&compile)
        .exits(0)
        .never_says("ends this exception");
}

#[test]
fn a_failed_render_does_not_pass_the_check() {
    pin(&approving(&["redis:7"]), "", "--check")
        .exits(2)
        .says("holds no Kubernetes object");
}
