//! The list of current images, which lets most requests [skip](super::skip) a gate.

use std::cmp::Reverse;

use preclear_model::approval::Release;
use preclear_model::image::{Digest, Reference, Repository};
use preclear_model::policy::{Mirrors, NamespaceList, Rule};

use super::input::Input;
use super::skip;
use crate::cel::{Expr, Line, Named, function, name};
use crate::shard::Shard;

/// The tags of one digest that are listed. The longest say most, so they are likeliest to be used.
const MOST_TAGS: usize = 2;
/// An image whose `onlyIn` has a longer regex is not listed.
const LONGEST_ONLY_IN: usize = 200;
/// How many releases of each repository are listed, where the repositories are few enough.
const MOST_RELEASES: usize = 3;
const ROOM_FOR_MOST_RELEASES: usize = 64_000;
/// A line of the list, but for its repository. A guess, so that no release can change the count.
const USUAL_LINE: usize = 100;
/// From this many shards on, asking each whether a Pod concerns it is cheaper than running them all.
const SHARDS_WORTH_ASKING: u32 = 3;

/// How much is listed.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    /// For each repository, counted from the newest.
    releases: usize,
    /// The share of the repositories, which are chosen by the hash of their name.
    sixteenths: u32,
}

impl Extent {
    pub(super) const NOTHING: Self = Self {
        releases: 0,
        sixteenths: 0,
    };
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
    /// Newest first: each release's digest, and the ways to write it.
    releases: Vec<(&'a Digest, Vec<String>)>,
}

impl Spelling<'_> {
    fn images(&self, shard: Shard, extent: Extent) -> impl Iterator<Item = &String> {
        self.releases
            .iter()
            .take(extent.releases)
            .filter(move |(digest, _)| shard.judges_digest(digest))
            .flat_map(|(_, images)| images)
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

            for name in names(repository, &input.policy.mirrors) {
                let releases = releases.iter().take(MOST_RELEASES);
                spellings.push(Spelling {
                    releases: releases
                        .map(|release| (&release.digest, images(&name, release, &rules)))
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
    pub(super) fn extents(&self) -> impl Iterator<Item = Extent> {
        let one_each: usize = self
            .spellings
            .iter()
            .map(|spelling| spelling.name.len() + USUAL_LINE)
            .sum();
        let most = (one_each * MOST_RELEASES <= ROOM_FOR_MOST_RELEASES).then_some(Extent {
            releases: MOST_RELEASES,
            sixteenths: 16,
        });
        let newest = [16, 12, 8, 4, 2].map(|sixteenths| Extent {
            releases: 1,
            sixteenths,
        });
        most.into_iter()
            .chain(newest)
            .filter(|_| !self.spellings.is_empty())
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
            .filter(move |spelling| spelling.lot < extent.sixteenths)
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

/// A release with each tag that the rules permit, or with its digest alone if it has none.
fn images(name: &str, release: &Release, rules: &[&Rule]) -> Vec<String> {
    let mut tags: Vec<_> = release
        .tags
        .iter()
        .filter(|tag| rules.iter().all(|rule| rule.permits_tag(tag)))
        .collect();
    tags.sort_by_key(|tag| Reverse(tag.as_str().len()));

    let digest = &release.digest;
    let mut images: Vec<_> = tags
        .iter()
        .take(MOST_TAGS)
        .map(|tag| format!("{name}:{tag}@{digest}"))
        .collect();
    if images.is_empty() {
        images.push(format!("{name}@{digest}"));
    }
    // A long host, tag and digest together can pass the limit on a reference's length.
    images.retain(|image| image.parse::<Reference>().is_ok());
    images
}
