//! What Preclear cannot see is an error until a Target accepts it.

use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};

use super::{Repo, deployment};

pub(super) fn application(name: &str, source: &str) -> String {
    format!(
        "---\napiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}, namespace: argocd}}\n\
         spec: {{source: {{repoURL: 'https://git.example/acme/deploy', {source}}}}}\n"
    )
}

pub(super) fn with_web(more_spec: &str) -> Repo {
    let repo = Repo::new(more_spec);
    repo.release("web", "web", "v1");
    repo
}

pub(super) fn accept(repo: &Repo, entries: &str) {
    repo.edit(
        "preclear.yaml",
        "output: out",
        &format!("output: out, accept: [{entries}]"),
    );
}

/// Pastes the entries that a run has printed into the Target.
fn paste(repo: &Repo, run: &Run) {
    let printed = run.all();
    let entries: Vec<_> = printed
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- {code:"))
        .collect();
    accept(repo, &format!("{{code:{}", entries.join(", {code:")));
}

#[test]
fn a_first_release_beside_an_unrendered_source_says_nothing_of_old_approvals() {
    let repo = Repo::new("retention: {keep: 1}");
    repo.edit("preclear.yaml", "retention:", "mode: warn\n  retention:");
    repo.write("apps/other/all.yaml", application("other", "path: absent"));
    repo.publish("web", "v1");
    repo.deploy("web", "r.test/web:v1");
    repo.sync()
        .exits(0)
        .says("this repository has no absent")
        .never_says("no old approval was removed");
}

#[test]
fn one_cause_is_one_error_and_the_lines_that_it_prints_accept_it() {
    let repo = with_web("");
    let vendored = ["a", "b", "c"].map(|name| application(name, "path: ., targetRevision: v1.0.0"));
    repo.write("apps/vendor/all.yaml", vendored.concat());
    let before = repo.files();
    let run = repo
        .sync()
        .exits(1)
        .says("error: Application argocd/a: it deploys the revision")
        .says("(and 2 more like it)");
    assert_eq!(run.all().matches("error: ").count(), 1);
    assert_eq!(repo.files(), before);
    repo.online("sync --check").exits(1).says("not-rendered");

    paste(&repo, &run);
    repo.sync()
        .exits(0)
        .says("3 findings accepted.")
        .never_says("not-rendered");
    repo.online("sync --check").exits(0);
    repo.write(
        "apps/vendor/new.yaml",
        application("d", "path: ., plugin: {}"),
    );
    repo.sync()
        .exits(1)
        .says("argocd/d: a plugin renders it")
        .never_says("argocd/a");
}

#[test]
fn one_refused_image_is_one_error_that_names_each_workload() {
    let repo = with_web("");
    for app in ["a", "b", "c"] {
        repo.deploy(app, "other.test/job:v1");
    }
    let run = repo
        .sync()
        .exits(1)
        .says("The same holds for Deployment shop/b, Deployment shop/c.");
    assert_eq!(run.all().matches("error: ").count(), 1);
}

#[test]
fn under_warn_and_audit_it_is_a_warning() {
    for mode in ["warn", "audit"] {
        let repo = with_web(&format!("mode: {mode}\n"));
        repo.write(
            "apps/vendor/a.yaml",
            application("a", "path: ., plugin: {}"),
        );
        repo.sync().exits(0).says("warning: Application argocd/a");
    }
}

#[test]
fn an_entry_takes_only_its_own_code_and_only_what_was_not_seen() {
    let repo = with_web("");
    repo.write(
        "apps/vendor/a.yaml",
        application("vendor-a", "path: ., plugin: {}"),
    );
    accept(
        &repo,
        "{code: version-range, in: 'Application argocd/vendor-*', reason: Known.}",
    );
    repo.sync().exits(1).says("not-rendered");
    repo.edit("preclear.yaml", "version-range", "image-policy");
    repo.sync()
        .exits(2)
        .says("\"image-policy\" cannot be accepted");
    repo.edit("preclear.yaml", "image-policy", "not-rendered");
    repo.sync().exits(0);
    repo.write("dump.yaml", repo.deployed("web"));
    repo.run("audit dump.yaml --format markdown")
        .says("| `prod` | `not-rendered` | `Application argocd/vendor-*` | `Known.` |");
    repo.edit("preclear.yaml", ", reason: Known.", "");
    repo.sync().exits(2).says("the field `reason` is missing");
}

#[test]
fn an_object_that_hides_its_image_fails_sync_check_and_build_until_it_is_accepted() {
    let custom = |kind: &str, spec: &str| {
        format!("apiVersion: {kind}\nmetadata: {{name: one, namespace: shop}}\nspec: {spec}\n")
    };
    let paths = "imagePaths: [{kind: ConfigMap, name: jobs, path: data.image}]\n";
    for (code, object) in [
        ("hidden-image", custom("example.com/v1\nkind: Runner", "{template: {spec: {containers: [{name: a, image: 'r.test/job:v1'}]}}}")),
        ("image-unchecked", custom("postgresql.cnpg.io/v1\nkind: Cluster", "{instances: 1}")),
        ("later-pod-refused", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: jobs, namespace: shop}\ndata: {image: 'other.test/job:v1'}".into()),
    ] {
        let repo = with_web(paths);
        repo.write("apps/web/more.yaml", object);
        let commands = ["sync --signing-key gate.key", "check apps", "build apps -o .dist --signing-key gate.key"];
        let runs = commands.map(|command| match command {
            "check apps" => repo.run(command),
            _ => repo.online(command),
        });
        let runs = runs.map(|run| run.exits(1));
        assert!(runs[..2].iter().all(|run| run.all().contains(&format!("code: {code}"))), "{}", runs[0].all());

        paste(&repo, &runs[0]);
        repo.sync().exits(0).says("1 finding accepted.");
        repo.run("check apps").exits(0).says("1 finding accepted.");
        repo.check("other.test/job:v1").exits(1).says("image-policy");
    }
}

#[test]
fn a_guess_from_plain_text_and_an_injector_stay_warnings_and_are_said_once() {
    let repo = with_web("");
    let injected = |name| {
        let pinned = repo
            .deployed("web")
            .replace("name: web", &format!("name: {name}"));
        pinned.replace(
            "{labels: {app: web}}",
            "{labels: {app: web}, annotations: {linkerd.io/inject: enabled}}",
        )
    };
    repo.write("apps/a/app.yaml", injected("a"));
    repo.write("apps/b/app.yaml", injected("b"));
    repo.write(
        "apps/c/app.yaml",
        injected("c").replace("enabled", "disabled"),
    );
    repo.write(
        "apps/c/text.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {image: 'r.test/job:v1'}",
    );
    let run = repo.sync().exits(0).says("warning: ConfigMap a: it seems");
    let run = run
        .says(
            "shop/a asks Linkerd to add a container, whose image was not seen (and 1 more like it)",
        )
        .says("`proxy.image`");
    paste(&repo, &run);
    repo.sync().exits(0).never_says("Linkerd");
}

#[test]
fn a_target_with_no_workload_is_an_error() {
    let repo = Repo::new("");
    repo.write(
        "apps/a/settings.yaml",
        "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}",
    );
    let run = repo.sync().exits(1).says("code: nothing-checked");
    paste(&repo, &run);
    repo.sync().exits(0);
}

#[test]
fn an_unset_variable_in_an_image_is_one_error_and_elsewhere_none() {
    if tool(Set::Current, "kustomize").is_none() {
        return;
    }
    let repo = with_web("");
    repo.write(
        "apps/flux/job.yaml",
        "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {name: job, namespace: flux}\n\
         spec: {path: job, sourceRef: {kind: GitRepository, name: flux-system}, postBuild: {substitute: {A: b}}}",
    );
    repo.write(
        "job/app.yaml",
        deployment("job", "r.test/web:v1") + "          args: ['${HOST}']\n",
    );
    repo.sync().exits(0).never_says("unset-variable");

    repo.write("job/app.yaml", deployment("job", "r.test/web:${TAG}"));
    let run = repo
        .sync()
        .exits(1)
        .says("code: unset-variable")
        .never_says("image-policy");
    paste(&repo, &run);
    repo.sync().exits(0).never_says("warning:");
}

#[test]
fn an_accepted_source_keeps_its_approvals_while_retention_goes_on_for_others() {
    let repo = with_web("retention: {keep: 1, days: 0}\n");
    let old = repo.publish("db", "v1");
    repo.write("apps/root/app.yaml", application("root", "path: children"));
    repo.write("children/db.yaml", application("db", "path: db"));
    repo.write("db/app.yaml", deployment("db", "r.test/db:v1"));
    repo.sync().exits(0);

    repo.write(
        "apps/root/app.yaml",
        application("root", "path: children, plugin: {}"),
    );
    accept(
        &repo,
        "{code: not-rendered, in: Application argocd/root, reason: Known.}",
    );
    let second = repo.release("own", "db", "v2");
    for tag in ["v3", "v4", "v5"] {
        repo.release("own", "db", tag);
    }
    repo.check(&format!("r.test/db:v1@{old}")).exits(0);
    repo.check(&second).exits(1).says("not approved");
}

#[test]
fn a_pin_may_go_in_a_new_file() {
    if tool(Set::Current, "helm").is_none() {
        return;
    }
    let repo = Repo::new("");
    let digest = repo.publish("web", "v1");
    repo.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: web, version: 1.0.0, appVersion: v1}",
    );
    repo.write("chart/values.yaml", "image: {tag: ''}");
    repo.write(
        "chart/templates/app.yaml",
        deployment(
            "web",
            "r.test/web:{{ .Values.image.tag | default .Chart.AppVersion }}",
        ),
    );
    repo.write(
        "apps/all/set.yaml",
        "apiVersion: argoproj.io/v1alpha1\nkind: ApplicationSet\nmetadata: {name: web}\nspec:
  generators: [{list: {elements: [{env: dev}, {env: prod}]}}]
  template:
    metadata: {name: '{{env}}'}
    spec:
      source:
        repoURL: https://git.example/acme/deploy
        path: chart
        helm: {ignoreMissingValueFiles: true, valueFiles: ['/envs/{{env}}.yaml']}",
    );
    repo.sync().exits(0);
    assert!(
        repo.read("envs/prod.yaml")
            .contains(&format!("v1@{digest}"))
    );
    repo.online("sync --check").exits(0);
}

