//! An advisory lock on a folder, which other runs on this machine respect.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

/// Held until it is dropped. The system releases it if the process is killed.
#[derive(Debug)]
pub struct FileLock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl FileLock {
    /// Waits until nobody else reads or writes. `on_wait` is called first if somebody does.
    pub fn to_write(folder: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        Self::take(folder, File::try_lock, File::lock, on_wait)
    }

    /// The same, until nobody writes.
    pub fn to_read(folder: &Path, on_wait: impl FnOnce()) -> io::Result<Self> {
        Self::take(folder, File::try_lock_shared, File::lock_shared, on_wait)
    }

    fn take(
        folder: &Path,
        at_once: fn(&File) -> Result<(), TryLockError>,
        waiting: fn(&File) -> io::Result<()>,
        on_wait: impl FnOnce(),
    ) -> io::Result<Self> {
        let handle = handle(folder)?;
        if let Err(TryLockError::WouldBlock) = at_once(&handle) {
            on_wait();
        }
        waiting(&handle).map(|()| Self(handle))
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
