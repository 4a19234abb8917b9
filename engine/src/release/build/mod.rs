//! Compiles, pins and checks: from approved manifests to a folder that is ready to apply.

mod workloads;

use std::path::{Path, PathBuf};

use preclear_model::compiled::is_compiled;

use self::workloads::Workloads;
use crate::inputs::{self, Exclude, Input};
use crate::release::approve::Images;
use crate::release::check::{self, Judge};
use crate::release::compile::{self, OldFiles, Plan};
use crate::release::pin;
use crate::{Context, Error, Policies, Result, TrustedApprovals};

const POLICY: &str = "policy";
const WORKLOADS: &str = "workloads";

/// Where and for which cluster [`build`] writes.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// It gets the admission policy in `policy`, and the pinned manifests in `workloads`.
    pub output: PathBuf,
    /// The cluster that the policy is for.
    pub compile: compile::Options,
    /// What happens to the policy's files that are no longer generated.
    pub old_files: OldFiles,
}

/// The result of [`build`].
pub struct Report {
    /// The verdicts on the pinned manifests. If any is a denial, nothing was written.
    pub verdicts: check::Report,
    /// The changes to the folder of the admission policy.
    pub policy: Plan,
    /// The folder of the pinned manifests.
    pub workloads: PathBuf,
}

/// Reads the manifests for a build, without its earlier output.
pub fn read_inputs(paths: &[PathBuf], exclude: Exclude, output: &Path) -> Result<Vec<Input>> {
    let exclude = exclude
        .and_folder(output)
        .and_folder(&output.join(POLICY))
        .and_folder(&output.join(WORKLOADS));
    let mut inputs = inputs::read(paths, &exclude)?;
    // Copied among the workloads, an older compiled policy would be applied over the new one.
    inputs.retain(|input| !is_compiled(&input.relative, input.source.text()));
    Error::all(inputs.iter().filter_map(Input::unrendered))?;
    Ok(inputs)
}

/// Builds images that have been [approved](crate::release::approve::approve). Nothing reaches the output
/// until every step has passed.
pub fn build(
    policies: &Policies,
    images: &Images,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    // Read from disk, so that the output rests on the sign-off just as that of `compile` does.
    let trusted = TrustedApprovals::require(policies, context)?;
    let compilation = compile::compile(&trusted, &options.compile, context)?;
    let policy = compilation.plan(&options.output.join(POLICY), options.old_files)?;

    let pin_options = pin::Options {
        update: images.update,
        skip: images.skip.clone(),
    };
    let pinned = pin::pin(&trusted, &images.manifests, &pin_options)?;
    if pinned.has_errors() {
        return Err(Error::refused(pinned.findings));
    }
    for warning in &pinned.findings {
        context.progress.remark(warning);
    }
    let folder = options.output.join(WORKLOADS);
    let workloads = Workloads::new(&folder, &pinned.files)?;

    let mut results = images.manifests.clone();
    for (input, file) in results.inputs.iter_mut().zip(&pinned.files) {
        input.source = file.result.clone();
    }
    let verdicts = Judge::new(&trusted, &Default::default(), context.now)?.all(&results)?;
    if !verdicts.has_denials() {
        policy.write()?;
        workloads.write()?;
    }
    Ok(Report {
        verdicts,
        policy,
        workloads: folder,
    })
}
