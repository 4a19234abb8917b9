//! A folder with a policy and a chosen number of signed records.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use preclear_model::approval::Entry;
use preclear_model::image::Digest;
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::records;
use tempfile::TempDir;

pub const HOST: &str = "registry.example.com";
const TEAMS: usize = 50;
pub const REPOSITORIES: usize = 500;

pub struct Site {
    folder: TempDir,
    binary: PathBuf,
    pub key: Key,
}

/// The nth approval, as `name:tag@digest`.
pub fn image(n: usize) -> String {
    let (team, repository) = (n % TEAMS, n % REPOSITORIES);
    format!(
        "{HOST}/team-{team}/service-{repository}:v1.{n}@{}",
        Digest::of(n.to_string())
    )
}

impl Site {
    /// Its policy covers the namespace of the same name. Each rule is for one team, asks for a
    /// signature, and denies `latest`.
    pub fn new(binary: &Path, name: &str, rules: usize, approvals: usize) -> Self {
        let site = Self {
            folder: TempDir::new().unwrap(),
            binary: binary.into(),
            key: Key::generate(),
        };
        site.write("key.pub", &site.key.public_pem());
        site.write("key.key", &site.key.private_pem());
        let mut policy = format!(
            "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata: {{name: {name}}}\nspec:
  shards: 1
  namespaces: {{selector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}
  signers: {{key: {{key: key.pub}}}}
  approvers: [key]
  rules:\n"
        );
        policy.extend((0..rules).map(|n| {
            format!("  - {{name: team-{n}, images: ['{HOST}/team-{n}/**'], signedBy: [key], tags: {{deny: [latest]}}}}\n")
        }));
        site.write("preclear.yaml", &policy);
        site.approve(&(0..approvals).map(image).collect::<Vec<_>>());
        site
    }

    /// Replaces the records.
    pub fn approve(&self, images: &[String]) {
        let folder = records::read_policy(&self.path("preclear.yaml")).approvals;
        records::write(&self.path(&folder), &self.entries(images), "key", &self.key);
    }

    /// Each image is approved a second after the one before it.
    pub fn entries(&self, images: &[String]) -> Vec<Entry> {
        let digests = images.iter().filter_map(|image| image.split('@').nth(1));
        let seconds: HashMap<_, _> = digests.zip(0..).collect();
        let mut entries =
            records::entries(&records::read_policy(&self.path("preclear.yaml")), images);
        for entry in &mut entries {
            entry.verified += Duration::from_secs(seconds[entry.digest.as_str()]);
        }
        entries
    }

    pub fn root(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// A program that runs in this folder, with arguments that are split at spaces.
    pub fn command(&self, program: &Path, arguments: &str) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.root())
            .env_clear()
            .env("HOME", self.root())
            .args(arguments.split_whitespace());
        command
    }

    pub fn preclear(&self, arguments: &str) -> Command {
        self.command(&self.binary, arguments)
    }

    /// Compiles into `out` with as few shards as fit, and gives their number. Without
    /// `--server-side`, they fit client-side apply.
    pub fn compile(&self, flags: &str) -> usize {
        let policy = std::fs::read_to_string(self.path("preclear.yaml")).unwrap();
        let is_marked = |file: std::fs::DirEntry| {
            std::fs::read_to_string(file.path())
                .unwrap()
                .contains("ServerSideApply")
        };
        let fits = |count: &usize| {
            self.write(
                "preclear.yaml",
                &policy.replace("shards: 1\n", &format!("shards: {count}\n")),
            );
            let run = Run::of(&mut self.preclear(&format!("compile -o out {flags}")));
            if run.stderr.contains("would have") {
                return false;
            }
            run.exits(0);
            flags.contains("--server-side")
                || !std::fs::read_dir(self.path("out"))
                    .unwrap()
                    .flatten()
                    .any(is_marked)
        };
        (1..=256).find(fits).unwrap()
    }
}
