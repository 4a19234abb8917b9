//! Keeps one team's trouble from stopping the others: a source that fails in the same way on the
//! base branch, or that still has an image which has been revoked since, gives a warning.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use preclear_model::Severity;
use preclear_model::policy::Decision;

use super::base::Base;
use super::stages::Stages;
use crate::approvals::Store;
use crate::release::check::{self, Judge};
use crate::release::live;
use crate::release::state::State;
use crate::release::targets::{RenderedTarget, Rendering, Surveyed, renderers, state_name};
use crate::{Code, Finding, LoadedPolicy, Result, TrustedApprovals};

/// The name of a Target, and of one of its sources.
pub(super) type SourceId = (String, String);

pub(super) fn id_of(source: &Surveyed<'_, '_>) -> SourceId {
    (source.target.loaded.name.clone(), state_name(source.unit))
}

impl<'a> Stages<'a, '_> {
    /// The sources that the run leaves as they are, with a warning for each of their errors.
    pub(super) fn excused(
        &self,
        sources: &[Surveyed<'a, '_>],
        trusted: &TrustedApprovals<'a>,
        warnings: &mut Vec<Finding>,
    ) -> Result<HashSet<SourceId>> {
        let Some(base) = self.base else {
            return Ok(HashSet::new());
        };
        let mut errors = self.errors_by_source(sources, trusted)?;
        if errors.is_empty() {
            return Ok(HashSet::new());
        }

        // Where the base cannot be judged, it excuses nothing.
        let earlier = self.errors_at(base).unwrap_or_default();
        let messages = |errors: &[Finding]| {
            errors
                .iter()
                .map(|it| (it.code, base.without_place(&it.message)))
                .collect::<BTreeSet<_>>()
        };
        errors.retain(|id, errors| {
            earlier
                .get(id)
                .is_some_and(|earlier| messages(earlier) == messages(errors))
        });
        for source in sources.iter().filter(|source| source.error.is_some()) {
            // It may be the root of the sources that have vanished, and would excuse them all.
            if !self.vanished(source.target, sources).is_empty() {
                errors.remove(&id_of(source));
            }
        }

        for error in errors.values().flatten() {
            let help = format!(
                "it fails in the same way on {}, so this change is not held up. Its source was left as it is",
                base.name
            );
            warnings.push(error.clone().with_severity(Severity::Warning).help(help));
        }
        Ok(errors.into_keys().collect())
    }

    fn errors_at(&self, base: &Base) -> Result<BTreeMap<SourceId, Vec<Finding>>> {
        let project = base.fork.project.as_ref().map_err(Clone::clone)?;
        let context = self.context.silenced();
        let tools = renderers(
            &self.options.signing,
            &self.options.lookup.access.plain_http,
        );
        let rendering = Rendering::of(project, tools, &context)?;
        let stages = Stages {
            rendering: &rendering,
            options: self.options,
            base: None,
            extent: self.extent,
            context: &context,
        };
        let store = Store::read_damaged(project, &context)?;
        stages.errors_by_source(&rendering.survey(), &TrustedApprovals::of_store(&store))
    }

    /// What is wrong with each source as it stands, as far as can be told with no registry.
    fn errors_by_source(
        &self,
        sources: &[Surveyed<'a, '_>],
        all: &TrustedApprovals<'a>,
    ) -> Result<BTreeMap<SourceId, Vec<Finding>>> {
        let mut errors = BTreeMap::<_, Vec<_>>::new();
        for target in self
            .rendering
            .targets
            .iter()
            .filter(|target| self.is_chosen(target))
        {
            let trusted = all.only(&target.loaded.policies());
            let judge = Judge::new(
                &trusted,
                &target.loaded.options.for_compiler()?,
                self.context.now,
            )?;
            let vanished = self.vanished(target, sources);
            for source in sources.iter().filter(|source| source.is_of(target)) {
                let findings = match &source.error {
                    Some(error) => error.findings.clone(),
                    None => self
                        .verdicts_on(source, sources, &vanished, &judge, &trusted)?
                        .findings()
                        .cloned()
                        .collect(),
                };
                for error in findings.into_iter().filter(Finding::is_error) {
                    errors.entry(id_of(source)).or_default().push(error);
                }
            }
        }
        Ok(errors)
    }

    /// A Target's state before the change. A pull request's own copy of it proves nothing.
    pub(super) fn state_before<'s>(&'s self, target: &'s RenderedTarget<'a>) -> &'s State {
        static NONE: State = State::new();
        match self.base {
            Some(base) => base.state(&target.loaded.name).unwrap_or(&NONE),
            None => &target.state_file.state,
        }
    }

    /// The sources that had images before the change, and that a Target no longer has by that name.
    pub(super) fn vanished(
        &self,
        target: &RenderedTarget<'a>,
        sources: &[Surveyed<'a, '_>],
    ) -> BTreeSet<String> {
        let own = sources.iter().filter(|source| source.is_of(target));
        let names: HashSet<_> = own
            .map(|source| state_name(source.unit))
            .chain(live::names(target.loaded))
            .collect();
        let active = self
            .state_before(target)
            .iter()
            .filter(|(.., pins)| pins.now().next().is_some());
        active
            .map(|(name, ..)| name.to_owned())
            .filter(|name| !names.contains(name))
            .collect()
    }

    /// The cluster refuses a revoked image either way. Only a source that newly takes one is at fault.
    pub(super) fn excuse_revoked(
        &self,
        source: &Surveyed<'a, '_>,
        vanished: &BTreeSet<String>,
        trusted: &TrustedApprovals<'a>,
        verdicts: &mut check::Report,
    ) {
        if !verdicts.is_refused() {
            return;
        }
        let (state, name) = (self.state_before(source.target), state_name(source.unit));
        for used in &source.uses {
            let decide = |policy: &&'a LoadedPolicy| {
                policy.decide(
                    &used.text,
                    used.setting(self.context.now),
                    trusted.of(policy),
                )
            };
            let is_revoked = used
                .policies
                .iter()
                .any(|policy| matches!(decide(policy), Decision::Revoked { .. }));
            // A source that was renamed has what it had under its old name.
            let mut names = vanished.iter().chain([&name]);
            if !is_revoked
                || !names.any(|name| {
                    state
                        .get(name, used.image.repository())
                        .has_now(&used.identity())
                })
            {
                continue;
            }
            for finding in verdicts.findings_mut() {
                let is_here = finding.location.as_ref().is_some_and(|at| {
                    Arc::ptr_eq(at.source(), used.location.source())
                        && at.span() == used.location.span()
                });
                if is_here && finding.is_error() && finding.code != Code::TagMismatch {
                    finding.severity = Severity::Warning;
                    finding.help = Some(format!(
                        "{name} had it before it was revoked. Its new Pods are refused until it takes another image"
                    ));
                }
            }
        }
    }
}
