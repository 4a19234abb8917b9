//! The post-renderer, under real Helm 3 and Helm 4.

use std::process::Command;

use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, root};

use super::{approving, deployment, images_in, pinned, real};
use crate::approved::Approved;

fn chart() -> Approved {
    let project = approving(&["a:1"]);
    project.write(
        "chart/Chart.yaml",
        "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
    );
    project.write(
        "chart/templates/web.yaml",
        deployment("web", &["'a:{{ .Values.tag }}'"]),
    );
    project
}

/// Returns the run that had to fail.
fn pins_or_stops_the_release(helm: impl Fn() -> Command) -> Run {
    let render = |arguments: &[&str]| Run::of(helm().args(arguments));
    let rendered = render(&["--set=tag=1"]).exits(0).stdout;
    assert_eq!(images_in(&rendered), [format!("'{}'", pinned("a:1"))]);
    render(&["--set=tag=2", "--post-renderer-args=--skip=a"])
        .exits(0)
        .says("'a:2'");
    render(&["--set=tag=2"]).exits(1)
}

#[test]
fn helm_3_runs_the_executable() {
    let project = chart();
    let Some(_) = real(Set::Oldest, "helm", &project) else {
        return;
    };
    let stopped = pins_or_stops_the_release(|| {
        let mut helm = real(Set::Oldest, "helm", &project).unwrap();
        helm.args(["template", "chart", "--post-renderer"]);
        helm.arg(root().join("integrations/helm/preclear-post-renderer"));
        helm
    });
    stopped.says("Deployment web: cannot pin a:2");
}

#[test]
fn helm_4_runs_the_plugin() {
    let project = chart();
    let Some(mut helm) = real(Set::Current, "helm", &project) else {
        return;
    };
    Run::of(
        helm.args(["plugin", "install"])
            .arg(root().join("integrations/helm")),
    )
    .exits(0);
    pins_or_stops_the_release(|| {
        let mut helm = real(Set::Current, "helm", &project).unwrap();
        helm.args(["template", "chart", "--post-renderer", "preclear"]);
        helm.env("PRECLEAR_HELM_LOG", "pin.log");
        helm
    });
    assert!(
        project
            .read("pin.log")
            .contains("Deployment web: cannot pin a:2")
    );
}
