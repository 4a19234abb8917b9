//! Compares exceptions, image by image, so that splitting or merging them is no change.

use super::{Changes, Effect, list};
use crate::policy::{Excepted, Exception, Policy};

pub(super) fn compare(old: &Policy, new: &Policy, changes: &mut Changes<'_>) {
    let mut widened = Vec::new();
    for (exception, image) in beyond(new, old) {
        let before = terms_in(old, image);
        let what = if before.is_empty() {
            "is added"
        } else {
            "reaches further"
        };
        changes
            .add(Effect::Loosens, "exception for", image, what)
            .was(before)
            .now(terms(exception));
        widened.push(image);
    }
    for (exception, image) in beyond(old, new).filter(|(_, image)| !widened.contains(image)) {
        let after = terms_in(new, image);
        let what = if after.is_empty() {
            "is removed"
        } else {
            "is narrowed"
        };
        changes
            .add(Effect::Tightens, "exception for", image, what)
            .was(terms(exception))
            .now(after);
    }
}

fn each(policy: &Policy) -> impl Iterator<Item = (&Exception, &Excepted)> {
    policy
        .exceptions
        .iter()
        .flat_map(|exception| std::iter::repeat(exception).zip(&exception.images))
}

/// What `policy` excepts somewhere or at some time that `other` does not.
fn beyond<'a>(
    policy: &'a Policy,
    other: &'a Policy,
) -> impl Iterator<Item = (&'a Exception, &'a Excepted)> {
    each(policy).filter(|(exception, image)| {
        let as_wide = each(other).filter(|(wide, images)| {
            holds(images, image)
                && (exception.templates_only || !wide.templates_only)
                && (exception.ephemeral_only || !wide.ephemeral_only)
                && wide
                    .until
                    .is_none_or(|end| exception.until.is_some_and(|until| until <= end))
        });
        let places: Vec<_> = as_wide.map(|(wide, _)| &wide.namespaces).collect();
        let is_held = |name| places.iter().any(|it| it.contains(name));
        let everywhere = places.iter().any(|it| it.is_empty());
        !everywhere
            && (exception.namespaces.is_empty() || !exception.namespaces.iter().all(is_held))
    })
}

fn holds(wide: &Excepted, narrow: &Excepted) -> bool {
    match (wide, narrow) {
        (Excepted::Repositories(wide), Excepted::Repositories(it)) => {
            it.is_within(std::slice::from_ref(wide))
        }
        (Excepted::Repositories(wide), Excepted::Tag(it, _) | Excepted::Digest(it, _)) => {
            wide.matches(it)
        }
        _ => wide == narrow,
    }
}

fn terms_in(policy: &Policy, image: &Excepted) -> String {
    each(policy)
        .filter(|(_, it)| *it == image)
        .map(|(it, _)| terms(it))
        .collect::<Vec<_>>()
        .join("; ")
}

fn terms(exception: &Exception) -> String {
    let place = if exception.namespaces.is_empty() {
        "every namespace".into()
    } else {
        list(&exception.namespaces)
    };
    let end = exception
        .until
        .map_or_else(|| "with no end".into(), |until| format!("until {until}"));
    let what = match (exception.templates_only, exception.ephemeral_only) {
        (true, _) => "templates in",
        (_, true) => "ephemeral containers in",
        _ => "in",
    };
    format!("{what} {place} {end} ({})", exception.reason.trim())
}
