//! Policies, each with the approvals that an approver has signed off.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use preclear_model::approval::{Approvals, Entry, Release};
use preclear_model::image::{Digest, Reference, Repository, Tag};
use preclear_model::policy::{ImagePath, Policy};
use preclear_model::{Location, Severity};

use super::{ApprovalLocation, Store, Tolerate};
use crate::words::count;
use crate::{Code, Context, Error, Finding, LoadedPolicy, Policies, Result};

/// What each policy may admit. The only way to get one is to have its sign-offs checked, so
/// nothing that is compiled, pinned or judged can rest on an edited file.
#[derive(Clone)]
pub struct TrustedApprovals<'a> {
    each: Vec<(&'a LoadedPolicy, Arc<Approvals>)>,
    /// The files that they were read from. A job that is changing those has its own.
    store: Option<Arc<Store<'a>>>,
}

/// One approval as a record or a lock holds it. It may be stale or revoked.
#[derive(Debug, Clone)]
pub struct StoredApproval {
    /// The record or the lock.
    pub file: String,
    /// The name of the signer who signed that off.
    pub approver: String,
    /// Its tags, evidence and time.
    pub entry: Entry,
}

impl<'a> TrustedApprovals<'a> {
    /// Reads the approvals of each policy. A lock or a folder of records that is missing holds
    /// nothing. A file that is unsigned, edited or signed by a stranger is a refusal.
    pub fn read(policies: &'a Policies, context: &Context<'_>) -> Result<Self> {
        let store = Store::read(policies, Tolerate::Nothing, context)?;
        for missing in store.drafts.locks.missing() {
            context.remark(missing.with_severity(Severity::Note));
        }
        Ok(Self::of_store(store))
    }

    /// Like [`Self::read`], but a missing lock is an error if its policy needs it. Use this for
    /// output that a cluster will enforce.
    pub fn require(policies: &'a Policies, context: &Context<'_>) -> Result<Self> {
        let store = Store::read(policies, Tolerate::Nothing, context)?;
        Error::all(store.drafts.locks.missing())?;
        Ok(Self::of_store(store))
    }

    fn of_store(store: Store<'a>) -> Self {
        Self {
            each: store.approvals().each,
            store: Some(Arc::new(store)),
        }
    }

    pub(super) fn new(each: impl Iterator<Item = (&'a LoadedPolicy, Approvals)>) -> Self {
        Self {
            each: each
                .map(|(policy, approvals)| (policy, Arc::new(approvals)))
                .collect(),
            store: None,
        }
    }

    /// Each record and lock entry that the policy of this name has for a digest.
    pub fn stored(
        &self,
        policy: &str,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<StoredApproval> {
        let found = self
            .store
            .as_ref()
            .and_then(|store| Some((store, store.policies.named(policy)?)));
        found
            .map(|(store, policy)| store.stored(policy, repository, digest))
            .unwrap_or_default()
    }

    /// Each approved index, with its repository before it and one of its children after it. Only a
    /// record names children, and only those whose own evidence counted.
    pub(crate) fn indexes_and_children(&self) -> BTreeSet<(&Repository, &Digest, &Digest)> {
        let mut links = BTreeSet::new();
        for (policy, approvals) in self.loaded() {
            let records = self
                .store
                .as_ref()
                .and_then(|store| store.records(policy.id));
            for stored in records.into_iter().flat_map(|records| records.stored()) {
                let Entry {
                    repository, digest, ..
                } = &stored.record.entry;
                if approvals.approves(repository, digest) {
                    let children = stored
                        .record
                        .grounds
                        .iter()
                        .flat_map(|ground| &ground.child);
                    links.extend(children.map(|child| (repository, digest, child)));
                }
            }
        }
        links
    }

    /// A warning if a reference's digest was approved under other tags than its own.
    pub(crate) fn tag_mismatch(
        &self,
        image: &str,
        location: impl FnOnce() -> Location,
    ) -> Option<Finding> {
        self.store.as_ref()?.tag_mismatch(image, location)
    }

    /// Each policy with its approvals, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a Policy, &Approvals)> + Clone {
        self.loaded()
            .map(|(loaded, approvals)| (&loaded.policy, approvals))
    }

    pub(crate) fn loaded(
        &self,
    ) -> impl ExactSizeIterator<Item = (&'a LoadedPolicy, &Approvals)> + Clone {
        self.each
            .iter()
            .map(|(policy, approvals)| (*policy, &**approvals))
    }

    pub(crate) fn policies(&self) -> impl ExactSizeIterator<Item = &'a Policy> + Clone {
        self.iter().map(|(policy, _)| policy)
    }

