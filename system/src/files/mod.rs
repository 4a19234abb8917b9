//! Reading files with clear errors, and writing them whole or not at all.

mod links;
mod write;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use self::write::{Secrecy, check_writable, create, remove, write_atomic, write_atomic_like};
use crate::{Code, Coded, Finding, Source, text};

pub fn io_error(doing: &str, path: &Path, error: &io::Error) -> Finding {
    let finding = Finding::error(
        Code::FileError,
        format!("cannot {doing} {}: {error}", path.display()),
    );
    match error.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            finding.help("make room on that disk, and run the command again: it finishes the work")
        }
        _ => finding,
    }
}

/// The error for a file that stands where output would go.
pub fn in_the_way(path: &Path) -> Finding {
    let message = format!(
        "{} is in the way, and Preclear did not write it",
        path.display()
    );
    Finding::error(Code::FileInTheWay, message)
        .help("move it, or choose another folder for the output")
}

/// It follows no link of a commit's out of the checkout.
pub fn open(path: &Path) -> io::Result<File> {
    links::refuse_escape(path)?;
    File::open(path)
}

pub fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let file = open(path)?;
    tracing::debug!("read {path:?}");
    read_capped(&file, file.metadata()?.len())
}

/// Stops just past the size limit, which decoding then reports.
pub fn read_capped(from: impl Read, expected: u64) -> io::Result<Vec<u8>> {
    let limit = text::MAX_BYTES as u64 + 1;
    let mut bytes = Vec::with_capacity(expected.min(limit) as usize);
    from.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn read(path: &Path) -> Result<Vec<u8>, Finding> {
    read_bytes(path).map_err(|error| io_error("read", path, &error))
}

pub fn read_if_there(path: &Path) -> Result<Option<Vec<u8>>, Finding> {
    match read_bytes(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(io_error("read", path, &error)),
    }
}

pub fn read_source(path: &Path) -> Result<Arc<Source>, Finding> {
    let decoded = text::decode(path.display().to_string(), read(path)?);
    let (source, _) = decoded.coded(Code::FileError)?;
    Ok(source)
}

/// What a folder holds, in order of name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Finding> {
    let list = || -> io::Result<Vec<PathBuf>> {
        links::refuse_escape(folder)?;
        fs::read_dir(folder)?
            .map(|entry| Ok(entry?.path()))
            .collect()
    };
    let mut paths = list().map_err(|error| io_error("list", folder, &error))?;
    paths.sort();
    Ok(paths)
}

/// Whether its extension says YAML or JSON.
pub fn is_yaml(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["yaml", "yml", "json"]
        .iter()
        .any(|known| extension.eq_ignore_ascii_case(known))
}

/// The folder that holds a file: `.` for a bare name.
pub fn folder_of(path: &Path) -> PathBuf {
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    parent.unwrap_or(Path::new(".")).into()
}

/// The top of the Git checkout that holds a resolved path.
pub fn checkout_of(path: &Path) -> Option<&Path> {
    path.ancestors().find(|folder| folder.join(".git").exists())
}

/// An existing path with its links resolved. On Windows it is in the form that other programs take.
pub fn resolve(path: &Path) -> io::Result<PathBuf> {
    dunce::canonicalize(path)
}

/// The same for every spelling of a path, whether or not it exists yet.
pub fn identity(path: &Path) -> PathBuf {
    resolve(path).unwrap_or_else(|_| match path.file_name() {
        Some(name) => identity(&folder_of(path)).join(name),
        None => path.into(),
    })
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_is_named_with_its_remedy() {
        let full = Path::new("/dev/full");
        let finding = io_error("write", full, &fs::write(full, "text").unwrap_err());
        assert!(finding.message.contains("No space left"), "{finding}");
        assert!(finding.help.unwrap().contains("make room"));
    }
}
