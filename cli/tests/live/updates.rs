//! Large policies, what a cluster does between one version and the next, and what it does idle.

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::evidence::Format;
use preclear_testkit::process::{Run, eventually};
use preclear_testkit::registry::Registry;
use preclear_testkit::tools::Set;
use serde_json::Value;

use super::install;
use crate::approved::{Approved, OURS, at, many};
use crate::project::MUTATE;

/// Asserts that each image is admitted, and that its near misses are not.
fn assert_approved<'a>(cluster: &Cluster, images: impl IntoIterator<Item = &'a String>) {
    for image in images {
        let send = |image: &str| cluster.api.dry_run(&pod("default", &[image]));
        send(image).admitted();
        send(&image.replace("r.test", "R.TEST")).admitted();
        send(&image.replace("/app-", "/app-0")).refused("is not approved");
        let (start, last) = image.split_at(image.len() - 1);
        send(&format!("{start}{}", if last == "0" { 1 } else { 0 })).refused("is not approved");
    }
}

#[test]
fn fifty_thousand_approvals_install_and_objects_at_the_size_limit_apply() {
    let Some(cluster) = Cluster::start(Set::Current) else {
        return;
    };
    // One repository has 20,000 of them.
    let mut images = many(50_000, 300);
    images[..20_000].clone_from_slice(&many(20_000, 1));
    let project = Approved::new(&format!("shards: 3\n{OURS}"), &images);
    let warning = project
        .run("compile -o out --server-side")
        .exits(0)
        .says("% full")
        .stderr;
    assert!(
        warning.contains("is 8") || warning.contains("is 9"),
        "{warning}"
    );
    install(&cluster, &project, "--server-side");
    assert_approved(&cluster, images.iter().step_by(997));
    cluster.kubectl(project.root(), "delete -k out").exits(0);

    let images = fullest(&project, 21_000);
    install(&cluster, &project, "--server-side");
    assert_approved(&cluster, images.last());
}

/// Approves as many images as `compile` will put in one object.
fn fullest(project: &Approved, roughly: usize) -> Vec<String> {
    let mut count = roughly;
    for _ in 0..5 {
        let images = many(count, 10);
        project.set(OURS, &images);
        let run = project.run("compile -o out");
        if run.stderr.contains("is 99% full") || run.stderr.contains("is 100% full") {
            return images;
        }

        // The error and the warning both give the size, and then the limit.
        let (_, sizes) = run
            .stderr
            .split_once("would have ")
            .or(run.stderr.split_once("% full: "))
            .unwrap();
        let mut numbers = sizes.split_whitespace().flat_map(str::parse::<isize>);
        let (size, limit) = (numbers.next().unwrap(), numbers.next().unwrap());
        count = count.saturating_add_signed((limit - size).div_euclid(65));
    }
    panic!("no number of approvals near {roughly} fills an object");
}

#[test]
fn no_step_of_an_update_or_a_reshard_changes_a_verdict_that_both_versions_share() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    let images = many(90, 7);
    let project = Approved::new(&format!("shards: 2\n{OURS}"), &images[..60]);
    install(&cluster, &project, "");
    let probe = || {
        // Once at once, and once when the change is certainly in force.
        for _ in 0..2 {
            assert_approved(&cluster, &images[30..60]);
            cluster
                .api
                .dry_run(&pod("default", &["r.test/app-1:v1"]))
                .refused("has no digest");
            cluster.api.settle();
        }
    };
    let one_at_a_time = |verb: &str, stream: &str| {
        for object in stream.split("\n---\n") {
            Run::with_input(
                cluster.kubectl_command().args([verb, "-f", "-"]),
                object.as_bytes(),
            )
            .exits(0);
            probe();
        }
    };
    let render = || {
        cluster
            .kubectl(project.root(), "kustomize out")
            .exits(0)
            .stdout
    };

    project.set(&format!("shards: 2\n{OURS}"), &images[30..]);
    project
        .run("compile -o out")
        .exits(0)
        .never_says("No longer generated");
    let old = render();
    one_at_a_time("apply", &old);
    assert_approved(&cluster, &images[60..]);
    cluster
        .api
        .dry_run(&pod("default", &[&images[0]]))
        .refused("is not approved");

    project.set(&format!("shards: 3\n{OURS}"), &images[..60]);
    project
        .run("compile -o out")
        .exits(0)
        .says("No longer generated: preclear-test.1-of-2.yaml");
    one_at_a_time("apply", &render());
    let delete =
        "validatingadmissionpolicybinding,validatingadmissionpolicy -l preclear.dev/shards=2";
    let doomed = cluster
        .kubectl(project.root(), &format!("get -o name {delete}"))
        .exits(0)
        .stdout;
    assert_eq!(
        doomed
            .lines()
            .filter(|name| name.ends_with("-of-2"))
            .count(),
        4,
        "{doomed}"
    );
    for name in doomed.lines() {
        cluster
            .kubectl(project.root(), &format!("delete {name}"))
            .exits(0);
        probe();
    }
    assert_approved(&cluster, &images[..30]);
}

#[test]
fn verdicts_outlive_the_registry_and_a_restart_and_nothing_runs_on_our_behalf() {
    let (project, registry) = (Approved::empty(), Registry::start());
    project.write(
        "audit.yaml",
        "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]",
    );
    let [rules, log] =
        ["audit.yaml", "audit.log"].map(|name| project.path(name).display().to_string());
    let flags = [
        format!("--audit-policy-file={rules}"),
        format!("--audit-log-path={log}"),
    ];
    let Some(mut cluster) = Cluster::start_with(Set::Current, &[&flags[0], &flags[1]]) else {
        return;
    };
    let digest = registry.push_signed("app-1", "v1", &project.gate, Format::Bundle);
    project.spec("rules: [{name: ours, images: ['r.test/**'], signedBy: [gate]}]");
    let mirror = format!("--mirror r.test={}", registry.host());
    project
        .run(&format!(
            "approve --image r.test/app-1:v1 --signing-key gate.key {mirror}"
        ))
        .exits(0);
    install(&cluster, &project, MUTATE);
    let approved = [format!("r.test/app-1:v1@{digest}")];
    assert_approved(&cluster, &approved);

    drop(registry);
    cluster.restart();
    // The very first request: there is no moment at which the server is up and the policy is not.
    cluster
        .api
        .dry_run(&pod("default", &[at("r.test/app-1", 1)]))
        .refused("is not approved");
    assert_approved(&cluster, &approved);

    // The API server's start-up tasks are over by the time that a marker has come and gone.
    cluster.api.settle();
    let before = project.read("audit.log").len();
    std::thread::sleep(std::time::Duration::from_secs(5));
    cluster
        .api
        .get("/api/v1/namespaces/default?the-idle-time-ends");
    let log = eventually("the log", || {
        Some(project.read("audit.log"))
            .filter(|log| log.contains("the-idle-time-ends") && log.ends_with('\n'))
    });
    let events = log[before..]
        .lines()
        .skip(1)
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    for event in events.filter(|it| {
        !it["requestURI"]
            .as_str()
            .unwrap()
            .contains("the-idle-time-ends")
    }) {
        let (user, uri) = (
            &event["user"]["username"],
            event["requestURI"].as_str().unwrap(),
        );
        let is_probe = user == "admin" && uri.contains("configmaps?dryRun");
        assert!(
            is_probe || (user == "system:apiserver" && !uri.contains("admission")),
            "{event}"
        );
    }
}
