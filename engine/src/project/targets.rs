//! Finds and reads the Targets that stand beside a project's policies.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use preclear_model::shape::not_one_of;
use preclear_model::target::Target;
use preclear_model::yaml;

use crate::project::policies::{self, TARGET_KIND};
use crate::release::compile;
use crate::{Code, Coded, Error, Finding, LoadedPolicy, Policies, Result, files};

/// A Target with its policies found and its settings checked. It dereferences to the [`Target`].
pub struct LoadedTarget<'a> {
    pub(crate) target: Target,
    /// The file that it is written in, which its paths are relative to.
    pub(crate) path: PathBuf,
    pub(crate) policies: Vec<&'a LoadedPolicy>,
    pub(crate) options: compile::Options,
}

impl LoadedTarget<'_> {
    /// The folder of its compiled policy.
    pub fn output_folder(&self) -> PathBuf {
        self.path.with_file_name(&self.target.output.text)
    }

    pub(crate) fn folder(&self) -> &Path {
        self.path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new("."))
    }
}

impl Deref for LoadedTarget<'_> {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}

/// Valid Targets with distinct names and outputs, in order of name. There may be none.
pub struct Targets<'a>(Vec<LoadedTarget<'a>>);

impl<'a> Targets<'a> {
    /// Every Target in the files and folders that `policies` were loaded from.
    pub fn load(paths: &[PathBuf], policies: &'a Policies) -> Result<Self> {
        let mut targets = Vec::new();
        let mut errors = Vec::new();
        for path in paths {
            for file in policies::yaml_files(path)? {
                let source = files::read_source(&file)?;
                let documents = yaml::documents(&source).flatten();
                for document in documents.filter(|document| policies::kind(document) == TARGET_KIND)
                {
                    let read = Target::read(&source, &document)
                        .map_err(|findings| Error::invalid(Code::InvalidTarget, findings));
                    match read.and_then(|target| resolve(target, &file, policies)) {
                        Ok(target) => targets.push(target),
                        Err(error) => errors.push(error),
                    }
                }
            }
        }
        targets.sort_by(|a, b| a.name.cmp(&b.name));
        Error::all(
            errors
                .into_iter()
                .chain(clashes(&targets).into_iter().map(Error::from)),
        )?;
        Ok(Self(targets))
    }

    /// Each Target, in order of name.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &LoadedTarget<'a>> + Clone {
        self.0.iter()
    }

    /// Fails unless each of these is a Target's name.
    pub(crate) fn check_names(&self, names: &[String]) -> Result<()> {
        let known: Vec<_> = self.iter().map(|target| target.name.as_str()).collect();
        let unknown = names.iter().filter(|name| !known.contains(&name.as_str()));
        Error::all(
            unknown.map(|name| not_one_of("Target", name, &known).with_code(Code::InvalidUsage)),
        )
    }
}

fn resolve<'a>(target: Target, path: &Path, all: &'a Policies) -> Result<LoadedTarget<'a>> {
    let mut policies: Vec<_> = all.iter().collect();
    if let Some(named) = &target.policies {
        let known: Vec<_> = all.iter().map(|policy| policy.name.as_str()).collect();
        let unknown = named.iter().filter(|name| all.named(&name.text).is_none());
        Error::all(unknown.map(|name| {
            not_one_of("policy", &name.text, &known)
                .with_code(Code::InvalidTarget)
                .at(name.location.clone())
        }))?;
        policies.retain(|policy| named.iter().any(|name| name.text == policy.name));
    }
    let mut options = compile::Options {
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
        path: path.into(),
        policies,
        options,
    })
}

fn clashes(targets: &[LoadedTarget<'_>]) -> Vec<Finding> {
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
