//! Values that only a cluster has, which matter only where an image depends on them.

use super::charts::TAG;
use super::gitops::{application, helm_release, kustomization, object};
use super::*;

const ENCRYPTED: &str = "'ENC[AES256_GCM,data:eA==,type:str]'";

fn secret(template: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata: {{name: db}}\nstringData: {{password: {template}}}"
    )
}

#[test]
fn a_secrets_value_is_a_finding_only_if_an_image_depends_on_it() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write(
            "web/values.schema.json",
            r#"{"properties": {"password": {"pattern": "^[a-z]+$"}}}"#,
        )
        .write(
            "web/templates/secret.yaml",
            &secret("{{ required \"no password\" .Values.password | quote }}"),
        );
    let sops = object(
        "v1",
        "Secret",
        "sops",
        &format!("stringData: {{values.yaml: {ENCRYPTED}}}"),
    );
    for (spec, cause) in [
        (
            "  valuesFrom: [{kind: Secret, name: absent, targetPath: password}]".into(),
            "which is not in the sources",
        ),
        (
            "  valuesFrom: [{kind: Secret, name: sops, targetPath: password}]".into(),
            "\"sops\", which is encrypted",
        ),
        (
            format!("  values: {{password: {ENCRYPTED}}}"),
            "a value that is encrypted",
        ),
    ] {
        checkout.write(
            "cluster/all.yaml",
            &(helm_release("web", "web", &spec) + &sops),
        );
        checkout.chart("web", TAG);
        assert_eq!(checkout.images(), ["web:v1"]);
        checkout.chart(
            "web",
            "r.example/web:{{ .Values.password | sha1sum | trunc 7 }}",
        );
        assert_reports(&checkout.findings(), &[(Code::EncryptedValue, cause)]);
    }
}

#[test]
fn an_encrypted_flag_that_adds_a_container_is_a_finding() {
    let Some(checkout) = Checkout::new("sources: [apps.yaml]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write("web/secrets.yaml", "debug: ENC[AES256_GCM,data:eA==,type:bool]\nsops: {mac: 'ENC[AES256_GCM,data:eA==,type:str]'}")
        .write("apps.yaml", &application("web", "    path: web\n    helm: {valueFiles: ['secrets://secrets.yaml']}"));
    assert_eq!(checkout.images(), ["web:v1"]);
    let debug = format!(
        "{{{{ if .Values.debug }}}}\n{}{{{{ end }}}}",
        pod("debug", "r.example/debug:v1")
    );
    checkout.write("web/templates/debug.yaml", &debug);
    assert_reports(
        &checkout.findings(),
        &[(
            Code::EncryptedValue,
            "the image \"r.example/debug:v1\" depends on",
        )],
    );
}

#[test]
fn a_chart_that_requires_one_of_a_secrets_unknown_values_is_rendered_and_pinned_all_the_same() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    checkout
        .chart("web", TAG)
        .write(
            "web/templates/secret.yaml",
            &secret("{{ .Values.password | required \"no password\" | b64enc }}"),
        )
        .write(
            "cluster/all.yaml",
            &helm_release("web", "web", "  valuesFrom: [{kind: Secret, name: db}]"),
        );
    assert_reports(
        &checkout.findings(),
        &[(
            Code::EncryptedValue,
            "Secret \"db\", which is not in the sources",
        )],
    );
    assert_eq!(checkout.sync(), ["web:v1@<web:v1>"]);

    checkout.write("cluster/all.yaml", &helm_release("web", "web", ""));
    assert_reports(&checkout.findings(), &[(Code::RenderFailed, "no password")]);
}

#[test]
fn an_optional_secret_is_empty_unless_something_in_the_sources_makes_it() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let release = helm_release(
        "web",
        "web",
        "  valuesFrom: [{kind: Secret, name: db, optional: true}]",
    );
    checkout
        .chart("web", TAG)
        .write("cluster/all.yaml", &release);
    assert_eq!(checkout.images(), ["web:v1"]);
    checkout.write(
        "cluster/maker.yaml",
        &object(
            "external-secrets.io/v1",
            "ExternalSecret",
            "maker",
            "spec: {target: {name: db}}",
        ),
    );
    assert_reports(
        &checkout.findings(),
        &[(Code::EncryptedValue, "Secret \"db\"")],
    );
}

#[test]
fn a_variable_is_followed_into_a_release_and_is_a_finding_only_in_an_image() {
    let Some(checkout) = Checkout::new("sources: [cluster]") else {
        return;
    };
    let with = |post_build: &str, tag: &str| {
        let values = format!("  values: {{host: 'shop.${{DOMAIN}}', image: {{tag: '{tag}'}}}}");
        checkout
            .write(
                "cluster/all.yaml",
                &kustomization(
                    "apps",
                    &format!("  path: apps\n  postBuild: {{{post_build}}}"),
                ),
            )
            .write("apps/web.yaml", &helm_release("web", "web", &values))
    };
    checkout.chart("web", TAG);
    let hidden = "substituteFrom: [{kind: Secret, name: absent}]";
    assert_eq!(with(hidden, "v2").images(), ["web:v2"]);
    assert_eq!(
        with(&format!("{hidden}, substitute: {{TAG: v3}}"), "${TAG}").images(),
        ["web:v3"]
    );
    assert_eq!(
        with("substitute: {A: b}", "${TAG:=v4}").images(),
        ["web:v4"]
    );
    assert_reports(
        &with("substitute: {A: b}", "${TAG}").findings(),
        &[(
            Code::UnsetVariable,
            "HelmRelease shop/web: the image \"r.example/web:${TAG}\" depends on a variable",
        )],
    );
    // The Secret may override the default.
    assert_reports(
        &with(hidden, "${TAG:=v4}").findings(),
        &[(Code::UnsetVariable, "\"r.example/web:v4\" depends on")],
    );
}
