//! The charts and artifacts of a run. Those of an exact version are kept for later runs.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use preclear_model::image::Digest;
use preclear_system::cleanup::TempFolder;
use rayon::prelude::*;

use super::FORMAT;
use super::folder::Folder;
use crate::fetch::{Remote, fetch};
use crate::memo::Memo;
use crate::repository::lock;
use crate::scratch::{Files, lay_out};
use crate::{Finding, Options, oci};

/// A large chart has about 5 MB, and an artifact may have half of this.
const MOST_BYTES: u64 = 1 << 30;

pub(crate) struct Charts {
    folder: Option<Folder>,
    fetched: Memo<Remote, Result<Arc<Fetched>, Finding>>,
    /// Those that came from an earlier run, and that this one has not fetched again.
    recalled: Mutex<HashSet<Remote>>,
}

pub(crate) struct Fetched {
    pub files: Files,
    folder: OnceLock<Result<TempFolder, Finding>>,
}

impl Fetched {
    fn new(files: Files) -> Arc<Self> {
        Arc::new(Self {
            files,
            folder: OnceLock::new(),
        })
    }

    /// A folder with its files, which lasts for the run.
    pub(crate) fn folder(&self) -> Result<PathBuf, Finding> {
        match self.folder.get_or_init(|| lay_out(&self.files)) {
            Ok(folder) => Ok(folder.path().into()),
            Err(error) => Err(error.clone()),
        }
    }
}

impl Charts {
    pub(crate) fn new(location: Option<&Path>) -> Self {
        Self {
            folder: location.map(|it| Folder::new(it.join("charts"), MOST_BYTES)),
            fetched: Memo::default(),
            recalled: Mutex::default(),
        }
    }

    /// It is read or fetched once, however many releases ask at the same time.
    pub(crate) fn get(&self, remote: &Remote, options: &Options) -> Result<Arc<Fetched>, Finding> {
        self.fetched.get(remote.clone(), || {
            let Some(files) = self.read(remote) else {
                return self.fetch_and_keep(remote, options).map(Fetched::new);
            };
            lock(&self.recalled).insert(remote.clone());
            Ok(Fetched::new(files))
        })
    }

    pub(crate) fn has_kept(&self, remote: &Remote) -> bool {
        let place = self.place(remote);
        place.is_some_and(|(folder, key)| folder.has(&key))
    }

    pub(crate) fn is_recalled(&self, remote: &Remote) -> bool {
        lock(&self.recalled).contains(remote)
    }

    /// Fetches those that came from an earlier run, since a registry may have replaced a version.
    /// Gives the ones that now have other files, or cannot be fetched.
    pub(crate) fn fetch_again(&self, mut remotes: Vec<Remote>, options: &Options) -> Vec<Remote> {
        remotes.retain(|remote| lock(&self.recalled).remove(remote));
        let has_changed = |remote: &Remote| {
            let now = self.fetch_and_keep(remote, options);
            if let (Ok(now), Ok(before)) = (&now, self.get(remote, options))
                && *now == before.files
            {
                return false;
            }
            self.fetched.set(remote.clone(), now.map(Fetched::new));
            true
        };
        remotes.into_par_iter().filter(has_changed).collect()
    }

    fn read(&self, remote: &Remote) -> Option<Files> {
        let (folder, key) = self.place(remote)?;
        oci::unpack(&folder.read(&key)?[..], None).ok()
    }

    fn fetch_and_keep(&self, remote: &Remote, options: &Options) -> Result<Files, Finding> {
        let files = fetch(remote, options)?;
        if let Some((folder, key)) = self.place(remote)
            && let Ok(archive) = pack(&files)
        {
            folder.write(&key, &archive);
        }
        Ok(files)
    }

    /// A range has none, since it may mean another chart tomorrow.
    fn place(&self, remote: &Remote) -> Option<(&Folder, Digest)> {
        let folder = self.folder.as_ref().filter(|_| remote.is_exact())?;
        Some((folder, Digest::of(format!("{FORMAT} {remote:?}"))))
    }
}

/// It is not compressed, since every check reads every chart.
fn pack(files: &Files) -> io::Result<Vec<u8>> {
    let mut archive = tar::Builder::new(Vec::new());
    for (name, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.bytes().len() as u64);
        archive.append_data(&mut header, name, content.bytes())?;
    }
    archive.into_inner()
}
