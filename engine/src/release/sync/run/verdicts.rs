//! Judges the pinned sources by the policy that this `sync` compiles.

use std::sync::Arc;

use preclear_model::Severity;
use preclear_sources::Unit;
use preclear_workloads::is_placeholder;

use super::Run;
use crate::release::check::Judge;
use crate::release::hidden::Places;
use crate::release::sync::Report;
use crate::release::sync::uses::{Finder, Surveyed};
use crate::{Code, Finding, Result, TrustedApprovals};

impl<'a> Run<'a, '_> {
    pub(super) fn check(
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
                Finding::warning(Code::NothingChecked, message).at(finder.target.location.clone()),
            );
        }
        let placed = verdicts
            .results
            .iter_mut()
            .flat_map(|result| &mut result.findings);
        placed
            .chain(&mut verdicts.remarks)
            .for_each(|finding| self.relocate(finding, &units));
        report.verdicts.results.extend(verdicts.results);
        report.verdicts.remarks.extend(verdicts.remarks);
        Ok(())
    }

    /// Moves a finding from rendered text, which nobody sees, to the repository's own file.
    fn relocate(&self, finding: &mut Finding, units: &[&Unit]) {
        let Some(location) = finding.location.clone() else {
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
                .findings()
                .iter()
                .any(|warning| warning.code == Code::UnsetVariable)
        {
            finding.severity = finding.severity.min(Severity::Warning);
        }
        if input.path.is_none() {
            finding.location = Some(self.sources.locate(unit, text));
        }
    }
}
