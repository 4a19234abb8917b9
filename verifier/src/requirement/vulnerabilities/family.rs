//! The digests on which the scans of one candidate may be: its own, its indexes' and its children's.

use std::sync::Arc;

use preclear_model::image::Digest;
use preclear_model::words::shown;

use crate::images::Image;
use crate::report::Scanned;
use crate::requirement::succession::Platforms;
use crate::{Platform, Problem};

pub(in crate::requirement) struct Family {
    pub(super) members: Vec<Member>,
    platforms: Platforms,
}

pub(super) struct Member {
    pub(super) digest: Digest,
    pub(super) relation: Relation,
    /// What an index lists the child, or the candidate, as.
    platform: Option<Platform>,
    /// What a message calls it.
    pub(super) name: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Relation {
    Candidate,
    /// The candidate was chosen from it.
    Index,
    Child,
}

/// What one scan is about: the digest that it was found on, and what is known of its image.
pub(super) struct Subject<'a> {
    pub(super) member: &'a Member,
    scanned: Scanned,
}

impl Family {
    /// Each of `indexes` lists the image.
    pub(in crate::requirement) fn new(
        image: &Image,
        indexes: &[Arc<Image>],
    ) -> Result<Self, Problem> {
        let listed_as = |index: &Image, child: &Digest| index.listing(child)?.platform.clone();
        let own_platform = indexes
            .iter()
            .find_map(|index| listed_as(index, &image.digest));
        let mut members = vec![Member {
            digest: image.digest.clone(),
            relation: Relation::Candidate,
            platform: own_platform.clone(),
            name: "it".into(),
        }];
        let mut platforms = Platforms::of(image);
        for index in indexes.iter().filter(|index| index.digest != image.digest) {
            members.push(Member {
                digest: index.digest.clone(),
                relation: Relation::Index,
                platform: own_platform.clone(),
                name: format!("its index {}", index.digest),
            });
            if Platforms::of(index) == Platforms::Several {
                platforms = Platforms::Several;
            }
        }
        for digest in image.runnable_children()? {
            if members.iter().all(|known| known.digest != digest) {
                members.push(Member {
                    relation: Relation::Child,
                    platform: listed_as(image, &digest),
                    name: image.name_of(&digest),
                    digest,
                });
            }
        }
        Ok(Self { members, platforms })
    }

    /// The candidate comes first.
    pub(in crate::requirement) fn digests(&self) -> impl Iterator<Item = &Digest> {
        self.members.iter().map(|member| &member.digest)
    }

    pub(super) fn children(&self) -> impl Iterator<Item = &Member> {
        self.members
            .iter()
            .filter(|member| member.relation == Relation::Child)
    }

    pub(super) fn are_same(&self, one: &Subject<'_>, other: &Subject<'_>) -> bool {
        let is_child = |it: &Subject<'_>| it.member.relation == Relation::Child;
        let is_one_digest = one.member.digest == other.member.digest;
        if is_child(one) && is_child(other) {
            return is_one_digest && Platforms::One.are_same(&one.scanned, &other.scanned);
        }
        self.platforms.are_same(&one.scanned, &other.scanned)
    }

    /// The image that was scanned, as far as it is known, and the indexes that hold it.
    pub(super) fn digests_of(&self, subject: &Subject<'_>) -> Vec<&Digest> {
        let has_platform = |child: &&Member| match (&child.platform, &subject.scanned.platform) {
            (Some(listed), Some(scanned)) => listed.may_be(scanned),
            _ => self.platforms == Platforms::One,
        };
        let children: Vec<_> = match subject.member.relation {
            Relation::Child => self
                .children()
                .filter(|it| it.digest == subject.member.digest)
                .collect(),
            _ => self.children().filter(has_platform).collect(),
        };
        let wholes = self
            .members
            .iter()
            .filter(|it| it.relation != Relation::Child);
        let mut digests: Vec<_> = wholes.map(|member| &member.digest).collect();
        if let [only] = children[..] {
            digests.push(&only.digest);
        }
        digests
    }
}

impl Member {
    /// Nothing for a scan of one of the platforms that were not chosen from an index.
    pub(super) fn subject_of(&self, scanned: &Scanned) -> Option<Subject<'_>> {
        let mut scanned = scanned.clone();
        match (self.relation, &self.platform, &scanned.platform) {
            (Relation::Index, Some(chosen), Some(stated)) if !chosen.may_be(stated) => return None,
            (Relation::Candidate | Relation::Child, listed, None) => {
                scanned.platform.clone_from(listed)
            }
            _ => {}
        }
        Some(Subject {
            member: self,
            scanned,
        })
    }
}

impl Subject<'_> {
    /// What a message calls a scan of it.
    pub(super) fn describe(&self, label: &str) -> String {
        match &self.scanned.platform {
            Some(platform) => format!("{label} for {}", shown(platform)),
            None => label.into(),
        }
    }
}
