//! Tells a source that was removed from one that is only behind a source that was not rendered.
//!
//! Both are missing from the run. The first loses its approvals to retention, and the second must not.

use std::collections::{BTreeMap, BTreeSet};

use preclear_sources::Unit;

use crate::release::state::{Seen, State, Unrendered};
use crate::release::targets::{RenderedTarget, Surveyed, state_name};

/// Adds to `seen`, which has what a Target's sources hold, those that are only hidden. Gives what each
/// unrendered source declares, or may. `all` has the sources of every Target.
pub(super) fn keep_hidden(
    target: &RenderedTarget<'_>,
    all: &[Surveyed<'_, '_>],
    seen: &mut BTreeMap<String, Seen>,
    earlier: &State,
) -> Unrendered {
    let mut missing = BTreeSet::new();
    for (name, _, pins) in earlier.iter() {
        if Unit::is_declared(name) && !seen.contains_key(name) && pins.now().next().is_some() {
            missing.insert(name.to_owned());
        }
    }

    let mut unrendered = Unrendered::new();
    // For each source, the names of the unrendered ones among itself and those that it comes from.
    let mut lineages: Vec<BTreeSet<String>> = Vec::new();
    for source in all {
        let name = state_name(source.unit);
        let needs = source.unit.needs().iter();
        let mut lineage: BTreeSet<_> = needs.flat_map(|at| &lineages[*at]).cloned().collect();
        if seen.get(&name).is_some_and(|it| !it.images.is_empty()) {
            for above in &lineage {
                unrendered
                    .entry(above.clone())
                    .or_default()
                    .insert(name.clone());
            }
        }

        if source.is_of(target) && !source.is_whole() {
            // One that was rendered before, or had another name, may hide any of the missing.
            let hidden = match earlier.unrendered.get(&name) {
                Some(declared) => declared & &missing,
                None => missing.clone(),
            };
            unrendered.entry(name.clone()).or_default().extend(hidden);
            lineage.insert(name);
        }
        lineages.push(lineage);
    }

    for name in unrendered.values().flatten() {
        seen.entry(name.clone()).or_insert_with(Seen::nothing);
    }
    unrendered
}

/// Keeps the entry of a source as it was, for a run that may not change it.
pub(super) fn leave_alone(unrendered: &mut Unrendered, source: &str, earlier: &State) {
    match earlier.unrendered.get(source) {
        Some(declared) => unrendered.insert(source.into(), declared.clone()),
        None => unrendered.remove(source),
    };
}
