//! What `sync` renders and where it pins, judged by the real helm, kustomize and API server.

mod estate;
mod shapes;

use std::process::Command;

use preclear_testkit::api::template_pointer;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};
use serde_json::{Value, json};

use crate::project::{Project, documents, policy_text};

/// A repository whose policy admits only approved images of `r.test`.
struct Site {
    project: Project,
    registry: Registry,
}

impl Site {
    fn new() -> Option<Self> {
        tool(Set::Current, "helm").and(tool(Set::Current, "kustomize"))?;
        let project = Project::new();
        project.new_key("gate");
        Some(Self {
            project,
            registry: Registry::start(),
        })
    }

    fn target(&self, sources: &str) {
        let spec = "approvals: approvals/\nsigners: {gate: {key: gate.pub}}\napprovers: [gate]\n\
                    rules: [{name: ours, images: ['r.test/**']}]";
        let target = format!(
            "---\napiVersion: preclear.dev/v1\nkind: Target\nmetadata: {{name: prod}}\n\
             spec: {{output: out, sources: [{sources}]}}\n"
        );
        self.project
            .write("preclear.yaml", policy_text("test", spec) + &target);
    }

    /// Publishes `NAME:v1` for each name.
    fn publish(&self, names: &str) {
        names
            .split(' ')
            .for_each(|name| drop(self.registry.push_image(name, "v1")));
    }

    /// Writes a chart with these default values and one template.
    fn chart(&self, folder: &str, values: &str, template: &str) {
        let name = folder.rsplit('/').next().unwrap();
        let about = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\nappVersion: v1\n");
        self.project
            .write(&format!("{folder}/Chart.yaml"), about)
            .write(&format!("{folder}/values.yaml"), values)
            .write(&format!("{folder}/templates/workload.yaml"), template);
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = self.project.command();
        command.env(
            "PATH",
            tool(Set::Current, "helm").unwrap().parent().unwrap(),
        );
        command
            .args(arguments.split(' '))
            .arg(format!("--mirror=r.test={}", self.registry.host()));
        command
    }

    fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// What helm or kustomize prints, with no help from Preclear.
    fn output(&self, set: Set, words: &str) -> String {
        let (program, arguments) = words.split_once(' ').unwrap();
        let mut command = Command::new(tool(set, program).unwrap());
        self.project
            .here(command.args(arguments.split(' ')))
            .exits(0)
            .stdout
    }

    /// Installs the compiled policy, and waits until it is in force.
    fn install(&self, cluster: &Cluster) {
        cluster
            .kubectl(self.project.root(), "apply -k out")
            .exits(0);
        cluster.api.settle();
    }
}

/// The Pod of each workload in some YAML.
fn pods(text: &str) -> Vec<Value> {
    let is_workload = |object: &Value| {
        ["Deployment", "Job"]
            .iter()
            .any(|kind| object["kind"] == *kind)
    };
    let pod = |workload: Value| {
        let spec = &workload.pointer(template_pointer(&workload)).unwrap()["spec"];
        let metadata = json!({"name": workload["metadata"]["name"], "namespace": "default"});
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})
    };
    documents(text)
        .into_iter()
        .filter(is_workload)
        .map(pod)
        .collect()
}

fn deployment(name: &str, image: &str) -> String {
    format!(
        "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  selector:
    matchLabels: {{app: {name}}}
  template:
    metadata:
      labels: {{app: {name}}}
    spec:
      containers:
        - name: main
          image: \"{image}\"
"
    )
}

/// One API server for both, since starting it takes longer than either.
#[test]
fn what_sync_wrote_makes_pods_that_the_api_server_admits() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    shapes::plain_helm_gives_admitted_pods_for_each_shape_of_chart(&cluster);
    estate::every_pod_is_admitted_or_was_named_in_a_warning(&cluster);
}

#[cfg(unix)]
#[test]
fn kustomize_and_helm_get_no_variable_that_holds_or_unlocks_a_key() {
    use std::os::unix::fs::PermissionsExt;

    let Some(site) = Site::new() else { return };
    let project = &site.project;
    site.target("app, {chart: chart}");
    site.chart("chart", "", "");
    project.write("app/kustomization.yaml", "resources: []");
    for program in ["kustomize", "helm"] {
        let log = project.path(&format!("{program}.log"));
        let script = format!("bin/{program}");
        project.write(
            &script,
            format!("#!/bin/sh\nexport -p > '{}'\n", log.display()),
        );
        std::fs::set_permissions(project.path(&script), PermissionsExt::from_mode(0o755)).unwrap();
    }

    let mut command = site.command("sync --signing-key env://GATE");
    command
        .env("PATH", project.path("bin"))
        .env("GATE", project.read("gate.key"));
    command
        .env("COSIGN_PASSWORD", "")
        .env("VAULT_TOKEN", "x")
        .env("HELM_DEBUG", "false");
    Run::of(&mut command).exits(0);
    for seen in [project.read("kustomize.log"), project.read("helm.log")] {
        assert!(seen.contains("HELM_DEBUG"), "{seen}");
        assert!(
            !["GATE", "COSIGN_PASSWORD", "VAULT_TOKEN"]
                .iter()
                .any(|name| seen.contains(name))
        );
    }
}
