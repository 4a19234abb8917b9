//! Chooses the sources that are rendered again, since nothing is signed, pinned or removed on the
//! word of the render cache.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use preclear_sources::Afresh;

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
    ) -> Vec<(usize, Afresh)> {
        let rendered = &self.rendering.sources;
        let mut cached: Vec<_> = sources.iter().enumerate().collect();
        cached.retain(|(_, source)| {
            !self.options.check
                && self.is_chosen(source.target)
                && (rendered.rests_on_cached_renderings(source.unit)
                    || rendered.rests_on_cached_charts(source.unit))
        });
        let mut due = Vec::new();
        if cached.is_empty() {
            return due;
        }

        let targets = self.rendering.targets.iter();
        let changes: Vec<_> = targets.map(|it| self.changes(it, sources)).collect();
        let planner = self.planner(trusted);
        for (position, source) in cached {
            let changes = &changes[source.unit.target];
            if changes.sources.contains(&state_name(source.unit)) || has_work(source, &planner) {
                due.push((position, Afresh::WithCharts));
            } else if (source.error.is_some() || changes.some_have_gone)
                && rendered.rests_on_cached_renderings(source.unit)
            {
                // One team's change must not wait for another team's chart repository.
                due.push((position, Afresh::Renderings));
            }
        }
        due
    }

    fn changes(&self, target: &RenderedTarget<'a>, sources: &[Surveyed<'a, '_>]) -> Changes {
        let state = &target.state_file.state;
        let mut seen = seen_in(target, sources, sources);
        keep_hidden(target, sources, &mut seen, state);
        let live: HashSet<_> = live::names(target.loaded).collect();
        let mut active = state
            .iter()
            .filter(|(.., pins)| pins.now().next().is_some());
        let states = [state, self.state_before(target)];
        Changes {
            sources: states.iter().flat_map(|it| differing(&seen, it)).collect(),
            some_have_gone: self.extent != Extent::Sparse
                && active.any(|(name, ..)| !seen.contains_key(name) && !live.contains(name)),
        }
    }
}

/// How a Target's sources differ from those of the last run.
struct Changes {
    /// The ones that have other images.
    sources: HashSet<String>,
    /// Any other source may be the one that used to declare them.
    some_have_gone: bool,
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
