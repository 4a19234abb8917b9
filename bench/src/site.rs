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
use preclear_testkit::registry::Registry;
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
    image_among(REPOSITORIES, n)
}

/// The same where the approvals take turns among so many repositories, a multiple of the teams.
pub fn image_among(repositories: usize, n: usize) -> String {
    let (team, repository) = (n % TEAMS, n % repositories);
    format!(
        "{HOST}/team-{team}/service-{repository}:v1.{n}@{}",
        Digest::of(n.to_string())
    )
}

fn start_of_policy(name: &str) -> String {
    format!(
        "apiVersion: preclear.dev/v1\nkind: ImagePolicy\nmetadata: {{name: {name}}}\nspec:
  namespaces: {{selector: {{matchLabels: {{kubernetes.io/metadata.name: {name}}}}}}}\n"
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
        let mut policy = start_of_policy(name);
        policy += "  signers: {key: {key: key.pub}}\n  approvers: [key]\n  rules:\n";
        policy.extend((0..rules).map(|n| {
            format!("  - {{name: team-{n}, images: ['{HOST}/team-{n}/**'], signedBy: [key], tags: {{deny: [latest]}}}}\n")
        }));
        site.write("preclear.yaml", &policy);
        site.approve(&(0..approvals).map(image).collect::<Vec<_>>());
        site
    }

    /// Replaces the policy with one that admits any image of our registry.
    pub fn admit_by_name(&self, name: &str) {
        let rule = format!("  rules: [{{name: ours, images: ['{HOST}/**'], admit: any}}]\n");
        self.write("preclear.yaml", &(start_of_policy(name) + &rule));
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

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Adds a line to the policy's spec. It must come before [`Self::add_target`].
    pub fn add_to_spec(&self, line: &str) {
        self.write(
            "preclear.yaml",
            &format!("{}  {line}\n", self.read("preclear.yaml")),
        );
    }

    /// Adds the Target `prod`, whose output is `out`, with these other fields.
    pub fn add_target(&self, fields: &str) {
        let target = format!(
            "apiVersion: preclear.dev/v1\nkind: Target\nmetadata: {{name: prod}}\nspec: {{output: out, {fields}}}\n"
        );
        self.write(
            "preclear.yaml",
            &format!("{}---\n{target}", self.read("preclear.yaml")),
        );
    }

    /// `sync` with the key, and with this registry standing in for [`HOST`].
    pub fn sync(&self, registry: &Registry, flags: &str) -> Command {
        let mirror = format!("--mirror {HOST}={}", registry.host());
        self.preclear(&format!("sync --signing-key key.key {mirror} {flags}"))
    }

    /// Runs the program, which must succeed.
    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.preclear(arguments)).exits(0)
    }
}
