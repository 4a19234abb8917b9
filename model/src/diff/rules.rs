//! Compares rules.
//!
//! An image must meet every rule that matches it. So it can be newly admitted in three ways: a rule
//! asks less of it, a rule that it broke lets go of it, or a rule takes it from `unmatched`.

use super::describe::{describe_config, describe_evidence};
use super::implies::{config_suffices, suffices};
use super::{Changes, Effect, list};
use crate::image::Pattern;
use crate::policy::{Admit, EvidenceFrom, Policy, Rule, TagGlobs, Unmatched};

pub(super) fn compare(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let has = |policy: &Policy, rule: &Rule| policy.rules.iter().any(|it| it.name == rule.name);
    let mut added: Vec<_> = new.rules.iter().filter(|rule| !has(old, rule)).collect();
    for before in &old.rules {
        let renamed = || {
            let is_same = |it: &&Rule| it.images == before.images && it.exclude == before.exclude;
            let after = added.remove(added.iter().position(is_same)?);
            changes
                .add(Effect::Other, "rule", &before.name, "is renamed")
                .now(&after.name);
            Some(after)
        };
        match new
            .rules
            .iter()
            .find(|it| it.name == before.name)
            .or_else(renamed)
        {
            Some(after) => {
                let (lost, gained) = (beyond(before, after), beyond(after, before));
                if !lost.is_empty() {
                    let effect = letting_go(before, &lost, new, Some(after));
                    changes
                        .add(effect, "rule", &after.name, "may no longer match")
                        .now(list(lost));
                }
                if !gained.is_empty() {
                    let effect = taking(after, &gained, old);
                    changes
                        .add(effect, "rule", &after.name, "may now match")
                        .now(list(gained));
                }
                demands(before, after, changes);
            }
            None => {
                let effect = letting_go(before, &Vec::from_iter(&before.images), new, None);
                changes
                    .add(effect, "rule", &before.name, "is removed")
                    .was(describe(before));
            }
        }
    }
    for rule in added {
        let effect = taking(rule, &Vec::from_iter(&rule.images), old);
        changes
            .add(effect, "rule", &rule.name, "is added")
            .now(describe(rule));
    }
}

/// Patterns that hold every repository which `rule` matches and `other` does not.
fn beyond<'a>(rule: &'a Rule, other: &'a Rule) -> Vec<&'a Pattern> {
    let outside = rule.images.iter().filter(|it| !it.is_within(&other.images));
    let excluded = other.exclude.iter().filter(|it| it.may_meet(&rule.images));
    outside
        .chain(excluded)
        .filter(|it| !it.is_within(&rule.exclude))
        .collect()
}

/// These repositories go to the other rules that match them, or else to `unmatched`.
fn letting_go(rule: &Rule, lost: &[&Pattern], new: &Policy, successor: Option<&Rule>) -> Effect {
    let refused_some = rule.admit != Admit::Any
        || rule.only_in.is_some()
        || rule.allow_tags.is_some()
        || rule.deny_tags.is_some();
    let mut others = new
        .rules
        .iter()
        .filter(|it| successor.is_none_or(|own| own.name != it.name));
    let caught = others.any(|other| lost.iter().any(|it| it.may_meet(&other.images)));
    Effect::loosens_if(refused_some && (caught || new.unmatched != Unmatched::Deny))
}

/// One more rule only tightens, unless `unmatched` had these repositories.
fn taking(rule: &Rule, gained: &[&Pattern], old: &Policy) -> Effect {
    let was_matched = |pattern: &&Pattern| {
        old.rules
            .iter()
            .any(|it| pattern.is_within(&it.images) && !pattern.may_meet(&it.exclude))
    };
    let admits = rule.admit != Admit::Never;
    Effect::loosens_if(
        admits && old.unmatched != Unmatched::Allow && !gained.iter().all(was_matched),
    )
}

/// One thing that a rule asks of its images.
struct Demand {
    /// What a change to it is called.
    what: &'static str,
    /// Whether it is plain that an image which meets the first rule here meets the second.
    implies: fn(&Rule, &Rule) -> bool,
    describe: fn(&Rule) -> String,
}

