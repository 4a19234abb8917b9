//! A scratch folder in which to run the binary.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use preclear_model::approval::Entry;
use preclear_model::{Source, yaml};
use preclear_testkit::keys::Key;
use preclear_testkit::process::Run;
use preclear_testkit::records;
use serde_json::Value;
use tempfile::TempDir;
use walkdir::WalkDir;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_preclear");
pub(crate) const MUTATE: &str = "--mutate --kubernetes 1.34";

pub(crate) struct Project {
    folder: TempDir,
    cache: TempDir,
}

impl Project {
    pub(crate) fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            cache: TempDir::new().unwrap(),
        }
    }

    pub(crate) fn root(&self) -> &Path {
        self.folder.path()
    }

    /// Where its runs keep charts, renderings and trust roots.
    pub(crate) fn cache(&self) -> PathBuf {
        self.cache.path().join("preclear")
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    /// The same for a script, which can then be run.
    pub(crate) fn write_program(&self, name: &str, script: impl AsRef<[u8]>) -> &Self {
        self.write(name, script);
        std::fs::set_permissions(self.path(name), PermissionsExt::from_mode(0o755)).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// The text of each file below a folder, by its path from there. Git's own are left out.
    pub(crate) fn tree(&self, folder: &str) -> BTreeMap<String, String> {
        let top = self.path(folder);
        let mut files = BTreeMap::new();
        if !top.exists() {
            return files;
        }
        let walk = WalkDir::new(&top)
            .into_iter()
            .filter_entry(|entry| entry.file_name() != ".git");
        for path in walk
            .map(|entry| entry.unwrap().into_path())
            .filter(|path| path.is_file())
        {
            let name = path.strip_prefix(&top).unwrap().to_str().unwrap();
            files.insert(name.into(), std::fs::read_to_string(&path).unwrap());
        }
        files
    }

    /// Makes a folder hold these files and no others.
    pub(crate) fn restore(&self, folder: &str, tree: &BTreeMap<String, String>) {
        self.remove_folder(folder);
        for (name, text) in tree {
            self.write(&format!("{folder}/{name}"), text);
        }
    }

    pub(crate) fn remove_folder(&self, folder: &str) {
        if self.path(folder).exists() {
            std::fs::remove_dir_all(self.path(folder)).unwrap();
        }
    }

    /// Every record and sign-off.
    pub(crate) fn approvals(&self) -> BTreeMap<String, String> {
        self.tree("approvals")
    }

    /// The path of each record.
    pub(crate) fn records(&self) -> Vec<String> {
        self.approval_files(".yaml")
    }

    pub(crate) fn sign_offs(&self) -> Vec<String> {
        self.approval_files(".sigstore.json")
    }

    fn approval_files(&self, ending: &str) -> Vec<String> {
        let names = self
            .approvals()
            .into_keys()
            .filter(|name| name.ends_with(ending));
        names.map(|name| format!("approvals/{name}")).collect()
    }

    /// What the records say, in order of policy and image.
    pub(crate) fn entries(&self) -> Vec<Entry> {
        let mut entries: Vec<_> = self
            .records()
            .iter()
            .map(|name| records::entry_in(&self.read(name)))
            .collect();
        entries.sort_by_key(|entry| (entry.policy.clone(), entry.image(), entry.verified));
        entries
    }

    /// Edits every record in place, which breaks its sign-off.
    pub(crate) fn edit_records(&self, edit: impl Fn(&str) -> String) {
        for name in self.records() {
            self.write(&name, edit(&self.read(&name)));
        }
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
            .env("HOME", self.root())
            .env("XDG_CACHE_HOME", self.cache.path());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
        // No test may reach the TUF repository of a real Sigstore instance.
        command.env("PRECLEAR_NO_TUF", "true");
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
