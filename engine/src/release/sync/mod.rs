//! A release in one step. For each Target: render its sources, approve what is new, pin it in the
//! sources, apply retention, compile the policy, and check the result.
//!
//! Everything is worked out in memory first, so a run that fails changes no file.

mod history;
mod releases;
mod run;
mod uses;

use std::path::PathBuf;

use preclear_model::approval::Entry;
use preclear_model::image::Reference;
use preclear_sources::{Sources, Unit};
use preclear_system::FileLock;

use self::history::HistoryFile;
use self::run::Run;
use self::uses::{Finder, ImageUse, survey};
use crate::approvals::{Store, Tolerate};
use crate::release::approve::{self, Lookup};
use crate::release::check;
use crate::release::compile::OldFiles;
use crate::{
    Code, Context, Error, Failure, Finding, LoadedPolicy, Policies, Result, Signing, Targets,
};

/// How [`sync`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    /// The names of the Targets to bring up to date. Default: all of them.
    pub targets: Vec<String>,
    /// How images are looked up.
    pub lookup: Lookup,
    /// How new approvals are signed off.
    pub signing: Signing,
    /// Write nothing, and fail if there is something to do. It uses no key and no image registry.
    pub check: bool,
    /// What happens to the policy's files that are no longer generated.
    pub old_files: OldFiles,
}

/// The result of [`sync`].
#[derive(Debug)]
pub struct Report {
    /// How the run failed, if it did. No file was changed then.
    pub failure: Option<Failure>,
    /// The images that were looked up.
    pub approvals: approve::Report,
    /// The images that sources have now and did not have before.
    pub releases: Vec<Release>,
    /// Each approval that retention removed, with the name of the file that held it.
    pub removed: Vec<(String, Entry)>,
    /// The verdicts on the pinned sources.
    pub verdicts: check::Report,
    /// The files and folders that changed, or under [`Options::check`] would change.
    pub changed: Vec<PathBuf>,
    remarks: Vec<Finding>,
}

/// An image that is new to a source.
#[derive(Debug)]
pub struct Release {
    /// The Target's name.
    pub target: String,
    /// The source's path.
    pub source: String,
    /// The image, with its digest unless it cannot be pinned.
    pub image: Reference,
    /// The image of that repository that it follows.
    pub previous: Option<Reference>,
}

impl Report {
    /// Everything that failed or needs attention.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.approvals
            .findings()
            .chain(self.remarks.iter().chain(self.verdicts.findings()).cloned())
    }
}

/// Brings the approvals, the pins and the compiled policy up to date with the Targets' sources.
pub fn sync(
    policies: &Policies,
    targets: &Targets<'_>,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    let Some(first) = targets.iter().next() else {
        let help = "add a document of `kind: Target` beside the policy, with its `sources` and `output`. \
                    `preclear init NAME --source PATH` starts a project that has one";
        return Err(
            Finding::error(Code::InvalidTarget, "there is no Target to sync")
                .help(help)
                .into(),
        );
    };
    targets.check_names(&options.targets)?;
    // Two runs in one checkout would each write a source as it was before the other's pins. Where
    // the file system has no locks, the next run mends that.
    let _file_lock = FileLock::to_write(&first.path, || context.progress.wait_for(&first.path));

    let store = Store::read(policies, Tolerate::Nothing, context)?;
    // A policy with no approvals at all may be new. Compiling finds out from its output.
    let started = policies
        .iter()
        .filter(|policy| policy.unstarted_place().is_none());
    Error::all(store.drafts.locks.missing_of(started))?;
    let sources = render(
        policies,
        targets,
        &options.signing,
        &options.lookup,
        context,
    )?;
    let finders = finders(targets, sources.units());
    let histories = histories(targets)?;
    Run {
        sources: &sources,
        finders: &finders,
        histories: &histories,
        options,
        context,
    }
    .carry_out(store)
}

/// What the Targets' sources use now, and used before. It fails unless that is wholly known.
pub(crate) fn images_to_keep(
    policies: &Policies,
    targets: &Targets<'_>,
    signing: &Signing,
    context: &Context<'_>,
) -> Result<Vec<Reference>> {
    if targets.iter().len() == 0 {
        return Ok(Vec::new());
    }
    let sources = render(policies, targets, signing, &Lookup::default(), context)?;
    let finders = finders(targets, sources.units());
    let surveyed = survey(sources.units(), &finders);
    Error::all(
        surveyed
            .iter()
            .filter(|source| !source.is_whole())
            .map(|source| {
                let message = format!(
                    "{} could not be rendered wholly, so nothing was pruned",
                    source.unit.name
                );
                let mut error = source
                    .error
                    .clone()
                    .unwrap_or_else(|| Error::new(Failure::Invalid, source.unit.findings()));
                error
                    .findings
                    .push(Finding::error(Code::NotRendered, message));
                error
            }),
    )?;
    let mut images: Vec<_> = surveyed
        .iter()
        .flat_map(|source| &source.uses)
        .map(ImageUse::identity)
        .collect();
    for file in histories(targets)? {
        images.extend(
            file.history
                .iter()
                .flat_map(|(.., pins)| pins.all())
                .cloned(),
        );
    }
    Ok(images)
}

/// Every Target is rendered, chosen or not: retention needs them all, and so does knowing which
/// files they share.
fn render(
    policies: &Policies,
    targets: &Targets<'_>,
    signing: &Signing,
    lookup: &Lookup,
    context: &Context<'_>,
) -> Result<Sources> {
    let options = preclear_sources::Options {
        leave_out: policies
            .iter()
            .filter_map(LoadedPolicy::records_folder)
            .collect(),
        hidden_variables: signing.variable().into_iter().map(Into::into).collect(),
        plain_http: lookup.access.plain_http.clone(),
        ..Default::default()
    };
    let targets: Vec<_> = targets
        .iter()
        .map(|loaded| (&loaded.target, loaded.folder()))
        .collect();
    Sources::render(&targets, options, context)
}

fn finders<'a, 'run>(targets: &'run Targets<'a>, units: &[Unit]) -> Vec<Finder<'a, 'run>> {
    let of_target = |position| units.iter().filter(move |unit| unit.target == position);
    targets
        .iter()
        .enumerate()
        .map(|(position, target)| Finder::new(target, of_target(position)))
        .collect()
}

fn histories(targets: &Targets<'_>) -> Result<Vec<HistoryFile>, Finding> {
    targets
        .iter()
        .map(|target| HistoryFile::read(&target.output_folder()))
        .collect()
}
