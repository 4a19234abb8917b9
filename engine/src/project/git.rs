//! Asks the user's own Git about the checkout that holds a project.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Code, Finding, files, tool};

/// How many of the commits that deleted files are looked at.
const MOST_DELETIONS: &str = "--max-count=1000";

pub(crate) struct Git {
    /// The top of the checkout, with links resolved.
    pub top: PathBuf,
}

impl Git {
    pub(crate) fn around(path: &Path) -> Option<Self> {
        let path = files::identity(path);
        let top = files::checkout_of(&path)?;
        Some(Self { top: top.into() })
    }

    /// A path from the top of the checkout, unless it is outside.
    pub(crate) fn inside(&self, path: &Path) -> Option<PathBuf> {
        files::identity(path)
            .strip_prefix(&self.top)
            .ok()
            .map(Into::into)
    }

    /// The commit that a name stands for.
    pub(crate) fn commit(&self, name: &str) -> Result<String, Finding> {
        self.line([
            "rev-parse",
            "--verify",
            "--end-of-options",
            &format!("{name}^{{commit}}"),
        ])
    }

    /// The branch that pull requests are for: the remote's, or else a usual one, or else this one.
    pub(crate) fn default_branch(&self) -> Option<String> {
        let named = |name, prefix| {
            let full = self.line(["symbolic-ref", "--quiet", name]).ok()?;
            full.strip_prefix(prefix).map(String::from)
        };
        let exists = |name: &&str| self.commit(&format!("refs/heads/{name}")).is_ok();
        named("refs/remotes/origin/HEAD", "refs/remotes/origin/")
            .or_else(|| ["main", "master"].into_iter().find(exists).map(Into::into))
            .or_else(|| named("HEAD", "refs/heads/"))
    }

    /// Where `HEAD` left the history of a commit.
    pub(crate) fn fork_from(&self, commit: &str) -> Result<String, Finding> {
        // While a merge is not yet committed, the files already have what it brings.
        let merging = self.commit("MERGE_HEAD").unwrap_or_else(|_| "HEAD".into());
        self.line(["merge-base", commit, "HEAD", &merging])
    }

    /// Writes the files of a commit into an empty folder, which then passes for this checkout.
    pub(crate) fn export(&self, commit: &str, folder: &Path) -> Result<(), Finding> {
        let link = folder.join(".git");
        let prefix = format!("--prefix={}/", folder.display());
        for arguments in [
            &["read-tree", "--no-sparse-checkout", commit],
            &["checkout-index", "--all", &prefix],
        ] {
            // The index is one of our own, in the one place where no commit can have a file.
            let mut git = self.command(arguments);
            self.run(
                git.env("GIT_INDEX_FILE", &link)
                    .env("GIT_LFS_SKIP_SMUDGE", "1"),
                b"",
            )?;
        }
        let directory = self.line(["rev-parse", "--absolute-git-dir"])?;
        files::write_atomic(&link, format!("gitdir: {directory}\n").as_bytes())
    }

    /// The content of each object, such as `HEAD:preclear.yaml`, that the repository has.
    pub(crate) fn objects(&self, names: &[String]) -> Result<Vec<Option<Vec<u8>>>, Finding> {
        let input: String = names
            .iter()
            .map(|name| name.replace('\n', " ") + "\n")
            .collect();
        let output = self.run(
            &mut self.command(["cat-file", "--batch=%(objectsize)"]),
            input.as_bytes(),
        )?;
        let mut rest = output.as_slice();
        let mut objects = Vec::new();
        while let Some(end) = rest.iter().position(|byte| *byte == b'\n') {
            let size = String::from_utf8_lossy(&rest[..end]).parse::<usize>().ok();
            rest = &rest[end + 1..];
            objects.push(size.and_then(|size| rest.get(..size)).map(<[u8]>::to_vec));
            rest = rest
                .get(size.map_or(0, |size| size + 1)..)
                .unwrap_or_default();
        }
        Ok(objects)
    }

    /// The name and the last content of the files that `HEAD`'s history has deleted from a folder.
    pub(crate) fn deleted_from(&self, folder: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>, Finding> {
        let mut log = self.command([
            "log",
            "--full-history",
            "--diff-filter=D",
            "--no-renames",
            "--raw",
            "--no-abbrev",
            "--format=",
            MOST_DELETIONS,
            "--",
        ]);
        let listing = self.run(log.arg(files::identity(folder)), b"")?;
        let (mut paths, mut names) = (Vec::new(), Vec::new());
        for line in String::from_utf8_lossy(&listing).lines() {
            // `:MODE MODE OLD NEW D`, a tab, and the path.
            if let (Some(object), Some((_, name))) = (line.split(' ').nth(2), line.rsplit_once('/'))
            {
                paths.push(folder.join(name.trim_end_matches('"')));
                names.push(object.to_owned());
            }
        }
        let contents = paths.into_iter().zip(self.objects(&names)?);
        Ok(contents
            .filter_map(|(path, bytes)| Some((path, bytes?)))
            .collect())
    }

    /// The tracked files that a sparse checkout leaves out.
    pub(crate) fn left_out(&self) -> Result<Vec<PathBuf>, Finding> {
        let listing = self.run(&mut self.command(["ls-files", "-t", "-z"]), b"")?;
        let listing = String::from_utf8_lossy(&listing);
        let skipped = listing
            .split('\0')
            .filter_map(|entry| entry.strip_prefix("S "));
        Ok(skipped
            .map(|name| self.top.join(name))
            .filter(|path| !path.exists())
            .collect())
    }

    fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top)
            .env("GIT_LITERAL_PATHSPECS", "1")
            .args(arguments);
        git
    }

    fn run(&self, git: &mut Command, input: &[u8]) -> Result<Vec<u8>, Finding> {
        let output = tool::run(git, input)?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let error = Finding::error(
            Code::ToolFailed,
            format!("git failed in {}", self.top.display()),
        );
        Err(error.help(tool::complaint(&output.stderr)))
    }

    fn line<const N: usize>(&self, arguments: [&str; N]) -> Result<String, Finding> {
        let output = self.run(&mut self.command(arguments), b"")?;
        Ok(String::from_utf8_lossy(&output).trim().into())
    }
}
