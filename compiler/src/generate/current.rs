//! The list of current images, which lets most requests [skip](super::skip) a gate.

use preclear_model::image::{Digest, Reference, Repository};
use preclear_model::policy::{Mirrors, NamespaceList, Rule};

use super::input::Input;
use super::ranks::{MOST_RELEASES, Rank, Ranked, Ranking};
use super::skip;
use crate::cel::{Expr, Line, Named, function, name};
use crate::shard::Shard;

/// An image whose `onlyIn` has a longer regex is not listed.
const LONGEST_ONLY_IN: usize = 200;
/// The characters up to which a list also has the images of [`Rank::Recent`].
const ROOM_FOR_RECENT: usize = 64_000;
/// The characters up to which it has more than the images that sources use now.
const ROOM_FOR_MORE: usize = 92_000;
/// A line of the list, but for its repository. A guess, so that no release can change the count.
const USUAL_LINE: usize = 100;
/// The quotes and the punctuation of a line.
const AROUND_AN_IMAGE: usize = 4;
/// From this many shards on, asking each whether a Pod concerns it is cheaper than running them all.
const SHARDS_WORTH_ASKING: u32 = 3;

/// How much is listed: every image of a better rank, and a share of those that have this one.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    rank: Rank,
    /// The share of the repositories, which are chosen by the hash of their name.
    sixteenths: u32,
}

impl Extent {
    pub(super) const NOTHING: Self = Self {
        rank: Rank::Now,
        sixteenths: 0,
    };

    fn has(self, rank: Rank, lot: u32) -> bool {
        (rank, lot) < (self.rank, self.sixteenths)
    }
}

pub(super) struct CurrentImages<'a> {
    /// In the order in which their images sort.
    spellings: Vec<Spelling<'a>>,
    needs_approvals: bool,
    /// Whether each image comes with the namespaces that it may run in.
    has_only_in: bool,
}

/// One way to write a repository, and the images that are listed under it.
struct Spelling<'a> {
    name: String,
    /// Which sixteenth of the repositories it is in.
    lot: u32,
    /// A regex for the namespaces in which its images may run. Empty for all.
    only_in: String,
    /// Newest first.
    images: Vec<Image<'a>>,
}

struct Image<'a> {
    rank: Rank,
    digest: &'a Digest,
    text: String,
}

impl<'a> Image<'a> {
    /// A long host, tag and digest together can pass the limit on a reference's length.
    fn new(name: &str, &Ranked { rank, tag, digest }: &Ranked<'a>) -> Option<Self> {
        let text = match tag {
            Some(tag) => format!("{name}:{tag}@{digest}"),
            None => format!("{name}@{digest}"),
        };
        text.parse::<Reference>().ok()?;
        Some(Self { rank, digest, text })
    }
}

impl Spelling<'_> {
    fn best_rank(&self) -> Rank {
        let ranks = self.images.iter().map(|image| image.rank);
        ranks.fold(Rank::Newest, Rank::min)
    }

    fn images(&self, shard: Shard, extent: Extent) -> impl Iterator<Item = &String> {
        self.images
            .iter()
            .filter(move |it| extent.has(it.rank, self.lot) && shard.judges_digest(it.digest))
            .map(|image| &image.text)
    }

    /// The characters that its lines will have after some releases, when each image that a source
    /// uses has replaced one. So a release seldom changes the extent, which would touch every line.
    fn expected_length(&self, extent: Extent) -> usize {
        let usual = self.name.len() + USUAL_LINE;
        let now = self.images.iter().filter(|image| image.rank == Rank::Now);
        let now: usize = now
            .map(|image| usual.max(image.text.len() + AROUND_AN_IMAGE) + self.only_in.len())
            .sum();
        let lengths = [
            (Rank::Now, now),
            (Rank::Before, 2 * now),
            (Rank::Newest, usual),
            (Rank::Recent, MOST_RELEASES * usual),
        ];
        let reached = lengths
            .iter()
            .filter(|(rank, _)| extent.has(*rank, self.lot));
        reached.map(|(_, length)| *length).max().unwrap_or_default()
    }

    /// The comment never changes, so Git can merge changes to the repositories on both sides of it.
    fn lines(&self, shard: Shard, extent: Extent) -> impl Iterator<Item = Line> {
        let last_segment = self.name.rsplit('/').next().unwrap_or_default();
        let entries = self
            .images(shard, extent)
            .map(|image| Line::Entry(image.clone(), Expr::from(&self.only_in)));
        std::iter::once(Line::Comment(last_segment.into())).chain(entries)
    }
}

impl<'a> CurrentImages<'a> {
    pub(super) fn new(input: &Input<'a>) -> Self {
        let ranking = Ranking::new(input);
        let mut spellings = Vec::new();
        for (repository, releases) in input.approvals.releases() {
            let rules = input.rules.rules_for(repository);
            let Some(only_in) = only_in(&rules) else {
                continue;
            };
            let hash = Digest::of(repository.as_str());
            let lot = hash
                .as_str()
                .chars()
                .last()
                .and_then(|digit| digit.to_digit(16));

            let ranked = ranking.of(repository, releases, &rules);
            for name in names(repository, &input.policy.mirrors) {
                spellings.push(Spelling {
                    images: ranked
                        .iter()
                        .filter_map(|it| Image::new(&name, it))
                        .collect(),
                    name,
                    lot: lot.unwrap_or_default(),
                    only_in: only_in.clone(),
                });
            }
        }
        spellings.sort_by_cached_key(|spelling| format!("{}:", spelling.name));

        Self {
            spellings,
            needs_approvals: input.policy.needs_approvals(),
            has_only_in: input.policy.rules.iter().any(|rule| rule.only_in.is_some()),
        }
    }

