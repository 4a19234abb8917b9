//! An advisory lock on a folder, which other runs on this machine respect.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Held until it is dropped. The system releases it if the process is killed.
#[derive(Debug)]
pub struct FileLock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl FileLock {
    /// Waits until nobody else writes. `on_wait` is called first if somebody does.
    pub fn to_write(folder: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        let handle = handle(folder)?;
        if let Err(TryLockError::WouldBlock) = handle.try_lock() {
            on_wait();
        }
        handle.lock().map(|()| Self(handle))
    }
}

/// Locking the folder itself leaves no file behind for someone to commit.
#[cfg(unix)]
fn handle(folder: &Path) -> io::Result<File> {
    File::open(folder)
}

#[cfg(not(unix))]
fn handle(folder: &Path) -> io::Result<File> {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(folder.canonicalize()?);
    let path = std::env::temp_dir().join(format!("preclear-{name:x}.lock"));
    File::options()
        .create(true)
        .truncate(false)
        .write(true)
        .open(path)
}
