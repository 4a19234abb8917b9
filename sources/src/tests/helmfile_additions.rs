//! What a helmfile adds to a chart: transformers, patches in files, dependencies and secrets.

use super::charts::TAG;
use super::helmfile::checkout;
use super::*;

const SOURCE: &str = "{helmfile: deploy/helmfile.yaml}";

fn release(checkout: &Checkout, more: &str) {
    let helmfile = format!("releases:\n- name: web\n  chart: ../web\n  {more}\n");
    checkout.write("deploy/helmfile.yaml", &helmfile);
}

#[test]
fn a_transformer_or_a_patch_that_sets_the_image_takes_its_pin() {
    let Some(checkout) = checkout(SOURCE) else {
        return;
    };
    checkout.chart("web", TAG);
    let transformer = "{apiVersion: builtin, kind: ImageTagTransformer, metadata: {name: a}, \
                       imageTag: {name: r.example/web, newTag: v2}}";
    let patch = pod("web-web", "r.example/web:v2");

    for (field, text) in [
        ("transformers", transformer),
        ("strategicMergePatches", &patch),
    ] {
        release(&checkout, &format!("{field}: [more.yaml]"));
        checkout.write("deploy/more.yaml", text);
        assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
        assert_eq!(
            checkout.read("deploy/more.yaml"),
            text.replace("v2", "v2@<web:v2>")
        );
    }

    release(&checkout, &format!("transformers: [{transformer}]"));
    assert_eq!(checkout.sync(), ["web:v2@<web:v2>"]);
    checkout.replace("deploy/helmfile.yaml", "v2@", "v3@");
    assert_eq!(checkout.sync(), ["web:v3@<web:v3>"]);
}

#[test]
fn a_transformer_that_needs_a_program_a_file_or_a_template_is_a_finding() {
    let Some(checkout) = checkout(SOURCE) else {
        return;
    };
    checkout.chart("web", TAG).write("deploy/a.yaml.gotmpl", "");
    release(
        &checkout,
        "transformers: [a.yaml.gotmpl, {apiVersion: example.com/v1, kind: Sed}, \
         {apiVersion: builtin, kind: PatchTransformer, path: patch.yaml}]",
    );

    let sources = checkout.render();
    assert_reports(
        &findings(sources.units()),
        &[
            (Code::NotRendered, "a.yaml.gotmpl is no plain YAML file"),
            (Code::NotRendered, "is a plugin"),
            (Code::NotRendered, "reads a file"),
        ],
    );
    assert_eq!(images(sources.units()), ["web:v1"]);
}

#[test]
fn dependencies_are_rendered_and_pinned_under_their_aliases_unless_they_are_turned_off() {
    let Some(mut checkout) = checkout(SOURCE) else {
        return;
    };
    checkout
        .chart("web", TAG)
        .chart("db", TAG)
        .chart("cache", TAG);
    let server = checkout.publish("db");
    release(
        &checkout,
        &format!(
            "values: [web.yaml]
  dependencies: [{{chart: ours/db, version: 1.0.0, alias: store}}, {{chart: ../cache, version: 1.0.0}}]
repositories: [{{name: ours, url: 'http://{}'}}]",
            server.host()
        ),
    );

    checkout.write("deploy/web.yaml", "store: {image: {tag: v2}}\n");
    assert_eq!(checkout.images(), ["cache:v1", "db:v2", "web:v1"]);
    checkout.write("deploy/web.yaml", "cache: {enabled: false}\n");
    assert_eq!(checkout.sync(), ["db:v1@<db:v1>", "web:v1@<web:v1>"]);
    assert!(checkout.read("deploy/web.yaml").contains("store:"));
}

#[test]
fn a_releases_secrets_are_a_finding_only_where_an_image_depends_on_them() {
    let Some(checkout) = checkout(SOURCE) else {
        return;
    };
    checkout.chart("web", TAG);
    release(&checkout, "secrets: [secrets.yaml]");
    let encrypted = "'ENC[AES256_GCM,data:AA==,iv:AA==,tag:AA==,type:str]'";
    let write = |values: String| {
        checkout.write(
            "deploy/secrets.yaml",
            &format!("{values}\nsops:\n  mac: {encrypted}\n"),
        )
    };

    assert_eq!(write(format!("password: {encrypted}")).images(), ["web:v1"]);
    assert_reports(
        &write(format!("image: {{tag: {encrypted}}}")).findings(),
        &[(Code::EncryptedValue, "depends on a value that is encrypted")],
    );
}

#[test]
fn a_prepare_hook_is_a_finding_although_helmfile_passes_over_that_of_a_patched_release() {
    let Some(checkout) = checkout(SOURCE) else {
        return;
    };
    checkout.chart("web", TAG);
    let patch = "{apiVersion: v1, kind: Pod, metadata: {name: web-web, labels: {a: b}}}";
    let with_hook = |event: &str| {
        let hook = format!("{{events: [{event}], command: ./generate}}");
        release(
            &checkout,
            &format!("strategicMergePatches: [{patch}]\n  hooks: [{hook}]"),
        );
        checkout.findings()
    };

    assert_reports(&with_hook("postsync"), &[]);
    assert_reports(
        &with_hook("prepare"),
        &[(Code::NotRendered, "its `prepare` hook")],
    );
}
