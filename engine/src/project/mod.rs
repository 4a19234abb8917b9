//! A project: the policies and Targets that a job is given, and the right to write its files.

mod compiled;
pub(crate) mod documents;
pub(crate) mod git;
pub(crate) mod history;
pub(crate) mod output;
mod policy;
mod target;
pub(crate) mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use preclear_model::policy::ImagePath;
use preclear_model::shape::not_one_of;

pub(crate) use self::compiled::compiled_folders;
use self::documents::ProjectFile;
pub use self::policy::LoadedPolicy;
pub(crate) use self::policy::{PolicyId, StandIn, name_clash, without_keys};
pub use self::target::LoadedTarget;
use crate::{Code, Context, Finding, Result, files};

/// Valid policies with distinct names, and the Targets that stand beside them.
pub struct Project {
    /// The files and folders that it was loaded from.
    pub(crate) paths: Vec<PathBuf>,
    files: Vec<ProjectFile>,
    /// In order of name.
    policies: Vec<Arc<LoadedPolicy>>,
    /// An error in a Target stops only the jobs that need Targets.
    targets: Result<Vec<LoadedTarget>>,
}

impl Project {
    /// Everything in these files and folders, or every error in their policies.
    pub fn load(paths: &[PathBuf]) -> Result<Self> {
        let project = Self::of(documents::read(paths)?, &|_| None)?;
        Ok(Self {
            paths: paths.into(),
            ..project
        })
    }

    pub(crate) fn of(files: Vec<ProjectFile>, stand_in: StandIn<'_>) -> Result<Self> {
        let policies = policy::read_all(&files, stand_in)?;
        let targets = target::read_all(&files, &policies);
        Ok(Self {
            paths: Vec::new(),
            files,
            policies,
            targets,
        })
    }

    /// Each policy, in order of name.
    pub fn policies(&self) -> impl ExactSizeIterator<Item = &LoadedPolicy> + Clone {
        self.policies.iter().map(Arc::as_ref)
    }

    pub fn named(&self, name: &str) -> Option<&LoadedPolicy> {
        self.policies().find(|policy| policy.name == name)
    }

    pub(crate) fn policy(&self, id: PolicyId) -> &LoadedPolicy {
        &self.policies[id.0]
    }

    /// Each Target, in order of name. There may be none.
    pub fn targets(&self) -> Result<&[LoadedTarget]> {
        self.targets.as_deref().map_err(Clone::clone)
    }

    pub fn target(&self, name: &str) -> Result<&LoadedTarget> {
        let targets = self.targets()?;
        targets
            .iter()
            .find(|target| target.name == name)
            .ok_or_else(|| {
                let known: Vec<_> = targets.iter().map(|target| target.name.as_str()).collect();
                not_one_of("Target", name, &known)
                    .with_code(Code::InvalidUsage)
                    .into()
            })
    }

    /// The Target that is compiled into this folder, if there is one.
    pub fn target_at(&self, output: &Path) -> Result<Option<&LoadedTarget>> {
        let output = files::identity(output);
        let mut targets = self.targets()?.iter();
        Ok(targets.find(|target| files::identity(&target.output_folder()) == output))
    }

    /// What is valid in the policies, and unlikely to be meant.
    pub fn warnings(&self) -> impl Iterator<Item = Finding> {
        let findings = self.policies().flat_map(|policy| policy.warnings());
        findings.map(|finding| finding.with_code(Code::PolicyWarning))
    }

    /// The places for images that any policy declares.
    pub(crate) fn image_paths(&self) -> impl Iterator<Item = &ImagePath> + Clone {
        self.policies().flat_map(|policy| &policy.image_paths)
    }

    /// Keeps other runs from writing, and fails if the project has been edited since it was loaded:
    /// what was compiled from the old text would undo a `revoke` that has run meanwhile.
    pub(crate) fn lock(&self, context: &Context<'_>) -> Result<write::Lock, Finding> {
        let lock = write::Lock::take(self.files.iter().map(|file| file.path.as_path()), context);
        for file in self.files.iter().filter(|file| file.path.is_file()) {
            write::expect_unchanged(&file.path, Some(&file.encoding.encode(file.source.text())))?;
        }
        Ok(lock)
    }

    /// Every folder of the checkout that holds one of the policies compiled, whether or not the job
    /// was given its Target.
    pub(crate) fn compiled_folders(&self) -> Vec<PathBuf> {
        let names: Vec<_> = self.policies().map(|policy| policy.name.as_str()).collect();
        compiled_folders(&self.files, &names)
    }
}
