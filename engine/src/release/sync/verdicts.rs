//! Judges the pinned sources by the policy that this `sync` compiles.

use std::sync::Arc;

use preclear_model::Severity;
use preclear_sources::Unit;
use preclear_workloads::is_placeholder;

use super::stages::Stages;
use super::{Report, unpinned};
use crate::release::check::Judge;
use crate::release::targets::{RenderedTarget, Surveyed};
use crate::{Code, Finding, Result, TrustedApprovals};

impl<'a> Stages<'a, '_> {
    pub(super) fn check(
        &self,
        target: &RenderedTarget<'a>,
        sources: &[Surveyed<'a, '_>],
        trusted: &TrustedApprovals<'a>,
        report: &mut Report,
    ) -> Result<()> {
        let planner = self.planner(trusted);
        let mut judge = Judge::new(
            trusted,
            &target.loaded.options.for_compiler()?,
            self.context.now,
        )?;
        let judged_before = report.verdicts.results.len();
        for (position, source) in sources.iter().enumerate() {
            if source.target.loaded.name != target.loaded.name {
                continue;
            }
            let Surveyed { unit, uses, .. } = source;
            let mut verdicts = judge.judge(unit.inputs(), &target.surveyor(unit))?;
            // Flux's and Argo CD's objects have been followed, and their sources say where that failed.
            verdicts
                .remarks
                .retain(|remark| remark.code != Code::NotRendered);
            let mismatches = uses
                .iter()
                .filter_map(|used| planner.tag_mismatch(used, Some(target.earlier(unit, used))));
            verdicts.remarks.extend(mismatches);
            verdicts
                .remarks
                .extend(uses.iter().filter_map(unpinned::outdated));
            verdicts.remarks.extend_from_slice(unit.conflicts());
            verdicts
                .remarks
                .retain(|remark| !unpinned::is_about_a_pin(remark, position, sources));

            let of_workloads = verdicts
                .results
                .iter_mut()
                .flat_map(|result| &mut result.findings);
            for finding in of_workloads.chain(&mut verdicts.remarks) {
                unpinned::advise(finding, source);
                self.relocate(finding, unit);
            }
            report.verdicts.results.extend(verdicts.results);
            report.verdicts.remarks.extend(verdicts.remarks);
        }
        report.verdicts.remarks.extend(judge.assumptions());

        if report.verdicts.results.len() == judged_before {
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
