//! Three judges of random requests: the policy's meaning, `check`, and the real API server.
//!
//! PRECLEAR_REQUESTS sets how many requests the two versions get together, and PRECLEAR_SEED the
//! first round's seed.

mod generate;
mod meaning;

use std::collections::BTreeMap;

use fastrand::Rng;
use jiff::Timestamp;
use preclear_compiler::offline::{self, Request};
use preclear_compiler::{Apply, Options, Version};
use preclear_model::approval::Approvals;
use preclear_model::policy::{Labels, Policy, Verdict};
use preclear_testkit::api::{Answer, pod_spec, workload};
use preclear_testkit::cluster::Cluster;
use preclear_testkit::process::eventually;
use preclear_testkit::records;
use preclear_testkit::tools::Set;
use serde_json::{Value, json};

use self::generate::Dice;
use self::meaning::Write;
use crate::approved::{Approved, OURS, at};
use crate::project::MUTATE;

const SITES: usize = 20;
const REQUESTS_A_SITE: usize = 30;

#[test]
fn the_judges_agree_on_kubernetes_1_30() {
    let Some(cluster) = agree(Set::Oldest) else {
        return;
    };
    // The controls: with the compiler's output broken on its way to the server, they must not.
    let breaks = [
        (".lowerAscii()", ""),
        ("t < e.until", "true"),
        ("o.name == c.name", "true"),
    ];
    for (seed, (good, broken)) in (1_000_000..).zip(breaks) {
        let tally = round(&cluster, seed, Features::default(), |yaml| {
            yaml.replace(good, broken)
        });
        assert!(
            !tally.disagreements.is_empty(),
            "nobody noticed that {good} was broken"
        );
    }
    let tally = round(
        &cluster,
        1_000_003,
        Features::default(),
        list_forbidden_tags,
    );
    assert!(
        !tally.disagreements.is_empty(),
        "nobody noticed forbidden tags in the list"
    );
    let features = Features {
        mirrors: true,
        ..Features::default()
    };
    let tally = round(&cluster, 1_000_004, features, |yaml| {
        yaml.replace(".startsWith(x.mirror)", ".startsWith('no ' + x.mirror)")
    });
    assert!(
        !tally.disagreements.is_empty(),
        "nobody noticed that no mirror matches"
    );
}

/// Adds every tag to each image that the match condition lists with its digest alone. It is listed
/// so when the rules forbid the tags that it has.
fn list_forbidden_tags(yaml: &str) -> String {
    let lines = yaml.lines().flat_map(|line| {
        let is_untagged = line.split_once("@sha256:").is_some_and(|(name, rest)| {
            name.trim_start().starts_with('\'')
                && matches!(rest.get(64..66), Some("'," | "':"))
                && !rest.contains('[')
                && !name.rsplit('/').next().unwrap().contains(':')
        });
        let tags = if is_untagged {
            &generate::TAGS[3..]
        } else {
            &[]
        };
        let tagged = tags.iter().map(|tag| line.replace('@', &format!("{tag}@")));
        tagged.chain([line.to_owned()])
    });
    lines.into_iter().collect::<Vec<_>>().join("\n")
}

