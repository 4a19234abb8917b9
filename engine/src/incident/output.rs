//! Brings an emergency change into one compiled folder, from what that folder already holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use preclear_compiler::stored::Folder;
use preclear_compiler::{Compiled, File, KUSTOMIZATION, Leftover};
use preclear_model::Source;
use preclear_model::approval::Approvals;
use preclear_model::compiled::Side;
use preclear_model::policy::Policy;

use super::OutputUpdate;
use super::policy_file::Draft;
use crate::project::write::Lock;
use crate::release::compile::{FolderChange, OldFiles, compiled_files, whole};
use crate::{Code, Coded, Finding, Result};

/// What is being added to the policies.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    Revocation,
    /// With the test that tells this exception from a policy's others.
    Exception(&'a dyn Fn(&preclear_model::policy::Exception) -> bool),
}

/// A compiled folder as it was found.
pub(super) struct Output {
    pub path: PathBuf,
    /// By name. Where a file has a merge conflict, this is its first side.
    texts: BTreeMap<String, String>,
    folder: Folder,
    /// The names of the files that have a merge conflict.
    conflicted: BTreeSet<String>,
    /// The second side of those conflicts.
    incoming: Option<Folder>,
}

impl Output {
    pub(super) fn read(path: &Path) -> Result<Self, Finding> {
        let found = compiled_files(path)?;
        let read_side = |side: Side| {
            let texts = found
                .iter()
                .map(|(name, text)| (name.clone(), side.of(text)));
            let texts = BTreeMap::from_iter(texts);
            let sources = texts
                .iter()
                .map(|(name, text)| Source::new(path.join(name).display().to_string(), text));
            Folder::read(sources).map(|folder| (texts, folder))
        };
        let (texts, folder) = read_side(Side::Head).coded(Code::InvalidInput)?;
        let conflicted = found.iter().filter(|(name, text)| texts[*name] != **text);
        let conflicted = BTreeSet::from_iter(conflicted.map(|(name, _)| name.clone()));
        // A side of a merge may list a file that the other has deleted.
        if !conflicted.contains(KUSTOMIZATION) {
            whole::listed(path, &texts)?;
        }
        whole::check_bound(path, &texts, &folder)?;
        let incoming = (!conflicted.is_empty()).then(|| read_side(Side::Incoming));
        let incoming = incoming.and_then(Result::ok).map(|(_, folder)| folder);
        Ok(Self {
            path: path.into(),
            texts,
            folder,
            conflicted,
            incoming,
        })
    }

    pub(super) fn holds(&self, policy: &Policy) -> bool {
        self.folder.policies().contains(policy.name.as_str())
    }

    /// What the folder admits and revokes for a policy, whatever that policy now revokes.
    pub(super) fn approvals(&self, policy: &Policy) -> Result<Approvals, Finding> {
        self.folder
            .approvals(&without_revocations(policy))
            .coded(Code::InvalidInput)
    }

    /// Writes the change for each of these policies that the folder was compiled from.
    pub(super) fn update(
        &self,
        drafts: &[Draft],
        change: Change<'_>,
        findings: &mut Vec<Finding>,
        lock: &Lock,
    ) -> Result<OutputUpdate> {
        let held: Vec<_> = drafts
            .iter()
            .map(|draft| &draft.after)
            .filter(|policy| self.holds(policy))
            .collect();
        let mut is_whole = held.len() == self.folder.policies().len();
        let mut wanted = Vec::<File>::new();
        for policy in held.into_iter().flat_map(|policy| self.sets_of(policy)) {
            let approvals = self.folder.approvals(&policy).coded(Code::InvalidInput)?;
            let has_other_edits = self.conflicted.is_empty() && self.is_behind(&policy, change);
            let files = if has_other_edits && matches!(change, Change::Revocation) {
                is_whole = false;
                self.compile_revocations(&policy, &approvals)
            } else {
                self.compile(&policy, &approvals)
            };
            for file in files.coded(Code::OutputLimit)? {
                if wanted.iter().all(|known| known.name != file.name) {
                    wanted.push(file);
                }
            }
            findings.extend(has_other_edits.then(|| self.other_edits(&policy, change)));
        }

        let is_rewritten =
            |name: &String| name == KUSTOMIZATION || wanted.iter().any(|file| file.name == *name);
        if let Some(name) = self
            .conflicted
            .iter()
            .find(|name| !is_whole && !is_rewritten(name))
        {
            let message = format!("{} has a merge conflict", self.path.join(name).display());
            let help = "pass its policy too with --policy, or restore the file from Git";
            return Err(Finding::error(Code::InvalidInput, message)
                .help(help)
                .into());
        }
        let old_files = if is_whole {
            OldFiles::Remove
        } else {
            OldFiles::Keep
        };
        let plan = FolderChange::new(&self.path, wanted, old_files)?;
        plan.write(lock)?;
        findings.extend((!self.conflicted.is_empty()).then(|| self.conflict()));
        let changed = plan
            .changed()
            .chain(plan.removed.iter().map(String::as_str))
            .map(Into::into)
            .collect();
        Ok(OutputUpdate {
            folder: self.path.display().to_string(),
            changed,
        })
    }

