//! Reads the files that a job is given, and tells their documents apart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::Source;
use preclear_model::text::{self, Encoding};
use preclear_model::yaml::{self, Node};

use crate::{Code, Coded, Error, Finding, Result, files};

/// The file that holds a project's policy unless another is named.
pub const DEFAULT_POLICY_FILE: &str = "preclear.yaml";
pub(crate) const POLICY_KIND: &str = "ImagePolicy";
pub(crate) const TEST_KIND: &str = "ImagePolicyTest";
/// The settings of the KRM function.
const PIN_KIND: &str = "Pin";

pub(crate) struct ProjectFile {
    pub path: PathBuf,
    pub source: Arc<Source>,
    pub encoding: Encoding,
    pub documents: Vec<(Role, Node)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Policy,
    Target,
    Other,
}

impl ProjectFile {
    fn read(path: &Path, in_folder: bool) -> Result<Self, Finding> {
        let (source, encoding) =
            text::decode(path.display().to_string(), files::read(path)?).coded(Code::FileError)?;
        let mut documents = Vec::new();
        for document in yaml::documents(&source) {
            let document = document.coded(Code::InvalidPolicy)?;
            documents.push((Role::of(&document, in_folder), document));
        }
        Ok(Self {
            path: path.into(),
            source,
            encoding,
            documents,
        })
    }

    pub(crate) fn each(&self, wanted: Role) -> impl Iterator<Item = &Node> {
        self.documents
            .iter()
            .filter(move |(role, _)| *role == wanted)
            .map(|(_, document)| document)
    }
}

impl Role {
    /// A folder may hold other things too. There, either sign of a policy is enough, so that one
    /// typing error cannot make it vanish.
    fn of(document: &Node, in_folder: bool) -> Self {
        let version = document
            .get("apiVersion")
            .and_then(Node::as_str)
            .unwrap_or_default();
        match kind(document) {
            preclear_model::target::KIND => Self::Target,
            TEST_KIND | PIN_KIND => Self::Other,
            POLICY_KIND => Self::Policy,
            _ if !in_folder || version.starts_with("preclear.dev/") => Self::Policy,
            _ => Self::Other,
        }
    }
}

/// Each file once. A path must hold a policy, or else a Target for the policies of another path.
pub(crate) fn read(paths: &[PathBuf]) -> Result<Vec<ProjectFile>> {
    let each = paths
        .iter()
        .map(|path| read_path(path))
        .collect::<Result<Vec<_>>>()?;
    let holds =
        |files: &[ProjectFile], role| files.iter().any(|file| file.each(role).next().is_some());
    let has_policy = each.iter().any(|files| holds(files, Role::Policy));
    let barren = paths.iter().zip(&each).filter(|(_, files)| {
        !(holds(files, Role::Policy) || (has_policy && holds(files, Role::Target)))
    });
    Error::all(barren.map(|(path, _)| {
        Finding::error(
            Code::InvalidPolicy,
            format!("{} holds no ImagePolicy", path.display()),
        )
    }))?;

    let mut seen = HashSet::new();
    Ok(each
        .into_iter()
        .flatten()
        .filter(|file| seen.insert(files::identity(&file.path)))
        .collect())
}

/// The files at one path, which need not hold a policy.
pub(crate) fn read_path(path: &Path) -> Result<Vec<ProjectFile>> {
    let files = yaml_files(path)?;
    Error::collect(
        files
            .iter()
            .map(|file| ProjectFile::read(file, path.is_dir())),
    )
}

/// The file itself, or the YAML and JSON files directly in a folder.
pub(crate) fn yaml_files(path: &Path) -> Result<Vec<PathBuf>, Finding> {
    if !path.exists() {
        let message = format!("there is no policy at {}", path.display());
        return Err(Finding::error(Code::InvalidPolicy, message)
            .help("name a policy file or a folder of them, or start one with `preclear init`"));
    }
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    Ok(files::list(path)?
        .into_iter()
        .filter(|file| files::is_yaml(file))
        .collect())
}

pub(crate) fn kind(document: &Node) -> &str {
    document
        .get("kind")
        .and_then(Node::as_str)
        .unwrap_or_default()
}
