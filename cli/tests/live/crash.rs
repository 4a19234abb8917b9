//! Releases must not kill an API server that is judging Pods (kubernetes/kubernetes#135757).
//!
//! PRECLEAR_RELEASES sets how many releases the output must survive, and PRECLEAR_API_SERVER names
//! another kube-apiserver than 1.30 to try it on.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use preclear_testkit::api::{Api, pod};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use crate::approved::{Approved, OURS, at, many};
use crate::project::documents;

const CONNECTIONS: usize = 6;
const SHARDS: usize = 4;
/// The race is with the compilation of each variable, so more of them make a release more deadly.
const UNUSED_VARIABLES: usize = 300;
/// The server needs far fewer to die. Only a failure of the control would send them all.
const MOST_RELEASES_TO_DIE: usize = 600;
/// The API server loads changed policies once a second.
const BETWEEN_RELEASES: Duration = Duration::from_secs(1);

#[test]
fn releases_under_load_kill_the_api_server_only_if_variables_are_read_by_type() {
    let started = match std::env::var_os("PRECLEAR_API_SERVER") {
        Some(program) => Cluster::start_program(Set::Oldest, program.into(), &[]),
        None => Cluster::start(Set::Oldest),
    };
    let Some(cluster) = started else { return };
    // The Pods that are refused have a revoked image and an excepted one, so that every variable is read.
    let emergency = format!(
        "revoked: [{{digest: '{}'}}]\nexceptions: [{{images: ['{}'], until: 2099-01-01, reason: r}}]",
        crate::approved::digest(1_000),
        at("r.test/app-0", 1_001)
    );
    let project = Approved::new(
        &format!("shards: {SHARDS}\n{OURS}{emergency}"),
        &many(200, 20),
    );
    project.run("compile -o out").exits(0);
    let output = cluster
        .kubectl(project.root(), "kustomize out")
        .exits(0)
        .stdout;
    cluster.kubectl(project.root(), "apply -k out").exits(0);
    cluster.api.settle();

    let releases = std::env::var("PRECLEAR_RELEASES").map_or(6, |count| count.parse().unwrap());
    assert_eq!(
        survived(&cluster.api, &documents(&output), releases),
        releases
    );

    eprintln!("The output survived {releases} releases.");

    // The control is the form that the first release wrote.
    let typed = documents(&output.replace("dyn(variables)", "variables"));
    let survived = survived(&cluster.api, &typed, MOST_RELEASES_TO_DIE);
    eprintln!("The control died after {survived} releases.");
    let log = std::fs::read_to_string(cluster.path("kube-apiserver.log")).unwrap();
    assert!(
        log.contains("fatal error: concurrent map"),
        "it survived {survived} releases"
    );
}

/// How many releases the API server lives through, while Pods are admitted and refused.
fn survived(api: &Api, objects: &[Value], releases: usize) -> usize {
    let (is_over, judged) = (AtomicBool::new(false), AtomicUsize::new(0));
    let create_pods = || {
        // With a tag that is not in the list, so that the policy runs.
        let approved = (0..8)
            .map(|n| at(&format!("r.test/app-{n}:other"), n))
            .collect::<Vec<_>>();
        let refused: Vec<_> = (0..8).map(|n| at("r.test/app-0", 1_000 + n)).collect();
        let requests = [
            (pod("default", &approved), 201),
            (pod("default", &refused), 403),
        ];
        for (pod, status) in requests
            .iter()
            .cycle()
            .take_while(|_| !is_over.load(Ordering::Relaxed))
        {
            let Some(answer) = api.try_dry_run(pod) else {
                return;
            };
            assert_eq!(answer.status, *status, "{answer:?}");
            judged.fetch_add(1, Ordering::Relaxed);
        }
    };
    let release = |number: &usize| {
        let start = Instant::now();
        let mut policies = objects
            .iter()
            .filter(|object| object["kind"] == "ValidatingAdmissionPolicy");
        let is_stored = policies.all(|policy| {
            let mut spec = policy["spec"].clone();
            let unused = (0..UNUSED_VARIABLES)
                .map(|n| json!({"name": format!("unused{number}_{n}"), "expression": "1"}));
            spec["variables"].as_array_mut().unwrap().extend(unused);
            api.try_replace_spec(policy, spec)
                .is_some_and(|answer| answer.is_admitted())
        });
        std::thread::sleep(BETWEEN_RELEASES.saturating_sub(start.elapsed()));
        is_stored
    };
    let survived = std::thread::scope(|scope| {
        for _ in 0..CONNECTIONS {
            scope.spawn(create_pods);
        }
        let survived = (0..releases).take_while(release).count();
        is_over.store(true, Ordering::Relaxed);
        survived
    });
    assert!(judged.into_inner() > survived, "too few Pods were judged");
    survived
}
