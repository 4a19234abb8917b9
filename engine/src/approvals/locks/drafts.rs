//! Changes locks, and writes them so that neither another run nor a kill loses anything.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use preclear_model::approval::{Entry, Lock};
use preclear_system::FileLock;
use preclear_verifier::sign_off::{PREDICATE_TYPE, SignOff, Subject};

use super::file::LockState;
use super::{LockFile, LockId, Locks, damage, needs_locks};
use crate::approvals::signing::{Signatory, cannot_sign};
use crate::words::shell_word;
use crate::{Code, Coded, Context, Error, Finding, Result, files};

/// What a run is making of the locks.
pub(crate) struct Drafts<'a> {
    pub locks: Locks<'a>,
    /// The locks that the run has touched. The draft of an untrusted lock starts empty.
    drafts: BTreeMap<LockId, Lock>,
    /// The locks to sign again even if they do not change.
    renewed: BTreeSet<LockId>,
    /// The locks from which entries have moved into records.
    migrated: BTreeSet<LockId>,
}

/// The changes to locks, signed and ready to be written.
pub(in crate::approvals) struct PreparedLocks<'a> {
    changes: Vec<(&'a LockFile<'a>, Change)>,
    _file_locks: Vec<Option<FileLock>>,
}

enum Change {
    Signed { text: String, sign_off: String },
    Unsigned { text: String },
    Deleted,
}

impl<'a> Drafts<'a> {
    pub(crate) fn new(locks: Locks<'a>) -> Self {
        Self {
            locks,
            drafts: BTreeMap::new(),
            renewed: BTreeSet::new(),
            migrated: BTreeSet::new(),
        }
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

    /// Takes out an entry that has become a record.
    pub(crate) fn move_out(&mut self, id: LockId, entry: &Entry) {
        self.edit(id).remove(entry);
        self.migrated.insert(id);
    }

    /// Signs every lock that has to change. Other runs are kept out until the result is dropped.
    pub(in crate::approvals) fn prepare(
        &self,
        signatory: &Signatory<'_>,
        context: &Context<'_>,
    ) -> Result<PreparedLocks<'_>> {
        let due: Vec<_> = self.locks.iter().filter(|file| self.is_due(file)).collect();
        // Locked in order, so that two runs cannot each wait for the other.
        let folders: BTreeSet<_> = due
            .iter()
            .map(|file| files::folder_of(&file.identity))
            .collect();
        let _file_locks = folders
            .iter()
            .map(|folder| lock_folder(folder, context))
            .collect::<Result<_>>()?;
        let mut changes = Vec::new();
        for file in due {
            changes.extend(self.change(file, signatory)?.map(|change| (file, change)));
        }
        Ok(PreparedLocks {
            changes,
            _file_locks,
        })
    }

    fn is_due(&self, file: &LockFile<'_>) -> bool {
        let empty = Lock::default();
        let is_changed = |draft| draft != file.trusted().unwrap_or(&empty);
        self.renewed.contains(&file.id)
            || file.state.is_interrupted()
            || self.drafts.get(&file.id).is_some_and(is_changed)
    }

    /// Reads the lock again, since the registry took a while, and makes this run's changes on that.
    fn change(&self, file: &LockFile<'_>, signatory: &Signatory<'_>) -> Result<Option<Change>> {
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
                let error = Finding::error(Code::ConcurrentRun, message);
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
        let is_needed = file.readers.iter().any(|reader| needs_locks(reader));
        if lock == empty && self.migrated.contains(&file.id) && !is_needed {
            return Ok(Some(Change::Deleted));
        }
        sign(file, &on_disk, &lock, signatory).map(Some)
    }
}

fn sign(
    file: &LockFile<'_>,
    on_disk: &LockState,
    lock: &Lock,
    signatory: &Signatory<'_>,
) -> Result<Change> {
    let text = lock.to_text().coded(Code::Internal)?;
    // Another policy may not trust whoever signed last, yet trust this key. So entries that this
    // run cannot judge are carried over only by the key that already stands behind them.
    let foreign = lock
        .entries()
        .find(|entry| file.reader(&entry.policy).is_none());
    let laundering = foreign.map(|entry| Error::from(file.holds_entries_of(&entry.policy)));
    let Some(policy) = file.readers.first().filter(|_| !signatory.signs_later()) else {
        return laundering.map_or(Ok(Change::Unsigned { text }), Err);
    };

    let name = file.path.file_name().unwrap_or_default().to_string_lossy();
    let sign_off = signatory.sign(&[Subject::new(name, text.as_bytes())], policy, &file.name)?;
    // It is checked as a reader will check it, so that a wrong key cannot break the lock.
    let made = SignOff::read(sign_off.as_bytes(), text.as_bytes());
    let made = made.map_err(|why| cannot_sign(format!("cannot sign off {}: {why}", file.name)))?;
    let wrong_key = |why| Error::refused([damage::wrong_key(file, &why)]);
    let signers = file.signers(&made).map_err(wrong_key)?;
    let is_same_key =
        matches!(on_disk, LockState::Trusted(trusted) if signers.share_a_key_with(trusted));
    if let Some(error) = laundering.filter(|_| !is_same_key) {
        return Err(error);
    }
    signers.cover(lock).map_err(wrong_key)?;
    Ok(Change::Signed { text, sign_off })
}

fn lock_folder(folder: &Path, context: &Context<'_>) -> Result<Option<FileLock>> {
    std::fs::create_dir_all(folder).map_err(|error| files::io_error("create", folder, &error))?;
    let file_lock = FileLock::to_write(folder, || context.progress.wait_for(folder));
    if let Err(error) = &file_lock {
        let message = format!(
            "cannot keep other runs out of {}: {error}",
            folder.display()
        );
        let warning = Finding::warning(Code::ConcurrentRun, message);
        context.remark(warning.help("on this file system, run one at a time"));
    }
    Ok(file_lock.ok())
}

impl PreparedLocks<'_> {
    /// Returns the names of the locks.
    pub(in crate::approvals) fn write(self, context: &Context<'_>) -> Result<Vec<String>, Finding> {
        for (file, change) in &self.changes {
            match change {
                Change::Signed { text, sign_off } => {
                    files::write_atomic(&file.next_path(), sign_off.as_bytes())?;
                    files::write_atomic(&file.path, text.as_bytes())?;
                    install_sign_off(file)?;
                    continue;
                }
                Change::Unsigned { text } => {
                    files::write_atomic(&file.path, text.as_bytes())?;
                    context.remark(how_to_sign(file));
                }
                Change::Deleted => files::remove(&file.path)?,
            }
            files::remove(&file.sign_off_path())?;
            files::remove(&file.next_path())?;
        }
        Ok(self
            .changes
            .iter()
            .map(|(file, _)| file.name.clone())
            .collect())
    }
}

fn how_to_sign(file: &LockFile<'_>) -> Finding {
    let command = format!(
        "cosign attest-blob --type {PREDICATE_TYPE} --predicate <(echo '{{}}') --bundle {} {}",
        shell_word(file.sign_off_path()),
        shell_word(&file.path),
    );
    let message = format!("{} is not trusted until it is signed off", file.name);
    Finding::note(Code::SignOffPending, message).help(command)
}

/// The last step of a write, which moves the waiting sign-off into its place.
fn install_sign_off(file: &LockFile<'_>) -> Result<(), Finding> {
    let next = file.next_path();
    files::write_atomic(&file.sign_off_path(), &files::read(&next)?)?;
    files::remove(&next)
}
