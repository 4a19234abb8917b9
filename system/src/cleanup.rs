//! Leaves no program running and no temporary folder behind when this process is told to stop.

use std::collections::BTreeSet;
use std::ffi::c_int;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use signal_hook::consts::{SIGINT, SIGTERM};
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
pub fn on_signal() -> io::Result<()> {
    let mut next_signal = listen()?;
    std::thread::Builder::new().spawn(move || {
        while let Some(signal) = next_signal() {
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

/// Gives a function that waits for the next signal.
#[cfg(unix)]
fn listen() -> io::Result<impl FnMut() -> Option<c_int>> {
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM, SIGINT])?;
    Ok(move || signals.forever().next())
}

/// On Windows a handler can only set a flag.
#[cfg(not(unix))]
fn listen() -> io::Result<impl FnMut() -> Option<c_int>> {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    let received = Arc::new(AtomicUsize::new(0));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
    }
    Ok(move || {
        loop {
            match received.swap(0, Ordering::SeqCst) {
                0 => std::thread::sleep(std::time::Duration::from_millis(50)),
                signal => return c_int::try_from(signal).ok(),
            }
        }
    })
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
