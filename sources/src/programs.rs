//! Runs kustomize and helm on files that a pull request may have written.

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

use super::Options;
use super::scratch::Scratch;
use crate::{Code, Finding, tool};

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

pub(super) struct Programs<'a> {
    pub options: &'a Options,
    pub scratch: &'a Scratch<'a>,
    /// Gives the values that a quoted complaint must not show.
    pub secrets: &'a dyn Fn() -> Vec<String>,
}

impl Programs<'_> {
    /// Builds a folder of the scratch copy. No flag is passed, so plugins stay off.
    pub(super) fn kustomize(&self, folder: &Path) -> Result<String, Finding> {
        let folder = self.scratch.path(folder);
        let build = |program, verb| self.run(program, &[OsStr::new(verb), folder.as_os_str()]);
        let is_missing = |error: &Finding| error.code == Code::ToolMissing;
        match build("kustomize", "build") {
            Err(missing) if is_missing(&missing) => {
                build("kubectl", "kustomize").map_err(|error| {
                    let help = "put `kustomize` or `kubectl` on PATH";
                    if is_missing(&error) {
                        missing.help(help)
                    } else {
                        error
                    }
                })
            }
            built => built,
        }
    }

    /// The caller writes each value as `--flag=value`, so that none can be read as a flag.
    pub(super) fn helm(&self, arguments: &[String]) -> Result<String, Finding> {
        self.run("helm", arguments)
    }

    fn run(&self, program: &str, arguments: &[impl AsRef<OsStr>]) -> Result<String, Finding> {
        let mut command = Command::new(program);
        command.args(arguments).current_dir(self.scratch.root());
        command.envs(self.options.path.iter().map(|path| ("PATH", path)));
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if HIDDEN_PREFIXES
                .iter()
                .any(|prefix| text.starts_with(prefix))
                || self
                    .options
                    .hidden_variables
                    .iter()
                    .any(|hidden| *hidden == text)
            {
                command.env_remove(&name);
            }
        }

        let output = tool::run(&mut command, &[])?;
        if output.status.success() {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        let mut complaint = String::from_utf8_lossy(&output.stderr).into_owned();
        let mut secrets = (self.secrets)();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let lines = secrets
            .iter()
            .flat_map(|secret| secret.lines())
            .map(str::trim);
        for line in lines.filter(|line| line.len() >= SHORTEST_SECRET) {
            complaint = complaint.replace(line, "(hidden)");
        }
        let complaint = complaint.replace(&*self.scratch.root().to_string_lossy(), "");
        let message = format!(
            "{program} failed: {}",
            tool::complaint(complaint.as_bytes())
        );
        Err(Finding::error(Code::RenderFailed, message))
    }
}
