//! `check` beside conftest, `pin` beside kustomize, and `compile` beside itself.

use std::path::Path;

use preclear_testkit::tools::{Set, tool};

use crate::measure::{Usage, row};
use crate::site::{Site, image};

const DEPLOYMENTS: usize = 10_000;
/// kustomize's time grows with the square of this.
const FOR_KUSTOMIZE: usize = 1_000;
const APPROVALS: usize = 500;

/// The rule that the policy comes to for these manifests, on the same approvals.
const REGO: &str = r#"package main

deny contains message if {
	some container in input.spec.template.spec.containers
	not data.approved[regex.replace(container.image, `:[^:/@]+@`, "@")]
	message := sprintf("%s is not approved", [container.image])
}
"#;

fn deployments(count: usize, write: impl Fn(String) -> String) -> String {
    let each = (0..count).map(|n| {
        let image = write(image(n % APPROVALS));
        format!(
            "---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app-{n}
  labels:
    app: app-{n}
spec:
  replicas: 2
  selector:
    matchLabels:
      app: app-{n}
  template:
    metadata:
      labels:
        app: app-{n}
    spec:
      containers:
        - name: app
          image: {image}
          ports:
            - containerPort: 8080
          env:
            - name: PORT
              value: \"8080\"
          resources:
            requests:
              cpu: 100m
              memory: 64Mi
"
        )
    });
    each.collect()
}

/// Name, tag and digest.
fn parts(image: &str) -> [&str; 3] {
    let (tagged, digest) = image.split_once('@').unwrap();
    let (name, tag) = tagged.split_once(':').unwrap();
    [name, tag, digest]
}

pub fn manifests(binary: &Path) {
    let site = Site::new(binary, "default", 50, APPROVALS);
    let peer = |name: &str, arguments: &str| {
        let program = tool(Set::Current, name).expect("the tools of scripts/install-tools");
        site.command(&program, arguments)
    };
    let lines = |head: &str, line: fn([&str; 3]) -> String| {
        head.to_owned() + &String::from_iter((0..APPROVALS).map(|n| line(parts(&image(n)))))
    };

    // One is refused, so that the exit code shows that each tool really judged.
    let stranger = deployments(1, |_| image(APPROVALS));
    site.write(
        "pinned.yaml",
        &(deployments(DEPLOYMENTS - 1, |image| image) + &stranger),
    );
    site.write("policy/main.rego", REGO);
    site.write(
        "data/approved.yaml",
        &lines("approved:\n", |[name, _, digest]| {
            format!("  {name}@{digest}: true\n")
        }),
    );
    let (check, conftest) = (
        site.preclear("check pinned.yaml"),
        peer("conftest", "test --data data pinned.yaml"),
    );
    let [ours, theirs] = Usage::compare(5, [&|| Usage::of(&check, 1), &|| Usage::of(&conftest, 1)]);
    let faster = theirs.seconds / ours.seconds;
    let target = Some((
        "5× faster, under 150 MB",
        faster >= 5.0 && ours.megabytes < 150.0,
    ));
    row(
        "`check` 10,000 Deployments",
        format!("{ours} ({faster:.1}× faster)"),
        format!("conftest {theirs}"),
        target,
    );

    let tagged = |count| deployments(count, |image| image.split('@').next().unwrap().into());
    site.write("all.yaml", &tagged(DEPLOYMENTS));
    site.write("base/some.yaml", &tagged(FOR_KUSTOMIZE));
    let entry = |[name, tag, digest]: [&str; 3]| {
        format!("- {{name: {name}, newTag: {tag}, digest: '{digest}'}}\n")
    };
    site.write(
        "base/kustomization.yaml",
        &lines("resources: [some.yaml]\nimages:\n", entry),
    );
    let (some, all, kustomize) = (
        site.preclear("pin base/some.yaml"),
        site.preclear("pin all.yaml"),
        peer("kustomize", "build base"),
    );
    let [ours, all, theirs] = Usage::compare(
        3,
        [&|| Usage::of(&some, 0), &|| Usage::of(&all, 0), &|| {
            Usage::of(&kustomize, 0)
        }],
    );
    let faster = theirs.seconds / ours.seconds;
    row(
        "`pin` 1,000 Deployments",
        format!("{ours} ({faster:.0}× faster)"),
        format!("kustomize {theirs}"),
        Some(("10× faster", faster >= 10.0)),
    );
    row(
        "`pin` 10,000 Deployments",
        all.to_string(),
        String::new(),
        None,
    );
}

pub fn compile(binary: &Path) {
    let sites = [5_000, 50_000].map(|approvals| Site::new(binary, "default", 50, approvals));
    let [small, large] = sites.each_ref().map(|site| {
        site.compile("");
        move || {
            std::fs::remove_dir_all(site.path("out")).unwrap();
            Usage::of(&site.preclear("compile -o out"), 0)
        }
    });
    let [small, large] = Usage::compare(7, [&small, &large]);
    let (time, memory) = (
        large.seconds / small.seconds,
        large.megabytes / small.megabytes,
    );
    let target = Some(("at most 12× each", time <= 12.0 && memory <= 12.0));
    row(
        "`compile` 50,000 approvals",
        format!("{large} ({time:.1}×, {memory:.1}×)"),
        format!("5,000: {small}"),
        target,
    );
}