#[test]
fn a_chart_under_a_tag_that_is_no_version_is_rendered_and_must_be_accepted() {
    let Some(helm) = tool(Set::Current, "helm") else {
        return;
    };
    let repo = Repo::new("");
    let digest = repo.publish("web", "v1");
    repo.write(
        "chart/Chart.yaml",
        "{apiVersion: v2, name: chart, version: 1.0.0}",
    );
    repo.write(
        "chart/templates/app.yaml",
        deployment("web", "r.test/web:v1"),
    );
    // helm writes no `mediaType` into its manifests, from which the registry could tell.
    repo.registry.intercept(|request, usual| {
        if request.target.starts_with("/v2/chart/manifests/") && usual.status == 200 {
            return usual.with("content-type", "application/vnd.oci.image.manifest.v1+json");
        }
        usual
    });
    let host = repo.registry.host();
    for arguments in [
        "package chart".into(),
        format!("push --plain-http chart-1.0.0.tgz oci://{host}"),
    ] {
        let mut helm = Command::new(&helm);
        repo.here(
            helm.env("HOME", repo.path(".home"))
                .args(arguments.split(' ')),
        )
        .exits(0);
    }
    repo.registry.copy(("chart", "1.0.0"), ("chart", "stable"));
    repo.write(
        "apps/web/all.yaml",
        format!(
            "apiVersion: source.toolkit.fluxcd.io/v1\nkind: OCIRepository\nmetadata: {{name: web}}\n\
             spec: {{url: 'oci://{host}/chart', insecure: true, ref: {{tag: stable}}}}\n---\n\
             apiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: web}}\n\
             spec:\n  chartRef: {{kind: OCIRepository, name: web}}\n"
        ),
    );
    let run = repo
        .sync()
        .exits(1)
        .says("\"stable\" is not one version of the chart");
    paste(&repo, &run);
    repo.sync().exits(0);
    assert!(
        repo.read("apps/web/all.yaml")
            .contains(&format!("v1@{digest}"))
    );
}

