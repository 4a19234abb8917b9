//! Changes locks, and writes them so that neither another run nor a kill loses anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use preclear_model::image::{Digest, Repository};
use preclear_model::lock::{Entry, Lock};
use preclear_verifier::sign_off::{self, PREDICATE_TYPE, SignOff};
use preclear_verifier::{FileLock, SigningKey};

use super::file::LockState;
use super::{LockFile, LockId, Locks, damage};
use crate::diagnostic::Coded;
use crate::store::signing::cannot_sign;
use crate::store::{Signatory, TrustedApprovals};
use crate::words::shell_word;
use crate::{Code, Context, Diagnostic, Error, LoadedPolicy, Result, files};

/// What a run is making of the locks. Nothing is written until [`Drafts::save`].
pub(crate) struct Drafts<'a> {
    pub locks: Locks<'a>,
    /// The locks that the run has touched. The draft of an untrusted lock starts empty.
    drafts: BTreeMap<LockId, Lock>,
    /// The locks to sign again even if they do not change.
    renewed: BTreeSet<LockId>,
}

/// A lock's new text, ready to be written.
struct Prepared<'a> {
    file: &'a LockFile<'a>,
    text: String,
    sign_off: Option<String>,
}

impl<'a> Drafts<'a> {
    pub(crate) fn new(locks: Locks<'a>) -> Self {
        Self { locks, drafts: BTreeMap::new(), renewed: BTreeSet::new() }
    }

    pub(crate) fn approvals(&self) -> TrustedApprovals<'a> {
        self.locks.approvals_in(|file| self.get(file.id))
    }

    pub(crate) fn get(&self, id: LockId) -> Option<&Lock> {
        self.drafts.get(&id).or(self.locks[id].trusted())
    }

    pub(crate) fn edit(&mut self, id: LockId) -> &mut Lock {
        self.drafts
            .entry(id)
            .or_insert_with(|| self.locks[id].trusted().cloned().unwrap_or_default())
    }

    pub(crate) fn renew(&mut self, id: LockId) {
        self.edit(id);
        self.renewed.insert(id);
    }

    /// Adds an entry, keeping the tags and indexes that its digest already has in that lock.
    pub(crate) fn add(&mut self, id: LockId, mut entry: Entry) {
        let lock = self.edit(id);
        if let Some(old) = lock.get(&entry.policy, &entry.repository, &entry.digest) {
            if entry.tags.is_subset(&old.tags) {
                entry.verified = old.verified;
            }
            entry.tags.extend(old.tags.iter().cloned());
            entry.via.extend(old.via.iter().cloned());
            entry.platform = entry.platform.or(old.platform.clone());
        }
        lock.insert(entry);
    }

    /// A policy's entries for one digest, from all of its locks.
    pub(crate) fn entries(
        &self,
        policy: &LoadedPolicy,
        repository: &Repository,
        digest: &Digest,
    ) -> Vec<&Entry> {
        let locks = self.locks.read_by(policy).filter_map(|file| self.get(file.id));
        locks.filter_map(|lock| lock.get(&policy.name, repository, digest)).collect()
    }

    /// Returns the names of the locks that were written. All are signed before any is written.
    pub(crate) fn save(
        &self,
        signatory: &Signatory<'_>,
        context: &Context<'_>,
    ) -> Result<Vec<String>> {
        let due: Vec<_> = self.locks.iter().filter(|file| self.is_due(file)).collect();
        // Locked in order, so that two runs cannot each wait for the other.
        let folders: BTreeSet<_> =
            due.iter().map(|file| files::folder_of(&file.identity)).collect();
        let _file_locks: Vec<_> =
            folders.iter().map(|folder| lock_folder(folder, context)).collect::<Result<_>>()?;
        let mut ready = Vec::new();
        for file in due {
            ready.extend(self.prepare(file, signatory)?);
        }
        for prepared in &ready {
            prepared.write(context)?;
        }
        Ok(ready.iter().map(|prepared| prepared.file.name.clone()).collect())
    }

    fn is_due(&self, file: &LockFile<'_>) -> bool {
        let empty = Lock::default();
        let is_changed = |draft| draft != file.trusted().unwrap_or(&empty);
        self.renewed.contains(&file.id)
            || file.state.is_interrupted()
            || self.drafts.get(&file.id).is_some_and(is_changed)
    }

    /// Reads the lock again, since the registry took a while, and makes this run's changes on that.
    fn prepare<'b>(
        &self,
        file: &'b LockFile<'b>,
        signatory: &Signatory<'_>,
    ) -> Result<Option<Prepared<'b>>> {
        let empty = Lock::default();
        let on_disk = file.read_state()?;
        if on_disk.is_interrupted() {
            install_sign_off(file)?;
        }
        let mut lock = self.get(file.id).unwrap_or(&empty).clone();
        match (file.state.rejection(), on_disk.rejection()) {
            (None, Some(rejection)) => return Err(rejection.error.clone()),
            _ if on_disk.digest() == file.state.digest() => {}
            (Some(_), Some(_)) => {
                let message = format!("{} changed during this run", file.name);
                let error = Diagnostic::error(Code::ConcurrentRun, message);
                return Err(error.help("run the command again").into());
            }
            (_, None) => {
                let claims = file.claims()?;
                let base = file.trusted().or(claims.as_ref()).unwrap_or(&empty);
                let draft =
                    std::mem::replace(&mut lock, on_disk.trusted().unwrap_or(&empty).clone());
                lock.replay(base, &draft);
            }
        }
        if lock == *on_disk.trusted().unwrap_or(&empty) && !self.renewed.contains(&file.id) {
            return Ok(None);
        }
        let key = signatory.key(&file.name)?;
        refuse_laundering(file, &on_disk, &lock, key)?;
        let text = lock.to_text().coded(Code::Internal)?;
        let sign_off = key.map(|key| sign(file, &lock, &text, key)).transpose()?;
        Ok(Some(Prepared { file, text, sign_off }))
    }
}

