//! The user's checkout: where it ends, and its files as they would be after some edits.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use preclear_model::yaml::{self, Node};
use preclear_model::{Source, text};
use serde_json::Value;

use crate::files::{self, identity};
use crate::inputs::Input;
use crate::{Code, Coded, Finding, tool};

/// The new text of some files, by their resolved paths.
pub(super) type Edits = BTreeMap<PathBuf, Input>;

/// `None` for a file that is not YAML.
pub(super) type Documents = Option<Arc<[Node]>>;

pub(super) struct Repository {
    pub root: PathBuf,
    current_folder: PathBuf,
    /// Folders that Preclear writes, which hold no workload and may not exist yet.
    pub ours: Vec<PathBuf>,
    /// Each file is decoded once, so that every edit of it starts from the same text.
    files: Mutex<HashMap<PathBuf, Input>>,
    /// By the address of the text, which is kept so that no other can take its place.
    documents: Mutex<HashMap<usize, (Arc<Source>, Documents)>>,
    remotes: OnceLock<Vec<String>>,
}

impl Repository {
    /// The Git checkout that holds a folder. Without one, the current folder stands in for it.
    pub(super) fn around(folder: &Path, ours: &[PathBuf]) -> Self {
        let folder = identity(folder);
        let current_folder = identity(Path::new("."));
        let checkout = folder.ancestors().find(|top| top.join(".git").exists());
        let stand_in = folder.ancestors().find(|top| *top == current_folder);
        Self {
            root: checkout.or(stand_in).unwrap_or(&folder).into(),
            current_folder,
            ours: ours.iter().map(|folder| identity(folder)).collect(),
            files: Mutex::default(),
            documents: Mutex::default(),
            remotes: OnceLock::new(),
        }
    }

    /// A path with its links resolved. A pull request chooses these paths, so one that leaves the
    /// checkout is refused: it could name a key, or a file that a pin would then be written to.
    pub(super) fn resolve(&self, path: &Path) -> Result<PathBuf, Finding> {
        let resolved = path.canonicalize();
        let resolved =
            resolved.map_err(|cause| files::io_error("read", self.shown(path), &cause))?;
        match resolved.strip_prefix(&self.root) {
            Ok(inside) if !inside.iter().any(|name| name == ".git") => Ok(resolved),
            _ => {
                let message = format!("{} is outside the repository", self.shown(path).display());
                let help = format!("sources must be in {}", self.root.display());
                Err(Finding::error(Code::InvalidInput, message).help(help))
            }
        }
    }

    pub(super) fn is_ours(&self, path: &Path) -> bool {
        let resolved = identity(path);
        self.ours.iter().any(|folder| resolved.starts_with(folder))
    }

    /// A path from the top of the repository.
    pub(super) fn inside(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.root).unwrap_or(path).into()
    }

    /// A path as messages give it.
    pub(super) fn shown<'a>(&self, path: &'a Path) -> &'a Path {
        match path.strip_prefix(&self.current_folder) {
            Ok(relative) if relative.as_os_str().is_empty() => Path::new("."),
            Ok(relative) => relative,
            Err(_) => path,
        }
    }

    /// The text of a resolved path, after the edits.
    pub(super) fn read(&self, path: &Path, edits: &Edits) -> Result<Input, Finding> {
        if let Some(file) = edits.get(path).or(lock(&self.files).get(path)) {
            return Ok(file.clone());
        }
        let shown = self.shown(path);
        let decoded = text::decode(shown.display().to_string(), files::read(path)?);
        let (source, encoding) = decoded.coded(Code::InvalidInput)?;
        let file = Input {
            source,
            encoding,
            path: Some(shown.into()),
            relative: shown.into(),
        };
        Ok(lock(&self.files).entry(path.into()).or_insert(file).clone())
    }

    /// Parses a file once, although each of a thousand Applications may look for itself in it.
    pub(super) fn documents(&self, file: &Input) -> Documents {
        let address = Arc::as_ptr(&file.source).addr();
        if let Some((_, documents)) = lock(&self.documents).get(&address) {
            return documents.clone();
        }
        let documents = yaml::manifests(&file.source).collect::<Result<_, _>>().ok();
        lock(&self.documents).insert(address, (Arc::clone(&file.source), documents.clone()));
        documents
    }

    /// The first document of a file, or null if it has none.
    pub(super) fn read_json(&self, path: &Path, edits: &Edits) -> Result<Value, Finding> {
        let file = self.read(path, edits)?;
        match yaml::manifests(&file.source).next() {
            Some(document) => Ok(document?.to_json()),
            None => Ok(Value::Null),
        }
    }

    /// Whether a Git address may be this repository's. Any may be, if the checkout has no remote.
    pub(super) fn has_address(&self, address: &str) -> bool {
        let remotes = self.remotes.get_or_init(|| {
            let mut git = Command::new("git");
            git.args(["config", "--get-regexp", r"^remote\..*\.url$"]);
            let listed = tool::run(git.current_dir(&self.root), &[]);
            let listing = listed.map(|output| output.stdout).unwrap_or_default();
            let listing = String::from_utf8_lossy(&listing);
            listing.lines().map(owner_and_name).collect()
        });
        remotes.is_empty() || remotes.contains(&owner_and_name(address))
    }
}

/// The end of a Git address, which is the same over SSH and HTTPS.
fn owner_and_name(address: &str) -> String {
    let path = address.trim_end_matches('/').trim_end_matches(".git");
    let parts: Vec<_> = path.rsplit(['/', ':']).take(2).collect();
    parts.join("/").to_lowercase()
}

/// The same file with other text.
pub(super) fn rewritten(file: &Input, source: Arc<Source>) -> Input {
    Input {
        source,
        ..file.clone()
    }
}

/// What these locks guard is whole between any two statements, so a panic cannot spoil it.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
