//! A policy's revocations as an admission object holds them, and how two such lists compare.
//!
//! A list that lacks a revocation is out of date, and does not end it. Only an entry that says
//! `lifted` does, and it ends no entry that was added after it.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use preclear_model::image::Digest;
use preclear_model::policy::Revocation;

use crate::generate::quotable;

/// The fields of an entry's row.
pub(crate) const REASON: &str = "reason";
pub(crate) const LIFTED: &str = "lifted";
pub(crate) const ALSO: &str = "also";

type Row = BTreeMap<&'static str, String>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Revocations {
    /// By digest. An earlier release kept no entries, so each name that it refused stands for one.
    pub(crate) entries: BTreeMap<String, Vec<Entry>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Entry {
    pub reason: String,
    pub lifted: Option<String>,
    /// The other digests, and the `repository:tag`s, that it reaches.
    pub also: BTreeSet<String>,
}

/// For each name, the entries that reach it.
type Reach<'a> = HashMap<&'a str, Vec<&'a Entry>>;

impl Entry {
    fn is_in_force(&self) -> bool {
        self.lifted.is_none()
    }

    /// A full object has no reasons.
    fn has_reason_of(&self, other: &Self) -> bool {
        self.reason == other.reason || self.reason.is_empty() || other.reason.is_empty()
    }
}

impl Revocations {
    pub fn of(revocations: &[Revocation]) -> Self {
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for revocation in revocations {
            let digests = revocation
                .digests()
                .filter(|digest| **digest != revocation.digest);
            let tags = revocation
                .tags
                .iter()
                .map(|(repository, tag)| format!("{repository}:{tag}"));
            entries
                .entry(revocation.digest.to_string())
                .or_default()
                .push(Entry {
                    reason: quotable(&revocation.reason),
                    lifted: revocation.lifted.as_deref().map(quotable),
                    also: digests.map(ToString::to_string).chain(tags).collect(),
                });
        }
        Self { entries }
    }

    /// Each digest and `repository:tag` that is refused, with the reason.
    pub fn refused(&self) -> BTreeMap<&String, &String> {
        let mut refused = BTreeMap::new();
        for (digest, entry) in self.each().filter(|(_, entry)| entry.is_in_force()) {
            refused.insert(digest, &entry.reason);
            for name in &entry.also {
                refused.entry(name).or_insert(&entry.reason);
            }
        }
        refused
    }

    /// The digests whose revocation `earlier` has in force, and this list neither keeps nor lifts.
    ///
    /// A tag may leave an entry that stays, since it can move on to an image that is sound.
    pub fn lost_from(&self, earlier: &Self) -> BTreeSet<String> {
        let reach = self.reach();
        let mut lost = BTreeSet::new();
        for (digest, theirs) in &earlier.entries {
            let ours = reach.get(digest.as_str()).map_or(&[][..], Vec::as_slice);
            let is_kept = ours.iter().any(|entry| entry.is_in_force());
            for entry in theirs.iter().filter(|entry| entry.is_in_force()) {
                let counts = |other: &Entry| is_kept || other.has_reason_of(entry);
                let known = ours.iter().filter(|it| counts(it)).count();
                if known < theirs.iter().filter(|it| counts(it)).count() {
                    lost.insert(digest.clone());
                } else if is_kept {
                    let digests = entry.also.iter().filter(|name| is_digest(name));
                    lost.extend(
                        digests
                            .filter(|name| !reach.contains_key(name.as_str()))
                            .cloned(),
                    );
                }
            }
        }
        lost
    }

    /// A list that refuses all that this one or the other does, and loses nothing from either.
    #[must_use]
    pub fn and(&self, other: &Self) -> Self {
        let refused = self.refused();
        let mut both = self.clone();
        for (digest, theirs) in &other.entries {
            let is_all_refused = |entry: &Entry| {
                !entry.is_in_force()
                    || entry
                        .also
                        .iter()
                        .chain([digest])
                        .all(|name| refused.contains_key(name))
            };
            let mut ours = both.entries.remove(digest).unwrap_or_default();
            if theirs.len() > ours.len().max(1) {
                let shorter = std::mem::replace(&mut ours, theirs.clone());
                shorter
                    .iter()
                    .for_each(|entry| put_in_force(&mut ours, entry));
            } else if !theirs.iter().all(is_all_refused) {
                theirs
                    .iter()
                    .for_each(|entry| put_in_force(&mut ours, entry));
            }
            if !ours.is_empty() {
                both.entries.insert(digest.clone(), ours);
            }
        }
        both
    }

    pub(crate) fn without_reasons(&self) -> Self {
        let mut bare = self.clone();
        for entry in bare.entries.values_mut().flatten() {
            entry.reason.clear();
            entry.lifted.iter_mut().for_each(String::clear);
        }
        bare
    }

    /// The entries of which [`Self::refused`] does not say all, and only the fields that it lacks.
    pub(crate) fn rows(&self) -> BTreeMap<&String, Vec<Row>> {
        let (refused, reach) = (self.refused(), self.reach());
        let mut rows = BTreeMap::new();
        for (digest, entries) in &self.entries {
            let row = |entry: &Entry| {
                let mut row = Row::new();
                if refused.get(digest) != Some(&&entry.reason) {
                    row.insert(REASON, entry.reason.clone());
                }
                row.extend(entry.lifted.clone().map(|why| (LIFTED, why)));
                let also: Vec<_> = entry.also.iter().map(String::as_str).collect();
                // It is never left out, so that no row is an empty map, which would have no type.
                row.insert(ALSO, also.join(" "));
                row
            };
            let is_plain = matches!(&reach[digest.as_str()][..], [only] if only.is_in_force() && only.also.is_empty());
            if !is_plain {
                rows.insert(digest, entries.iter().map(row).collect());
            }
        }
        rows
    }

    /// Takes each of these names that no entry reaches as an entry of its own.
    pub(crate) fn add_refused(&mut self, refused: BTreeMap<String, String>) {
        let reach = self.reach();
        let plain: Vec<_> = refused
            .into_iter()
            .filter(|(name, _)| !reach.contains_key(name.as_str()))
            .collect();
        for (name, reason) in plain {
            self.entries.insert(
                name,
                vec![Entry {
                    reason,
                    ..Entry::default()
                }],
            );
        }
    }

    fn each(&self) -> impl Iterator<Item = (&String, &Entry)> {
        self.entries
            .iter()
            .flat_map(|(digest, entries)| std::iter::repeat(digest).zip(entries))
    }

    fn reach(&self) -> Reach<'_> {
        let mut reach = Reach::new();
        for (digest, entry) in self.each() {
            for name in entry.also.iter().chain([digest]) {
                reach.entry(name).or_default().push(entry);
            }
        }
        reach
    }
}

/// Makes one digest's entries refuse all that another entry does, with as few more as will do.
fn put_in_force(entries: &mut Vec<Entry>, entry: &Entry) {
    if !entry.is_in_force() {
        return;
    }
    let same = entries
        .iter()
        .rposition(Entry::is_in_force)
        .or_else(|| entries.iter().rposition(|it| it.has_reason_of(entry)));
    match same {
        Some(position) => {
            entries[position].lifted = None;
            entries[position].also.extend(entry.also.iter().cloned());
        }
        None => entries.push(entry.clone()),
    }
}

pub(crate) fn is_digest(name: &str) -> bool {
    name.parse::<Digest>().is_ok()
}
