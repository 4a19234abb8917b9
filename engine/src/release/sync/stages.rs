//! The stages of one `sync`, in order.

use std::collections::HashSet;

use preclear_sources::{Pinned, Unit};
use preclear_workloads::Object;

use super::base::Base;
use super::excuses::id_of;
use super::fold::once_each;
use super::unpinned::is_old_news;
use super::verdicts::unseen_in;
use super::write::Changes;
use super::{Options, Report, out_of_date};
use crate::approvals::Store;
use crate::project::history::Extent;
use crate::release::compile;
use crate::release::plan::{Pin, Planner, Request, Resolved, Step};
use crate::release::survey::ImageUse;
use crate::release::targets::{RenderedTarget, Rendering, Surveyed};
use crate::release::unseen::is_unseen;
use crate::release::verify::{Purpose, Recheck, Verification};
use crate::{Context, Error, Finding, Result, Signing, TrustedApprovals};

pub(super) struct Stages<'a, 'run> {
    pub rendering: &'run Rendering<'a>,
    pub options: &'run Options,
    pub base: Option<&'run Base>,
    pub extent: Extent,
    pub context: &'run Context<'run>,
}

impl<'a, 'run> Stages<'a, 'run> {
    /// `trusted` is what `store` holds to begin with.
    pub(super) fn run(
        &self,
        before: &[Surveyed<'a, 'run>],
        mut store: Store<'a>,
        trusted: TrustedApprovals<'a>,
        report: &mut Report,
    ) -> Result<()> {
        let excused = self.excused(before, &trusted, &mut report.remarks)?;
        let is_due = |source: &&Surveyed<'_, '_>| {
            self.is_chosen(source.target) && !excused.contains(&id_of(source))
        };
        let chosen: Vec<_> = before.iter().filter(is_due).collect();
        Error::all(chosen.iter().filter_map(|source| source.error.clone()))
            .map_err(|error| Error::new(error.failure, once_each(error.findings)))?;
        let findings = chosen.iter().flat_map(|source| source.unit.findings());
        report
            .remarks
            .extend(findings.filter(|finding| !is_unseen(finding)));

        let resolved = self.verify(&chosen, trusted, &mut store, report)?;
        if report.has_failed() {
            report.verdicts = unseen_in(&chosen);
            return Ok(());
        }

        let pinned = self.pin(&chosen, &store, &resolved)?;
        let unplaced = pinned.unplaced.iter();
        report
            .remarks
            .extend(unplaced.filter(|it| !is_old_news(it, &chosen)).cloned());
        let after = self.rendering.survey_pinned(before, &pinned.units);
        self.verify_takings(&after, &excused, &mut store, report)?;
        let live = self.read_live(&after, &mut store, report)?;
        let states = self.retain(before, &after, &excused, live, &mut store, report)?;

        let trusted = TrustedApprovals::of_store(&store);
        let mut folders = Vec::new();
        for (target, state) in &states {
            let trusted = trusted.only(&target.loaded.policies());
            let folder = target.loaded.output_folder();
            let kept = compile::kept_for_check(self.options.check, &folder)?;
            let (options, in_use) = (&target.loaded.options, state.in_use());
            let compilation =
                compile::compile_keeping(&trusted, options, in_use.clone(), &kept, self.context)?;
            folders.push(compilation.plan(&folder, self.options.old_files)?);
            self.check(target, &after, &excused, &trusted, in_use, report)?;
        }
        // What is written is read and held once more, so make room for that.
        drop(after);

        report.verdicts.close();
        if report.has_failed() {
            return Ok(());
        }
        self.write(
            &store,
            Changes::new(&store.restored, pinned.edits, &states, folders),
            report,
        )
    }

    pub(super) fn is_chosen(&self, target: &RenderedTarget<'_>) -> bool {
        self.options.targets.is_empty() || self.options.targets.contains(&target.loaded.name)
    }

