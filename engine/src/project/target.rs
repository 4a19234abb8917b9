//! Reads the Targets that stand beside a project's policies.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::Arc;

use preclear_model::shape::not_one_of;
use preclear_model::target::Target;

use super::documents::{ProjectFile, Role};
use super::output::Options;
use super::policy::LoadedPolicy;
use crate::{Code, Coded, Error, Finding, Result, files};

/// A Target with its policies found and its settings checked. It dereferences to the [`Target`].
pub struct LoadedTarget {
    pub(crate) target: Target,
    /// The folder of its file, which its paths are relative to.
    pub(crate) folder: PathBuf,
    pub(crate) options: Options,
    policies: Vec<Arc<LoadedPolicy>>,
}

impl LoadedTarget {
    /// The folder of its compiled policy.
    pub fn output_folder(&self) -> PathBuf {
        let folder = self.folder.join(&self.output.text);
        folder.strip_prefix(".").unwrap_or(&folder).into()
    }

    pub(crate) fn policies(&self) -> Vec<&LoadedPolicy> {
        self.policies.iter().map(Arc::as_ref).collect()
    }
}

impl Deref for LoadedTarget {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}

/// Valid Targets with distinct names and outputs, in order of name.
pub(super) fn read_all(
    files: &[ProjectFile],
    policies: &[Arc<LoadedPolicy>],
) -> Result<Vec<LoadedTarget>> {
    let mut results = Vec::new();
    for file in files {
        for document in file.each(Role::Target) {
            results.push(match Target::read(&file.source, document) {
                Ok(target) => resolve(target, file, policies),
                Err(findings) => Err(Error::invalid(Code::InvalidTarget, findings)),
            });
        }
    }
    let mut targets = Error::collect(results)?;
    targets.sort_by(|a, b| a.name.cmp(&b.name));
    Error::all(clashes(&targets))?;
    Ok(targets)
}

fn resolve(target: Target, file: &ProjectFile, all: &[Arc<LoadedPolicy>]) -> Result<LoadedTarget> {
    let mut policies = all.to_vec();
    if let Some(named) = &target.policies {
        let known: Vec<_> = all.iter().map(|policy| policy.name.as_str()).collect();
        let unknown = named
            .iter()
            .filter(|name| !known.contains(&name.text.as_str()));
        Error::all(unknown.map(|name| {
            not_one_of("policy", &name.text, &known)
                .with_code(Code::InvalidTarget)
                .at(name.location.clone())
        }))?;
        policies.retain(|policy| named.iter().any(|name| name.text == policy.name));
    }

    let mut options = Options {
        mutate: target.mutate,
        server_side: target.server_side,
        ..Default::default()
    };
    if let Some(version) = &target.kubernetes {
        let parsed = version.text.parse().coded(Code::InvalidTarget);
        options.kubernetes = parsed.map_err(|error| error.at(version.location.clone()))?;
    }
    if options.validate().is_err() {
        let oldest = crate::Version::OLDEST_MUTATING;
        let error = Finding::error(
            Code::InvalidTarget,
            format!("`mutate` needs Kubernetes {oldest} or later"),
        );
        let help = format!(
            "write `kubernetes: \"{oldest}\"` if the cluster is that new, or remove `mutate`"
        );
        return Err(error.at(target.location.clone()).help(help).into());
    }
    Ok(LoadedTarget {
        target,
        folder: files::folder_of(&file.path),
        policies,
        options,
    })
}

fn clashes(targets: &[LoadedTarget]) -> Vec<Finding> {
    let outputs: Vec<_> = targets
        .iter()
        .map(|target| files::identity(&target.output_folder()))
        .collect();
    let mut errors = Vec::new();
    for (position, (target, output)) in targets.iter().zip(&outputs).enumerate() {
        for (earlier, earlier_output) in targets.iter().zip(&outputs).take(position) {
            if earlier.name == target.name {
                let message = format!(
                    "a Target named {:?} is already at {}",
                    target.name, earlier.location
                );
                errors.push(
                    Finding::error(Code::InvalidTarget, message)
                        .at(target.location.clone())
                        .help("rename one"),
                );
            } else if earlier_output == output {
                let message = format!("Target {:?} has the same output", earlier.name);
                let error =
                    Finding::error(Code::InvalidTarget, message).at(target.output.location.clone());
                errors.push(error.help("give each a folder of its own"));
            }
        }
    }
    errors
}
