//! `apply` stops before it leaves a running workload unable to replace its Pods.

use std::sync::{Arc, Mutex};

use preclear_testkit::api::{pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::proxy::Proxy;
use preclear_testkit::tools::Set;

use super::{Team, side_by_side, web};
use crate::approved::digest;

#[test]
fn apply_strands_no_running_workload() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    side_by_side(
        &cluster,
        &[
            a_first_install_names_what_it_would_refuse,
            a_stale_folder_keeps_a_release_and_an_exception_in_force,
            a_folder_that_only_adds_reads_no_workload,
            super::switching::a_switch_by_hand_lasts_until_it_is_ended,
            super::switching::a_mode_takes_over_from_a_switch_by_hand,
        ],
    );
}

fn run(team: &Team<'_>, kind: &str, name: &str, image: &str) {
    team.cluster
        .api
        .create(&workload(kind, &team.name, name, pod_spec(&[image])))
        .admitted();
}

fn a_first_install_names_what_it_would_refuse(cluster: &Cluster) {
    let team = Team::new(cluster, "first");
    run(&team, "Deployment", "approved", &web(1));
    run(&team, "CronJob", "forgotten", &web(2));
    run(&team, "Deployment", "compromised", &web(3));
    run(&team, "Deployment", "overdue", &web(4));
    let spec = format!(
        "revoked: [{{digest: '{}'}}]\nexceptions: [{{images: ['{}'], until: 2020-01-01, reason: r}}]",
        digest(3),
        web(4)
    );
    let stopped = team.compile("out", &spec, &[1]).apply("out").exits(1);
    stopped
        .says("workload-stranded")
        .says("CronJob forgotten in namespace first")
        .says("strand 1 running workload");
    team.send(&web(2)).admitted();
    team.send(&web(3)).refused("is revoked");

    team.apply("out --allow-refusals").exits(0);
    team.send(&web(2)).refused("is not approved");
    // What is refused already stops no later change.
    team.compile("out", &format!("shards: 2\n{spec}"), &[1])
        .apply("out")
        .exits(0);
}

fn a_stale_folder_keeps_a_release_and_an_exception_in_force(cluster: &Cluster) {
    let team = Team::new(cluster, "stale");
    let excepting = "exceptions: [{images: ['r.test/web:fix'], until: 2099-01-01, reason: r}]";
    team.compile("before-the-release", excepting, &[1])
        .compile("before-the-exception", "", &[1, 2])
        .compile("pruned", excepting, &[2])
        .compile("newest", excepting, &[1, 2]);
    team.apply("newest").exits(0);
    run(&team, "Deployment", "released", &web(2));
    run(&team, "Pod", "fixed", "r.test/web:fix");

    team.apply("before-the-release")
        .exits(1)
        .says("Deployment released")
        .says("is not approved");
    team.apply("before-the-exception")
        .exits(1)
        .says("Pod fixed")
        .says("has no digest");
    team.send(&web(2)).admitted();
    team.send("r.test/web:fix").admitted();

    team.apply("pruned").exits(0);
    team.send(&web(1)).refused("is not approved");
}

fn a_folder_that_only_adds_reads_no_workload(cluster: &Cluster) {
    let team = Team::new(cluster, "adding");
    let paths = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&paths);
    let proxy = Proxy::start(&cluster.api, move |request| {
        seen.lock().unwrap().push(request.path.clone())
    });
    team.project.write("proxied", proxy.kubeconfig());
    let reads_workloads = |spec: &str, approved: &[usize]| {
        team.compile("out", spec, approved)
            .apply_with(&team.project.path("proxied"), "out")
            .exits(0);
        std::mem::take(&mut *paths.lock().unwrap())
            .iter()
            .any(|path| path.starts_with("/api/v1/pods"))
    };

    let incident = format!(
        "revoked: [{{digest: '{}'}}]\nexceptions: [{{images: [redis], reason: r}}]",
        digest(1)
    );
    assert!(reads_workloads("", &[1, 2]));
    assert!(!reads_workloads(&incident, &[1, 2, 3]));
    assert!(reads_workloads(&incident, &[1, 3]));
}
