//! A folder of the cache, with a file for each entry.
//!
//! An entry is read whole, so any file may be deleted at any time, by a user or by another run.
//! A cache that cannot be read or written costs only time, so no failure here is reported.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use preclear_model::image::Digest;
use tempfile::NamedTempFile;

use crate::files;

pub(super) struct Folder {
    path: PathBuf,
    most_bytes: u64,
    has_grown: AtomicBool,
}

impl Folder {
    pub(super) fn new(path: PathBuf, most_bytes: u64) -> Self {
        Self {
            path,
            most_bytes,
            has_grown: AtomicBool::new(false),
        }
    }

    fn file(&self, key: &Digest) -> PathBuf {
        self.path.join(key.as_str().replace(':', "-"))
    }

    pub(super) fn has(&self, key: &Digest) -> bool {
        self.file(key).is_file()
    }

    /// An entry ends with a checksum, so that one that is cut off or mixed up is passed over.
    pub(super) fn read(&self, key: &Digest) -> Option<Vec<u8>> {
        let path = self.file(key);
        let mut entry = files::read_bytes(&path).ok()?;
        let length = entry.len().checked_sub(checksum(key, &[]).len())?;
        if entry.split_off(length) != checksum(key, &entry).as_bytes() {
            return None;
        }
        let file = File::options().append(true).open(&path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(entry)
    }

    pub(super) fn write(&self, key: &Digest, content: &[u8]) {
        self.has_grown.store(true, Ordering::Relaxed);
        if let Err(cause) = self.try_write(key, content) {
            tracing::debug!("cannot write in {:?}: {cause}", self.path);
        }
    }

    /// Another run sees the old entry or the new one. The checksum spares a wait for the disk.
    fn try_write(&self, key: &Digest, content: &[u8]) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        // What is rendered may be as private as the repository.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.path)?;

        let mut file = NamedTempFile::new_in(&self.path)?;
        file.write_all(content)?;
        file.write_all(checksum(key, content).as_bytes())?;
        file.persist(self.file(key))?;
        Ok(())
    }

    pub(super) fn remove(&self, key: &Digest) {
        let _ = fs::remove_file(self.file(key));
    }

    /// Deletes the entries that have gone unused the longest, until the rest fit.
    fn trim(&self) -> io::Result<()> {
        const BLOCK: u64 = 4096;

        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.path)?.flatten() {
            if let Ok(about) = entry.metadata() {
                let size = about.len().next_multiple_of(BLOCK);
                entries.push((about.modified()?, size, entry.path()));
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, size, path) in entries.iter().rev() {
            total += size;
            if total > self.most_bytes {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if *self.has_grown.get_mut() {
            let _ = self.trim();
        }
    }
}

/// It shows damage and not forgery, so it need not be a digest, which would slow every check.
fn checksum(key: &Digest, content: &[u8]) -> String {
    let mut crc = flate2::Crc::new();
    crc.update(content);
    format!("{key} {:08x}", crc.sum())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_entries_that_were_used_last_stay_when_the_folder_is_full() {
        let home = tempfile::TempDir::new().unwrap();
        let open = || Folder::new(home.path().join("renders"), 3 * 4096);
        let keys = ["a", "b", "c", "d"].map(Digest::of);
        let folder = open();
        for (age, key) in (1..).zip(keys.iter().rev()) {
            folder.write(key, b"text");
            let file = File::options().append(true).open(folder.file(key));
            let then = SystemTime::now() - Duration::from_secs(100 * age);
            file.unwrap().set_modified(then).unwrap();
        }
        folder.read(&keys[0]).unwrap();
        drop(folder);

        let kept = keys.map(|key| open().read(&key).is_some());
        assert_eq!(kept, [true, false, true, true]);
    }

    #[test]
    fn an_entry_that_is_cut_off_or_under_another_name_is_not_read() {
        let home = tempfile::TempDir::new().unwrap();
        let folder = Folder::new(home.path().into(), 4096);
        let [key, other] = ["a", "b"].map(Digest::of);
        folder.write(&key, b"one\ntwo\n");
        assert_eq!(folder.read(&key).unwrap(), b"one\ntwo\n");

        let entry = fs::read(folder.file(&key)).unwrap();
        fs::write(folder.file(&other), &entry).unwrap();
        fs::write(folder.file(&key), &entry[..entry.len() - 4]).unwrap();
        assert_eq!([folder.read(&key), folder.read(&other)], [None, None]);
    }
}