    pub(super) fn planner<'t>(&self, trusted: &'t TrustedApprovals<'a>) -> Planner<'a, 't> {
        Planner {
            trusted,
            now: self.context.now,
            update: false,
        }
    }

    /// An image that is approved and has not changed needs nothing, so a run costs what it releases.
    fn verify(
        &self,
        sources: &[&Surveyed<'a, '_>],
        trusted: TrustedApprovals<'a>,
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<Resolved> {
        let planner = self.planner(&trusted);
        let mut requests = Vec::new();
        for Surveyed {
            unit, target, uses, ..
        } in sources
        {
            for used in uses {
                // The check will say why an image is refused that no approval would help.
                for step in planner.steps(used, Some(target.earlier(unit, used))) {
                    if let Step::LookUp(request) = step {
                        let location = Some(self.rendering.sources.locate_at(
                            unit,
                            &used.text,
                            &used.location,
                        ));
                        requests.push(Request {
                            location,
                            text: used.image.to_string(),
                            ..request
                        });
                    }
                }
            }
        }

        let targets = self
            .rendering
            .targets
            .iter()
            .filter(|target| self.is_chosen(target));
        let policies: Vec<_> = targets
            .flat_map(|target| target.loaded.policies())
            .collect();
        let lapsed = Recheck::of_lapsed(store, &policies)?;
        if self.options.check {
            for entry in lapsed.approvals() {
                report.remarks.push(out_of_date(format!(
                    "{} has only a stale approval under policy {:?}",
                    entry.image(),
                    entry.policy
                )));
            }
            let mut seen = HashSet::new();
            requests.retain(|request| {
                !request.is_optional
                    && !planner.is_settled(request)
                    && seen.insert((request.policy.id, request.image.clone()))
            });
            report.remarks.extend(
                requests
                    .iter()
                    .filter_map(|request| not_approved(request, &trusted)),
            );
            return Ok(Resolved::new());
        }
        let run = Verification {
            lookup: &self.options.lookup,
            purpose: Purpose::Approve,
            context: self.context,
        };
        let steps = requests.into_iter().map(Step::LookUp).collect();
        let resolved = run.run(store, lapsed, steps, &mut report.approvals)?;
        if report.approvals.failure().is_none() && !matches!(self.options.signing, Signing::NoKey) {
            run.list_children(store, &mut report.approvals)?;
        }
        Ok(resolved)
    }

    fn pin(
        &self,
        sources: &[&Surveyed<'a, '_>],
        store: &Store<'a>,
        resolved: &Resolved,
    ) -> Result<Pinned> {
        let trusted = TrustedApprovals::of_store(store);
        let (planner, rendering) = (self.planner(&trusted), self.rendering);
        let pin = |unit: &Unit, used: &ImageUse<'a>| {
            planner.pin(
                used,
                Some(rendering.target_of(unit).earlier(unit, used)),
                resolved,
            )
        };

        let mut changing = HashSet::new();
        let mut errors = Vec::new();
        for Surveyed { unit, uses, .. } in sources {
            for used in uses {
                match pin(unit, used) {
                    Pin::To(_) => drop(changing.insert((unit.target, &unit.name))),
                    Pin::Refused(error) => errors.push(Error::refused([error.at(rendering
                        .sources
                        .locate_at(unit, &used.text, &used.location))])),
                    Pin::Keep | Pin::Missing(_) => {}
                }
            }
        }
        Error::all(errors)?;

        let choose = |unit: &Unit, object: &Object| {
            let mut chosen = Vec::new();
            let uses = rendering.target_of(unit).uses_in_object(unit, object);
            for (image, used) in uses.unwrap_or_default() {
                if let Pin::To(pinned) = pin(unit, &used) {
                    chosen.push((image, pinned));
                }
            }
            chosen
        };
        let is_due = |unit: &Unit| changing.contains(&(unit.target, &unit.name));
        rendering.sources.pin(is_due, &choose, self.context)
    }
}

/// There is none for an image whose approval is stale, which is reported as that.
fn not_approved(request: &Request<'_>, trusted: &TrustedApprovals<'_>) -> Option<Finding> {
    let Request { image, policy, .. } = request;
    if image.digest().is_some_and(|digest| {
        trusted
            .of(policy)
            .recorded(image.repository(), digest)
            .is_some()
    }) {
        return None;
    }
    let error = out_of_date(format!(
        "{} is not approved under policy {:?}",
        image.normal(),
        policy.name
    ));
    Some(Finding {
        location: request.location.clone(),
        ..error
    })
}