#[test]
fn the_judges_agree_on_kubernetes_1_34() {
    agree(Set::Current);
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn agree(set: Set) -> Option<Cluster> {
    let cluster = Cluster::start(set)?;
    let rounds = setting("PRECLEAR_REQUESTS", 2_400).div_ceil((2 * SITES * REQUESTS_A_SITE) as u64);
    for n in 0..rounds {
        let seed = setting("PRECLEAR_SEED", 0) + 2 * n + u64::from(set == Set::Current);
        let features = Features {
            mutate: set == Set::Current && n % 2 == 1,
            mirrors: true,
            state: true,
        };
        let tally = round(&cluster, seed, features, str::to_owned);
        assert!(
            tally.disagreements.is_empty(),
            "seed {seed}:\n{}",
            tally.disagreements.join("\n\n")
        );
        let common = |verdict| {
            tally
                .verdicts
                .get(&verdict)
                .is_some_and(|count| *count > 50)
        };
        assert!(
            common(Verdict::Admit) && common(Verdict::Deny),
            "{:?}",
            tally.verdicts
        );
    }
    Some(cluster)
}

/// Two namespaces under one or two policies, and the requests to send there.
struct Site {
    labels: Labels,
    policies: Vec<(Policy, Approvals)>,
    /// The object, the stored one if this is an update, and the subresource.
    requests: Vec<(Value, Option<Value>, &'static str)>,
}

#[derive(Default)]
struct Tally {
    verdicts: BTreeMap<Verdict, usize>,
    disagreements: Vec<String>,
}

/// What a round has, beyond validation by rules and exceptions.
#[derive(Clone, Copy, Default)]
struct Features {
    mutate: bool,
    mirrors: bool,
    /// A `pins.txt`. It is not signed, so whatever it says must change no verdict.
    state: bool,
}

fn round(
    cluster: &Cluster,
    seed: u64,
    features: Features,
    tamper: impl Fn(&str) -> String,
) -> Tally {
    let (project, mutate) = (Approved::empty(), features.mutate);
    let mut dice = Dice {
        rng: Rng::with_seed(seed),
        has_mirrors: features.mirrors,
    };
    let sites = (0..SITES).map(|n| {
        site(
            cluster,
            &project,
            &mut dice,
            &format!("s{seed}-{n}"),
            mutate,
        )
    });
    let sites: Vec<_> = sites.collect();
    // Last in name, so that once this one pins, every mutation is loaded.
    let (last, pinned) = (format!("z{seed}"), at("r.test/a:v1", 1));
    cluster.api.namespace(&last, json!({"site": last}));
    project.add_policy(
        &last,
        &format!("{OURS}namespaces: {{selector: {{matchLabels: {{site: {last}}}}}}}"),
        &[&pinned],
    );

    if features.state {
        project.write("out/pins.txt", dice.state());
    }
    let flags = if mutate { MUTATE } else { "" };
    project
        .run(&format!("compile -p . -o out {flags}"))
        .exits(0);
    project.write(
        "out/all",
        tamper(
            &cluster
                .kubectl(project.root(), "kustomize out")
                .exits(0)
                .stdout,
        ),
    );
    cluster
        .kubectl(project.root(), "create -f out/all")
        .exits(0);
    cluster.api.settle();
    let tagged = workload("Deployment", &last, "probe", pod_spec(&["r.test/a:v1"]));
    eventually("the mutations", || {
        (!mutate || cluster.api.dry_run(&tagged).is_admitted()).then_some(())
    });

    let mut tally = Tally::default();
    let mut from_binary = check_creations(&project, &sites, flags).into_iter();
    let options = Options::new(Version::OLDEST_MUTATING, mutate, Apply::default()).unwrap();
    for site in &sites {
        let policies = site
            .policies
            .iter()
            .map(|(policy, approvals)| (policy, approvals));
        let offline = offline::Cluster::new(policies, &options).unwrap();
        for (new, old, subresource) in &site.requests {
            let namespace = new["metadata"]["namespace"].as_str().unwrap();
            let write = Write {
                namespace,
                labels: &site.labels,
                new,
                old: old.as_ref(),
            };
            let (first, approvals) = &site.policies[0];
            let places = if mutate {
                write.mutated(first, approvals)
            } else {
                offline::images(new)
            };
            let meant = site
                .policies
                .iter()
                .map(|(policy, approvals)| write.verdict(policy, approvals, &places));
            let meant = meant.max().unwrap();

            let request = Request {
                namespace,
                namespace_labels: Some(&site.labels),
                object: new.clone(),
                old_object: old.clone(),
                now: Timestamp::now(),
            };
            let quotable = offline.admit_verbatim(request.clone()).objections;
            let response = offline.admit(request);
            let messages: Vec<_> = response
                .objections
                .iter()
                .map(|it| it.message.as_str())
                .collect();
            let answer = match old {
                Some(_) => cluster
                    .api
                    .replace(new, &format!("{subresource}?dryRun=All")),
                None => cluster.api.dry_run(new),
            };
            let (served, said) = read_answer(&answer);
            let printed = old.is_none().then(|| from_binary.next().unwrap());

            let agreed = [response.verdict(), served] == [meant; 2]
                && said.iter().all(|said| {
                    quotable
                        .iter()
                        .any(|ours| said.ends_with(&format!(": {}", ours.message)))
                })
                && offline::images(&response.object) == places
                && (served == Verdict::Deny || offline::images(&answer.body) == places)
                && printed.as_ref().is_none_or(|it| {
                    it["verdict"] == json!(meant) && it["messages"] == json!(messages)
                });
            *tally.verdicts.entry(meant).or_default() += 1;
            if !agreed {
                let policy = project.read(&format!("{}.yaml", first.name));
                let judges = format!(
                    "meant {meant} {places:?}\ncheck {messages:?} {printed:?}\nserver {served} {said:?}"
                );
                tally
                    .disagreements
                    .push(format!("{judges}\nnew {new}\nold {}\n{policy}", json!(old)));
            }
        }
    }
    cluster
        .kubectl(project.root(), "delete --wait=false -f out/all")
        .exits(0);
    tally
}

fn site(cluster: &Cluster, project: &Approved, dice: &mut Dice, name: &str, mutate: bool) -> Site {
    let namespaces = ["a", "b"].map(|side| format!("{name}-{side}"));
    namespaces
        .iter()
        .for_each(|namespace| cluster.api.namespace(namespace, json!({"site": name})));
    let images = dice.approvals();
    // One site a round has more repositories than the list of current images has room for.
    let fillers = if name.ends_with("-0") { 1_000 } else { 0 };
    let fillers: Vec<_> = (0..fillers)
        .map(|n| at(&format!("r.test/filler-{n}:v1"), 5_000 + n))
        .collect();
    // The order of two policies' mutations is the server's to choose.
    let count = if !mutate && dice.rng.usize(..4) == 0 {
        2
    } else {
        1
    };
    let policies = (0..count).map(|n| {
        let mut spec = dice.spec(name, &namespaces);
        if !fillers.is_empty() {
            spec = spec.replace("rules: [", "rules: [{name: full, images: ['r.test/**']}, ");
        }
        let approved = [&images[n..], &fillers].concat();
        let policy = project.add_policy(&format!("{name}-{n}"), &spec, &approved);
        let approvals = Approvals::new(&policy, &records::entries(&policy, &approved));
        (policy, approvals)
    });
    let policies = policies.collect();
    let images = [&images[..], &fillers[..fillers.len().min(20)]].concat();
    let requests = (0..REQUESTS_A_SITE).map(|n| {
        let object = dice.object(
            &namespaces[n % 2],
            &format!("w{n}"),
            &images,
            cluster.set == Set::Current,
        );
        if dice.rng.usize(..5) >= 2 {
            return (object, None, "");
        }
        // Stored before the policy is, so that it may hold anything.
        let old = cluster.api.create(&object).admitted();
        let (new, subresource) = dice.edit(&old, &images);
        (new, Some(old), subresource)
    });
    Site {
        labels: [("site".into(), name.into())].into(),
        policies,
        requests: requests.collect(),
    }
}

/// What the binary's `check` prints for every creation, in order.
fn check_creations(project: &Approved, sites: &[Site], flags: &str) -> Vec<Value> {
    let mut items = Vec::new();
    for site in sites {
        for (object, _, _) in site.requests.iter().filter(|(_, old, _)| old.is_none()) {
            let metadata = json!({"name": object["metadata"]["namespace"], "labels": site.labels});
            items.extend([
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
                object.clone(),
            ]);
        }
    }
    project.write(
        "out/creations",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    );
    let run = project
        .run(&format!("check -p . --format json out/creations {flags}"))
        .exits(1);
    run.json()["results"].as_array().unwrap().clone()
}

/// The server's verdict, and each of our messages that it sent.
fn read_answer(answer: &Answer) -> (Verdict, Vec<&str>) {
    let warnings = answer
        .warnings
        .iter()
        .filter(|it| it.contains("preclear-"))
        .map(String::as_str);
    match (answer.status, warnings.collect::<Vec<_>>()) {
        (403, _) => (Verdict::Deny, vec![answer.message()]),
        (200 | 201, warnings) if warnings.is_empty() => (Verdict::Admit, warnings),
        (200 | 201, warnings) => (Verdict::Warn, warnings),
        _ => panic!("the request is invalid: {answer:?}"),
    }
}
