//! Reading files with clear errors, and writing them whole or not at all.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::{Finding, Source, text};
use tempfile::NamedTempFile;

pub(crate) fn io_error(doing: &str, path: &Path, error: &io::Error) -> Finding {
    Finding::error(format!("cannot {doing} {}: {error}", path.display()))
}

pub(crate) fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_capped(&file, file.metadata()?.len())
}

/// Stops just past the size limit, which decoding then reports.
pub(crate) fn read_capped(from: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let limit = text::MAX_BYTES as u64 + 1;
    let mut bytes = Vec::with_capacity(expected.min(limit) as usize);
    from.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub(crate) fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, Finding> {
    match read_bytes(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read.map(Some).map_err(|error| io_error("read", path, &error)),
    }
}

pub(crate) fn read_source(path: &Path) -> Result<Arc<Source>, Finding> {
    let bytes = read_bytes(path).map_err(|error| io_error("read", path, &error))?;
    Ok(text::decode(path.display().to_string(), bytes)?.0)
}

/// Replaces a file in one step. It keeps the file's mode, and writes through a symbolic link.
pub(crate) fn write_atomic(path: &Path, bytes: &[u8]) -> Result<(), Finding> {
    write_atomic_like(path, bytes, path)
}

/// The same, with the mode of `model` if that is a file.
pub(crate) fn write_atomic_like(path: &Path, bytes: &[u8], model: &Path) -> Result<(), Finding> {
    let write = || -> io::Result<()> {
        let path = fs::canonicalize(path).unwrap_or_else(|_| path.into());
        let file = temporary_beside(&path, Secrecy::Public)?;
        if let Some(old) = fs::metadata(model).ok().filter(fs::Metadata::is_file) {
            file.as_file().set_permissions(old.permissions())?;
        }
        filled(file, bytes)?.persist(&path).map(drop).map_err(|error| error.error)
    };
    write().map_err(|error| io_error("write", path, &error))
}

#[derive(Clone, Copy)]
pub(crate) enum Secrecy {
    /// The umask decides who may read it.
    Public,
    /// Only its owner can read it, from the start.
    PrivateKey,
}

/// Makes a file whole or not at all, and fails if there is one.
pub(crate) fn create(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<(), Finding> {
    let file = temporary_beside(path, secrecy).and_then(|file| filled(file, bytes));
    file.and_then(|file| file.persist_noclobber(path).map(drop).map_err(|error| error.error))
        .map_err(|error| io_error("write", path, &error))
}

fn temporary_beside(path: &Path, secrecy: Secrecy) -> io::Result<NamedTempFile> {
    let (folder, mut builder) = (folder_of(path), tempfile::Builder::new());
    fs::create_dir_all(&folder)?;
    builder.prefix(".preclear-");
    match secrecy {
        Secrecy::Public => builder.make_in(&folder, |path| File::create_new(path)),
        // With this ending Git ignores one that a killed run leaves.
        Secrecy::PrivateKey => builder.suffix(".key").tempfile_in(&folder),
    }
}

fn filled(mut file: NamedTempFile, bytes: &[u8]) -> io::Result<NamedTempFile> {
    file.write_all(bytes)?;
    file.as_file().sync_all().map(|()| file)
}

/// A file that is already gone is no error.
pub(crate) fn remove(path: &Path) -> Result<(), Finding> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io_error("remove", path, &error)),
        _ => Ok(()),
    }
}

/// What a folder holds, in order of name.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    let listing =
        fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<_> = listing.map_err(|error| io_error("list", folder, &error))?;
    paths.sort();
    Ok(paths)
}

/// Whether its extension says YAML or JSON.
pub(crate) fn is_yaml(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The folder that holds a file: `.` for a bare name.
pub(crate) fn folder_of(path: &Path) -> PathBuf {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")).into()
}

/// The same for every spelling of a path, whether or not it exists yet.
pub(crate) fn identity(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match path.file_name() {
        Some(name) => identity(&folder_of(path)).join(name),
        None => path.into(),
    })
}
