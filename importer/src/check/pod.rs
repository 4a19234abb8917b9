//! From what a check refuses of a whole Pod to what it refuses of each image. Preclear judges each
//! image on its own, wherever in the Pod it is.

use crate::formula::{Atom, Formula, Lists, Read};
use crate::input::Field;
use crate::note::Notes;

pub(crate) fn each_image(refusal: &Formula, at: Field<'_>, notes: &mut Notes) -> Read<Formula> {
    let with_lists = |present| with_lists(refusal, present);
    let whatever_the_images =
        |formula: &Formula| formula.given(|atom| is_image(atom).then_some(false));
    let full = merge_lists(with_lists(true));
    let refused_anyway = whatever_the_images(&full);
    if refused_anyway != whatever_the_images(&with_lists(false)) {
        if refused_anyway != Formula::FALSE {
            return Err("it depends on which lists of containers a Pod has".into());
        }
        notes.looser(
            at,
            "this also refused a Pod for having no init or ephemeral containers",
        );
    }

    let mut skips_a_list = false;
    let mut spares_the_pod = false;
    for (atom, value) in full.literals() {
        let Atom::SomeImage(lists, _) = atom else {
            continue;
        };
        skips_a_list |= *lists != Lists::ALL;
        spares_the_pod |= !value;
    }
    let (fewest, most) = images_needed(&full);
    if spares_the_pod && fewest == 0 {
        return Err("it demands that a Pod has some image, not that each passes".into());
    }
    if spares_the_pod {
        notes.stricter(at, "one image in a Pod no longer excuses the others");
    }
    if most > 1 || (spares_the_pod && skips_a_list) {
        notes.looser(
            at,
            "each image is now judged on its own, where a mix of images could fail a Pod",
        );
    }
    if skips_a_list {
        notes.stricter(
            at,
            "init containers, ephemeral containers and image volumes are now judged too",
        );
    } else {
        notes.stricter(at, "image volumes are now judged too");
    }
    Ok(one_image(&full))
}

/// What a formula says of a Pod with one container.
pub(crate) fn one_image(formula: &Formula) -> Formula {
    formula.replace(&mut |atom, _| match atom {
        Atom::SomeImage(_, body) => Some(with_lists(body, true)),
        _ => None,
    })
}

pub(crate) fn with_lists(formula: &Formula, present: bool) -> Formula {
    formula.given(|atom| matches!(atom, Atom::HasList(_)).then_some(present))
}

/// Takes out what no policy can say, and notes which way that moves the verdict.
pub(crate) fn approximate(refusal: &Formula, at: Field<'_>, notes: &mut Notes) -> Formula {
    refusal.replace(&mut |atom, refuses| match atom {
        Atom::Lost(difference) => {
            if refuses {
                notes.looser(at, *difference);
            } else {
                notes.stricter(at, *difference);
            }
            Some(Formula::FALSE)
        }
        Atom::SomeRepositories(widest) => {
            notes.stricter(at, "a `?` in a repository has no exact equal: it now refuses as `**` would, and lets nothing through");
            Some(Formula::in_repositories(widest.clone()).and(refuses))
        }
        _ => None,
    })
}

fn is_image(atom: &Atom) -> bool {
    matches!(atom, Atom::SomeImage(..))
}

/// The same check, written once for each list of containers, is one check.
fn merge_lists(formula: Formula) -> Formula {
    let parts = match formula {
        Formula::Is(..) => return formula,
        Formula::All(parts) => return Formula::all(parts.into_iter().map(merge_lists)),
        Formula::Any(parts) => parts,
    };
    let mut merged: Vec<Formula> = Vec::new();
    for part in parts.into_iter().map(merge_lists) {
        let joins = |earlier: &mut Formula| match (earlier, &part) {
            (
                Formula::Is(Atom::SomeImage(lists, body), true),
                Formula::Is(Atom::SomeImage(more, same), true),
            ) if body == same => {
                *lists = lists.with(*more);
                true
            }
            _ => false,
        };
        if !merged.iter_mut().any(joins) {
            merged.push(part);
        }
    }
    Formula::any(merged)
}

/// The fewest and the most images that one way to be refused speaks of.
fn images_needed(formula: &Formula) -> (usize, usize) {
    match formula {
        Formula::Is(atom, value) => {
            let count = usize::from(*value && is_image(atom));
            (count, count)
        }
        Formula::All(parts) => {
            let counts = parts.iter().map(images_needed);
            counts.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
        }
        Formula::Any(parts) => {
            let counts = parts.iter().map(images_needed);
            let range = counts.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
            range.unwrap_or_default()
        }
    }
}
