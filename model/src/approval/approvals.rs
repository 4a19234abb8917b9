//! What one policy may admit: the entries that are neither stale nor revoked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::recorded::{self, ByRepository};
use super::release::releases;
use super::{Entry, Links, Recorded, Release};
use crate::image::{Digest, Reference, Repository, Tag};
use crate::policy::{Need, Policy, Revocation, Revoked, RuleIndex};

#[derive(Debug, Clone)]
pub struct Approvals {
    recorded: ByRepository,
    approved: BTreeMap<Repository, BTreeSet<Digest>>,
    pins: BTreeMap<Repository, BTreeMap<Tag, Digest>>,
    /// The same approvals as `approved`, each repository's newest first.
    releases: BTreeMap<Repository, Vec<Release>>,
    revocations: Vec<Revocation>,
    revoked: Revoked,

    stale: Vec<Entry>,
}

impl Approvals {
    /// Takes entries whose sign-off the caller has checked. One admits nothing if it belongs to
    /// another policy, or to a repository for which the rules need no digest.
    pub fn new<'a>(policy: &Policy, entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        let entries: Vec<_> = entries
            .into_iter()
            .filter(|entry| entry.policy == policy.name)
            .collect();
        let mut approvals = Self::none(policy);
        let rules = RuleIndex::new(policy);
        let mut needs = HashMap::new();
        for entry in &entries {
            if !needs.contains_key(&entry.repository)
                && let Need::Approval(wanted) = rules.need(&entry.repository)
            {
                needs.insert(&entry.repository, (wanted.hash(), wanted.needs_approval()));
            }
        }
        let recorded = recorded::fold(entries, |entry| {
            needs
                .get(&entry.repository)
                .is_some_and(|(hash, _)| *hash == entry.requirements)
        });

        if !policy.revocations.is_empty() {
            let mut links = Links::default();
            for recorded in recorded.values().flat_map(BTreeMap::values) {
                links.add_entry(&recorded.entry);
            }
            approvals.revocations = policy
                .revocations
                .iter()
                .map(|it| policy.mirrors.widen(links.widen(it)))
                .collect();
            approvals.revoked = Revoked::by(&approvals.revocations);
        }

