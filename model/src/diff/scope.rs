//! Compares a policy's own settings, and where it applies.

use super::{Changes, Effect, list};
use crate::policy::{LabelRequirement, Operator, Policy, Selector};

pub(super) fn compare(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    if old.mode != new.mode {
        let effect = Effect::loosens_if(new.mode < old.mode);
        changes
            .add(effect, "setting", "mode", "changes")
            .was(old.mode)
            .now(new.mode);
    }
    if old.unmatched != new.unmatched {
        let effect = Effect::loosens_if(new.unmatched < old.unmatched);
        changes
            .add(effect, "setting", "unmatched", "changes")
            .was(old.unmatched)
            .now(new.unmatched);
    }
    let (was_out, is_out) = (&old.namespaces.exclude, &new.namespaces.exclude);
    for name in is_out.difference(was_out) {
        changes.add(Effect::Loosens, "namespace", name, "is now left out");
    }
    for name in was_out.difference(is_out) {
        changes.add(Effect::Tightens, "namespace", name, "is no longer left out");
    }
    let (was_out, is_out) = (&old.namespaces.exclude_globs, &new.namespaces.exclude_globs);
    for glob in is_out.entries().filter(|glob| !was_out.covers(glob)) {
        changes.add(Effect::Loosens, "namespace", glob, "is now left out");
    }
    for glob in was_out.entries().filter(|glob| !is_out.covers(glob)) {
        changes.add(Effect::Tightens, "namespace", glob, "is no longer left out");
    }
    selector(
        "namespaces.selector",
        &old.namespaces.selector,
        &new.namespaces.selector,
        changes,
    );
    selector("pods.selector", &old.pods, &new.pods, changes);
    if old.help != new.help {
        let [was, is] = [old, new].map(|policy| policy.help.as_deref().unwrap_or_default());
        changes
            .add(Effect::Other, "setting", "help", "changes")
            .was(was)
            .now(is);
    }
    if old.shards != new.shards {
        changes
            .add(Effect::Other, "setting", "shards", "changes")
            .was(old.shards)
            .now(new.shards);
    }
    if old.retention != new.retention {
        changes.add(Effect::Other, "setting", "retention", "changes");
    }
    if old.image_paths != new.image_paths {
        changes.add(Effect::Other, "setting", "imagePaths", "changes");
    }
}

fn selector(name: &str, old: &Selector, new: &Selector, changes: &mut Changes<'_>) {
    let (effect, what) = match (selects_all_of(new, old), selects_all_of(old, new)) {
        (true, true) => return,
        (true, false) => (Effect::Tightens, "covers more"),
        (false, _) => (Effect::Loosens, "may cover less"),
    };
    changes
        .add(effect, "setting", name, what)
        .was(describe(old))
        .now(describe(new));
}

fn selects_all_of(wide: &Selector, narrow: &Selector) -> bool {
    wide.requirements()
        .all(|wanted| narrow.requirements().any(|given| implies(&given, &wanted)))
}

fn implies(given: &LabelRequirement, wanted: &LabelRequirement) -> bool {
    use Operator::{DoesNotExist, Exists, In, NotIn};
    given.key == wanted.key
        && match (given.operator, wanted.operator) {
            (In, In) => given
                .values
                .iter()
                .all(|value| wanted.values.contains(value)),
            (In, NotIn) => given
                .values
                .iter()
                .all(|value| !wanted.values.contains(value)),
            (NotIn, NotIn) => wanted
                .values
                .iter()
                .all(|value| given.values.contains(value)),
            (In | Exists, Exists) | (DoesNotExist, DoesNotExist | NotIn) => true,
            _ => false,
        }
}

/// As `kubectl --selector` takes it.
fn describe(selector: &Selector) -> String {
    let each = selector.requirements().map(
        |LabelRequirement {
             key,
             operator,
             values,
         }| match operator {
            Operator::In => format!("{key} in ({})", list(values)),
            Operator::NotIn => format!("{key} notin ({})", list(values)),
            Operator::Exists => key,
            Operator::DoesNotExist => format!("!{key}"),
        },
    );
    Some(list(each))
        .filter(|text| !text.is_empty())
        .unwrap_or_else(|| "everything".into())
}
