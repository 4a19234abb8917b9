//! Removes the old approvals of the repositories that this `sync` releases.

use std::collections::HashSet;

use preclear_model::image::Repository;

use super::Run;
use crate::approvals::Store;
use crate::release::prune::{Keep, Pruner, Used};
use crate::release::sync::Report;
use crate::release::sync::history::History;
use crate::release::sync::uses::{ImageUse, Surveyed};
use crate::{Code, Finding, LoadedPolicy};

impl<'a> Run<'a, '_> {
    /// Only the repositories that this run approves lose anything, so that other teams' files, and
    /// `--check`, do not depend on the clock.
    pub(super) fn apply_retention(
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
                .push(Finding::warning(Code::NotRendered, message));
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
                    .flat_map(|(.., pins)| pins.now())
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
}
