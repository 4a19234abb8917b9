//! `check` beside conftest, and `pin` beside kustomize.

use std::path::Path;
use std::process::Command;

use preclear_testkit::tools::{Set, tool};

use crate::measure::{Usage, row};
use crate::site::{HOST, Site, image};

const DEPLOYMENTS: usize = 10_000;
/// kustomize's time grows with the square of this.
const FOR_KUSTOMIZE: usize = 500;
const APPROVALS: usize = 500;

/// The rule that the policy comes to for these manifests, on the same approvals.
const REGO_FOR_APPROVALS: &str = r#"package main

deny contains message if {
	some container in input.spec.template.spec.containers
	not data.approved[regex.replace(container.image, `:[^:/@]+@`, "@")]
	message := sprintf("%s is not approved", [container.image])
}
"#;

const REGO_FOR_NAMES: &str = r#"package main

deny contains message if {
    some container in input.spec.template.spec.containers
    not startswith(container.image, "registry.example.com/")
    message := sprintf("%s matches no rule", [container.image])
}
"#;

/// In YAML, each with the image of its number.
pub fn deployments(count: usize, image: impl Fn(usize) -> String) -> String {
    let each = (0..count).map(|n| {
        let image = image(n);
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

fn peer(site: &Site, name: &str, arguments: &str) -> Command {
    let program = tool(Set::Current, name).expect("the tools of scripts/install-tools");
    site.command(&program, arguments)
}

/// A line for each approval.
fn lines(line: fn([&str; 3]) -> String) -> String {
    (0..APPROVALS).map(|n| line(parts(&image(n)))).collect()
}

pub fn check(binary: &Path) {
    let site = Site::new(binary, "default", 50, APPROVALS);
    let approved = lines(|[name, _, digest]| format!("  {name}@{digest}: true\n"));
    site.write("data/approved.yaml", &format!("approved:\n{approved}"));
    site.write("policy/main.rego", REGO_FOR_APPROVALS);
    let work = "`check` 10,000 Deployments under 500 approvals";
    beside_conftest(work, &site, "--data data", |n| image(n % APPROVALS));

    let site = Site::new(binary, "default", 1, 0);
    site.admit_by_name("default");
    site.write("policy/main.rego", REGO_FOR_NAMES);
    let work = "`check` 10,000 Deployments under a rule on names, with `admit: any`";
    beside_conftest(work, &site, "", |n| format!("{HOST}/service-{n}:v1.{n}"));
}

fn beside_conftest(work: &str, site: &Site, flags: &str, image: impl Fn(usize) -> String) {
    // One is refused, so that the exit code shows that each tool really judged.
    let stranger = deployments(1, |_| "other.example.com/app:v1".into());
    site.write(
        "all.yaml",
        &(deployments(DEPLOYMENTS - 1, image) + &stranger),
    );
    let check = site.preclear("check all.yaml");
    let conftest = peer(site, "conftest", &format!("test {flags} all.yaml"));
    let [ours, theirs] = Usage::compare(3, [&|| Usage::of(&check, 1), &|| Usage::of(&conftest, 1)]);
    let faster = theirs.seconds / ours.seconds;
    row(
        work,
        format!("{ours} ({faster:.1}× faster)"),
        format!("conftest {theirs}"),
    );
}

/// An approved image without its digest.
pub fn tagged(n: usize) -> String {
    let image = image(n % APPROVALS);
    let [name, tag, _] = parts(&image);
    format!("{name}:{tag}")
}

pub fn pin(binary: &Path) {
    let site = Site::new(binary, "default", 50, APPROVALS);
    site.write("all.yaml", &deployments(DEPLOYMENTS, tagged));
    site.write("base/some.yaml", &deployments(FOR_KUSTOMIZE, tagged));
    let entries = lines(|[name, tag, digest]| {
        format!("- {{name: {name}, newTag: {tag}, digest: '{digest}'}}\n")
    });
    site.write(
        "base/kustomization.yaml",
        &format!("resources: [some.yaml]\nimages:\n{entries}"),
    );
    let commands = [
        site.preclear("pin base/some.yaml"),
        site.preclear("pin all.yaml"),
        peer(&site, "kustomize", "build base"),
    ];
    let [some, all, kustomize] = commands.each_ref().map(|it| || Usage::of(it, 0));
    let [some, all] = Usage::compare(3, [&some, &all]);
    let theirs = kustomize();
    let faster = theirs.seconds / some.seconds;
    row(
        &format!("`pin` {FOR_KUSTOMIZE} Deployments"),
        format!("{some} ({faster:.0}× faster)"),
        format!("kustomize {theirs}"),
    );
    row("`pin` 10,000 Deployments", all.to_string(), String::new());
}
