//! Brings each Target's state up to date, and removes the approvals that have left it.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::tz::TimeZone;
use preclear_model::image::{Reference, Repository};

use super::Report;
use super::excuses::SourceId;
use super::remember::{next_state, seen_in};
use super::stages::Stages;
use super::unrendered::{keep_hidden, leave_alone};
use crate::approvals::Store;
use crate::approvals::retention::{ImageSet, outdated};
use crate::project::history::Extent;
use crate::release::live::Found;
use crate::release::prune::{in_use, partial_view};
use crate::release::state::{Seen, State};
use crate::release::targets::{RenderedTarget, Surveyed};
use crate::{Result, TrustedApprovals};

impl<'a, 'run> Stages<'a, 'run> {
    /// Gives the state of each Target that the run is for.
    ///
    /// Only the repositories that this run approves lose anything, so that other teams' files, and
    /// `--check`, do not depend on the clock.
    pub(super) fn retain(
        &self,
        before: &[Surveyed<'a, '_>],
        after: &[Surveyed<'a, '_>],
        excused: &HashSet<SourceId>,
        mut live: BTreeMap<String, Found>,
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<Vec<(&'run RenderedTarget<'a>, State)>> {
        let today = TimeZone::UTC.to_datetime(self.context.now).date();
        let approved: HashSet<_> = store
            .records
            .iter()
            .flat_map(|records| {
                let mirrors = &records.policy.mirrors;
                records
                    .newly_approved()
                    .flat_map(|repository| mirrors.all_names(repository))
            })
            .collect();
        let trusted = LazyCell::new(|| TrustedApprovals::of_store(store));
        let mut states = Vec::new();
        for target in &self.rendering.targets {
            let mut state = target.state_file.state.clone();
            if self.is_chosen(target) {
                for (_, pins) in state
                    .pins_mut()
                    .filter(|(repository, _)| approved.contains(*repository))
                {
                    pins.gone
                        .values_mut()
                        .for_each(|since| *since = since.or(Some(today)));
                }
                let mut sources = seen_in(target, before, after);
                let mut unrendered = keep_hidden(target, after, &mut sources, &state);
                sources.extend(live.remove(&target.loaded.name).unwrap_or_default());
                let left_alone = excused
                    .iter()
                    .filter(|(name, _)| *name == target.loaded.name);
                for (_, source) in left_alone {
                    sources.insert(source.clone(), Seen::nothing());
                    leave_alone(&mut unrendered, source, &state);
                }
                if self.extent == Extent::Sparse {
                    unrendered.clone_from(&state.unrendered);
                    for (source, ..) in state.iter() {
                        sources.entry(source.into()).or_insert_with(Seen::nothing);
                    }
                }
                let releases;
                (state, releases) = next_state(target, &state, &sources, today);
                state.unrendered = unrendered;
                if let Some(at_fork) = self.base.and_then(|base| base.state(&target.loaded.name)) {
                    state.remember_base(at_fork, |image| is_recorded(image, &trusted));
                    if !self.options.check {
                        state.undate_images_of(at_fork);
                    }
                }
                report.releases.extend(releases);
            }
            states.push((target, state));
        }

        drop(trusted);
        self.remove_outdated(after, &states, store, report)?;
        states.retain(|(target, _)| self.is_chosen(target));
        let released = report
            .releases
            .iter()
            .map(|release| release.image.repository());
        let released: HashSet<_> = released.chain(&approved).collect();
        if !released.is_empty() {
            forget_unapproved(&mut states, &released, &TrustedApprovals::of_store(store));
        }
        Ok(states)
    }

    fn remove_outdated(
        &self,
        sources: &[Surveyed<'a, '_>],
        states: &[(&RenderedTarget<'a>, State)],
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<()> {
        let project = store.project;
        let mut due = Vec::new();
        for records in &store.records {
            let repositories: BTreeSet<_> = records.newly_approved().cloned().collect();
            if let Some(retention) = records
                .policy
                .retention
                .filter(|_| !repositories.is_empty())
            {
                due.push((records.policy, retention, repositories));
            }
        }
        let all_pins = || {
            states
                .iter()
                .flat_map(|(_, state)| state.iter())
                .map(|(.., pins)| pins)
        };
        if due.is_empty() || all_pins().all(|pins| pins.gone.is_empty()) {
            return Ok(());
        }
        if let Some(mut why) = partial_view(project, self.extent, sources)? {
            why.message += ", so no old approval was removed";
            report.held_up = Some(why);
            return Ok(());
        }

        // An approval that no source ever had was made by name, for something that we cannot see.
        let mut once_used = ImageSet::default();
        once_used.add(all_pins().flat_map(|pins| pins.gone.keys()));
        for (policy, retention, repositories) in due {
            let held = in_use(sources, all_pins(), retention, self.context.now);
            let of_base = self
                .base
                .map(|base| base.keeps(policy, self.context.now))
                .unwrap_or_default();
            let approvals = store[policy.id].approvals();
            for repository in &repositories {
                for entry in outdated(
                    project,
                    policy,
                    &approvals,
                    repository,
                    retention,
                    self.context.now,
                ) {
                    // A release is not held up for the sake of an old entry in a lock.
                    if once_used.has(entry)
                        && !held.has(entry)
                        && !of_base.has(entry)
                        && let Ok(files) = store[policy.id].remove(entry)
                    {
                        report.removed.extend(
                            files
                                .iter()
                                .map(|file| (file.display().to_string(), entry.clone())),
                        );
                    }
                }
            }
        }
        Ok(())
    }
}

/// An image that is gone is remembered only for as long as it has an approval to lose.
fn forget_unapproved(
    states: &mut [(&RenderedTarget<'_>, State)],
    repositories: &HashSet<&Repository>,
    trusted: &TrustedApprovals<'_>,
) {
    for (repository, pins) in states.iter_mut().flat_map(|(_, state)| state.pins_mut()) {
        if repositories.contains(repository) {
            pins.gone.retain(|image, _| is_recorded(image, trusted));
        }
    }
}

fn is_recorded(image: &Reference, trusted: &TrustedApprovals<'_>) -> bool {
    trusted.iter().any(|(policy, approvals)| {
        let digest = approvals.digest_of(image);
        let names = policy.mirrors.all_names(image.repository());
        digest.is_some_and(|digest| {
            names
                .iter()
                .any(|name| approvals.recorded(name, digest).is_some())
        })
    })
}
