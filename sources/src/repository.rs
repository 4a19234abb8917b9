//! The user's checkout: where it ends, and its files as they would be after some edits.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use preclear_model::yaml::{self, Node};
use preclear_model::{Source, text};
use serde_json::Value;

use crate::files::{self, identity};
use crate::inputs::Input;
use crate::tree::normal;
use crate::{Code, Coded, Finding, git};

/// The new text of some files, by their resolved paths.
pub(super) type Edits = BTreeMap<PathBuf, Input>;

/// `None` for a file that is not YAML.
pub(super) type Documents = Option<Arc<[Node]>>;

pub(super) struct Repository {
    pub root: PathBuf,
    current_folder: PathBuf,
    /// Whether it is an unpacked OCI artifact, and not the checkout.
    pub is_artifact: bool,
    /// Folders that Preclear writes, which hold no workload and may not exist yet.
    pub ours: Vec<PathBuf>,
    /// Those among them that are for a compiled policy.
    pub outputs: Vec<PathBuf>,
    listing: OnceLock<Vec<String>>,
    empty_submodules: OnceLock<Vec<PathBuf>>,
    /// Each file is decoded once, so that every edit of it starts from the same text.
    files: Mutex<HashMap<PathBuf, Input>>,
    oddities: Mutex<HashMap<PathBuf, Oddity>>,
    /// By the address of the text, which is kept so that no other can take its place.
    documents: Mutex<HashMap<usize, (Arc<Source>, Documents)>>,
    remotes: OnceLock<Vec<String>>,
}

/// How a file on the disk differs from the text that it is read as.
#[derive(Clone, Copy, PartialEq)]
enum Oddity {
    Absent,
    /// kustomize takes a CR alone for a line end, which kubectl and our reader do not.
    EndsLinesWithCr,
}

impl Repository {
    /// The Git checkout that holds a folder. Without one, the current folder stands in for it.
    pub(super) fn around(folder: &Path, ours: &[PathBuf]) -> Self {
        let folder = identity(folder);
        let current_folder = identity(Path::new("."));
        let checkout = files::checkout_of(&folder);
        let stand_in = folder.ancestors().find(|top| *top == current_folder);
        Self {
            root: checkout.or(stand_in).unwrap_or(&folder).into(),
            current_folder,
            is_artifact: false,
            ours: ours.iter().map(|folder| identity(folder)).collect(),
            outputs: Vec::new(),
            listing: OnceLock::new(),
            empty_submodules: OnceLock::new(),
            files: Mutex::default(),
            oddities: Mutex::default(),
            documents: Mutex::default(),
            remotes: OnceLock::new(),
        }
    }

    /// Git is never run in an artifact, whose files could pass for its configuration.
    pub(super) fn of_artifact(folder: &Path) -> Self {
        let root = identity(folder);
        Self {
            listing: git::walk(&root, &root).into(),
            empty_submodules: Vec::new().into(),
            remotes: Vec::new().into(),
            current_folder: root.clone(),
            root,
            is_artifact: true,
            ..Self::around(folder, &[])
        }
    }

    /// A path with its links resolved. A pull request chooses these paths, so one that leaves the
    /// checkout is refused: it could name a key, or a file that a pin would then be written to.
    pub(super) fn resolve(&self, path: &Path) -> Result<PathBuf, Finding> {
        let resolved = files::resolve(path);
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
        let (mut source, encoding) = decoded.coded(Code::InvalidInput)?;
        if is_kustomization(path) && source.text().contains('\r') && !source.text().contains('\n') {
            lock(&self.oddities).insert(path.into(), Oddity::EndsLinesWithCr);
            source = Source::new(source.name(), source.text().replace('\r', "\n"));
        }
        let file = Input {
            source,
            encoding,
            path: Some(shown.into()),
            relative: shown.into(),
        };
        Ok(lock(&self.files).entry(path.into()).or_insert(file).clone())
    }

