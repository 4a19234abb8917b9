//! `cluster`: what runs, with a stand-in for kubectl that prints what a test has written.

use preclear_model::approval::Approvals;
use preclear_model::image::Digest;
use preclear_testkit::api::pod;
use preclear_testkit::evidence::{Evidence, Format};
use preclear_testkit::records;
use serde_json::{Value, json};

use super::{SIGNED, SIGNED_TAGS, repo_with};
use crate::common::repo::Repo;

impl Repo {
    /// Each is a namespace and an image. The first have a Pod, and the others only an Event.
    fn cluster_has(&self, running: &[(&str, &str)], refused: &[(&str, &str)]) {
        let list = |items: Vec<Value>| {
            json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
        };
        let mut pods =
            vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}})];
        for (position, (namespace, image)) in running.iter().enumerate() {
            let pod = pods.push_mut(pod(namespace, &[image]));
            pod["metadata"]["name"] = format!("pod-{position}").into();
            pod["metadata"]["uid"] = format!("uid-{position}").into();
        }
        let events = refused.iter().map(|(namespace, image)| {
            let message = format!("Error creating: ValidatingAdmissionPolicy 'preclear-test.1-of-1' denied request: container \"app\": {image} is not approved.");
            json!({"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e", "namespace": namespace}, "message": message})
        });
        self.write("bin/pods.json", list(pods))
            .write("bin/events.json", list(events.collect()));
        self.write_program(
            "bin/kubectl",
            "#!/bin/sh\ncase $2 in events) cat bin/events.json ;; *) cat bin/pods.json ;; esac\n",
        );
    }

    fn asked_about(&self, repository: &str) -> bool {
        self.registry
            .take_requests()
            .iter()
            .any(|request| request.url().path().contains(repository))
    }
}

#[test]
fn what_runs_or_was_refused_is_approved_if_it_is_signed_and_listed_if_it_is_not() {
    let repo = repo_with(SIGNED_TAGS, "{cluster: {namespaces: ['preview-*']}}");
    for name in ["running", "refused", "elsewhere"] {
        repo.publish(name, "signed");
        repo.registry.push_image(name, "unsigned");
    }
    repo.cluster_has(
        &[
            ("preview-1", "r.test/running:signed"),
            ("preview-1", "r.test/running:unsigned"),
            ("shop", "r.test/elsewhere:signed"),
        ],
        &[
            ("preview-2", "r.test/refused:signed"),
            ("preview-2", "r.test/refused:unsigned"),
        ],
    );
    let cycle = repo
        .sync_live()
        .exits(0)
        .says("2 images of the cluster would be refused")
        .says("r.test/refused:unsigned: rule \"ours\": it is unsigned");
    assert!(!repo.asked_about("elsewhere"));
    for name in ["running", "refused"] {
        repo.check(&format!("r.test/{name}:signed")).exits(0);
        repo.check(&format!("r.test/{name}:unsigned"))
            .exits(1)
            .says("is not approved");
    }
    repo.run("sync --check").exits(0);

    let exceptions: Vec<_> = cycle
        .stderr
        .lines()
        .filter_map(|line| line.trim().strip_prefix("- "))
        .collect();
    assert_eq!(exceptions.len(), 2);
    for exception in &exceptions {
        assert_eq!(
            exception.contains("can be forged"),
            exception.contains("r.test/refused")
        );
    }
    repo.edit(
        "preclear.yaml",
        "  rules:",
        &format!("  exceptions: [{}]\n  rules:", exceptions.join(", ")),
    );
    repo.sync_live().exits(0).never_says("would be refused");
}

#[test]
fn an_image_that_needs_no_signature_is_approved_only_if_approve_names_it() {
    let rules = "{name: ours, images: ['r.test/**'], admit: approved-tag}";
    let repo = repo_with(rules, "{cluster: {approve: ['r.test/flux/*']}}");
    repo.registry.push_image("flux/source", "v1");
    repo.registry.push_image("miner", "v1");
    repo.cluster_has(
        &[
            ("flux-system", "r.test/flux/source:v1"),
            ("shop", "r.test/miner:v1"),
        ],
        &[],
    );
    repo.sync_live()
        .exits(0)
        .says("r.test/miner:v1: its rules ask for no signature");
    assert!(!repo.asked_about("miner"));
    repo.check("r.test/flux/source:v1").exits(0);
    repo.check("r.test/miner:v1")
        .exits(1)
        .says("is not approved");
}

#[test]
fn no_host_is_contacted_that_no_rule_spells_out() {
    let other = preclear_testkit::registry::Registry::start();
    let rules = format!("{SIGNED}, {{name: any, images: ['**/signed'], signedBy: [release]}}");
    let repo = repo_with(&rules, "{cluster: {}}");
    let digest = other.push_signed("signed", "v1", &repo.release, Format::Bundle);
    let [matched, unmatched] =
        ["signed", "other"].map(|name| format!("{}/{name}@{digest}", other.host()));
    repo.cluster_has(
        &[("shop", &matched)],
        &[("shop", &unmatched), ("shop", "$(id)`id`")],
    );
    let cycle = repo
        .sync_live()
        .exits(0)
        .says("no rule spells out the host")
        .says("matches no rule");
    assert_eq!(other.take_requests().len(), 0);

    let rule = cycle
        .stderr
        .lines()
        .find_map(|line| {
            line.trim()
                .strip_prefix("- ")
                .filter(|it| it.contains("admit"))
        })
        .unwrap();
    repo.edit(
        "preclear.yaml",
        "['**/signed']",
        &format!("['{}/signed']", other.host()),
    );
    repo.edit("preclear.yaml", "rules: [", &format!("rules: [{rule}, "));
    repo.sync_live().exits(0).never_says("matches no rule");
    repo.check(&matched).exits(0);
}