    /// The places for images that any of the policies declares.
    pub(crate) fn image_paths(&self) -> impl Iterator<Item = &'a ImagePath> + Clone {
        self.policies().flat_map(|policy| &policy.image_paths)
    }

    pub(crate) fn of(&self, policy: &LoadedPolicy) -> Option<&Approvals> {
        self.loaded()
            .find(|(known, _)| known.id == policy.id)
            .map(|(_, approvals)| approvals)
    }

    /// The same for some of the policies.
    pub(crate) fn only(&self, policies: &[&LoadedPolicy]) -> Self {
        let is_chosen = |known: &LoadedPolicy| policies.iter().any(|policy| policy.id == known.id);
        let each = self
            .each
            .iter()
            .filter(|(policy, _)| is_chosen(policy))
            .cloned()
            .collect();
        Self {
            each,
            store: self.store.clone(),
        }
    }

    /// For a job that goes on without the stale entries.
    pub(crate) fn warn_of_stale(&self, context: &Context<'_>) {
        let stale = self
            .iter()
            .map(|(_, approvals)| approvals.stale().len())
            .sum();
        if stale > 0 {
            let entries = count(stale, "stale entry");
            let message = format!("the locks have {entries}, which approve nothing");
            let warning = Finding::warning(Code::ApprovalStale, message);
            context.remark(warning.help("run `preclear approve --reverify`"));
        }
    }
}

/// The approvals that a cluster may have: those that stand, and the stale ones, which may have been
/// compiled before the policy changed.
pub(crate) fn releases_and_stale(
    approvals: &Approvals,
) -> impl Iterator<Item = (&Repository, Cow<'_, Release>)> {
    let standing = approvals
        .releases()
        .iter()
        .flat_map(|(repository, releases)| {
            releases
                .iter()
                .map(move |release| (repository, Cow::Borrowed(release)))
        });
    standing.chain(approvals.stale().iter().map(|stale| {
        let mut release = Release::new(stale.entry.digest.clone());
        release.tags.clone_from(&stale.entry.tags);
        release.via.clone_from(&stale.entry.via);
        (&stale.entry.repository, Cow::Owned(release))
    }))
}

impl Store<'_> {
    pub(crate) fn stored(
        &self,
        policy: &LoadedPolicy,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<StoredApproval> {
        let records = self
            .records(policy.id)
            .into_iter()
            .flat_map(|records| records.stored_for(repository, digest));
        let records = records.map(|stored| StoredApproval {
            file: stored.path.display().to_string(),
            approver: stored.record.approver.clone(),
            entry: stored.record.entry.clone(),
        });
        let entries = self.drafts.locks.read_by(policy).filter_map(|file| {
            let entry = self
                .contents(ApprovalLocation::Lock(file.id))?
                .get(&policy.name, repository, digest)?
                .clone();
            let approver = file.approver(policy, repository).unwrap_or_default();
            Some(StoredApproval {
                file: file.name.clone(),
                approver,
                entry,
            })
        });
        records.chain(entries).collect()
    }

    /// Every tag that any policy has approved a digest under. A record keeps a tag that has moved.
    pub(crate) fn tags_of(&self, repository: &Repository, digest: &Digest) -> BTreeSet<&Tag> {
        let mut tags = BTreeSet::new();
        for policy in self.policies.iter() {
            let records = self
                .records(policy.id)
                .into_iter()
                .flat_map(|records| records.stored_for(repository, digest));
            let entries = records
                .map(|stored| &stored.record.entry)
                .chain(self.entries(policy, repository, digest));
            tags.extend(entries.flat_map(|entry| &entry.tags));
        }
        tags
    }

    /// Someone who changes the tag and leaves the digest ships the old image, and every check passes.
    pub(crate) fn tag_mismatch(
        &self,
        image: &str,
        location: impl FnOnce() -> Location,
    ) -> Option<Finding> {
        let image: Reference = image.parse().ok()?;
        let tag = image.tag()?;
        let approved_as = self.tags_of(image.repository(), image.digest()?);
        if approved_as.is_empty() || approved_as.contains(tag) {
            return None;
        }
        let approved_as: Vec<_> = approved_as.into_iter().map(Tag::as_str).collect();
        let message = format!(
            "the digest of {image} was approved as {}, not as {tag}",
            approved_as.join(" and ")
        );
        let help = format!(
            "the digest is what runs. To release {tag}, run `preclear sync`, or remove the digest"
        );
        Some(
            Finding::warning(Code::TagMismatch, message)
                .at(location())
                .help(help),
        )
    }
}
