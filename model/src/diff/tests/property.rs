//! Holds the comparison to what policies mean, on generated edits.

use std::collections::BTreeMap;

use jiff::Timestamp;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{between, loosens, read};
use crate::approval::Approvals;
use crate::diff::Effect;
use crate::image::{Digest, Reference};
use crate::policy::{Coverage, Labels, Policy, Setting, UsedIn, Verdict};

const REPOSITORIES: [&str; 6] = [
    "a.io/x", "a.io/y", "a.io/x/z", "b.io/x", "redis", "redhat/x",
];
const PATTERNS: [&str; 9] = [
    "**",
    "a.io/**",
    "a.io/*",
    "a.io/x",
    "a.io/x/**",
    "b.io/**",
    "**/x",
    "redis",
    "re**",
];

fn some(words: &[&'static str], least: usize) -> impl Strategy<Value = Vec<&'static str>> + use<> {
    subsequence(words.to_vec(), least..=2)
}

fn selector() -> impl Strategy<Value = Value> {
    let each = (
        select(vec!["In", "NotIn", "Exists", "DoesNotExist"]),
        some(&["a", "b"], 1),
    );
    let each = each.prop_map(|(operator, values)| {
        json!({"key": "k", "operator": operator, "values": if operator.ends_with("In") { values } else { vec![] }})
    });
    prop_oneof![2 => Just(json!({})), 1 => each.prop_map(|it| json!({"matchExpressions": [it]}))]
}

fn rule(name: &'static str) -> impl Strategy<Value = Value> {
    let globs = || some(&["latest", "v*", "v1", "v?", "*"], 1);
    let tags = prop_oneof![
        3 => Just(json!({})),
        1 => globs().prop_map(|it| json!({"allow": it})),
        1 => globs().prop_map(|it| json!({"deny": it})),
    ];
    let parts = (
        some(&PATTERNS, 1),
        subsequence(PATTERNS[1..].to_vec(), 0..=1),
        select(vec!["any", "pinned", "approved", "approved-tag", "never"]),
        tags,
        select(vec![vec![], vec![], vec!["n"], vec!["n*"], vec!["m", "n*"]]),
    );
    parts.prop_map(move |(images, exclude, admit, tags, only_in)| {
        let mut rule = json!({"name": name, "images": images, "exclude": exclude, "admit": admit, "tags": tags});
        if !only_in.is_empty() {
            rule["onlyIn"] = json!(only_in);
        }
        rule
    })
}

fn exception() -> impl Strategy<Value = Value> {
    let images = prop_oneof![
        select(PATTERNS.to_vec()).prop_map(String::from),
        select(vec![
            "a.io/x:v1".into(),
            format!("a.io/x@{}", Digest::of("a"))
        ]),
    ];
    let parts = (
        images,
        some(&["n", "m"], 0),
        select(vec!["", "2030-01-01", "2032-01-01"]),
        any::<bool>(),
    );
    parts.prop_map(|(image, namespaces, until, templates_only)| {
        let mut it = json!({"images": [image], "namespaces": namespaces, "until": until, "templatesOnly": templates_only, "reason": "r"});
        it.as_object_mut().unwrap().retain(|_, value| *value != "" && *value != json!([]));
        it
    })
}

/// A spec, with the images that its lock approves under `approved`.
fn spec() -> impl Strategy<Value = Value> {
    let settings = (
        select(vec!["enforce", "enforce", "enforce", "warn", "audit"]),
        select(vec!["deny", "warn", "allow"]),
    );
    let scope = (
        subsequence(vec!["n", "m", "n*"], 0..=1),
        selector(),
        selector(),
    );
    let rules = (rule("r"), rule("s"), rule("t"))
        .prop_flat_map(|(r, s, t)| subsequence(vec![r, s, t], 0..=3));
    let exceptions = proptest::collection::vec(exception(), 0..=2);
    let locks = (
        subsequence(vec![json!({"digest": Digest::of("b")})], 0..=1),
        some(&REPOSITORIES, 0),
    );
    (settings, scope, rules, exceptions, locks).prop_map(
        |(
            (mode, unmatched),
            (exclude, namespaces, pods),
            rules,
            exceptions,
            (revoked, approved),
        )| {
            json!({
                "mode": mode,
                "unmatched": unmatched,
                "namespaces": {"exclude": exclude, "selector": namespaces},
                "pods": {"selector": pods},
                "rules": rules,
                "exceptions": exceptions,
                "revoked": revoked,
                "approved": approved,
            })
        },
    )
}

/// One or two parts come from another spec. With more, some loosening would nearly always be
/// reported, and hide one that was missed.
fn edited() -> impl Strategy<Value = (Value, Value)> {
    let parts = [
        "/mode",
        "/unmatched",
        "/namespaces/exclude",
        "/namespaces/selector",
        "/pods",
        "/revoked",
        "/approved",
        "/rules",
        "/rules/0/images",
        "/rules/0/exclude",
        "/rules/0/admit",
        "/rules/0/tags",
        "/rules/0/onlyIn",
        "/rules/1/images",
        "/rules/1/exclude",
        "/exceptions",
        "/exceptions/0",
        "/exceptions/0/images",
        "/exceptions/0/namespaces",
        "/exceptions/0/until",
        "/exceptions/0/templatesOnly",
    ];
    (spec(), spec(), some(&parts, 1), 0..8_usize).prop_map(|(old, other, parts, dropped)| {
        let mut new = old.clone();
        for part in parts {
            if let Some((to, from)) = new.pointer_mut(part).zip(other.pointer(part)) {
                *to = from.clone();
            }
        }
        let rules = new["rules"].as_array_mut().unwrap();
        if dropped < rules.len() {
            rules.remove(dropped);
        }
        (old, new)
    })
}

fn version(mut spec: Value) -> (Policy, Approvals) {
    let approved = spec.as_object_mut().unwrap().remove("approved").unwrap();
    let image = |name: &Value| {
        format!("{}@{}", name.as_str().unwrap(), Digest::of("a"))
            .parse()
            .unwrap()
    };
    let approved: Vec<Reference> = approved.as_array().unwrap().iter().map(image).collect();
    let policy = read(&spec);
    let approvals = Approvals::assuming(&policy, &approved);
    (policy, approvals)
}

/// The verdict on each image, in each setting that could matter.
fn verdicts(policy: &Policy, approvals: &Approvals) -> BTreeMap<String, Vec<Verdict>> {
    let labels = [None, Some("a"), Some("b"), Some("c")]
        .map(|it| Labels::from_iter(it.map(|it| ("k".into(), it.into()))));
    let times = ["2029", "2031", "2033"].map(|it| {
        format!("{it}-01-01T00:00:00Z")
            .parse::<Timestamp>()
            .unwrap()
    });
    let ends = [
        String::new(),
        ":v1".into(),
        ":v22".into(),
        format!("@{}", Digest::of("a")),
        format!(":v1@{}", Digest::of("b")),
    ];
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for namespace in ["n", "m", "o"] {
        let in_scope = labels.iter().flat_map(|of_namespace| {
            let is_covered =
                policy.namespaces.covers(namespace, Some(of_namespace)) == Coverage::Covered;
            labels
                .iter()
                .map(move |of_pod| is_covered && policy.pods.selects(of_pod))
        });
        let in_scope: Vec<_> = in_scope.collect();
        for image in REPOSITORIES
            .iter()
            .flat_map(|name| ends.iter().map(move |end| format!("{name}{end}")))
        {
            let seen = all.entry(image.clone()).or_default();
            for (now, used_in) in times
                .iter()
                .flat_map(|now| [(*now, UsedIn::Pod), (*now, UsedIn::Template)])
            {
                let verdict = policy.verdict(&policy.decide(
                    &image,
                    Setting {
                        namespace,
                        used_in,
                        now,
                    },
                    approvals,
                ));
                seen.extend(
                    in_scope
                        .iter()
                        .map(|covered| if *covered { verdict } else { Verdict::Admit }),
                );
            }
        }
    }
    all
}

proptest! {
    #![proptest_config(Config { cases: 700, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_milder_verdict_is_always_reported((old, new) in edited()) {
        let (old, new) = (version(old), version(new));
        prop_assert_eq!(between((&old.0, &old.1), (&old.0, &old.1)), []);
        for (old, new) in [(&old, &new), (&new, &old)] {
            let changes = between((&old.0, &old.1), (&new.0, &new.1));
            if loosens(&changes) {
                continue;
            }
            let (before, after) = (verdicts(&old.0, &old.1), verdicts(&new.0, &new.1));
            for (image, _) in before.iter().filter(|(image, was)| was.iter().zip(&after[*image]).any(|(was, is)| is < was)) {
                let image: Reference = image.parse().unwrap();
                let approved = image.digest().map(|digest| format!("{}@{digest}", image.repository()));
                let is_told = changes.iter().any(|it| it.effect == Effect::Admitted && Some(&it.subject) == approved.as_ref());
                prop_assert!(is_told, "{image} is judged more mildly, and only this is said: {changes:?}");
            }
        }
    }
}
