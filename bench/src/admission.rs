//! What the compiled policy costs the API server.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use crate::measure::{interleave, median, row, seconds};
use crate::site::{Site, image};
use crate::webhook;

const WARM_UP: usize = 300;
const ROUNDS: usize = 1_500;
/// One policy differs by about 1% from one API server to the next, however many rounds it gets.
const SERVERS: usize = 5;
const SERVER_SIDE: &str = "--server-side";
/// The images in this namespace are approved, but spelt so that they get the full judgement.
const UNUSUAL: &str = "unusual";
const MANY: usize = 10_000;

fn start(set: Set, namespaces: &[(&str, usize)]) -> Cluster {
    let cluster = Cluster::start(set).expect("the tools of scripts/install-tools");
    namespaces.iter().for_each(|(name, _)| cluster.api.namespace(name, json!({})));
    cluster
}

/// The median milliseconds to create a Pod in each namespace, with images from among its approvals.
fn medians<const N: usize>(cluster: &Cluster, namespaces: [(&str, usize); N]) -> [f64; N] {
    let create = |variant: usize, round: usize| {
        let (namespace, approvals) = namespaces[variant];
        let spelt = |it: String| if namespace == UNUSUAL { it.replacen('r', "R", 1) } else { it };
        let images = [0, 1, 2].map(|n| spelt(image((3 * round + n) * 7919 % approvals)));
        let answer = cluster.api.dry_run(&pod(namespace, &images));
        assert!(answer.is_admitted(), "{answer:?}");
        1e3 * answer.time.as_secs_f64()
    };
    interleave(N, WARM_UP, create);
    let samples = interleave(N, ROUNDS, create);
    std::array::from_fn(|variant| median(samples[variant].clone()))
}

/// The objects of a baseline that sees the Pods of one namespace.
fn baseline(cluster: &Cluster, namespace: &str, kind: &str, webhook: &Value) {
    static MADE: AtomicUsize = AtomicUsize::new(0);
    let name = format!("baseline-{}", MADE.fetch_add(1, Ordering::Relaxed));
    let rules = json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}]);
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace}});
    let create = |kind: &str, field: &str, value: Value| {
        let version = "admissionregistration.k8s.io/v1";
        cluster.api.create(&json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, field: value})).admitted();
    };
    if kind == "ValidatingAdmissionPolicy" {
        let constraints = json!({"resourceRules": rules, "namespaceSelector": selector});
        create(
            kind,
            "spec",
            json!({"matchConstraints": constraints, "validations": [{"expression": "true"}]}),
        );
        return create(
            &format!("{kind}Binding"),
            "spec",
            json!({"policyName": name, "validationActions": ["Deny"]}),
        );
    }
    create(
        kind,
        "webhooks",
        json!([{
            "name": "nothing.example.com",
            "clientConfig": webhook,
            "rules": rules,
            "namespaceSelector": selector,
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }]),
    );
}

/// Waits until every shard is in force. Until then, an unapproved digest in its range is admitted.
fn wait_in_force(cluster: &Cluster, namespace: &str) {
    for n in 0..200 {
        cluster.api.until_refused(&pod(namespace, &[image(1_000_000 + n)]), "is not approved");
    }
}

/// Gives the number of shards.
fn install(cluster: &Cluster, site: &Site, namespace: &str, flag: &str) -> usize {
    let shards = site.compile(flag);
    cluster.kubectl(site.root(), &format!("apply {flag} -k out")).exits(0);
    wait_in_force(cluster, namespace);
    shards
}

/// On a new API server: the medians, and how many objects one server-side and one client-side
/// policy took.
fn latency_once(binary: &Path, hook: &Value) -> ([f64; 10], [usize; 2]) {
    let namespaces = [
        ("none", MANY),
        ("says-true", MANY),
        ("webhook", MANY),
        ("pair", MANY),
        ("one", MANY),
        ("sharded", MANY),
        ("few", 100),
        ("rules", MANY),
        (UNUSUAL, 100),
        ("all-true", MANY),
    ];
    let cluster = start(Set::Current, &namespaces);
    baseline(&cluster, "says-true", "ValidatingAdmissionPolicy", hook);
    baseline(&cluster, "webhook", "ValidatingWebhookConfiguration", hook);
    baseline(&cluster, "pair", "ValidatingWebhookConfiguration", hook);
    baseline(&cluster, "pair", "MutatingWebhookConfiguration", hook);
    let ours = [
        ("one", 50, MANY, SERVER_SIDE),
        ("sharded", 50, MANY, ""),
        ("few", 50, 100, SERVER_SIDE),
        ("rules", 500, MANY, SERVER_SIDE),
        (UNUSUAL, 50, 100, SERVER_SIDE),
    ];
    let [objects, shards, ..] = ours.map(|(name, rules, approvals, flag)| {
        install(&cluster, &Site::new(binary, name, rules, approvals), name, flag)
    });

    for _ in 0..shards {
        baseline(&cluster, "all-true", "ValidatingAdmissionPolicy", hook);
    }
    cluster.api.settle();

    (medians(&cluster, namespaces), [objects, shards])
}

