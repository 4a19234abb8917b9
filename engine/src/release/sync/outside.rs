//! The parts of `sync` for images that no manifest shows: lists, registries and clusters.

use std::collections::BTreeMap;

use preclear_model::Severity;
use preclear_model::image::Reference;
use preclear_model::policy::Verdict;

use super::Report;
use super::stages::Stages;
use crate::approvals::Store;
use crate::release::check;
use crate::release::live::{self, Found, Live};
use crate::release::state::Seen;
use crate::release::targets::Surveyed;
use crate::{Code, Finding, Result, TrustedApprovals};

impl<'a> Stages<'a, '_> {
    /// What the `registry` and `cluster` sources have, by the name of their Target. Without `--live`
    /// they stand as they were last read.
    pub(super) fn read_live(
        &self,
        sources: &[Surveyed<'a, '_>],
        store: &mut Store<'a>,
        report: &mut Report,
    ) -> Result<BTreeMap<String, Found>> {
        let mut found = BTreeMap::new();
        for target in self
            .rendering
            .targets
            .iter()
            .filter(|target| self.is_chosen(target))
        {
            let mut of_target: Found = live::names(target.loaded)
                .map(|name| (name, Seen::nothing()))
                .collect();
            if self.options.live {
                let uses = sources
                    .iter()
                    .filter(|source| source.is_of(target) && !source.unit.is_list())
                    .flat_map(|source| &source.uses);
                let in_git = uses.flat_map(|used| {
                    let image = used.identity();
                    [
                        Reference::new(image.repository().clone(), image.tag().cloned(), None),
                        image,
                    ]
                });
                let live = Live {
                    target: target.loaded,
                    in_git: in_git.collect(),
                    lookup: &self.options.lookup,
                    context: self.context,
                };
                of_target = live.read(store, &mut report.approvals)?;
            }
            found.insert(target.loaded.name.clone(), of_target);
        }
        Ok(found)
    }

    /// A listed image has no namespace or Pod to send to the cluster, so its rules judge it.
    pub(super) fn verdicts_on_list(
        &self,
        list: &Surveyed<'a, '_>,
        trusted: &TrustedApprovals<'a>,
    ) -> check::Report {
        let mut verdicts = check::Report::default();
        for used in &list.uses {
            for policy in &used.policies {
                let (approvals, setting) = (trusted.of(policy), used.setting(self.context.now));
                let severity = match policy.verdict(&policy.decide(&used.text, setting, approvals))
                {
                    Verdict::Admit => continue,
                    Verdict::Warn => Severity::Warning,
                    Verdict::Deny => Severity::Error,
                };
                let reason = check::reason(&used.text, policy, approvals, Some(setting));
                let message = format!(
                    "under policy {:?}, the listed image {} {reason}",
                    policy.name, used.text
                );
                verdicts.remarks.push(
                    Finding::new(severity, Code::ImagePolicy, message).at(used.location.clone()),
                );
            }
        }
        verdicts
    }
}
