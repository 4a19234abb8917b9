//! Policies, each with the approvals that an approver has signed off.

use std::sync::Arc;

use preclear_model::Severity;
use preclear_model::lock::Approvals;
use preclear_model::policy::{ImagePath, Policy};

use super::Locks;
use crate::words::count;
use crate::{Code, Context, Diagnostic, Error, LoadedPolicy, Policies, Result};

/// What each policy may admit. The only way to get one is to have its sign-offs checked, so
/// nothing that is compiled, pinned or judged can rest on an edited file.
#[derive(Clone)]
pub struct TrustedApprovals<'a>(Vec<(&'a LoadedPolicy, Arc<Approvals>)>);

impl<'a> TrustedApprovals<'a> {
    /// Reads the approvals of each policy. A lock that is missing holds nothing. One that is
    /// unsigned, edited or signed by a stranger is a refusal.
    pub fn read(policies: &'a Policies, context: &Context<'_>) -> Result<Self> {
        let locks = Locks::read(policies, context)?;
        for missing in locks.missing() {
            context.remark(missing.with_severity(Severity::Note));
        }
        Ok(locks.approvals())
    }

    /// Like [`Self::read`], but a missing lock is an error if its policy needs approvals. Use this
    /// for output that a cluster will enforce.
    pub fn require(policies: &'a Policies, context: &Context<'_>) -> Result<Self> {
        let locks = Locks::read(policies, context)?;
        Error::all(locks.missing())?;
        Ok(locks.approvals())
    }

    pub(super) fn new(each: impl Iterator<Item = (&'a LoadedPolicy, Approvals)>) -> Self {
        Self(each.map(|(policy, approvals)| (policy, Arc::new(approvals))).collect())
    }

    /// Each policy with its approvals, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&'a Policy, &Approvals)> + Clone {
        self.loaded().map(|(loaded, approvals)| (&loaded.policy, approvals))
    }

    pub(crate) fn loaded(
        &self,
    ) -> impl ExactSizeIterator<Item = (&'a LoadedPolicy, &Approvals)> + Clone {
        self.0.iter().map(|(policy, approvals)| (*policy, &**approvals))
    }

    pub(crate) fn policies(&self) -> impl ExactSizeIterator<Item = &'a Policy> + Clone {
        self.iter().map(|(policy, _)| policy)
    }

    /// The places for images that any of the policies declares.
    pub(crate) fn image_paths(&self) -> impl Iterator<Item = &'a ImagePath> + Clone {
        self.policies().flat_map(|policy| &policy.image_paths)
    }

    pub(crate) fn of(&self, policy: &LoadedPolicy) -> Option<&Approvals> {
        self.loaded().find(|(known, _)| known.id == policy.id).map(|(_, approvals)| approvals)
    }

    /// The same for some of the policies.
    pub(crate) fn only(&self, policies: &[&LoadedPolicy]) -> Self {
        let is_chosen = |known: &LoadedPolicy| policies.iter().any(|policy| policy.id == known.id);
        Self(self.0.iter().filter(|(policy, _)| is_chosen(policy)).cloned().collect())
    }

    /// For a job that goes on without the stale entries.
    pub(crate) fn warn_of_stale(&self, context: &Context<'_>) {
        let stale = self.iter().map(|(_, approvals)| approvals.stale().len()).sum();
        if stale > 0 {
            let entries = count(stale, "stale entry");
            let message = format!("the locks have {entries}, which approve nothing");
            let warning = Diagnostic::warning(Code::ApprovalStale, message);
            context.remark(warning.help("run `preclear approve --reverify`"));
        }
    }
}