        let mut approved = Vec::new();
        for Recorded {
            entry, is_current, ..
        } in recorded.values().flat_map(BTreeMap::values)
        {
            let Some((_, needs_approval)) = needs.get(&entry.repository) else {
                continue;
            };
            if approvals.revoked.digests.contains_key(&entry.digest) {
                continue;
            }
            if !is_current {
                approvals.stale.push(entry.clone());
                continue;
            }
            if *needs_approval && approvals.approve(&entry.repository, &entry.digest) {
                approved.push(entry);
            }
            for tag in &entry.tags {
                approvals.pin(&entry.repository, tag, &entry.digest);
            }
        }
        approvals.releases = releases(approved);
        approvals.recorded = recorded;
        approvals
    }

    fn none(policy: &Policy) -> Self {
        Self {
            recorded: BTreeMap::new(),
            approved: BTreeMap::new(),
            pins: BTreeMap::new(),
            releases: BTreeMap::new(),
            revocations: policy.revocations.clone(),
            revoked: Revoked::by(&policy.revocations),

            stale: Vec::new(),
        }
    }

    /// What there would be if these digests had met the policy. It is for trying a policy out:
    /// nothing was verified.
    pub fn assuming(policy: &Policy, images: &[Reference]) -> Self {
        let entries = images.iter().filter_map(|image| {
            let Need::Approval(wanted) = policy.need(image.repository()) else {
                return None;
            };
            Some(Entry {
                policy: policy.name.clone(),
                repository: image.repository().clone(),
                digest: image.digest()?.clone(),
                tags: image.tag().into_iter().cloned().collect(),
                via: [].into(),
                children: None,
                verified_for: [].into(),
                platform: None,
                evidence: [].into(),
                verified: jiff::Timestamp::UNIX_EPOCH,
                requirements: wanted.hash(),
            })
        });
        Self::new(policy, &entries.collect::<Vec<_>>())
    }

    /// Gives false for a digest that is not SHA-256, which cannot be approved.
    fn approve(&mut self, repository: &Repository, digest: &Digest) -> bool {
        let can_be_approved = digest.sha256_hex().is_some();
        if can_be_approved {
            let digests = self.approved.entry(repository.clone()).or_default();
            digests.insert(digest.clone());
        }
        can_be_approved
    }

    fn pin(&mut self, repository: &Repository, tag: &Tag, digest: &Digest) {
        let tags = self.pins.entry(repository.clone()).or_default();
        tags.insert(tag.clone(), digest.clone());
    }

    pub fn approves(&self, repository: &Repository, digest: &Digest) -> bool {
        self.approved
            .get(repository)
            .is_some_and(|digests| digests.contains(digest))
    }

    /// Whether the digest that a tag had is approved, as `admit: approved-tag` asks.
    pub fn approves_tag(&self, repository: &Repository, tag: &Tag) -> bool {
        self.resolve(repository, tag)
            .is_some_and(|digest| self.approves(repository, digest))
    }

    /// What the entries say of a digest, whether or not they still admit it.
    pub fn recorded(&self, repository: &Repository, digest: &Digest) -> Option<&Recorded> {
        self.recorded.get(repository)?.get(digest)
    }

    /// The same for every digest of every repository.
    pub fn all_recorded(&self) -> &BTreeMap<Repository, BTreeMap<Digest, Recorded>> {
        &self.recorded
    }

    /// The digest to pin a tag to.
    pub fn resolve(&self, repository: &Repository, tag: &Tag) -> Option<&Digest> {
        self.pins.get(repository)?.get(tag)
    }

    /// An image's own digest, or else the one that its tag is pinned to.
    pub fn digest_of<'a>(&'a self, image: &'a Reference) -> Option<&'a Digest> {
        image
            .digest()
            .or_else(|| self.resolve(image.repository(), image.tag()?))
    }

    /// The same, if that digest is approved.
    pub fn approved_digest_of<'a>(&'a self, image: &'a Reference) -> Option<&'a Digest> {
        self.digest_of(image)
            .filter(|digest| self.approves(image.repository(), digest))
    }

    /// Every approval, in order. All are SHA-256 digests.
    pub fn approved(&self) -> impl Iterator<Item = (&Repository, &Digest)> {
        self.approved
            .iter()
            .flat_map(|(name, digests)| std::iter::repeat(name).zip(digests))
    }

    /// Each repository that has approvals, with the newest of them first.
    pub fn releases(&self) -> &BTreeMap<Repository, Vec<Release>> {
        &self.releases
    }

    /// Every tag that can be pinned, in order.
    pub fn pins(&self) -> impl Iterator<Item = (&Repository, &Tag, &Digest)> {
        self.pins.iter().flat_map(|(repository, tags)| {
            tags.iter()
                .map(move |(tag, digest)| (repository, tag, digest))
        })
    }

    /// The policy's revocations, lifted ones too, each under every name that the entries know.
    pub fn revocations(&self) -> &[Revocation] {
        &self.revocations
    }

    /// The digests that those in force reach, each with its reason.
    pub fn revoked(&self) -> &BTreeMap<Digest, String> {
        &self.revoked.digests
    }

    /// The tags that are refused when they have no digest beside them, each with its reason.
    pub fn revoked_tags(&self) -> &BTreeMap<(Repository, Tag), String> {
        &self.revoked.tags
    }

    /// The reason, if an image's digest is revoked, or it has no digest and its tag is.
    pub fn revocation_of(&self, image: &Reference) -> Option<&str> {
        let reason = match image.digest() {
            Some(digest) => self.revoked.digests.get(digest),
            None => self
                .revoked
                .tags
                .get(&(image.repository().clone(), image.effective_tag()?)),
        };
        reason.map(String::as_str)
    }

    /// The entries that met other requirements than the policy has now.
    pub fn stale(&self) -> &[Entry] {
        &self.stale
    }
}
