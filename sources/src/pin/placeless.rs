//! Remembers that no place takes a unit's pins, so that each later check need not search again.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::draft::Draft;
use super::generated::set_of;
use super::goal::Goal;
use super::places::Places;
use super::search::search;
use crate::cache::{Keep, Secrets};
use crate::program::Program;
use crate::{Sources, Unit};

/// As [`search`].
pub(super) fn search_unless_known(
    sources: &Sources,
    unit: &Unit,
    goal: &Goal,
    draft: Draft,
) -> (Draft, BTreeSet<usize>) {
    let every_slot: BTreeSet<_> = (0..goal.slots.len()).collect();
    // Otherwise what other units render has a say too.
    let depends_only_on_files = draft.edits.is_empty()
        && set_of(sources, unit).is_none()
        && goal.changes.iter().all(|it| it.old.digest().is_none());
    if !depends_only_on_files || unit.rendered.charts.is_empty() {
        return search(sources, unit, goal, draft);
    }

    let mut outcome = (draft.clone(), every_slot.clone());
    let inputs = inputs(sources, unit, goal);
    // A post-renderer is among the places that are tried.
    let programs = [Program::Helm, Program::Kustomize];
    let _ = unit.rendered.cache.entry(&programs, &inputs, || {
        outcome = search(sources, unit, goal, draft);
        let keep = if outcome.1 == every_slot {
            Keep::Without(Secrets::StayInPlace)
        } else {
            Keep::Nothing
        };
        Ok((String::new(), keep))
    });
    outcome
}

fn inputs(sources: &Sources, unit: &Unit, goal: &Goal) -> String {
    let charts: Vec<_> = unit.rendered.charts.iter().map(|it| &it.digest).collect();
    let mut inputs = format!("no place {charts:?} {:?} {:?}", goal.changes, unit.followed);
    let places = Places::new(sources, unit, &Default::default());
    for (kind, files) in [("own", &places.files), ("shared", &places.shared)] {
        for file in files {
            let path = sources.renderer.repository.inside(&file.path);
            let _ = write!(inputs, "{kind} {path:?} {:?}", file.text());
        }
    }
    inputs
}
