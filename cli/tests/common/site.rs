//! A repository whose sources the real helm and kustomize render.

use std::process::Command;

use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};

use crate::project::{Project, policy_text};

/// A repository whose policy admits only approved images of `r.test`.
pub(crate) struct Site {
    pub project: Project,
    pub registry: Registry,
}

impl Site {
    pub(crate) fn new() -> Option<Self> {
        tool(Set::Current, "helm").and(tool(Set::Current, "kustomize"))?;
        let project = Project::new();
        project.new_key("gate");
        Some(Self {
            project,
            registry: Registry::start(),
        })
    }

    pub(crate) fn target(&self, sources: &str) {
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
    pub(crate) fn publish(&self, names: &str) {
        names
            .split(' ')
            .for_each(|name| drop(self.registry.push_image(name, "v1")));
    }

    /// Writes a chart with these default values and one template.
    pub(crate) fn chart(&self, folder: &str, values: &str, template: &str) {
        let name = folder.rsplit('/').next().unwrap();
        let about = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\nappVersion: v1\n");
        self.project
            .write(&format!("{folder}/Chart.yaml"), about)
            .write(&format!("{folder}/values.yaml"), values)
            .write(&format!("{folder}/templates/workload.yaml"), template);
    }

    pub(crate) fn command(&self, arguments: &str) -> Command {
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

    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    /// What helm or kustomize prints, with no help from Preclear.
    pub(crate) fn output(&self, set: Set, words: &str) -> String {
        let (program, arguments) = words.split_once(' ').unwrap();
        let mut command = Command::new(tool(set, program).unwrap());
        self.project
            .here(command.args(arguments.split(' ')))
            .exits(0)
            .stdout
    }

    /// Installs the compiled policy, and waits until it is in force.
    pub(crate) fn install(&self, cluster: &Cluster) {
        cluster
            .kubectl(self.project.root(), "apply -k out")
            .exits(0);
        cluster.api.settle();
    }
}
