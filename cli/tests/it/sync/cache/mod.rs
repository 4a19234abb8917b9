//! The render cache: what it spares, what it holds, and what a wrong entry cannot do.

mod fetched;
mod inputs;
mod outlines;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Response;
use preclear_testkit::tools::{Set, tool};
use tempfile::TempDir;

use super::{Repo, deployment, target};

const PASSWORD: &str = "correct-horse-battery";
const IMAGE: &str = "'r.test/{{ .Release.Name }}:{{ .Values.tag | default .Chart.AppVersion }}'";

fn kustomization(name: &str, more: &str) -> String {
    format!(
        "---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {{name: {name}, namespace: shop}}
spec:
  path: ./{name}
  sourceRef: {{kind: GitRepository, name: flux-system}}
{more}\n"
    )
}

fn helm_release(name: &str, more: &str) -> String {
    format!(
        "apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {{name: {name}, namespace: shop}}
spec:
  chart:
    spec: {{chart: ./chart, sourceRef: {{kind: GitRepository, name: flux-system}}}}
{more}\n"
    )
}

fn secret(name: &str, data: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  namespace: shop\nstringData:\n  {data}\n"
    )
}

/// Flux deploys the overlay `apps`, with the releases `web` and `api` of a chart that has a Secret.
fn repo() -> Option<Repo> {
    tool(Set::Current, "helm")?;
    tool(Set::Current, "kustomize")?;
    let repo = Repo::new("");
    repo.edit("preclear.yaml", "'apps/*'", "cluster");
    let variables = "  postBuild: {substitute: {worker: v1}}";
    repo.write("cluster/flux.yaml", kustomization("apps", variables))
        .write(
            "apps/kustomization.yaml",
            "resources: [web.yaml, api.yaml]\n",
        )
        .write(
            "chart/Chart.yaml",
            "{apiVersion: v2, name: app, version: 1.0.0, appVersion: v1}",
        )
        .write("chart/values.yaml", format!("password: {PASSWORD}\n"))
        .write(
            "chart/templates/a.yaml",
            secret("login", "password: {{ .Values.password }}"),
        )
        .write("chart/templates/app.yaml", deployment("app", IMAGE));
    for name in ["web", "api"] {
        repo.publish(name, "v1");
        let release = helm_release(name, "  values:\n    tag: v1");
        repo.write(&format!("apps/{name}.yaml"), release);
    }
    Some(repo)
}

/// How often a verbose run has had helm and kustomize render.
fn renders(run: &Run) -> [usize; 2] {
    [r#"running helm "template""#, r#"running kustomize "build""#]
        .map(|it| run.stderr.matches(it).count())
}

fn check(repo: &Repo) -> Run {
    repo.online("sync --check -v")
}

fn sync(repo: &Repo) -> Run {
    repo.online("sync --signing-key gate.key -v")
}

/// A check, which must say the same with the cache as without.
fn check_both_ways(repo: &Repo) -> Run {
    let empty = TempDir::new().unwrap();
    let mut command = repo.mirrored("sync --check");
    let with = Run::of(&mut command);
    let without = Run::of(command.env("XDG_CACHE_HOME", empty.path()));
    assert_eq!(with.all(), without.all());
    with
}

/// A folder with a script by a tool's name, in which that name runs the real tool.
fn stand_in(name: &str, script: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let real = tool(Set::Current, name).unwrap();
    let text = format!("#!/bin/sh\n{name}() {{ {real:?} \"$@\"; }}\n{script}\n");
    let path = folder.path().join(name);
    fs::write(&path, text).unwrap();
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    folder
}

fn first_on_path<'a>(command: &'a mut Command, tools: &TempDir) -> &'a mut Command {
    let (_, usual) = command
        .get_envs()
        .find(|(name, _)| *name == "PATH")
        .unwrap();
    let path = format!("{}:{}", tools.path().display(), usual.unwrap().display());
    command.env("PATH", path)
}

