//! `apply` on real API servers. No test here waits after an `apply`.

mod interleaving;
mod revocations;
mod rights;
mod stranding;
mod switching;

use std::path::Path;
use std::process::Command;

use preclear_testkit::api::{Answer, pod};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::tools::{Set, tool};
use serde_json::json;

use crate::approved::{Approved, OURS, at};
use crate::project::Project;

/// The binary, with the real kubectl and this kubeconfig.
pub(super) fn with_kubectl(project: &Project, kubeconfig: &Path) -> Command {
    let kubectl = tool(Set::Current, "kubectl").unwrap();
    let mut command = project.command();
    command
        .env("PATH", kubectl.parent().unwrap())
        .env("KUBECONFIG", kubeconfig)
        // kubectl is started thousands of times, and collecting garbage is a third of each start.
        .env("GOGC", "800");
    command
}

fn web(number: usize) -> String {
    at(&format!("r.test/web:v{number}"), number)
}

/// A policy that covers only the namespace of its own name, so that many share one cluster.
struct Team<'a> {
    cluster: &'a Cluster,
    name: String,
    project: Approved,
}

impl<'a> Team<'a> {
    fn new(cluster: &'a Cluster, name: &str) -> Self {
        cluster.api.namespace(name, json!({}));
        Self {
            cluster,
            name: name.into(),
            project: Approved::empty(),
        }
    }

    /// Compiles a version of the policy, which approves these numbers of `web`, into a folder.
    fn compile(&self, folder: &str, spec: &str, approved: &[usize]) -> &Self {
        self.compile_with(folder, spec, approved, "")
    }

    fn compile_with(&self, folder: &str, spec: &str, approved: &[usize], flags: &str) -> &Self {
        let name = &self.name;
        let scope = format!(
            "namespaces: {{selector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}"
        );
        let images: Vec<_> = approved.iter().copied().map(web).collect();
        self.project
            .add_policy(name, &format!("{scope}\n{OURS}{spec}"), &images);
        self.project
            .run(&format!("compile -p {name}.yaml -o {folder} {flags}"))
            .exits(0);
        self
    }

    fn apply(&self, arguments: &str) -> Run {
        self.apply_with(&self.cluster.kubeconfig(), arguments)
    }

    fn apply_with(&self, kubeconfig: &Path, arguments: &str) -> Run {
        let mut command = with_kubectl(&self.project, kubeconfig);
        Run::of(
            command
                .args(["apply", "--format", "json"])
                .args(arguments.split_whitespace()),
        )
    }

    fn send(&self, image: &str) -> Answer {
        self.cluster.api.dry_run(&pod(&self.name, &[image]))
    }

    /// The last part of the name of each of its objects of a kind, such as `1-of-2`.
    fn parts(&self, resource: &str) -> Vec<String> {
        let list = self
            .cluster
            .api
            .get(&format!("/apis/admissionregistration.k8s.io/v1/{resource}"));
        let names = list["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap());
        let prefix = format!("preclear-{}.", self.name);
        names
            .filter_map(|name| Some(name.strip_prefix(&prefix)?.to_owned()))
            .collect()
    }
}

/// Runs cases at once, since each spends most of its time waiting.
fn side_by_side(cluster: &Cluster, cases: &[fn(&Cluster)]) {
    std::thread::scope(|scope| {
        for case in cases {
            scope.spawn(move || case(cluster));
        }
    });
}
