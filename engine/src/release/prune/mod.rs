//! Removes old approvals, and keeps whatever is still in use.

mod used;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use preclear_model::Severity;
use preclear_model::approval::Entry;
use preclear_model::policy::Retention;

pub use self::used::Used;
use super::state::{self, Pins};
use super::targets::{Rendering, Surveyed, renderers};
use crate::approvals::Store;
use crate::approvals::retention::{ImageSet, is_within, outdated};
use crate::project::history::Extent;
use crate::{Code, Context, Error, Failure, Finding, LoadedPolicy, Project, Result, Signing};

/// What [`prune`] keeps, beside what is in use.
#[derive(Clone, Default)]
pub struct Options {
    /// The last so many digests of each repository. Default: each policy's `retention`.
    pub keep: Option<u32>,
    /// Whatever was approved or used in the last so many days. Default: each policy's `retention`.
    pub keep_days: Option<u16>,
    /// Policies that no longer exist, all of whose approvals go.
    pub drop_policies: Vec<String>,
    /// Report what would go, and write nothing.
    pub dry_run: bool,
    /// Deleting a record needs no key. One that is given is kept from kustomize and helm.
    pub signing: Signing,
}

impl Options {
    fn retention(&self, policy: &LoadedPolicy) -> Option<Retention> {
        if self.keep.is_none() && self.keep_days.is_none() {
            return policy.retention.filter(|_| self.drop_policies.is_empty());
        }
        let own = policy.retention.unwrap_or(Retention { keep: 0, days: 0 });
        Some(Retention {
            keep: self.keep.unwrap_or(own.keep),
            days: self.keep_days.map_or(own.days, u32::from),
        })
    }

    fn validate(&self, project: &Project) -> Result<(), Finding> {
        let usage =
            |message: &str, help: &str| Err(Finding::error(Code::InvalidUsage, message).help(help));
        if let Some(name) = self
            .drop_policies
            .iter()
            .find(|name| project.named(name).is_some())
        {
            return usage(
                &format!("policy {name:?} still exists"),
                "to remove its entries all the same, pass --keep 0",
            );
        }
        if self.drop_policies.is_empty()
            && project
                .policies()
                .all(|policy| self.retention(policy).is_none())
        {
            let help =
                "give the policy a `retention`, or pass --keep, --keep-days or --drop-policy";
            return usage("nothing says how many approvals to keep", help);
        }
        Ok(())
    }
}

/// The result of [`prune`].
#[derive(Debug, Default)]
pub struct Report {
    /// Each approval that goes, with the name of the file that held it.
    pub removed: Vec<(String, Entry)>,
    /// The folders of records that changed.
    pub written: Vec<String>,
}

/// Removes the approvals that the options do not keep. What is in `used` stays, and so does what
/// the Targets' sources use now and used before.
pub fn prune(
    project: &Project,
    used: &Used,
    options: &Options,
    context: &Context<'_>,
) -> Result<Report> {
    options.validate(project)?;
    let mut store = Store::read(project, context)?;
    let tools = preclear_sources::Options {
        reuse: preclear_sources::Reuse::Afresh,
        ..renderers(&options.signing, &[])
    };
    let rendering = Rendering::of(project, tools, context)?;
    let sources = rendering.survey();
    Error::all(
        sources
            .iter()
            .filter(|source| !source.is_accounted_for())
            .map(not_whole),
    )?;
    if let Some(mut why) = partial_view(project, project.extent(context)?, &sources)? {
        why.message += ", so nothing was pruned";
        return Err(why.with_severity(Severity::Error).into());
    }

    let mut removed = Vec::new();
    for records in &mut store.records {
        if let Some(retention) = options.retention(records.policy) {
            let pins = rendering
                .targets
                .iter()
                .flat_map(|target| target.state_file.state.iter());
            let held = in_use(
                &sources,
                pins.map(|(.., pins)| pins),
                retention,
                context.now,
            );
            let approvals = records.approvals();
            for repository in approvals.all_recorded().keys() {
                for entry in outdated(
                    project,
                    records.policy,
                    &approvals,
                    repository,
                    retention,
                    context.now,
                ) {
                    if !held.has(entry) && !used.images.has(entry) {
                        removed.extend(
                            records
                                .remove(entry)?
                                .into_iter()
                                .map(|file| (file, entry.clone())),
                        );
                    }
                }
            }
        }
        removed.extend(records.tidy(&options.drop_policies)?);
    }

    let removed = removed
        .into_iter()
        .map(|(file, entry)| (file.display().to_string(), entry));
    let mut report = Report {
        removed: removed.collect(),
        written: Vec::new(),
    };
    if !options.dry_run {
        report.written = store.save(&options.signing, context)?;
    }
    Ok(report)
}

/// What sources use now, what a rollback would need, and what a cluster that lags may still run.
pub(super) fn in_use<'p>(
    sources: &[Surveyed<'_, '_>],
    pins: impl Iterator<Item = &'p Pins>,
    retention: Retention,
    now: Timestamp,
) -> ImageSet {
    let mut images = ImageSet::default();
    images.add(
        sources
            .iter()
            .flat_map(|source| &source.uses)
            .map(|used| &used.image),
    );
    for pins in pins {
        images.add(pins.held());
        for (image, since) in &pins.gone {
            let end_of_day =
                since.and_then(|day| TimeZone::UTC.to_timestamp(day.at(23, 59, 59, 0)).ok());
            if is_within(retention, end_of_day.unwrap_or(now), now) {
                images.add([image]);
            }
        }
    }
    images
}

/// A warning if something that is out of the run's sight may use an approval.
pub(super) fn partial_view(
    project: &Project,
    extent: Extent,
    sources: &[Surveyed<'_, '_>],
) -> Result<Option<Finding>> {
    let warning = |message: String| Finding::warning(Code::NotRendered, message);
    if let Some(source) = sources.iter().find(|source| !source.is_accounted_for()) {
        return Ok(Some(warning(format!(
            "{} could not be rendered wholly",
            source.unit.name
        ))));
    }
    if extent == Extent::Sparse {
        return Ok(Some(warning("this checkout is sparse".into())));
    }
    for folder in project.compiled_folders() {
        if folder.join(state::FILE_NAME).exists() && project.target_at(&folder)?.is_none() {
            let message = format!(
                "{} belongs to a Target that this run was not given",
                folder.display()
            );
            let help = "pass that Target's file too, with --policy. If it no longer exists, delete the folder";
            return Ok(Some(warning(message).help(help)));
        }
    }
    Ok(None)
}

fn not_whole(source: &Surveyed<'_, '_>) -> Error {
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
}
