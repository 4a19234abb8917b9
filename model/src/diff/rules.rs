//! Compares rules.
//!
//! An image must meet every rule that matches it. So it can be newly admitted in three ways: a rule
//! asks less of it, a rule that it broke lets go of it, or a rule takes it from `unmatched`.

use super::describe::describe_evidence;
use super::implies::suffices;
use super::{Changes, Effect, list};
use crate::image::Pattern;
use crate::policy::{Admit, Policy, Rule, TagGlobs, Unmatched};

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

fn demands(old: &Rule, new: &Rule, changes: &mut Changes<'_>) {
    let mut add = |looser, what, before: String, after: String| {
        let effect = Effect::loosens_if(looser && new.admit != Admit::Never);
        changes
            .add(effect, "rule", &new.name, what)
            .was(before)
            .now(after);
    };
    if old.admit != new.admit {
        // `pinned` refuses the bare tags that `approved-tag` admits, so neither holds the other.
        let gains_tags = new.admit == Admit::ApprovedTag && old.admit != Admit::Any;
        let looser = new.admit < old.admit || gains_tags;
        add(
            looser,
            "changes what it admits",
            old.admit.to_string(),
            new.admit.to_string(),
        );
    }
    if !(reaches_all_of(old, new) && reaches_all_of(new, old)) {
        let looser = !reaches_all_of(old, new);
        add(
            looser,
            "changes where its images may run",
            namespaces(old),
            namespaces(new),
        );
    }
    let [was, is] = [old, new].map(|rule| globs(&rule.allow_tags, &["*"]));
    if !(all_within(&was, &is) && all_within(&is, &was)) {
        add(
            !all_within(&is, &was),
            "changes the tags that it allows",
            list(was),
            list(is),
        );
    }
    let [was, is] = [old, new].map(|rule| globs(&rule.deny_tags, &[]));
    if !(all_within(&was, &is) && all_within(&is, &was)) {
        let shown = |globs: &[&str]| {
            if globs.is_empty() {
                "none".into()
            } else {
                list(globs)
            }
        };
        add(
            !all_within(&was, &is),
            "changes the tags that it denies",
            shown(&was),
            shown(&is),
        );
    }
    if !(waits_as_long(old, new) && waits_as_long(new, old)) {
        add(
            !waits_as_long(new, old),
            "changes what it is promoted from",
            promotion(old),
            promotion(new),
        );
    }
    let (was, is) = (&old.evidence, &new.evidence);
    if !(suffices(was, is) && suffices(is, was)) {
        add(
            !suffices(is, was),
            "changes its evidence",
            describe_evidence(was),
            describe_evidence(is),
        );
    }
}

/// Whether a digest that meets one rule's `promotedFrom` meets the other's too.
fn waits_as_long(rule: &Rule, other: &Rule) -> bool {
    let demanded = other.promoted_from.as_ref();
    demanded.is_none_or(|demanded| {
        rule.promoted_from
            .as_ref()
            .is_some_and(|own| own.implies(demanded))
    })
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