/// Another policy may not trust whoever signed last, yet trust this key. So entries that this run
/// cannot judge are carried over only by the key that already stands behind them.
fn refuse_laundering(
    file: &LockFile<'_>,
    on_disk: &LockState,
    lock: &Lock,
    key: Option<&SigningKey>,
) -> Result<(), Diagnostic> {
    let Some(foreign) = lock.entries().find(|entry| file.reader(&entry.policy).is_none()) else {
        return Ok(());
    };
    match (on_disk, key) {
        (LockState::Trusted(trusted), Some(key)) if trusted.sign_off.is_by(key) => Ok(()),
        _ => Err(file.holds_entries_of(&foreign.policy)),
    }
}

/// The sign-off is checked as a reader will check it, so that a wrong key cannot break the lock.
fn sign(file: &LockFile<'_>, lock: &Lock, text: &str, key: &SigningKey) -> Result<String> {
    let failed = |why: String| cannot_sign(format!("cannot sign off {}: {why}", file.name));
    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let bundle =
        sign_off::sign(&name, text.as_bytes(), key).map_err(|why| failed(why.to_string()))?;
    let made =
        SignOff::read(bundle.as_bytes(), text.as_bytes()).map_err(|why| failed(why.to_string()))?;
    let checked = file.signers(&made).and_then(|signers| signers.cover(lock));
    checked.map_err(|why| Error::refused([damage::wrong_key(file, &why)]))?;
    Ok(bundle)
}

fn lock_folder(folder: &Path, context: &Context<'_>) -> Result<Option<FileLock>> {
    std::fs::create_dir_all(folder).map_err(|error| files::io_error("create", folder, &error))?;
    let file_lock = FileLock::to_write(folder, || context.progress.wait_for(folder));
    if let Err(error) = &file_lock {
        let message = format!("cannot keep other runs out of {}: {error}", folder.display());
        let warning = Diagnostic::warning(Code::ConcurrentRun, message);
        context.remark(warning.help("on this file system, run one at a time"));
    }
    Ok(file_lock.ok())
}

impl Prepared<'_> {
    fn write(&self, context: &Context<'_>) -> Result<(), Diagnostic> {
        let Self { file, text, sign_off } = self;
        if let Some(sign_off) = sign_off {
            files::write_atomic(&file.next_path(), sign_off.as_bytes())?;
            files::write_atomic(&file.path, text.as_bytes())?;
            return install_sign_off(file);
        }
        files::write_atomic(&file.path, text.as_bytes())?;
        files::remove(&file.sign_off_path())?;
        files::remove(&file.next_path())?;
        let command = format!(
            "cosign attest-blob --type {PREDICATE_TYPE} --predicate <(echo '{{}}') --bundle {} {}",
            shell_word(file.sign_off_path()),
            shell_word(&file.path),
        );
        let message = format!("{} is not trusted until it is signed off", file.name);
        context.remark(Diagnostic::note(Code::SignOffPending, message).help(command));
        Ok(())
    }
}

/// The last step of a write, which moves the waiting sign-off into its place.
fn install_sign_off(file: &LockFile<'_>) -> Result<(), Diagnostic> {
    let next = file.next_path();
    files::write_atomic(&file.sign_off_path(), &files::read(&next)?)?;
    files::remove(&next)
}
