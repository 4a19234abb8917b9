//! The steps of one `sync`, in order.

mod remember;
mod retention;
mod verdicts;

use std::collections::HashSet;

use preclear_sources::{Pinned, Sources, Unit};
use preclear_workloads::Object;

use super::history::{History, HistoryFile, Pins};
use super::releases::{Releases, remembered};
use super::uses::{Finder, ImageUse, Surveyed, survey};
use super::{Options, Report};
use crate::approvals::{Store, has_approvals};
use crate::release::approve::{self, Findings, ImageRequest, Purpose, Recheck, Requests, Subject};
use crate::release::compile::{self, Plan};
use crate::{Code, Context, Error, Failure, Finding, LoadedPolicy, Result, files};

/// `finders` and `histories` have one item for each Target.
pub(super) struct Run<'a, 'run> {
    pub sources: &'run Sources,
    pub finders: &'run [Finder<'a, 'run>],
    pub histories: &'run [HistoryFile],
    pub options: &'run Options,
    pub context: &'run Context<'run>,
}

impl<'a, 'run> Run<'a, 'run> {
    pub(super) fn carry_out(&self, mut store: Store<'a>) -> Result<Report> {
        let before = survey(self.sources.units(), self.finders);
        let chosen: Vec<_> = before
            .iter()
            .filter(|source| self.is_chosen(source.finder))
            .collect();
        Error::all(chosen.iter().filter_map(|source| source.error.clone()))?;
        let mut report = Report {
            failure: None,
            approvals: approve::Report::new(store.policies),
            releases: Vec::new(),
            removed: Vec::new(),
            verdicts: Default::default(),
            changed: Vec::new(),
            remarks: chosen
                .iter()
                .flat_map(|source| source.unit.findings())
                .collect(),
        };

        let findings = self.approve(&chosen, &mut store, &mut report)?;
        if report.failure.is_some() {
            return Ok(report.unwritten());
        }
        let pinned = self.pin(&chosen, &store, &findings)?;
        report.remarks.extend(pinned.unplaced.iter().cloned());
        let after = survey(&pinned.units, self.finders);
        let histories: Vec<_> = (0..self.finders.len())
            .map(|target| self.history(target, &before, &after, &mut report))
            .collect();
        self.apply_retention(
            &findings.approved,
            &after,
            &histories,
            &mut store,
            &mut report,
        );

        let trusted = store.approvals();
        let mut plans = Vec::new();
        for finder in self.finders.iter().filter(|finder| self.is_chosen(finder)) {
            let trusted = trusted.only(&finder.target.policies);
            let compilation = compile::compile(&trusted, &finder.target.options, self.context)?;
            plans.push(compilation.plan(&finder.target.output_folder(), self.options.old_files)?);
            self.check(finder, &after, &trusted, &mut report)?;
        }
        if report.verdicts.findings().any(Finding::is_error) {
            report.failure = Some(Failure::Refused);
            return Ok(report.unwritten());
        }
        self.write(&store, &histories, &pinned, &plans, &mut report)?;
        Ok(report)
    }

    fn is_chosen(&self, finder: &Finder<'_, '_>) -> bool {
        self.options.targets.is_empty() || self.options.targets.contains(&finder.target.name)
    }

    fn remembered(&self, unit: &Unit, found: &ImageUse<'_>) -> Option<&Pins> {
        remembered(&self.histories[unit.target].history, &unit.name, found)
    }

    fn approve(
        &self,
        chosen: &[&Surveyed<'a, '_>],
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<Findings<'a>> {
        let trusted = store.approvals();
        let releases = Releases {
            store,
            trusted: &trusted,
            now: self.context.now,
        };
        let platform = self.options.lookup.platform.as_ref();
        let mut requests = Requests::default();
        for Surveyed { unit, uses, .. } in chosen {
            for found in uses {
                let subject = |policy: &LoadedPolicy| {
                    Subject::new(
                        policy,
                        &found.image,
                        Some(self.sources.locate(unit, &found.text)),
                    )
                };
                requests.extend(releases.requests(
                    found,
                    self.remembered(unit, found),
                    platform,
                    subject,
                ));
            }
        }
        if self.options.check {
            let due = requests.iter().filter(|request| {
                !request.is_optional && !releases.is_settled(request.policy, &request.image)
            });
            for request in due {
                let ImageRequest { image, policy, .. } = request;
                let state = if releases.is_stale(policy, image) {
                    "has only a stale approval"
                } else {
                    "is not approved"
                };
                let message = format!("{image} {state} under policy {:?}", policy.name);
                report
                    .remarks
                    .push(request.subject.locate(out_of_date(message)));
                report.failure = Some(Failure::Refused);
            }
        }
        if self.options.check || requests.is_empty() {
            return Ok(Findings::default());
        }
        let run = approve::Run {
            lookup: &self.options.lookup,
            purpose: Purpose::Approve { lock: None },
            context: self.context,
        };
        let findings =
            run.carry_out(store, &Recheck::default(), &requests, &mut report.approvals)?;
        report.failure = report.approvals.failure();
        // A policy that asks only for digests needs no approver: its pins in the sources are enough.
        let unstored = findings
            .unstored
            .iter()
            .filter(|(policy, _)| has_approvals(policy));
        Error::all(unstored.map(|(_, why)| why.clone()))?;
        Ok(findings)
    }

