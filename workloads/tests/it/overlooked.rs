//! Warnings of images in places that nobody has declared.

use std::fs;

use preclear_model::image::Digest;
use preclear_testkit::tools::shared_data;
use preclear_workloads::Reason;

use crate::{declared, deployment, object, overlooked, texts};

fn custom(spec: &str) -> String {
    object("x.example/v1", "App", spec)
}

fn config_map(file: &str) -> String {
    let data = serde_json::json!({"app.conf": file});
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: x}}\ndata: {data}")
}

#[test]
fn the_entry_in_a_warning_finds_exactly_its_image_and_with_ignore_silences_it() {
    const IMAGE: &str = "r.example/a:v1";
    let by_digest = format!("a@{}", Digest::of(""));
    for (text, image) in [
        (
            deployment("args: [--x=1, '--helper=r.example/a:v1']"),
            IMAGE,
        ),
        (
            deployment("args: [--x, --helper, 'r.example/a:v1', other]"),
            IMAGE,
        ),
        (deployment("args: [run, 'r.example/a:v1']"), IMAGE),
        (deployment("args: [-helper-image, 'redis:7']"), "redis:7"),
        (
            deployment("command: [sh, -c, 'run -i r.example/a:v1 && run -i x']"),
            IMAGE,
        ),
        (
            deployment("env: [{name: A, value: b}, {name: B, value: 'r.example/a:v1'}]"),
            IMAGE,
        ),
        (
            deployment("env: [{name: RELATED_IMAGE_DB, value: 'postgres:16'}]"),
            "postgres:16",
        ),
        (config_map("quay.io/a/b:stable"), "quay.io/a/b:stable"),
        (
            config_map("addr: redis:6379\nimage: \"redis:7\"\n# was r.example/b:v1"),
            "redis:7",
        ),
        (config_map(r#"{"helper":"r.example/a:v1"}"#), IMAGE),
        (custom("{cephVersion: {image: 'r.example/a:v1'}}"), IMAGE),
        (
            custom("{steps: [{uses: 'r.example/a:v1'}, {uses: other}]}"),
            IMAGE,
        ),
        (custom(&format!("{{'a]': '{by_digest}'}}")), &by_digest),
        (custom("{baseImage: r.example/a}"), "r.example/a"),
        (
            custom("{driver: {repository: r.example, image: a, version: v1}}"),
            IMAGE,
        ),
        (custom("{driver: {image: r.example/a, version: v1}}"), IMAGE),
        (
            custom("{image: {repository: redis, tag: 7.2}}"),
            "redis:7.2",
        ),
        (custom("{image: 'r.example/a:v1', version: v1}"), IMAGE),
        (
            custom("{workers: [{template: {spec: {containers: [{image: redis}]}}}]}"),
            "redis",
        ),
    ] {
        let warnings = overlooked(&text, &[]);
        let [warning] = &warnings[..] else {
            unreachable!("{text}: {warnings:?}")
        };
        assert!(
            warning.finding.message.contains(&format!("{image:?}")),
            "{}",
            warning.finding
        );
        assert_eq!(warning.reason == Reason::PodTemplate, image == "redis");

        let entry = warning
            .finding
            .help
            .as_ref()
            .unwrap()
            .split_once("runs it: ")
            .unwrap()
            .1;
        assert_eq!(
            texts(&text, &declared(entry)).trim_start_matches("own "),
            image,
            "{entry}"
        );
        assert!(overlooked(&text, &declared(entry)).is_empty(), "{entry}");

        let ignoring = declared(&entry.replacen('{', "{ignore: true, ", 1));
        assert_eq!(texts(&text, &ignoring), texts(&text, &[]));
        assert!(overlooked(&text, &ignoring).is_empty(), "{entry}");
    }
}

#[test]
fn text_that_only_resembles_an_image_gives_no_warning() {
    for value in [
        "https://r.example/a:v1",
        "oci://ghcr.io/acme/chart:1.0",
        "https://x.example/?image=r.example/a:v1",
        "redis:6379",
        "db.example:5432",
        "db.example:5432/app",
        "10.0.0.0/8:80",
        "apps/v1",
        "cert-manager.io/v1",
        "git@github.com:acme/web",
        "node-role.kubernetes.io/master:NoSchedule",
        "kubernetes.io/os:linux",
        "nvidia.com/gpu:1",
        "example.com/logo.png",
        "system:serviceaccount:a:b",
        "/etc/a:/etc/b",
        "${REGISTRY}/a:v1",
    ] {
        for text in [
            deployment(&format!(
                "args: ['--to={value}'], env: [{{name: TO, value: '{value}'}}]"
            )),
            config_map(&format!("to: {value}")),
            custom(&format!("{{to: '{value}'}}")),
        ] {
            assert!(overlooked(&text, &[]).is_empty(), "{text}");
        }
    }
    for spec in [
        "{image: 'images.example:443', backgroundImage: example.com/logo.png, useImage: always}",
        "{machine: {image: ubuntu, version: '24.04'}}",
        "{chart: {repository: 'https://charts.example', name: web, version: 1.0.0}}",
        "{pattern: {containers: [{image: 'r.example/*'}]}}",
    ] {
        assert!(overlooked(&custom(spec), &[]).is_empty(), "{spec}");
    }
}

#[test]
fn a_secret_is_never_looked_into() {
    let holding = |kind| format!("{{apiVersion: v1, kind: {kind}, data: {{a: 'r.example/a:v1'}}}}");
    for (kind, warnings) in [("ConfigMap", 1), ("Secret", 0)] {
        assert_eq!(overlooked(&holding(kind), &[]).len(), warnings);
        let inside = custom(&format!("{{objects: [{}]}}", holding(kind)));
        assert_eq!(overlooked(&inside, &[]).len(), warnings);
    }
}

#[test]
fn a_release_or_an_application_is_said_to_be_unrendered_until_that_is_silenced() {
    for (api_version, kind) in [
        ("helm.toolkit.fluxcd.io/v2", "HelmRelease"),
        ("argoproj.io/v1alpha1", "Application"),
    ] {
        let text = object(
            api_version,
            kind,
            "{values: {image: {repository: a, tag: v1}}}",
        );
        let warnings = overlooked(&text, &[]);
        assert_eq!(
            warnings.iter().map(|one| one.reason).collect::<Vec<_>>(),
            [Reason::NotRendered]
        );
        assert!(warnings[0].finding.text().contains("preclear sync"));

        let silencing = warnings[0].entry.to_string();
        assert!(overlooked(&text, &declared(&silencing)).is_empty());
        assert!(overlooked(&text, &declared(&silencing.replace("'x'", "'*'"))).is_empty());
        assert_eq!(
            overlooked(&text, &declared(&silencing.replace("'x'", "other"))).len(),
            1
        );
    }
}

#[test]
fn in_the_public_manifests_only_the_config_reloader_is_overlooked() {
    let Some(folder) = shared_data("manifests") else {
        return;
    };
    let mut paths = vec![folder];
    let mut messages = Vec::new();
    while let Some(path) = paths.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => paths.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => {
                let warnings = overlooked(&fs::read_to_string(path).unwrap(), &[]);
                messages.extend(warnings.into_iter().map(|warning| warning.finding.message));
            }
        }
    }
    assert_eq!(messages.len(), 1, "{messages:?}");
    assert!(messages[0].contains("\"quay.io/prometheus-operator/prometheus-config-reloader:v"));
}
