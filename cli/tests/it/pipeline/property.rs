//! The same manifests get the same approvals, pins and policy from `sync` and from its steps.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use preclear_model::image::Digest;
use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::process::Run;
use serde_json::{Value, json};

use crate::common::repo::{Repo, SIGNERS};
use crate::project::{Project, documents};

const SEEDS: u64 = 10;
const ROUNDS: usize = 4;
const RULES: &str = "\
approvers: [gate]
rules:
  - {name: signed, images: [r.test/web, r.test/api], signedBy: [release]}
  - {name: vendor, images: [r.test/vendor]}
  - {name: tagged, images: [r.test/tagged], admit: approved-tag}
  - {name: pinned, images: [r.test/pinned], admit: pinned}
  - {name: free, images: [r.test/free], admit: any}
exceptions:
  - {images: [r.test/api], namespaces: [lab], reason: Trials.}
  - {images: [r.test/web], namespaces: [lab], until: 2999-01-01, reason: Moving.}
";
const REPOSITORIES: [&str; 6] = ["web", "api", "vendor", "tagged", "pinned", "free"];
const TAGS: [&str; 3] = ["v1", "v2", "v3"];
const KINDS: [&str; 5] = ["Deployment", "CronJob", "StatefulSet", "Pod", "Cluster"];

/// Two copies of one project, with one registry.
struct Twins {
    synced: Repo,
    stepped: Project,
    /// Where each tag of each repository points.
    digests: BTreeMap<(&'static str, &'static str), Digest>,
    random: Rng,
}

impl Twins {
    fn new(seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let synced = Repo::new("");
        synced.spec(&format!("shards: {}\n{SIGNERS}{RULES}", random.usize(1..3)));
        if random.bool() {
            synced.edit(
                "preclear.yaml",
                "output: out",
                "output: out, mutate: true, kubernetes: '1.34'",
            );
        }
        let stepped = Project::new();
        for (name, text) in synced.files() {
            stepped.write(&name, text);
        }
        let mut digests = BTreeMap::new();
        for repository in REPOSITORIES {
            for tag in TAGS {
                digests.insert((repository, tag), synced.publish(repository, tag));
            }
        }
        synced.registry.push_image("web", "unsigned");
        Self {
            synced,
            stepped,
            digests,
            random,
        }
    }

    fn image(&mut self) -> String {
        let repository = self.random.choice(REPOSITORIES).unwrap();
        let tag = self.random.choice(TAGS).unwrap();
        let digest = &self.digests[&(repository, tag)];
        match self.random.usize(..25) {
            0 => "r.test/web:unsigned".into(),
            1..5 => format!("r.test/{repository}@{digest}"),
            5..10 => format!("r.test/{repository}:{tag}@{digest}"),
            _ => format!("r.test/{repository}:{tag}"),
        }
    }

    fn manifest(&mut self, name: &str) -> String {
        let namespace = self
            .random
            .choice(["shop", "shop", "shop", "lab", "kube-system"])
            .unwrap();
        let images: Vec<_> = (0..self.random.usize(1..4)).map(|_| self.image()).collect();
        let object = match self.random.choice(KINDS).unwrap() {
            "Cluster" => json!({
                "apiVersion": "postgresql.cnpg.io/v1",
                "kind": "Cluster",
                "metadata": {"name": name, "namespace": namespace},
                "spec": {"imageName": images[0]},
            }),
            kind => workload(kind, namespace, name, pod_spec(&images)),
        };
        format!("{object:#}\n")
    }

    /// Writes new manifests, raises tags beside their old digests, and moves a tag in the registry.
    fn change(&mut self) {
        for app in ["a", "b", "c"] {
            let file = format!("apps/{app}/app.json");
            let text = match std::fs::read_to_string(self.synced.path(&file)) {
                Ok(old) if self.random.bool() => {
                    old.replace(":v2@", ":v3@").replace(":v1@", ":v2@")
                }
                _ => self.manifest(app),
            };
            self.synced.write(&file, &text);
            self.stepped.write(&file, &text);
        }
        let repository = self.random.choice(REPOSITORIES).unwrap();
        let tag = self.random.choice(TAGS).unwrap();
        self.digests
            .insert((repository, tag), self.synced.publish(repository, tag));
    }

    /// Gives the run of the first step that fails, or else of the last.
    fn run_the_steps(&self) -> Run {
        // Only `sync` remembers what the sources use, by which the list of current images is filled.
        if let Some(state) = self.synced.tree("out").get("pins.txt") {
            self.stepped.write("out/pins.txt", state);
        }
        let mirror = format!("--mirror r.test={}", self.synced.registry.host());
        let mut run = self
            .stepped
            .run(&format!("approve apps --signing-key gate.key {mirror}"));
        for step in ["pin apps --write", "compile -o out", "check apps"] {
            if run.code == Some(0) {
                run = self.stepped.run(step);
            }
        }
        run
    }

    /// Gives the steps the files that `sync` has, since a step that fails leaves the work of those before it.
    fn start_level(&self) {
        for folder in ["approvals", "apps"] {
            self.stepped.restore(folder, &self.synced.tree(folder));
        }
    }
}

/// Every field of every record but its time.
fn approvals(project: &Project) -> BTreeSet<String> {
    let timeless = |name: &String| {
        let mut record = documents(&project.read(name)).remove(0);
        record["verified"] = Value::Null;
        record.to_string()
    };
    project.records().iter().map(timeless).collect()
}

#[test]
fn sync_and_its_steps_give_the_same_approvals_pins_and_policy() {
    let mut released = 0;
    let mut refused = 0;
    for seed in 0..SEEDS {
        let mut twins = Twins::new(seed);
        for round in 0..ROUNDS {
            twins.change();
            let manifests = twins.synced.tree("apps");
            let sync = twins.synced.sync();
            let steps = twins.run_the_steps();
            let context = format!(
                "seed {seed}, round {round}: {manifests:#?}\n{}\n{}",
                sync.all(),
                steps.all()
            );
            assert_eq!(sync.code, steps.code, "{context}");
            if sync.code != Some(0) {
                assert_eq!(sync.code, Some(1), "{context}");
                refused += 1;
                twins.start_level();
                continue;
            }
            released += 1;
            let Twins {
                synced, stepped, ..
            } = &twins;
            assert_eq!(approvals(synced), approvals(stepped), "{context}");
            assert_eq!(synced.tree("apps"), stepped.tree("apps"), "{context}");
            assert_eq!(synced.tree("out"), stepped.tree("out"), "{context}");
        }
    }
    assert!(
        released > refused && refused > 0,
        "{released} released, {refused} refused"
    );
}