    /// The policy once for each shard count that the folder has. While the count is being changed
    /// there are two sets, and both must let an exception through.
    fn sets_of(&self, policy: &Policy) -> Vec<Policy> {
        let mut policy = policy.clone();
        // Neither side of a merge loses a revocation.
        if let Some(incoming) = self
            .incoming
            .as_ref()
            .and_then(|side| side.approvals(&policy).ok())
        {
            policy.revoked.extend(incoming.revoked().clone());
            policy.revoked_tags.extend(incoming.revoked_tags().clone());
        }
        let files = self.texts.keys().map(|name| Leftover::of_file(name));
        let counts = files
            .filter(|file| file.policy == policy.name)
            .filter_map(|file| file.shards);
        let mut counts = BTreeSet::from_iter(counts);
        // With no gate at all, reading its approvals fails and says so.
        if counts.is_empty() {
            counts.insert(policy.shards);
        }
        let sets = counts.into_iter().map(|shards| {
            let mut set = policy.clone();
            set.shards = shards;
            set
        });
        sets.collect()
    }

    /// Whether compiling the policy would change more here than its revocations and this change.
    fn is_behind(&self, policy: &Policy, change: Change<'_>) -> bool {
        let gives_this_folder = |policy: &Policy| {
            let files = self
                .folder
                .approvals(policy)
                .and_then(|approvals| self.compile(policy, &approvals));
            files.is_ok_and(|files| {
                files
                    .iter()
                    .all(|file| self.texts.get(&file.name) == Some(&file.text))
            })
        };
        let after = without_revocations(policy);
        let Change::Exception(is_the_new_one) = change else {
            return !gives_this_folder(&after);
        };
        let mut before = after.clone();
        if let Some(position) = before.exceptions.iter().rposition(is_the_new_one) {
            before.exceptions.remove(position);
        }
        !gives_this_folder(&before) && !gives_this_folder(&after)
    }

    /// The same bytes as `compile` writes, unless only the room for an emergency is left.
    fn compile(&self, policy: &Policy, approvals: &Approvals) -> Result<Vec<File>, Finding> {
        let options = self.folder.options();
        let (compiled, _) =
            preclear_compiler::compile(policy, approvals, &options).or_else(|_| {
                preclear_compiler::compile(policy, approvals, &options.in_an_emergency())
            })?;
        Compiled::all_files(&[compiled])
    }

    fn compile_revocations(
        &self,
        policy: &Policy,
        approvals: &Approvals,
    ) -> Result<Vec<File>, Finding> {
        let compiled = preclear_compiler::compile_revocations(policy, approvals, &self.folder)?;
        Compiled::all_files(&[compiled])
    }

    fn other_edits(&self, policy: &Policy, change: Change<'_>) -> Finding {
        let (outcome, help) = match change {
            Change::Revocation => (
                "The revocations went into an object of their own, and nothing else changed",
                "compile again after the incident",
            ),
            Change::Exception(_) => (
                "An exception cannot be compiled apart from the rules, so any such edit is in it now",
                "read `git diff` before you apply. To leave an edit out, undo it and run this again",
            ),
        };
        let message = format!(
            "{} was compiled before the last edit of policy {:?}, or by another release. {outcome}",
            self.path.display(),
            policy.name,
        );
        Finding::warning(Code::OutOfDate, message).help(help)
    }

    fn conflict(&self) -> Finding {
        let message = format!(
            "{} had a merge conflict. It now has the policy as it is written, the approvals of \
             the first side (HEAD), and the revocations of both",
            self.path.display()
        );
        Finding::warning(Code::ApprovalsFrozen, message).help("compile again after the incident")
    }
}

fn without_revocations(policy: &Policy) -> Policy {
    let mut policy = policy.clone();
    policy.revoked.clear();
    policy.revoked_tags.clear();
    policy
}