#[test]
fn a_pod_cannot_bind_a_tag_to_another_image() {
    let repo = repo_with(SIGNED_TAGS, "{cluster: {}}");
    let signed = repo.publish("web", "v1");
    repo.registry.push_image("web", "evil");
    repo.cluster_has(&[("shop", &format!("r.test/web:evil@{signed}"))], &[]);
    repo.sync_live().exits(0);
    repo.check(&format!("r.test/web@{signed}")).exits(0);
    repo.check("r.test/web:evil")
        .exits(1)
        .says("is not approved");
    assert!(!repo.read("out/pins.txt").contains("evil"));
}

#[test]
fn what_runs_keeps_its_approval_and_a_cluster_that_does_not_answer_forgets_nothing() {
    let repo = repo_with(SIGNED, "{cluster: {}}");
    let stuck = repo.release("web", "web", "v1");
    let replaced = repo.release("web", "web", "v2");
    repo.cluster_has(&[("shop", &stuck)], &[]);
    repo.sync_live().exits(0);
    repo.registry.take_requests();
    repo.sync_live().exits(0).says("Everything is up to date");
    assert_eq!(repo.registry.take_requests().len(), 0);

    for missing in ["bin/events.json", "bin/pods.json"] {
        repo.remove(missing);
        let before = repo.files();
        repo.sync_live().exits(3).says("cannot use the cluster");
        assert_eq!(repo.files(), before);
    }
    for tag in ["v3", "v4", "v5"] {
        repo.release("web", "web", tag);
    }
    repo.check(&stuck).exits(0);
    repo.check(&replaced).exits(1).says("is not approved");
}

#[test]
fn a_flood_in_one_namespace_holds_up_no_other() {
    let repo = repo_with(SIGNED_TAGS, "{cluster: {}}");
    repo.publish("web", "v1");
    let flood: Vec<_> = (0..130)
        .map(|number| format!("r.test/flood:{number}"))
        .collect();
    let mut refused: Vec<_> = flood
        .iter()
        .map(|image| ("noisy", image.as_str()))
        .collect();
    refused.push(("shop", "r.test/web:v1"));
    repo.cluster_has(&[], &refused);
    repo.sync_live()
        .exits(0)
        .says("one run looks up 100 new images of a namespace");
    let requests = repo.registry.take_requests();
    assert_eq!(
        requests
            .iter()
            .filter(|it| it.url().path().contains("flood"))
            .count(),
        100
    );
    repo.check("r.test/web:v1").exits(0);
}

#[test]
fn a_running_image_whose_evidence_has_since_failed_comes_with_the_command_to_revoke_it() {
    let rule = "{name: scanned, images: [r.test/web], signedBy: [release], attestations: [{type: 'https://r.test/scan', maxAge: 7d, timeFrom: predicate.time, where: predicate.clean}]}";
    let repo = repo_with(&format!("{SIGNED}, {rule}"), "{cluster: {}}");
    let digest = repo.publish("web", "v1");
    let scan = |clean: bool, hours_ago: i64| {
        let time = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(hours_ago);
        let evidence = Evidence::attestation(
            &repo.release,
            &digest,
            "https://r.test/scan",
            json!({"clean": clean, "time": time}),
        );
        repo.registry
            .attach("web", &digest, &evidence, Format::Bundle);
    };
    scan(true, 2);
    repo.cluster_has(&[("shop", &format!("r.test/web@{digest}"))], &[]);
    repo.sync_live().exits(0).says("approved r.test/web");
    repo.sync_live().exits(0).never_says("preclear revoke");
    scan(false, 1);
    repo.sync_live()
        .exits(0)
        .says(&format!("preclear revoke r.test/web@{digest}"));
}

#[test]
fn a_digest_that_runs_under_a_mirror_s_name_is_approved_as_its_original() {
    let repo = repo_with(SIGNED, "{cluster: {}}");
    repo.edit(
        "preclear.yaml",
        "  rules:",
        "  mirrors: {r.test: [cache.test/r]}\n  rules:",
    );
    let digests = [
        repo.publish("web", "v1"),
        repo.registry.push_image("web", "v2"),
    ];
    let [signed, unsigned] = digests.map(|digest| format!("cache.test/r/web@{digest}"));
    repo.cluster_has(&[("shop", &signed), ("shop", &unsigned)], &[]);
    repo.sync_live().exits(0).says("it is unsigned");
    repo.check(&signed).exits(0);
    repo.check(&unsigned).exits(1).says("matches no rule");
}

#[test]
fn the_last_room_in_the_policy_is_left_for_the_sources_in_git() {
    let repo = repo_with(SIGNED, "{cluster: {}}");
    let policy = records::read_policy(&repo.path("preclear.yaml"));
    let filler =
        |number: usize| format!("r.test/{number:0>240}@{}", Digest::of(number.to_string()));
    let mut sizes = (3_000..)
        .step_by(500)
        .map(|size| records::entries(&policy, (0..size).map(filler)));
    let nearly_full = sizes.find(|entries| {
        let approvals = Approvals::new(&policy, entries);
        preclear_compiler::compile(&policy, &approvals, &Default::default())
            .unwrap()
            .1
            .is_some()
    });
    records::write(
        &repo.path("approvals"),
        &nearly_full.unwrap(),
        "gate",
        &repo.gate,
    );

    let preview = repo.publish("preview", "v1");
    repo.cluster_has(&[("shop", &format!("r.test/preview@{preview}"))], &[]);
    repo.sync_live()
        .exits(0)
        .says("nothing more is approved for the cluster")
        .says("approved r.test/app:v1");
    assert!(
        repo.path("approvals/r.test/app").exists()
            && !repo.path("approvals/r.test/preview").exists()
    );
}
