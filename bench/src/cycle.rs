//! One cycle of the loop on a real API server: from a new signature to a Pod, and with nothing new.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::{Set, tool};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::measure::{median, row, seconds};
use crate::site::{HOST, REPOSITORIES, Site};

const PODS: usize = 5_000;
const ROUNDS: usize = 3;
const CONNECTIONS: usize = 4;
const NAMESPACE: &str = "default";

/// A Target with a `registry` source for each repository, and a `cluster` source.
struct Project {
    site: Site,
    registry: Registry,
    cluster: Cluster,
}

impl Project {
    fn new(binary: &Path) -> Self {
        let site = Site::new(binary, NAMESPACE, 50, 0);
        let mut sources = vec![json!({"cluster": {}})];
        sources.extend(
            (0..REPOSITORIES).map(|app| json!({"registry": format!("{HOST}/{}", repository(app))})),
        );
        site.add_to_spec("retention: {keep: 3}");
        site.add_target(&format!("sources: {}", json!(sources)));
        Self {
            site,
            registry: Registry::start(),
            cluster: Cluster::start(Set::Current).expect("the tools of scripts/install-tools"),
        }
    }

    /// Signs a new tag of an app, and gives the image with its digest.
    fn publish(&self, app: usize, tag: &str) -> String {
        let repository = repository(app);
        let digest = self
            .registry
            .push_signed(&repository, tag, &self.site.key, Format::Bundle);
        format!("{HOST}/{repository}:{tag}@{digest}")
    }

    fn start_pods(&self, images: &[String]) {
        let api = &self.cluster.api;
        std::thread::scope(|scope| {
            for first in 0..CONNECTIONS {
                scope.spawn(move || {
                    for number in (first..PODS).step_by(CONNECTIONS) {
                        api.create(&pod(number, &images[number % images.len()]))
                            .admitted();
                    }
                });
            }
        });
    }

    /// Gives the seconds of `sync --live`, and those of `apply`.
    fn cycle(&self) -> [f64; 2] {
        let host = self.registry.host();
        let sync = format!("sync --live --signing-key key.key --mirror {HOST}={host}");
        let kubectl = tool(Set::Current, "kubectl").unwrap();
        [sync.as_str(), "apply"].map(|arguments| {
            let mut command = self.site.preclear(arguments);
            command
                .env("PATH", kubectl.parent().unwrap())
                .env("KUBECONFIG", self.cluster.kubeconfig());
            seconds(|| drop(Run::of(&mut command).exits(0)))
        })
    }

    /// The folder is also the home of kubectl, whose caches are left out.
    fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let walk = WalkDir::new(self.site.root()).into_iter();
        let entries =
            walk.filter_entry(|it| it.file_name() != ".kube" && it.file_name() != ".cache");
        let paths = entries.map(|entry| entry.unwrap().into_path());
        paths
            .filter(|path| path.is_file())
            .map(|path| (path.clone(), std::fs::read(path).unwrap()))
            .collect()
    }
}

fn repository(app: usize) -> String {
    format!("team-{}/service-{app}", app % 50)
}

fn pod(number: usize, image: &str) -> Value {
    workload(
        "Pod",
        NAMESPACE,
        &format!("pod-{number}"),
        pod_spec(&[image]),
    )
}

pub fn run(binary: &Path) {
    let project = Project::new(binary);
    let images: Vec<_> = (0..REPOSITORIES)
        .map(|app| project.publish(app, "v1"))
        .collect();
    project.start_pods(&images);
    project.cycle();
    new_signature(&project);
    nothing_new(&project);
}

fn new_signature(project: &Project) {
    let api = &project.cluster.api;
    let (mut totals, mut syncs, mut applies) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let pod = pod(PODS + round, &project.publish(round, "v2"));
        totals.push(seconds(|| {
            api.create(&pod).refused("is not approved");
            let [sync, apply] = project.cycle();
            api.create(&pod).admitted();
            syncs.push(sync);
            applies.push(apply);
        }));
    }
    let [total, sync, apply] = [totals, syncs, applies].map(median);
    row(
        "From a new signature to the first admitted Pod, with 500 repositories and 5,000 Pods",
        format!("{total:.1} s: `sync --live` {sync:.1} s, `apply` {apply:.1} s"),
        String::new(),
    );
}

fn nothing_new(project: &Project) {
    // The last Pod is still new to the `cluster` source.
    project.cycle();
    let before = project.files();
    project.registry.take_requests();
    let [sync, apply] = project.cycle();
    let requests = project.registry.take_requests().len();
    let after = project.files();
    // A signature would be a new sign-off, which is a file.
    let written = after
        .iter()
        .filter(|(path, bytes)| before.get(*path) != Some(bytes));
    let removed = before.keys().filter(|path| !after.contains_key(*path));
    let changed = written.count() + removed.count();
    let (tags, pages) = (REPOSITORIES + ROUNDS, REPOSITORIES);
    row(
        "A cycle there with nothing new",
        format!(
            "{:.1} s; {changed} files changed or signed; {requests} requests",
            sync + apply
        ),
        format!("{tags} tags on {pages} pages"),
    );
}
