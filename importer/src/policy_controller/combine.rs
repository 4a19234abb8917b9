//! Joins ClusterImagePolicies. All that match an image must pass, as our rules must, so they are one
//! policy. Only a mode or a selector makes another, and the first then leaves those images to it.

use preclear_model::image::Pattern;
use preclear_model::policy::{Admit, LabelRequirement, Mode, Selector, Unmatched};

use super::Imported;
use crate::draft::{Draft, Rule, every_image};
use crate::note::Notes;

/// The most policies that may stand for "the Pods that no selector selects".
const MAX_COMPLEMENTS: usize = 16;

/// `base` holds the cluster's scope and its no-match setting.
pub(super) fn drafts(mut base: Draft, mut policies: Vec<Imported<'_>>) -> Vec<Draft> {
    let no_match = base.unmatched;
    let blank = Draft {
        unmatched: Unmatched::Allow,
        notes: Notes::default(),
        ..base.clone()
    };
    let for_all_pods = policies.iter().filter(|policy| policy.selectors.is_empty());
    let always_matched: Vec<_> = for_all_pods
        .flat_map(|policy| policy.certain.clone())
        .collect();

    let mut others = Vec::new();
    if no_match != Unmatched::Allow {
        let mode = if no_match == Unmatched::Warn {
            Mode::Warn
        } else {
            Mode::Enforce
        };
        let mut done = Vec::new();
        for index in 0..policies.len() {
            let policy = &policies[index];
            let mut notes = widening(policy, &always_matched, no_match);
            for pattern in &policy.certain {
                if done.contains(pattern) || pattern.is_within(&always_matched) {
                    continue;
                }
                done.push(pattern.clone());
                let rules = vec![unselected_rule(pattern, policy, &policies, &mut notes)];
                for labels in unselected_pods(pattern, policy, &policies, &mut notes) {
                    let mut draft = for_pods(&blank, "unselected", labels);
                    draft.mode = mode;
                    draft.rules.clone_from(&rules);
                    others.push(draft);
                }
            }
            policies[index].notes.extend(notes);
        }
    }
    let mut judged_elsewhere = Vec::new();
    for policy in policies {
        if policy.mode == Mode::Enforce && policy.selectors.is_empty() {
            base.add(policy.rules, policy.notes);
            continue;
        }
        judged_elsewhere.extend(policy.certain);
        let suffix = if policy.selectors.is_empty() {
            "warn"
        } else {
            policy.name.text()
        };
        let all_pods = [Selector::default()];
        let selectors = if policy.selectors.is_empty() {
            &all_pods[..]
        } else {
            &policy.selectors
        };
        for pods in selectors {
            let mut draft = for_pods(&blank, suffix, pods.requirements());
            draft.mode = policy.mode;
            draft.add(policy.rules.clone(), policy.notes.clone());
            others.push(draft);
        }
    }

    // An image with no digest is refused whatever the modes and the no-match setting say.
    let digests = vec![Rule::new("digests", every_image(), Admit::Pinned)];
    if no_match == Unmatched::Allow {
        base.add(digests, Notes::default());
    } else {
        let rule = Rule::new("judged-by-other-policies", judged_elsewhere, Admit::Pinned);
        base.add(vec![rule], Notes::default());
        if no_match == Unmatched::Warn {
            others.push(Draft {
                suffix: "digests".into(),
                rules: digests,
                ..blank
            });
        }
    }
    std::iter::once(base).chain(others).collect()
}

/// A wider rule is usually stricter. But here it also takes images away from the no-match setting.
fn widening(policy: &Imported<'_>, always_matched: &[Pattern], no_match: Unmatched) -> Notes {
    let mut notes = Notes::default();
    let is_new = |pattern: &&Pattern| {
        !pattern.is_within(always_matched) && !pattern.is_within(&policy.certain)
    };
    for (at, patterns) in &policy.widened {
        let Some(pattern) = patterns.iter().find(is_new) else {
            continue;
        };
        if no_match == Unmatched::Warn {
            notes.looser(*at, format!("an image of `{pattern}` that meets this rule no longer gets the no-match warning"));
        } else {
            notes.unsupported(
                *at,
                format!("this matched only some uses of `{pattern}`, and the no-match setting refused the rest, but a rule would admit all that meet it"),
                "restore the rule if that will do, or admit one digest with an exception",
            );
        }
    }
    notes
}

/// In Pods that no policy for a pattern selects, its images match nothing. A narrower pattern is
/// left out, because it gets such a rule of its own.
fn unselected_rule(
    pattern: &Pattern,
    owner: &Imported<'_>,
    all: &[Imported<'_>],
    notes: &mut Notes,
) -> Rule {
    let name = format!("not-selected-by-{}", owner.name.text());
    let mut rule = Rule::new(&name, vec![pattern.clone()], Admit::Never);
    for policy in all.iter().filter(|it| !pattern.is_within(&it.certain)) {
        for other in policy.certain.iter().filter(|it| it.may_overlap(pattern)) {
            if policy.selectors.is_empty() || pattern.covers(other) {
                rule.exclude.push(other.clone());
            } else {
                notes.stricter(owner.name, format!("in Pods that this policy does not select, `{pattern}` counts as unmatched even where `{other}` matches too"));
            }
        }
    }
    rule
}

/// A Pod is unselected if it fails one requirement of each selector: one list for each choice.
fn unselected_pods(
    pattern: &Pattern,
    owner: &Imported<'_>,
    all: &[Imported<'_>],
    notes: &mut Notes,
) -> Vec<Vec<LabelRequirement>> {
    let matching = all.iter().filter(|it| pattern.is_within(&it.certain));
    let mut choices = vec![Vec::new()];
    for selector in matching.flat_map(|policy| &policy.selectors) {
        let extended = |choice: Vec<_>| {
            selector
                .requirements()
                .map(move |label| [choice.clone(), vec![label.negated()]].concat())
        };
        choices = choices.into_iter().flat_map(extended).collect();
        if choices.len() > MAX_COMPLEMENTS {
            let message = "too many selectors decide which Pods the no-match setting applies to";
            notes.unsupported(
                owner.name,
                message,
                "give each of these policies a selector of one label",
            );
            return vec![Vec::new()];
        }
    }
    choices
}

fn for_pods(
    blank: &Draft,
    suffix: &str,
    labels: impl IntoIterator<Item = LabelRequirement>,
) -> Draft {
    let mut draft = blank.clone();
    draft.suffix = suffix.into();
    draft.scope.pods.match_expressions.extend(labels);
    draft
}
