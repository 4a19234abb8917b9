//! What Git says about the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use crate::{files, tool};

/// The end of each remote's address.
pub(crate) fn remotes(root: &Path) -> Vec<String> {
    let listing = ask(root, &["config", "--get-regexp", r"^remote\..*\.url$"]);
    listing
        .unwrap_or_default()
        .lines()
        .map(owner_and_name)
        .collect()
}

/// The end of a Git address, which is the same over SSH and HTTPS. Azure DevOps puts `_git` into
/// one of them, and leaves out a project that has its repository's name.
pub(crate) fn owner_and_name(address: &str) -> String {
    let path = address
        .trim_end_matches('/')
        .trim_end_matches(".git")
        .to_lowercase();
    let parts: Vec<_> = path.rsplit(['/', ':']).collect();
    match parts[..] {
        [name, "_git", _, host, ..] if host.ends_with("dev.azure.com") => format!("{name}/{name}"),
        [name, "_git", owner, ..] | [name, owner, ..] => format!("{owner}/{name}"),
        _ => path.clone(),
    }
}

/// Whether a revision is a commit, a tag or a range of tags. A branch cannot be told from a tag by
/// its name, so any other name is taken for the branch that is checked out.
pub(crate) fn is_fixed(revision: &str) -> bool {
    let is_commit = revision.len() >= 7 && revision.bytes().all(|byte| byte.is_ascii_hexdigit());
    let number = revision.trim_start_matches('v');
    let is_version = number.contains('.') && number.starts_with(|c: char| c.is_ascii_digit());
    let is_range = revision.contains(['*', '^', '~', '<', '>']);
    let is_no_branch = revision.starts_with("refs/") && !revision.starts_with("refs/heads/");
    is_commit || is_version || is_range || is_no_branch
}

pub(crate) fn empty_submodules(root: &Path) -> Vec<PathBuf> {
    if !root.join(".gitmodules").is_file() {
        return Vec::new();
    }
    let listing = ask(
        root,
        &[
            "config",
            "-z",
            "--no-includes",
            "--file=.gitmodules",
            "--get-regexp",
            r"\.path$",
        ],
    );
    let listing = listing.unwrap_or_default();
    let paths = listing
        .split('\0')
        .filter_map(|entry| entry.split_once('\n'));
    paths
        .map(|(_, path)| root.join(path))
        .filter(|path| files::list(path).is_ok_and(|names| names.is_empty()))
        .collect()
}

/// The files that Git has or would add. In a folder that is no checkout, that is every file.
pub(crate) fn files(root: &Path) -> Vec<String> {
    let listing = ask(
        root,
        &[
            "ls-files",
            "-z",
            "-t",
            "--cached",
            "--others",
            "--exclude-standard",
        ],
    );
    let Some(listing) = listing else {
        return walk(root, root);
    };
    let mut files = Vec::new();
    for (state, name) in listing
        .split('\0')
        .filter_map(|entry| entry.split_once(' '))
    {
        match root.join(name).symlink_metadata() {
            // A submodule is one entry.
            Ok(about) if about.is_dir() => files.extend(walk(root, &root.join(name))),
            // A file that a sparse checkout lacks is still deployed. One that was deleted is not.
            Err(_) if state != "S" => {}
            _ => files.push(name.into()),
        }
    }
    files.sort();
    files.dedup();
    files
}

pub(crate) fn tracks_any(root: &Path, folder: &Path) -> bool {
    let path = format!(":(literal){}", folder.display());
    ask(root, &["ls-files", "--", &path]).is_some_and(|names| !names.is_empty())
}

/// Every file below a folder, as a path from `root`.
pub(crate) fn walk(root: &Path, folder: &Path) -> Vec<String> {
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries = walk
        .filter_entry(|entry| entry.file_name() != ".git")
        .flatten();
    entries
        .filter(|entry| !entry.file_type().is_dir())
        .filter_map(|entry| {
            Some(
                entry
                    .path()
                    .strip_prefix(root)
                    .ok()?
                    .to_str()?
                    .replace('\\', "/"),
            )
        })
        .collect()
}

fn ask(root: &Path, arguments: &[&str]) -> Option<String> {
    let mut git = Command::new("git");
    let output = tool::run(git.args(arguments).current_dir(root), &[]).ok()?;
    if !output.status.success() {
        return None;
    }
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}
