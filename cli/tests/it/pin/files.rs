//! What happens to files and streams.

use std::fs;

use preclear_model::text::Encoding;
use preclear_testkit::process::Run;
use preclear_testkit::tools::Set;

use super::{approving, deployment, pinned, real};
use crate::project::documents;

const AWKWARD: &str = r#"# Uses a:1, é
---
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Pod
  metadata: {name: web, annotations: {was: "a:1"}}
  spec:
    initContainers: [ {name: init, image: &image 'IMAGE'} ]   # a:1
    containers:
    - {name: one, image: *image}
    - name: two
      image:    "IMAGE"

---
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: other}
spec: {rules: [{image: "eu.example/*"}, {image: a:1}]}
---"#;

#[test]
fn only_image_bytes_change_however_manifest_and_policy_were_saved() {
    let project = approving(&["a:1"]);
    let policy = project.read("preclear.yaml");
    for encoding in [
        Encoding::Utf8,
        Encoding::Utf8Bom,
        Encoding::Utf16Le,
        Encoding::Utf16Be,
    ] {
        for line_end in ["\n", "\r\n", "\r"] {
            let saved = |text: &str| encoding.encode(&text.replace('\n', line_end));
            project.write("preclear.yaml", saved(&format!("---\n---\n{policy}---\n")));
            project.write("app.yaml", saved(&AWKWARD.replace("IMAGE", "a:1")));
            let expected = saved(&AWKWARD.replace("IMAGE", &pinned("a:1")));
            let printed = project
                .command()
                .args(["pin", "app.yaml"])
                .output()
                .unwrap();
            assert_eq!(printed.stdout, expected, "{encoding:?} {line_end:?}");
            project.run("pin app.yaml --write").exits(0);
            assert_eq!(fs::read(project.path("app.yaml")).unwrap(), expected);
        }
    }
}

#[test]
fn check_shows_the_diff_until_write_has_made_it() {
    let project = approving(&["a:1"]);
    project.write("k8s/app.yaml", deployment("web", &["a:1"]));
    let run = project
        .run("pin k8s --check")
        .exits(1)
        .says("1 image in 1 file would change");
    let diff =
        "--- k8s/app.yaml\n+++ k8s/app.yaml\n@@ -11 +11 @@\n-        image: a:1\n+        image:";
    assert_eq!(run.stdout, format!("{diff} {}\n", pinned("a:1")));
    assert_eq!(project.read("k8s/app.yaml"), deployment("web", &["a:1"]));

    project
        .run("pin k8s --write")
        .exits(0)
        .says("Pinned 1 image in 1 file");
    let modified = || {
        fs::metadata(project.path("k8s/app.yaml"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let first = modified();
    project
        .run("pin k8s --write")
        .exits(0)
        .says("Nothing to change");
    assert_eq!(modified(), first);
    assert_eq!(project.run("pin k8s --check").exits(0).stdout, "");
}

#[test]
fn the_diff_shows_no_secret() {
    let project = approving(&["a:1"]);
    let secret = r#"{"apiVersion":"v1","kind":"Secret","stringData":{"password":"hunter2"}}"#;
    let pod = r#"{"apiVersion":"v1","kind":"Pod","spec":{"containers":[{"image":"a:1"}]}}"#;
    for between in ["", "\n"] {
        project.write("all.json", format!("{secret}{between}{pod}"));
        project
            .run("pin all.json --check")
            .exits(1)
            .says("@@")
            .never_says("hunter2");
    }
}

#[test]
fn write_changes_no_file_when_one_cannot_be_pinned() {
    let project = approving(&["a:1"]);
    let good = deployment("web", &["a:1"]);
    project.write("k8s/a.yaml", &good);
    for (bad, code, reason) in [
        (deployment("db", &["b:1"]), 1, "cannot pin b:1"),
        (
            deployment("db", &["&i a:1\n        args: [*i]"]),
            1,
            "without also changing",
        ),
        ("a: [".into(), 2, "not valid YAML"),
    ] {
        project
            .write("k8s/b.yaml", &bad)
            .run("pin k8s --write")
            .exits(code)
            .says(reason);
        assert_eq!(
            (project.read("k8s/a.yaml"), project.read("k8s/b.yaml")),
            (good.clone(), bad)
        );
    }
}

#[cfg(unix)]
#[test]
fn write_keeps_modes_and_links() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let project = approving(&["a:1"]);
    project.write("real.yaml", deployment("web", &["a:1"]));
    fs::set_permissions(project.path("real.yaml"), fs::Permissions::from_mode(0o750)).unwrap();
    symlink("real.yaml", project.path("link.yaml")).unwrap();
    project.run("pin link.yaml --write").exits(0);
    assert!(project.path("link.yaml").is_symlink());
    assert_eq!(
        project.read("real.yaml"),
        deployment("web", &[&pinned("a:1")])
    );
    assert_eq!(
        fs::metadata(project.path("real.yaml"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o750
    );
}

#[test]
fn standard_input_is_pinned_to_standard_output() {
    let project = approving(&["a:1"]);
    let manifest = deployment("web", &["a:1"]);
    let run = Run::with_input(project.command().args(["pin", "-"]), manifest.as_bytes());
    assert_eq!(run.exits(0).all(), deployment("web", &[&pinned("a:1")]));
    project
        .run("pin - --write")
        .exits(2)
        .says("cannot change standard input");
    project
        .run("pin -")
        .exits(0)
        .says("holds no Kubernetes object");
}

#[test]
fn a_folder_becomes_one_stream_that_kubectl_reads() {
    let project = approving(&["a:1"]);
    let json = |name| documents(&deployment(name, &["a:1"]))[0].to_string();
    project.write("a.json", json("a") + &json("b"));
    project.write(
        "c/c.yaml",
        Encoding::Utf16Le.encode(deployment("c", &["a:1"]).trim_end()),
    );
    project.write("d.yml", format!("---\n{}", deployment("d", &["a:1"])));
    project
        .write("kustomization.yaml", "resources: [d.yml]")
        .write("values.yaml", "image: a:1");
    let stream = project.run("pin .").exits(0).stdout;

    let Some(mut kubectl) = real(Set::Current, "kubectl", &project) else {
        return;
    };
    let shown = "jsonpath={.metadata.name}={..image} ";
    kubectl.args(["annotate", "--local", "-f", "-", "a=b", "-o", shown]);
    let read = Run::with_input(&mut kubectl, stream.as_bytes())
        .exits(0)
        .stdout;
    assert_eq!(
        read,
        ["a", "b", "c", "d"]
            .map(|name| format!("{name}={} ", pinned("a:1")))
            .concat()
    );
}

#[test]
fn an_unrendered_chart_is_sent_to_helm() {
    let project = approving(&[]);
    project.write("chart/Chart.yaml", "apiVersion: v2\nname: chart\n");
    project.write(
        "chart/templates/bare.yaml",
        deployment("web", &["{{ .Values.image }}"]),
    );
    project.write(
        "chart/templates/quoted.yaml",
        deployment("web", &["\"{{ .Values.image }}\""]),
    );
    project
        .run("pin chart")
        .exits(2)
        .says("unrendered Helm chart")
        .says("helm template");
    project
        .run("pin chart/templates/bare.yaml")
        .exits(2)
        .says("helm template");
    project
        .run("pin chart/templates/quoted.yaml")
        .exits(1)
        .says("helm template");
}
