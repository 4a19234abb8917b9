//! The whole pipeline for manifests that are given: from them to a folder that is ready to apply.

mod workloads;

use std::path::{Path, PathBuf};

use preclear_model::compiled::is_compiled;

use self::workloads::Workloads;
use super::approve::{Images, look_up};
use super::compile::{self, Output};
use super::unseen::is_unseen;
use super::verify::{self, Lookup, Purpose, Recheck, Verification};
use super::{check, pin};
use crate::approvals::Store;
use crate::inputs::{self, Exclude, Input};
use crate::release::state::in_use_at;
use crate::{Context, Error, Project, Result, Signing, TrustedApprovals};

/// The folder of the admission policy, in the output.
pub const POLICY: &str = "policy";
/// The folder of the pinned manifests, in the output.
pub const WORKLOADS: &str = "workloads";

/// How [`build`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    /// Its folder gets [`POLICY`] and [`WORKLOADS`].
    pub output: Output,
    pub lookup: Lookup,
    pub signing: Signing,
}

/// The result of [`build`]. Unless both of its parts pass, nothing was written.
pub struct Report {
    pub approvals: verify::Report,
    /// The verdicts on the pinned manifests. Absent if an image failed.
    pub verdicts: Option<check::Report>,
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
    Ok(inputs)
}

/// Approves, pins, compiles and checks. No file changes until every stage has passed.
pub fn build(
    project: &Project,
    images: &Images,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    project.extent(context)?;
    let mut store = Store::read(project, context)?;
    let run = Verification {
        lookup: &options.lookup,
        purpose: Purpose::Approve,
        context,
    };
    let (mut approvals, resolved) = look_up(images, Recheck::default(), &run, &mut store)?;
    if approvals.failure().is_some() {
        approvals.nothing_was_written();
        return Ok(Report {
            approvals,
            verdicts: None,
        });
    }

    let output = Output {
        folder: options.output.folder.join(POLICY),
        ..options.output.clone()
    };
    let (trusted, for_cluster) = output.settle(project, &TrustedApprovals::of_store(&store))?;
    let policy = compile::compile(&trusted, &for_cluster, in_use_at(&output.folder), context)?
        .plan(&output.folder, output.old_files)?;
    let pinned = pin::pin_resolved(&trusted, &images.manifests, &resolved, context)?;
    if pinned.has_errors() {
        return Err(Error::refused(pinned.findings));
    }
    // The check below says what was not seen, and whether that is an error.
    approvals.warnings.retain(|warning| !is_unseen(warning));
    approvals.warnings.extend(pinned.findings.iter().cloned());
    let workloads = Workloads::new(&options.output.folder.join(WORKLOADS), &pinned.files)?;

    let mut results = images.manifests.clone();
    for (input, file) in results.inputs.iter_mut().zip(&pinned.files) {
        input.source = file.result.clone();
    }
    let verdicts = check::check(&trusted, &results, &check::Options::default(), context)?;
    if verdicts.is_refused() {
        approvals.nothing_was_written();
    } else {
        let signed = store.sign(&options.signing)?;
        let lock = project.lock(context)?;
        policy.check(&lock)?;
        approvals.written = signed.write(&lock)?;
        policy.write(&lock)?;
        workloads.write()?;
    }
    Ok(Report {
        approvals,
        verdicts: Some(verdicts),
    })
}
