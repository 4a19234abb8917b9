//! Writes a file whole or not at all, so that a kill leaves the old one as it was.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use atomic_write_file::AtomicWriteFile;

use super::links::refuse_escape;
use super::{folder_of, identity, io_error};
use crate::Finding;

#[derive(Clone, Copy)]
pub enum Secrecy {
    /// The umask decides who may read it.
    Public,
    /// Only its owner can read it, from the start.
    PrivateKey,
}

/// Replaces a file in one step. It keeps the file's mode and owner, and writes through a symbolic
/// link.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Finding> {
    write_atomic_like(path, bytes, path)
}

/// The same, with the mode of `model` if that is a file.
pub fn write_atomic_like(path: &Path, bytes: &[u8], model: &Path) -> Result<(), Finding> {
    let write = || -> io::Result<()> {
        refuse_escape(path)?;
        let path = identity(path);
        fs::create_dir_all(folder_of(&path))?;
        let mut file = AtomicWriteFile::open(&path)?;
        if model.is_file() {
            file.set_permissions(fs::metadata(model)?.permissions())?;
        }
        file.write_all(bytes)?;
        file.commit()
    };
    tracing::debug!("writing {path:?}");
    write().map_err(|error| io_error("write", path, &error))
}

/// Fails if no file can be made beside this path. It changes nothing.
pub fn check_writable(path: &Path) -> Result<(), Finding> {
    let resolved = identity(path);
    // A folder that is missing will be made in the nearest one that is there.
    let nearest = resolved.ancestors().skip(1).find(|folder| folder.exists());
    refuse_escape(path)
        .and_then(|()| tempfile::NamedTempFile::new_in(nearest.unwrap_or(&resolved)))
        .map(drop)
        .map_err(|error| io_error("write", path, &error))
}

/// Makes a file whole or not at all, and fails if there is one.
pub fn create(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<(), Finding> {
    let create = || -> io::Result<()> {
        refuse_escape(path)?;
        let folder = folder_of(path);
        fs::create_dir_all(&folder)?;
        let mut builder = tempfile::Builder::new();
        let mut file = match secrecy {
            Secrecy::Public => builder.make_in(&folder, |path| File::create_new(path))?,
            // With this ending, Git ignores a private key that a killed run leaves.
            Secrecy::PrivateKey => builder.suffix(".key").tempfile_in(&folder)?,
        };
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        Ok(())
    };
    tracing::debug!("writing {path:?}");
    create().map_err(|error| io_error("write", path, &error))
}

/// A file that is already gone is no error.
pub fn remove(path: &Path) -> Result<(), Finding> {
    match fs::remove_file(path) {
        Ok(()) => tracing::debug!("removed {path:?}"),
        Err(error) if error.kind() == ErrorKind::NotFound => {}
        Err(error) => return Err(io_error("remove", path, &error)),
    }
    Ok(())
}