#[test]
fn a_pull_request_is_not_held_up_by_what_its_base_does_not_see_either() {
    let repo = with_web("");
    repo.write(
        "apps/vendor/a.yaml",
        application("a", "path: ., plugin: {}"),
    );
    repo.git("init --quiet --initial-branch main").exits(0);
    repo.commit();
    repo.git("switch --quiet --create change").exits(0);
    repo.online("sync --check --base main")
        .exits(0)
        .says("it fails in the same way on main");

    repo.write(
        "apps/vendor/b.yaml",
        application("b", "path: ., plugin: {}"),
    );
    repo.online("sync --check --base main")
        .exits(1)
        .says("error: Application argocd/b");
}

#[test]
fn a_wider_accept_is_a_loosening_and_a_narrower_one_is_not() {
    let repo = with_web("");
    accept(
        &repo,
        "{code: not-rendered, in: 'Application argocd/a*', reason: Known.}",
    );
    repo.write("narrow.yaml", repo.read("preclear.yaml"));
    repo.edit("preclear.yaml", "argocd/a*", "*");
    repo.run("diff narrow.yaml preclear.yaml --fail-on-loosening")
        .exits(1)
        .says("accepts more without seeing it");
    repo.run("diff preclear.yaml narrow.yaml --fail-on-loosening")
        .exits(0)
        .never_says("accepts more");
}
