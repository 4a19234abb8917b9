//! The images of one repository in one source.

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::Date;
use preclear_model::image::Reference;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Pins {
    /// Each image that it has now, with the position of those that it replaced.
    now: BTreeMap<Reference, usize>,
    /// Nothing says which new image replaced which old one, so those that came together share a set.
    replaced: Vec<BTreeSet<Reference>>,
    /// The images that it had before those, each with the day from which retention counts, once
    /// that is known.
    pub gone: BTreeMap<Reference, Option<Date>>,
    /// The `tag@digest` of each pin that follows its chart's tag.
    pub followed: BTreeSet<String>,
    /// Whether the source renders a digest without its tag, as many charts do.
    pub is_digest_only: bool,
}

impl Pins {
    pub(super) const fn new() -> Self {
        Self {
            now: BTreeMap::new(),
            replaced: Vec::new(),
            gone: BTreeMap::new(),
            followed: BTreeSet::new(),
            is_digest_only: false,
        }
    }

    pub(crate) fn starting_with(images: impl IntoIterator<Item = Reference>) -> Self {
        let mut pins = Self::new();
        pins.add(images, []);
        pins
    }

    pub(crate) fn now(&self) -> impl Iterator<Item = &Reference> {
        self.now.keys()
    }

    pub(crate) fn has_now(&self, image: &Reference) -> bool {
        self.now.contains_key(image)
    }

    pub(super) fn replaced(&self) -> impl Iterator<Item = &Reference> {
        self.replaced.iter().flatten()
    }

    /// What it has now, and what a rollback would need.
    pub(crate) fn held(&self) -> impl Iterator<Item = &Reference> {
        self.now().chain(self.replaced())
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Reference> {
        self.held().chain(self.gone.keys())
    }

    /// The images that it has now, in groups, each after the images that it replaced.
    pub(super) fn groups(&self) -> BTreeMap<&BTreeSet<Reference>, BTreeSet<&Reference>> {
        let mut members = vec![Vec::new(); self.replaced.len()];
        for (image, position) in &self.now {
            members[*position].push(image);
        }
        let mut groups = BTreeMap::<_, BTreeSet<_>>::new();
        for (replaced, images) in self
            .replaced
            .iter()
            .zip(members)
            .filter(|(_, images)| !images.is_empty())
        {
            groups.entry(replaced).or_default().extend(images);
        }
        groups
    }

    /// Notes that the source has these images, which replaced those.
    pub(super) fn add(
        &mut self,
        images: impl IntoIterator<Item = Reference>,
        replaced: impl IntoIterator<Item = Reference>,
    ) {
        let replaced: BTreeSet<_> = replaced.into_iter().collect();
        let mut positions = BTreeSet::new();
        for image in images {
            positions.insert(*self.now.entry(image).or_insert(self.replaced.len()));
        }
        for position in positions {
            match self.replaced.get_mut(position) {
                Some(known) => known.extend(replaced.iter().cloned()),
                None => self.replaced.push(replaced.clone()),
            }
        }
    }

    /// Of two days the later counts, and one that is not known yet is later than any.
    pub(super) fn note_gone(&mut self, image: Reference, since: Option<Date>) {
        let known = self.gone.entry(image).or_insert(since);
        *known = known.zip(since).map(|(known, since)| known.max(since));
    }

    /// Adds all that other pins hold.
    pub(super) fn inherit(&mut self, other: &Self) {
        for (replaced, images) in other.groups() {
            self.add(images.into_iter().cloned(), replaced.iter().cloned());
        }
        self.followed.extend(other.followed.iter().cloned());
        self.is_digest_only |= other.is_digest_only;
    }

    /// What it holds once the source has these images. `abandoned` have left for another repository.
    pub(super) fn followed_by(&self, now: &BTreeSet<Reference>, abandoned: &[Reference]) -> Self {
        let mut next = Self::new();
        for (replaced, images) in self.groups() {
            let staying = images.into_iter().filter(|image| now.contains(image));
            next.add(staying.cloned(), replaced.iter().cloned());
        }
        let left = self.now().filter(|image| !now.contains(image));
        let new: Vec<_> = now
            .iter()
            .filter(|image| !self.has_now(image))
            .cloned()
            .collect();
        if new.is_empty() {
            // A workload may have moved to an image that another one had already.
            next.add(now.last().cloned(), left.cloned());
        } else {
            next.add(new, left.chain(abandoned).cloned());
        }
        next
    }
}
