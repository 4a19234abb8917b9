//! Finds and reads the policies that a job is given.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use preclear_model::policy::{ImagePath, Policy};
use preclear_model::text;
use preclear_model::yaml::{self, Node};
use preclear_system::FileLock;
use preclear_verifier::Trust;

use crate::{Code, Coded, Context, Error, Finding, Result, files};

/// The file that holds a project's policy unless another is named.
pub const DEFAULT_POLICY_FILE: &str = "preclear.yaml";

pub(crate) const POLICY_KIND: &str = "ImagePolicy";
pub(crate) const TEST_KIND: &str = "ImagePolicyTest";
pub(crate) const TARGET_KIND: &str = "Target";
/// Our documents that may sit beside a policy. `Pin` holds the KRM function's settings.
const OTHER_KINDS: [&str; 3] = [TEST_KIND, TARGET_KIND, "Pin"];

/// Tells one policy of a [`Policies`] from the others. They sort as the policies' names do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PolicyId(usize);

/// A policy with its keys made ready. It dereferences to the [`Policy`].
pub struct LoadedPolicy {
    pub(crate) id: PolicyId,
    pub(crate) policy: Policy,
    pub(crate) trust: Trust,
    /// The file that it is written in, which its paths are relative to.
    pub(crate) path: PathBuf,
}

impl LoadedPolicy {
    /// A path that the policy names.
    pub(crate) fn beside(&self, relative: &str) -> PathBuf {
        self.path.with_file_name(relative)
    }

    /// Where its first approval will go, if there is neither a lock nor a folder of records yet.
    pub(crate) fn unstarted_place(&self) -> Option<PathBuf> {
        let locks = self.locks.iter().map(|lock| self.beside(lock));
        let places: Vec<_> = self.records_folder().into_iter().chain(locks).collect();
        places
            .first()
            .filter(|_| !places.iter().any(|place| place.exists()))
            .cloned()
    }

    pub(crate) fn records_folder(&self) -> Option<PathBuf> {
        Some(self.beside(self.approvals.as_deref()?.trim_end_matches('/')))
    }
}

impl Deref for LoadedPolicy {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.policy
    }
}

/// Valid policies with distinct names, in order of name.
pub struct Policies(Vec<LoadedPolicy>);

/// Gives the text to use for a file that a policy names and that does not exist.
pub(crate) type StandIn<'a> = &'a dyn Fn(&Path) -> Option<String>;

impl Policies {
    /// Every policy in these files and folders, or every error in them.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        Self::load_with(paths, &|_| None)
    }

    pub(crate) fn load_with(paths: &[PathBuf], stand_in: StandIn<'_>) -> Result<Self> {
        let mut loader = Loader::new(stand_in);
        let mut barren = Vec::new();
        for path in paths {
            let (outcomes, targets) = (loader.outcomes(), loader.targets);
            loader.path(path)?;
            if loader.outcomes() == outcomes {
                barren.push((path, loader.targets > targets));
            }
        }
        if !loader.found.is_empty() {
            barren.retain(|(_, holds_a_target)| !holds_a_target);
        }
        loader.errors.extend(barren.into_iter().map(|(path, _)| {
            Finding::error(
                Code::InvalidPolicy,
                format!("{} holds no ImagePolicy", path.display()),
            )
        }));
        loader.finish()
    }

    /// The policies at a path that need not have any yet.
    pub(crate) fn load_if_any(path: &Path) -> Result<Self> {
        let mut loader = Loader::new(&|_| None);
        // A folder that is missing too is more likely a slip than a project without a policy.
        if path.exists() || !files::folder_of(path).is_dir() {
            loader.path(path)?;
        }
        loader.finish()
    }

    /// Each policy, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &LoadedPolicy> + Clone {
        self.0.iter()
    }

    /// What is valid in them, and unlikely to be meant.
    pub fn warnings(&self) -> impl Iterator<Item = Finding> {
        let findings = self.iter().flat_map(|policy| policy.warnings());
        findings.map(|finding| finding.with_code(Code::PolicyWarning))
    }

    /// The policy that has this name.
    pub fn named(&self, name: &str) -> Option<&LoadedPolicy> {
        self.iter().find(|policy| policy.name == name)
    }

    /// Fails if a policy's file has changed since it was read. What was compiled from the old text
    /// would undo a `revoke` that has run meanwhile.
    pub(crate) fn check_unedited(&self) -> Result<(), Finding> {
        for policy in self.iter().filter(|policy| policy.path.is_file()) {
            if files::read_source(&policy.path)?.text() != policy.location.source().text() {
                let message = format!("{} changed during this run", policy.path.display());
                return Err(Finding::error(Code::ConcurrentRun, message).help("run it again"));
            }
        }
        Ok(())
    }

    /// Makes `revoke` and `except` wait, as far as the file system has locks.
    pub(crate) fn keep_emergencies_out(&self, context: &Context<'_>) -> Vec<FileLock> {
        let folders = self
            .iter()
            .map(|policy| files::identity(&files::folder_of(&policy.path)));
        let locks = BTreeSet::from_iter(folders)
            .into_iter()
            .map(|folder| FileLock::to_write(&folder, || context.progress.wait_for(&folder)));
        locks.flatten().collect()
    }

    /// The places for images that any of them declares.
    pub(crate) fn image_paths(&self) -> impl Iterator<Item = &ImagePath> + Clone {
        self.iter().flat_map(|policy| &policy.image_paths)
    }
}

