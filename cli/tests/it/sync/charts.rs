//! Charts whose pins move, have no place, or are read by other tools.

use preclear_testkit::tools::{Set, tool};

use super::{RULE, Repo, deployment};

const TAG: &str =
    "'{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}'";
const TAG_AND_DIGEST: &str = "'{{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}'";

/// Its Target installs the archive `web.tgz`, in which no pin can go, with `prod.yaml`.
fn repo() -> Option<Repo> {
    tool(Set::Current, "helm")?;
    let repo = Repo::new("");
    repo.edit(
        "preclear.yaml",
        "'apps/*'",
        "{chart: web.tgz, values: [prod.yaml]}",
    );
    repo.write("prod.yaml", "");
    Some(repo)
}

fn package(repo: &Repo, version: &str, defaults: &str, image: &str) {
    let about = format!("apiVersion: v2\nname: web\nversion: 1.0.0\nappVersion: {version}\n");
    repo.write("web/Chart.yaml", about);
    repo.write("web/values.yaml", format!("image: {{{defaults}}}"));
    repo.write("web/templates/web.yaml", deployment("web", image));
    let mut helm = std::process::Command::new(tool(Set::Current, "helm").unwrap());
    repo.here(helm.args(["package", "web"])).exits(0);
    std::fs::rename(repo.path("web-1.0.0.tgz"), repo.path("web.tgz")).unwrap();
}

#[test]
fn the_teams_tag_gets_its_own_digest_where_the_chart_ships_another() {
    let Some(repo) = repo() else { return };
    let (shipped, wanted) = (repo.publish("web", "v1"), repo.publish("web", "v2"));
    let defaults = format!("repository: r.test/web, tag: v1, digest: '{shipped}'");
    package(&repo, "v1", &defaults, TAG_AND_DIGEST);
    repo.write("prod.yaml", "image:\n  tag: v2\n");

    repo.online("sync --check").exits(1).says("r.test/web:v2");
    repo.sync().exits(0);
    assert_eq!(
        repo.read("prod.yaml"),
        format!("image:\n  tag: v2\n  digest: {wanted}\n")
    );
    repo.online("sync --check").exits(0);
    repo.check(&format!("r.test/web@{shipped}"))
        .exits(1)
        .says("not approved");
}

#[test]
fn a_pin_follows_a_chart_whose_image_moves_to_another_repository() {
    for (image, more) in [(TAG, ""), (TAG_AND_DIGEST, "digest: ''")] {
        let Some(repo) = repo() else { return };
        for (repository, tag) in [("web", "v1"), ("moved/web", "v2"), ("rebuilt/web", "v2")] {
            let digest = repo.publish(repository, tag);
            package(
                &repo,
                tag,
                &format!("repository: r.test/{repository}, tag: {tag}, {more}"),
                image,
            );
            repo.online("sync --check").exits(1);
            repo.sync()
                .exits(0)
                .says(&format!("r.test/{repository}:{tag}"));
            assert!(repo.read("prod.yaml").contains(digest.as_str()));
            repo.online("sync --check").exits(0);
        }
    }
}

#[test]
fn a_pin_that_moves_under_the_same_tag_stays_for_a_copy_and_needs_evidence_for_another_image() {
    let Some(repo) = repo() else { return };
    let moves_to = |repository: &str| {
        package(
            &repo,
            "v1",
            &format!("repository: r.test/{repository}, tag: ''"),
            TAG,
        );
    };
    let digest = repo.publish("web", "v1");
    moves_to("web");
    repo.sync().exits(0);

    repo.registry.push_image("unsigned", "v1");
    moves_to("unsigned");
    repo.sync()
        .exits(1)
        .says("r.test/unsigned:v1")
        .says("release");
    assert!(repo.read("prod.yaml").contains(digest.as_str()));

    let rules = "rules: [{name: ours, images: ['r.test/**'], admit: pinned}]";
    repo.edit("preclear.yaml", RULE.trim(), rules);
    repo.registry.copy(("web", "v1"), ("copy", "v1"));
    moves_to("copy");
    repo.sync().exits(0);
    assert!(repo.read("prod.yaml").contains(digest.as_str()));

    moves_to("unsigned");
    repo.sync().exits(0);
    assert!(!repo.read("prod.yaml").contains(digest.as_str()));
    repo.online("sync --check").exits(0);
}

#[test]
fn an_old_pin_that_cannot_follow_its_chart_is_an_error() {
    let Some(repo) = repo() else { return };
    repo.publish("web", "v1");
    package(&repo, "v1", "repository: r.test/web, tag: ''", TAG);
    repo.sync().exits(0);

    repo.publish("web", "v2");
    let refusing = format!(
        "{TAG} # {{{{ if hasPrefix `v2@` .Values.image.tag }}}}{{{{ fail `no` }}}}{{{{ end }}}}"
    );
    package(&repo, "v2", "repository: r.test/web, tag: ''", &refusing);
    repo.sync()
        .exits(1)
        .says("r.test/web:v2 is asked for, but the chart renders r.test/web:v1@");
}

