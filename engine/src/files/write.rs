//! Writes a file under a temporary name and renames it, so that a kill leaves the old one whole.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::NamedTempFile;

use super::{folder_of, identity, io_error};
use crate::Diagnostic;

const TEMPORARY_PREFIX: &str = ".preclear-";
const RANDOM_CHARACTERS: usize = 6;
/// With this ending, Git ignores a private key that a killed run leaves.
const KEY_SUFFIX: &str = ".key";

#[derive(Clone, Copy)]
pub(crate) enum Secrecy {
    /// The umask decides who may read it.
    Public,
    /// Only its owner can read it, from the start.
    PrivateKey,
}

/// Replaces a file in one step. It keeps the file's mode and owner, and writes through a symbolic
/// link.
pub(crate) fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Diagnostic> {
    write_atomic_like(path, bytes, path)
}

/// The same, with the mode and owner of `model` if that is a file.
pub(crate) fn write_atomic_like(path: &Path, bytes: &[u8], model: &Path) -> Result<(), Diagnostic> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let mut file = temporary_beside(&path, Secrecy::Public)?;
        if let Some(model) = fs::metadata(model).ok().filter(fs::Metadata::is_file) {
            keep_owner(file.as_file(), &model);
            file.as_file().set_permissions(model.permissions())?;
        }
        fill(&mut file, bytes)?;
        file.persist(&path)?;
        tracing::debug!("wrote {path:?}");
        Ok(())
    };
    write().map_err(|error| io_error("write", path, &error))
}

/// Fails if [`write_atomic`] could not start on this path. It changes nothing.
pub(crate) fn check_writable(path: &Path) -> Result<(), Diagnostic> {
    let resolved = identity(path);
    // A folder that is missing will be made in the nearest one that is there.
    let outermost = resolved.ancestors().find(|path| folder_of(path).exists());
    temporary_beside(outermost.unwrap_or(&resolved), Secrecy::Public)
        .map(drop)
        .map_err(|error| io_error("write", path, &error))
}

/// Makes a file whole or not at all, and fails if there is one.
pub(crate) fn create(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<(), Diagnostic> {
    let create = || -> io::Result<()> {
        let mut file = temporary_beside(path, secrecy)?;
        fill(&mut file, bytes)?;
        file.persist_noclobber(path)?;
        tracing::debug!("wrote {path:?}");
        Ok(())
    };
    create().map_err(|error| io_error("write", path, &error))
}

/// A file that is already gone is no error.
pub(crate) fn remove(path: &Path) -> Result<(), Diagnostic> {
    match fs::remove_file(path) {
        Ok(()) => tracing::debug!("removed {path:?}"),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(io_error("remove", path, &error)),
    }
    Ok(())
}

/// A new file that is locked for as long as this process holds it, which tells [`sweep`] that it
/// is not a leftover.
fn temporary_beside(path: &Path, secrecy: Secrecy) -> io::Result<NamedTempFile> {
    let folder = folder_of(path);
    fs::create_dir_all(&folder)?;
    sweep(&folder);
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(TEMPORARY_PREFIX)
        .rand_bytes(RANDOM_CHARACTERS);
    loop {
        let file = match secrecy {
            Secrecy::Public => builder.make_in(&folder, |path| File::create_new(path))?,
            Secrecy::PrivateKey => builder.suffix(KEY_SUFFIX).tempfile_in(&folder)?,
        };
        // Where the file system has no locks, no run sweeps either.
        let is_locked = file.as_file().lock().is_ok();
        // Another run may have swept the file in the moment before it was locked.
        if !is_locked || file.path().exists() {
            return Ok(file);
        }
    }
}

/// Removes the temporary files that killed runs have left in a folder, once for each folder.
fn sweep(folder: &Path) {
    static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if !SWEPT
        .lock()
        .unwrap_or_else(PoisonError::into_inner)
        .insert(folder.into())
    {
        return;
    }
    for path in super::list(folder).unwrap_or_default() {
        if is_temporary(&path)
            && path.is_file()
            && let Ok(file) = File::open(&path)
            && file.try_lock().is_ok()
        {
            // A leftover that cannot be removed does no harm to this run.
            let _ = remove(&path);
        }
    }
}

fn is_temporary(path: &Path) -> bool {
    let name = path
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    let name = name.strip_suffix(KEY_SUFFIX).unwrap_or(name);
    name.strip_prefix(TEMPORARY_PREFIX).is_some_and(|random| {
        random.len() == RANDOM_CHARACTERS && random.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

fn fill(file: &mut NamedTempFile, bytes: &[u8]) -> io::Result<()> {
    file.write_all(bytes)?;
    file.as_file().sync_all()
}

/// Only root may give a file away, and anyone may give it to one of their own groups. For everyone
/// else the file becomes theirs, as it does when an editor saves it.
#[cfg(unix)]
fn keep_owner(file: &File, model: &fs::Metadata) {
    use std::os::unix::fs::{MetadataExt, fchown};
    let _ = fchown(file, None, Some(model.gid()));
    let _ = fchown(file, Some(model.uid()), None);
}

#[cfg(not(unix))]
fn keep_owner(_: &File, _: &fs::Metadata) {}