    /// Resolves the path of a file that is not there, and that a pin may create. It reads as empty.
    pub(super) fn vacancy(&self, path: &Path) -> Result<PathBuf, Finding> {
        let path = normal(path);
        let there = path.ancestors().find(|it| it.symlink_metadata().is_ok());
        let there = there.unwrap_or(&self.root);
        let resolved = self
            .resolve(there)?
            .join(path.strip_prefix(there).unwrap_or(&path));
        let shown = self.shown(&resolved);
        let file = Input {
            path: Some(shown.into()),
            ..Input::from_text(&shown.display().to_string(), "")
        };
        if !resolved.exists() {
            lock(&self.oddities).insert(resolved.clone(), Oddity::Absent);
            lock(&self.files).entry(resolved.clone()).or_insert(file);
        }
        Ok(resolved)
    }

    /// What a file held when it was read, unless it was not there.
    pub(super) fn original_bytes(&self, path: &Path) -> Result<Option<Vec<u8>>, Finding> {
        if lock(&self.oddities).get(path) == Some(&Oddity::Absent) {
            return Ok(None);
        }
        Ok(Some(
            self.as_saved(path, self.read(path, &Edits::new())?).bytes(),
        ))
    }

    /// A text with the line ends that its file has.
    pub(super) fn as_saved(&self, path: &Path, file: Input) -> Input {
        if lock(&self.oddities).get(path) != Some(&Oddity::EndsLinesWithCr) {
            return file;
        }
        let text = file.source.text().replace('\n', "\r");
        rewritten(&file, Source::new(file.source.name(), text))
    }

    /// The path from the top to each file that Git has or would add, in order of name.
    pub(super) fn listing(&self) -> &[String] {
        self.listing.get_or_init(|| git::files(&self.root))
    }

    /// Whether a file is there, and is not one that Git ignores.
    pub(super) fn has_file(&self, path: &Path) -> bool {
        let inside = self.inside(&normal(path));
        path.is_file() && self.listing().iter().any(|name| Path::new(name) == inside)
    }

    /// A finding if a path lies in, or holds, a submodule that is not checked out.
    pub(super) fn lacks_submodule(&self, path: &Path) -> Option<Finding> {
        let empty = self
            .empty_submodules
            .get_or_init(|| git::empty_submodules(&self.root));
        let submodule = empty
            .iter()
            .find(|it| it.starts_with(path) || path.starts_with(it))?;
        let message = format!(
            "the submodule {} is not checked out",
            self.shown(submodule).display()
        );
        Some(Finding::warning(Code::NotRendered, message).help("run `git submodule update --init`"))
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

    /// Fails unless a Git address and revision may be what is checked out here.
    pub(super) fn require_checkout(
        &self,
        address: &str,
        fixed_at: Option<&str>,
    ) -> Result<(), Finding> {
        // An address may hold a token.
        let shown = address.rsplit('@').next().unwrap_or_default();
        let why = if !self.has_address(address) {
            format!("it deploys from another repository, {shown}")
        } else if let Some(revision) = fixed_at {
            format!("it deploys the revision {revision:?}, and not this checkout")
        } else {
            return Ok(());
        };
        Err(not_rendered(why))
    }

    /// Whether a Git address may be this repository's. Any may be, if the checkout has no remote.
    fn has_address(&self, address: &str) -> bool {
        let remotes = self.remotes.get_or_init(|| git::remotes(&self.root));
        remotes.is_empty() || remotes.contains(&git::owner_and_name(address))
    }
}

pub(super) const KUSTOMIZATION_NAMES: [&str; 3] =
    ["kustomization.yaml", "kustomization.yml", "Kustomization"];

fn is_kustomization(path: &Path) -> bool {
    KUSTOMIZATION_NAMES.iter().any(|name| path.ends_with(name))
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

/// The finding for something whose objects cannot be known here.
pub(super) fn not_rendered(why: impl Into<String>) -> Finding {
    let help =
        "name what it deploys in the Target's `sources`, or list its images in an `images` source";
    Finding::warning(Code::NotRendered, why).help(help)
}
