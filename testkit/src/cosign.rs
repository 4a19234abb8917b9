//! The real cosign, kept away from Sigstore's public services.

use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::evidence::Format;
use crate::process::Run;
use crate::tools::{Set, tool};

/// The password of every key that [`Cosign`] makes.
pub const PASSWORD: &str = "correct horse";
pub const EMPTY_ROOT: &str =
    r#"{"mediaType":"application/vnd.dev.sigstore.trustedroot+json;version=0.1"}"#;

pub struct Cosign {
    program: PathBuf,
    set: Set,
    home: TempDir,
}

impl Cosign {
    /// cosign 3 for [`Set::Current`], and cosign 2 for [`Set::Oldest`]. Skips as [`tool`] does.
    pub fn find(set: Set) -> Option<Self> {
        let cosign = Self {
            program: tool(set, "cosign")?,
            set,
            home: TempDir::new().unwrap(),
        };
        std::fs::write(cosign.empty_root(), EMPTY_ROOT).unwrap();
        Some(cosign)
    }

    /// Both versions, as far as they are installed.
    pub fn both() -> impl Iterator<Item = Self> {
        [Set::Oldest, Set::Current]
            .into_iter()
            .filter_map(Self::find)
    }

    /// The format that this version writes unless it is told otherwise.
    pub fn usual_format(&self) -> Format {
        if self.set == Set::Oldest {
            Format::Legacy
        } else {
            Format::Bundle
        }
    }

    fn empty_root(&self) -> PathBuf {
        self.home.path().join("trusted_root.json")
    }

    pub fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .env("HOME", self.home.path())
            .env("COSIGN_PASSWORD", PASSWORD);
        command.arg(subcommand);
        command
    }

    /// Writes PREFIX.key and PREFIX.pub.
    pub fn generate_key(&self, prefix: &Path) {
        Run::of(
            self.command("generate-key-pair")
                .arg("--output-key-prefix")
                .arg(prefix),
        )
        .exits(0);
    }

    /// `sign`, `attest` or `attest-blob` with a key and no log. Add what to sign.
    pub fn signing(&self, subcommand: &str, key: &Path, format: Format) -> Command {
        let mut command = self.command(subcommand);
        command
            .args(["--yes", "--tlog-upload=false", "--key"])
            .arg(key);
        command.arg(format!("--new-bundle-format={}", format == Format::Bundle));
        command.args((self.set == Set::Current).then_some("--use-signing-config=false"));
        command
    }

    /// Signs `host/repository@digest` in this version's usual format.
    pub fn sign(&self, key: &Path, image: &str) {
        Run::of(self.signing("sign", key, self.usual_format()).arg(image)).exits(0);
    }

    /// `verify` or a relative, with a key and no log. Add what to verify.
    pub fn verifying(&self, subcommand: &str, key: &Path, format: Format) -> Command {
        let mut command = self.command(subcommand);
        command.args(["--insecure-ignore-tlog", "--key"]).arg(key);
        command.arg(format!("--new-bundle-format={}", format == Format::Bundle));
        command.arg("--trusted-root").arg(self.empty_root());
        command
    }
}
