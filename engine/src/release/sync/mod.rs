//! A release in one step. For each Target: render its sources, approve what is new, pin it in the
//! sources, apply retention, compile the policy, and check the result.
//!
//! Everything is worked out in memory first, so a run that fails changes no file.

mod afresh;
mod base;
mod excuses;
mod fold;
mod outside;
mod remember;
mod retention;
mod stages;
mod takings;
mod unpinned;
mod unrendered;
mod verdicts;
mod write;

use std::path::PathBuf;

use preclear_model::approval::Entry;
use preclear_model::image::Reference;

use self::base::Base;
use self::stages::Stages;
use super::check;
use super::compile::OldFiles;
use super::targets::{Rendering, renderers};
use super::verify::{self, Lookup};
use crate::approvals::{Restored, Store};
use crate::{Code, Context, Failure, Finding, Project, Result, Signing, TrustedApprovals};

/// How [`sync`] goes about its work.
#[derive(Clone, Default)]
pub struct Options {
    /// The names of the Targets to bring up to date. Default: all of them.
    pub targets: Vec<String>,
    pub lookup: Lookup,
    pub signing: Signing,
    /// Write nothing, and fail if there is something to do. It uses no key and no image registry.
    pub check: bool,
    /// The branch that this is a pull request for, as Git names it.
    pub base: Option<String>,
    /// Also read the `registry` and `cluster` sources anew.
    pub live: bool,
    pub old_files: OldFiles,
}

/// The result of [`sync`].
#[derive(Debug)]
pub struct Report {
    /// How the run failed, if it did. No file was changed then.
    pub failure: Option<Failure>,
    /// The images that were looked up.
    pub approvals: verify::Report,
    /// The images that sources have now and did not have before.
    pub releases: Vec<Release>,
    /// Each approval that retention removed, with the name of the file that held it.
    pub removed: Vec<(String, Entry)>,
    /// The verdicts on the pinned sources.
    pub verdicts: check::Report,
    /// The files and folders that changed, or under [`Options::check`] would change.
    pub changed: Vec<PathBuf>,
    remarks: Vec<Finding>,
    /// Why retention has removed nothing.
    held_up: Option<Finding>,
}

/// An image that is new to a source.
#[derive(Debug)]
pub struct Release {
    /// The Target's name.
    pub target: String,
    pub source: String,
    /// The image, with its digest unless it cannot be pinned.
    pub image: Reference,
    /// The image of that repository that it follows.
    pub previous: Option<Reference>,
}

impl Report {
    /// Everything that failed or needs attention.
    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        let others = self
            .remarks
            .iter()
            .chain(&self.held_up)
            .chain(self.verdicts.findings());
        self.approvals
            .findings()
            .chain(fold::once_each(others.cloned()))
    }

    /// Whether the run must stop here. If so, it no longer claims to have done anything.
    fn has_failed(&mut self) -> bool {
        let is_refused = self.remarks.iter().any(Finding::is_error) || self.verdicts.is_refused();
        self.failure = if is_refused {
            Some(Failure::Refused)
        } else {
            self.approvals.failure()
        };
        if self.failure.is_some() {
            self.approvals.nothing_was_written();
            self.releases.clear();
            self.removed.clear();
            self.held_up = None;
        }
        self.failure.is_some()
    }
}

/// Brings the approvals, the pins and the compiled policy up to date with the Targets' sources.
pub fn sync(project: &Project, options: &Options, context: &Context<'_>) -> Result<Report> {
    if project.targets()?.is_empty() {
        let help = "add a document of `kind: Target` beside the policy, with its `sources` and `output`. \
                    `preclear init NAME --source PATH` starts a project that has one";
        return Err(
            Finding::error(Code::InvalidTarget, "there is no Target to sync")
                .help(help)
                .into(),
        );
    }
    for name in &options.targets {
        project.target(name)?;
    }

    let extent = project.extent(context)?;
    let mut base = options
        .base
        .as_deref()
        .map(|name| Base::read(name, project))
        .transpose()?;
    let commits: Vec<_> = options
        .base
        .as_deref()
        .into_iter()
        .chain(["HEAD", "HEAD^"])
        .collect();
    project.expect_revocations_of(&commits, context)?;
    let store = read_store(project, base.as_mut(), context)?;
    let tools = renderers(&options.signing, &options.lookup.access.plain_http);
    let mut rendering = Rendering::of(project, tools, context)?;
    let mut report = Report {
        failure: None,
        approvals: verify::Report::new(project),
        releases: Vec::new(),
        removed: Vec::new(),
        verdicts: check::Report::default(),
        changed: Vec::new(),
        remarks: Vec::new(),
        held_up: None,
    };
    let trusted = TrustedApprovals::of_store(&store);
    loop {
        let stages = Stages {
            rendering: &rendering,
            options,
            base: base.as_ref(),
            extent,
            context,
        };
        let sources = rendering.survey();
        let due = stages.to_render_afresh(&sources, &trusted);
        if due.is_empty() {
            stages.run(&sources, store, trusted, &mut report)?;
            return Ok(report);
        }
        rendering.render_afresh(&due, context)?;
    }
}

/// The approvals, with those that a revert has lost.
fn read_store<'a>(
    project: &'a Project,
    mut base: Option<&mut Base>,
    context: &Context<'_>,
) -> Result<Store<'a>> {
    let mut store = Store::read_damaged(project, context)?;
    let mut restored = match &mut base {
        Some(base) => base.lost_records(&store, context)?,
        None => Restored::new(),
    };
    if let Some(git) = project.git() {
        for records in &store.records {
            // Without the history the record stays unsigned, and the error below says what to do.
            restored.extend(records.lost_sign_offs(&git).unwrap_or_default());
        }
    }
    if !restored.is_empty() {
        store = Store::read_restoring(project, restored, context)?;
    }
    // A change that takes a key out of `approvers` has the records of that key signed again.
    store.expect_trusted(|record| base.as_ref().is_some_and(|base| base.trusts(record)))?;
    for records in store
        .records
        .iter_mut()
        .filter(|records| !records.rejected.is_empty())
    {
        records.tidy(&[])?;
    }
    Ok(store)
}

fn out_of_date(message: String) -> Finding {
    Finding::error(Code::OutOfDate, message).help("run `preclear sync`, and commit the result")
}
