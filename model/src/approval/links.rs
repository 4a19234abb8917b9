//! The other names of an image: its tags, the indexes that hold it, and what came through it.

use std::collections::{BTreeSet, HashMap};

use super::Entry;
use crate::image::{Digest, Repository, Tag};
use crate::policy::Revocation;

/// How some digests are related. It only ever makes a revocation refuse more.
#[derive(Debug, Default)]
pub struct Links<'a> {
    /// For an index, the digests that were approved on its evidence.
    through: HashMap<&'a Digest, BTreeSet<&'a Digest>>,
    holders: HashMap<&'a Digest, BTreeSet<&'a Digest>>,
    tags: HashMap<&'a Digest, BTreeSet<(&'a Repository, &'a Tag)>>,
}

impl<'a> Links<'a> {
    pub fn add_entry(&mut self, entry: &'a Entry) {
        self.add(&entry.repository, &entry.digest, &entry.tags, &entry.via);
        for child in entry.children.iter().flatten() {
            self.holders.entry(child).or_default().insert(&entry.digest);
        }
    }

    /// Takes a digest with its tags, and the indexes that it was approved through.
    pub fn add(
        &mut self,
        repository: &'a Repository,
        digest: &'a Digest,
        tags: &'a BTreeSet<Tag>,
        via: &'a BTreeSet<Digest>,
    ) {
        for index in via {
            self.through.entry(index).or_default().insert(digest);
            self.holders.entry(digest).or_default().insert(index);
        }
        for tag in tags {
            self.tags
                .entry(digest)
                .or_default()
                .insert((repository, tag));
        }
    }

    /// The same revocation, under every name that these links know.
    ///
    /// An index that holds a revoked digest is refused, since a node could run the digest through
    /// it. Its other children have done nothing wrong, and stay.
    pub fn widen(&self, revocation: &Revocation) -> Revocation {
        let mut wide = revocation.clone();
        let listed = || std::iter::once(&revocation.digest).chain(&revocation.children);
        wide.children
            .extend(related(&self.through, listed()).cloned());

        let revoked = std::iter::once(&wide.digest).chain(&wide.children);
        let holders = related(&self.holders, revoked)
            .filter(|index| **index != wide.digest && !wide.children.contains(index));
        wide.indexes.extend(holders.cloned());

        let tags: Vec<_> = related(&self.tags, wide.digests()).collect();
        wide.tags.extend(
            tags.into_iter()
                .map(|(repository, tag)| (repository.clone(), tag.clone())),
        );
        wide
    }
}

fn related<'a, T: Copy>(
    links: &'a HashMap<&Digest, BTreeSet<T>>,
    digests: impl Iterator<Item = &'a Digest>,
) -> impl Iterator<Item = T> {
    digests
        .filter_map(|digest| links.get(digest))
        .flatten()
        .copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Index `a` holds `amd` and `arm`, which were each approved through it. Index `b` holds `arm`.
    fn entries() -> Vec<Entry> {
        let entry = |name: &str, via: &[&str], children: &[&str]| Entry {
            policy: "p".into(),
            repository: "r.test/web".parse().unwrap(),
            digest: Digest::of(name),
            tags: [name.parse().unwrap()].into(),
            via: via.iter().map(Digest::of).collect(),
            children: Some(children.iter().map(Digest::of).collect()),
            platform: None,
            evidence: [].into(),
            verified: jiff::Timestamp::UNIX_EPOCH,
            verified_for: [].into(),
            requirements: Digest::of(""),
        };
        vec![
            entry("a", &[], &["amd", "arm"]),
            entry("b", &[], &["arm"]),
            entry("amd", &["a"], &[]),
            entry("arm", &["a"], &[]),
        ]
    }

    #[test]
    fn a_revocation_reaches_holders_and_children_but_no_sibling() {
        let entries = entries();
        let mut links = Links::default();
        entries.iter().for_each(|entry| links.add_entry(entry));
        for (revoked, reached) in [
            ("amd", &["a", "amd"][..]),
            ("arm", &["a", "arm", "b"]),
            ("a", &["a", "amd", "arm", "b"]),
            ("b", &["b"]),
        ] {
            let wide = links.widen(&Revocation::new(Digest::of(revoked), ""));
            let tags: Vec<_> = wide.tags.iter().map(|(_, tag)| tag.as_str()).collect();
            assert_eq!(tags, reached, "{revoked}");
            let digests: BTreeSet<_> = wide.digests().cloned().collect();
            assert_eq!(digests, reached.iter().map(Digest::of).collect());
            assert_eq!(
                links.widen(&wide),
                wide,
                "writing it down must not widen it again"
            );
        }
    }
}
