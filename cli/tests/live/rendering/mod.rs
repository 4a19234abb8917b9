//! Our rendering of made-up sources, against what the real tools make of them.
//!
//! `PRECLEAR_RENDERINGS` raises the number of cases for each tool.

mod generate;

use std::process::Command;

use fastrand::Rng;
use preclear_engine::Context;
use preclear_model::target::Target;
use preclear_model::{Source, yaml};
use preclear_sources::{Options, Sources};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::{Set, tool};
use serde_json::Value;

use self::generate::Generator;
use crate::project::Project;

/// Runs a case for each seed. It gives the Target's source, and the real tool's manifests unless
/// that refuses the input.
fn compare(asks_the_cluster: bool, case: impl Fn(&mut Generator<'_>) -> (String, Option<String>)) {
    let count = std::env::var("PRECLEAR_RENDERINGS").map_or(8, |it| it.parse().unwrap());
    let mut compared = 0;
    for seed in 0..count {
        let project = Project::new();
        let mut generator = Generator {
            rng: Rng::with_seed(seed),
            project: &project,
            asks_the_cluster,
        };
        let (source, Some(theirs)) = case(&mut generator) else {
            continue;
        };
        let mut files = project.tree("");
        files.retain(|name, _| !name.contains("templates/") && !name.ends_with("Chart.yaml"));
        let (ours, theirs) = (objects(&render(&project, &source)), objects(&theirs));
        assert!(
            ours == theirs,
            "seed {seed}, {source}\n{files:#?}\nours:\n{}\ntheirs:\n{}",
            ours.join("\n"),
            theirs.join("\n")
        );
        compared += 1;
    }
    assert!(compared * 2 > count, "the tool refused all but {compared}");
}

fn render(project: &Project, source: &str) -> String {
    let text = format!(
        "{{apiVersion: preclear.dev/v1, kind: Target, metadata: {{name: prod}},
          spec: {{output: policy, kubernetes: 1.34.3, sources: [{source}]}}}}"
    );
    let text = Source::new("preclear.yaml", text);
    let target = Target::read(&text, &yaml::documents(&text).next().unwrap().unwrap()).unwrap();
    let options = Options {
        path: tool(Set::Current, "helm").unwrap().parent().map(Into::into),
        ..Options::default()
    };
    let context = Context::at(jiff::Timestamp::UNIX_EPOCH);
    let sources = Sources::render(&[(&target, project.root())], options, &context).unwrap();
    let mut rendered = String::new();
    for unit in sources.units() {
        assert!(unit.findings().is_empty(), "{:#?}", unit.findings());
        for input in unit.inputs() {
            rendered += &format!("\n---\n{}", input.source.text());
        }
    }
    rendered
}

/// Each object on one line, in order.
fn objects(manifests: &str) -> Vec<String> {
    let source = Source::new("manifests", manifests);
    let line = |document: Result<yaml::Node, _>| {
        let mut json = document.unwrap().to_json();
        json.sort_all_objects();
        json.to_string()
    };
    let mut lines: Vec<_> = yaml::manifests(&source).map(line).collect();
    lines.sort();
    lines
}

fn run(project: &Project, program: &str, arguments: &str) -> Option<String> {
    let program = tool(Set::Current, program).unwrap();
    let home = tempfile::tempdir().unwrap();
    let output = Command::new(&program)
        .args(arguments.split_whitespace())
        .current_dir(project.root())
        .env("PATH", program.parent().unwrap())
        .env("HOME", home.path())
        .env("TMPDIR", home.path())
        .env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true")
        .output()
        .unwrap();
    String::from_utf8(output.stdout)
        .ok()
        .filter(|_| output.status.success())
}

#[test]
fn overlays_with_charts_are_built_as_kustomize_builds_them() {
    if tool(Set::Current, "kustomize").is_none() {
        return;
    }
    compare(false, |generator| {
        generator.overlays();
        (
            "top".into(),
            run(generator.project, "kustomize", "build --enable-helm top"),
        )
    });
}

#[test]
fn charts_are_rendered_as_helm_installs_them() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    compare(true, |generator| {
        generator.chart("web");
        let [first, second] = [generator.file("."), generator.file(".")];
        let arguments = format!(
            "install shop ./web --dry-run=server -n store -o json -f {first} -f {second} --kubeconfig {}",
            cluster.kubeconfig().display()
        );
        let manifests = run(generator.project, "helm", &arguments).map(|printed| {
            let release: Value = printed.parse().unwrap();
            let all = release["hooks"]
                .as_array()
                .unwrap()
                .iter()
                .chain([&release]);
            all.map(|it| format!("\n---\n{}", it["manifest"].as_str().unwrap()))
                .collect()
        });
        (
            format!("{{chart: web, release: shop, namespace: store, values: [{first}, {second}]}}"),
            manifests,
        )
    });
}

#[test]
fn helmfiles_are_rendered_as_helmfile_templates_them() {
    if tool(Set::Current, "helmfile").is_none() {
        return;
    }
    compare(false, |generator| {
        generator.helmfile();
        let manifests = run(
            generator.project,
            "helmfile",
            "template -e prod --skip-deps --skip-tests",
        );
        (
            "{helmfile: helmfile.yaml.gotmpl, environment: prod}".into(),
            manifests,
        )
    });
}