const DEMANDS: &[Demand] = &[
    Demand {
        what: "changes what it admits",
        // `pinned` refuses the bare tags that `approved-tag` admits, so neither holds the other.
        implies: |a, b| match a.admit {
            Admit::ApprovedTag => matches!(b.admit, Admit::Any | Admit::ApprovedTag),
            admit => admit >= b.admit,
        },
        describe: |rule| rule.admit.to_string(),
    },
    Demand {
        what: "changes where its images may run",
        implies: |a, b| reaches_all_of(b, a),
        describe: namespaces,
    },
    Demand {
        what: "changes the tags that it allows",
        implies: |a, b| all_within(&globs(&a.allow_tags, &["*"]), &globs(&b.allow_tags, &["*"])),
        describe: |rule| list(globs(&rule.allow_tags, &["*"])),
    },
    Demand {
        what: "changes the tags that it denies",
        implies: |a, b| all_within(&globs(&b.deny_tags, &[]), &globs(&a.deny_tags, &[])),
        describe: |rule| list(globs(&rule.deny_tags, &["none"])),
    },
    Demand {
        what: "changes what it is promoted from",
        implies: waits_as_long,
        describe: promotion,
    },
    Demand {
        what: "changes its `minAge`",
        implies: |a, b| a.min_age >= b.min_age,
        describe: |rule| rule.min_age.map_or("none".into(), |age| format!("{age:#}")),
    },
    Demand {
        what: "changes its evidence",
        implies: |a, b| suffices(&a.evidence, &b.evidence),
        describe: |rule| describe_evidence(&rule.evidence),
    },
    Demand {
        what: "changes where an index's evidence may be",
        implies: |a, b| {
            a.evidence_from == EvidenceFrom::Index || a.evidence_from == b.evidence_from
        },
        describe: |rule| rule.evidence_from.to_string(),
    },
    Demand {
        what: "changes its `imageConfig`",
        implies: |a, b| config_suffices(a.image_config.as_ref(), b.image_config.as_ref()),
        describe: |rule| describe_config(rule.image_config.as_ref()),
    },
];

fn demands(old: &Rule, new: &Rule, changes: &mut Changes<'_>) {
    for demand in DEMANDS {
        let is_looser = !(demand.implies)(new, old);
        if is_looser || !(demand.implies)(old, new) {
            let effect = Effect::loosens_if(is_looser && new.admit != Admit::Never);
            changes
                .add(effect, "rule", &new.name, demand.what)
                .was((demand.describe)(old))
                .now((demand.describe)(new));
        }
    }
}

/// Whether a digest that meets one rule's `promotedFrom` meets the other's too.
fn waits_as_long(rule: &Rule, other: &Rule) -> bool {
    match (&rule.promoted_from, &other.promoted_from) {
        (Some(own), Some(demanded)) => own.implies(demanded),
        (_, demanded) => demanded.is_none(),
    }
}

fn promotion(rule: &Rule) -> String {
    let from = rule.promoted_from.as_ref();
    from.map_or_else(
        || "nothing".into(),
        |from| format!("{} after {:#}", from.policy, from.after),
    )
}

/// Whether it is plain that `wide` permits every namespace that `narrow` does.
fn reaches_all_of(wide: &Rule, narrow: &Rule) -> bool {
    match (&wide.only_in, &narrow.only_in) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(wide), Some(narrow)) => narrow.entries().all(|entry| wide.covers(entry)),
    }
}

fn namespaces(rule: &Rule) -> String {
    rule.only_in.as_ref().map_or_else(
        || "every namespace".into(),
        |only_in| list(only_in.entries()),
    )
}

fn globs<'a>(tags: &'a Option<TagGlobs>, absent: &[&'a str]) -> Vec<&'a str> {
    tags.as_ref().map_or_else(
        || absent.into(),
        |it| it.globs().iter().map(String::as_str).collect(),
    )
}

/// Whether it is plain that every tag which `some` match is matched by `others`.
fn all_within(some: &[&str], others: &[&str]) -> bool {
    let holds = |wide: &str, glob: &str| {
        wide == glob
            || wide
                .strip_suffix('*')
                .is_some_and(|stem| glob.starts_with(stem))
    };
    some.iter()
        .all(|glob| others.iter().any(|wide| holds(wide, glob)))
}

fn describe(rule: &Rule) -> String {
    let parts = [
        Some(list(&rule.images)),
        (!rule.exclude.is_empty()).then(|| format!("except {}", list(&rule.exclude))),
        Some(format!("admit: {}", rule.admit)),
        rule.only_in
            .as_ref()
            .map(|only_in| format!("only in {}", list(only_in.entries()))),
        rule.allow_tags
            .as_ref()
            .map(|it| format!("allows tags {}", list(it.globs()))),
        rule.deny_tags
            .as_ref()
            .map(|it| format!("denies tags {}", list(it.globs()))),
        (!rule.evidence.is_empty()).then(|| describe_evidence(&rule.evidence)),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
}
