//! A scratch folder in which to run the binary.

use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_model::{Source, yaml};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use serde_json::Value;
use tempfile::TempDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_preclear");
pub(crate) const MUTATE: &str = "--mutate --kubernetes 1.34";

pub(crate) struct Project(TempDir);

impl Project {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub(crate) fn root(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes preclear.yaml: a policy named `test` with this spec.
    pub(crate) fn policy(&self, spec: &str) -> &Self {
        self.write("preclear.yaml", policy_text("test", spec))
    }

    /// Writes NAME.key and NAME.pub.
    pub(crate) fn new_key(&self, name: &str) -> Key {
        let key = Key::generate();
        self.write(&format!("{name}.key"), key.private_pem());
        self.write(&format!("{name}.pub"), key.public_pem());
        key
    }

    /// Runs another program in this folder.
    pub(crate) fn here(&self, command: &mut Command) -> Run {
        Run::of(command.current_dir(self.root()))
    }

    /// The binary, with none of the developer's credentials, proxies or settings.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(BINARY);
        command
            .current_dir(self.root())
            .env_clear()
            .env("HOME", self.root());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command
    }

    /// Runs the binary with arguments that are split at spaces.
    pub(crate) fn run(&self, arguments: &str) -> Run {
        Run::of(self.command().args(arguments.split_whitespace()))
    }
}

/// A whole policy around a spec, which is written from the left margin.
pub(crate) fn policy_text(name: &str, spec: &str) -> String {
    let spec: String = spec.lines().map(|line| format!("  {line}\n")).collect();
    format!(
        "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata:\n  name: {name}\nspec:\n{spec}"
    )
}

pub(crate) fn documents(text: &str) -> Vec<Value> {
    yaml::documents(&Source::new("test", text))
        .map(|it| it.unwrap().to_json())
        .collect()
}
