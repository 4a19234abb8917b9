//! Finds and reads the policies that a command was given.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use preclear_model::Finding;
use preclear_model::lock::Approvals;
use preclear_model::policy::Policy;
use preclear_model::yaml::{self, Node};
use preclear_verifier::{NewKey, Trust};

use crate::failure::Result;
use crate::{files, ui};

pub(crate) const DEFAULT: &str = "preclear.yaml";
/// The kind of the documents that `preclear test` runs. They may sit beside a policy.
pub(crate) const TEST_KIND: &str = "ImagePolicyTest";
/// The kind of the KRM function's settings, which may too.
const FUNCTION_KIND: &str = "Pin";

#[derive(clap::Args)]
pub(crate) struct PolicyArgs {
    /// A policy file, or a folder of them. Repeat it for more
    #[arg(short = 'p', long = "policy", value_name = "PATH", default_value = DEFAULT)]
    pub policies: Vec<PathBuf>,
}

/// A policy, its keys made ready, and the file that its paths are relative to.
pub(crate) struct Loaded {
    pub policy: Policy,
    pub trust: Trust,
    pub path: PathBuf,
}

impl Loaded {
    /// Its `locks`: files or folders.
    pub(crate) fn lock_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.policy.locks.iter().map(|lock| self.path.with_file_name(lock))
    }
}

impl Deref for Loaded {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.policy
    }
}

/// Each policy with what it may take from its locks.
pub(crate) fn with_approvals<'a>(
    policies: &'a [Loaded],
    approvals: &'a [Approvals],
) -> Vec<(&'a Policy, &'a Approvals)> {
    policies.iter().map(|it| &it.policy).zip(approvals).collect()
}

impl PolicyArgs {
    pub(crate) fn load(&self) -> Result<Vec<Loaded>> {
        load(&self.policies)
    }
}

/// Every policy under these paths, in order of name, or every error in them.
pub(crate) fn load(paths: &[PathBuf]) -> Result<Vec<Loaded>> {
    load_with(paths, |_| None)
}

/// Cases check no signature, so they can run before a policy's keys exist. In the stead of a
/// missing key stands a new one whose private half is thrown away, and which so trusts nobody.
pub(crate) fn load_for_tests(paths: &[PathBuf]) -> Result<Vec<Loaded>> {
    load_with(paths, |path| {
        path.extension().filter(|extension| *extension == "pub" || *extension == "pem")?;
        let path = path.display();
        ui::status(format_args!(
            "note: {path} is missing. Only `preclear test` can do without it."
        ));
        NewKey::generate(None).ok().map(|key| key.public_pem)
    })
}

/// Gives the text to use for a file that a policy names and that does not exist.
type StandIn = fn(&Path) -> Option<String>;

fn load_with(paths: &[PathBuf], stand_in: StandIn) -> Result<Vec<Loaded>> {
    let (mut policies, mut errors) = (Vec::new(), Vec::new());
    for path in paths {
        let before = (policies.len(), errors.len());
        let in_folder = path.is_dir();
        for file in yaml_files(path)? {
            if let Err(error) = read(&file, in_folder, stand_in, &mut policies, &mut errors) {
                errors.push(error);
            }
        }
        if (policies.len(), errors.len()) == before {
            errors.push(Finding::error(format!("{} holds no ImagePolicy", path.display())));
        }
    }
    policies.sort_by(|a, b| a.name.cmp(&b.name));
    for [first, second] in policies.array_windows().filter(|[a, b]| a.name == b.name) {
        let message = format!("a policy named {:?} is already at {}", first.name, first.location);
        errors.push(Finding::error(message).at(second.location.clone()).help("rename one"));
    }
    if errors.is_empty() { Ok(policies) } else { Err(errors.into()) }
}

/// The file itself, or the YAML and JSON files directly in a folder.
pub(crate) fn yaml_files(path: &Path) -> std::result::Result<Vec<PathBuf>, Finding> {
    if !path.exists() {
        return Err(Finding::error(format!("there is no policy at {}", path.display()))
            .help("name a policy file or a folder of them, or start one with `preclear init`"));
    }
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    Ok(files::list(path)?.into_iter().filter(|file| files::is_yaml(file)).collect())
}

fn read(
    path: &Path,
    in_folder: bool,
    stand_in: StandIn,
    policies: &mut Vec<Loaded>,
    errors: &mut Vec<Finding>,
) -> std::result::Result<(), Finding> {
    let source = files::read_source(path)?;
    let beside = |name: &str| {
        let path = path.with_file_name(name);
        if let Some(text) = (!path.exists()).then(|| stand_in(&path)).flatten() {
            return Ok(text);
        }
        let bytes = files::read_bytes(&path).map_err(|it| it.to_string())?;
        let (source, _) = preclear_model::text::decode(name, bytes).map_err(|it| it.message)?;
        Ok(source.text().to_owned())
    };
    for document in yaml::documents(&source) {
        let document = document?;
        if [TEST_KIND, FUNCTION_KIND].contains(&kind(&document))
            || (in_folder && !meant_as_policy(&document))
        {
            continue;
        }
        match Policy::read(&source, &document, &beside, Trust::of) {
            Ok((policy, trust)) => policies.push(Loaded { policy, trust, path: path.into() }),
            Err(findings) => errors.extend(findings),
        }
    }
    Ok(())
}

pub(crate) fn kind(document: &Node) -> &str {
    document.get("kind").and_then(Node::as_str).unwrap_or_default()
}

/// Either sign is enough, so that one typing error cannot make a policy vanish from a folder.
fn meant_as_policy(document: &Node) -> bool {
    let version = document.get("apiVersion").and_then(Node::as_str).unwrap_or_default();
    version.starts_with("preclear.dev/") || kind(document) == "ImagePolicy"
}
