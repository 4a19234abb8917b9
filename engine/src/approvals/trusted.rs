//! Policies, each with the approvals that an approver has signed off.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use preclear_model::approval::{Approvals, Entry, Release};
use preclear_model::image::{Digest, Repository};
use preclear_model::policy::Policy;

use super::store::Store;
use crate::words::count;
use crate::{Code, Context, Finding, LoadedPolicy, Project, Result};

/// What each policy may admit. The only way to get one is to have its sign-offs checked, so
/// nothing that is compiled, pinned or judged can rest on an edited file.
#[derive(Clone)]
pub struct TrustedApprovals<'a> {
    project: &'a Project,
    each: Vec<(&'a LoadedPolicy, Arc<Approvals>)>,
    /// The files that they were read from. A job that is changing those has its own.
    store: Option<Arc<Store<'a>>>,
    /// The policies that need approvals, and have never had a place for them.
    unstarted: Vec<&'a LoadedPolicy>,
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
    /// Reads the approvals of each policy. A folder of records that is missing holds nothing. A file
    /// that is unsigned, edited or signed by a stranger is a refusal.
    pub fn read(project: &'a Project, context: &Context<'_>) -> Result<Self> {
        let store = Store::read(project, context)?;
        let trusted = Self::of_store(&store);
        Ok(Self {
            store: Some(Arc::new(store)),
            ..trusted
        })
    }

    /// What each policy may admit, with the changes that a run has made so far.
    pub(crate) fn of_store(store: &Store<'a>) -> Self {
        let each = store
            .records
            .iter()
            .map(|records| (records.policy, Arc::new(records.approvals())));
        let unstarted = store
            .records
            .iter()
            .filter(|records| records.policy.needs_approvals() && !records.is_started());
        Self {
            project: store.project,
            each: each.collect(),
            store: None,
            unstarted: unstarted.map(|records| records.policy).collect(),
        }
    }

    pub fn project(&self) -> &'a Project {
        self.project
    }

    pub(crate) fn is_unstarted(&self, policy: &LoadedPolicy) -> bool {
        self.unstarted.iter().any(|known| known.id == policy.id)
    }

    /// An error for each policy that needs approvals, and has no place for them yet.
    pub(crate) fn missing_folders(&self) -> impl Iterator<Item = Finding> {
        self.unstarted.iter().map(|policy| {
            let folder = policy.records_folder();
            let message = format!(
                "policy {:?} needs approvals, and {} is missing",
                policy.name,
                folder.display()
            );
            Finding::error(Code::LockMissing, message)
                .help("restore it from Git, or run `preclear sync` to start it")
        })
    }

    /// Each record and lock entry that the policy of this name has for a digest.
    pub fn stored(
        &self,
        policy: &str,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<StoredApproval> {
        let stores = self.store.iter().flat_map(|store| &store.records);
        let stored = stores
            .filter(|records| records.policy.name == policy)
            .flat_map(|records| records.stored_for(repository, digest));
        let approvals = stored.map(|stored| StoredApproval {
            file: stored.path.display().to_string(),
            approver: stored.record.approver.clone(),
            entry: stored.record.entry.clone(),
        });
        approvals.collect()
    }

    /// Each approved index, with its repository before it and one of its children after it. Only a
    /// record names children, and only those whose own evidence counted.
    pub(crate) fn indexes_and_children(&self) -> BTreeSet<(&Repository, &Digest, &Digest)> {
        let mut links = BTreeSet::new();
        for (policy, approvals) in self.loaded() {
            for stored in self
                .store
                .iter()
                .flat_map(|store| store[policy.id].stored())
            {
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

    /// The policy must be one of these.
    pub(crate) fn of(&self, policy: &LoadedPolicy) -> &Approvals {
        &self.each[self.each.partition_point(|(known, _)| known.id < policy.id)].1
    }

    #[cfg(test)]
    pub(crate) fn assuming(
        project: &'a Project,
        policy: &'a LoadedPolicy,
        approvals: Approvals,
    ) -> Self {
        Self {
            project,
            each: vec![(policy, Arc::new(approvals))],
            store: None,
            unstarted: Vec::new(),
        }
    }

    /// The approvals of the policy that a promotion takes from.
    pub(crate) fn promoting(
        &self,
        promotion: &preclear_model::policy::Promotion,
    ) -> Result<&Approvals, Finding> {
        if let Some((_, approvals)) = self
            .iter()
            .find(|(policy, _)| policy.name == promotion.policy)
        {
            return Ok(approvals);
        }
        let names: Vec<_> = self.policies().map(|policy| policy.name.as_str()).collect();
        let finding = preclear_model::shape::not_one_of("policy", &promotion.policy, &names);
        let suggestion = finding
            .help
            .as_deref()
            .unwrap_or_default()
            .trim_end_matches('?');
        let help = format!("{suggestion}. If it is in another file, pass that too with --policy");
        Err(finding
            .with_code(Code::InvalidPolicy)
            .at(promotion.location.clone())
            .help(help))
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
            project: self.project,
            each,
            store: self.store.clone(),
            unstarted: self.unstarted.clone(),
        }
    }

    /// For a job that goes on without the stale entries.
    pub fn warn_of_stale(&self, context: &Context<'_>) {
        let stale = self
            .iter()
            .map(|(_, approvals)| approvals.stale().len())
            .sum();
        if stale > 0 {
            let entries = count(stale, "stale entry");
            let message = format!("the approvals have {entries}, which approve nothing");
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
        let mut release = Release::new(stale.digest.clone());
        release.tags.clone_from(&stale.tags);
        release.via.clone_from(&stale.via);
        (&stale.repository, Cow::Owned(release))
    }))
}
