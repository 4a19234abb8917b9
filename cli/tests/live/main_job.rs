//! From unchanged manifests and images that cosign signed, to a cluster that enforces the policy.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use preclear_model::image::Reference;
use preclear_testkit::api::{first_image, pod};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::cosign::{Cosign, PASSWORD};
use preclear_testkit::evidence::Format;
use preclear_testkit::process::{Run, Server, eventually, free_port};
use preclear_testkit::tools::{Set, root, shared_data, tool};

use super::assert_no_type_warnings;
use crate::project::Project;

const POLICY: &str = "\
signers: {release: {key: release.pub}, gate: {key: gate.pub}}
approvers: [gate]
rules:
  - {name: signed, images: ['**'], exclude: [busybox], signedBy: [release]}
  - {name: base, images: [busybox], admit: pinned}
";
const MIRRORED: [&str; 3] = ["docker.io", "ghcr.io", "us-central1-docker.pkg.dev"];

#[test]
fn online_boutique_runs_on_the_newest_kubernetes_with_cosign_3() {
    if let Some(manifest) = shared_data("manifests/online-boutique.yaml") {
        main_job(Set::Current, &manifest, 12);
    }
}

#[test]
fn our_own_shop_runs_on_the_oldest_kubernetes_with_cosign_2() {
    main_job(
        Set::Oldest,
        &root().join("examples/quickstart/manifests/shop.yaml"),
        2,
    );
}

#[test]
fn our_own_shop_runs_on_the_newest_kubernetes_with_cosign_3() {
    main_job(
        Set::Current,
        &root().join("examples/quickstart/manifests/shop.yaml"),
        2,
    );
}

/// A project, with crane's registry standing in for every real one.
struct Release {
    project: Project,
    cosign: Cosign,
    host: String,
    _registry: Server,
}

impl Release {
    fn start(set: Set) -> Option<Self> {
        let (project, cosign) = (Project::new(), Cosign::find(set)?);
        let host = format!("127.0.0.1:{}", free_port());
        let mut serve = Command::new(tool(Set::Current, "crane")?);
        let serve = serve.args(["registry", "serve", "--address", &host]);
        let mut registry = Server::start(serve, &project.path("registry.log"));
        registry
            .wait_ready(|| std::net::TcpStream::connect(&host).is_ok())
            .unwrap();
        ["release", "gate", "stranger"]
            .iter()
            .for_each(|key| cosign.generate_key(&project.path(key)));
        project.policy(POLICY).write("empty.tar", [0; 1024]);
        Some(Self {
            project,
            cosign,
            host,
            _registry: registry,
        })
    }

    fn crane(&self, arguments: &[&str]) -> String {
        let mut crane = Command::new(tool(Set::Current, "crane").unwrap());
        let crane = crane
            .env_clear()
            .env("HOME", self.project.root())
            .current_dir(self.project.root());
        Run::of(crane.args(arguments)).exits(0).stdout.trim().into()
    }

    /// Pushes a stand-in, and gives its `name@digest` in the registry.
    fn push(&self, image: &str, signer: Option<&str>) -> String {
        let image: Reference = image.parse().unwrap();
        let target = format!(
            "{}/{}:{}",
            self.host,
            image.repository(),
            image.tag().unwrap()
        );
        self.crane(&["append", "--new_layer", "empty.tar", "--new_tag", &target]);
        let pushed = self.crane(&[
            "mutate",
            "--label",
            &format!("stands-in-for={image}"),
            &target,
        ]);
        signer.iter().for_each(|key| {
            self.cosign
                .sign(&self.project.path(&format!("{key}.key")), &pushed)
        });
        pushed
    }

    fn copy_signature(&self, from: &str, to: &str) {
        let suffix = if self.cosign.usual_format() == Format::Legacy {
            ".sig"
        } else {
            ""
        };
        let [from, to] = [from, to].map(|image| image.replace("@sha256:", ":sha256-") + suffix);
        self.crane(&["copy", &from, &to]);
    }

    fn run(&self, arguments: &str) -> Run {
        let mut command = self.project.command();
        command
            .args(arguments.split(' '))
            .args(["--signing-key", "gate.key"])
            .env("COSIGN_PASSWORD", PASSWORD);
        Run::of(command.args(MIRRORED.map(|host| format!("--mirror={host}={}/{host}", self.host))))
    }
}

fn main_job(set: Set, manifest: &Path, deployments: usize) {
    let Some(release) = Release::start(set) else {
        return;
    };
    let (project, text) = (&release.project, std::fs::read_to_string(manifest).unwrap());
    project.write("app.yaml", &text);
    let images = text
        .lines()
        .filter_map(|line| line.trim().strip_prefix("image: "));
    let tags: BTreeSet<_> = images.filter(|image| !image.contains('@')).collect();
    let signed: Vec<_> = tags
        .iter()
        .map(|image| release.push(image, Some("release")))
        .collect();
    release
        .run("build app.yaml -o dist")
        .exits(0)
        .says("0 denied");

    let approvals = project.approvals();
    let bad = [
        ("unsigned", None),
        ("stranger", Some("stranger")),
        ("copied", None),
    ]
    .map(|(name, signer)| release.push(&format!("ghcr.io/bad/{name}:v1"), signer));
    release.copy_signature(&signed[0], &bad[2]);
    for (name, reason) in [
        ("unsigned", "it is unsigned"),
        ("stranger", "not signed with that key"),
        ("copied", "it is for another image"),
    ] {
        release
            .run(&format!("approve --image ghcr.io/bad/{name}:v1"))
            .exits(1)
            .says(reason);
    }
    assert_eq!(project.approvals(), approvals);

    let Some(mut cluster) = Cluster::start(set) else {
        return;
    };
    cluster.start_controllers();
    cluster
        .kubectl(project.root(), "apply -k dist/policy")
        .exits(0);
    cluster.api.settle();
    cluster
        .kubectl(project.root(), "apply -R -f dist/workloads")
        .exits(0);
    let api = &cluster.api;
    let live = api.list("Deployment", "default");
    assert_eq!(live.len(), deployments);
    eventually("a Pod for each", || {
        (api.list("Pod", "default").len() >= deployments).then_some(())
    });
    let pinned = project.read("dist/workloads/app.yaml");
    for deployment in &live {
        let image = deployment["spec"]["template"]["spec"]["containers"][0]["image"]
            .as_str()
            .unwrap();
        assert!(
            image.contains("@sha256:") && pinned.contains(&format!("image: {image}\n")),
            "{image}"
        );
    }

    let approved = pod(
        "default",
        &[
            live[0]["spec"]["template"]["spec"]["containers"][0]["image"]
                .as_str()
                .unwrap(),
        ],
    );
    api.dry_run(&approved).admitted();
    let (tag, digest) = first_image(&approved).split_once('@').unwrap();
    api.dry_run(&pod("default", &[tag]))
        .refused("has no digest (rule \"signed\")");
    let elsewhere = format!("ghcr.io/bad/other@{digest}");
    for image in bad
        .iter()
        .map(|it| it.split_once('/').unwrap().1)
        .chain([elsewhere.as_str()])
    {
        api.dry_run(&pod("default", &[image]))
            .refused(&format!("{image} is not approved (rule \"signed\")"));
    }
    assert_no_type_warnings(&cluster);
}