fn entries(repo: &Repo) -> Vec<(PathBuf, String)> {
    let files = fs::read_dir(repo.cache().join("renders")).unwrap();
    let paths = files.map(|file| file.unwrap().path());
    paths
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// Edits every entry as someone would who can write there, and knows the format.
fn forge(repo: &Repo, from: &str, to: &str) {
    let mut entries = entries(repo);
    entries.retain(|(_, entry)| entry.contains(from));
    assert!(!entries.is_empty(), "no entry has {from:?}");
    for (path, entry) in entries {
        let key = path
            .file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .replace('-', ":");
        let text = entry.rsplit_once(&key).unwrap().0.replace(from, to);
        let mut crc = flate2::Crc::new();
        crc.update(text.as_bytes());
        fs::write(path, format!("{text}{key} {:08x}", crc.sum())).unwrap();
    }
}

#[test]
fn only_what_has_changed_is_rendered_and_the_cache_can_be_deleted() {
    let Some(repo) = repo() else { return };
    // Each release is rendered and proved. The overlay is built before and after, and not for each.
    assert_eq!(renders(&sync(&repo).exits(0)), [4, 2]);
    assert_eq!(renders(&check(&repo).exits(0)), [0, 0]);
    assert_eq!(renders(&sync(&repo).exits(0)), [0, 0]);

    let digest = repo.publish("web", "v2");
    repo.edit("apps/web.yaml", "tag: v1", "tag: v2");
    assert_eq!(renders(&sync(&repo).exits(0)), [2, 2]);
    assert!(repo.read("apps/web.yaml").contains(digest.as_str()));
    assert_eq!(renders(&check(&repo).exits(0)), [0, 0]);

    fs::remove_dir_all(repo.cache()).unwrap();
    assert_eq!(renders(&check(&repo).exits(0)), [2, 1]);
}

#[test]
fn another_checkout_of_the_same_files_finds_the_same_entries() {
    let Some(repo) = repo() else { return };
    sync(&repo).exits(0);
    let other = Repo::new("");
    for (name, text) in repo.files() {
        other.write(&name, text);
    }
    let mut command = other.mirrored("sync --check -v");
    command.env("XDG_CACHE_HOME", repo.cache().parent().unwrap());
    assert_eq!(renders(&Run::of(&mut command).exits(0)), [0, 0]);
}

#[test]
fn no_entry_holds_a_secrets_value_in_any_form() {
    const TOKEN: &str = "s3cr3t-t0ken-value";
    let Some(repo) = repo() else { return };
    let copy = "{apiVersion: v1, kind: ConfigMap, metadata: {name: copy}, data: {token: '{{ .Values.token | default `-` | upper }}'}}";
    let reference =
        "  valuesFrom: [{kind: Secret, name: token, valuesKey: token, targetPath: token}]";
    repo.write("chart/templates/copy.yaml", copy)
        .write(
            "apps/token.yaml",
            secret("token", &format!("token: {TOKEN}")),
        )
        .write(
            "apps/api.yaml",
            helm_release("api", &format!("{reference}\n  values:\n    tag: v1")),
        );
    repo.edit("apps/kustomization.yaml", "[web", "[token.yaml, web");
    sync(&repo).exits(0);

    let all: String = entries(&repo).into_iter().map(|(_, entry)| entry).collect();
    assert!(all.contains("r.test/web:v1") && all.contains("HelmRelease"));
    for value in [PASSWORD, TOKEN] {
        for form in [
            value.into(),
            value.to_uppercase(),
            BASE64_STANDARD.encode(value),
        ] {
            assert!(!all.contains(&form), "{form} is in {all}");
        }
    }
    // The release that takes the value, and the overlay that has it.
    assert_eq!(renders(&check(&repo).exits(0)), [1, 1]);
}

#[test]
fn a_wrong_entry_gets_nothing_signed_or_pinned() {
    let Some(repo) = repo() else { return };
    repo.publish("evil", "v1");
    check(&repo).exits(1).says("r.test/web:v1 is not approved");
    forge(&repo, "r.test/web:v1", "r.test/evil:v1");
    check(&repo).exits(1).says("r.test/evil:v1 is not approved");

    sync(&repo).exits(0).never_says("evil");
    let approved = repo
        .entries()
        .into_iter()
        .map(|it| it.repository.to_string());
    assert_eq!(approved.collect::<Vec<_>>(), ["r.test/api", "r.test/web"]);
    check(&repo).exits(0);
}

#[test]
fn a_wrong_entry_gets_nothing_removed() {
    let Some(repo) = repo() else { return };
    sync(&repo).exits(0);
    let before = repo.files();
    for (from, to) in [
        ("apiVersion: apps/v1\nkind: Deployment", ""),
        ("kind: HelmRelease", "kind: Other"),
    ] {
        forge(&repo, from, to);
        check(&repo).exits(1);
        sync(&repo).exits(0);
        assert_eq!(repo.files(), before);
        check(&repo).exits(0);
    }
}

#[test]
fn a_cache_that_git_tracks_is_not_used() {
    let Some(repo) = repo() else { return };
    repo.git("init --quiet").exits(0);
    sync(&repo).exits(0);
    let check = || {
        let mut command = repo.mirrored("sync --check -v");
        Run::of(command.env("XDG_CACHE_HOME", repo.path(".cache"))).exits(0)
    };
    check();
    assert_eq!(renders(&check()), [0, 0]);
    repo.commit();
    assert_eq!(renders(&check()), [2, 1]);
}

#[test]
fn a_pin_goes_elsewhere_if_a_patch_repeats_the_value_that_it_would_replace() {
    let Some(repo) = repo() else { return };
    let patch = r#"[{"op": "replace", "path": "/spec/values/tag", "value": "v1"}]"#;
    let more = format!("  patches: [{{target: {{name: web}}, patch: '{patch}'}}]");
    repo.write("cluster/flux.yaml", kustomization("apps", &more));
    sync(&repo).exits(0);
    assert!(!repo.read("apps/web.yaml").contains("    tag: v1@"));
    fs::remove_dir_all(repo.cache()).unwrap();
    check(&repo).exits(0);
}

/// Its chart drops a digest from the tag, and its policy admits a tag that has no place for a pin.
fn repo_with_no_place_in_the_values(source: &str) -> Option<Repo> {
    let repo = repo()?;
    repo.edit("preclear.yaml", "cluster", source);
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], admit: approved-tag",
    );
    let image = "r.test/web:{{ splitList `@` .Values.tag | first }}";
    repo.write("chart/templates/app.yaml", deployment("app", image));
    Some(repo)
}

#[test]
fn a_check_does_not_search_again_for_a_place_that_is_not_there() {
    let source = "{chart: chart, release: web, values: [prod.yaml]}";
    let Some(repo) = repo_with_no_place_in_the_values(source) else {
        return;
    };
    repo.write("prod.yaml", "tag: v1\n");
    sync(&repo).exits(0).says("no place takes");
    let again = check(&repo).exits(0);
    assert_eq!(renders(&again), [0, 0]);

    repo.write("chart/templates/app.yaml", deployment("app", IMAGE));
    check(&repo).exits(1).says("prod.yaml is out of date");
}

#[test]
fn a_check_searches_again_with_another_kustomize() {
    let Some(repo) = repo_with_no_place_in_the_values("apps/web.yaml") else {
        return;
    };
    let broken = stand_in("kustomize", "exit 1");
    let mut command = repo.mirrored("sync --signing-key gate.key");
    Run::of(first_on_path(&mut command, &broken))
        .exits(0)
        .says("no place takes");
    check_both_ways(&repo)
        .exits(1)
        .says("apps/web.yaml is out of date");
}
