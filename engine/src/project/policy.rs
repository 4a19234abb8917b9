//! Reads a project's policies, with the keys that they name.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::policy::Policy;
use preclear_model::yaml::Node;
use preclear_model::{Source, text};
use preclear_verifier::Trust;

use super::documents::{ProjectFile, Role};
use crate::{Code, Error, Finding, Result, files};

/// A policy's position among those of its project.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct PolicyId(pub usize);

/// A policy with its keys made ready. It dereferences to the [`Policy`].
pub struct LoadedPolicy {
    pub(crate) id: PolicyId,
    pub(crate) policy: Policy,
    pub(crate) trust: Trust,
    /// The file that it is written in, which its paths are relative to.
    pub(crate) path: PathBuf,
}

impl LoadedPolicy {
    pub(crate) fn records_folder(&self) -> PathBuf {
        self.path
            .with_file_name(self.approvals.trim_end_matches('/'))
    }
}

impl Deref for LoadedPolicy {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.policy
    }
}

/// Gives the text to use for a file that a policy names and that does not exist.
pub(crate) type StandIn<'a> = &'a dyn Fn(&Path) -> Option<String>;

pub(super) fn read_all(
    files: &[ProjectFile],
    stand_in: StandIn<'_>,
) -> Result<Vec<Arc<LoadedPolicy>>> {
    let mut results = Vec::new();
    for file in files {
        let read_beside = |name: &str| read_key(&file.path.with_file_name(name), stand_in);
        for document in file.each(Role::Policy) {
            results.push(
                match Policy::read(&file.source, document, &read_beside, Trust::of) {
                    Ok((policy, trust)) => Ok((policy, trust, file.path.clone())),
                    Err(findings) => Err(Error::invalid(Code::InvalidPolicy, findings)),
                },
            );
        }
    }
    let mut found = Error::collect(results)?;
    found.sort_by(|(a, ..), (b, ..)| a.name.cmp(&b.name));
    Error::all(
        found
            .array_windows()
            .filter_map(|[(a, ..), (b, ..)]| name_clash(a, b)),
    )?;

    let loaded = found
        .into_iter()
        .enumerate()
        .map(|(position, (policy, trust, path))| {
            Arc::new(LoadedPolicy {
                id: PolicyId(position),
                policy,
                trust,
                path,
            })
        });
    Ok(loaded.collect())
}

/// Nothing that is compiled depends on a key or a trust root, so none is opened.
pub(crate) fn without_keys(source: &Arc<Source>, document: &Node) -> Result<Policy> {
    let read = Policy::read(source, document, &|_| Ok("{}".into()), |_| Ok(()));
    read.map(|(policy, ())| policy)
        .map_err(|errors| Error::invalid(Code::InvalidPolicy, errors))
}

/// A key, a certificate or a trust root, as text.
fn read_key(path: &Path, stand_in: StandIn<'_>) -> Result<String, String> {
    if !path.exists()
        && let Some(text) = stand_in(path)
    {
        return Ok(text);
    }
    let bytes = files::read_bytes(path).map_err(|error| error.to_string())?;
    if let Some(pem) = preclear_verifier::der_to_pem(&bytes) {
        return Ok(pem);
    }
    let (source, _) =
        text::decode(path.display().to_string(), bytes).map_err(|error| error.message)?;
    Ok(source.text().to_owned())
}

pub(crate) fn name_clash(first: &Policy, second: &Policy) -> Option<Finding> {
    if first.name != second.name {
        return None;
    }
    let message = format!(
        "a policy named {:?} is already at {}",
        first.name, first.location
    );
    Some(
        Finding::error(Code::InvalidPolicy, message)
            .at(second.location.clone())
            .help("rename one"),
    )
}
