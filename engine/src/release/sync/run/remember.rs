//! Works out what each source runs after this `sync`, and what it ran before.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::image::{Reference, Repository};

use super::Run;
use crate::release::sync::history::{History, Pins};
use crate::release::sync::uses::Surveyed;
use crate::release::sync::{Release, Report};
use crate::words::one_line;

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
        let (before, after) = (by_source(before, target), by_source(after, target));
        let remembered = old.by_source();
        let of_vanished = of_vanished_sources(old, after.keys().copied());
        for (source, parts) in after {
            let mut written = by_repository(before.get(source).into_iter().flatten().copied());
            let pinned = by_repository(parts.iter().copied());
            let is_whole = parts.iter().all(|part| part.is_whole());
            let mut abandoned = Vec::new();
            for &(repository, pins) in remembered.get(&*one_line(source)).into_iter().flatten() {
                if !is_whole {
                    // What could not be rendered may still be deployed.
                    history.insert(repository.clone(), source, pins.clone());
                } else if !pinned.contains_key(repository) {
                    abandoned.extend(pins.now().cloned());
                }
            }
            for (repository, now) in pinned {
                let known = old.get(repository, source).or(of_vanished.get(repository));
                let earlier = known.cloned().unwrap_or_else(|| {
                    overwritten(written.remove(repository).unwrap_or_default(), &now)
                });
                let mut replaced = earlier.now().filter(|image| !now.contains(image));
                let released = now.iter().filter(|image| !earlier.has_now(image));
                report.releases.extend(released.map(|image| Release {
                    target: finder.target.name.clone(),
                    source: source.into(),
                    image: image.clone(),
                    previous: replaced.next().cloned(),
                }));
                history.insert(
                    repository.clone(),
                    source,
                    earlier.followed_by(&now, &abandoned),
                );
            }
        }
        Some(history)
    }
}

/// What was found in one Target, by the name of its source.
fn by_source<'u, 'a, 'run>(
    all: &'u [Surveyed<'a, 'run>],
    target: usize,
) -> BTreeMap<&'u str, Vec<&'u Surveyed<'a, 'run>>> {
    let mut sources: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for part in all.iter().filter(|part| part.unit.target == target) {
        sources
            .entry(part.unit.name.as_str())
            .or_default()
            .push(part);
    }
    sources
}

/// The pins of the sources that a Target no longer has. One that was renamed finds its own here.
fn of_vanished_sources<'h, 'n>(
    old: &'h History,
    names: impl Iterator<Item = &'n str>,
) -> BTreeMap<&'h Repository, Pins> {
    let names = BTreeSet::from_iter(names.map(one_line));
    let mut vanished: BTreeMap<_, Pins> = BTreeMap::new();
    for (repository, _, pins) in old.iter().filter(|(_, name, _)| !names.contains(*name)) {
        vanished.entry(repository).or_default().merge(pins);
    }
    vanished
}

/// On a source's first run, a digest beside a raised tag is all that says what it ran.
fn overwritten(written: BTreeSet<Reference>, now: &BTreeSet<Reference>) -> Pins {
    let mut pins = Pins::default();
    for image in written.iter().filter(|image| image.digest().is_some()) {
        if !now.iter().any(|kept| kept.digest() == image.digest()) {
            pins.add(image.normal(), []);
        }
    }
    pins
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
