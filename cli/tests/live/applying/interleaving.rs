//! Two applies at once: one is held before each of its requests in turn, while the other runs.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, mpsc};
use std::thread;
use std::time::Duration;

use preclear_testkit::api::pod;
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::Run;
use preclear_testkit::proxy::{Proxy, Request};
use preclear_testkit::tools::Set;

use super::{Team, web};
use crate::approved::{at, digest};

const CASES_AT_ONCE: usize = 6;

/// What the newer folder has, beside an exception and a second shard.
#[derive(Debug, Clone, Copy, PartialEq)]
enum News {
    Revocation,
    /// Nothing then stops the stale apply, so each run wants to delete the other's set.
    NoRevocation,
}

#[derive(Debug, Clone, Copy)]
struct Case {
    news: News,
    /// The folder whose apply is held, and the other.
    folders: [&'static str; 2],
    /// Which of its requests it is held before, counted from 0.
    request: usize,
}

#[test]
fn two_applies_leave_one_whole_set_and_every_revocation_however_they_interleave() {
    let Some(cluster) = Cluster::start(Set::Oldest) else {
        return;
    };
    let mut series = Vec::new();
    for news in [News::Revocation, News::NoRevocation] {
        series.extend(
            [["stale", "new"], ["new", "stale"]]
                .map(|folders| (news, folders, AtomicBool::new(false))),
        );
    }
    let (next, held) = (AtomicUsize::new(0), AtomicUsize::new(0));
    thread::scope(|scope| {
        for _ in 0..CASES_AT_ONCE {
            scope.spawn(|| {
                // A series ends with the first request that its apply never makes.
                while series
                    .iter()
                    .any(|(.., has_ended)| !has_ended.load(Ordering::Relaxed))
                {
                    let number = next.fetch_add(1, Ordering::Relaxed);
                    let (news, folders, has_ended) = &series[number % series.len()];
                    if has_ended.load(Ordering::Relaxed) {
                        continue;
                    }
                    let case = Case {
                        news: *news,
                        folders: *folders,
                        request: number / series.len(),
                    };
                    if run(&Team::new(&cluster, &format!("case-{number}")), case) {
                        held.fetch_add(1, Ordering::Relaxed);
                    } else {
                        has_ended.store(true, Ordering::Relaxed);
                    }
                }
            });
        }
    });
    let held = held.into_inner();
    assert!(held > 30, "only {held} requests were held");
}

/// Gives whether the apply made that request.
fn run(team: &Team<'_>, case: Case) -> bool {
    let mut spec = "shards: 2\nexceptions: [{images: ['r.test/web:fix'], reason: r}]\n".to_owned();
    if case.news == News::Revocation {
        spec += &format!("revoked: [{{digest: '{}', reason: CVE-1}}]", digest(1));
    }
    team.compile("first", "", &[1, 2])
        .compile("stale", "", &[1, 2, 3])
        .compile("new", &spec, &[1, 2]);
    // Objects that client-side apply wrote are replaced, and the others are applied.
    let how = ["--server-side", ""][case.request % 2];
    team.cluster
        .kubectl(
            team.project.root(),
            &format!("apply {how} --validate=false -k first"),
        )
        .exits(0);
    team.cluster.api.until_refused(
        &pod(&team.name, &[at("r.test/other", 9)]),
        "is not approved",
    );

    let is_over = AtomicBool::new(false);
    let (held, other) = thread::scope(|scope| {
        scope.spawn(|| watch(team, case, &is_over));
        let runs = scope.spawn(|| interleave(team, case)).join();
        is_over.store(true, Ordering::Relaxed);
        runs.unwrap()
    });
    let Some(other) = other else {
        held.exits(0);
        return false;
    };

    let (stale, new) = if case.folders[0] == "stale" {
        (&held, &other)
    } else {
        (&other, &held)
    };
    let context = format!("{case:?}\n{stale:?}\n{new:?}");
    assert_eq!(
        other.code,
        Some(if other.stderr.contains("would lose") {
            1
        } else {
            0
        }),
        "{context}"
    );
    assert!(
        held.code == Some(0)
            || ["would lose", "something else changed"]
                .iter()
                .any(|it| held.stderr.contains(it)),
        "{context}"
    );

    let parts = team.parts("validatingadmissionpolicies");
    assert_eq!(
        parts,
        team.parts("validatingadmissionpolicybindings"),
        "{context}"
    );
    let has_new_set = parts == ["1-of-2", "2-of-2", "revoked"];
    assert!(
        has_new_set || parts == ["1-of-1", "revoked"],
        "{parts:?} {context}"
    );
    assert_eq!(
        team.send("r.test/web:fix").is_admitted(),
        has_new_set,
        "{context}"
    );
    if case.news == News::Revocation {
        assert!(has_new_set && new.code == Some(0), "{context}");
        team.send(&web(1)).refused(digest(1).as_str());
    }
    true
}

/// The held apply, and the other if it was reached.
fn interleave(team: &Team<'_>, case: Case) -> (Run, Option<Run>) {
    let (has_arrived, arrival) = mpsc::channel();
    let (may_go, permission) = mpsc::channel::<()>();
    let (count, permission, has_ended) = (
        AtomicUsize::new(0),
        Mutex::new(permission),
        has_arrived.clone(),
    );
    let proxy = Proxy::start(&team.cluster.api, move |request| {
        if is_shared(request) && count.fetch_add(1, Ordering::Relaxed) == case.request {
            has_arrived.send(true).unwrap();
            let _ = permission.lock().unwrap().recv();
        }
    });
    team.project.write("proxied", proxy.kubeconfig());

    thread::scope(|scope| {
        let held = scope.spawn(move || {
            let run = team.apply_with(&team.project.path("proxied"), case.folders[0]);
            has_ended.send(false).unwrap();
            run
        });
        let mut other = None;
        if arrival.recv().unwrap() {
            other = Some(team.apply(case.folders[1]));
        }
        drop(may_go);
        (held.join().unwrap(), other)
    })
}

/// Whether it reads or writes what the other apply does. A marker is one run's own.
fn is_shared(request: &Request) -> bool {
    let path = request.path.split('?').next().unwrap();
    match request.method.as_str() {
        "GET" => [
            "/validatingadmissionpolicies",
            "/validatingadmissionpolicybindings",
            "/pods",
        ]
        .iter()
        .any(|end| path.ends_with(end)),
        _ => path.contains("/preclear-case-"),
    }
}

fn watch(team: &Team<'_>, case: Case, is_over: &AtomicBool) {
    let in_each_shard = ["0", "f"].map(|digit| format!("r.test/other@sha256:{}", digit.repeat(64)));
    let mut was_refused = false;
    while !is_over.load(Ordering::Relaxed) {
        for image in &in_each_shard {
            assert!(!team.send(image).is_admitted(), "{case:?} admitted {image}");
        }
        assert!(
            team.send(&web(2)).is_admitted(),
            "{case:?} refused an approved image"
        );
        let is_refused = !team.send(&web(1)).is_admitted();
        assert!(
            is_refused || !was_refused,
            "{case:?} admitted the revoked image again"
        );
        was_refused = is_refused;
        thread::sleep(Duration::from_millis(200));
    }
}
