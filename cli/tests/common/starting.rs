//! A team's repository as it is before `init`.

use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use crate::common::repo::deployment;
use crate::manual::Shell;
use crate::project::Project;

/// A shell in an empty Git repository, with kustomize and helm.
pub(crate) fn checkout() -> Option<Shell> {
    let shell = Shell::new().with(Set::Current, "kustomize")?;
    let shell = shell.with(Set::Current, "helm")?;
    shell.run("git init -b main").exits(0);
    Some(shell)
}

/// A chart with one Deployment, whose image has the tag `v1` unless other values say otherwise.
pub(crate) fn write_chart(project: &Project, folder: &str, repository: &str) {
    let image = r#""{{ .Values.image.repository }}:{{ .Values.image.tag }}""#;
    let values = format!("image:\n  repository: {repository}\n  tag: v1\n");
    let description = "apiVersion: v2\nname: worker\nversion: 1.0.0\n";
    project
        .write(&format!("{folder}/Chart.yaml"), description)
        .write(&format!("{folder}/values.yaml"), values)
        .write(
            &format!("{folder}/templates/app.yaml"),
            deployment("worker", image),
        );
}

/// Two overlays of one base, a chart and a folder of manifests. The key signed the team's images.
pub(crate) fn write_shop(shell: &Shell) -> Key {
    let overlay = |tag| {
        format!("resources: [../../base]\nimages:\n  - name: ghcr.io/acme/web\n    newTag: {tag}\n")
    };
    shell
        .project
        .write(
            "apps/web/base/kustomization.yaml",
            "resources: [web.yaml]\n",
        )
        .write(
            "apps/web/base/web.yaml",
            deployment("web", "ghcr.io/acme/web"),
        )
        .write("apps/web/overlays/dev/kustomization.yaml", overlay("v2"))
        .write("apps/web/overlays/prod/kustomization.yaml", overlay("v1"))
        .write("manifests/cache.yaml", deployment("cache", "redis:7"));
    write_chart(&shell.project, "charts/worker", "ghcr.io/acme/worker");

    let (registry, key) = (&shell.registry, Key::generate());
    for (name, tag) in [
        ("acme/web", "v1"),
        ("acme/web", "v2"),
        ("acme/worker", "v1"),
    ] {
        registry.push_signed(name, tag, &key, Format::Bundle);
    }
    registry.push_image("library/redis", "7");
    key
}

/// The steps that `init` printed: each one's text, and its commands as a script.
pub(crate) fn steps(run: &Run) -> Vec<(String, String)> {
    let mut steps: Vec<(String, String)> = Vec::new();
    for line in run.stderr.split_once("\nNext:\n").unwrap().1.lines() {
        match line.strip_prefix("       ") {
            Some(command) => steps.last_mut().unwrap().1 += &format!("{command}\n"),
            None => steps.push((line.trim().into(), String::new())),
        }
    }
    steps
}
