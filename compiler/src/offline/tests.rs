//! Which path an image takes through the generated CEL. No verdict shows that, only its cost.

use jiff::Timestamp;
use preclear_model::Source;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::{Labels, Verdict};
use preclear_model::workload::{POD, Place};

use super::*;
use crate::shard::Shard;

fn cluster(spec: &str, approved: &[String]) -> Cluster {
    let text = format!(
        "{{apiVersion: preclear.dev/v1, kind: ImagePolicy, metadata: {{name: p}}, \
         spec: {{signers: {{gate: {{key: k}}}}, approvers: [gate], {spec}}}}}"
    );
    let source = Source::new("policy", text);
    let policy = Policy::parse(&source, &|_| Ok(String::new())).unwrap();
    let approved: Vec<Reference> = approved.iter().map(|it| it.parse().unwrap()).collect();
    Cluster::new(
        [(&policy, &Approvals::assuming(&policy, &approved))],
        &Options::default(),
    )
    .unwrap()
}

fn pod(image: &str) -> Request<'static> {
    let object = workload(POD, &Labels::new(), [(Place::Container("c".into()), image)]);
    Request {
        namespace: "n",
        namespace_labels: None,
        object,
        old_object: None,
        now: Timestamp::UNIX_EPOCH,
    }
}

#[derive(Debug, PartialEq)]
enum Path {
    /// A match condition spares it the policy.
    Skipped,
    Shortcut,
    FullJudgement,
}

fn gates(cluster: &Cluster) -> impl Iterator<Item = &Installed> {
    cluster
        .sets
        .iter()
        .flatten()
        .filter(|it| it.admission.part != Part::Revoked)
}

/// The path that an image takes through each gate.
fn paths(cluster: &Cluster, image: &str) -> Vec<Path> {
    let is_pending = Program::parse("size(variables.pending) != 0").unwrap();
    let each = gates(cluster).map(|policy| match policy.scope(&pod(image)).unwrap() {
        None => Path::Skipped,
        Some(scope) if scope.evaluate(&is_pending).unwrap() == true => Path::FullJudgement,
        Some(_) => Path::Shortcut,
    });
    each.collect()
}

/// For each object that runs at all, whether the image gets the full judgement.
fn doubts(cluster: &Cluster, image: &str) -> Vec<bool> {
    let running = paths(cluster, image)
        .into_iter()
        .filter(|path| *path != Path::Skipped);
    running.map(|path| path == Path::FullJudgement).collect()
}

fn at(name: &str, number: usize) -> String {
    format!("{name}@{}", Digest::of(number.to_string()))
}

#[test]
fn both_paths_find_every_repository_of_a_split_table_though_each_name_starts_another() {
    let mut names = vec!["r.test/a".to_owned()];
    for length in 0..3 {
        let shorter = names.split_off(names.len() - 6_usize.pow(length));
        let longer = shorter
            .iter()
            .flat_map(|it| ["-a", ".a", "/a", "0", "_a", "a"].map(|end| format!("{it}{end}")));
        let longer: Vec<_> = longer.into_iter().collect();
        names.extend(shorter.into_iter().chain(longer));
    }
    let approved = names
        .iter()
        .flat_map(|name| (0..40).map(move |number| at(&format!("{name}:n{number}"), number)));
    let cluster = cluster(
        "rules: [{name: r, images: ['**']}]",
        &approved.into_iter().collect::<Vec<_>>(),
    );
    for name in &names {
        for (written, is_doubted) in [
            (name.clone(), false),
            (format!("{name}:v1"), false),
            (name.replacen('r', "R", 1), true),
        ] {
            assert_eq!(
                doubts(&cluster, &at(&written, 7)),
                [is_doubted],
                "{written}"
            );
            assert_eq!(
                cluster.admit(pod(&at(&written, 7))).verdict(),
                Verdict::Admit,
                "{written}"
            );
        }
        assert!(
            cluster.admit(pod(&at(name, 40))).objections[0]
                .message
                .contains("is not approved")
        );
    }
}

#[test]
fn the_shortcut_takes_the_tags_that_are_allowed_and_a_digest_alone() {
    for repository in ["r.test/a", "r.test:5000/a"] {
        for tags in [
            "deny: [dev]",
            "deny: ['d?v', '5*a']",
            "allow: ['v*', '5*']",
            "allow: [v1]",
        ] {
            let rules = format!("rules: [{{name: r, images: ['**'], tags: {{{tags}}}}}]");
            let cluster = cluster(
                &rules,
                &[at(&format!("{repository}:v1"), 1), at(repository, 2)],
            );
            let doubts = |tag: &str| doubts(&cluster, &at(&format!("{repository}{tag}"), 1));
            assert_eq!(doubts(":dev"), [true], "{repository} {tags}");
            assert_eq!(
                paths(&cluster, &at(&format!("{repository}:v1"), 2)),
                [Path::Shortcut]
            );
            // A port and a path can look like a tag that is denied, which costs only time.
            let looks_denied = repository.contains(':') && tags.contains("5*a");
            assert_eq!(doubts(""), [looks_denied], "{repository} {tags}");
        }
    }
}