#[test]
fn the_rule_that_is_offered_for_an_image_with_no_place_admits_it_and_asks_for_the_same_evidence() {
    let Some(repo) = repo() else { return };
    repo.publish("web", "v1");
    package(&repo, "v1", "", "r.test/web:{{ .Chart.AppVersion }}");
    let refused = repo
        .sync()
        .exits(1)
        .says("add \"r.test/web\" to the `exclude` of rule \"ours\"");
    let output = refused
        .never_says("preclear sync")
        .never_says("preclear pin")
        .all();

    let (_, rest) = output.split_once("`rules`: ").unwrap();
    let rule = rest.lines().next().unwrap();
    let rules = RULE.replace("}]", &format!(", exclude: [r.test/web]}}, {rule}]"));
    repo.edit("preclear.yaml", RULE.trim(), rules.trim());
    repo.sync().exits(0).says("no-place-to-pin");
    repo.sync().exits(0).never_says("no-place-to-pin");
    repo.check("r.test/web:v1").exits(0);
    repo.check("r.test/other:v1").exits(1).says("digest");

    repo.registry.push_image("web", "v2");
    package(&repo, "v2", "", "r.test/web:{{ .Chart.AppVersion }}");
    repo.sync().exits(1).says("release");
}

#[test]
fn a_pin_in_generated_values_gives_no_warning_and_another_image_there_does() {
    let Some(repo) = repo() else { return };
    repo.edit(
        "preclear.yaml",
        "{chart: web.tgz, values: [prod.yaml]}",
        "app",
    );
    let digest = repo.publish("web", "v1");
    repo.write(
        "app/kustomization.yaml",
        "resources: [release.yaml]\ngeneratorOptions: {disableNameSuffixHash: true}\n\
         configMapGenerator: [{name: web, files: [values.yaml]}]",
    );
    repo.write(
        "app/release.yaml",
        "{apiVersion: helm.toolkit.fluxcd.io/v2, kind: HelmRelease, metadata: {name: web}, spec: {
          chart: {spec: {chart: web, sourceRef: {kind: GitRepository, name: flux-system}}},
          valuesFrom: [{kind: ConfigMap, name: web}]}}",
    );
    for (image, values) in [
        (TAG, "image:\n  tag: v1\n"),
        ("'{{ .Values.whole }}'", "whole: r.test/web:v1\n"),
    ] {
        package(&repo, "v0", "repository: r.test/web", image);
        repo.write("app/values.yaml", values);
        repo.sync().exits(0).never_says("seems to name");
        assert_eq!(
            repo.read("app/values.yaml"),
            values.replace("v1", &format!("v1@{digest}"))
        );
    }

    repo.edit(
        "app/values.yaml",
        "whole:",
        "agentImage: r.test/agent:v1\nwhole:",
    );
    repo.sync()
        .says("it seems to name the image \"r.test/agent:v1\"");
}

#[test]
fn a_marker_that_would_drop_the_pin_stops_the_release_and_names_the_digest_marker() {
    let Some(_) = tool(Set::Current, "kustomize") else {
        return;
    };
    let repo = Repo::new("");
    repo.publish("web", "v1");
    repo.deploy("web", "r.test/web");
    repo.write(
        "apps/web/kustomization.yaml",
        "resources: [app.yaml]\nimages:\n- name: r.test/web\n  newTag: v1 # {\"$imagepolicy\": \"flux:web:tag\"}\n",
    );
    let before = repo.files();
    repo.sync()
        .exits(1)
        .says("apps/web/kustomization.yaml:4")
        .says("\"flux:web:digest\"");
    assert_eq!(repo.files(), before);
}

#[test]
fn a_digest_that_a_chart_renders_without_its_tag_is_a_current_image() {
    let Some(repo) = repo() else { return };
    let image = "'r.test/web{{ with .Values.image.digest }}@{{ . }}{{ else }}:{{ .Values.image.tag }}{{ end }}'";
    let digests = ["v1", "v2"].map(|tag| {
        let digest = repo.publish("web", tag);
        package(&repo, tag, &format!("tag: {tag}, digest: ''"), image);
        repo.sync().exits(0);
        digest
    });
    let gate = repo.read("out/preclear-test.1-of-1.yaml");
    for digest in digests {
        assert!(gate.contains(&format!("'r.test/web@{digest}',")), "{gate}");
    }
    repo.run("compile -o out --check").exits(0);
}

#[test]
fn a_tag_that_is_raised_beside_its_digest_is_reported_at_its_own_line() {
    let Some(repo) = repo() else { return };
    repo.publish("web", "v1");
    package(&repo, "v0", "repository: r.test/web", TAG);
    repo.write("prod.yaml", "image:\n  tag: v1\n");
    repo.sync().exits(0);
    repo.edit("prod.yaml", "v1@", "v2@");
    repo.online("sync --check").exits(1).says("prod.yaml:2:");
}
