//! What the compiled policy costs the API server.

mod chart;
mod requests;
mod server;

use std::path::Path;
use std::time::{Duration, Instant};

use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use preclear_testkit::webhook;
use serde_json::Value;

use self::requests::{MANY, Request};
use self::server::{Ours, SERVER_SIDE};
use crate::measure::{interleave, median, row, seconds};

const WARM_UP: usize = 100;
const ROUNDS: usize = 900;
/// One policy differs by about 1% from one API server to the next, however many rounds it gets.
const SERVERS: usize = 3;
const MOST: usize = 50_000;
const CONNECTIONS: usize = 16;
/// Under load, the variants take turns of this length.
const TURN: Duration = Duration::from_millis(500);
const TURNS: usize = 10;

/// The median milliseconds of each request in its namespace.
fn medians<const N: usize>(cluster: &Cluster, variants: [(&str, Request); N]) -> [f64; N] {
    let send = |variant: usize, round: usize| {
        let (namespace, request) = variants[variant];
        request.send(&cluster.api, namespace, round)
    };
    interleave(N, WARM_UP, send);
    let samples = interleave(N, ROUNDS, send);
    std::array::from_fn(|variant| median(samples[variant].clone()))
}

/// For each namespace, the Pods created in a second and the 99th percentile in milliseconds.
fn under_load<const N: usize>(cluster: &Cluster, namespaces: [&str; N]) -> [[f64; 2]; N] {
    let turn = |variant: usize, _| {
        let start = Instant::now();
        let create = |connection: usize| {
            let rounds = (connection..)
                .step_by(CONNECTIONS)
                .take_while(|_| start.elapsed() < TURN);
            rounds
                .map(|round| Request::Create(MANY).send(&cluster.api, namespaces[variant], round))
                .collect::<Vec<_>>()
        };
        let times = std::thread::scope(|scope| {
            let threads = (0..CONNECTIONS)
                .map(|connection| scope.spawn(move || create(connection)))
                .collect::<Vec<_>>();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap())
                .collect::<Vec<_>>()
        });
        (times, start.elapsed().as_secs_f64())
    };
    let turns = interleave(N, TURNS, turn);
    std::array::from_fn(|variant| {
        let mut times: Vec<_> = turns[variant]
            .iter()
            .flat_map(|(times, _)| times)
            .copied()
            .collect();
        times.sort_by(f64::total_cmp);
        let seconds: f64 = turns[variant].iter().map(|(_, seconds)| seconds).sum();
        [times.len() as f64 / seconds, times[times.len() * 99 / 100]]
    })
}

/// On a new API server: the medians, and the figures under load.
fn measure_once(ours: &[Ours], hook: &Value) -> ([f64; 15], [[f64; 2]; 3]) {
    let namespaces = [
        "none",
        "says-true",
        "webhook",
        "pair",
        "one",
        "sharded",
        "large",
    ];
    let cluster = server::start(Set::Current, &namespaces);
    server::add_policy_that_says_true(&cluster, "says-true");
    for (namespace, kind) in [
        ("webhook", "Validating"),
        ("pair", "Validating"),
        ("pair", "Mutating"),
    ] {
        server::add_webhook(&cluster, namespace, kind, hook);
    }
    ours.iter().for_each(|policy| policy.apply(&cluster));
    ours.iter()
        .for_each(|policy| policy.wait_in_force(&cluster));

    let create = Request::Create(MANY);
    let variants = [
        ("none", create),
        ("says-true", create),
        ("webhook", create),
        ("pair", create),
        ("one", create),
        ("sharded", create),
        ("large", Request::Create(MOST)),
        ("one", Request::RollBack),
        ("one", Request::CreateUnusual),
        ("none", Request::Release),
        ("says-true", Request::Release),
        ("one", Request::Release),
        ("none", Request::Label),
        ("says-true", Request::Label),
        ("one", Request::Label),
    ];
    (
        medians(&cluster, variants),
        under_load(&cluster, ["none", "webhook", "one"]),
    )
}

fn beside(none: f64, milliseconds: f64) -> String {
    format!("{milliseconds:.3} ms ({:.2}×)", milliseconds / none)
}

