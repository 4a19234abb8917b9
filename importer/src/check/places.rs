//! Divides a formula by namespace and label, since a policy selects those and a rule does not.

use preclear_model::policy::LabelRequirement;

use crate::formula::{Atom, Formula, Owner, Read};
use crate::glob::{has_wildcard, wildcard_matches};
use crate::scope::Scope;

/// The most policies that one check may become.
const MAX_PLACES: usize = 64;

/// A further limit on a policy's scope. The default is none.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Place {
    /// Empty for any.
    namespaces: Vec<String>,
    /// Names and globs.
    excluded: Vec<String>,
    labels: Vec<(Owner, LabelRequirement)>,
}

impl Place {
    pub(crate) fn narrow(&self, scope: &mut Scope) {
        if !self.namespaces.is_empty() {
            scope.only_in(self.namespaces.iter().map(String::as_str));
        }
        scope.exclude.extend(self.excluded.iter().cloned());
        for (owner, requirement) in &self.labels {
            scope.require(*owner, requirement.clone());
        }
    }
}

/// Places that do not overlap, each with what is left of the formula there, unless that is false.
pub(crate) fn of(formula: &Formula) -> Read<Vec<(Place, Formula)>> {
    let mut pending = by_namespace(formula)?;
    pending.reverse();
    let mut places = Vec::new();
    let mut splits = 0;
    while let Some((place, formula)) = pending.pop() {
        let label = formula.atoms().find_map(|atom| match atom {
            Atom::Label(owner, requirement) => Some((atom, *owner, requirement.clone())),
            _ => None,
        });
        let Some((label, owner, requirement)) = label else {
            if formula != Formula::FALSE {
                places.push((place, formula));
            }
            continue;
        };
        splits += 1;
        if splits > MAX_PLACES {
            return Err("it depends on too many labels".into());
        }
        for (value, requirement) in [(false, requirement.clone().negated()), (true, requirement)] {
            let mut place = place.clone();
            place.labels.push((owner, requirement));
            pending.push((place, formula.assuming(label, value)));
        }
    }
    Ok(places)
}

fn by_namespace(formula: &Formula) -> Read<Vec<(Place, Formula)>> {
    let named = formula.atoms().filter_map(|atom| match atom {
        Atom::Namespace(glob) => Some(glob.clone()),
        _ => None,
    });
    let (globs, names): (Vec<_>, Vec<_>) = named.partition(|glob| has_wildcard(glob));
    let matching = |matches: &dyn Fn(&str) -> bool| {
        formula.given(|atom| match atom {
            Atom::Namespace(glob) => Some(matches(glob)),
            _ => None,
        })
    };

    // A policy can leave out the namespaces that a glob matches, but cannot select them.
    for glob in &globs {
        let inside = formula.given(|atom| match atom {
            Atom::Namespace(other) if other == glob => Some(true),
            Atom::Namespace(other) if !has_wildcard(other) => Some(false),
            _ => None,
        });
        if inside != Formula::FALSE {
            let reason =
                format!("a policy cannot select namespaces by a wildcard such as `{glob}`");
            return Err(reason);
        }
    }

    let elsewhere = Place {
        excluded: [globs, names.clone()].concat(),
        ..Place::default()
    };
    let mut places: Vec<(Place, Formula)> = Vec::new();
    for name in names {
        let there = matching(&|glob| wildcard_matches(glob, &name));
        match places.iter_mut().find(|(_, formula)| *formula == there) {
            Some((place, _)) => place.namespaces.push(name),
            None => {
                let mut place = Place::default();
                place.namespaces.push(name);
                places.push((place, there));
            }
        }
    }
    places.insert(0, (elsewhere, matching(&|_| false)));
    Ok(places)
}
