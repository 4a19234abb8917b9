//! A revocation holds until it is lifted, and an exception ends.

use preclear_testkit::api::{pod, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::{Run, eventually};
use preclear_testkit::tools::{Set, root};
use serde_json::json;

use super::{Team, side_by_side, web, with_kubectl};
use crate::approved::{at, digest};
use crate::project::Project;

#[test]
fn revocations_hold_and_exceptions_end() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    side_by_side(
        &cluster,
        &[
            a_revocation_denies_in_every_mode_and_under_every_name,
            only_a_lift_ends_a_revocation_and_it_ends_no_later_one,
            a_stale_folder_adds_its_own_revocation_and_nothing_else,
            an_ended_exception_for_debugging_leaves_the_next_output,
            thousands_of_revocations_leave_room_for_a_pod_of_many_containers,
        ],
    );
}

fn revoked(entries: &[(usize, &str)]) -> String {
    let each = entries.iter().map(|(number, more)| {
        format!(
            "{{digest: '{}', reason: CVE-{number}, {more}}}",
            digest(*number)
        )
    });
    format!("revoked: [{}]\n", each.collect::<Vec<_>>().join(", "))
}

fn a_revocation_denies_in_every_mode_and_under_every_name(cluster: &Cluster) {
    let team = Team::new(cluster, "modes");
    let excepting = "exceptions: [{images: [r.test/web], reason: r}]";
    for spec in ["mode: warn", "mode: audit", excepting] {
        team.compile("out", &format!("{}{spec}", revoked(&[(1, "")])), &[1, 2])
            .apply("out")
            .exits(0);
        for name in [
            web(1),
            at("r.test/web", 1),
            "r.test/web:v1".into(),
            "R.test:443/web:v1".into(),
        ] {
            team.send(&name).refused("is revoked (CVE-1)");
        }
        team.send(&web(2)).admitted();
        team.send("r.test/web:v2").admitted();
    }
}

fn only_a_lift_ends_a_revocation_and_it_ends_no_later_one(cluster: &Cluster) {
    let team = Team::new(cluster, "lifts");
    let (entry, lifted) = ((1, ""), (1, "lifted: A false alarm."));
    team.compile("deleted", "", &[1])
        .compile("revoked", &revoked(&[entry]), &[1])
        .compile("lifted", &revoked(&[lifted]), &[1])
        .compile("again", &revoked(&[lifted, entry]), &[1]);
    let is_refused = |folder: &str| {
        team.apply(folder)
            .exits(1)
            .says("revocation-lifted")
            .says("lifted: WHY");
        team.send(&web(1)).refused(digest(1).as_str());
    };

    team.apply("revoked").exits(0);
    team.apply("revoked")
        .exits(0)
        .never_says("Put revocations in force");
    is_refused("deleted");
    let report = team.apply("lifted").exits(0).json();
    assert_eq!(
        report["lifted"],
        json!({"lifts": ["r.test/web:v1", digest(1)]})
    );
    team.send(&web(1)).admitted();

    team.apply("again")
        .exits(0)
        .says("Put revocations in force");
    is_refused("revoked");
    is_refused("lifted");
}

fn a_stale_folder_adds_its_own_revocation_and_nothing_else(cluster: &Cluster) {
    let team = Team::new(cluster, "two-incidents");
    team.compile("first", &revoked(&[(1, "")]), &[1, 2, 3])
        .compile("second", &revoked(&[(2, "")]), &[1, 2, 3, 4])
        .compile("merged", &revoked(&[(1, ""), (2, "")]), &[1, 2, 3, 4]);
    team.apply("first").exits(0);
    team.apply("second")
        .exits(1)
        .says("new revocations are in force");
    team.send(&web(1)).refused(digest(1).as_str());
    team.send(&web(2)).refused("is revoked (CVE-2)");
    team.send(&web(3)).admitted();
    team.send(&web(4)).refused("is not approved");

    team.apply("merged").exits(0);
    team.send(&web(4)).admitted();
}

