//! Keeps a commit from choosing which of the machine's files are read or written. An error quotes
//! the line that it is about, so a link in a policy's place could print a CI job's secret.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use super::{checkout_of, folder_of, resolve};
use crate::tool;

/// Fails if a path goes through a symbolic link that leads out of its checkout's files, unless the
/// link is the user's own: one that is in no checkout, or that Git does not track.
pub(super) fn refuse_escape(path: &Path) -> io::Result<()> {
    // A slash at its end would hide that the last part is a link.
    let path: PathBuf = path.components().collect();
    // A link that leads nowhere, or in a circle, gives nothing away.
    for link in path.ancestors().filter(|it| it.is_symlink() && it.exists()) {
        let folder = resolve(&folder_of(link))?;
        let place = folder.join(link.file_name().unwrap_or_default());
        let target = folder.join(fs::read_link(link)?);
        if let Some(top) = checkout_of(&folder)
            && !is_among_files(top, link)
            && !is_untracked(top, &place, &target)
        {
            return Err(io::Error::other(format!(
                "the link {} leads out of the checkout. Put what it points to in its place, or name that by its own path",
                link.display()
            )));
        }
        refuse_escape(&target)?;
    }
    Ok(())
}

/// Git's own folder is not among them, since a job's token may be in it.
fn is_among_files(top: &Path, path: &Path) -> bool {
    resolve(path).is_ok_and(|path| {
        let inside = path.strip_prefix(top);
        inside.is_ok_and(|inside| inside.iter().all(|name| name != ".git"))
    })
}

/// Git must say that it is, so that a failure to ask counts against the link.
fn is_untracked(top: &Path, link: &Path, target: &Path) -> bool {
    /// One link may lead to thousands of files.
    static KNOWN: Mutex<BTreeSet<[PathBuf; 2]>> = Mutex::new(BTreeSet::new());

    let key = [link.into(), target.into()];
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if known.contains(&key) {
        return true;
    }
    let mut pathspec = OsString::from(":(literal)");
    pathspec.push(link);
    // At the top, because the files of any other folder could pass for a repository's settings.
    let mut git = Command::new("git");
    git.current_dir(top)
        .args(["ls-files", "--others", "--"])
        .arg(pathspec);
    let is_listed = tool::run(&mut git, b"").is_ok_and(|output| !output.stdout.is_empty());
    if is_listed {
        known.insert(key);
    }
    is_listed
}
