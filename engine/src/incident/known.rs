//! What can be found out about one policy's images, however broken its records are.
//!
//! It is used only to refuse more. So where the records cannot be trusted, what they claim will do.

use std::collections::{BTreeMap, BTreeSet};

use preclear_model::approval::{Approvals, Links, Recorded, Release};
use preclear_model::image::{Digest, Repository, Tag};
use preclear_model::policy::Mirrors;

use super::folder::CompiledFolder;
use super::policy_file::Draft;
use crate::approvals::claims;

pub(super) struct Known {
    pub mirrors: Mirrors,
    approvals: Approvals,
    /// What the compiled folders say of the digests that have no record.
    unrecorded: Vec<(Repository, Release)>,
}

impl Known {
    pub(super) fn new(
        draft: &Draft,
        trusted: Option<&Approvals>,
        folders: &[CompiledFolder],
    ) -> Self {
        let policy = &draft.before;
        let approvals = match trusted {
            Some(approvals) => approvals.clone(),
            None => Approvals::new(policy, &claims(policy, &draft.path)),
        };
        let mut unrecorded = Vec::new();
        for (repository, releases) in folders
            .iter()
            .flat_map(|folder| folder.stored.releases(&policy.name))
        {
            for release in releases {
                if trusted.is_none() || approvals.recorded(&repository, &release.digest).is_none() {
                    unrecorded.push((repository.clone(), release));
                }
            }
        }
        Self {
            mirrors: policy.mirrors.clone(),
            approvals,
            unrecorded,
        }
    }

    pub(super) fn recorded(&self) -> impl Iterator<Item = &Recorded> {
        self.approvals
            .all_recorded()
            .values()
            .flat_map(BTreeMap::values)
    }

    /// Each digest with its repository, its tags, and the indexes that it was approved through.
    pub(super) fn each(
        &self,
    ) -> impl Iterator<Item = (&Repository, &Digest, &BTreeSet<Tag>, &BTreeSet<Digest>)> {
        let recorded = self.recorded().map(|it| {
            (
                &it.entry.repository,
                &it.entry.digest,
                &it.entry.tags,
                &it.entry.via,
            )
        });
        recorded.chain(
            self.unrecorded
                .iter()
                .map(|(repository, it)| (repository, &it.digest, &it.tags, &it.via)),
        )
    }

    pub(super) fn add_to<'a>(&'a self, links: &mut Links<'a>) {
        for recorded in self.recorded() {
            links.add_entry(&recorded.entry);
        }
        for (repository, release) in &self.unrecorded {
            links.add(repository, &release.digest, &release.tags, &release.via);
        }
    }

    pub(super) fn links(&self) -> Links<'_> {
        let mut links = Links::default();
        self.add_to(&mut links);
        links
    }

    /// The digests for which nothing says whether they are indexes, and what they hold.
    pub(super) fn without_children(&self) -> impl Iterator<Item = &Digest> {
        let is_told = |repository, digest| {
            self.approvals
                .recorded(repository, digest)
                .is_some_and(|it| it.entry.children.is_some())
        };
        self.each()
            .filter(move |(repository, digest, ..)| !is_told(repository, digest))
            .map(|(_, digest, ..)| digest)
    }
}
