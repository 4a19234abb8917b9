//! Checks on names, tags and digests. Each verdict is Kyverno's, unless a note speaks of the very
//! thing that is unusual about the Pod.

use std::fs;

use preclear_testkit::tools::{Set, shared_data, tool};
use serde_json::{Value, json};

use super::{Refusals, containers, pod, refused_by_kyverno, sample, stream, variants};
use crate::import::DIGEST;
use crate::project::Project;

/// What a note must speak of, to account for a different verdict on a Pod.
type Excuses = Vec<&'static str>;

const SPELLING: &str = "every spelling";
const LATEST: &str = "one with `latest`";
const NAMES: [(&str, &[&str]); 16] = [
    ("r.test/acme/web", &[]),
    ("r.test/acme/debug-tools", &[]),
    ("r.test/other/web", &[]),
    ("r.test.evil.test/acme/web", &[]),
    ("quay.test/acme/db", &[]),
    ("eu.corp.test/kyverno", &[]),
    ("eu.foo.io/a/myknownimage", &[]),
    ("bar.io/web", &[]),
    ("k8s.gcr.io/pause", &[]),
    ("r.test:5000/acme/web", &["port"]),
    ("nginx", &[SPELLING]),
    ("acme/web", &[SPELLING]),
    ("docker.io/library/nginx", &[SPELLING]),
    ("R.test/acme/web", &[SPELLING]),
    ("BAR.io:443/web", &[SPELLING, "port"]),
    ("k8s.gcr.io:443/pause", &[SPELLING, "port"]),
];
const ENDINGS: [(&str, &[&str]); 9] = [
    (":v1.2", &[]),
    (":dev", &[]),
    (":v2-rc1", &[]),
    (":debug", &[]),
    (":1.25", &["it was a number"]),
    (":latest", &[LATEST]),
    ("", &[LATEST]),
    (
        "@D",
        &["a digest with no tag", "listed digest", "now revoked"],
    ),
    (
        ":latest@D",
        &["when a digest follows", "listed digest", "now revoked"],
    ),
];

fn pods() -> Vec<(Value, Excuses)> {
    let mut specs = Vec::new();
    let mut add = |namespace, spec: Value, excuses: Excuses| {
        specs.push((pod(&format!("p{}", specs.len()), namespace, spec), excuses));
    };
    // The first name has every ending, and each other has a plain tag and two more, in turn.
    let mut others = ENDINGS.iter().skip(1).cycle();
    for (index, (name, of_name)) in NAMES.into_iter().enumerate() {
        let count = if index == 0 { ENDINGS.len() - 1 } else { 2 };
        for (ending, of_ending) in ENDINGS.iter().take(1).chain(others.by_ref().take(count)) {
            let image = name.to_owned() + &ending.replace('D', DIGEST);
            add(
                "shop",
                json!({"containers": containers("c", &[&image])}),
                [of_name, of_ending].concat(),
            );
        }
    }
    let ours = "r.test/acme/web:v1.2";
    let theirs = "quay.test/acme/db:dev";
    for namespace in ["pay", "dev-1"] {
        for image in [ours, theirs, "bar.io/web:v1.2"] {
            add(
                namespace,
                json!({"containers": containers("c", &[image])}),
                Vec::new(),
            );
        }
    }
    add(
        "shop",
        json!({"containers": containers("c", &["nginx:1.25"])}),
        vec![SPELLING, "it was a number"],
    );
    for list in ["initContainers", "ephemeralContainers"] {
        let spec = json!({"containers": containers("c", &[ours]), list: containers("i", &["k8s.gcr.io/pause:dev"])});
        add("shop", spec, vec!["init containers"]);
    }
    let pinned = format!("bar.io/web:v1.2@{DIGEST}");
    for images in [[ours, &pinned], [theirs, "bar.io/web:v1.2"]] {
        let excuses = vec![
            "on its own",
            "others in their Pod",
            "when a digest follows",
            "now revoked",
        ];
        add(
            "shop",
            json!({"containers": containers("c", &images)}),
            excuses,
        );
    }
    specs
}