struct Loader<'a> {
    stand_in: StandIn<'a>,
    found: Vec<(Policy, Trust, PathBuf)>,
    errors: Vec<Finding>,
    /// How many Targets it has passed over.
    targets: usize,
}

impl<'a> Loader<'a> {
    fn new(stand_in: StandIn<'a>) -> Self {
        Self {
            stand_in,
            found: Vec::new(),
            errors: Vec::new(),
            targets: 0,
        }
    }

    fn outcomes(&self) -> usize {
        self.found.len() + self.errors.len()
    }

    fn path(&mut self, path: &Path) -> Result<(), Finding> {
        for file in yaml_files(path)? {
            if let Err(error) = self.file(&file, path.is_dir()) {
                self.errors.push(error);
            }
        }
        Ok(())
    }

    fn file(&mut self, path: &Path, in_folder: bool) -> Result<(), Finding> {
        let source = files::read_source(path)?;
        let stand_in = self.stand_in;
        let read_beside = |name: &str| {
            let path = path.with_file_name(name);
            if !path.exists()
                && let Some(text) = stand_in(&path)
            {
                return Ok(text);
            }
            let bytes = files::read_bytes(&path).map_err(|error| error.to_string())?;
            if let Some(pem) = preclear_verifier::der_to_pem(&bytes) {
                return Ok(pem);
            }
            let (source, _) = text::decode(name, bytes).map_err(|error| error.message)?;
            Ok(source.text().to_owned())
        };
        for document in yaml::documents(&source) {
            let document = document.coded(Code::InvalidPolicy)?;
            self.targets += usize::from(kind(&document) == TARGET_KIND);
            if !is_policy(&document, in_folder) {
                continue;
            }
            match Policy::read(&source, &document, &read_beside, Trust::of) {
                Ok((policy, trust)) => self.found.push((policy, trust, path.into())),
                Err(findings) => {
                    self.errors
                        .extend(Error::invalid(Code::InvalidPolicy, findings).findings);
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Policies> {
        self.found.sort_by(|(a, ..), (b, ..)| a.name.cmp(&b.name));
        let numbered = self.found.into_iter().enumerate();
        let policies: Vec<_> = numbered
            .map(|(index, (policy, trust, path))| LoadedPolicy {
                id: PolicyId(index),
                policy,
                trust,
                path,
            })
            .collect();
        self.errors.extend(
            policies
                .array_windows()
                .filter_map(|[a, b]| name_clash(a, b)),
        );
        Error::all(self.errors)?;
        Ok(Policies(policies))
    }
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

/// Whether a document is to be read as a policy. A folder may hold other things too.
pub(crate) fn is_policy(document: &Node, in_folder: bool) -> bool {
    !OTHER_KINDS.contains(&kind(document)) && (!in_folder || is_meant_as_policy(document))
}

pub(crate) fn name_clash(first: &Policy, second: &Policy) -> Option<Finding> {
    (first.name == second.name).then(|| {
        let message = format!(
            "a policy named {:?} is already at {}",
            first.name, first.location
        );
        Finding::error(Code::InvalidPolicy, message)
            .at(second.location.clone())
            .help("rename one")
    })
}

/// Either sign is enough, so that one typing error cannot make a policy vanish from a folder.
fn is_meant_as_policy(document: &Node) -> bool {
    let version = document
        .get("apiVersion")
        .and_then(Node::as_str)
        .unwrap_or_default();
    version.starts_with("preclear.dev/") || kind(document) == POLICY_KIND
}
