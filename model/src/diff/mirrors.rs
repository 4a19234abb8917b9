//! Compares the other names that a policy gives to images.

use super::{Changes, Effect};
use crate::policy::{Admit, Excepted, Mode, Policy, Prefix, Unmatched};

pub(super) fn compare(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let has = |policy: &Policy, pair| policy.mirrors.iter().any(|other| other == pair);
    for (mirror, original) in new.mirrors.iter().filter(|pair| !has(old, *pair)) {
        changes.add(
            Effect::Loosens,
            "mirror",
            format!("{mirror} of {original}"),
            "is added",
        );
    }
    for (mirror, original) in old.mirrors.iter().filter(|pair| !has(new, *pair)) {
        let subject = format!("{mirror} of {original}");
        if may_admit_as_written(new, mirror) {
            let what = "is removed, so the original's rules and revoked tags no longer hold there";
            changes.add(Effect::Loosens, "mirror", subject, what);
        } else {
            changes.add(Effect::Tightens, "mirror", subject, "is removed");
        }
    }
}

fn may_admit_as_written(policy: &Policy, mirror: &Prefix) -> bool {
    let admitting = policy
        .rules
        .iter()
        .filter(|rule| rule.admit != Admit::Never);
    let mut patterns = admitting.flat_map(|rule| &rule.images);
    let mut excepted = policy
        .exceptions
        .iter()
        .flat_map(|exception| &exception.images);
    (policy.mode, policy.unmatched) != (Mode::Enforce, Unmatched::Deny)
        || patterns.any(|pattern| mirror.may_hold(pattern))
        || excepted.any(|image| match image {
            Excepted::Repositories(pattern) => mirror.may_hold(pattern),
            Excepted::Tag(repository, _) => mirror.holds(repository),
            // It held beside the mirror too.
            Excepted::Digest(..) | Excepted::Blank => false,
        })
}
