//! Leaves no program running and no temporary folder behind when this process is told to stop.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::TempDir;

struct Owned {
    programs: BTreeSet<u32>,
    folders: BTreeSet<PathBuf>,
}

fn owned() -> MutexGuard<'static, Owned> {
    static OWNED: Mutex<Owned> = Mutex::new(Owned {
        programs: BTreeSet::new(),
        folders: BTreeSet::new(),
    });
    OWNED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on SIGTERM and SIGINT clean up, and then end the process as they would have.
#[cfg(unix)]
pub fn on_signal() -> io::Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?;
    std::thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            // It is held to the end, so that no other thread starts anything more.
            let owned = owned();
            owned
                .programs
                .iter()
                .copied()
                .for_each(crate::tool::process::kill_with_descendants);
            for folder in &owned.folders {
                // Another thread may still be writing there.
                let _ =
                    (0..100).find(|_| std::fs::remove_dir_all(folder).is_ok() || !folder.exists());
            }
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

#[cfg(not(unix))]
pub fn on_signal() -> io::Result<()> {
    Ok(())
}

/// A temporary folder that only its owner can read. It is removed when it is dropped.
#[derive(Debug)]
pub struct TempFolder(TempDir);

impl TempFolder {
    pub fn new() -> io::Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let mut owned = owned();
        let folder = builder.prefix("preclear-").tempdir_in(parent)?;
        owned.folders.insert(folder.path().into());
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        // What cannot be removed is left to the system, as any temporary file is.
        let _ = std::fs::remove_dir_all(self.path());
        owned().folders.remove(self.path());
    }
}

pub(crate) fn spawn(command: &mut Command) -> io::Result<Child> {
    let mut owned = owned();
    let child = command.spawn()?;
    owned.programs.insert(child.id());
    Ok(child)
}

/// Once a program has been waited for, its id may go to another process.
pub(crate) fn try_wait(child: &mut Child) -> io::Result<Option<ExitStatus>> {
    let mut owned = owned();
    let status = child.try_wait()?;
    if status.is_some() {
        owned.programs.remove(&child.id());
    }
    Ok(status)
}

pub(crate) fn forget(child: &Child) {
    owned().programs.remove(&child.id());
}
