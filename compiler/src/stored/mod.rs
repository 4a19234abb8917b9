//! Reads compiled output back, from a folder or from a cluster.

mod changes;
pub(crate) mod notes;
mod set;
mod tables;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use preclear_model::approval::Release;
use preclear_model::compiled::policy_of_file;
use preclear_model::image::Repository;
use preclear_model::{Finding, Source, yaml};
use serde_json::Value;

pub use self::set::Set;
use crate::Options;
use crate::names::{POLICY_LABEL, REVOCATIONS_LABEL};

const RESTORE: &str = "restore the compiled folder from Git, or compile it again";

/// The files that `compile` wrote into one folder.
#[derive(Debug)]
pub struct Folder {
    files: Vec<Arc<Source>>,
    objects: Vec<Value>,
}

impl Folder {
    /// Takes the compiled files of a folder.
    pub fn read(files: impl IntoIterator<Item = Arc<Source>>) -> Result<Self, Finding> {
        let files: Vec<_> = files.into_iter().collect();
        let mut objects = Vec::new();
        for file in &files {
            // Inside an expression, a conflict marker could otherwise pass for the end of the text.
            if let Some(at) = file.text().find("\n<<<<<<< ") {
                let finding = Finding::invalid("this compiled file has a merge conflict");
                return Err(finding.at(file.at(at + 1..at + 8)).help(RESTORE));
            }
            for document in yaml::documents(file) {
                objects.push(document.map_err(|finding| finding.help(RESTORE))?.to_json());
            }
        }
        objects.retain(|object| policy_of(object).is_some());
        Ok(Self { files, objects })
    }

    /// Every admission policy and binding, in the order of the files.
    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    /// The names of the ImagePolicies that it was compiled from.
    pub fn policies(&self) -> BTreeSet<&str> {
        self.objects.iter().filter_map(policy_of).collect()
    }

    pub fn set<'a>(&'a self, policy: &'a str) -> Set<'a> {
        Set::among(&self.objects, policy)
    }

    /// The options that it was compiled with, but for the images in use.
    pub fn options(&self) -> Options {
        set::options(self.objects.iter())
    }

    /// What its comments say of a policy's approvals. That is enough to find an image's other
    /// names, and must never be taken as an approval.
    pub fn releases(&self, policy: &str) -> BTreeMap<Repository, Vec<Release>> {
        let is_ours = |file: &&Arc<Source>| {
            let name = std::path::Path::new(file.name())
                .file_name()
                .and_then(|name| name.to_str());
            name.and_then(policy_of_file) == Some(policy)
        };
        let texts: Vec<_> = self
            .files
            .iter()
            .filter(is_ours)
            .map(|file| file.text())
            .collect();
        notes::read(&texts)
    }
}

/// The name of the ImagePolicy that an admission policy or a binding was compiled from.
pub fn policy_of(object: &Value) -> Option<&str> {
    let labels = &object["metadata"]["labels"];
    labels[REVOCATIONS_LABEL]
        .as_str()
        .or(labels[POLICY_LABEL].as_str())
}

/// Whether this is the admission policy that holds a policy's revocations, or its binding.
pub fn holds_revocations(object: &Value) -> bool {
    set::part_of(object) == Some(crate::names::Part::Revoked)
}
