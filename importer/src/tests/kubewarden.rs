//! Kubewarden's policies and settings.

use preclear_model::policy::Mode;

use super::NoteKind::{Looser, Stricter, Unsupported};
use super::{Import, POD, imported};

fn policy(module: &str, spec: &str) -> Import {
    imported(&format!(
        "apiVersion: policies.kubewarden.io/v1\nkind: ClusterAdmissionPolicy\nmetadata: {{name: k}}\n\
         spec: {{module: 'registry://ghcr.io/kubewarden/policies/{module}:v2', rules: [{{resources: [pods]}}], {spec}}}"
    ))
}

#[test]
fn an_image_must_pass_every_filter() {
    let settings =
        "settings: {registries: {allow: [a.io, '*.b.io']}, tags: {reject: [latest, '*-rc*']},
        images: {allow: [a.io/x, 'a.io/y:1', 'eu.b.io/*', 'c.io/z:1', 'a.io/y:2-rc1']}}";
    policy("trusted-repos", settings)
        .is_complete()
        .admits(POD, "a.io/x:7 a.io/y:1 eu.b.io/deep/app:1")
        .denies(POD, "a.io/x a.io/x:1-rc2 a.io/y:2 a.io/w:1 us.b.io/app:1")
        // Its exact references are exceptions, which must not get past the other filters.
        .denies(POD, "c.io/z:1 a.io/y:2-rc1")
        .notes(Looser, "a digest with no tag");
}

#[test]
fn rejected_images_and_registries_are_refused() {
    let settings = "settings: {registries: {reject: [bad.io]}, images: {reject: [nginx, 'a.io/x:1', 'a.io/y:latest', a.io/z@D, 'bitnami/*']}}";
    let import = policy("trusted-repos", settings);
    import
        .denies(POD, "bad.io/a nginx:1 quay.io/nginx:1 a.io/x:1 a.io/y:3 a.io/z@D bitnami/redis:7 quay.io/bitnami/redis:7")
        .admits(POD, "bad.io.example/a redis acme/nginx a.io/x:2 a.io/z@E");
    assert_eq!(import.policies.len(), 1);
}

#[test]
fn settings_alone_are_recognised() {
    imported("images:\n  allow: [nginx, 'bitnami/*']")
        .admits(POD, "nginx:1 bitnami/redis")
        .denies(POD, "redis evil.io/nginx")
        .notes(Stricter, "every other registry");
    imported("registries: {reject: [docker.io]}")
        .denies(POD, "nginx a/b")
        .admits(POD, "a.io/b");
}

#[test]
fn every_key_and_every_matching_entry_must_be_met() {
    let settings = r#"settings: {signatures: [{image: 'a.io/*', pubKeys: ["KEY_A", "KEY_B"], annotations: {env: prod}},
        {image: 'a.io/pay*', keyless: [{issuer: i, subject: s}]}]}"#;
    let import = policy("verify-image-signatures", settings);
    import
        .admits(POD.with("A B"), "a.io/x/y@D")
        .denies(POD.with("A"), "a.io/x/y@D")
        .denies(POD.with("A B"), "a.io/pay@D a.io/x:1")
        .admits(POD.with("A B i|s"), "a.io/pay@D")
        .admits(POD, "nginx");
    assert_eq!(
        import.policies[0].rules[0].evidence[0].annotations["env"],
        "prod"
    );
}

#[test]
fn a_prefix_and_an_owner_end_at_a_slash() {
    imported("signatures: [{image: '*', keylessPrefix: [{issuer: i, urlPrefix: 'https://git.example/acme'}]}]")
        .admits(POD.with("i|https://git.example/acme/web"), "nginx@D")
        .denies(POD.with("i|https://git.example/acme-evil/web i|https://gitxexample/acme/web"), "nginx@D");
    let signed = |path| {
        format!("https://token.actions.githubusercontent.com|https://github.com/{path}/ci.yml")
    };
    let import = imported("signatures: [{image: '*', githubActions: {owner: acme, repo: web}}]");
    import
        .admits(POD.with(&signed("acme/web")), "nginx@D")
        .denies(POD.with(&signed("acme/web2")), "nginx@D");
    assert!(import.yaml.contains("githubWorkflowRepository: acme/web"));
}

#[test]
fn certificates_and_groups_refuse_until_edited() {
    imported("signatures: [{image: 'a.io/*', certificates: [x]}]")
        .notes(Unsupported, "X.509")
        .denies(POD, "a.io/x@D")
        .admits(POD, "b.io/x");
    imported("{apiVersion: policies.kubewarden.io/v1, kind: ClusterAdmissionPolicyGroup, metadata: {name: g},
        spec: {policies: {a: {module: 'r.io/trusted-repos:v1'}}, expression: 'a()'}}")
        .notes(Unsupported, "policy group")
        .denies(POD, "nginx@D");
}

#[test]
fn the_object_gives_mode_and_scope() {
    let import = policy(
        "trusted-repos",
        "mode: monitor, settings: {tags: {reject: [latest]}}",
    );
    assert_eq!(import.policies[0].mode, Mode::Audit);
    imported("{apiVersion: policies.kubewarden.io/v1, kind: AdmissionPolicy, metadata: {name: k, namespace: pay},
        spec: {module: 'r.io/trusted-repos:v1', objectSelector: {matchLabels: {a: b}}, settings: {tags: {reject: [latest]}}}}")
        .denies(POD.inside("pay").labelled("a=b"), "nginx")
        .admits(POD.inside("pay"), "nginx")
        .admits(POD.labelled("a=b"), "nginx");
}
