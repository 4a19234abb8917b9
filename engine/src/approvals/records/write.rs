//! Signs a run's new records with one sign-off, and writes them.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use preclear_model::image::Digest;
use preclear_model::policy::Approver;
use preclear_verifier::sign_off::{SignOff, Subject};
use rayon::prelude::*;

use super::{NewRecord, Records, SIGN_OFFS};
use crate::approvals::record::{Record, path_of, short_name};
use crate::approvals::signing::{Signatory, cannot_sign};
use crate::project::write::Lock;
use crate::{Code, Coded, Error, Finding, Result, files};

/// It also keeps the folder in Git when the last record has gone.
const GIT_ATTRIBUTES: &str = "\
# These files are signed, so Git must not convert their line ends. Nor may it merge two that it
# takes for renamed copies of a deleted one.
* -text -merge
";

/// The changes to a folder of records, signed and ready to be written.
#[derive(Default)]
pub(crate) struct Prepared {
    pub folder: PathBuf,
    /// Why some records stay as they are, if they do.
    pub passed_over: Option<Error>,
    /// The sign-off and the folder's attributes.
    first: Vec<(PathBuf, String)>,
    records: Vec<(PathBuf, String)>,
    /// Records, and then the sign-offs that covered them.
    removed: Vec<PathBuf>,
}

/// Records with their approver's name in them.
#[derive(Default)]
struct Batch<'a> {
    subjects: Vec<Subject>,
    texts: Vec<String>,
    replaced: Vec<&'a PathBuf>,
    passed_over: Option<Error>,
}

