//! Judges the pinned sources by the policy that this `sync` compiles.

use std::sync::Arc;

use preclear_model::Severity;
use preclear_workloads::is_placeholder;

use super::Run;
use crate::check::Judge;
use crate::hidden::Places;
use crate::sources::Unit;
use crate::sync::Report;
use crate::sync::uses::{Finder, Surveyed};
use crate::{Code, Diagnostic, Result, TrustedApprovals};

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
}
