//! What `sync` remembers of a Target's sources: their images now and before, and which pins follow a
//! chart's tag.
//!
//! A release overwrites the old digest in the source, which is still running and is what a rollback
//! needs. Only the state remembers it. It is not signed, since it approves nothing.

mod file;
mod in_use;
mod pins;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashSet};

use jiff::civil::Date;
use preclear_model::image::{Reference, Repository, Tag};

pub(crate) use self::file::{FILE_NAME, StateFile};
pub(crate) use self::in_use::in_use_at;
pub(crate) use self::pins::Pins;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct State {
    /// By source, and then by repository.
    sources: BTreeMap<String, BTreeMap<Repository, Pins>>,
    pub unrendered: Unrendered,
}

/// Each source that was not rendered wholly, with the sources that it declares or may still declare.
pub(crate) type Unrendered = BTreeMap<String, BTreeSet<String>>;

/// What one source has after a run.
#[derive(Default)]
pub(crate) struct Seen {
    pub images: BTreeMap<Repository, BTreeSet<Reference>>,
    /// The digests that this run's pins overwrite. On a source's first run, only they say what it ran.
    pub overwritten: BTreeSet<Reference>,
    /// The `tag@digest` of each pin that follows its chart's tag.
    pub followed: BTreeSet<(Repository, String)>,
    /// The repositories of which it renders a digest without its tag.
    pub digest_only: BTreeSet<Repository>,
    /// Whether it may deploy more than was seen.
    pub is_partial: bool,
}

/// An image that is new to a source, and the one of its repository that it follows.
pub(crate) struct Arrival {
    pub source: String,
    pub image: Reference,
    pub previous: Option<Reference>,
}

impl Seen {
    /// A source that keeps what it had.
    pub(crate) fn nothing() -> Self {
        Self {
            is_partial: true,
            ..Self::default()
        }
    }
}

impl State {
    pub(crate) const fn new() -> Self {
        Self {
            sources: BTreeMap::new(),
            unrendered: BTreeMap::new(),
        }
    }

    pub(crate) fn get(&self, source: &str, repository: &Repository) -> &Pins {
        static NONE: Pins = Pins::new();
        self.sources
            .get(source)
            .and_then(|pins| pins.get(repository))
            .unwrap_or(&NONE)
    }

    /// The tags that a source has an image's digest under, in repositories other than the image's.
    pub(crate) fn tags_elsewhere(&self, source: &str, image: &Reference) -> Vec<Tag> {
        let mut tags = Vec::new();
        for (repository, pins) in self.sources.get(source).into_iter().flatten() {
            if image.digest().is_some() && repository != image.repository() {
                let same = pins.now().filter(|it| it.digest() == image.digest());
                tags.extend(same.filter_map(Reference::tag).cloned());
            }
        }
        tags
    }

    /// What a source has of each repository. One that was renamed has what the vanished had.
    pub(crate) fn of_source(&self, source: &str, vanished: &BTreeSet<String>) -> Vec<&Pins> {
        match self.sources.get(source) {
            Some(own) => own.values().collect(),
            None => vanished
                .iter()
                .filter_map(|name| self.sources.get(name))
                .flat_map(BTreeMap::values)
                .collect(),
        }
    }

    fn entry(&mut self, source: &str, repository: &Repository) -> &mut Pins {
        self.sources
            .entry(source.into())
            .or_default()
            .entry(repository.clone())
            .or_default()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &Repository, &Pins)> {
        let sources = self.sources.iter();
        sources.flat_map(|(source, all)| {
            all.iter()
                .map(move |(repository, pins)| (source.as_str(), repository, pins))
        })
    }

    pub(crate) fn pins_mut(&mut self) -> impl Iterator<Item = (&Repository, &mut Pins)> {
        self.sources.values_mut().flatten()
    }

    /// This state, and every pin that follows a chart's tag in another.
    pub(crate) fn with_followed_of(&self, other: &Self) -> Self {
        let mut both = self.clone();
        for (source, repository, pins) in other.iter() {
            for pin in &pins.followed {
                both.entry(source, repository).followed.insert(pin.clone());
            }
        }
        both
    }

