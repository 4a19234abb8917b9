//! Which images have the best claim to a place in the [list of current images](super::current).

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use preclear_model::approval::Release;
use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::policy::Rule;

use super::input::Input;

/// The tags of one digest that are listed where no source names one. The longest say most, so they
/// are likeliest to be used.
const MOST_TAGS: usize = 2;
/// Approvals that no source has fill a repository up to this many releases.
pub(super) const MOST_RELEASES: usize = 3;
/// A repository has up to this many images of each rank, so that one with a source for all its tags
/// cannot crowd out the others.
const MOST_OF_A_RANK: usize = 32;

/// The order in which the list is filled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// A source uses it.
    Now,
    /// A source used it before, and a rollback would.
    Before,
    /// The newest approval of a repository that no source uses.
    Newest,
    /// Another of a repository's newest approvals.
    Recent,
}

/// An approved digest, alone or with a tag that the rules permit.
pub(super) struct Ranked<'a> {
    pub rank: Rank,
    pub tag: Option<&'a Tag>,
    pub digest: &'a Digest,
}

/// For each digest, the tags that are written beside it.
type Uses<'a> = HashMap<&'a Digest, BTreeMap<Option<&'a Tag>, Rank>>;

pub(super) struct Ranking<'a>(HashMap<Repository, Uses<'a>>);

impl<'a> Ranking<'a> {
    pub(super) fn new(input: &Input<'a>) -> Self {
        let in_use = &input.options.in_use;
        let mut all = HashMap::<_, Uses<'a>>::new();
        for (rank, images) in [(Rank::Now, &in_use.now), (Rank::Before, &in_use.before)] {
            for image in images {
                let original = input.policy.mirrors.original_repository(image.repository());
                for repository in original.into_iter().chain([image.repository().clone()]) {
                    // A tag that is pinned in the cluster comes to the API server with its digest.
                    let pin = || input.approvals.resolve(&repository, image.tag()?);
                    if let Some(digest) = image.digest().or_else(pin) {
                        let tags = all.entry(repository).or_default().entry(digest);
                        tags.or_default().entry(image.tag()).or_insert(rank);
                    }
                }
            }
        }
        Self(all)
    }

    /// Takes a repository's approvals, newest first, and keeps that order. Nothing has vouched for
    /// what the sources use, so it only chooses among these.
    pub(super) fn of(
        &self,
        repository: &Repository,
        releases: &'a [Release],
        rules: &[&Rule],
    ) -> Vec<Ranked<'a>> {
        let is_permitted = |tag: &Tag| rules.iter().all(|rule| rule.permits_tag(tag));
        let uses = |release: &Release| self.0.get(repository)?.get(&release.digest);
        let mut ranks = releases.iter().filter_map(uses).flat_map(BTreeMap::values);
        let is_used = ranks.any(|rank| *rank == Rank::Now);
        let mut spare = MOST_RELEASES.saturating_sub(releases.iter().filter_map(uses).count());
        let mut counts = BTreeMap::<_, usize>::new();
        let mut ranked = Vec::new();
        for (position, release) in releases.iter().enumerate() {
            let mut add = |tag, rank| {
                let count = counts.entry(rank).or_default();
                *count += 1;
                if *count <= MOST_OF_A_RANK {
                    let digest = &release.digest;
                    ranked.push(Ranked { rank, tag, digest });
                }
            };
            if let Some(used) = uses(release) {
                for (tag, rank) in used {
                    if tag.is_none_or(is_permitted) {
                        add(*tag, *rank);
                    }
                }
            } else if spare > 0 {
                spare -= 1;
                let is_newest = position == 0 && !is_used;
                let rank = if is_newest {
                    Rank::Newest
                } else {
                    Rank::Recent
                };
                for tag in likely_tags(release, is_permitted) {
                    add(tag, rank);
                }
            }
        }
        ranked
    }
}

/// The longest tags that are permitted, or else the digest alone.
fn likely_tags(release: &Release, is_permitted: impl Fn(&Tag) -> bool) -> Vec<Option<&Tag>> {
    let mut tags: Vec<_> = release
        .tags
        .iter()
        .filter(|tag| is_permitted(tag))
        .collect();
    if tags.is_empty() {
        return vec![None];
    }
    tags.sort_by_key(|tag| Reverse(tag.as_str().len()));
    tags.into_iter().take(MOST_TAGS).map(Some).collect()
}