#[test]
fn a_tag_one_character_too_long_is_malformed_beside_an_approved_digest() {
    let cluster = cluster("rules: [{name: r, images: ['**']}]", &[at("r.t/a", 1)]);
    let send = |length| cluster.admit(pod(&at(&format!("r.t/a:{}", "t".repeat(length)), 1)));
    assert_eq!(send(128).verdict(), Verdict::Admit);
    assert!(send(129).objections[0].message.contains("is malformed"));
}

#[test]
fn of_many_shards_exactly_one_runs_for_any_image() {
    let approved: Vec<_> = (0..100).map(|number| at("r.test/a", number)).collect();
    let cluster = cluster("shards: 5, rules: [{name: r, images: ['**']}]", &approved);
    approved
        .iter()
        .for_each(|image| assert_eq!(doubts(&cluster, &image.replace('@', ":v1@")), [false]));
    for image in [
        "",
        "a",
        ":",
        "a:5",
        "a:z",
        "a:é",
        "a:1\n",
        "a:5000/b",
        "a@b:c:d",
        &at("r.test/a", 100),
    ] {
        assert_eq!(doubts(&cluster, image), [true], "{image:?}");
    }
}

#[test]
fn an_image_stays_in_its_shard_from_one_release_to_the_next() {
    let cluster = cluster("shards: 4, rules: [{name: r, images: ['**']}]", &[]);
    let hex = |start: &str| format!("r.test/a:v1@sha256:{start:0<64}");
    for (image, shard) in [
        ("nginx".into(), 1),
        (hex("3ff"), 1),
        (hex("400"), 2),
        ("r.test:5000/a".into(), 2),
        (hex("bff"), 3),
        (hex("c00"), 4),
        ("nginx:latest".into(), 4),
    ] {
        let runs = |it: &Installed| it.scope(&pod(&image)).unwrap().is_some();
        assert_eq!(gates(&cluster).position(runs), Some(shard - 1), "{image}");
        assert_eq!(Shard::number_judging(&image, 4) as usize, shard);
    }
}

#[test]
fn a_current_image_skips_the_policy_in_each_spelling_that_is_listed() {
    let approved = [
        at("redis:7", 1),
        at("acme/web:v1", 2),
        at("docker.io/a.b/c:v1", 3),
        at("r.test/a", 4),
    ];
    let cluster = cluster("rules: [{name: r, images: ['**']}]", &approved);
    for image in approved.iter().chain([&at("docker.io/library/redis:7", 1)]) {
        assert_eq!(paths(&cluster, image), [Path::Skipped], "{image}");
    }
    // Another registry, another digest, and no digest.
    for image in [at("a.b/c:v1", 3), at("redis:7", 2), "redis:7".into()] {
        assert_eq!(paths(&cluster, &image), [Path::FullJudgement], "{image}");
    }
}

#[test]
fn the_list_passes_no_forbidden_tag_and_nothing_outside_only_in() {
    let rules = "rules: [{name: all, images: ['**'], tags: {deny: [latest]}}, \
                 {name: here, images: [r.test/here], onlyIn: ['n*']}, \
                 {name: there, images: [r.test/there], onlyIn: [other]}]";
    let approved = [
        at("r.test/a:latest", 1),
        at("r.test/here:v1", 2),
        at("r.test/there:v1", 3),
    ];
    let cluster = cluster(rules, &approved);
    let verdicts = approved
        .each_ref()
        .map(|image| cluster.admit(pod(image)).verdict());
    assert_eq!(verdicts, [Verdict::Deny, Verdict::Admit, Verdict::Deny]);
    assert_eq!(paths(&cluster, &approved[1]), [Path::Skipped]);
}

#[test]
fn a_part_of_an_approved_digest_or_two_of_them_are_not_approved() {
    let approved = [at("r.test/a", 1), at("r.test/a", 2)];
    let cluster = cluster("rules: [{name: r, images: ['**']}]", &approved);
    let mut hexes = approved.each_ref().map(|image| &image[image.len() - 64..]);
    hexes.sort_unstable();
    let [first, second] = hexes;
    let across = format!("{}\n{}", &first[32..], &second[..31]);
    for hex in [
        "",
        &first[..63],
        &first[1..],
        &format!("{first}\n{second}"),
        &across,
    ] {
        let response = cluster.admit(pod(&format!("r.test/a@sha256:{hex}")));
        assert!(
            response.objections[0].message.contains("is malformed"),
            "{hex:?}"
        );
    }
}
