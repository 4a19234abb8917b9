//! Chooses the sources that are rendered again, since nothing is signed, pinned or removed on the
//! word of the render cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::remember::seen_in;
use super::stages::Stages;
use super::unrendered::keep_hidden;
use crate::TrustedApprovals;
use crate::project::history::Extent;
use crate::release::live;
use crate::release::plan::{Pin, Planner, Resolved, Step};
use crate::release::state::{Seen, State};
use crate::release::targets::{RenderedTarget, Surveyed, state_name};

impl<'a> Stages<'a, '_> {
    /// The positions of the sources that came from the cache, and that this run would act on.
    pub(super) fn to_render_afresh(
        &self,
        sources: &[Surveyed<'a, '_>],
        trusted: &TrustedApprovals<'a>,
    ) -> Vec<usize> {
        let mut due: Vec<_> = (0..sources.len()).collect();
        due.retain(|at| {
            let source = &sources[*at];
            !self.options.check
                && self.is_chosen(source.target)
                && self.rendering.sources.rests_on_the_cache(source.unit)
        });
        if due.is_empty() {
            return due;
        }

        let targets = self.rendering.targets.iter();
        let changes: Vec<_> = targets.map(|it| self.changed(it, sources)).collect();
        let planner = self.planner(trusted);
        due.retain(|at| {
            let source = &sources[*at];
            match &changes[source.unit.target] {
                Changed::Sources(names) => {
                    source.error.is_some()
                        || names.contains(&state_name(source.unit))
                        || has_work(source, &planner)
                }
                Changed::SomeHaveGone => true,
            }
        });
        due
    }

    fn changed(&self, target: &RenderedTarget<'a>, sources: &[Surveyed<'a, '_>]) -> Changed {
        let state = &target.state_file.state;
        let mut seen = seen_in(target, sources, sources);
        keep_hidden(target, sources, &mut seen, state);
        let live: HashSet<_> = live::names(target.loaded).collect();
        let mut active = state
            .iter()
            .filter(|(.., pins)| pins.now().next().is_some());
        if self.extent != Extent::Sparse
            && active.any(|(name, ..)| !seen.contains_key(name) && !live.contains(name))
        {
            return Changed::SomeHaveGone;
        }
        let states = [state, self.state_before(target)];
        Changed::Sources(states.iter().flat_map(|it| differing(&seen, it)).collect())
    }
}

/// Which of a Target's sources have other images than after the last run.
enum Changed {
    Sources(HashSet<String>),
    /// Any other source may be the one that used to declare them.
    SomeHaveGone,
}

fn differing(sources: &BTreeMap<String, Seen>, state: &State) -> Vec<String> {
    let mut names = Vec::new();
    for (name, seen) in sources {
        let now: BTreeSet<_> = seen.images.values().flatten().collect();
        let pins = state.of_source(name, &BTreeSet::new());
        let had: BTreeSet<_> = pins.iter().flat_map(|pins| pins.now()).collect();
        if !now.is_subset(&had) || (!seen.is_partial && now != had) {
            names.push(name.clone());
        }
    }
    names
}

/// Whether any of a source's images is to be verified or pinned.
fn has_work<'a>(source: &Surveyed<'a, '_>, planner: &Planner<'a, '_>) -> bool {
    source.uses.iter().any(|used| {
        let earlier = Some(source.target.earlier(source.unit, used));
        let steps = planner.steps(used, earlier);
        steps.iter().any(|step| matches!(step, Step::LookUp(_)))
            || matches!(planner.pin(used, earlier, &Resolved::new()), Pin::To(_))
    })
}
