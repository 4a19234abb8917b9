//! A compiled folder as an emergency finds it, and the changes that need no approvals.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_compiler::stored::Folder;
use preclear_compiler::{
    Compiled, File, KUSTOMIZATION, Revocations, compile_revocations, with_exceptions,
};
use preclear_model::Source;
use preclear_model::compiled::{Side, policy_of_file};
use preclear_model::policy::Policy;

use super::OutputUpdate;
use crate::project::write::Lock;
use crate::release::compile::{FolderChange, OldFiles, compiled_files, whole};
use crate::{Code, Coded, Finding, Result, tool};

type Texts = BTreeMap<String, String>;

pub(super) struct CompiledFolder {
    pub path: PathBuf,
    /// As it was found. Where a file has a merge conflict, this is the side of HEAD.
    pub stored: Folder,
    /// The other side, if there is a conflict.
    incoming: Option<Folder>,
    pub has_conflict: bool,
    /// In the order in which they are applied, with the changes so far.
    pub files: Vec<File>,
}

impl CompiledFolder {
    pub(super) fn read(path: &Path) -> Result<Self, Finding> {
        let found = compiled_files(path)?;
        let has_conflict = |text: &String| Side::Head.of(text) != *text;
        let mut texts = found.clone();
        for (name, text) in texts.iter_mut().filter(|(_, text)| has_conflict(text)) {
            // Git has merged the file's other changes, which may not fit the first side of this one.
            *text = Side::Head.of(&committed(path, name).unwrap_or(text.clone()));
        }
        // A side of a merge may list a file that the other has deleted.
        let mut order = if found.get(KUSTOMIZATION).is_some_and(has_conflict) {
            Vec::new()
        } else {
            whole::listed(path, &texts)?
        };
        let stored = parse(path, &texts).coded(Code::InvalidInput)?;
        whole::check_bound(path, &texts, &stored)?;

        let has_conflict = found != texts;
        let mut incoming = None;
        if has_conflict {
            let side = found
                .into_iter()
                .map(|(name, text)| (name, Side::Incoming.of(&text)));
            incoming = parse(path, &side.collect()).ok();
        }
        texts.remove(KUSTOMIZATION);
        order.extend(texts.keys().cloned());
        let files = order.into_iter().filter_map(|name| {
            Some(File {
                text: texts.remove(&name)?,
                name,
            })
        });
        Ok(Self {
            path: path.into(),
            stored,
            incoming,
            has_conflict,
            files: files.collect(),
        })
    }

    pub(super) fn holds(&self, policy: &str) -> bool {
        self.stored.policies().contains(policy)
    }

    pub(super) fn has_all(&self, files: &[File]) -> bool {
        files.iter().all(|file| self.files.contains(file))
    }

    /// What it revokes for a policy. Neither side of a merge loses a revocation.
    pub(super) fn revocations(&self, policy: &str) -> Result<Revocations, Finding> {
        let restore = |error: Finding| {
            error
                .with_code(Code::InvalidInput)
                .help(format!("restore {} from Git", self.path.display()))
        };
        let ours = self.stored.set(policy).revocations().map_err(restore)?;
        let theirs = self
            .incoming
            .as_ref()
            .and_then(|side| side.set(policy).revocations().ok());
        Ok(ours.and(&theirs.unwrap_or_default()))
    }

    /// Makes it revoke these too. It ends no revocation, whatever they say.
    pub(super) fn revoke(
        &mut self,
        policy: &str,
        revocations: &Revocations,
    ) -> Result<(), Finding> {
        let all = revocations.and(&self.revocations(policy)?);
        let compiled =
            compile_revocations(&all, &self.stored.set(policy)).coded(Code::InvalidInput)?;
        self.replace(Compiled::all_files(&[compiled]).coded(Code::Internal)?);
        Ok(())
    }

    pub(super) fn except(&mut self, policy: &Policy) -> Result<(), Finding> {
        self.replace(with_exceptions(policy, &self.files).coded(Code::OutputLimit)?);
        Ok(())
    }

    /// A new file can only be one of revocations, which goes before the others of its policy.
    pub(super) fn replace(&mut self, files: Vec<File>) {
        for file in files {
            if let Some(old) = self.files.iter_mut().find(|old| old.name == file.name) {
                *old = file;
                continue;
            }
            let policy = policy_of_file(&file.name);
            let first = self
                .files
                .iter()
                .position(|it| policy_of_file(&it.name) == policy);
            self.files.insert(first.unwrap_or_default(), file);
        }
    }

    /// Also gives the names of the files that Git does not know yet.
    pub(super) fn write(self, lock: &Lock) -> Result<(OutputUpdate, Vec<PathBuf>)> {
        let paths = self.files.iter().map(|file| self.path.join(&file.name));
        let created = paths.filter(|path| !path.exists()).collect();
        let change = FolderChange::new(&self.path, self.files, OldFiles::Keep)?;
        change.write(lock)?;
        let changed = change.changed().map(Into::into).collect();
        Ok((
            OutputUpdate {
                target: None,
                folder: self.path.display().to_string(),
                changed,
            },
            created,
        ))
    }
}

fn parse(path: &Path, texts: &Texts) -> Result<Folder, Finding> {
    Folder::read(
        texts
            .iter()
            .map(|(name, text)| Source::new(path.join(name).display().to_string(), text)),
    )
}

/// A file as HEAD has it, if Git can say.
fn committed(folder: &Path, name: &str) -> Option<String> {
    let mut git = Command::new("git");
    git.args(["cat-file", "blob", &format!("HEAD:./{name}")])
        .current_dir(folder);
    let shown = tool::run(&mut git, b"")
        .ok()
        .filter(|ran| ran.status.success())?;
    Some(String::from_utf8(shown.stdout).ok()?.replace("\r\n", "\n"))
}
