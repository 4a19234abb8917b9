//! What only Git can tell of a project: whether all of it is here, and what it has lost.

use std::collections::BTreeMap;
use std::path::PathBuf;

use preclear_compiler::Revocations;
use preclear_model::policy::Policy;
use preclear_model::{Severity, text, yaml};

use super::documents::{POLICY_KIND, kind};
use super::git::Git;
use super::{Project, without_keys};
use crate::{Code, Context, Error, Finding, Result, files};

/// How much of the repository a checkout has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Whole,
    /// It has all the approvals and compiled folders, and may lack some sources.
    Sparse,
}

impl Project {
    pub(crate) fn git(&self) -> Option<Git> {
        Git::around(self.paths.first()?)
    }

    /// Fails if a sparse checkout lacks some approvals, whose images would then leave the policy.
    pub(crate) fn extent(&self, context: &Context<'_>) -> Result<Extent> {
        let left_out = self.git().map(|git| git.left_out()).transpose();
        let left_out = or_warn(left_out, context).unwrap_or_default();
        let outputs = self
            .targets()
            .unwrap_or_default()
            .iter()
            .map(|target| target.output_folder());
        for folder in self
            .policies()
            .map(|policy| policy.records_folder())
            .chain(outputs)
        {
            let resolved = files::identity(&folder);
            if left_out.iter().any(|path| path.starts_with(&resolved)) {
                let message = format!(
                    "this checkout is sparse, and lacks some of {}",
                    folder.display()
                );
                let help = format!(
                    "run `git sparse-checkout add {}`",
                    crate::words::shell_word(&folder)
                );
                return Err(Finding::error(Code::LockMissing, message).help(help).into());
            }
        }
        Ok(if left_out.is_empty() {
            Extent::Whole
        } else {
            Extent::Sparse
        })
    }

    /// Fails if one of these commits has a revocation that the policies neither keep nor lift, as
    /// happens when the commit that made it is reverted.
    pub(crate) fn expect_revocations_of(
        &self,
        commits: &[&str],
        context: &Context<'_>,
    ) -> Result<()> {
        let Some(git) = self.git() else {
            return Ok(());
        };
        let paths: Vec<PathBuf> = self
            .files
            .iter()
            .filter_map(|file| git.inside(&file.path))
            .collect();
        let mut places = Vec::new();
        for commit in commits {
            places.extend(
                paths
                    .iter()
                    .map(|path| (*commit, path.to_string_lossy().replace('\\', "/"))),
            );
        }
        let names: Vec<_> = places
            .iter()
            .map(|(commit, path)| format!("{commit}:{path}"))
            .collect();

        let mut lost = BTreeMap::new();
        for ((commit, _), bytes) in places.iter().zip(or_warn(git.objects(&names), context)) {
            for earlier in policies_in(bytes.unwrap_or_default()) {
                // A policy that was renamed has its revocations under the new name.
                let heirs: Vec<_> = match self.named(&earlier.name) {
                    Some(policy) => vec![policy],
                    None => self.policies().collect(),
                };
                let had = Revocations::of(&earlier.revocations);
                for policy in heirs {
                    for digest in Revocations::of(&policy.revocations).lost_from(&had) {
                        lost.entry((policy.id, digest)).or_insert(*commit);
                    }
                }
            }
        }
        Error::all(lost.into_iter().map(|((policy, digest), commit)| {
            let policy = self.policy(policy);
            let message = format!("{commit} revokes {digest}, and policy {:?} has lost that revocation", policy.name);
            let help = format!(
                "if this branch is behind, merge {commit} into it. Otherwise put the entry back under `revoked`, \
                 as `git diff {commit}` shows it. To end it on purpose, add `lifted` to the entry, with the reason"
            );
            Error::refused([Finding::error(Code::RevocationLifted, message).at(policy.location.clone()).help(help)])
        }))
    }
}

/// The policies of an earlier version of a file, without their keys. One that was invalid then was
/// never compiled, so it is passed over.
fn policies_in(bytes: Vec<u8>) -> Vec<Policy> {
    let Ok((source, _)) = text::decode("", bytes) else {
        return Vec::new();
    };
    if !source.text().contains("revoked") {
        return Vec::new();
    }
    let documents = yaml::documents(&source)
        .flatten()
        .filter(|document| kind(document) == POLICY_KIND);
    documents
        .filter_map(|document| without_keys(&source, &document).ok())
        .collect()
}

/// A job's image may well have a checkout and no Git.
fn or_warn<T: Default>(answer: Result<T, Finding>, context: &Context<'_>) -> T {
    answer.unwrap_or_else(|mut why| {
        why.message += ", so the checkout and its history were not looked at";
        context.remark(why.with_severity(Severity::Warning));
        T::default()
    })
}