/// Imports each policy from a file of its own, so that its notes can be told from the others'.
fn import(project: &Project, policies: &[(Value, Vec<Value>)]) -> Vec<Value> {
    for (policy, exceptions) in policies {
        let name = policy["metadata"]["name"].as_str().unwrap();
        project.write(&format!("old/{name}.yaml"), stream([policy]));
        if !exceptions.is_empty() {
            project.write(&format!("exceptions/{name}.yaml"), stream(exceptions));
        }
    }
    let report = project
        .run("import old exceptions --format json")
        .exits(0)
        .json();
    // What only audits refuses nothing, but its messages could not be told from refusals.
    let enforced = report["policy"]
        .as_str()
        .unwrap()
        .split("---\n")
        .filter(|policy| !policy.contains("mode: audit"));
    project.write("preclear.yaml", enforced.collect::<Vec<_>>().join("---\n"));
    report["notes"].as_array().unwrap().clone()
}

fn refused_by_preclear(project: &Project, policies: &[&str]) -> Refusals {
    let report = project.run("check pods.yaml --format json").exits(1).json();
    let mut refusals = Refusals::new();
    for result in report["results"].as_array().unwrap() {
        for message in result["messages"].as_array().into_iter().flatten() {
            // A refusal names its rule or quotes its reason, and either starts with the source's name.
            let message = message.as_str().unwrap();
            let named = message
                .split_once("rule \"")
                .or(message.split_once("Imported from "));
            let is_named = |name: &&&str| named.is_some_and(|(_, rest)| rest.starts_with(**name));
            let policy = policies
                .iter()
                .filter(is_named)
                .max_by_key(|name| name.len());
            let policy = policy.unwrap_or_else(|| panic!("no policy is named in {message}"));
            refusals.insert((policy.to_string(), result["name"].as_str().unwrap().into()));
        }
    }
    refusals
}

#[test]
fn each_verdict_is_kyverno_s_or_a_note_gives_the_reason() {
    let Some(kyverno) = tool(Set::Current, "kyverno") else {
        return;
    };
    let Some(folder) = shared_data("kyverno-validate") else {
        return;
    };
    let samples = fs::read_dir(folder)
        .unwrap()
        .map(|file| sample(&file.unwrap().path()));
    let mut policies: Vec<_> = samples
        .filter(|policy| !policy.to_string().contains("imageRegistry"))
        .map(|policy| (policy, Vec::new()))
        .collect();
    let sample_count = policies.len();
    assert_eq!(sample_count, 7);
    policies.extend(variants::all());
    let names: Vec<_> = policies
        .iter()
        .map(|(policy, _)| policy["metadata"]["name"].as_str().unwrap())
        .collect();

    let project = Project::new();
    let pods = pods();
    project.write("pods.yaml", stream(pods.iter().map(|(pod, _)| pod)));
    let notes = import(&project, &policies);
    let theirs = refused_by_kyverno(
        &kyverno,
        &project,
        &["--exception", "exceptions/excepted.yaml"],
    );
    let ours = refused_by_preclear(&project, &names);

    let mut unexplained = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let refused = theirs.iter().filter(|(policy, _)| policy == name).count();
        assert!(
            0 < refused && refused < pods.len(),
            "{name} refuses {refused} Pods, which shows nothing"
        );
        for (pod, excuses) in &pods {
            let pair = (
                name.to_string(),
                pod["metadata"]["name"].as_str().unwrap().to_owned(),
            );
            let kind = match (theirs.contains(&pair), ours.contains(&pair)) {
                (true, false) => "looser",
                (false, true) => "stricter",
                _ => continue,
            };
            let explains = |note: &Value| {
                let message = note["message"].as_str().unwrap();
                note["kind"] == kind
                    && note["file"]
                        .as_str()
                        .unwrap()
                        .ends_with(&format!("/{name}.yaml"))
                    && excuses.iter().any(|excuse| message.contains(excuse))
            };
            // For the samples, `nginx` and `latest` are ordinary too.
            let spec = pod["spec"].to_string();
            let is_ordinary = index < sample_count
                && !spec.contains(":443")
                && !spec.contains(":5000")
                && !spec.contains("latest@")
                && !excuses.contains(&"init containers");
            if is_ordinary || !notes.iter().any(explains) {
                unexplained.push(format!(
                    "{name} is {kind} in {} for {spec}",
                    pod["metadata"]["namespace"]
                ));
            }
        }
    }
    assert!(unexplained.is_empty(), "{}", unexplained.join("\n"));
}
