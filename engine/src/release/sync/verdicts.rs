//! Judges the pinned sources by the policy that this `sync` compiles.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use preclear_model::Severity;
use preclear_sources::Unit;
use preclear_workloads::is_placeholder;

use super::excuses::{SourceId, id_of};
use super::stages::Stages;
use super::{Report, unpinned};
use crate::release::check::{self, Judge};
use crate::release::targets::{RenderedTarget, Surveyed};
use crate::{Code, Finding, Result, TrustedApprovals};

impl<'a> Stages<'a, '_> {
    pub(super) fn check(
        &self,
        target: &RenderedTarget<'a>,
        sources: &[Surveyed<'a, '_>],
        excused: &HashSet<SourceId>,
        trusted: &TrustedApprovals<'a>,
        report: &mut Report,
    ) -> Result<()> {
        let mut judge = Judge::new(
            trusted,
            &target.loaded.options.for_compiler()?,
            self.context.now,
        )?;
        let judged_before = report.verdicts.results.len();
        let vanished = self.vanished(target, sources);
        for source in sources
            .iter()
            .filter(|source| source.is_of(target) && !excused.contains(&id_of(source)))
        {
            let verdicts = self.verdicts_on(source, sources, &vanished, &mut judge, trusted)?;
            report.verdicts.results.extend(verdicts.results);
            report.verdicts.remarks.extend(verdicts.remarks);
        }
        report.verdicts.remarks.extend(judge.assumptions());

        if report.verdicts.results.len() == judged_before && excused.is_empty() {
            let message = format!(
                "the sources of Target {:?} hold no workload, so nothing was checked",
                target.loaded.name
            );
            report.remarks.push(
                Finding::warning(Code::NothingChecked, message).at(target.loaded.location.clone()),
            );
        }
        Ok(())
    }

    pub(super) fn verdicts_on(
        &self,
        source: &Surveyed<'a, '_>,
        sources: &[Surveyed<'a, '_>],
        vanished: &BTreeSet<String>,
        judge: &mut Judge<'_>,
        trusted: &TrustedApprovals<'a>,
    ) -> Result<check::Report> {
        let Surveyed {
            unit, target, uses, ..
        } = source;
        let mut verdicts = judge.judge(unit.inputs(), &target.surveyor(unit))?;
        // Flux's and Argo CD's objects have been followed, and their sources say where that failed.
        verdicts
            .remarks
            .retain(|remark| remark.code != Code::NotRendered);
        let planner = self.planner(trusted);
        let mismatches = uses
            .iter()
            .filter_map(|used| planner.tag_mismatch(used, Some(target.earlier(unit, used))));
        verdicts.remarks.extend(mismatches);
        verdicts
            .remarks
            .extend(uses.iter().filter_map(unpinned::outdated));
        verdicts.remarks.extend_from_slice(unit.conflicts());
        let position = sources.element_offset(source).unwrap_or_default();
        verdicts
            .remarks
            .retain(|remark| !unpinned::is_about_a_pin(remark, position, sources));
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
        // The deploying tool fills it in, and the source's own warning says that it was not seen.
        if is_placeholder(text)
            && unit
                .findings()
                .iter()
                .any(|warning| warning.code == Code::UnsetVariable)
        {
            finding.severity = finding.severity.min(Severity::Warning);
        }
        if input.path.is_none() {
            finding.location = Some(self.rendering.sources.locate(unit, text));
        }
    }
}
