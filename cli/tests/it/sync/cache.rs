//! The render cache: what it spares, what it holds, and what a wrong entry cannot do.

use std::fs;
use std::path::PathBuf;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use preclear_model::image::Digest;
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};
use tempfile::TempDir;

use super::{Repo, deployment};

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
        let text = entry.split_once('\n').unwrap().1.replace(from, to);
        fs::write(path, format!("{}\n{text}", Digest::of(key + &text))).unwrap();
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
fn a_remote_base_is_fetched_each_time() {
    let Some(repo) = repo() else { return };
    let served = std::sync::Arc::new(std::sync::Mutex::new(deployment("far", "r.test/far:v1")));
    let text = std::sync::Arc::clone(&served);
    repo.registry
        .intercept(move |request, response| match request.target.as_str() {
            "/far.yaml" => {
                preclear_testkit::registry::Response::new(200, text.lock().unwrap().clone())
            }
            _ => response,
        });
    let resources = format!("resources: ['http://{}/far.yaml']", repo.registry.host());
    repo.write("apps/kustomization.yaml", resources);
    check(&repo).exits(1).says("r.test/far:v1");
    *served.lock().unwrap() = deployment("far", "r.test/far:v2");
    check(&repo).exits(1).says("r.test/far:v2");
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

#[test]
fn a_check_does_not_search_again_for_a_place_that_is_not_there() {
    let Some(repo) = repo() else { return };
    let source = "{chart: chart, release: web, values: [prod.yaml]}";
    repo.edit("preclear.yaml", "cluster", source);
    repo.edit(
        "preclear.yaml",
        "signedBy: [release]",
        "signedBy: [release], admit: approved-tag",
    );
    let image = "r.test/web:{{ splitList `@` .Values.tag | first }}";
    repo.write("prod.yaml", "tag: v1\n")
        .write("chart/templates/app.yaml", deployment("app", image));
    sync(&repo).exits(0).says("no place takes");
    let again = check(&repo).exits(0);
    assert_eq!(renders(&again), [0, 0]);

    repo.write("chart/templates/app.yaml", deployment("app", IMAGE));
    check(&repo).exits(1).says("prod.yaml is out of date");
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

/// Changes one input so that the sources ask for an image with this tag, and gives that image.
type Change = fn(&Repo, &str) -> String;

const CHANGES: [Change; 8] = [
    |repo, tag| {
        let image = format!("r.test/template:{tag}");
        repo.write("chart/templates/more.yaml", deployment("more", &image));
        image
    },
    |repo, tag| {
        let image = format!("r.test/new-file:{tag}");
        repo.write(
            &format!("chart/templates/{tag}.yaml"),
            deployment(tag, &image),
        );
        image
    },
    |repo, tag| {
        repo.write(
            "apps/web.yaml",
            helm_release("web", &format!("  values: {{tag: {tag}}}")),
        );
        format!("r.test/web:{tag}")
    },
    |repo, tag| {
        repo.write("chart/values.yaml", format!("password: p\ntag: {tag}\n"));
        format!("r.test/plain:{tag}")
    },
    |repo, tag| {
        let image = format!("r.test/base:{tag}");
        repo.write("base/app.yaml", deployment("base", &image));
        image
    },
    |repo, tag| {
        let variables = format!("  postBuild: {{substitute: {{worker: {tag}}}}}");
        repo.write("cluster/flux.yaml", kustomization("apps", &variables));
        format!("r.test/worker:{tag}")
    },
    |repo, tag| {
        let image = format!("r.test/loose:{tag}");
        repo.write(&format!("loose/{tag}.yaml"), deployment(tag, &image));
        image
    },
    |repo, tag| {
        repo.write(
            "apps/secret.yaml",
            secret("tag", &format!("values.yaml: 'tag: {tag}'")),
        );
        format!("r.test/api:{tag}")
    },
];

#[test]
fn a_change_of_any_one_input_gives_the_same_result_with_the_cache_as_without() {
    let Some(repo) = repo() else { return };
    let Some(oldest_helm) = tool(Set::Oldest, "helm") else {
        return;
    };
    let resources =
        "resources: [web.yaml, api.yaml, plain.yaml, worker.yaml, secret.yaml, ../base]";
    let version = "r.test/helm:{{ trunc 2 .Capabilities.HelmVersion.Version }}";
    repo.write("apps/kustomization.yaml", resources)
        .write("apps/plain.yaml", helm_release("plain", ""))
        .write(
            "apps/api.yaml",
            helm_release("api", "  valuesFrom: [{kind: Secret, name: tag}]"),
        )
        .write(
            "apps/worker.yaml",
            deployment("worker", "r.test/worker:${worker}"),
        )
        .write("base/kustomization.yaml", "resources: [app.yaml]")
        .write("chart/templates/helm.yaml", deployment("helm", version))
        .write(
            "cluster/loose.yaml",
            kustomization("loose", "  targetNamespace: shop"),
        );
    CHANGES.iter().for_each(|change| drop(change(&repo, "v0")));
    // Under these rules a check goes on to judge every object, and gives its line.
    repo.edit(
        "preclear.yaml",
        "images: ['r.test/**'], signedBy: [release]",
        "images: [other], admit: any",
    );

    let tools = TempDir::new().unwrap();
    let compare = |image: &str| {
        let run = |cache: Option<&TempDir>| {
            let mut command = repo.mirrored("sync --check --format json");
            let (_, usual) = command
                .get_envs()
                .find(|(name, _)| *name == "PATH")
                .unwrap();
            let path = format!("{}:{}", tools.path().display(), usual.unwrap().display());
            command
                .env("PATH", path)
                .envs(cache.map(|it| ("XDG_CACHE_HOME", it.path())));
            Run::of(&mut command).exits(1).says(image).all()
        };
        assert_eq!(run(None), run(Some(&TempDir::new().unwrap())));
    };
    compare("r.test/helm:v4");

    let mut changes = CHANGES;
    fastrand::Rng::with_seed(26).shuffle(&mut changes);
    for (step, change) in (1..).zip(changes) {
        compare(&change(&repo, &format!("v{step}")));
    }

    std::os::unix::fs::symlink(oldest_helm, tools.path().join("helm")).unwrap();
    compare("r.test/helm:v3");
    let kustomize = tool(Set::Current, "kustomize").unwrap();
    let other =
        format!("#!/bin/sh\n{kustomize:?} \"$@\" | sed 's/^v5/v6/; s|test/base|test/other|'\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    fs::write(tools.path().join("kustomize"), other).unwrap();
    fs::set_permissions(tools.path().join("kustomize"), executable).unwrap();
    compare("r.test/other:");
}