impl Records<'_> {
    pub(crate) fn prepare(&self, signatory: &Signatory<'_>) -> Result<Prepared> {
        let mut prepared = Prepared {
            folder: self.folder.clone(),
            ..Prepared::default()
        };
        let mut batch = Batch::default();
        if !self.added.is_empty() {
            let sign_off;
            (batch, sign_off) = self.sign(signatory)?;
            let name = format!("{}.sigstore.json", short_name(&Digest::of(&sign_off)));
            prepared
                .first
                .push((self.folder.join(SIGN_OFFS).join(name), sign_off));
            let attributes = self.folder.join(".gitattributes");
            if !attributes.exists() {
                prepared.first.push((attributes, GIT_ATTRIBUTES.into()));
            }
        }
        let paths = batch
            .subjects
            .iter()
            .map(|subject| self.folder.join(&subject.name));
        prepared.records = paths.zip(batch.texts).collect();
        prepared.passed_over = batch.passed_over;

        // A record that is signed again by the same approver keeps its name.
        let mut removed: BTreeSet<_> = self.removed.iter().chain(batch.replaced).collect();
        let old_sign_offs = self.unneeded_sign_offs(&removed);
        for (path, _) in &prepared.records {
            removed.remove(path);
        }
        let is_new = |path: &&PathBuf| prepared.first.iter().any(|(new, _)| new == *path);
        let old_sign_offs = old_sign_offs.into_iter().filter(|path| !is_new(path));
        prepared.removed = removed.into_iter().chain(old_sign_offs).cloned().collect();
        Ok(prepared)
    }

    /// A record names its approver, and only a signature shows who that is: a key in a KMS and a
    /// CI job's identity are both out of sight. So the likeliest is tried first.
    fn sign(&self, signatory: &Signatory<'_>) -> Result<(Batch<'_>, String)> {
        let policy = self.policy;
        let likely: Vec<_> = policy
            .approvers
            .iter()
            .filter(|approver| signatory.could_be(&approver.signer))
            .collect();
        let everyone: Vec<_> = policy.approvers.iter().collect();
        let mut batch = self.batch(&likely).or_else(|_| self.batch(&everyone))?;
        let mut sign_off =
            signatory.sign(&batch.subjects, policy, &self.folder.display().to_string())?;

        let parsed = SignOff::parse(sign_off.as_bytes());
        let parsed = parsed.map_err(|why| {
            cannot_sign(format!("cannot sign off {}: {why}", self.folder.display()))
        })?;
        let actual = parsed.approvers(policy, &policy.trust).map_err(|reasons| {
            let who = format!(
                "someone who is no approver of policy {:?} ({})",
                policy.name,
                reasons.join("; ")
            );
            self.wrong_key(&who)
        })?;
        let corrected = self.batch(&actual)?;
        if corrected.texts != batch.texts {
            batch = corrected;
            sign_off =
                signatory.sign(&batch.subjects, policy, &self.folder.display().to_string())?;
        }
        Ok((batch, sign_off))
    }

    /// Names the first of these approvers who may approve each record. A trusted record that none
    /// of them may approve stays as it is, so that each team can sign its own again.
    fn batch(&self, approvers: &[&Approver]) -> Result<Batch<'_>> {
        let trusted: HashSet<_> = self.stored().map(|stored| &stored.path).collect();
        let mut batch = Batch::default();
        let mut beyond_scope = None;
        for NewRecord { record, replaces } in &self.added {
            let repository = &record.entry.repository;
            let Some(approver) = approvers
                .iter()
                .find(|approver| approver.may_approve(repository))
            else {
                beyond_scope = Some(repository);
                if replaces.as_ref().is_some_and(|path| trusted.contains(path)) {
                    continue;
                }
                batch.subjects.clear();
                break;
            };
            let record = Record {
                approver: approver.signer.name.clone(),
                ..record.clone()
            };
            let text = record.to_text().coded(Code::Internal)?;
            batch.subjects.push(Subject::new(
                path_of(repository, &Digest::of(&text)),
                text.as_bytes(),
            ));
            batch.texts.push(text);
            batch.replaced.extend(replaces);
        }
        if let Some(repository) = beyond_scope {
            let name = approvers
                .first()
                .map_or("", |approver| &approver.signer.name);
            let error = self.wrong_key(&format!("{name:?}, who may not approve {repository}"));
            if batch.subjects.is_empty() {
                return Err(error);
            }
            batch.passed_over = Some(error);
        }
        Ok(batch)
    }

    fn wrong_key(&self, who: &str) -> Error {
        let error = cannot_sign(format!(
            "cannot sign off {}: the key is that of {who}",
            self.folder.display()
        ));
        Error::refused([
            error.help("sign as one of `approvers` whose `images` cover the repository")
        ])
    }

    /// The sign-offs whose last record goes in this run. One that had none left before is removed
    /// only when tidying: if two branches both removed it, Git could take that for two renames.
    fn unneeded_sign_offs(&self, removed: &BTreeSet<&PathBuf>) -> Vec<&PathBuf> {
        let (going, staying): (Vec<_>, Vec<_>) = self
            .on_disk()
            .chain(&self.foreign)
            .partition(|stored| removed.contains(&stored.path));
        let going: HashSet<_> = going
            .into_iter()
            .flat_map(|stored| &stored.content)
            .collect();
        let staying: HashSet<_> = staying
            .into_iter()
            .flat_map(|stored| &stored.content)
            .collect();
        let unneeded = self.sign_offs.iter().filter(|sign_off| {
            let covers_any = |records: &HashSet<&Digest>| {
                sign_off
                    .covers
                    .iter()
                    .any(|content| records.contains(content))
            };
            (self.is_tidied || covers_any(&going)) && !covers_any(&staying)
        });
        unneeded.map(|sign_off| &sign_off.path).collect()
    }
}

impl Prepared {
    pub(crate) fn is_empty(&self) -> bool {
        self.records.is_empty() && self.removed.is_empty()
    }

    /// In this order no record is ever unsigned, and nothing goes before what replaces it is there,
    /// wherever a run is cut off.
    pub(crate) fn write(&self, _: &Lock) -> Result<(), Finding> {
        let write = |(path, text): &(PathBuf, String)| files::write_atomic(path, text.as_bytes());
        self.first.iter().try_for_each(write)?;
        self.records.par_iter().try_for_each(write)?;
        self.removed.iter().try_for_each(|path| files::remove(path))
    }
}
