//! `audit` of a large cluster beside Python's `json.load`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use preclear_testkit::tools::system_tool;
use serde_json::{Value, json};

use crate::measure::{Usage, row};
use crate::site::{Site, image};

const APPROVALS: usize = 10_000;
const REPLICAS: usize = 10;
/// Python needs several times a dump's size in memory, so it reads only the smaller one.
const FOR_PYTHON: usize = 20_000;
const LOAD: &str = "import json\njson.load(open('cluster.json'))\n";

pub fn run(binary: &Path) {
    let site = Site::new(binary, "default", 50, APPROVALS);
    site.write("load.py", LOAD);
    let python = site.command(
        &system_tool("python3", "python3").expect("Python"),
        "load.py",
    );
    let audit = site.preclear("audit cluster.json");
    let mut python_speed = 0.0;
    for pods in [FOR_PYTHON, 150_000] {
        let megabytes = write_dump(&site.path("cluster.json"), pods);
        let run = || Usage::of(&audit, 1);
        let ours = if pods == FOR_PYTHON {
            let [ours, theirs] = Usage::compare(3, [&run, &|| Usage::of(&python, 0)]);
            python_speed = megabytes / theirs.seconds;
            ours
        } else {
            run()
        };
        let speed = megabytes / ours.seconds;

        row(
            &format!(
                "`audit` {},000 Pods, a dump of {megabytes:.0} MB",
                pods / 1000
            ),
            format!("{ours} ({speed:.0} MB/s)"),
            format!("Python's `json.load` {python_speed:.0} MB/s"),
        );
    }
}

/// Writes Pods as `kubectl get -o json` does, and gives the size in megabytes. One workload in a
/// hundred is not approved.
fn write_dump(path: &Path, pods: usize) -> f64 {
    let mut file = BufWriter::new(File::create(path).unwrap());
    write!(file, "{{\n    \"apiVersion\": \"v1\",\n    \"items\": [").unwrap();
    for number in 0..pods {
        let workload = number / REPLICAS;
        let approval = if workload % 100 == 99 {
            APPROVALS + workload
        } else {
            workload % APPROVALS
        };
        write!(file, "{}", if number == 0 { "" } else { "," }).unwrap();
        for line in format!("{:#}", pod(number, &image(approval))).lines() {
            // kubectl indents by four spaces, and serde_json by two.
            let indent = line.len() - line.trim_start().len();
            write!(file, "\n        {}{line}", &line[..indent]).unwrap();
        }
    }
    write!(file, "\n    ],\n    \"kind\": \"List\"\n}}\n").unwrap();
    file.into_inner().unwrap().metadata().unwrap().len() as f64 / 1e6
}

/// A running Pod with a sidecar, with what the API server and the kubelet add to it.
fn pod(number: usize, own_image: &str) -> Value {
    const TIME: &str = "2026-01-01T00:00:00Z";
    let app = format!("app-{}", number / REPLICAS);
    let containers = [(app.as_str(), own_image.to_owned()), ("proxy", image(0))];
    let specs = containers.each_ref().map(|(name, image)| {
        let variable = |index| json!({"name": format!("SETTING_{index}"), "value": "some value"});
        json!({
            "env": (0..6).map(variable).collect::<Vec<_>>(),
            "image": image,
            "imagePullPolicy": "IfNotPresent",
            "name": name,
            "ports": [{"containerPort": 8080, "protocol": "TCP"}],
            "resources": {"limits": {"memory": "128Mi"}, "requests": {"cpu": "100m", "memory": "64Mi"}},
            "terminationMessagePath": "/dev/termination-log",
            "volumeMounts": [{"mountPath": "/var/run/secrets", "name": "token", "readOnly": true}],
        })
    });
    let statuses = containers.each_ref().map(|(name, image)| {
        json!({
            "containerID": format!("containerd://{number:064}"),
            "image": image,
            "imageID": image,
            "lastState": {},
            "name": name,
            "ready": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": TIME}},
        })
    });
    let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|kind| {
        json!({"lastProbeTime": null, "lastTransitionTime": TIME, "status": "True", "type": kind})
    });
    let owner = json!({"apiVersion": "apps/v1", "controller": true, "kind": "ReplicaSet", "name": format!("{app}-5d8f7c9b64")});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "creationTimestamp": TIME,
            "labels": {"app": app, "pod-template-hash": "5d8f7c9b64"},
            "name": format!("{app}-5d8f7c9b64-{number}"),
            "namespace": "default",
            "ownerReferences": [owner],
            "uid": format!("{number:036}"),
        },
        "spec": {
            "containers": specs,
            "nodeName": format!("node-{}", number % 5_000),
            "tolerations": [{"effect": "NoExecute", "key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
            "volumes": [{"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}],
        },
        "status": {"conditions": conditions, "containerStatuses": statuses, "phase": "Running"},
    })
}
