//! Judges the pinned sources by the policy that this `sync` compiles.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use preclear_compiler::InUse;
use preclear_sources::Unit;
use preclear_workloads::is_placeholder;
use rayon::prelude::*;

use super::excuses::{SourceId, id_of};
use super::stages::Stages;
use super::{Report, unpinned};
use crate::release::check::{self, Judge};
use crate::release::live;
use crate::release::targets::{RenderedTarget, Surveyed};
use crate::release::unseen::Unseen;
use crate::{Code, Finding, LoadedTarget, Result, TrustedApprovals};

impl<'a> Stages<'a, '_> {
    pub(super) fn check(
        &self,
        target: &RenderedTarget<'a>,
        sources: &[Surveyed<'a, '_>],
        excused: &HashSet<SourceId>,
        trusted: &TrustedApprovals<'a>,
        in_use: InUse,
        report: &mut Report,
    ) -> Result<()> {
        let judge = Judge::new(
            trusted,
            &target.loaded.options.for_compiler()?.with(in_use),
            self.context.now,
        )?;
        let judged_before = report.verdicts.results.len();
        let vanished = self.vanished(target, sources);
        let each: Vec<_> = sources
            .par_iter()
            .filter(|source| source.is_of(target) && !excused.contains(&id_of(source)))
            .map(|source| self.verdicts_on(source, sources, &vanished, &judge, trusted))
            .collect();
        for verdicts in each {
            report.verdicts.append(verdicts?);
        }
        report.verdicts.remarks.extend(judge.assumptions());

        // Otherwise the reason has been given or accepted, or the images are in no manifest.
        let mut own = sources.iter().filter(|source| source.is_of(target));
        let is_unexplained = excused.is_empty()
            && live::names(target.loaded).next().is_none()
            && own.all(|source| source.unit.findings().is_empty() && !source.unit.is_list());
        if report.verdicts.results.len() == judged_before && is_unexplained {
            report.verdicts.append(nothing_checked(target.loaded));
        }
        Ok(())
    }

    pub(super) fn verdicts_on(
        &self,
        source: &Surveyed<'a, '_>,
        sources: &[Surveyed<'a, '_>],
        vanished: &BTreeSet<String>,
        judge: &Judge<'_>,
        trusted: &TrustedApprovals<'a>,
    ) -> Result<check::Report> {
        let Surveyed {
            unit, target, uses, ..
        } = source;
        let mut verdicts = if unit.is_list() {
            self.verdicts_on_list(source, trusted)
        } else {
            judge.judge(unit.inputs(), &target.surveyor(unit))?
        };
        let position = sources.element_offset(source).unwrap_or_default();
        verdicts
            .unseen
            .retain(|it| !unpinned::is_about_a_pin(&it.finding, position, sources));
        add_unseen(&mut verdicts, unit, target.loaded);

        let planner = self.planner(trusted);
        let mismatches = uses
            .iter()
            .filter_map(|used| planner.tag_mismatch(used, Some(target.earlier(unit, used))));
        verdicts.remarks.extend(mismatches);
        verdicts
            .remarks
            .extend(uses.iter().filter_map(unpinned::outdated));
        verdicts.remarks.extend_from_slice(unit.conflicts());

        verdicts
            .findings_mut()
            .for_each(|finding| unpinned::advise(finding, source));

        self.excuse_revoked(source, vanished, trusted, &mut verdicts);
        verdicts
            .findings_mut()
            .for_each(|finding| self.relocate(finding, unit));
        Ok(verdicts)
    }

    /// Moves a finding from rendered text, which nobody sees, to the repository's own file.
    fn relocate(&self, finding: &mut Finding, unit: &Unit) {
        let Some(location) = finding.location.clone() else {
            return;
        };
        let Some(input) = unit
            .inputs()
            .iter()
            .find(|input| Arc::ptr_eq(&input.source, location.source()))
        else {
            return;
        };
        let text = &location.source().text()[location.span()];

        if input.path.is_none() {
            finding.location = Some(self.rendering.sources.locate(unit, text));
        }
    }
}

/// Adds what a source itself lacks to the verdicts on its objects, and applies the `accept`.
fn add_unseen(verdicts: &mut check::Report, unit: &Unit, target: &LoadedTarget) {
    // Flux's and Argo CD's objects have been followed, and their sources say where that failed.
    verdicts
        .unseen
        .retain(|unseen| unseen.finding.code != Code::NotRendered);
    let own = Unseen::in_source(unit, target);

    // The deploying tool fills such an image in, so the cluster never sees it as it is here.
    let lacks_a_value =
        |it: &Unseen| matches!(it.finding.code, Code::UnsetVariable | Code::EncryptedValue);
    if own.iter().any(lacks_a_value) {
        let is_filled_in = |finding: &Finding| {
            let location = finding.location.as_ref();
            location.is_some_and(|at| is_placeholder(&at.source().text()[at.span()]))
        };
        verdicts
            .unseen
            .retain(|unseen| !is_filled_in(&unseen.finding));
        verdicts.results.retain_mut(|result| {
            let dropped = result
                .findings
                .extract_if(.., |it| is_filled_in(it))
                .count();
            dropped == 0 || !result.findings.is_empty()
        });
    }
    verdicts.unseen.extend(own);
    verdicts.accept(&unit.names(), target);
}

fn nothing_checked(target: &LoadedTarget) -> check::Report {
    let message = format!(
        "the sources of Target {:?} hold no workload, so nothing was checked",
        target.name
    );
    let finding = Finding::warning(Code::NothingChecked, message)
        .at(target.location.clone())
        .help("name what the cluster runs in its `sources`");
    let mut report = check::Report::default();
    report
        .unseen
        .push(Unseen::new(format!("Target {}", target.name), finding).under(&target.policies()));
    report.accept(&[], target);
    report
}

/// What the sources lack, for a run that stops before it judges them.
pub(super) fn unseen_in(sources: &[&Surveyed<'_, '_>]) -> check::Report {
    let mut all = check::Report::default();
    for source in sources {
        let mut verdicts = check::Report::default();
        add_unseen(&mut verdicts, source.unit, source.target.loaded);
        all.append(verdicts);
    }
    all.close();
    all
}
