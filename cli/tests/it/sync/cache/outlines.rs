//! An entry has only an outline of some objects, and nothing may take that for the object.

use super::*;

#[test]
fn a_release_that_catches_up_with_another_targets_gets_the_same_pin() {
    let Some(repo) = repo() else { return };
    repo.write("dev/web.yaml", repo.read("apps/web.yaml"));
    sync(&repo).exits(0);

    let dev = target("dev", "sources: [dev], output: dev-out");
    repo.write("preclear.yaml", repo.read("preclear.yaml") + &dev);
    sync(&repo).exits(0);
    assert_eq!(repo.read("dev/web.yaml"), repo.read("apps/web.yaml"));
}

#[test]
fn a_check_finds_the_place_for_a_pin_beside_values_from_a_secret() {
    let Some(repo) = repo() else { return };
    let values = "  valuesFrom: [{kind: Secret, name: login}]\n  values:\n    tag: v1";
    let unpinned = helm_release("api", values);
    repo.edit("apps/kustomization.yaml", "[web", "[login.yaml, web");
    repo.write("apps/api.yaml", &unpinned).write(
        "apps/login.yaml",
        secret("login", "values.yaml: 'password: other'"),
    );
    sync(&repo).exits(0);

    repo.write("apps/api.yaml", &unpinned);
    check(&repo).exits(1);
    check_both_ways(&repo)
        .exits(1)
        .says("apps/api.yaml is out of date");
}

#[test]
fn an_image_in_a_secret_that_the_policy_names_is_still_seen() {
    let Some(repo) = repo() else { return };
    let image = format!("image: r.test/job:v1@{}", repo.publish("job", "v1"));
    let path = "imagePaths: [{kind: Secret, name: runner, path: stringData.image}]\n  approvers:";
    repo.edit("preclear.yaml", "approvers:", path);
    repo.write("chart/templates/runner.yaml", secret("runner", &image));
    sync(&repo).exits(0).says("r.test/job:v1");

    check_both_ways(&repo).exits(0);
    assert!(entries(&repo).iter().all(|(_, it)| !it.contains("job:v1")));
}

#[test]
fn values_in_an_outline_are_not_taken_for_missing_when_their_chart_fails_to_render() {
    let Some(repo) = repo() else { return };
    let map =
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: web}\ndata: {values.yaml: 'tag: v7'}";
    let reference = "  valuesFrom: [{kind: ConfigMap, name: web, optional: true}]";
    repo.write("chart/templates/values.yaml", map)
        .write("apps/api.yaml", helm_release("api", reference));
    check(&repo).exits(1).says("r.test/api:v7");

    let script = r#"case "$*" in *"-- web "*) echo out of memory >&2; exit 1;; esac; helm "$@""#;
    let tools = stand_in("helm", script);
    let mut command = repo.mirrored("sync --check");
    Run::of(first_on_path(&mut command, &tools))
        .exits(2)
        .says("out of memory");
}

#[test]
fn an_image_in_a_charts_config_map_is_still_seen_and_so_are_values_in_one() {
    let Some(repo) = repo() else { return };
    let map = |name: &str, data: &str| {
        format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: {name}}}\ndata: {{{data}}}\n")
    };
    repo.write(
        "chart/templates/plain.yaml",
        map("plain", "image: r.test/job:v1"),
    )
    .write("chart/templates/bare.yaml", map("bare", "runner: busybox"))
    .write(
        "chart/templates/values.yaml",
        map("values", "values.yaml: 'tag: v7'"),
    );
    sync(&repo).exits(0).says("r.test/job:v1");
    let again = check(&repo)
        .exits(0)
        .says("r.test/job:v1")
        .never_says("busybox");
    assert_eq!(renders(&again), [0, 0]);

    repo.write(
        "apps/api.yaml",
        helm_release("api", "  valuesFrom: [{kind: ConfigMap, name: values}]"),
    );
    check(&repo).exits(1).says("r.test/api:v7");

    repo.write("apps/kustomization.yaml", "resources: [web.yaml]\n");
    let path = "imagePaths: [{kind: ConfigMap, name: bare, path: data.runner}]\n  approvers:";
    repo.edit("preclear.yaml", "approvers:", path);
    check(&repo).exits(1).says("busybox");
}