    /// The state once the Target's sources are as they were seen. Only a release reads the date.
    pub(crate) fn followed_by(
        &self,
        sources: &BTreeMap<String, Seen>,
        today: Date,
    ) -> (Self, Vec<Arrival>) {
        // A source that was renamed finds its own pins among those of the vanished.
        let mut of_vanished = BTreeMap::<_, Pins>::new();
        for (_, repository, pins) in self
            .iter()
            .filter(|(source, ..)| !sources.contains_key(*source))
        {
            of_vanished.entry(repository).or_default().inherit(pins);
        }

        let mut next = Self::default();
        let mut arrivals = Vec::new();
        for (source, seen) in sources {
            let mut abandoned = Vec::new();
            for (repository, pins) in self.sources.get(source).into_iter().flatten() {
                if seen.is_partial {
                    next.entry(source, repository).inherit(pins);
                } else if !seen.images.contains_key(repository) {
                    abandoned.extend(pins.now().cloned());
                }
            }
            for (repository, now) in &seen.images {
                let overwritten = seen
                    .overwritten
                    .iter()
                    .filter(|image| image.repository() == repository);
                let first = Pins::starting_with(overwritten.map(Reference::normal));
                let own =
                    Some(self.get(source, repository)).filter(|pins| pins.now().next().is_some());
                let earlier = own.or(of_vanished.get(repository)).unwrap_or(&first);

                let mut replaced = earlier.now().filter(|image| !now.contains(image));
                for image in now.iter().filter(|image| !earlier.has_now(image)) {
                    arrivals.push(Arrival {
                        source: source.clone(),
                        image: image.clone(),
                        previous: replaced.next().cloned(),
                    });
                }
                let pins = next.entry(source, repository);
                if seen.is_partial {
                    pins.add(now.iter().cloned(), []);
                } else {
                    *pins = earlier.followed_by(now, &abandoned);
                }
                pins.is_digest_only |= seen.digest_only.contains(repository);
            }
            for (repository, pin) in &seen.followed {
                next.entry(source, repository).followed.insert(pin.clone());
            }
        }
        next.remember_departures(self, &arrivals, today);
        (next, arrivals)
    }

    /// Keeps a line for each approved image of the base branch that a revert has made this forget.
    pub(crate) fn remember_base(&mut self, base: &Self, is_approved: impl Fn(&Reference) -> bool) {
        let known: HashSet<_> = self
            .iter()
            .flat_map(|(.., pins)| pins.all())
            .cloned()
            .collect();
        for (source, _, pins) in base.iter() {
            for image in pins
                .all()
                .filter(|image| !known.contains(image) && is_approved(image))
            {
                let since = pins.gone.get(image).copied().flatten();
                self.entry(source, image.repository())
                    .note_gone(image.clone(), since);
            }
        }
    }

    /// However many releases a pull request has made, the base branch runs its images until the merge.
    pub(crate) fn undate_images_of(&mut self, base: &Self) {
        let running: HashSet<_> = base.iter().flat_map(|(.., pins)| pins.now()).collect();
        for (image, since) in self.pins_mut().flat_map(|(_, pins)| &mut pins.gone) {
            if running.contains(image) {
                *since = None;
            }
        }
    }

    /// Keeps a line for each image of an earlier state that no source holds any more.
    fn remember_departures(&mut self, earlier: &Self, arrivals: &[Arrival], today: Date) {
        let holds = |(source, _, pins): (&str, _, &Pins)| {
            pins.held()
                .map(|image| (source.to_owned(), image.clone()))
                .collect::<Vec<_>>()
        };
        let held: HashSet<_> = self.iter().flat_map(holds).collect();
        let held_anywhere: HashSet<_> = held.iter().map(|(_, image)| image).collect();
        let released: HashSet<_> = arrivals
            .iter()
            .map(|it| (it.source.as_str(), it.image.repository()))
            .collect();
        for (source, repository, pins) in earlier.iter() {
            let is_vanished = !self
                .sources
                .get(source)
                .is_some_and(|all| all.values().any(|pins| pins.now().next().is_some()));
            // The run that took an image out may wait long for its merge. A later release shows that
            // it has landed, so the days count from then.
            let date = released.contains(&(source, repository)).then_some(today);
            let replaced = pins.replaced().map(|image| (image, date));
            let gone = pins.gone.iter().map(|(image, since)| (image, *since));
            for (image, since) in pins
                .now()
                .map(|image| (image, None))
                .chain(replaced)
                .chain(gone)
            {
                let is_held = if is_vanished {
                    held_anywhere.contains(image)
                } else {
                    held.contains(&(source.to_owned(), image.clone()))
                };
                if !is_held {
                    self.entry(source, image.repository())
                        .note_gone(image.clone(), since);
                }
            }
        }
    }
}
