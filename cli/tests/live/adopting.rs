//! The manual's path for a live cluster, command by command, on a real control plane.

use std::collections::{BTreeSet, HashMap};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use preclear_testkit::api::{Api, pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::keys::Key;
use preclear_testkit::process::eventually;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use crate::manual::{Page, Shell, read};

const SIDECAR: &str = "mesh.example.net/proxy:1.24";
const WORKLOADS: [(&str, &str); 4] = [
    ("Deployment", "web"),
    ("StatefulSet", "db"),
    ("DaemonSet", "agent"),
    ("CronJob", "nightly"),
];
/// Two of `web`, and one each of `db`, `agent`, `legacy` and `operator`.
const PODS: usize = 6;

/// The file's first `spec` is the policy's, and its second the Target's.
fn add_to_the_policy(shell: &Shell, fields: &str) {
    let text = shell.project.read("preclear.yaml");
    let text = text.replacen("\nspec:\n", &format!("\nspec:\n{fields}"), 1);
    shell.project.write("preclear.yaml", text);
}

#[test]
fn after_the_documented_path_every_deleted_pod_comes_back() {
    let Some(mut cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.start_controllers();
    let shell = Shell::new().with_cluster(&cluster);
    let (project, registry, release) = (&shell.project, &shell.registry, Key::generate());
    let (api, mut digests) = (&cluster.api, HashMap::new());
    api.namespace("shop", json!({}));
    api.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
        .admitted();
    inject_sidecars(api);
    for (kind, name) in WORKLOADS {
        let image = format!("registry.example.com/{name}:v1");
        let mut spec = pod_spec(&[&image]);
        spec["tolerations"] = json!([{"operator": "Exists"}]);
        let mut object = workload(kind, "shop", name, spec);
        if kind == "Deployment" {
            object["spec"]["replicas"] = 2.into();
        }
        project.write(&format!("manifests/{name}.json"), object.to_string());
        digests.insert(
            image,
            registry
                .push_signed(name, "v1", &release, Format::Bundle)
                .to_string(),
        );
    }
    // The tag moves on after the Pods have pulled it.
    let newer = registry.push_signed("web", "v1", &release, Format::Legacy);
    cluster
        .kubectl(project.root(), "apply -f manifests")
        .exits(0);
    // No manifest has these two.
    let digest = registry.push_signed("operator", "v1", &release, Format::Bundle);
    let operator = format!("registry.example.com/operator@{digest}");
    for (name, image) in [("legacy", "redis:6"), ("operator", &operator)] {
        api.create(&workload("Deployment", "shop", name, pod_spec(&[image])))
            .admitted();
    }

    std::thread::scope(|scope| {
        // Dropped on a panic too, which ends the kubelet.
        let (_running, stop) = channel::<()>();
        let digests = &digests;
        scope.spawn(move || {
            while stop.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                start_pods(api, digests);
            }
        });
        running_pods(api, &BTreeSet::new());
        let mut page = Page::new(&shell, ".", &read("docs/guides/adopting.md"));
        page.block("preclear init").exits(0);
        project.write("keys/release.pub", release.public_pem());

        let first = page
            .block("preclear sync")
            .exits(0)
            .says("2 images of the cluster would be refused")
            .says(SIDECAR)
            .says("redis:6");
        project.run(&format!("explain {operator}")).exits(0);
        page.block("preclear apply")
            .exits(1)
            .says("would strand 5 running workloads");

        let (_, exceptions) = first.stderr.split_once("`exceptions`:").unwrap();
        let entries = exceptions
            .lines()
            .map(str::trim)
            .filter(|it| it.starts_with("- {"));
        let entries: Vec<_> = entries.map(|it| format!("    {it}\n")).collect();
        add_to_the_policy(&shell, &format!("  exceptions:\n{}", entries.concat()));
        page.block("preclear sync")
            .exits(0)
            .never_says("would be refused");

        page.block("rollout status").exits(0);
        // The last Pods of the old revisions may outlast `rollout status`.
        eventually("a cluster that nothing strands", || {
            (page.block("preclear apply").code == Some(0)).then_some(())
        });
        api.dry_run(&pod("shop", &["registry.example.com/web:v1"]))
            .refused("has no digest");
        page.block("preclear audit")
            .exits(0)
            .says("is what `compile` would write")
            .never_says("running: ");
        each_context_is_read_with_its_own_rights(&shell, &cluster);

        let before = running_pods(api, &BTreeSet::new());
        cluster
            .kubectl(project.root(), "delete pods --all -n shop --wait=false")
            .exits(0);
        running_pods(api, &before);
        assert!(
            Value::from(api.list("Pod", "shop"))
                .to_string()
                .contains(newer.as_str())
        );
        cluster
            .kubectl(
                project.root(),
                "create job now --from cronjob/nightly -n shop",
            )
            .exits(0);
        eventually("the Job's Pod", || {
            (api.list("Pod", "shop").len() == PODS + 1).then_some(())
        });
    });
}

/// Waits for a full set of running Pods that has none of these, and gives their UIDs.
fn running_pods(api: &Api, gone: &BTreeSet<String>) -> BTreeSet<String> {
    eventually("every Pod to run", || {
        let pods = api.list("Pod", "shop");
        let running = pods
            .iter()
            .filter(|pod| pod["status"]["phase"] == "Running");
        let uids: BTreeSet<_> = running
            .map(|pod| pod["metadata"]["uid"].to_string())
            .collect();
        (pods.len() == PODS && uids.len() == PODS && uids.is_disjoint(gone)).then_some(uids)
    })
}

/// Reports what a kubelet would, so that rollouts go on.
fn start_pods(api: &Api, digests: &HashMap<String, String>) {
    for mut pod in api
        .list("Pod", "shop")
        .into_iter()
        .filter(|it| it["status"]["phase"] == "Pending")
    {
        let statuses = pod["spec"]["containers"].as_array().unwrap().iter().map(|container| {
            let image = container["image"].as_str().unwrap();
            let digest = image.split_once('@').map(|(_, it)| it).or(digests.get(image).map(String::as_str));
            let id = digest.map(|digest| format!("{}@{digest}", image.split(':').next().unwrap()));
            json!({"name": container["name"], "image": image, "imageID": id.unwrap_or_default(), "ready": true, "restartCount": 0})
        });
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status = json!({"phase": "Running", "conditions": ready, "containerStatuses": statuses.into_iter().collect::<Vec<_>>()});
        (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
        // The Pod may be gone by now.
        api.patch(&pod, "/status", &json!({"status": status}));
    }
}

/// Adds a container to each new Pod of `web`, as a service mesh's webhook would.
fn inject_sidecars(api: &Api) {
    let patch = format!(
        r#"[JSONPatch{{op: "add", path: "/spec/containers/-", value: Object.spec.containers{{name: "proxy", image: "{SIDECAR}"}}}}]"#
    );
    let policy = json!({
        "matchConstraints": {
            "objectSelector": {"matchLabels": {"app": "web"}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        },
        "reinvocationPolicy": "Never",
        "failurePolicy": "Fail",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    });
    for (kind, spec) in [
        ("MutatingAdmissionPolicy", policy),
        (
            "MutatingAdmissionPolicyBinding",
            json!({"policyName": "mesh"}),
        ),
    ] {
        let version = "admissionregistration.k8s.io/v1beta1";
        api.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": "mesh"}, "spec": spec})).admitted();
    }
    let probe = workload("Pod", "shop", "web", pod_spec(&["nginx"]));
    eventually("the injector", || {
        (api.dry_run(&probe).body["spec"]["containers"][1]["image"] == SIDECAR).then_some(())
    });
}

/// Part of the test of the manual, whose cluster has just passed an audit.
fn each_context_is_read_with_its_own_rights(shell: &Shell, cluster: &Cluster) {
    let original = std::fs::read(cluster.kubeconfig()).unwrap();
    let mut config: serde_json::Value = serde_json::from_slice(&original).unwrap();
    let mut nobody = config["users"][0].clone();
    nobody["name"] = "nobody".into();
    nobody["user"]["as"] = "nobody".into();
    config["users"].as_array_mut().unwrap().push(nobody);
    for (name, user) in [("second", "admin"), ("forbidden", "nobody")] {
        let context = json!({"name": name, "context": {"cluster": "test", "user": user}});
        config["contexts"].as_array_mut().unwrap().push(context);
    }
    shell.project.write("contexts.json", config.to_string());
    let audit = |flags| {
        shell.run(&format!(
            "KUBECONFIG=contexts.json preclear audit --live {flags}"
        ))
    };

    let both = audit("--context test --context second --format json")
        .exits(0)
        .json();
    let results = both["results"].as_array().unwrap();
    let web = results.iter().filter(|result| result["name"] == "web");
    assert_eq!(
        web.map(|result| &result["context"]).collect::<Vec<_>>(),
        ["test", "second"]
    );
    assert_eq!(both["drift"], json!([]));
    assert!(both["uncovered"].to_string().contains("kube-system"));

    audit("--context test --context forbidden")
        .exits(3)
        .says("context \"forbidden\"")
        .says("Forbidden")
        .never_says("covered workload");

    audit("--context unknown").exits(3).says("unknown");
}