pub fn latency(binary: &Path) {
    let hook = webhook::start(|_| None);
    let ours = [
        ("one", MANY, SERVER_SIDE),
        ("sharded", MANY, ""),
        ("large", MOST, SERVER_SIDE),
    ];
    let ours =
        ours.map(|(namespace, approvals, flag)| Ours::compile(binary, namespace, approvals, flag));
    assert_eq!(ours[0].shards, 1);

    let runs: [_; SERVERS] = std::array::from_fn(|_| measure_once(&ours, &hook));
    let mean = |variant: usize| {
        runs.iter()
            .map(|(medians, _)| medians[variant])
            .sum::<f64>()
            / SERVERS as f64
    };
    let [
        none,
        says_true,
        webhook,
        pair,
        one,
        sharded,
        large,
        rollback,
        unusual,
    ] = std::array::from_fn(mean);
    let show = |milliseconds| beside(none, milliseconds);

    let baselines = format!(
        "no policy {none:.3} ms; `true` {}; webhook {}",
        show(says_true),
        show(webhook)
    );
    let work = "Create a current Pod: 50 rules, 10,000 approvals, one object";
    row(
        work,
        show(one),
        baselines,
        Some(("no more than `true`", one <= says_true)),
    );
    for (work, first) in [
        ("The same for a Deployment's update", 9),
        ("The same for a Pod's label change", 12),
    ] {
        let [none, says_true, one] = [first, first + 1, first + 2].map(mean);
        let baselines = format!("no policy {none:.3} ms; `true` {}", beside(none, says_true));
        row(
            work,
            beside(none, one),
            baselines,
            Some(("no more than `true`", one <= says_true)),
        );
    }
    for (work, time) in [
        (
            format!("Create it under {} client-side shards", ours[1].shards),
            sharded,
        ),
        (
            format!(
                "Create it under 50,000 approvals in {} server-side shards",
                ours[2].shards
            ),
            large,
        ),
    ] {
        row(
            &work,
            show(time),
            format!("two webhooks {}", show(pair)),
            Some(("below the pair", time < pair)),
        );
    }
    let target = Some(("at most 1.40×", rollback <= 1.4 * none));
    row(
        "Create a Pod with older approved images",
        show(rollback),
        String::new(),
        target,
    );
    row(
        "Create one whose three images need the full judgement",
        show(unusual),
        String::new(),
        None,
    );

    let loaded = |variant: usize| {
        [0, 1].map(|figure| {
            runs.iter()
                .map(|(_, load)| load[variant][figure])
                .sum::<f64>()
                / SERVERS as f64
        })
    };
    let [unguarded, hooked, guarded] = std::array::from_fn(loaded);
    let rate = |[rate, slowest]: [f64; 2]| format!("{rate:.0} a second, {slowest:.1} ms");
    row(
        "Create current Pods from 16 connections: rate, and 99th percentile",
        rate(guarded),
        format!("no policy {}; webhook {}", rate(unguarded), rate(hooked)),
        Some((
            "better than the webhook in both",
            guarded[0] > hooked[0] && guarded[1] < hooked[1],
        )),
    );

    chart::draw(&mut [
        ("Preclear, 10,000 approvals", one / none),
        ("Preclear, the same in client-side shards", sharded / none),
        ("Preclear, 50,000 approvals", large / none),
        ("Preclear, a rollback", rollback / none),
        ("A policy that says true", says_true / none),
        ("A webhook that does nothing", webhook / none),
        ("Two such webhooks", pair / none),
    ]);
}

pub fn oldest(binary: &Path) {
    let cluster = server::start(Set::Oldest, &["none", "says-true", "one"]);
    server::add_policy_that_says_true(&cluster, "says-true");
    let ours = Ours::compile(binary, "one", MANY, SERVER_SIDE);
    ours.apply(&cluster);
    ours.wait_in_force(&cluster);

    let create = Request::Create(MANY);
    let variants = [
        ("none", create),
        ("says-true", create),
        ("one", create),
        ("one", Request::RollBack),
    ];
    let [none, says_true, current, rollback] = medians(&cluster, variants);
    let baselines = format!("no policy {none:.3} ms; `true` {}", beside(none, says_true));
    let target = Some(("at most 1.35×", current <= 1.35 * none));
    row(
        "Create a current Pod on Kubernetes 1.30",
        beside(none, current),
        baselines,
        target,
    );
    let target = Some(("at most 2×", rollback <= 2.0 * none));
    row(
        "Create one with older approved images there",
        beside(none, rollback),
        String::new(),
        target,
    );
}

pub fn scale(binary: &Path) {
    let cluster = server::start(Set::Current, &["none", "large"]);
    let ours = Ours::compile(binary, "large", MOST, SERVER_SIDE);
    let resident = || {
        medians(&cluster, [("none", Request::Create(MOST))]);
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", cluster.api_server_id())).unwrap();
        let kibibytes = status
            .split("VmRSS:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap();
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    };

    let before = resident();
    let apply = seconds(|| ours.apply(&cluster));
    let in_force = seconds(|| ours.wait_in_force(&cluster));
    let work = format!(
        "Install 50,000 approvals in {} server-side shards",
        ours.shards
    );
    row(
        &work,
        format!("applied in {apply:.1} s, in force {in_force:.1} s later"),
        String::new(),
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
