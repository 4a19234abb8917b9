//! Works out what each source runs after this `sync`, and what it ran before.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::{Reference, Repository};

use super::Run;
use crate::sync::history::{History, Pins};
use crate::sync::uses::Surveyed;
use crate::sync::{Release, Report};

impl<'a> Run<'a, '_> {
    /// A Target's history once this run's pins are written. One that was not chosen keeps its own.
    pub(super) fn history(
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