    fn pin(
        &self,
        chosen: &[&Surveyed<'a, '_>],
        store: &Store<'a>,
        findings: &Findings<'_>,
    ) -> Result<Pinned> {
        let trusted = store.approvals();
        let releases = Releases {
            store,
            trusted: &trusted,
            now: self.context.now,
        };
        let pin = |unit: &Unit, found: &ImageUse<'a>| {
            releases.pin(found, self.remembered(unit, found), &findings.digests)
        };
        let mut changing = HashSet::new();
        let mut errors = Vec::new();
        for Surveyed { unit, uses, .. } in chosen {
            for found in uses {
                match pin(unit, found) {
                    Ok(Some(_)) => changing.extend([(unit.target, unit.name.clone())]),
                    Ok(None) => {}
                    Err(error) => errors.push(Error::refused([
                        error.at(self.sources.locate(unit, &found.text))
                    ])),
                }
            }
        }
        Error::all(errors)?;
        let finders = self.finders;
        let choose = |unit: &Unit, object: &Object| {
            if !changing.contains(&(unit.target, unit.name.clone())) {
                return Vec::new();
            }
            let uses = finders[unit.target]
                .in_object(unit, object)
                .into_iter()
                .flatten();
            uses.filter_map(|(image, found)| Some((image, pin(unit, &found).ok()??)))
                .collect()
        };
        self.sources.pin(&choose, self.context)
    }

    /// In this order the next run finishes the work, wherever this one is cut off: a pin is never
    /// written before its approval, nor a digest overwritten before the history has it.
    fn write(
        &self,
        store: &Store<'a>,
        histories: &[Option<History>],
        pinned: &Pinned,
        plans: &[Plan],
        report: &mut Report,
    ) -> Result<()> {
        let updates = self
            .histories
            .iter()
            .zip(histories)
            .filter_map(|(file, new)| Some((&file.path, file.update(new.as_ref()?)?)));
        let updates: Vec<_> = updates.collect();
        report
            .changed
            .extend(pinned.edits.iter().map(|edit| edit.path.clone()));
        report
            .changed
            .extend(updates.iter().map(|(path, _)| (*path).clone()));
        for plan in plans {
            report.changed.extend(
                plan.changed()
                    .chain(plan.removed())
                    .map(|name| plan.folder().join(name)),
            );
        }
        if self.options.check {
            report.remarks.extend(
                report
                    .changed
                    .iter()
                    .map(|path| out_of_date(format!("{} is out of date", path.display()))),
            );
            report.failure = (!report.changed.is_empty()).then_some(Failure::Refused);
            return Ok(());
        }

        report
            .changed
            .iter()
            .try_for_each(|path| files::check_writable(path))?;
        store.policies.check_unedited()?;
        report.approvals.written = store.save(&self.options.signing, self.context)?;
        // Saving locks these folders too, so this cannot come before it.
        let _file_locks = store.policies.keep_emergencies_out(self.context);
        store.policies.check_unedited()?;
        report
            .changed
            .splice(..0, report.approvals.written.iter().map(Into::into));
        for (path, text) in updates {
            files::write_atomic(path, text.as_bytes())?;
        }
        for edit in &pinned.edits {
            files::write_atomic(&edit.path, &edit.bytes)?;
        }
        plans.iter().try_for_each(Plan::write)
    }
}

impl Report {
    /// The report of a run that failed before it wrote anything.
    fn unwritten(mut self) -> Self {
        self.approvals.nothing_was_written();
        self.releases.clear();
        self.removed.clear();
        self
    }
}

fn out_of_date(message: String) -> Finding {
    Finding::error(Code::OutOfDate, message).help("run `preclear sync`, and commit the result")
}