fn an_ended_exception_for_debugging_leaves_the_next_output(cluster: &Cluster) {
    let (team, api) = (Team::new(cluster, "debugging"), &cluster.api);
    let running = api
        .create(&workload(
            "Pod",
            "debugging",
            "running",
            pod_spec(&[web(1)]),
        ))
        .admitted();
    let debug = json!({"spec": {"ephemeralContainers": [{"name": "debug", "image": "busybox"}]}});
    let send = || api.patch(&running, "/ephemeralcontainers?dryRun=All", &debug);
    let until = |end: &str| {
        format!(
            "exceptions: [{{images: [busybox], ephemeralOnly: true, until: '{end}', reason: r}}]"
        )
    };
    team.compile("out", &until("2099-01-01"), &[1])
        .apply("out")
        .exits(0);
    send().admitted();

    // The Pod is older than this end, and its age is the only time that 1.30 tells here.
    let created: jiff::Timestamp = running["metadata"]["creationTimestamp"]
        .as_str()
        .unwrap()
        .parse()
        .unwrap();
    let end = created + jiff::SignedDuration::from_secs(1);
    eventually("the exception's end", || {
        (jiff::Timestamp::now() > end).then_some(())
    });
    team.compile("out", &until(&end.to_string()), &[1])
        .apply("out")
        .exits(0);
    send().refused("matches no rule");
}

fn thousands_of_revocations_leave_room_for_a_pod_of_many_containers(cluster: &Cluster) {
    let team = Team::new(cluster, "thousands");
    let entries: Vec<_> = (1_000..5_900).map(|number| (number, "")).collect();
    let approved: Vec<_> = (0..100).collect();
    team.compile(
        "out",
        &format!("mode: warn\n{}", revoked(&entries)),
        &approved,
    )
    .apply("out")
    .exits(0);
    let mut images: Vec<_> = approved.into_iter().map(web).collect();
    for count in [64, 100] {
        cluster
            .api
            .dry_run(&pod("thousands", &images[..count]))
            .admitted();
    }
    images[63] = web(5_899);
    for count in [64, 100] {
        cluster
            .api
            .dry_run(&pod("thousands", &images[..count]))
            .refused("is revoked (CVE-5899)");
    }
}

#[test]
fn a_folder_of_the_first_release_takes_an_emergency_and_is_upgraded_with_no_gap() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    let project = Project::new();
    let fixture = root().join("cli/tests/formats/revoked-v1/.");
    project
        .here(
            std::process::Command::new("cp")
                .arg("-r")
                .arg(fixture)
                .arg("."),
        )
        .exits(0);
    let apply = |folder: &str| {
        Run::of(with_kubectl(&project, &cluster.kubeconfig()).args(["apply", folder]))
    };
    let send = |image: &str| cluster.api.dry_run(&pod("default", &[image]));
    cluster.kubectl(project.root(), "apply -k out").exits(0);
    project.restore(".old", &project.tree("out"));

    // The fixture revokes v1 inside its gate, and has neither its lock nor its key.
    project
        .run("revoke r.test/web:v2 --reason CVE-2")
        .exits(0)
        .says("git add");
    project
        .run("except r.test/web --until 1h --reason r")
        .exits(0);
    apply("out").exits(0);
    let holds = || {
        send(&web(1)).refused("is revoked (CVE-1)");
        send(&web(2)).refused("is revoked (CVE-2)");

        send(&web(3)).admitted();
    };
    holds();
    send("r.test/web:v2").refused("is revoked (CVE-2)");
    send("r.test/web:fix").admitted();
    send("r.test/other:fix").refused("has no digest");
    apply(".old").exits(1).says(digest(2).as_str());
    holds();

    // Client-side apply would fail from now on, had a version been left in its annotation.
    cluster.kubectl(project.root(), "apply -k .old").exits(0);
    cluster.api.settle();
    holds();

    cluster.kubectl(project.root(), crate::DELETE_ALL).exits(0);
    for path in [
        crate::POLICIES.to_owned(),
        crate::POLICIES.replace("policies", "policybindings"),
    ] {
        // 1.30 writes an empty list as null.
        let list = cluster.api.get(&path);
        assert!(list["kind"].as_str().unwrap().ends_with("List"), "{list}");
        assert!(list["items"][0].is_null(), "{list}");
    }
}
