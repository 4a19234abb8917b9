//! The files of the render cache. Any of them may be deleted at any time.
//!
//! A cache that cannot be read or written costs only time, so no failure here is reported.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use preclear_model::image::Digest;

use crate::files;

/// A large chart's entry has about 100 KB.
pub(super) const MOST_BYTES: u64 = 256 << 20;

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

    /// An entry starts with a checksum, so that one that is cut off or mixed up is passed over.
    pub(super) fn read(&self, key: &Digest) -> Option<String> {
        let path = self.file(key);
        let entry = String::from_utf8(files::read_bytes(&path).ok()?).ok()?;
        let (written, text) = entry.split_once('\n')?;
        if written != checksum(key, text).as_str() {
            return None;
        }
        let file = File::options().append(true).open(&path);
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
        Some(text.into())
    }

    pub(super) fn write(&self, key: &Digest, text: &str) {
        let mut builder = DirBuilder::new();
        // What is rendered may be as private as the repository.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        let entry = format!("{}\n{text}", checksum(key, text));
        let made = builder.recursive(true).create(&self.path);
        if let Err(cause) = made.and_then(|()| fs::write(self.file(key), entry)) {
            tracing::debug!("cannot write in {:?}: {cause}", self.path);
        }
        self.has_grown.store(true, Ordering::Relaxed);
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

fn checksum(key: &Digest, text: &str) -> Digest {
    Digest::of([key.as_str(), text].concat())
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
            folder.write(key, "text");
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
        let folder = Folder::new(home.path().into(), MOST_BYTES);
        let [key, other] = ["a", "b"].map(Digest::of);
        folder.write(&key, "one\ntwo\n");
        assert_eq!(folder.read(&key).as_deref(), Some("one\ntwo\n"));

        let entry = fs::read(folder.file(&key)).unwrap();
        fs::write(folder.file(&other), &entry).unwrap();
        fs::write(folder.file(&key), &entry[..entry.len() - 4]).unwrap();
        assert_eq!([folder.read(&key), folder.read(&other)], [None, None]);
    }
}
