//! Pinning in the cluster, with the real controllers watching for any excuse to roll out.

use preclear_testkit::api::{first_image, path, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::{Run, eventually};
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use super::install;
use crate::approved::{Approved, OURS, at};
use crate::project::MUTATE;

const NS: &str = "default";

struct Site {
    cluster: Cluster,
    project: Approved,
}

impl Site {
    /// Replaces the approvals, and waits until its first tag is pinned.
    fn approve(&self, images: &[String]) {
        let sidecar =
            "exceptions: [{images: [r.test/proxy], reason: Its controller compares tags.}]";
        self.project
            .set(&format!("shards: 2\n{OURS}{sidecar}"), images);
        install(&self.cluster, &self.project, MUTATE);
        for image in images {
            let tagged = deployment("probe", &[image.split('@').next().unwrap()]);
            let pinned = || {
                self.cluster
                    .api
                    .dry_run(&tagged)
                    .body
                    .pointer("/spec/template/spec/containers/0/image")
                    .cloned()
            };
            eventually("the pin", || {
                (image.contains("proxy") || pinned()? == *image).then_some(())
            });
        }
    }

    fn apply(&self, object: &Value) -> Value {
        let mut kubectl = self.cluster.kubectl_command();
        Run::with_input(
            kubectl.args(["apply", "-o", "json", "-f", "-"]),
            object.to_string().as_bytes(),
        )
        .exits(0)
        .json()
    }

    fn replica_sets(&self, name: &str) -> usize {
        let all = self.cluster.api.list("ReplicaSet", NS);
        all.iter()
            .filter(|it| it["metadata"]["labels"]["app"] == name)
            .count()
    }

    /// Waits until the controller has acted on a Deployment, or has gone into a loop over it.
    fn collides(&self, deployment: &Value) -> bool {
        eventually("the Deployment controller", || {
            let live = self.cluster.api.get(&path(deployment));
            let status = &live["status"];
            let done = status["observedGeneration"] == live["metadata"]["generation"]
                && status["updatedReplicas"].as_u64() > Some(0);
            let collides = !status["collisionCount"].is_null();
            (done || collides).then_some(collides)
        })
    }

    #[track_caller]
    fn assert_settles(&self, deployment: &Value, replica_sets: usize) {
        assert!(!self.collides(deployment));
        assert_eq!(
            self.replica_sets(deployment["metadata"]["name"].as_str().unwrap()),
            replica_sets
        );
    }
}

fn deployment(name: &str, images: &[&str]) -> Value {
    workload("Deployment", NS, name, pod_spec(images))
}

#[test]
fn top_level_workloads_are_pinned_and_no_rollout_loop_starts() {
    let Some(mut cluster) = Cluster::start(Set::Current) else {
        return;
    };
    cluster.start_controllers();
    let site = Site {
        cluster,
        project: Approved::empty(),
    };
    let existing = site.apply(&deployment("existing", &["r.test/web:v1"]));
    site.assert_settles(&existing, 1);
    site.approve(&[
        at("r.test/web:v1", 1),
        at("r.test/daily:latest", 2),
        at("r.test/proxy:v1", 3),
    ]);

    an_existing_deployment_is_scaled_without_a_rollout(&site, &existing);
    every_top_level_kind_and_place_is_pinned(&site);
    nothing_else_is_pinned(&site);
    a_moved_or_dropped_tag_rolls_out_at_most_once(&site);
    an_emergency_exception_is_not_pinned_away(&site);
    a_policy_that_pins_replica_sets_is_caught_looping(&site);
}

fn an_existing_deployment_is_scaled_without_a_rollout(site: &Site, existing: &Value) {
    let patch = json!({"metadata": {"labels": {"team": "a"}}, "spec": {"replicas": 3}});
    let scaled = site.cluster.api.patch(existing, "", &patch).admitted();
    assert_eq!(first_image(&scaled), "r.test/web:v1");
    site.assert_settles(existing, 1);

    let change = json!({"spec": {"template": {"metadata": {"annotations": {"a": "b"}}}}});
    assert_eq!(
        first_image(&site.cluster.api.patch(existing, "", &change).admitted()),
        at("r.test/web:v1", 1)
    );
    site.assert_settles(existing, 2);
}

fn every_top_level_kind_and_place_is_pinned(site: &Site) {
    let spec = |tag: &str, spelt: &str| {
        let mut spec = pod_spec(&["r.test/proxy:v1", tag, &at("r.test/web:other", 1), spelt]);
        spec["initContainers"] = json!([{"name": "init", "image": tag}]);
        spec["volumes"] =
            json!([{"name": "tmp", "emptyDir": {}}, {"name": "c0", "image": {"reference": tag}}]);
        spec
    };
    let pinned = spec(&at("r.test/web:v1", 1), &at("R.test:443/daily:latest", 2));
    for kind in ["Deployment", "StatefulSet", "DaemonSet", "Job", "CronJob"] {
        let send = |spec| site.cluster.api.dry_run(&workload(kind, NS, "w", spec));
        let live = send(spec("r.test/web:v1", "R.test:443/daily")).admitted();
        let expected = workload(kind, NS, "w", pinned.clone());
        assert_eq!(
            preclear_compiler::offline::images(&live),
            preclear_compiler::offline::images(&expected)
        );
        send(pod_spec(&["r.test/web:unknown"])).refused("has no digest");
    }
    let invalid = site
        .cluster
        .api
        .dry_run(&workload("Deployment", NS, "w", json!({})));
    assert!(
        invalid.message().contains("containers: Required value"),
        "{invalid:?}"
    );
}

fn nothing_else_is_pinned(site: &Site) {
    let (api, tagged) = (&site.cluster.api, pod_spec(&["r.test/web:v1"]));
    for kind in ["Pod", "ReplicaSet", "ReplicationController"] {
        api.dry_run(&workload(kind, NS, "w", tagged.clone()))
            .refused("has no digest");
    }
    let cron_job = site.apply(&workload("CronJob", NS, "nightly", tagged.clone()));
    assert_eq!(first_image(&cron_job), at("r.test/web:v1", 1));
    let mut job = workload("Job", NS, "nightly-1", tagged);
    let owner = json!({"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": cron_job["metadata"]["uid"]});
    job["metadata"]["ownerReferences"] = json!([owner]);
    assert_eq!(
        first_image(&api.dry_run(&job).admitted()),
        at("r.test/web:v1", 1)
    );
    job["metadata"]["ownerReferences"][0]["controller"] = true.into();
    api.dry_run(&job).refused("has no digest");
}

fn a_moved_or_dropped_tag_rolls_out_at_most_once(site: &Site) {
    let daily = deployment("daily", &["r.test/daily:latest"]);
    let job = workload("Job", NS, "once", pod_spec(&["r.test/daily"]));
    let apply_twice = |digest, replica_sets| {
        for _ in 0..2 {
            assert_eq!(
                first_image(&site.apply(&daily)),
                at("r.test/daily:latest", digest)
            );
            site.assert_settles(&daily, replica_sets);
            assert_eq!(first_image(&site.apply(&job)), at("r.test/daily:latest", 2));
        }
    };
    apply_twice(2, 1);
    site.approve(&[at("r.test/web:v1", 1), at("r.test/daily:latest", 4)]);
    apply_twice(4, 2);
    site.approve(&[at("r.test/web:v1", 1)]);
    site.cluster.api.until_refused(
        &deployment("probe", &["r.test/daily:latest"]),
        "has no digest",
    );
    apply_twice(4, 2);
}

/// `daily` is live with a digest that is no longer approved, and `web:latest` is approved but now denied.
fn an_emergency_exception_is_not_pinned_away(site: &Site) {
    let tags = ["r.test/daily:latest", "r.test/web:latest"];
    let spec = format!(
        "shards: 2
rules: [{{name: ours, images: ['r.test/**']}}, {{name: tags, images: [r.test/web], tags: {{deny: [latest]}}}}]
exceptions: [{{images: {tags:?}, until: 2099-01-01, reason: An emergency.}}]"
    );
    site.project.set(
        &spec,
        &[
            at("r.test/web:v1", 1),
            at(tags[1], 5),
            at("r.test/new:v1", 6),
        ],
    );
    install(&site.cluster, &site.project, MUTATE);
    let api = &site.cluster.api;
    api.until_admitted(&deployment("probe", &["r.test/new:v1"]));
    api.settle();
    assert_eq!(
        first_image(&api.dry_run(&deployment("probe", &tags[1..])).admitted()),
        tags[1]
    );
    assert_eq!(
        first_image(&site.apply(&deployment("daily", &tags[..1]))),
        tags[0]
    );
    api.dry_run(&deployment("probe", &["r.test/daily:other"]))
        .refused("has no digest");
}

/// The control: the same check fails for a policy that does what digest-pinning webhooks do.
fn a_policy_that_pins_replica_sets_is_caught_looping(site: &Site) {
    site.cluster
        .kubectl(site.project.root(), "delete -k out")
        .exits(0);
    let looping = deployment("looping", &["r.test/web:v1"]);
    for shard in [
        "out/preclear-test.pin-1-of-2.yaml",
        "out/preclear-test.pin-2-of-2.yaml",
    ] {
        let broken = site
            .project
            .read(shard)
            .replace("- deployments", "- replicasets")
            .replace("o.controller)", "o.never)");
        site.project.write("broken.yaml", broken);
        site.cluster
            .kubectl(site.project.root(), "apply -f broken.yaml")
            .exits(0);
    }
    let replica_set = workload("ReplicaSet", NS, "probe", pod_spec(&["r.test/web:v1"]));
    eventually("the broken policy", || {
        let [set, owner] =
            [&replica_set, &looping].map(|it| site.cluster.api.dry_run(it).body.to_string());
        (set.contains("@sha256:") && !owner.contains("@sha256:") && !owner.contains("denied"))
            .then_some(())
    });
    assert!(site.collides(&site.apply(&looping)));
    eventually("ReplicaSets to pile up", || {
        (site.replica_sets("looping") > 5).then_some(())
    });
}
