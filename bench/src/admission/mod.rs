//! What the compiled policy costs the API server.

mod chart;
mod fleet;
mod requests;
mod server;

use std::path::Path;
use std::time::{Duration, Instant};

use preclear_testkit::cluster::Cluster;
use preclear_testkit::tools::Set;
use preclear_testkit::webhook;
use serde_json::Value;

use self::fleet::{Fleet, LARGER, LARGEST, Output, REVOKING, SMALLER, USUAL};
use self::requests::Request;
use crate::measure::{interleave, median, row, seconds};

const WARM_UP: usize = 60;
const ROUNDS: usize = 450;
/// One policy differs by about 1% from one API server to the next, however many rounds it gets.
const SERVERS: usize = 3;

const CONNECTIONS: usize = 16;
/// Under load, the variants take turns of this length.
const TURN: Duration = Duration::from_millis(500);
const TURNS: usize = 6;

/// A namespace, and what is sent to it.
type Variant = (&'static str, Request);

const NONE: &str = "none";
const SAYS_TRUE: &str = "says-true";
const WEBHOOK: &str = "webhook";
const PAIR: &str = "pair";
const CURRENT: Request = Request::Create(USUAL, 0);
const ROLLBACK: Variant = (SMALLER.name, Request::Create(SMALLER, 1));
const OLDER: Variant = (USUAL.name, Request::Create(USUAL, 5));
const UNUSUAL: Variant = (USUAL.name, Request::CreateUnusual);
const BY_NAME: Variant = ("by-name", CURRENT);

/// The median milliseconds of each variant.
fn medians(cluster: &Cluster, variants: &[Variant]) -> Vec<(Variant, f64)> {
    let send = |variant: usize, round: usize| {
        let (namespace, request) = variants[variant];
        request.send(&cluster.api, namespace, round)
    };
    interleave(variants.len(), WARM_UP, send);
    let samples = interleave(variants.len(), ROUNDS, send);
    let medians = samples.into_iter().map(median);
    variants.iter().copied().zip(medians).collect()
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
                .map(|round| CURRENT.send(&cluster.api, namespaces[variant], round))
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

/// The time of each variant, in milliseconds.
struct Times(Vec<(Variant, f64)>);

impl Times {
    /// The mean over the API servers that it was measured on.
    fn of(&self, variant: Variant) -> f64 {
        let own = || self.0.iter().filter(|(known, _)| *known == variant);
        own().map(|(_, time)| time).sum::<f64>() / own().count() as f64
    }

    /// To the same kind of request with no policy.
    fn ratio(&self, (namespace, request): Variant) -> f64 {
        let plain = match request {
            Request::Create(..) | Request::CreateUnusual => CURRENT,
            Request::Release | Request::Label => request,
        };
        self.of((namespace, request)) / self.of((NONE, plain))
    }

    fn show(&self, variant: Variant) -> String {
        format!("{:.2} ms ({:.2}×)", self.of(variant), self.ratio(variant))
    }

    /// With no policy, and under the one that says `true`.
    fn baselines(&self, request: Request) -> String {
        let (none, says_true) = (self.of((NONE, request)), self.show((SAYS_TRUE, request)));
        format!("no policy {none:.2} ms; `true` {says_true}")
    }
}

fn current(fleet: Fleet) -> Variant {
    (fleet.name, Request::Create(fleet, 0))
}

/// An API server with these policies of ours, and each baseline.
fn start(set: Set, ours: &[Output], hook: &Value) -> Cluster {
    let mut namespaces = vec![NONE, SAYS_TRUE, WEBHOOK, PAIR];
    namespaces.extend(ours.iter().map(|output| output.name));
    let cluster = server::start(set, &namespaces);
    server::add_policy_that_says_true(&cluster, SAYS_TRUE);
    for (namespace, kind) in [
        (WEBHOOK, "Validating"),
        (PAIR, "Validating"),
        (PAIR, "Mutating"),
    ] {
        server::add_webhook(&cluster, namespace, kind, hook);
    }
    ours.iter().for_each(|output| output.apply(&cluster));
    ours.iter()
        .for_each(|output| output.wait_in_force(&cluster));
    cluster
}

pub fn latency(binary: &Path) {
    let hook = webhook::start(|_| None);
    let fleets = [USUAL, REVOKING, LARGER, LARGEST, SMALLER];
    let mut ours = Vec::from(fleets.map(|fleet| fleet.sync(binary)));
    ours.push(Output::by_name(binary, BY_NAME.0));
    let mut variants = vec![ROLLBACK, OLDER, UNUSUAL, BY_NAME];
    variants.extend([USUAL, REVOKING, LARGER, LARGEST].map(current));
    variants.extend([NONE, SAYS_TRUE, WEBHOOK, PAIR].map(|namespace| (namespace, CURRENT)));
    for request in [Request::Release, Request::Label] {
        variants.extend([NONE, SAYS_TRUE, USUAL.name].map(|namespace| (namespace, request)));
    }

    let (mut times, mut loads) = (Times(Vec::new()), Vec::new());
    for _ in 0..SERVERS {
        let cluster = start(Set::Current, &ours, &hook);
        times.0.extend(medians(&cluster, &variants));
        loads.push(under_load(&cluster, [NONE, WEBHOOK, USUAL.name]));
    }
    print_latency(&times);
    let [none, hooked, guarded] = [0, 1, 2].map(|variant| {
        let mean = |figure: usize| {
            loads.iter().map(|load| load[variant][figure]).sum::<f64>() / SERVERS as f64
        };
        format!("{:.0} a second, {:.1} ms", mean(0), mean(1))
    });
    row(
        "Create current Pods from 16 connections: rate, and 99th percentile",
        guarded,
        format!("no policy {none}; webhook {hooked}"),
    );
    // A debug build has a slower client and webhook, so its figures are not for the manual.
    if !cfg!(debug_assertions) {
        let bars = [
            ("Preclear, 10,000 approvals", current(USUAL)),
            ("Preclear, a rollback", ROLLBACK),
            ("Preclear, with 100 revocations", current(REVOKING)),
            ("Preclear, 20,000 approvals", current(LARGER)),
            ("Preclear, 50,000 approvals", current(LARGEST)),
            ("A policy that says true", (SAYS_TRUE, CURRENT)),
            ("A webhook that does nothing", (WEBHOOK, CURRENT)),
            ("Two such webhooks", (PAIR, CURRENT)),
        ];
        chart::draw(&mut bars.map(|(label, variant)| (label, times.ratio(variant))));
    }
}

fn print_latency(times: &Times) {
    let plain = times.baselines(CURRENT);
    let [one, two] = [WEBHOOK, PAIR].map(|namespace| times.show((namespace, CURRENT)));
    let hooks = format!("webhook {one}; two webhooks {two}");
    let rows = [
        (
            "Create a Pod that a source uses now: 50 rules, 500 repositories, 10,000 approvals, ten of them newer in each",
            current(USUAL),
            &plain,
        ),
        ("The same with 100 revocations", current(REVOKING), &hooks),
        (
            "The same with 20,000 approvals, in 2 shards",
            current(LARGER),
            &hooks,
        ),
        (
            "The same with 50,000 approvals, in 4 shards",
            current(LARGEST),
            &hooks,
        ),
        (
            "Roll back to a source's previous images, with 300 repositories",
            ROLLBACK,
            &plain,
        ),
        ("Create a Pod with older approved images", OLDER, &hooks),
        (
            "Create one whose three images need the full judgement",
            UNUSUAL,
            &hooks,
        ),
        (
            "Create one under a rule on names, with `admit: any`",
            BY_NAME,
            &hooks,
        ),
    ];
    for (work, variant, baseline) in rows {
        row(work, times.show(variant), baseline.clone());
    }
    for (work, request) in [
        ("Give a Deployment current images", Request::Release),
        ("Change a Pod's label", Request::Label),
    ] {
        row(
            work,
            times.show((USUAL.name, request)),
            times.baselines(request),
        );
    }
}

pub fn oldest(binary: &Path) {
    let hook = webhook::start(|_| None);
    let ours = [USUAL, SMALLER].map(|fleet| fleet.sync(binary));
    let cluster = start(Set::Oldest, &ours, &hook);
    let rows = [
        (
            "Create a Pod that a source uses now, on Kubernetes 1.30",
            current(USUAL),
        ),
        ("Roll back there, with 300 repositories", ROLLBACK),
        ("Create a Pod with older approved images there", OLDER),
        ("Create one that needs the full judgement there", UNUSUAL),
    ];
    let mut variants = vec![(NONE, CURRENT), (SAYS_TRUE, CURRENT)];
    variants.extend(rows.map(|(_, variant)| variant));
    let times = Times(medians(&cluster, &variants));
    for (work, variant) in rows {
        row(work, times.show(variant), times.baselines(CURRENT));
    }
}

pub fn scale(binary: &Path) {
    let ours = LARGEST.sync(binary);
    let cluster = server::start(Set::Current, &[NONE, LARGEST.name]);
    let resident = || {
        medians(&cluster, &[(NONE, CURRENT)]);
        let status = format!("/proc/{}/status", cluster.api_server_id());
        let status = std::fs::read_to_string(status).unwrap();
        let (_, rest) = status.split_once("VmRSS:").unwrap();
        let kibibytes = rest.split_whitespace().next().unwrap();
        kibibytes.parse::<f64>().unwrap() * 1024.0 / 1e6
    };
    let before = resident();
    let apply = seconds(|| ours.apply(&cluster));
    let in_force = seconds(|| ours.wait_in_force(&cluster));
    row(
        &format!("Install 50,000 approvals in {} shards", LARGEST.shards),
        format!("applied in {apply:.1} s, in force {in_force:.1} s later"),
        String::new(),
    );
    row(
        "The API server's memory with them",
        format!("{:+.0} MB", resident() - before),
        format!("{before:.0} MB before"),
    );
}
