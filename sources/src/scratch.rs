//! Runs kustomize and helm on a temporary copy of files that a pull request may have written.

use std::ffi::OsStr;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::process::Command;

use preclear_system::cleanup::TempFolder;

use super::repository::Edits;
use crate::tree::normal;
use crate::{Code, Finding, Options, files, tool};

/// The variables that hold or unlock a signing key, or the job's identity.
const HIDDEN_PREFIXES: [&str; 7] = [
    "COSIGN_",
    "PRECLEAR_",
    "SIGSTORE_",
    "VAULT_",
    "BAO_",
    "TRANSIT_",
    "ACTIONS_ID_TOKEN_",
];

/// A shorter value of a Secret would match ordinary words of a message.
const SHORTEST_SECRET: usize = 4;

pub(super) struct Scratch<'a> {
    /// It may come to hold the values of a Secret.
    folder: TempFolder,
    options: &'a Options,
    edits: &'a Edits,
    is_logged_out: bool,
}

impl<'a> Scratch<'a> {
    pub(super) fn new(options: &'a Options, edits: &'a Edits) -> Result<Self, Finding> {
        let folder = TempFolder::new()
            .map_err(|cause| files::io_error("write", &std::env::temp_dir(), &cause))?;
        Ok(Self {
            folder,
            options,
            edits,
            is_logged_out: false,
        })
    }

    pub(super) fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Where a path is in the copy. No path leads out of it.
    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = normal(path.as_ref());
        let names = path
            .components()
            .filter(|part| matches!(part, Component::Normal(_)));
        self.root().join(names.collect::<PathBuf>())
    }

    pub(super) fn write(
        &self,
        path: impl AsRef<Path>,
        bytes: impl AsRef<[u8]>,
    ) -> Result<PathBuf, Finding> {
        let path = self.path(path);
        fs::create_dir_all(files::folder_of(&path))
            .and_then(|()| fs::write(&path, bytes))
            .map_err(|cause| files::io_error("write", &path, &cause))?;
        Ok(path)
    }

    /// Copies a file as it is after the edits.
    pub(super) fn copy(&self, from: &Path, to: impl AsRef<Path>) -> Result<PathBuf, Finding> {
        match self.edits.get(from) {
            Some(file) => self.write(to, file.encoding.encode(file.source.text())),
            None => self.write(to, files::read(from)?),
        }
    }

    /// Builds a folder of the copy. No flag is passed, so plugins stay off. `secrets` gives the
    /// values that a quoted complaint must not show.
    pub(super) fn kustomize(
        &self,
        folder: &Path,
        secrets: impl Fn() -> Vec<String>,
    ) -> Result<String, Finding> {
        let folder = self.path(folder);
        for (program, verb) in [("kustomize", "build"), ("kubectl", "kustomize")] {
            match self.run(program, &[OsStr::new(verb), folder.as_os_str()], &secrets) {
                Err(error) if error.code == Code::ToolMissing => {}
                built => return built,
            }
        }
        let error = Finding::error(Code::ToolMissing, "kustomize is not installed");
        Err(error.help("put `kustomize` or `kubectl` on PATH"))
    }

    /// The caller writes each value as `--flag=value`, so that none can be read as a flag.
    pub(super) fn helm(&self, arguments: &[String], secrets: &[String]) -> Result<String, Finding> {
        self.run("helm", arguments, || secrets.to_vec())
    }

    /// From now on, helm finds no login to a registry.
    pub(super) fn log_out(&mut self) {
        self.is_logged_out = true;
    }

    fn run(
        &self,
        program: &str,
        arguments: &[impl AsRef<OsStr>],
        secrets: impl Fn() -> Vec<String>,
    ) -> Result<String, Finding> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.root());
        if let Some(path) = &self.options.path {
            command.env("PATH", path);
        }
        if self.is_logged_out {
            command.env("DOCKER_CONFIG", self.root());
            command.env("HELM_REGISTRY_CONFIG", self.path("config.json"));
        }
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let is_a_keys = HIDDEN_PREFIXES.iter().any(|start| name.starts_with(start));
            if is_a_keys || self.options.hidden_variables.contains(&name) {
                command.env_remove(name);
            }
        }

        let output = tool::run(&mut command, &[])?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let mut complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        let mut secrets = secrets();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for line in secrets.iter().flat_map(|secret| secret.lines()) {
            if line.trim().len() >= SHORTEST_SECRET {
                complaint = complaint.replace(line.trim(), "(hidden)");
            }
        }
        let complaint = complaint.replace(&*self.root().to_string_lossy(), "");
        let complaint = tool::complaint(complaint.as_bytes());
        Err(Finding::error(
            Code::RenderFailed,
            format!("{program} failed: {complaint}"),
        ))
    }
}
