//! Real Git around a compiled folder.

use std::process::Command;

use preclear_compiler::File;
use preclear_testkit::process::Run;
use preclear_testkit::tools::system_tool;

use crate::approved::Approved;

/// A Git repository that holds a compiled folder.
pub(crate) struct Repository(pub Approved);

impl Repository {
    pub(crate) fn new() -> Option<Self> {
        system_tool("git", "git")?;
        let repository = Self(Approved::empty());
        repository.git("init --initial-branch main").exits(0);
        Some(repository)
    }

    pub(crate) fn git(&self, arguments: &str) -> Run {
        let mut git = Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1");
        git.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        self.0.here(git.args(arguments.split_whitespace()))
    }

    /// Commits the folder `out`, and nothing else.
    pub(crate) fn commit(&self) {
        self.git("add out").exits(0);
        self.git("commit --message Release").exits(0);
    }

    pub(crate) fn commit_files(&self, files: &[File]) {
        for file in files {
            self.0.write(&format!("out/{}", file.name), &file.text);
        }
        self.commit();
    }
}
