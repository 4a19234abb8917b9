//! What `build` writes, and when it writes nothing.

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::evidence::Format;
use preclear_testkit::process::Run;
use preclear_testkit::registry::Registry;

use crate::approved::Approved;

struct Site(Approved, Registry);

impl Site {
    fn new() -> Self {
        let site = Self(Approved::empty(), Registry::start());
        site.0
            .spec("rules: [{name: ours, images: ['r.test/**'], signedBy: [gate]}]");
        site.1
            .push_signed("web", "v1", &site.0.gate, Format::Bundle);
        site.1.push_image("web", "unsigned");
        site
    }

    fn manifest(&self, file: &str, image: &str) {
        self.0.write(
            file,
            workload("Deployment", "default", "web", pod_spec(&[image])).to_string(),
        );
    }

    fn build(&self, inputs: &str) -> Run {
        self.0.run(&format!(
            "build {inputs} -o dist --signing-key gate.key --mirror r.test={}",
            self.1.host()
        ))
    }
}

#[test]
fn a_build_is_what_compile_and_pin_give_and_a_second_changes_nothing() {
    let site = Site::new();
    site.manifest("app.json", "r.test/web:v1");
    assert_eq!(
        site.build(". --format json").exits(0).json()["results"][0]["verdict"],
        "admit"
    );
    site.0.run("compile -o dist/policy --check").exits(0);
    assert_eq!(
        site.0.read("dist/workloads/app.json"),
        site.0.run("pin app.json").exits(0).stdout
    );
    let first = (site.0.tree("dist/workloads"), site.0.approvals());
    site.build(".").exits(0).says("1 workload:");
    assert_eq!((site.0.tree("dist/workloads"), site.0.approvals()), first);
}

#[test]
fn nothing_is_written_when_any_step_refuses() {
    let site = Site::new();
    for (image, reason) in [
        ("r.test/web:unsigned", "it is unsigned"),
        ("redis", "no rule of policy"),
    ] {
        site.manifest("app.yaml", image);
        site.build("app.yaml").exits(1).says(reason);
        assert!(!site.0.path("dist").exists());
    }
}

#[test]
fn a_manifest_that_is_gone_leaves_the_output_and_other_peoples_files_stay() {
    let site = Site::new();
    ["a/app.yaml", "b/app.yaml"]
        .iter()
        .for_each(|file| site.manifest(file, "r.test/web:v1"));
    site.0.write("dist/workloads/mine.yaml", "mine");
    site.build("a b").exits(0);
    assert!(site.0.path("dist/workloads/b/app.yaml").exists());
    site.build("a").exits(0);
    assert!(
        site.0.path("dist/workloads/app.yaml").exists()
            && !site.0.path("dist/workloads/b/app.yaml").exists()
    );
    site.manifest("mine.yaml", "r.test/web:v1");
    site.build("mine.yaml")
        .exits(2)
        .says("Preclear did not write it");
    assert_eq!(site.0.read("dist/workloads/mine.yaml"), "mine");
}

#[test]
fn a_build_copies_neither_an_older_compiled_policy_nor_its_own_output() {
    let site = Site::new();
    site.manifest("app.json", "r.test/web:v1");
    site.build(".").exits(0);
    site.0.run("compile -o cluster/policy").exits(0);
    site.build(".").exits(0);
    assert!(!site.0.path("dist/workloads/cluster").exists());

    site.manifest("dist/source.json", "r.test/web:v1");
    for _ in 0..2 {
        site.build("dist").exits(0).says("1 workload:");
    }
}

#[test]
fn a_kustomization_that_would_change_the_manifests_stops_a_build_and_a_check() {
    let site = Site::new();
    site.manifest("base/app.json", "r.test/web:v1");
    site.0
        .write("base/kustomization.yaml", "resources: [app.json]\n");
    site.build("base").exits(0);
    site.0.write(
        "base/kustomization.yaml",
        "resources: [app.json]\nimages: [{name: a}]\n",
    );
    site.build("base")
        .exits(2)
        .says("kustomization.yaml:2")
        .says("kustomize build");
    site.0
        .run("check base")
        .exits(2)
        .says("kustomization.yaml:2");
}
