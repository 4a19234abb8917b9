//! `preclear audit`, on dumps that the tests write.

mod damage;
mod drift;
mod live;
mod reviewing;
mod running;

use preclear_model::image::Digest;
use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::process::Run;
use serde_json::{Value, json};

use crate::approved::{Approved, OURS};
use crate::project::Project;

/// A project with records of these images, or with no folder for them.
fn project(more: &str, approved: &[&str]) -> Approved {
    let (project, spec) = (Approved::empty(), format!("mode: warn\n{OURS}{more}"));
    if approved.is_empty() {
        project.spec(&spec)
    } else {
        project.set(&spec, approved)
    }
    project
}

fn audit(project: &Project, items: &[Value], flags: &str) -> Run {
    project.write(
        "cluster.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    );
    project.run(&format!("audit cluster.json {flags}"))
}

fn object(kind: &str, name: &str, images: &[&str]) -> Value {
    workload(kind, "shop", name, pod_spec(images))
}

fn child(owner: &Value, kind: &str, name: &str, images: &[&str]) -> Value {
    let mut child = object(kind, name, images);
    child["metadata"]["ownerReferences"] = json!([
        {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"], "controller": true},
    ]);
    child
}

fn with(mut object: Value, section: &str, field: &str, value: Value) -> Value {
    object[section][field] = value;
    object
}

/// `Kind name pods verdict` for each owner.
fn owners(run: &Run) -> Vec<String> {
    let line = |it: &Value| {
        format!(
            "{} {} {} {}",
            it["kind"], it["name"], it["pods"], it["verdict"]
        )
        .replace('"', "")
    };
    run.json()["results"]
        .as_array()
        .unwrap()
        .iter()
        .map(line)
        .collect()
}

fn pinned(name: &str) -> String {
    format!("r.test/{name}@{}", Digest::of(name))
}

#[test]
fn refusals_are_grouped_by_top_level_owner_whatever_the_mode_and_before_any_approval() {
    let (web, nightly) = (
        object("Deployment", "web", &["r.test/web:1"]),
        object("CronJob", "nightly", &["nginx"]),
    );
    let (set, job) = (
        child(&web, "ReplicaSet", "web-1", &["r.test/web:1"]),
        child(&nightly, "Job", "nightly-1", &["nginx"]),
    );
    let pods = [
        (&set, "a", "r.test/web:1"),
        (&set, "b", "r.test/web:1"),
        (&job, "c", "nginx"),
    ];
    let pods = pods.map(|(owner, name, image)| child(owner, "Pod", name, &[image]));
    let idle = with(
        object("StatefulSet", "idle", &["nginx"]),
        "spec",
        "replicas",
        json!(0),
    );
    let system = with(
        object("Pod", "dns", &["nginx"]),
        "metadata",
        "namespace",
        json!("kube-system"),
    );
    let items = [&pods[..], &[web, set, nightly, job, idle, system]].concat();
    let project = project("", &[]);
    let run = audit(&project, &items, "--format json").exits(1);
    assert_eq!(
        owners(&run),
        [
            "CronJob nightly 1 deny",
            "Deployment web 2 deny",
            "StatefulSet idle 0 deny"
        ]
    );
    let text = audit(&project, &items, "")
        .exits(1)
        .says("namespace shop\n  CronJob nightly (1 Pod)\n")
        .says("idle (no Pods now)");
    assert_eq!(text.stdout.matches("r.test/web:1 has no digest").count(), 1);
    text.says("Run `preclear sync`.");
}

#[test]
fn what_will_not_restart_is_not_refused_and_an_old_revision_that_still_runs_is() {
    let good = pinned("web");
    let web = object("Deployment", "web", &[&good]);
    let old = |replicas| {
        with(
            child(&web, "ReplicaSet", "web-0", &["nginx"]),
            "spec",
            "replicas",
            json!(replicas),
        )
    };
    let items = |replicas| {
        [
            web.clone(),
            old(replicas),
            with(
                child(&old(0), "Pod", "leaving", &["nginx"]),
                "metadata",
                "deletionTimestamp",
                json!("2026-01-01T00:00:00Z"),
            ),
            with(
                object("Job", "done", &["nginx"]),
                "status",
                "conditions",
                json!([{"type": "Complete", "status": "True"}]),
            ),
            with(
                object("Pod", "ended", &["nginx"]),
                "status",
                "phase",
                json!("Succeeded"),
            ),
            with(
                object("Pod", "debugged", &[&good]),
                "spec",
                "ephemeralContainers",
                json!([{"name": "d", "image": "busybox"}]),
            ),
        ]
    };
    let project = project("", &[&good]);
    assert_eq!(
        owners(&audit(&project, &items(0), "--format json").exits(0)),
        ["Deployment web 0 admit", "Pod debugged 1 admit"]
    );
    audit(&project, &items(1), "")
        .exits(1)
        .says("nginx matches no rule");
}

#[test]
fn an_injected_image_is_named_and_judged_and_a_templates_only_one_is_not_a_pods() {
    let good = pinned("proxy");
    let project = project(
        "exceptions: [{images: [auto], templatesOnly: true, reason: Istio}]",
        &[&good],
    );
    let gateway = object("DaemonSet", "gateway", &["auto"]);
    let run = |images: &[&str]| {
        audit(
            &project,
            &[gateway.clone(), child(&gateway, "Pod", "a", images)],
            "",
        )
    };
    run(&[&good]).exits(0).says(&format!(
        "injected: container \"c0\": {good} is in no template"
    ));
    run(&[&good, "mesh:1"])
        .exits(1)
        .says("\"c1\": mesh:1 is in no template")
        .says("mesh:1 matches no rule");
    run(&["auto"])
        .exits(1)
        .says("auto matches no rule")
        .never_says("injected");
    audit(&project, std::slice::from_ref(&gateway), "")
        .exits(0)
        .says("injected containers were not judged");
    audit(&project, &[child(&gateway, "Pod", "a", &[&good])], "")
        .exits(0)
        .says("(DaemonSet) are not in the input")
        .never_says("injected:");

    let set = with(
        object("StatefulSet", "db", &[&good]),
        "status",
        "updateRevision",
        json!("db-2"),
    );
    let behind = with(
        child(&set, "Pod", "db-0", &["db:1"]),
        "metadata",
        "labels",
        json!({"controller-revision-hash": "db-1"}),
    );
    audit(&project, &[set, behind], "")
        .exits(1)
        .never_says("injected:");
}

#[test]
fn an_idle_cron_job_is_judged_with_what_its_last_pod_had_injected() {
    let good = pinned("report");
    let nightly = object("CronJob", "nightly", &[&good]);
    let done = json!([{"type": "Complete", "status": "True"}]);
    let job = with(
        child(&nightly, "Job", "run", &["old:1"]),
        "status",
        "conditions",
        done,
    );
    let pod = |day: &str, images: &[&str]| {
        let pod = with(
            child(&job, "Pod", day, images),
            "status",
            "phase",
            json!("Succeeded"),
        );
        with(
            pod,
            "metadata",
            "creationTimestamp",
            json!(format!("2026-01-{day}T00:00:00Z")),
        )
    };
    let project = project("", &[&good]);
    let run = |meshed, plain| {
        let pods = [pod(meshed, &["old:1", "mesh:1"]), pod(plain, &["old:1"])];
        audit(
            &project,
            &[&pods[..], &[nightly.clone(), job.clone()]].concat(),
            "",
        )
    };
    run("02", "01")
        .exits(1)
        .says("(no Pods now)")
        .says("mesh:1 matches no rule")
        .never_says("old:1");
    run("01", "02").exits(0);
}

#[test]
fn namespace_labels_come_from_the_dump() {
    let project = project("namespaces: {selector: {matchLabels: {env: prod}}}", &[]);
    let namespace = |env| json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "labels": {"env": env}}});
    let pod = || object("Pod", "a", &["nginx"]);
    audit(&project, &[pod(), namespace("dev")], "").exits(0);
    audit(&project, &[pod(), namespace("prod")], "")
        .exits(1)
        .never_says("assumed");
    audit(&project, &[pod()], "")
        .exits(1)
        .says("assumed to be covered");
    audit(&project, &[namespace("prod")], "")
        .exits(2)
        .says("holds no workload");
}

#[test]
fn a_later_time_shows_what_the_end_of_an_exception_will_refuse() {
    let project = project(
        "exceptions: [{images: [redis], until: 2030-01-31, reason: r}]",
        &[],
    );
    let items = [object("Pod", "cache", &["redis"])];
    audit(&project, &items, "--at 2030-01-30").exits(0);
    audit(&project, &items, "--at 2030-01-31")
        .exits(1)
        .says("has expired");
}

#[test]
fn owners_that_own_each_other_end_in_an_answer() {
    let [a, b] = ["a", "b"].map(|name| object("ReplicaSet", name, &["nginx"]));
    let items = [
        child(&b, "ReplicaSet", "a", &["nginx"]),
        child(&a, "ReplicaSet", "b", &["nginx"]),
    ];
    audit(&project("", &[]), &items, "")
        .exits(1)
        .says("matches no rule");
}
