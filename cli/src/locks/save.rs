//! Writes changed locks and their sign-offs, so that neither another run nor a kill loses anything.

use std::collections::BTreeSet;
use std::path::Path;

use preclear_model::Finding;
use preclear_model::image::{Digest, Repository};
use preclear_model::lock::{Approvals, Entry, Lock};
use preclear_verifier::sign_off::{self, PREDICATE_TYPE, SignOff};
use preclear_verifier::{SigningKey, Turn};

use super::{LockFile, Locks, SigningArgs, damage};
use crate::failure::{Failure, Result};
use crate::{files, ui};

/// What a run is making of each lock. Nothing is written until [`Drafts::save`].
pub(crate) struct Drafts<'a> {
    pub locks: &'a Locks<'a>,
    /// One for each of `locks.files`. That of an untrusted lock starts empty.
    pub drafts: Vec<Lock>,
    /// The locks to sign again even if they do not change.
    pub renewed: BTreeSet<usize>,
}

impl<'a> Drafts<'a> {
    pub(crate) fn new(locks: &'a Locks<'a>) -> Self {
        let start =
            |file: &LockFile| if file.trusted { file.lock.clone() } else { Lock::default() };
        Self { locks, drafts: locks.files.iter().map(start).collect(), renewed: BTreeSet::new() }
    }

    pub(crate) fn approvals(&self) -> Vec<Approvals> {
        self.locks.approvals_in(|at| &self.drafts[at])
    }

    /// A policy's entries for one digest, from all of its locks.
    pub(crate) fn entries(
        &self,
        policy: usize,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<&Entry> {
        let name = &self.locks.policies[policy].name;
        let drafts = self.locks.read_by(policy).map(|at| &self.drafts[at]);
        drafts.filter_map(|draft| draft.get(name, repository, digest)).collect()
    }

    /// Returns the names of the locks that were written. All are signed before any is written.
    pub(crate) fn save(&self, signing: &SigningArgs) -> Result<Vec<String>> {
        let files = &self.locks.files;
        let is_due = |at: &usize| {
            let file = &files[*at];
            self.renewed.contains(at) || file.interrupted || self.drafts[*at] != file.lock
        };
        let due: Vec<usize> = (0..files.len()).filter(is_due).collect();
        // Taken in order, so that two runs cannot each wait for the other.
        let folders: BTreeSet<_> =
            due.iter().map(|at| files::folder_of(&files[*at].identity)).collect();
        let _turns = folders.iter().map(|folder| take_turn(folder)).collect::<Result<Vec<_>>>()?;
        let ready = due.iter().map(|at| self.prepare(*at, signing)).collect::<Result<Vec<_>>>()?;
        let mut written = Vec::new();
        for (file, text, bundle) in ready.into_iter().flatten() {
            write(file, &text, bundle.as_deref())?;
            written.push(file.name.clone());
        }
        Ok(written)
    }

    /// Reads the lock again, since the registry took a while, and makes this run's changes on that.
    fn prepare(
        &self,
        at: usize,
        signing: &SigningArgs,
    ) -> Result<Option<(&LockFile, String, Option<String>)>> {
        let Locks { policies, files } = self.locks;
        let file = &files[at];
        let mut now = LockFile::new(file.path.clone(), file.identity.clone());
        now.readers.clone_from(&file.readers);
        now.load_in_turn(policies, !file.trusted)?;
        if now.interrupted {
            install_sign_off(file)?;
        }
        let mut lock = self.drafts[at].clone();
        if now.digest != file.digest {
            if !now.trusted {
                let message = format!("{} changed during this run", file.name);
                return Err(Finding::error(message).help("run the command again").into());
            }
            lock = now.lock.clone();
            lock.replay(&file.lock, &self.drafts[at]);
        }
        if lock == now.lock && !self.renewed.contains(&at) {
            return Ok(None);
        }
        let key = signing.key(&file.name)?;
        self.refuse_laundering(&now, &lock, key)?;
        let text = lock.to_text()?;
        let bundle = key.map(|key| self.sign(file, &lock, &text, key)).transpose()?;
        Ok(Some((file, text, bundle)))
    }

    /// Another policy may not trust whoever signed last, yet trust this key. So entries that this
    /// run cannot judge are carried over only by the key that already stands behind them.
    fn refuse_laundering(
        &self,
        now: &LockFile,
        lock: &Lock,
        key: Option<&SigningKey>,
    ) -> Result<()> {
        let judged = |entry: &&Entry| {
            now.readers.iter().any(|at| self.locks.policies[*at].name == entry.policy)
        };
        let same_key = || now.sign_off.as_ref().zip(key).is_some_and(|(last, key)| last.is_by(key));
        match lock.entries().find(|entry| !judged(entry)) {
            Some(entry) if !same_key() => Err(now.holds_entries_of(&entry.policy).into()),
            _ => Ok(()),
        }
    }

    fn sign(&self, file: &LockFile, lock: &Lock, text: &str, key: &SigningKey) -> Result<String> {
        let failed = |why: String| Finding::error(format!("cannot sign off {}: {why}", file.name));
        let name = file.path.file_name().unwrap_or_default().to_string_lossy();
        let bundle =
            sign_off::sign(&name, text.as_bytes(), key).map_err(|it| failed(it.to_string()))?;
        let made = SignOff::read(bundle.as_bytes(), text.as_bytes());
        let made = made.map_err(|why| failed(why.to_string()))?;
        file.signers(&made, self.locks.policies)
            .and_then(|signers| signers.cover(lock))
            .map_err(|why| Failure::refused([damage::wrong_key(file, &why)]))?;
        Ok(bundle)
    }
}

fn take_turn(folder: &Path) -> Result<Option<Turn>> {
    std::fs::create_dir_all(folder).map_err(|error| files::io_error("create", folder, &error))?;
    let turn = Turn::to_write(folder, || super::say_waiting(folder)).inspect_err(|error| {
        let message = format!("cannot keep other runs out of {}: {error}", folder.display());
        ui::finding(&Finding::warning(message).help("on this file system, run one at a time"));
    });
    Ok(turn.ok())
}

fn write(file: &LockFile, text: &str, bundle: Option<&str>) -> Result<()> {
    let Some(bundle) = bundle else {
        files::write_atomic(&file.path, text.as_bytes())?;
        files::remove(&file.sign_off_path())?;
        let (lock, sign_off) = (&file.name, file.sign_off_path());
        ui::finding(&Finding::note(format!("{lock} is not trusted until it is signed off")).help(format!(
            "cosign attest-blob --type {PREDICATE_TYPE} --predicate <(echo '{{}}') --bundle {} {lock}",
            sign_off.display()
        )));
        return Ok(files::remove(&file.next_path())?);
    };
    files::write_atomic(&file.next_path(), bundle.as_bytes())?;
    files::write_atomic(&file.path, text.as_bytes())?;
    install_sign_off(file)
}

/// The last step of a write, which moves the waiting sign-off into its place.
fn install_sign_off(file: &LockFile) -> Result<()> {
    let next = file.next_path();
    let bundle =
        files::read_bytes(&next).map_err(|error| files::io_error("read", &next, &error))?;
    files::write_atomic(&file.sign_off_path(), &bundle)?;
    Ok(files::remove(&next)?)
}
