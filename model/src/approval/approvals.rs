//! What one policy may take from its locks: the entries that are neither stale nor revoked.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::release::releases;
use super::{Entry, Lock, Release, Snapshot};
use crate::image::{Digest, Reference, Repository, Tag};
use crate::policy::{Need, Policy, RuleIndex};

/// The name of a lock, for messages.
type LockName = Arc<str>;

#[derive(Debug, Clone)]
pub struct Approvals {
    approved: BTreeMap<Repository, BTreeMap<Digest, LockName>>,
    pins: BTreeMap<Repository, BTreeMap<Tag, (Digest, LockName)>>,
    /// The same approvals as `approved`, each repository's newest first.
    releases: BTreeMap<Repository, Vec<Release>>,
    revoked: BTreeMap<Digest, String>,
    revoked_tags: BTreeMap<(Repository, Tag), String>,
    lacks_links: bool,
    stale: Vec<Stale>,
    conflicts: Vec<Conflict>,
}

/// An entry that met other requirements than the policy has now.
#[derive(Debug, Clone)]
pub struct Stale {
    pub lock: LockName,
    pub entry: Entry,
}

/// A tag on which two locks disagree. It pins nothing.
#[derive(Debug, Clone)]
pub struct Conflict {
    pub repository: Repository,
    pub tag: Tag,
    pub sides: [(Digest, LockName); 2],
}

impl Approvals {
    /// Takes named locks whose sign-off the caller has checked. An entry is left out if it belongs
    /// to another policy, or to a repository for which the rules need no lock.
    pub fn new<'a>(policy: &Policy, locks: impl IntoIterator<Item = (&'a str, &'a Lock)>) -> Self {
        let entries: Vec<(LockName, &Entry)> = locks
            .into_iter()
            .flat_map(|(name, lock)| std::iter::repeat(LockName::from(name)).zip(lock.entries()))
            .filter(|(_, entry)| entry.policy == policy.name)
            .collect();
        let mut approvals = Self::none(policy);
        for (_, entry) in &entries {
            approvals.revoke_if_child(&entry.digest, &entry.via, policy);
        }

        let rules = RuleIndex::new(policy);
        let mut needs = HashMap::new();
        let mut approved_entries = Vec::new();
        for (lock, entry) in entries {
            let need = needs.entry(&entry.repository).or_insert_with(|| {
                let Need::Approval(wanted) = rules.need(&entry.repository) else {
                    return None;
                };
                Some((wanted.hash(), wanted.needs_approval()))
            });
            match need {
                None => {}
                Some(_) if approvals.revoked.contains_key(&entry.digest) => {}
                Some((hash, _)) if *hash != entry.requirements => {
                    approvals.stale.push(Stale {
                        lock,
                        entry: entry.clone(),
                    });
                }
                Some((_, needs_approval)) => {
                    if *needs_approval && approvals.approve(&lock, &entry.repository, &entry.digest)
                    {
                        approved_entries.push(entry);
                    }
                    for tag in &entry.tags {
                        approvals.pin(&lock, &entry.repository, tag, &entry.digest);
                    }
                }
            }
        }
        for conflict in &approvals.conflicts {
            approvals
                .pins
                .get_mut(&conflict.repository)
                .map(|tags| tags.remove(&conflict.tag));
        }
        approvals.releases = releases(approved_entries);
        approvals
    }

    /// What a snapshot named `source` holds, less what this policy revokes or has no use for.
    ///
    /// No evidence is looked at, so this is only as trustworthy as the snapshot. Every revocation
    /// in the snapshot stays, even one that the policy no longer has.
    pub fn restore(policy: &Policy, source: &str, snapshot: &Snapshot) -> Self {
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

        let source = LockName::from(source);
        let rules = RuleIndex::new(policy);
        for (repository, releases) in &snapshot.releases {
            if !matches!(rules.need(repository), Need::Approval(wanted) if wanted.needs_approval())
            {
                continue;
            }
            for release in releases {
                let is_revoked = approvals.revoked.contains_key(&release.digest);
                if !is_revoked && approvals.approve(&source, repository, &release.digest) {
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
                approvals.pin(&source, repository, tag, digest);
            }
        }
        approvals
    }

    fn none(policy: &Policy) -> Self {
        Self {
            approved: BTreeMap::new(),
            pins: BTreeMap::new(),
            releases: BTreeMap::new(),
            revoked: policy.revoked.clone(),
            revoked_tags: policy.revoked_tags.clone(),
            lacks_links: false,
            stale: Vec::new(),
            conflicts: Vec::new(),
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
        Self::new(policy, [("an assumed lock", &entries.collect())])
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
    fn approve(&mut self, lock: &LockName, repository: &Repository, digest: &Digest) -> bool {
        let can_be_approved = digest.sha256_hex().is_some();
        if can_be_approved {
            let digests = self.approved.entry(repository.clone()).or_default();
            digests
                .entry(digest.clone())
                .or_insert_with(|| lock.clone());
        }
        can_be_approved
    }

    fn pin(&mut self, lock: &LockName, repository: &Repository, tag: &Tag, digest: &Digest) {
        let here = (digest.clone(), lock.clone());
        let tags = self.pins.entry(repository.clone()).or_default();
        let first = tags.entry(tag.clone()).or_insert_with(|| here.clone());
        if first.0 != *digest {
            let sides = [first.clone(), here];
            self.conflicts.push(Conflict {
                repository: repository.clone(),
                tag: tag.clone(),
                sides,
            });
        }
    }

    pub fn approves(&self, repository: &Repository, digest: &Digest) -> bool {
        self.approving_lock(repository, digest).is_some()
    }

    /// Whether the digest that a tag had is approved, as `admit: approved-tag` asks.
    pub fn approves_tag(&self, repository: &Repository, tag: &Tag) -> bool {
        self.resolve(repository, tag)
            .is_some_and(|digest| self.approves(repository, digest))
    }

    /// The name of a lock that approves this.
    pub fn approving_lock(&self, repository: &Repository, digest: &Digest) -> Option<&str> {
        self.approved
            .get(repository)?
            .get(digest)
            .map(AsRef::as_ref)
    }

    /// The digest to pin a tag to.
    pub fn resolve(&self, repository: &Repository, tag: &Tag) -> Option<&Digest> {
        self.pins
            .get(repository)?
            .get(tag)
            .map(|(digest, _)| digest)
    }

    /// Every approval, in order. All are SHA-256 digests.
    pub fn approved(&self) -> impl Iterator<Item = (&Repository, &Digest)> {
        self.approved
            .iter()
            .flat_map(|(name, digests)| std::iter::repeat(name).zip(digests.keys()))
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
                .map(move |(tag, (digest, _))| (repository, tag, digest))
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

    pub fn stale(&self) -> &[Stale] {
        &self.stale
    }

    pub fn conflicts(&self) -> &[Conflict] {
        &self.conflicts
    }
}
