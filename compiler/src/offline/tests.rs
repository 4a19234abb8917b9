//! Which path an image takes through the generated CEL. No verdict shows that, only its cost.

use jiff::Timestamp;
use preclear_model::Source;
use preclear_model::image::{Digest, Reference};
use preclear_model::policy::Labels;
use preclear_model::workload::POD;

use super::*;

fn cluster(spec: &str, approved: &[String]) -> Cluster {
    let text = format!(
        "{{apiVersion: preclear.dev/v1, kind: ImagePolicy, metadata: {{name: p}}, \
         spec: {{signers: {{gate: {{key: k}}}}, approvers: [gate], {spec}}}}}"
    );
    let source = Source::new("policy", text);
    let policy = Policy::parse(&source, &|_| Ok(String::new())).unwrap();
    let approved: Vec<Reference> = approved.iter().map(|it| it.parse().unwrap()).collect();
    Cluster::new([(&policy, &Approvals::assuming(&policy, &approved))], &Options::default())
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

/// For each object that runs at all, whether the image gets the full judgement.
fn doubts(cluster: &Cluster, image: &str) -> Vec<bool> {
    let programs = ["!variables.plainlyApproved", "size(variables.pending) != 0"];
    let programs = programs.map(|cel| Program::parse(cel).unwrap());
    let scopes = cluster.policies.iter().filter_map(|it| it.scope(&pod(image)).unwrap());
    let each = scopes.map(|scope| {
        let [doubted, pending] = programs.each_ref().map(|it| scope.evaluate(it).unwrap());
        assert_eq!(doubted, pending, "{image}");
        doubted == true
    });
    each.collect()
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
        let longer = Vec::from_iter(longer);
        names.extend(shorter.into_iter().chain(longer));
    }
    let approved = names.iter().flat_map(|name| (0..40).map(|number| at(name, number)));
    let cluster = cluster("rules: [{name: r, images: ['**']}]", &Vec::from_iter(approved));
    for name in &names {
        for (written, is_doubted) in [
            (name.clone(), false),
            (format!("{name}:v1"), false),
            (name.replacen('r', "R", 1), true),
        ] {
            assert_eq!(doubts(&cluster, &at(&written, 7)), [is_doubted], "{written}");
            assert_eq!(cluster.admit(pod(&at(&written, 7))).verdict(), Verdict::Admit, "{written}");
        }
        assert!(
            cluster.admit(pod(&at(name, 40))).objections[0].message.contains("is not approved")
        );
    }
}

#[test]
fn the_shortcut_takes_the_tags_that_are_allowed_and_a_digest_alone() {
    for repository in ["r.test/a", "r.test:5000/a"] {
        for tags in ["deny: [dev]", "deny: ['d?v', '5*a']", "allow: ['v*', '5*']", "allow: [v1]"] {
            let rules = format!("rules: [{{name: r, images: ['**'], tags: {{{tags}}}}}]");
            let cluster = cluster(&rules, &[at(repository, 1)]);
            let doubts = |tag: &str| doubts(&cluster, &at(&format!("{repository}{tag}"), 1));
            assert_eq!([doubts(":v1"), doubts(":dev")], [[false], [true]], "{repository} {tags}");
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
    let approved = Vec::from_iter((0..100).map(|number| at("r.test/a", number)));
    let cluster = cluster("shards: 5, rules: [{name: r, images: ['**']}]", &approved);
    approved.iter().for_each(|image| assert_eq!(doubts(&cluster, image), [false]));
    for image in
        ["", "a", ":", "a:5", "a:z", "a:é", "a:1\n", "a:5000/b", "a@b:c:d", &at("r.test/a", 100)]
    {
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
        assert_eq!(cluster.policies.iter().position(runs), Some(shard - 1), "{image}");
    }
}