    /// From the most to the least. The steps are few, since Git sees each as a change to every line.
    pub(super) fn extents(&self, shard: Shard) -> impl Iterator<Item = Extent> {
        let everything = Extent {
            rank: Rank::Recent,
            sixteenths: 16,
        };
        let shares = [Rank::Newest, Rank::Before, Rank::Now]
            .into_iter()
            .flat_map(|rank| [16, 12, 8, 4, 2].map(|sixteenths| Extent { rank, sixteenths }));
        let best = self.spellings.iter().map(Spelling::best_rank).min();
        let has_room = move |extent: &Extent| {
            let each = self.spellings.iter().map(|it| it.expected_length(*extent));
            let expected: usize = each.sum();
            match extent.rank {
                Rank::Recent => expected <= ROOM_FOR_RECENT,
                // The images with the best claim get all the room that there is.
                rank => best == Some(rank) || expected <= ROOM_FOR_MORE * shard.count() as usize,
            }
        };
        std::iter::once(everything).chain(shares).filter(has_room)
    }

    /// The characters of the images that an extent lists. Its condition is longer.
    pub(super) fn text_length(&self, shard: Shard, extent: Extent) -> usize {
        let images = self
            .listed(extent)
            .flat_map(|spelling| spelling.images(shard, extent));
        images.map(String::len).sum()
    }

    /// Whether it exists must not depend on the approvals, so that Git can merge the first of them.
    pub(super) fn condition(&self, shard: Shard, extent: Extent) -> Option<Named> {
        if !self.needs_approvals && shard.count() < SHARDS_WORTH_ASKING {
            return None;
        }
        let comment = "A shortcut: a request whose images are all listed here skips the policy.";
        Some(skip::unless_all(comment, |image| {
            shard
                .leaves_to_another(image)
                .or(self.is_listed(image, shard, extent))
        }))
    }

    fn listed(&self, extent: Extent) -> impl Iterator<Item = &Spelling<'a>> {
        self.spellings
            .iter()
            .filter(move |spelling| extent.has(spelling.best_rank(), spelling.lot))
    }

    /// Before 1.34 the API server builds the whole expression again for each request, even the
    /// branches that it does not take. So the fewer terms the better: one flat list, if that will do.
    fn is_listed(&self, image: &Expr, shard: Shard, extent: Extent) -> Expr {
        let lines = between_comments(
            self.listed(extent)
                .flat_map(|spelling| spelling.lines(shard, extent)),
        );
        if !self.has_only_in {
            return image.is_in(Expr::Keys(lines));
        }
        Expr::Rows(lines).bind("m", |map| {
            let namespace = name("request").field("namespace");
            image
                .is_in(map)
                .and(namespace.matches(function("string", map.at(image))))
        })
    }
}

/// Git sees changes to adjacent lines as a conflict. These keep a release apart from a change to
/// the CEL around the list.
fn between_comments(lines: impl Iterator<Item = Line>) -> Vec<Line> {
    let comment = |text: &str| std::iter::once(Line::Comment(text.into()));
    comment("(start)")
        .chain(lines)
        .chain(comment("(end)"))
        .collect()
}

/// Nothing where the rules' `onlyIn` cannot be said in one short regex.
fn only_in(rules: &[&Rule]) -> Option<String> {
    let mut lists: Vec<_> = rules
        .iter()
        .filter_map(|rule| rule.only_in.as_ref())
        .collect();
    lists.dedup();
    let regex = lists
        .first()
        .copied()
        .map(NamespaceList::to_regex)
        .unwrap_or_default();
    (lists.len() <= 1 && regex.len() <= LONGEST_ONLY_IN).then_some(regex)
}

/// The names under which a repository's own rules judge its approved digests. Under a mirror's
/// prefix the original's rules may do that instead, so such a name is listed only as a copy.
fn names(repository: &Repository, mirrors: &Mirrors) -> Vec<String> {
    let mut repositories = mirrors.copies_of(repository);
    if mirrors.original_repository(repository).is_none() {
        repositories.insert(repository.clone());
    }
    repositories
        .iter()
        .flat_map(spellings)
        .map(String::from)
        .collect()
}

/// The normal spelling, and the short one that people use for Docker Hub.
fn spellings(repository: &Repository) -> impl Iterator<Item = &str> {
    let normal = repository.as_str();
    let short = ["docker.io/library/", "docker.io/"]
        .into_iter()
        .filter_map(|start| normal.strip_prefix(start));
    // Without its host, `docker.io/a.b/c` would name another registry.
    let mut short = short.filter(|name| name.parse().as_ref() == Ok(repository));
    std::iter::once(normal).chain(short.next())
}
