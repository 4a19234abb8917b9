//! Runs kustomize and helm, in a folder of files that a pull request may have written.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use preclear_system::cleanup::TempFolder;

use crate::{Code, Finding, Options, tool};

/// The variables that hold or unlock a signing key or the job's identity, and those that would make
/// kustomize print something else here than in the cluster.
const HIDDEN_PREFIXES: [&str; 8] = [
    "COSIGN_",
    "PRECLEAR_",
    "SIGSTORE_",
    "VAULT_",
    "BAO_",
    "TRANSIT_",
    "ACTIONS_ID_TOKEN_",
    "KUSTOMIZE_ENABLE_",
];

/// A shorter value of a Secret would match ordinary words of a message.
const SHORTEST_SECRET: usize = 4;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Program {
    Helm,
    /// kubectl stands in for it where it is not installed.
    Kustomize,
}

impl Program {
    /// It is asked, since what is on `PATH` may be a version manager's shim.
    pub(crate) fn version(self, options: &Options) -> Option<String> {
        let folder = TempFolder::new().ok()?;
        let runner = Runner {
            options,
            folder: folder.path(),
            is_logged_out: false,
            secrets: &Vec::new,
        };
        let printed = match self {
            Self::Helm => runner.run("helm", &["version"]),
            Self::Kustomize => runner.kustomize(&["version"], &["version", "--client"]),
        };
        printed.ok().filter(|version| !version.trim().is_empty())
    }
}

pub(crate) struct Runner<'a> {
    pub options: &'a Options,
    pub folder: &'a Path,
    /// Whether helm is to find no login to a registry.
    pub is_logged_out: bool,
    /// Gives the values that a quoted complaint must not show.
    pub secrets: &'a dyn Fn() -> Vec<String>,
}

impl Runner<'_> {
    pub(crate) fn kustomize<A: AsRef<OsStr>>(
        &self,
        arguments: &[A],
        for_kubectl: &[A],
    ) -> Result<String, Finding> {
        for (program, arguments) in [("kustomize", arguments), ("kubectl", for_kubectl)] {
            match self.run(program, arguments) {
                Err(error) if error.code == Code::ToolMissing => {}
                printed => return printed,
            }
        }
        let error = Finding::error(Code::ToolMissing, "kustomize is not installed");
        Err(error.help("put `kustomize` or `kubectl` on PATH"))
    }

    pub(crate) fn run(
        &self,
        program: &str,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<String, Finding> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.folder);
        if let Some(path) = &self.options.path {
            command.env("PATH", path);
        }
        // Both are Go programs that end soon. Collecting garbage less often saves a sixth of their
        // time, and the limit keeps that from taking them near ours.
        command.env("GOGC", "400").env("GOMEMLIMIT", "512MiB");
        if self.is_logged_out {
            command.env("DOCKER_CONFIG", self.folder);
            command.env("HELM_REGISTRY_CONFIG", self.folder.join("config.json"));
        }
        for (name, _) in std::env::vars_os() {
            let name = name.to_string_lossy().into_owned();
            let is_hidden = HIDDEN_PREFIXES.iter().any(|start| name.starts_with(start));
            if is_hidden || self.options.hidden_variables.contains(&name) {
                command.env_remove(name);
            }
        }

        let output = tool::run(&mut command, &[])?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let mut complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        let mut secrets = (self.secrets)();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        for line in secrets.iter().flat_map(|secret| secret.lines()) {
            if line.trim().len() >= SHORTEST_SECRET {
                complaint = complaint.replace(line.trim(), "(hidden)");
            }
        }
        let complaint = complaint.replace(&*self.folder.to_string_lossy(), "");
        let complaint = tool::complaint(complaint.as_bytes());
        Err(Finding::error(
            Code::RenderFailed,
            format!("{program} failed: {complaint}"),
        ))
    }
}
