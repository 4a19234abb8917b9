//! Has the approved images that sources newly take verified again, where their evidence can lapse.

use std::collections::{BTreeSet, HashSet};

use super::excuses::{SourceId, id_of};
use super::stages::Stages;
use super::{Report, out_of_date};
use crate::approvals::Store;
use crate::project::history::Extent;
use crate::release::plan::{History, Taking};
use crate::release::targets::{RenderedTarget, Surveyed, state_name};
use crate::release::verify::{Purpose, Verification};
use crate::{Finding, Result, TrustedApprovals};

impl<'a> Stages<'a, '_> {
    /// `sources` are those of all Targets, with this run's pins.
    pub(super) fn verify_takings(
        &self,
        sources: &[Surveyed<'a, '_>],
        excused: &HashSet<SourceId>,
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<()> {
        let mut rules = store.project.policies().flat_map(|policy| &policy.rules);
        if !rules.any(|rule| rule.can_lapse()) {
            return Ok(());
        }
        let trusted = TrustedApprovals::of_store(store);
        let mut takings = Vec::new();
        for target in self
            .rendering
            .targets
            .iter()
            .filter(|target| self.is_chosen(target))
        {
            takings.extend(self.takings_in(target, sources, excused, &trusted));
        }
        if self.options.check {
            let mut seen = HashSet::new();
            let unproven = takings
                .iter()
                .filter(|it| !it.is_recorded && !it.request.is_optional);
            report.remarks.extend(
                unproven
                    .map(not_verified)
                    .filter(|it| seen.insert(it.message.clone())),
            );
            return Ok(());
        }
        let run = Verification {
            lookup: &self.options.lookup,
            purpose: Purpose::Approve,
            context: self.context,
        };
        run.again_for(takings, store, &mut report.approvals)
    }

    fn takings_in(
        &self,
        target: &RenderedTarget<'a>,
        sources: &[Surveyed<'a, '_>],
        excused: &HashSet<SourceId>,
        trusted: &TrustedApprovals<'a>,
    ) -> Vec<Taking<'a>> {
        let planner = self.planner(trusted);
        // A source that is only out of sight has not been renamed.
        let vanished = if self.extent == Extent::Sparse {
            BTreeSet::new()
        } else {
            self.vanished(target, sources)
        };
        let is_due =
            |source: &&Surveyed<'_, '_>| source.is_of(target) && !excused.contains(&id_of(source));
        let mut takings = Vec::new();
        for Surveyed { unit, uses, .. } in sources.iter().filter(is_due) {
            let source = state_name(unit);
            let [before, in_checkout] =
                [self.state_before(target), &target.state_file.state].map(|state| History {
                    target: &target.loaded.name,
                    source: &source,
                    pins: state.of_source(&source, &vanished),
                });
            for used in uses {
                for mut taking in planner.takings(used, &before) {
                    // An earlier run on this pull request has done it.
                    if taking.is_recorded && in_checkout.holds(&used.identity()) {
                        continue;
                    }
                    taking.request.location = Some(self.rendering.sources.locate_at(
                        unit,
                        &used.text,
                        &used.location,
                    ));
                    takings.push(taking);
                }
            }
        }
        takings
    }
}

fn not_verified(Taking { request, taker, .. }: &Taking<'_>) -> Finding {
    let error = out_of_date(format!(
        "{} is new to {} of Target {:?}, and its evidence has not been verified again under policy {:?}",
        request.text, taker.source, taker.target, request.policy.name
    ));
    Finding {
        location: request.location.clone(),
        ..error
    }
}
