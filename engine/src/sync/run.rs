//! The steps of one `sync`, in order.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use preclear_model::Severity;
use preclear_model::image::{Reference, Repository};
use preclear_workloads::{Object, is_placeholder};

use super::history::{History, HistoryFile, Pins};
use super::releases::{Releases, remembered};
use super::uses::{Finder, ImageUse, Surveyed, survey};
use super::{Options, Release, Report};
use crate::approve::{self, Findings, Purpose, Recheck, Requests, Subject};
use crate::check::Judge;
use crate::compile::{self, Plan};
use crate::hidden::Places;
use crate::prune::{Keep, Pruner, Used};
use crate::sources::{Pinned, Sources, Unit};
use crate::store::{Store, has_approvals};
use crate::{
    Code, Context, Diagnostic, Error, Failure, LoadedPolicy, Result, TrustedApprovals, files,
};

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
                .flat_map(|source| source.unit.diagnostics())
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
        if report.verdicts.diagnostics().any(Diagnostic::is_error) {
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
                let message = format!(
                    "{} is not approved under policy {:?}",
                    request.image, request.policy.name
                );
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

    /// A Target's history once this run's pins are written. One that was not chosen keeps its own.
    fn history(
        &self,
        target: usize,
        before: &[Surveyed<'a, '_>],
        after: &[Surveyed<'a, '_>],
        report: &mut Report,
    ) -> Option<History> {
        let finder = Some(&self.finders[target]).filter(|finder| self.is_chosen(finder))?;
        let old = &self.histories[target].history;
        let mut history = History::default();
        let names: BTreeSet<_> = after
            .iter()
            .filter(|source| source.unit.target == target)
            .map(|source| &source.unit.name)
            .collect();
        for source in names {
            let is_named = |surveyed: &&Surveyed<'_, '_>| {
                surveyed.unit.target == target && surveyed.unit.name == *source
            };
            if !after.iter().filter(is_named).all(Surveyed::is_whole) {
                // What could not be rendered may still be deployed.
                for (repository, _, pins) in old.iter().filter(|(_, name, _)| name == source) {
                    history.insert(repository.clone(), source, pins.clone());
                }
            }
            let mut written = by_repository(before.iter().filter(is_named));
            for (repository, now) in by_repository(after.iter().filter(is_named)) {
                // On a source's first run, a digest beside a raised tag is all that says what it ran.
                let digests =
                    written
                        .remove(repository)
                        .into_iter()
                        .flatten()
                        .filter_map(|image| {
                            let is_replaced =
                                !now.iter().any(|kept| kept.digest() == image.digest());
                            image
                                .digest()
                                .filter(|_| is_replaced)
                                .map(|_| image.normal())
                        });
                let earlier = old.get(repository, source).cloned().unwrap_or(Pins {
                    now: digests.collect(),
                    before: Vec::new(),
                });
                let mut replaced = earlier.now.difference(&now);
                report
                    .releases
                    .extend(now.difference(&earlier.now).map(|image| Release {
                        target: finder.target.name.clone(),
                        source: source.clone(),
                        image: image.clone(),
                        previous: replaced.next().cloned(),
                    }));
                history.insert(repository.clone(), source, earlier.followed_by(now));
            }
        }
        Some(history)
    }

    /// Only the repositories that this run approves lose anything, so that other teams' files, and
    /// `--check`, do not depend on the clock.
    fn apply_retention(
        &self,
        approved: &[(&'a LoadedPolicy, Repository)],
        sources: &[Surveyed<'a, '_>],
        histories: &[Option<History>],
        store: &mut Store<'a>,
        report: &mut Report,
    ) {
        let due = store.policies.iter().filter(|policy| {
            approved
                .iter()
                .any(|(approving, _)| approving.id == policy.id)
        });
        let due: Vec<_> = due
            .filter_map(|policy| Some((policy, Keep::of(policy)?)))
            .collect();
        if let Some(source) = sources
            .iter()
            .find(|source| !source.is_whole())
            .filter(|_| !due.is_empty())
        {
            let message = format!(
                "{} could not be rendered wholly, so no old approval was removed",
                source.unit.name
            );
            return report
                .remarks
                .push(Diagnostic::warning(Code::NotRendered, message));
        }
        let mut used = Used::default();
        used.extend(
            sources
                .iter()
                .flat_map(|source| &source.uses)
                .map(ImageUse::identity),
        );
        for (file, new) in self.histories.iter().zip(histories) {
            used.extend(
                file.history
                    .iter()
                    .flat_map(|(.., pins)| &pins.now)
                    .cloned(),
            );
            used.extend(
                new.as_ref()
                    .unwrap_or(&file.history)
                    .iter()
                    .flat_map(|(.., pins)| pins.all())
                    .cloned(),
            );
        }
        for (policy, keep) in due {
            let of_policy = approved
                .iter()
                .filter(|(approving, _)| approving.id == policy.id);
            let repositories: HashSet<_> = of_policy.map(|(_, repository)| repository).collect();
            // Any other lock may be another approver's, and could not be signed again.
            let Ok(place) = store.destination(policy, None) else {
                continue;
            };
            let outdated = Pruner {
                store,
                used: &used,
                now: self.context.now,
            }
            .outdated(policy, place, keep);
            for entry in outdated
                .into_iter()
                .filter(|entry| repositories.contains(&entry.repository))
            {
                report.removed.extend(
                    store
                        .remove(place, &entry)
                        .into_iter()
                        .map(|file| (file, entry.clone())),
                );
            }
        }
    }

    fn check(
        &self,
        finder: &Finder<'_, '_>,
        sources: &[Surveyed<'a, '_>],
        trusted: &TrustedApprovals<'_>,
        report: &mut Report,
    ) -> Result<()> {
        let units: Vec<_> = sources
            .iter()
            .filter(|source| source.finder.target.name == finder.target.name)
            .map(|source| source.unit)
            .collect();
        let mut judge = Judge::new(
            trusted,
            &finder.target.options.for_compiler()?,
            self.context.now,
        )?;
        judge.places = Places::AlsoKnown;
        for unit in &units {
            judge.manifests(unit.inputs(), &finder.scope(unit))?;
        }
        let mut verdicts = judge.finish();
        if verdicts.results.is_empty() {
            let message = format!(
                "the sources of Target {:?} hold no workload, so nothing was checked",
                finder.target.name
            );
            report.remarks.push(
                Diagnostic::warning(Code::NothingChecked, message)
                    .at(finder.target.location.clone()),
            );
        }
        let placed = verdicts
            .results
            .iter_mut()
            .flat_map(|result| &mut result.diagnostics);
        placed
            .chain(&mut verdicts.remarks)
            .for_each(|diagnostic| self.relocate(diagnostic, &units));
        report.verdicts.results.extend(verdicts.results);
        report.verdicts.remarks.extend(verdicts.remarks);
        Ok(())
    }

    /// Moves a diagnostic from rendered text, which nobody sees, to the repository's own file.
    fn relocate(&self, diagnostic: &mut Diagnostic, units: &[&Unit]) {
        let Some(location) = diagnostic.location.clone() else {
            return;
        };
        let holds = |input: &crate::inputs::Input| Arc::ptr_eq(&input.source, location.source());
        let Some((unit, input)) = units
            .iter()
            .find_map(|unit| Some((unit, unit.inputs().iter().find(|input| holds(input))?)))
        else {
            return;
        };
        let text = &location.source().text()[location.span()];
        // The deploying tool fills it in, and the source's own warning says that it was not seen.
        if is_placeholder(text)
            && unit
                .diagnostics()
                .iter()
                .any(|warning| warning.code == Code::UnsetVariable)
        {
            diagnostic.finding.severity = diagnostic.severity.min(Severity::Warning);
        }
        if input.path.is_none() {
            diagnostic.finding.location = Some(self.sources.locate(unit, text));
        }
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

        report.approvals.written = store.save(&self.options.signing, self.context)?;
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

/// The images that some policy demands a digest for.
fn by_repository<'u, 'a: 'run, 'run: 'u>(
    sources: impl Iterator<Item = &'u Surveyed<'a, 'run>>,
) -> BTreeMap<&'u Repository, BTreeSet<Reference>> {
    let mut images: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for found in sources
        .flat_map(|source| &source.uses)
        .filter(|found| found.demanding().next().is_some())
    {
        images
            .entry(found.image.repository())
            .or_default()
            .insert(found.identity());
    }
    images
}

fn out_of_date(message: String) -> Diagnostic {
    Diagnostic::error(Code::OutOfDate, message).help("run `preclear sync`, and commit the result")
}
