//! What one policy may admit: the entries that are neither stale nor revoked.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::recorded::{self, ByRepository};
use super::release::releases;
use super::{Entry, Recorded, Release, Snapshot};
use crate::image::{Digest, Reference, Repository, Tag};
use crate::policy::{Need, Policy, RuleIndex};

#[derive(Debug, Clone)]
pub struct Approvals {
    recorded: ByRepository,
    approved: BTreeMap<Repository, BTreeSet<Digest>>,
    pins: BTreeMap<Repository, BTreeMap<Tag, Digest>>,
    /// The same approvals as `approved`, each repository's newest first.
    releases: BTreeMap<Repository, Vec<Release>>,
    revoked: BTreeMap<Digest, String>,
    revoked_tags: BTreeMap<(Repository, Tag), String>,
    lacks_links: bool,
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
            approvals.revoke_if_child(&entry.digest, &entry.via, policy);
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

        let mut approved = Vec::new();
        for Recorded {
            entry, is_current, ..
        } in recorded.values().flat_map(BTreeMap::values)
        {
            let Some((_, needs_approval)) = needs.get(&entry.repository) else {
                continue;
            };
            if approvals.revoked.contains_key(&entry.digest) {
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

    /// What a snapshot holds, less what this policy revokes or has no use for.
    ///
    /// No evidence is looked at, so this is only as trustworthy as the snapshot. Every revocation
    /// in the snapshot stays, even one that the policy no longer has.
    pub fn restore(policy: &Policy, snapshot: &Snapshot) -> Self {
        let mut approvals = Self::none(policy);
        approvals.lacks_links = snapshot.lacks_links;
        for (digest, reason) in &snapshot.revoked {
            approvals
                .revoked
                .entry(digest.clone())
                .or_insert_with(|| reason.clone());
        }
        for (tag, reason) in &snapshot.revoked_tags {
            approvals
                .revoked_tags
                .entry(tag.clone())
                .or_insert_with(|| reason.clone());
        }
        for release in snapshot.releases.values().flatten() {
            approvals.revoke_if_child(&release.digest, &release.via, policy);
        }

        let rules = RuleIndex::new(policy);
        for (repository, releases) in &snapshot.releases {
            if !matches!(rules.need(repository), Need::Approval(wanted) if wanted.needs_approval())
            {
                continue;
            }
            for release in releases {
                let is_revoked = approvals.revoked.contains_key(&release.digest);
                if !is_revoked && approvals.approve(repository, &release.digest) {
                    approvals
                        .releases
                        .entry(repository.clone())
                        .or_default()
                        .push(release.clone());
                }
            }
        }
        for ((repository, tag), digest) in &snapshot.pins {
            let is_pinned = matches!(rules.need(repository), Need::Approval(_));
            if is_pinned && !approvals.revoked.contains_key(digest) {
                approvals.pin(repository, tag, digest);
            }
        }
        approvals
    }

    fn none(policy: &Policy) -> Self {
        Self {
            recorded: BTreeMap::new(),
            approved: BTreeMap::new(),
            pins: BTreeMap::new(),
            releases: BTreeMap::new(),
            revoked: policy.revoked.clone(),
            revoked_tags: policy.revoked_tags.clone(),
            lacks_links: false,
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
                platform: None,
                evidence: [].into(),
                verified: jiff::Timestamp::UNIX_EPOCH,
                requirements: wanted.hash(),
            })
        });
        Self::new(policy, &entries.collect::<Vec<_>>())
    }

    /// A child that was approved on the evidence of a revoked index is revoked with it.
    fn revoke_if_child(&mut self, digest: &Digest, via: &BTreeSet<Digest>, policy: &Policy) {
        if let Some(reason) = via.iter().find_map(|index| policy.revoked.get(index)) {
            self.revoked
                .entry(digest.clone())
                .or_insert_with(|| reason.clone());
        }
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

    /// Whether [`Release::via`] may be incomplete, because these were restored from output that
    /// does not say. Revoking an index then misses its children.
    pub fn lacks_links(&self) -> bool {
        self.lacks_links
    }

    /// Every tag that can be pinned, in order.
    pub fn pins(&self) -> impl Iterator<Item = (&Repository, &Tag, &Digest)> {
        self.pins.iter().flat_map(|(repository, tags)| {
            tags.iter()
                .map(move |(tag, digest)| (repository, tag, digest))
        })
    }

    /// The policy's revoked digests and the children approved through them, each with its reason.
    pub fn revoked(&self) -> &BTreeMap<Digest, String> {
        &self.revoked
    }

    /// The tags that are refused when they have no digest beside them, each with its reason.
    pub fn revoked_tags(&self) -> &BTreeMap<(Repository, Tag), String> {
        &self.revoked_tags
    }

    /// The reason, if an image's digest is revoked, or it has no digest and its tag is.
    pub fn revocation_of(&self, image: &Reference) -> Option<&str> {
        let reason = match image.digest() {
            Some(digest) => self.revoked.get(digest),
            None => self
                .revoked_tags
                .get(&(image.repository().clone(), image.effective_tag()?)),
        };
        reason.map(String::as_str)
    }

    /// The entries that met other requirements than the policy has now.
    pub fn stale(&self) -> &[Entry] {
        &self.stale
    }
}