pub fn latency(binary: &Path) {
    let hook = webhook::start();
    let runs: [_; SERVERS] = std::array::from_fn(|_| latency_once(binary, &hook));
    let [objects, shards] = runs[0].1;
    let mean =
        |variant: usize| runs.iter().map(|(it, _)| it[variant]).sum::<f64>() / SERVERS as f64;
    let [none, says_true, webhook, pair, one, sharded, few, rules, unusual, all_true] =
        std::array::from_fn(mean);
    let ahead = runs.iter().filter(|([_, _, webhook, _, one, ..], _)| one < webhook).count();
    let show = |ms: f64| format!("{ms:.3} ms ({:.2}×)", ms / none);
    let baselines =
        format!("no policy {none:.3} ms; `true` {}; webhook {}", show(says_true), show(webhook));
    let met = objects == 1 && one < webhook && one <= 1.35 * none;
    let target = "one object, below the webhook, at most 1.35×";
    row(
        "Create a Pod: 50 rules, 10,000 approvals, server-side",
        format!("{}, below the webhook on {ahead} of {SERVERS} servers", show(one)),
        baselines,
        Some((target, met)),
    );
    let work = format!("The same in {shards} client-side shards");
    row(
        &work,
        show(sharded),
        format!("two webhooks {}; {shards} × `true` {}", show(pair), show(all_true)),
        Some(("below the pair", sharded < pair)),
    );
    for (work, ms) in [("The same with 100 approvals", few), ("The same with 500 rules", rules)] {
        let change = 100.0 * (ms / one - 1.0);
        row(
            work,
            show(ms),
            format!("{change:+.1}% on the first row"),
            Some(("within 10%", change.abs() <= 10.0)),
        );
    }
    row(
        "The same when all three images need the full judgement",
        show(unusual),
        String::new(),
        None,
    );
}

pub fn oldest(binary: &Path) {
    let namespaces = [("none", MANY), ("few", 100), ("many", MANY)];
    let cluster = start(Set::Oldest, &namespaces);
    for (name, approvals) in &namespaces[1..] {
        install(&cluster, &Site::new(binary, name, 50, *approvals), name, SERVER_SIDE);
    }
    let [none, few, many] = medians(&cluster, namespaces);
    for (approvals, ms) in [("100", few), ("10,000", many)] {
        row(
            &format!("Create a Pod on Kubernetes 1.30: {approvals} approvals"),
            format!("{ms:.3} ms ({:.2}×)", ms / none),
            format!("no policy {none:.3} ms"),
            None,
        );
    }
}

pub fn scale(binary: &Path) {
    const APPROVALS: usize = 50_000;
    let namespaces = [("none", APPROVALS), ("large", APPROVALS)];
    let (cluster, site) =
        (start(Set::Current, &namespaces), Site::new(binary, "large", 50, APPROVALS));
    let shards = site.compile(SERVER_SIDE);
    let resident = || {
        medians(&cluster, [namespaces[0]]);
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", cluster.api_server_id())).unwrap();
        let kibibytes = status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap();
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    };
    let before = resident();
    let apply =
        seconds(|| drop(cluster.kubectl(site.root(), "apply --server-side -k out").exits(0)));
    let in_force = seconds(|| wait_in_force(&cluster, "large"));
    let [none, large] = medians(&cluster, namespaces);
    let work = format!("Install 50,000 approvals in {shards} server-side shards");
    row(
        &work,
        format!("applied in {apply:.1} s, in force {in_force:.1} s later"),
        String::new(),
        None,
    );
    row(
        "Create a Pod under them",
        format!("{large:.3} ms ({:.2}×)", large / none),
        format!("no policy {none:.3} ms"),
        None,
    );
    let added = resident() - before;
    row(
        "The API server's memory with them",
        format!("{added:+.0} MB"),
        format!("{before:.0} MB before"),
        None,
    );
}
